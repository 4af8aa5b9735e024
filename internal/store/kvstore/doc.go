// Package kvstore is a store.Driver for any server that can change a few entries atomically.
// A kind of server needs only a Conn. Entries are in buckets:
//
//	records        each group's record
//	sessions       each client's heartbeat, without which its registrations do not count
//	GROUP:members  the registrations, by process
//	GROUP:history  a ring of past terms
//	GROUP:SPACE    values
//	marks          entries that are written for the sake of the write, or of its time
//
// A client's first connection carries swaps, and the loads of members. Once the client has a member, all other
// calls use a second connection to the same server, so that they cannot cost a term.
// Calls that arrive while one of their kind is under way share the next request.
package kvstore
