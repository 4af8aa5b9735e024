// Package election decides which member of a group may act. It is a pure state
// machine, with no clock, goroutine, randomness or I/O. A driver gives it the time
// and an event, and carries out the actions that it returns.
//
// A group has one record, which changes only by compare-and-swap. L is the lease.
//
//  1. The holder renews at least every L/4, with a swap.
//  2. A term's time counts from the sending of its last confirmed swap. At 0.75 L
//     the work is told to stop, and at 0.9 L the term is invalid.
//  3. An expired term never becomes valid again. After a lost reply the holder
//     reads the record, and the read confirms only the attempt that it shows.
//  4. The holder releases only after its work has stopped. Until then it goes on
//     renewing, for at most the stop timeout.
//  5. A released record may be taken at once. A held record may be taken once the
//     member has seen the same revision of it for the holder's L.
//  6. Lost data is not a release. If the record is gone, or older than one seen, the
//     member writes one that nobody holds, and all wait for the longest L seen. The
//     first revision read over a new connection counts as held for as long.
//  7. A token is above every token that the member has seen. It is also at least
//     the Unix time in ms, by the member's clock and by the store's.
//  8. Candidates try in order of priority and then arrival, L/4 apart.
//  9. A member is identified by its process, not by its ID.
//  10. The operator's policy is part of the record, so no takeover can miss it.
//     Rules 5 and 6 do not count a change of policy as a new revision.
//  11. If the store may have lost writes, its record is not believed until the longest
//     L seen has passed, or a member has written to it. The signs of such a loss are
//     a restart without syncing, a promotion, an unknown age and an outage.
//  12. Members that can tell their progress read it once the role is free, and register
//     it. The highest tries first. One that is silent gets the time that a reading may take.
//  13. A holder may leave its service active only while the record says so. It alone writes
//     that, and then no other member takes the record, however old that is.
//
// Two terms cannot overlap. A successor first sees a revision after the holder has
// sent it, and waits L from then. The holder stops 0.9 L after sending it. The
// tenth that is left allows for clocks that run at different rates.
//
// The safety rules are in three files: record.go is what a member believes, swap.go
// is what it may write and when, and term.go is how long it may act. Rule 8 is in
// turn.go and candidates.go, and rule 12 in progress.go. They can make a takeover later,
// but never earlier. Rule 13 is in handsoff.go.
//
// A method that returns a bool or a time changes nothing. Those named "...At" say
// when something falls due. Step does what is due, and Wake is the earliest of the
// rest. The scenarios in testdata show each rule at work.
package election
