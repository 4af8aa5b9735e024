package scheduler

import (
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/cronexpr"
	"github.com/baton-ha/baton/internal/format"
)

const (
	// maxListed is the most times without a run that get an entry each.
	maxListed = 60
	// clockSlack is how far a mark may be ahead before that is reported.
	clockSlack = 10 * time.Second
)

// track is one job in one term. It decides what is due, and does no I/O.
type track struct {
	*Job
	head
	// times is the job's schedule, in the zone that the group has agreed on.
	times *cronexpr.Schedule

	member string
	token  int64
	// began is when the term's work did.
	began time.Time
	// tell is told of entries as they are closed.
	tell func(*track, Entry)

	dirty bool
	// claimed are the runs to start, and interrupted those to report, once the head is stored.
	claimed, interrupted []Entry
	// ahead is set while the mark is known to be in the future.
	ahead bool
}

// resume takes the job over from earlier terms, if any. loss is the record's, and
// lostBy is the latest time whose claim the store may have lost with nobody to see it.
func (t *track) resume(loss int64, lostBy time.Time) {
	stored := t.head
	t.chooseZone()
	t.head.Schedule, t.Digest, t.Loss, t.Retired = t.times.String(), t.times.Digest(), loss, time.Time{}
	changed, retired := t.Digest != stored.Digest || t.Zone != stored.Zone, !stored.Retired.IsZero()
	// After a loss, the head may not show all that has started.
	if stored.Loss != loss || lostBy.After(t.began) {
		lostBy = t.began
	}
	t.dirty = changed || retired || stored.Loss != loss || len(t.Open) > 0 || t.HostZone != stored.HostZone

	switch {
	case !changed || t.Mark.After(t.began) || stored.Loss == unknownLoss:
		t.moveMark(t.Mark)
	case !t.due(t.began):
		// A schedule owes nothing from before its time.
		t.moveMark(t.began.Truncate(time.Second))
	default:
		// But a deploy that spans a time of the old one must not lose it unseen.
		if t.moveMark(stored.Next.Add(-time.Second)); !t.due(t.began) {
			outcome := Unknown
			if stored.Next.After(lostBy) {
				outcome = Missed
			}
			t.close(Entry{Scheduled: stored.Next, Outcome: outcome, Member: t.member})
		}
	}
	if t.pass(lostBy, Unknown); retired {
		t.pass(t.began, Missed)
	}
	t.interrupted, t.Open = t.Open, nil
	for _, run := range t.interrupted {
		run.Outcome = Interrupted
		t.close(run)
		if t.Rerun && run.Attempt < maxAttempts {
			t.open(run.Scheduled, run.Attempt+1, t.began)
		}
	}
}

// chooseZone keeps hosts in different zones from running a job by different clocks.
func (t *track) chooseZone() {
	zone, given := t.Job.Schedule.Zone()
	if agreed, err := cronexpr.LoadZone(t.Zone); !given && t.HostZone && err == nil {
		zone = agreed
	}
	t.times, t.Zone, t.HostZone = t.Job.Schedule.In(zone), cronexpr.ZoneName(zone), !given
}

func (t *track) moveMark(to time.Time) {
	t.dirty = t.dirty || !to.Equal(t.Mark)
	t.Mark, t.Next = to.UTC(), t.times.Next(to)
	t.Spent = slices.DeleteFunc(t.Spent, func(at int64) bool { return at <= to.Unix() })
	for slices.Contains(t.Spent, t.Next.Unix()) {
		t.Next = t.times.Next(t.Next)
	}
}

func (t *track) due(now time.Time) bool { return !t.Next.IsZero() && !t.Next.After(now) }

// plan claims what is to start now, and closes what is never to. After a step of
// the clock, the times that it jumped over were never owed.
func (t *track) plan(now time.Time, stepped bool) {
	if !t.due(now) {
		return
	}
	latest := t.times.Last(t.Next, now)
	oldest := latest
	switch window := now.Add(-t.CatchUp); {
	case t.CatchUp == CatchUpOff && (stepped || latest.Before(t.began)):
		oldest = now.Add(time.Nanosecond)
	case t.CatchUp > 0 && !stepped && window.Before(latest):
		oldest = window
	}
	t.skipOverlaps(now)
	t.pass(oldest.Add(-time.Nanosecond), Missed)
	for t.due(now) && (len(t.Open) == 0 || t.Overlap == Allow && len(t.Open) < maxOpen) {
		t.open(t.Next, 1, now)
		t.moveMark(t.Next)
	}
}

// skipOverlaps closes a time that has come during a run, and any that waited before it.
func (t *track) skipOverlaps(now time.Time) {
	if t.Overlap == Skip && len(t.Open) > 0 && t.due(now) && t.times.Last(t.Next, now).After(t.Open[0].Started) {
		t.pass(now, Skipped)
	}
}

// pass closes the times up to until without a run.
func (t *track) pass(until time.Time, outcome Outcome) {
	if !t.due(until) {
		return
	}
	if count := t.times.Count(t.Next, until); count > maxListed {
		last := t.times.Last(t.Next, until)
		t.close(Entry{Scheduled: t.Next, Until: last, Count: count, Outcome: outcome, Member: t.member})
		t.moveMark(last)
	}
	for ; t.due(until); t.moveMark(t.Next) {
		t.close(Entry{Scheduled: t.Next, Outcome: outcome, Member: t.member})
	}
}

func (t *track) open(scheduled time.Time, attempt int, now time.Time) {
	run := Entry{Scheduled: scheduled, Outcome: Running, Member: t.member, Attempt: attempt, Token: t.token, Started: format.Stamp(now)}
	t.Open, t.claimed, t.dirty = append(t.Open, run), append(t.claimed, run), true
}

func (t *track) close(entry Entry) {
	t.Recent, t.dirty = append(t.Recent, entry), true
	t.tell(t, entry)
}

// finish takes in a run's result. One that was cut off stays open, for the next
// term to report and rerun.
func (t *track) finish(run Entry, now time.Time) {
	if run.Outcome != Interrupted {
		t.skipOverlaps(now)
	}
	i := slices.IndexFunc(t.Open, func(open Entry) bool { return open.Scheduled.Equal(run.Scheduled) })
	if t.Open[i], t.dirty = run, true; run.Outcome == Interrupted {
		return
	}
	t.Open = slices.Delete(t.Open, i, i+1)
	if run.Outcome == Succeeded {
		t.LastSuccess = format.Stamp(now)
	}
	t.close(run)
}

// reset brings a mark back from the future, past which some entries have started.
func (t *track) reset(now time.Time, entries []Entry) {
	for _, entry := range entries {
		if entry.Attempt > 0 {
			t.Spent = append(t.Spent, entry.Scheduled.Unix())
		}
	}
	slices.Sort(t.Spent)
	t.Spent = slices.Compact(t.Spent)
	t.moveMark(now.Truncate(time.Second))
}

// lead returns how far a mark is in the future, or zero if clocks can differ by that much.
func (h *head) lead(now time.Time) time.Duration {
	if lead := h.Mark.Sub(now); lead > clockSlack {
		return lead.Round(time.Second)
	}
	return 0
}
