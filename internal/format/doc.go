// Package format says what baton stores: a group's record, its members, the operator's
// policy and the history, with their encoding and limits. It does no I/O.
package format
