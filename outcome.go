package baton

// Outcome says how a term has ended, and what its member does next. Work may return
// one as its error, to overrule what [Member.Run] would conclude. Run never returns it.
type Outcome struct {
	// Reason goes into the history, so it must hold no secret. It defaults to why
	// the work was told to stop.
	Reason string
	// Clean says that the work has left nothing half done.
	Clean bool
	// Leave makes Run return. Otherwise the member stands again.
	Leave bool
	// Backoff makes the member count as unhealthy first, for a time that doubles
	// from 0.5 s to 30 s.
	Backoff bool
	// NoRelease makes the successor wait out the lease, because some of the work may go on.
	NoRelease bool
}

// Error returns the reason.
func (o Outcome) Error() string { return o.Reason }

// PublicError is an error whose text holds no secret. If a health check or a hook fails with one, or with
// an error that wraps one, the status and the history show its text. That of other errors is only logged.
type PublicError string

func (e PublicError) Error() string { return string(e) }

// Public returns the text.
func (e PublicError) Public() string { return string(e) }
