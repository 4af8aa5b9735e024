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
	// The record's Schedule, Zone and Label hide those of the job.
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
	// claimed are the runs to start once the record is stored.
	claimed []logEntry
	// interrupted are the runs that earlier terms left, until their output has been found.
	interrupted []logEntry
	// live are the runs under way, oldest first.
	live []*liveRun
	// outputs are to be stored before the record, by key.
	outputs map[string][]byte
	// ahead is set while the mark is known to be in the future.
	ahead bool

	// off, unless nil, is when the job is or was disabled.
	off           *period
	shownDisabled bool
	// triggers are those that wait to be claimed, oldest first.
	triggers []request
	// taken is nil until the job has a trigger.
	taken *takenTriggers
	// served are the keys of the requests to delete once the record is stored.
	served []string
}

// lossCheck is what a term knows of claims that the store may have lost.
type lossCheck struct {
	// loss is the term's Loss.
	loss int64
	// lostBy, unless zero, is the latest time whose claim may have been lost without any member noticing.
	lostBy time.Time
}

// resume takes the job over from earlier terms, if any.
func (j *jobState) resume(check lossCheck, requests requests) {
	// After a loss, the record may not show all that has started.
	if j.Loss != check.loss || check.lostBy.After(j.began) {
		check.lostBy = j.began
	}
	j.dirty = j.dirty || j.Loss != check.loss || len(j.Open) > 0
	j.resumeReports()
	j.configure(j.parsedJob, j.began, check.lostBy)
	j.Loss, j.interrupted, j.Open = check.loss, j.Open, nil
	for _, run := range j.interrupted {
		run.Outcome = Interrupted
		j.close(run)
		unwanted := requests.stops(run.id()) || len(j.Disabled) > 0 && run.Trigger == ""
		if j.Rerun && run.Attempt < maxAttempts && !unwanted {
			j.open(run, j.began)
		}
	}
}

// configure brings the record in line with the job's settings, which may be new.
// Times up to lostBy that have no claim may have run.
func (j *jobState) configure(job *parsedJob, now, lostBy time.Time) {
	stored := j.jobRecord
	j.parsedJob = job
	j.chooseZone()
	j.Schedule, j.Digest, j.Retired = j.times.String(), j.times.Digest(), time.Time{}
	j.Label, j.KeepsOutput = job.Label, job.KeepOutput > 0
	changed, retired := j.Digest != stored.Digest || j.Zone != stored.Zone, !stored.Retired.IsZero()
	j.dirty = j.dirty || changed || retired || j.HostZone != stored.HostZone || j.Label != stored.Label || j.KeepsOutput != stored.KeepsOutput

	switch {
	case !changed || j.Mark.After(now) || stored.Loss == unknownLoss:
		j.moveMark(j.Mark)
	case !j.due(now):
		// A new schedule starts from now.
		j.moveMark(now.Truncate(time.Second))
	default:
		// A time of the old schedule fell in the gap. It must run or be recorded.
		if j.moveMark(stored.Next.Add(-time.Second)); !j.due(now) {
			entry := logEntry{Scheduled: stored.Next, Outcome: Unknown, Member: j.member}
			if j.off.has(stored.Next) {
				entry.Outcome, entry.Disabled = Skipped, true
			} else if stored.Next.After(lostBy) {
				entry.Outcome = Missed
			}
			j.close(entry)
		}
	}
	if j.closeUntil(lostBy, Unknown); retired {
		j.closeUntil(now, Missed)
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

func (j *jobState) inZone(t time.Time) time.Time {
	zone, _ := j.times.Zone()
	return t.In(zone)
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
	if !j.Retired.IsZero() {
		return
	}
	j.skipDisabled(now)
	j.claimTriggers(now)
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
	for j.due(now) && j.hasRoom() {
		j.open(logEntry{Scheduled: j.Next}, now)
		j.moveMark(j.Next)
	}
}

// hasRoom reports whether the overlap policy lets another run start.
func (j *jobState) hasRoom() bool {
	return len(j.Open) == 0 || j.Overlap == OverlapAllow && len(j.Open) < maxOpen
}

// skipOverlaps closes a time that has come during a run, and any that waited before it.
func (j *jobState) skipOverlaps(now time.Time) {
	if j.Overlap == OverlapSkip && len(j.Open) > 0 && j.due(now) && j.times.Last(j.Next, now).After(j.Open[0].Started) {
		j.closeUntil(now, Skipped)
	}
}

// closeUntil closes the times up to until without a run. Those at which the job was disabled are skipped.
func (j *jobState) closeUntil(until time.Time, outcome Outcome) {
	if j.off != nil {
		j.closeAs(earlier(until, j.off.since), logEntry{Outcome: outcome})
		j.closeAs(j.off.limit(until), logEntry{Outcome: Skipped, Disabled: true})
	}
	j.closeAs(until, logEntry{Outcome: outcome})
}

func (j *jobState) closeAs(until time.Time, entry logEntry) {
	if !j.due(until) {
		return
	}
	entry.Member = j.member
	if count := j.times.Count(j.Next, until); count > maxListed {
		all := entry
		all.Scheduled, all.Until, all.Count = j.Next, j.times.Last(j.Next, until), count
		j.close(all)
		j.moveMark(all.Until)
	}
	for ; j.due(until); j.moveMark(j.Next) {
		entry.Scheduled = j.Next
		j.close(entry)
	}
}

// open claims the next attempt at a run.
func (j *jobState) open(run logEntry, now time.Time) {
	run = logEntry{
		Scheduled: run.Scheduled, Trigger: run.Trigger, Attempt: run.Attempt + 1,
		Outcome: Running, Member: j.member, Token: j.token, Started: format.Stamp(now),
	}
	j.Open, j.claimed, j.dirty = append(j.Open, run), append(j.claimed, run), true
}

func (j *jobState) close(entry logEntry) {
	// The times of a disabled job would push its runs out of the history.
	if last := len(j.Recent) - 1; entry.Disabled && last >= 0 && j.Recent[last].Disabled {
		j.Recent[last].absorb(entry)
	} else {
		j.Recent = append(j.Recent, entry)
	}
	// A run that has failed makes its own call, which need not wait for the store.
	if entry.Outcome == Interrupted || entry.Outcome == Missed || entry.Outcome == Unknown {
		j.owe(&report{logEntry: entry})
	}
	j.dirty = true
	j.onClose(j, entry)
}

// finish takes in a run's result. An interrupted run stays open, for the next
// term to report and rerun.
func (j *jobState) finish(run logEntry, now time.Time) {
	if run.Outcome != Interrupted {
		j.skipOverlaps(now)
	}
	i := slices.IndexFunc(j.Open, func(open logEntry) bool { return open.id() == run.id() })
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
		if entry.Attempt > 0 && entry.Trigger == "" {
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
