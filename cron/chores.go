package cron

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	// maxWaiting bounds a job's triggers that wait to start.
	maxWaiting = 100
	// checkInterval is how often an operator looks whether the active member has acted.
	checkInterval = 200 * time.Millisecond
)

// ErrOutdated means that the active member is of a release that ignores operators' requests for jobs.
var ErrOutdated = errors.New("runs an older baton, which ignores this")

// jobView is what an operator reads before asking anything of the active member.
type jobView struct {
	record   *jobRecord
	requests requests
	status   baton.Status
}

func viewJob(ctx context.Context, group *baton.Group, job string) (v jobView, err error) {
	if v.status, err = freshStatus(ctx, group); err != nil {
		return v, err
	}
	// In this order, a trigger that starts meanwhile is seen as a request or as a run.
	all, err := readRequests(ctx, group.Space(requestSpace), nil)
	if err != nil {
		return v, err
	}
	v.requests = byJob(all)[job]
	v.record, err = readRecord(ctx, group, job)
	return v, err
}

func checkObeyed(status baton.Status) error {
	if active := status.Active; active != nil && active.Outdated {
		return fmt.Errorf("the active member, %s, %w; upgrade it, or hand the role to a member that is upgraded", active.ID, ErrOutdated)
	}
	return nil
}

// Trigger asks for one run of a job, even of one that is disabled, and returns its ID once that is stored.
// The active member starts it within about a second, as the job's overlap policy allows. If no member
// is active, the next one does. It never starts twice, unless it is interrupted and the job has [Job.Rerun].
func Trigger(ctx context.Context, group *baton.Group, job string) (id string, err error) {
	v, err := viewJob(ctx, group, job)
	if err == nil {
		err = checkObeyed(v.status)
	}
	switch {
	case err != nil:
		return "", err
	case !v.record.Retired.IsZero():
		return "", fmt.Errorf("%w: %s is no longer among the jobs of %s; see baton cron list", ErrNoJob, job, group.Name())
	case len(v.requests.waiting(v.record.Open)) >= maxWaiting:
		return "", fmt.Errorf("%d triggers of %s wait already; let them run, or withdraw them with baton cron stop", maxWaiting, job)
	}
	trigger := newRequest(job, kindTrigger)
	if err := trigger.store(ctx, group); err != nil {
		return "", fmt.Errorf("the trigger may or may not be stored; see baton cron list before you repeat it: %w", err)
	}
	return trigger.id, nil
}

// Await returns the entry of a trigger once that is final, through any failovers and reruns.
// Giving up does not withdraw the trigger.
func Await(ctx context.Context, group *baton.Group, job, id string) (Entry, error) {
	trigger := request{job: job, kind: kindTrigger, id: id}
	for {
		// The request is deleted only after the record has the run.
		pending, err := trigger.pending(ctx, group)
		if err != nil {
			return Entry{}, err
		}
		record, err := readRecord(ctx, group, job)
		if err != nil {
			return Entry{}, err
		}
		if !pending && !hasRun(record.Open, id) {
			return findTrigger(ctx, group, job, record, id)
		}
		if !record.Retired.IsZero() && !hasRun(record.running(), id) {
			return Entry{}, fmt.Errorf("the active member does not have the job %s, so the trigger waits for one that does; baton cron stop withdraws it", job)
		}
		status, err := freshStatus(ctx, group)
		if err != nil {
			return Entry{}, err
		}
		if err := checkObeyed(status); err != nil {
			return Entry{}, fmt.Errorf("the trigger is stored, but %w", err)
		}
		if !retry.Sleep(ctx, checkInterval) {
			return Entry{}, ctx.Err()
		}
	}
}

func findTrigger(ctx context.Context, group *baton.Group, job string, record *jobRecord, id string) (Entry, error) {
	pages, err := group.Space(spaceName).Get(ctx, record.pageKeys(job)...)
	if err != nil {
		return Entry{}, err
	}
	for _, e := range slices.Backward(record.closed(job, pages)) {
		if e.Trigger == id {
			return record.entry(job, e), nil
		}
	}
	return Entry{}, fmt.Errorf("the history of %s does not show the trigger %.40q; see baton cron history", job, id)
}

