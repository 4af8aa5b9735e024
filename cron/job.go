package cron

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/cronexpr"
	"github.com/baton-ha/baton/internal/format"
)

const (
	defaultCatchUp, maxCatchUp = time.Minute, 31 * 24 * time.Hour
	defaultFailureTimeout      = 30 * time.Second
	maxLabel                   = 200
)

// Job is a function and its times. Name, Schedule and Do are required.
type Job struct {
	// Name identifies the job in the store. It has up to 100 letters, digits, '_', '-' and '.'.
	Name string
	// Label, if set, is shown to people beside the name. It is stored, up to 200 bytes of it.
	Label string
	// Schedule is a cron expression, such as "30 2 * * *", "0/30 * * * * ?" or "@every 90s".
	Schedule string
	// Dialect is needed only for a schedule that Spring and Quartz read differently.
	Dialect Dialect
	// Zone is a name such as America/New_York. It defaults to the zone of the
	// first host to run the job.
	Zone string
	// RandomDelay, if set, delays every time by the same number of whole minutes, up to
	// this long. The number is drawn from the job's name, so all members agree on it.
	RandomDelay time.Duration

	// Do runs on a goroutine of its own, and must return once its context is done.
	// The context ends at the time limit, on a [Stop], when the term is lost, or when a handover
	// has waited for the member's stop timeout. The run is then recorded as timed out, stopped
	// or interrupted, whatever Do returns. A panic counts as a failure.
	Do func(ctx context.Context, run Run) error
	// Version, if set, stands for what Do does. Members whose versions differ say so in their logs.
	Version string

	// CatchUp is how late a time may start, one minute by default. The most recent time
	// starts however late it is. See also [CatchUpLatest] and [CatchUpOff].
	CatchUp time.Duration
	// Rerun makes the next term start an interrupted run again, twice at most.
	// The interrupted run may have done any part of its work, or all of it.
	Rerun bool
	// Overlap defaults to [OverlapWait].
	Overlap Overlap
	// TimeLimit, if set, ends a run's context with [ErrTimeLimit].
	TimeLimit time.Duration
	// KeepOutput is how many of the last bytes of [Run.Output] are stored for [Logs]. It is
	// at most [MaxKeepOutput], and 16 MiB for all jobs together. Whoever can read the store can read them.
	KeepOutput int
	// OnFailure, if set, is called with Do's error, [ErrTimeLimit] or a [*MissedError]. For an
	// interrupted run it is called in the next term, with [ErrInterrupted]. If a term ends before
	// the call has returned, the next term repeats it, without the text of Do's error.
	OnFailure func(ctx context.Context, run Run, err error)
	// FailureTimeout ends the context of OnFailure. It defaults to 30 s.
	FailureTimeout time.Duration
}

// Dialect is a way to read a schedule. Without one, five fields are Unix, seven are
// Quartz, and six are accepted if they mean the same in Spring and Quartz.
type Dialect string

// The dialects.
const (
	Unix   Dialect = "unix"
	Spring Dialect = "spring"
	Quartz Dialect = "quartz"
)

// Values for [Job.CatchUp].
const (
	// CatchUpLatest runs only the most recent of the times that fell in a gap.
	CatchUpLatest time.Duration = -1
	// CatchUpOff runs none of them.
	CatchUpOff time.Duration = -2
)

// Overlap says what happens to a time that comes while its job is running.
type Overlap string

// The overlap policies.
const (
	// OverlapWait starts it afterwards, if the job's catch-up allows.
	OverlapWait Overlap = "wait"
	// OverlapSkip records it as skipped.
	OverlapSkip Overlap = "skip"
	// OverlapAllow starts it, beside up to 99 other runs.
	OverlapAllow Overlap = "allow"
)

