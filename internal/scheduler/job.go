package scheduler

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/cronexpr"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/member"
)

// Limits on a set of jobs.
const (
	MaxJobs    = 5000
	maxCatchUp = 31 * 24 * time.Hour
	// maxOpen bounds the runs of one job that may overlap.
	maxOpen = 100
	// maxAttempts keeps a run that takes its host down from going round the group for ever.
	maxAttempts = 3
)

// Values of a job's CatchUp besides a length of time. Zero is the default.
const (
	DefaultCatchUp               = time.Minute
	CatchUpLatest  time.Duration = -1
	CatchUpOff     time.Duration = -2
)

// Overlap says what becomes of a time that comes while the job is running.
type Overlap string

// The overlap policies. The empty one is Wait.
const (
	Wait  Overlap = "wait"
	Skip  Overlap = "skip"
	Allow Overlap = "allow"
)

// Job is work and its times.
type Job struct {
	Name     string
	Schedule *cronexpr.Schedule
	Policy
	// Identity is what else members must agree on, such as a command. It is not stored.
	Identity string
	Do       func(context.Context, Run) error
	// OnFailure may be nil. Its context ends after FailureTimeout.
	OnFailure      func(context.Context, Run, Outcome, error) error
	FailureTimeout time.Duration
}

// Policy is how a job is run. Its zero value is the default.
type Policy struct {
	CatchUp   time.Duration
	Rerun     bool
	Overlap   Overlap
	TimeLimit time.Duration
}

// Run is one start of a job.
type Run struct {
	Job       string
	Scheduled time.Time
	Attempt   int
	Term      *member.Term
}

// What OnFailure is told, besides the job's own errors.
var (
	ErrInterrupted = errors.New("the run was cut off by the end of its term")
	ErrTimeLimit   = errors.New("the run has reached its time limit")
)

// ExitCode is the failure of a command.
type ExitCode int

func (c ExitCode) Error() string { return fmt.Sprint("the command exited with code ", int(c)) }

// ValidateName checks a job's name.
func ValidateName(name string) error { return format.ValidateKey("job name", name) }

// Validate refuses what no job could be run by.
func (p Policy) Validate() error {
	switch {
	case p.CatchUp < CatchUpOff || p.CatchUp > maxCatchUp:
		return fmt.Errorf("a catch-up of %v is out of range; choose up to %v, which is 31 days", p.CatchUp, maxCatchUp)
	case !slices.Contains([]Overlap{"", Wait, Skip, Allow}, p.Overlap):
		return fmt.Errorf("there is no overlap policy %.40q; use wait, skip or allow", p.Overlap)
	case p.TimeLimit < 0:
		return errors.New("the time limit is negative; give a length of time, or zero for none")
	}
	return nil
}

// complete checks the jobs, and returns them with their defaults.
func complete(jobs []Job, log *slog.Logger) ([]Job, error) {
	if len(jobs) == 0 || len(jobs) > MaxJobs {
		return nil, fmt.Errorf("there are %d jobs; give a group from 1 to %d", len(jobs), MaxJobs)
	}
	jobs, named := slices.Clone(jobs), make(map[string]bool)
	for i := range jobs {
		job := &jobs[i]
		if err := ValidateName(job.Name); err != nil {
			return nil, err
		}
		if named[job.Name] {
			return nil, fmt.Errorf("two jobs are named %s; rename one", job.Name)
		}
		named[job.Name] = true
		if err := job.Validate(); err != nil {
			return nil, fmt.Errorf("the job %s: %w", job.Name, err)
		}
		if job.Schedule.Next(time.Now()).IsZero() {
			log.Warn("a job has no more times", "job", job.Name, "schedule", job.Schedule.String())
		}
		if job.CatchUp == 0 {
			job.CatchUp = DefaultCatchUp
		}
		if job.Overlap == "" {
			job.Overlap = Wait
		}
	}
	return jobs, nil
}

// DefaultName is the name of a command that was given none.
func DefaultName(expression, command string) string {
	return hash(strings.ToUpper(strings.Join(strings.Fields(expression), " ")), command)
}

// digest is the same for sets of jobs that do the same, in any order.
func digest(jobs []Job) string {
	lines := make([]string, len(jobs))
	for i, job := range jobs {
		zone, _ := job.Schedule.Zone()
		lines[i] = fmt.Sprintf("%s %s %s %v %q", job.Name, job.Schedule.Digest(), cronexpr.ZoneName(zone), job.Policy, job.Identity)
	}
	slices.Sort(lines)
	return fmt.Sprintf("%d:%s", len(jobs), hash(lines...))
}

func hash(parts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
}
