package store

import (
	"context"
	"fmt"
	"time"
)

// Diagnosis is what an examination of a store found.
type Diagnosis struct {
	Servers []Server
	// Quorum is nil if the store has none, or it could not be seen.
	Quorum *Quorum
	// Session is the timeout that the store granted, if it has sessions.
	Session time.Duration
	// Writes are the times of some writes that cost as much as a renewal.
	Writes []time.Duration
	// Warnings are about the store. Unseen says what could not be found out.
	Warnings, Unseen []string
	// Failure is why members could not work with the store.
	Failure error
}

// Server is one server of a store.
type Server struct {
	Address string `json:"address"`
	// ID is empty if it is not known.
	ID   string `json:"id"`
	Role string `json:"role"`
	Note string `json:"note,omitempty"`
}

// Quorum says how many servers a store can do without.
type Quorum struct {
	Rule   string `json:"rule"`
	Voters int    `json:"voters"`
	// MayFail voters can be down, whichever they are.
	MayFail int `json:"may_fail"`
	// SeenUp counts the voters that were found serving.
	SeenUp int `json:"seen_up"`
}

// Warn adds a warning.
func (d *Diagnosis) Warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// Miss notes something that could not be seen.
func (d *Diagnosis) Miss(format string, args ...any) {
	d.Unseen = append(d.Unseen, fmt.Sprintf(format, args...))
}

// TimeWrites samples a write for up to two seconds.
func (d *Diagnosis) TimeWrites(ctx context.Context, write func() error) {
	const most, pause = 100, 10 * time.Millisecond
	for began := time.Now(); len(d.Writes) < most && time.Since(began) < 2*time.Second && ctx.Err() == nil; time.Sleep(pause) {
		sent := time.Now()
		if d.Failure = write(); d.Failure != nil {
			return
		}
		d.Writes = append(d.Writes, time.Since(sent))
	}
}