// Validate checks the job's catch-up, overlap policy, size of output and lengths of time, as [New] does.
func (j Job) Validate() error {
	switch {
	case j.CatchUp < CatchUpOff || j.CatchUp > maxCatchUp:
		return fmt.Errorf("a catch-up of %v is out of range; choose up to %v, which is 31 days", j.CatchUp, maxCatchUp)
	case !slices.Contains([]Overlap{"", OverlapWait, OverlapSkip, OverlapAllow}, j.Overlap):
		return fmt.Errorf("there is no overlap policy %.40q; use wait, skip or allow", j.Overlap)
	case j.KeepOutput < 0 || j.KeepOutput > MaxKeepOutput:
		return fmt.Errorf("%d bytes of output cannot be kept; choose up to %d KiB", j.KeepOutput, MaxKeepOutput>>10)
	case j.TimeLimit < 0:
		return errors.New("the time limit is negative; give a length of time, or zero for none")
	case j.RandomDelay < 0 || j.FailureTimeout < 0:
		return errors.New("the random delay or the failure timeout is negative; give a length of time, or zero")
	}
	return nil
}

// Next returns the job's first time after a given one, or the zero time if it has
// no more. If the job has no zone, Next uses this host's.
func (j Job) Next(after time.Time) (time.Time, error) {
	schedule, err := j.parseSchedule()
	if err != nil {
		return time.Time{}, err
	}
	return schedule.Next(after), nil
}

func (j Job) parseSchedule() (*cronexpr.Schedule, error) {
	if err := j.Validate(); err != nil {
		return nil, err
	}
	return cronexpr.Parse(j.Schedule, cronexpr.Options{Dialect: cronexpr.Dialect(j.Dialect), Zone: j.Zone, Seed: j.Name, RandomDelay: j.RandomDelay})
}

// parsedJob is a valid job with its defaults filled in.
type parsedJob struct {
	Job
	schedule *cronexpr.Schedule
}

func (j Job) parse() (*parsedJob, error) {
	schedule, err := j.parseSchedule()
	if j.Do == nil {
		err = cmp.Or(err, errors.New("it has no function; set Do"))
	}
	j.Label = strings.ToValidUTF8(j.Label[:min(len(j.Label), maxLabel)], "")
	j.CatchUp = cmp.Or(j.CatchUp, defaultCatchUp)
	j.Overlap = cmp.Or(j.Overlap, OverlapWait)
	j.FailureTimeout = cmp.Or(j.FailureTimeout, defaultFailureTimeout)
	return &parsedJob{j, schedule}, cmp.Or(err, format.ValidateKey("job name", j.Name))
}

// jobSet is the jobs of one call of New or Replace. It never changes.
type jobSet struct {
	jobs   []*parsedJob
	digest string
}

func parseJobs(jobs []Job) (*jobSet, error) {
	if len(jobs) > maxJobs {
		return nil, fmt.Errorf("there are %d jobs; give a group up to %d", len(jobs), maxJobs)
	}
	parsed, named, output := make([]*parsedJob, len(jobs)), make(map[string]bool), 0
	for i, job := range jobs {
		var err error
		if parsed[i], err = job.parse(); err != nil {
			return nil, fmt.Errorf("the job %.120q: %w", cmp.Or(job.Label, job.Name), err)
		}
		if named[job.Name] {
			return nil, fmt.Errorf("two jobs are named %s; rename one", job.Name)
		}
		named[job.Name], output = true, output+job.KeepOutput
	}
	if output > maxGroupOutput {
		return nil, fmt.Errorf("the jobs keep %d KiB of output in all; keep less, or for fewer jobs, to stay within %d KiB", output>>10, maxGroupOutput>>10)
	}
	return &jobSet{parsed, digest(parsed)}, nil
}

// digest is the same for sets of jobs that do the same, in any order. Members of
// different releases compare it, so its text must not change.
func digest(jobs []*parsedJob) string {
	lines := make([]string, len(jobs))
	for i, j := range jobs {
		zone, _ := j.schedule.Zone()
		lines[i] = fmt.Sprintf("%s %s %s {%v %t %s %v} %q",
			j.Name, j.schedule.Digest(), cronexpr.ZoneName(zone), j.CatchUp, j.Rerun, j.Overlap, j.TimeLimit, j.Version)
		if j.KeepOutput > 0 {
			lines[i] += fmt.Sprint(" ", j.KeepOutput)
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%d:%.6x", len(jobs), sha256.Sum256([]byte(strings.Join(lines, "\n"))))
}
