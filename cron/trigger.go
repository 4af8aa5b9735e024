package cron

import (
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
)

// maxTaken is how many of a job's triggers are remembered.
const maxTaken = 1000

// takenTriggers are the IDs of the triggers that have been claimed or closed. Deleting a request would
// not do for a claim: an operator's write whose reply was lost is sent again, and brings the request back.
type takenTriggers struct {
	IDs []string `json:"ids"`

	dirty bool
	// damaged is set if the stored IDs could not be read.
	damaged bool
}

func (takenTriggers) Validate() error { return nil }

// flush returns what to write. t may be nil.
func (t *takenTriggers) flush(job string) []baton.Value {
	if t == nil || !t.dirty {
		return nil
	}
	t.IDs, t.dirty = t.IDs[max(len(t.IDs)-maxTaken, 0):], false
	return []baton.Value{{Key: job, Data: format.Encode(t)}}
}

func (s *termRunner) loadTaken(ctx context.Context, j *jobState) error {
	if j.taken != nil {
		return nil
	}
	found, err := s.term.Space(triggerSpace).Get(ctx, j.Name)
	if err != nil {
		return err
	}
	j.taken = new(takenTriggers)
	if data, exists := found[j.Name]; exists {
		j.taken.damaged = format.Decode(j.Name, data, j.taken) != nil
	}
	return nil
}

// resumeTriggers finds out what earlier terms have done with the triggers that are still stored.
// It comes before resume, which would take a run that never started for an interrupted one.
func (s *termRunner) resumeTriggers(ctx context.Context, j *jobState, triggers requests, check lossCheck) error {
	if len(triggers) == 0 {
		return nil
	}
	if err := s.loadTaken(ctx, j); err != nil {
		return err
	}
	pages, err := s.space.Get(ctx, j.pageKeys(j.Name)...)
	if err != nil {
		return err
	}
	closed := j.closed(j.Name, pages)
	for _, trigger := range triggers {
		mayBeLost := j.Loss != check.loss || j.taken.damaged || trigger.At.Before(check.lostBy)
		switch {
		case slices.Contains(j.taken.IDs, trigger.id):
		case hasRun(closed, trigger.id), mayBeLost && hasRun(j.Open, trigger.id):
			j.take(trigger)
		case mayBeLost:
			j.closeTrigger(trigger, Unknown, j.began)
		default:
			// The last term may have ended between the write of the record and the claim.
			j.Open, j.dirty = slices.DeleteFunc(j.Open, func(run logEntry) bool { return run.Trigger == trigger.id }), true
		}
	}
	return nil
}

func (j *jobState) noteTriggers(requests requests, now time.Time) {
	j.triggers = nil
	for _, trigger := range requests.of(kindTrigger) {
		switch {
		case slices.Contains(j.taken.IDs, trigger.id):
			j.serve(trigger)
		case requests.stops(trigger.id):
			j.closeTrigger(trigger, Stopped, j.inZone(now))
		default:
			j.triggers = append(j.triggers, trigger)
		}
	}
}

// claimTriggers comes before the scheduled times, or a job that is always behind would never get to them.
func (j *jobState) claimTriggers(now time.Time) {
	for ; len(j.triggers) > 0; j.triggers = j.triggers[1:] {
		switch trigger := j.triggers[0]; {
		case j.hasRoom():
			j.open(logEntry{Scheduled: j.inZone(format.Stamp(now)), Trigger: trigger.id}, now)
			j.take(trigger)
		case j.Overlap == OverlapSkip:
			j.closeTrigger(trigger, Skipped, j.inZone(now))
		default:
			return
		}
	}
}

func (j *jobState) closeTrigger(trigger request, outcome Outcome, now time.Time) {
	j.close(logEntry{Scheduled: now.Truncate(time.Millisecond), Trigger: trigger.id, Outcome: outcome, Member: j.member})
	j.take(trigger)
}

func (j *jobState) take(trigger request) {
	j.taken.IDs, j.taken.dirty = append(j.taken.IDs, trigger.id), true
	j.serve(trigger)
}
