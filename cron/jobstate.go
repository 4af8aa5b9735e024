package cron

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
	// maxOpen bounds the runs of one job that may overlap.
	maxOpen = 100
	// maxAttempts keeps a run that takes its host down from going round the group for ever.
	maxAttempts = 3
)

// jobState is one job in one term. It decides what is due, and does no I/O.
type jobState struct {
	*parsedJob
	// The record's Schedule and Zone hide those of the job.
	jobRecord
	// times is the job's schedule, in the zone that the group has agreed on.
	times *cronexpr.Schedule

	member string
	token  int64
	// began is when the term's work began.
	began time.Time
	// onClose is called with each entry as it is closed.
	onClose func(*jobState, logEntry)

	dirty bool
	// claimed are the runs to start, and interrupted those to report, once the record is stored.
	claimed, interrupted []logEntry
	// ahead is set while the mark is known to be in the future.
	ahead bool
}

// resume takes the job over from earlier terms, if any. loss is the term's Loss.
// lostBy is the latest time whose claim the store may have lost without any member noticing.
func (j *jobState) resume(loss int64, lostBy time.Time) {
	stored := j.jobRecord
	j.chooseZone()
	j.Schedule, j.Digest, j.Loss, j.Retired = j.times.String(), j.times.Digest(), loss, time.Time{}
	changed, retired := j.Digest != stored.Digest || j.Zone != stored.Zone, !stored.Retired.IsZero()
	// After a loss, the record may not show all that has started.
	if stored.Loss != loss || lostBy.After(j.began) {
		lostBy = j.began
	}
	j.dirty = changed || retired || stored.Loss != loss || len(j.Open) > 0 || j.HostZone != stored.HostZone

	switch {
	case !changed || j.Mark.After(j.began) || stored.Loss == unknownLoss:
		j.moveMark(j.Mark)
	case !j.due(j.began):
		// A new schedule starts from now.
		j.moveMark(j.began.Truncate(time.Second))
	default:
		// A time of the old schedule fell in the gap. It must run or be recorded.
		if j.moveMark(stored.Next.Add(-time.Second)); !j.due(j.began) {
			outcome := Unknown
			if stored.Next.After(lostBy) {
				outcome = Missed
			}
			j.close(logEntry{Scheduled: stored.Next, Outcome: outcome, Member: j.member})
		}
	}
	if j.closeUntil(lostBy, Unknown); retired {
		j.closeUntil(j.began, Missed)
	}
	j.interrupted, j.Open = j.Open, nil
	for _, run := range j.interrupted {
		run.Outcome = Interrupted
		j.close(run)
		if j.Rerun && run.Attempt < maxAttempts {
			j.open(run.Scheduled, run.Attempt+1, j.began)
		}
	}
}

// chooseZone keeps hosts in different zones from running a job by different clocks.
func (j *jobState) chooseZone() {
	zone, given := j.schedule.Zone()
	if agreed, err := cronexpr.LoadZone(j.Zone); !given && j.HostZone && err == nil {
		zone = agreed
	}
	j.times, j.Zone, j.HostZone = j.schedule.In(zone), cronexpr.ZoneName(zone), !given
}

func (j *jobState) moveMark(to time.Time) {
	j.dirty = j.dirty || !to.Equal(j.Mark)
	j.Mark, j.Next = to.UTC(), j.times.Next(to)
	j.Spent = slices.DeleteFunc(j.Spent, func(at int64) bool { return at <= to.Unix() })
	for slices.Contains(j.Spent, j.Next.Unix()) {
		j.Next = j.times.Next(j.Next)
	}
}

func (j *jobState) due(now time.Time) bool { return !j.Next.IsZero() && !j.Next.After(now) }

// plan claims the times that start now, and closes those that never will. After the
// clock has stepped ahead, only the most recent time starts.
func (j *jobState) plan(now time.Time, stepped bool) {
	if !j.due(now) {
		return
	}
	latest := j.times.Last(j.Next, now)
	oldest := latest
	switch window := now.Add(-j.CatchUp); {
	case j.CatchUp == CatchUpOff && (stepped || latest.Before(j.began)):
		oldest = now.Add(time.Nanosecond)
	case j.CatchUp > 0 && !stepped && window.Before(latest):
		oldest = window
	}
	j.skipOverlaps(now)
	j.closeUntil(oldest.Add(-time.Nanosecond), Missed)
	for j.due(now) && (len(j.Open) == 0 || j.Overlap == OverlapAllow && len(j.Open) < maxOpen) {
		j.open(j.Next, 1, now)
		j.moveMark(j.Next)
	}
}

// skipOverlaps closes a time that has come during a run, and any that waited before it.
func (j *jobState) skipOverlaps(now time.Time) {
	if j.Overlap == OverlapSkip && len(j.Open) > 0 && j.due(now) && j.times.Last(j.Next, now).After(j.Open[0].Started) {
		j.closeUntil(now, Skipped)
	}
}

// closeUntil closes the times up to until without a run.
func (j *jobState) closeUntil(until time.Time, outcome Outcome) {
	if !j.due(until) {
		return
	}
	if count := j.times.Count(j.Next, until); count > maxListed {
		last := j.times.Last(j.Next, until)
		j.close(logEntry{Scheduled: j.Next, Until: last, Count: count, Outcome: outcome, Member: j.member})
		j.moveMark(last)
	}
	for ; j.due(until); j.moveMark(j.Next) {
		j.close(logEntry{Scheduled: j.Next, Outcome: outcome, Member: j.member})
	}
}

func (j *jobState) open(scheduled time.Time, attempt int, now time.Time) {
	run := logEntry{Scheduled: scheduled, Outcome: Running, Member: j.member, Attempt: attempt, Token: j.token, Started: format.Stamp(now)}
	j.Open, j.claimed, j.dirty = append(j.Open, run), append(j.claimed, run), true
}

func (j *jobState) close(entry logEntry) {
	j.Recent, j.dirty = append(j.Recent, entry), true
	j.onClose(j, entry)
}

// finish takes in a run's result. An interrupted run stays open, for the next
// term to report and rerun.
func (j *jobState) finish(run logEntry, now time.Time) {
	if run.Outcome != Interrupted {
		j.skipOverlaps(now)
	}
	i := slices.IndexFunc(j.Open, func(open logEntry) bool { return open.Scheduled.Equal(run.Scheduled) })
	if j.Open[i], j.dirty = run, true; run.Outcome == Interrupted {
		return
	}
	j.Open = slices.Delete(j.Open, i, i+1)
	if run.Outcome == Succeeded {
		j.LastSuccess = format.Stamp(now)
	}
	j.close(run)
}

// reset moves a mark back from the future, and remembers the later times that have already started.
func (j *jobState) reset(now time.Time, entries []logEntry) {
	for _, entry := range entries {
		if entry.Attempt > 0 {
			j.Spent = append(j.Spent, entry.Scheduled.Unix())
		}
	}
	slices.Sort(j.Spent)
	j.Spent = slices.Compact(j.Spent)
	j.moveMark(now.Truncate(time.Second))
}

// lead returns how far a mark is in the future, or zero if clocks can differ by that much.
func (r *jobRecord) lead(now time.Time) time.Duration {
	if lead := r.Mark.Sub(now); lead > clockSlack {
		return lead.Round(time.Second)
	}
	return 0
}
