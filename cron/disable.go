package cron

import (
	"slices"
	"time"
)

// period is the times after since, up to until. It has no end while until is zero.
type period struct{ since, until time.Time }

// limit returns t, or the period's end if that is earlier.
func (p *period) limit(t time.Time) time.Time {
	if p.until.IsZero() {
		return t
	}
	return earlier(t, p.until)
}

func (p *period) has(t time.Time) bool { return p != nil && t.After(p.since) && p.limit(t).Equal(t) }

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// noteDisabled works out when the job is or was disabled. The operators' clocks only place
// that among the times that fell in a gap between terms.
func (j *jobState) noteDisabled(requests requests, now time.Time) {
	disables, enables, inForce := requests.of(kindDisable), requests.of(kindEnable), requests.disabling().ids()
	if !slices.Equal(j.Disabled, inForce) {
		j.Disabled, j.dirty = inForce, true
	}
	if j.off = nil; len(disables) > 0 {
		j.off = &period{since: earlier(disables[0].At, j.began)}
		if len(inForce) == 0 {
			j.off.until = earlier(enables[len(enables)-1].At, now)
		}
	}
	// In this order, a commit that is cut short does not leave the job disabled.
	for _, r := range slices.Concat(disables, enables) {
		if !slices.Contains(inForce, r.id) {
			j.serve(r)
		}
	}
}

// skipDisabled closes the times up to now, or up to when the job was enabled again.
func (j *jobState) skipDisabled(now time.Time) {
	if j.off != nil {
		j.closeUntil(j.off.limit(now), Missed)
	}
}

// showDisabled logs a change, and sets the metric.
func (s *termRunner) showDisabled(j *jobState) {
	disabled := len(j.Disabled) > 0
	switch {
	case disabled:
		if s.metrics.set(s.metrics.disabled, j.Name, 1); !j.shownDisabled {
			s.logOf(j.parsedJob).Info("a job is disabled")
		}
	case j.shownDisabled:
		s.metrics.set(s.metrics.disabled, j.Name, 0)
		s.logOf(j.parsedJob).Info("a job is enabled again")
	}
	j.shownDisabled = disabled
}