// Disable has a job's times skipped until [Enable], through failovers and restarts. Once it has
// returned, no further scheduled time is claimed. Runs under way go on. The reason is stored, with
// who gave it and when. If it is empty and the job is disabled already, the earlier one stands.
func Disable(ctx context.Context, group *baton.Group, job, reason string) (Disabling, error) {
	note, err := baton.NewNote(reason)
	if err != nil {
		return Disabling{}, err
	}
	v, err := viewJob(ctx, group, job)
	if err == nil {
		err = checkObeyed(v.status)
	}
	if err != nil {
		return Disabling{}, err
	}
	disable := newRequest(job, kindDisable)
	disable.By, disable.Reason = note.By, note.Reason
	if latest, disabled := v.requests.disabled(); disabled && (note.Reason == "" || note.Reason == latest.Reason) {
		disable = latest
	} else if err := disable.store(ctx, group); err != nil {
		return Disabling{}, err
	}
	return *disable.disabling(), disable.await(ctx, group, func(r *jobRecord) bool {
		return slices.Contains(r.Disabled, disable.id) || !r.Retired.IsZero()
	})
}

// Enable undoes [Disable], and reports whether the job was disabled. The times in between stay skipped.
func Enable(ctx context.Context, group *baton.Group, job string) (wasDisabled bool, err error) {
	v, err := viewJob(ctx, group, job)
	if err != nil {
		return false, err
	}
	enable := newRequest(job, kindEnable)
	if enable.Ends = v.requests.disabling().ids(); len(enable.Ends) == 0 {
		return false, nil
	}
	if err := enable.store(ctx, group); err != nil {
		return false, err
	}
	err = enable.await(ctx, group, func(r *jobRecord) bool { return !r.Retired.IsZero() })
	if errors.Is(err, ErrOutdated) {
		// Such a member runs the job in any case.
		err = nil
	}
	return true, err
}

// Stop ends a job's runs as their time limit would, and withdraws its triggers that wait. It returns
// how many there were of each, once the runs have ended. They are recorded as stopped, and
// [Job.OnFailure] is not called. A run that a failover interrupts first is not rerun.
func Stop(ctx context.Context, group *baton.Group, job string) (runs, triggers int, err error) {
	v, err := viewJob(ctx, group, job)
	if err != nil {
		return 0, 0, err
	}
	stop := newRequest(job, kindStop)
	stop.Ends = v.requests.waiting(v.record.Open).ids()
	triggers = len(stop.Ends)
	for _, run := range v.record.Open {
		stop.Ends = append(stop.Ends, run.id())
	}
	if runs = len(v.record.Open); len(stop.Ends) == 0 {
		return 0, 0, nil
	}
	// Triggers wait for a member that will also honour their withdrawal.
	if err := checkObeyed(v.status); err != nil && runs > 0 {
		return 0, 0, err
	}
	if err := stop.store(ctx, group); err != nil {
		return 0, 0, err
	}
	err = stop.await(ctx, group, func(r *jobRecord) bool { return !r.Retired.IsZero() && len(r.running()) == 0 })
	if errors.Is(err, ErrOutdated) && runs == 0 {
		err = nil
	}
	return runs, triggers, err
}

// await returns once the request is deleted, or the job's record is as wanted. It also returns
// if no member is active, because a term reads the requests before it starts anything.
func (r request) await(ctx context.Context, group *baton.Group, done func(*jobRecord) bool) error {
	for {
		over, err := r.check(ctx, group, done)
		switch {
		case over:
			return nil
		case err == nil && retry.Sleep(ctx, checkInterval):
		case ctx.Err() != nil:
			return fmt.Errorf("the request is stored, but the active member has not carried it out yet; see baton status and baton cron list (%w)", ctx.Err())
		default:
			return fmt.Errorf("the request is stored, but %w", err)
		}
	}
}

func (r request) check(ctx context.Context, group *baton.Group, done func(*jobRecord) bool) (over bool, err error) {
	pending, err := r.pending(ctx, group)
	if err != nil || !pending {
		return err == nil, err
	}
	record, err := readRecord(ctx, group, r.job)
	if err != nil || done(record) {
		return err == nil, err
	}
	status, err := freshStatus(ctx, group)
	if err != nil {
		return false, err
	}
	return status.Active == nil, checkObeyed(status)
}
