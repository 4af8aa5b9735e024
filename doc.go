// Package baton keeps exactly one of several copies of a service active, and
// moves the role when that copy fails.
//
// Each copy opens the same store, makes a [Member] of the same [Group], and gives
// [Member.Run] its work. The work runs only during a [Term].
//
// # The promise
//
// Two members never hold a valid term at the same moment, and tokens rise from
// term to term. This holds while the store keeps what it has acknowledged, and
// the members' clocks run at rates within 5% of each other. The clocks need not
// show the same time.
//
// # The limits
//
// baton cannot stop a goroutine: the work must return when its context is done.
// [Config.OnOverrun] reports work that does not.
//
// A process can freeze between [Term.Check] and a write. A resource that must
// never see a late write has to remember the highest [Term.Token] it has seen,
// and refuse lower ones. Package fence does that.
//
// Running members keep the promise even if the store loses its data, within the
// limits given in docs/reference/guarantees.md.
package baton
