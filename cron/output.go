package cron

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
)

// MaxKeepOutput is the largest [Job.KeepOutput].
const MaxKeepOutput = 256 << 10

const (
	maxGroupOutput = 16 << 20
	// outputInterval is how often the output of a live run is stored, if it has grown.
	outputInterval = 5 * time.Second
)

// ErrNoOutput means that the store has no output of the kind that [Logs] was asked for.
var ErrNoOutput = errors.New("no output is stored")

// storedOutput is kept for a job's latest run under the job's name, and for the latest that went wrong under failedKey.
type storedOutput struct {
	Run     logEntry  `json:"run"`
	At      time.Time `json:"at"`
	Omitted int64     `json:"omitted,omitzero"`
	Data    []byte    `json:"data"`
}

func (storedOutput) Validate() error { return nil }

func (o storedOutput) of(run logEntry) bool {
	return o.Run.id() == run.id() && o.Run.Attempt == run.Attempt
}

func failedKey(job string) string { return job + "~failed" }

func (j *jobState) keepsOutput() bool { return j.KeepsOutput && j.Retired.IsZero() }

// keepOutput has the end of a run's output stored, if the job allows that.
func (j *jobState) keepOutput(run logEntry, output *Tail, now time.Time) {
	if !j.keepsOutput() {
		return
	}
	data, written := output.last(j.KeepOutput)
	value := format.Encode(storedOutput{Run: run, At: format.Stamp(now), Omitted: written - int64(len(data)), Data: data})
	if j.setOutput(j.Name, value); run.Outcome.Bad() {
		j.setOutput(failedKey(j.Name), value)
	}
}

func (j *jobState) setOutput(key string, value []byte) {
	if j.outputs == nil {
		j.outputs = make(map[string][]byte)
	}
	j.outputs[key] = value
}

// saveLiveOutput lets an operator see a run that hangs, and leaves something of one whose host dies.
func (s *termRunner) saveLiveOutput(ctx context.Context) error {
	if time.Since(s.savedOutput) < outputInterval {
		return nil
	}
	s.savedOutput = time.Now()
	for _, j := range s.states {
		if len(j.live) == 0 {
			continue
		}
		run := j.live[len(j.live)-1]
		if _, written := run.output.last(0); written > run.saved {
			run.saved = written
			j.keepOutput(run.claim, run.output, s.now())
		}
	}
	return s.storeOutputs(ctx, s.states)
}

func (s *termRunner) storeOutputs(ctx context.Context, jobs []*jobState) error {
	var values []baton.Value
	for _, j := range jobs {
		for _, key := range slices.Sorted(maps.Keys(j.outputs)) {
			values = append(values, baton.Value{Key: key, Data: j.outputs[key]})
		}
		j.outputs = nil
	}
	return s.spare(ctx, outputSpace, s.term.Space(outputSpace).Put(ctx, values...))
}

// loadOutputs deletes the output that jobs no longer keep, and finds that of the runs that earlier terms left.
func (s *termRunner) loadOutputs(ctx context.Context) error {
	space := s.term.Space(outputSpace)
	keys, err := space.Keys(ctx)
	if err != nil {
		return s.spare(ctx, outputSpace, err)
	}
	keeping := make(map[string]bool)
	for _, j := range s.states {
		if keeping[j.Name] = j.keepsOutput(); !keeping[j.Name] || len(j.Owed)+len(j.interrupted) == 0 {
			continue
		}
		outputs, err := readOutputs(ctx, space, j.Name)
		if err != nil {
			return s.spare(ctx, outputSpace, err)
		}
		j.resumeOutput(outputs)
	}
	var unwanted []baton.Value
	for _, key := range keys {
		if job, _ := owner(key); !keeping[job] {
			unwanted = append(unwanted, baton.Value{Key: key})
		}
	}
	return s.spare(ctx, outputSpace, space.Put(ctx, unwanted...))
}

func (j *jobState) resumeOutput(outputs map[string]storedOutput) {
	for _, output := range outputs {
		for _, r := range j.Owed {
			if output.of(r.logEntry) {
				r.output = output.Data
			}
		}
	}
	if latest := outputs[j.Name]; slices.ContainsFunc(j.interrupted, latest.of) {
		latest.Run.Outcome = Interrupted
		j.setOutput(j.Name, format.Encode(latest))
		j.setOutput(failedKey(j.Name), format.Encode(latest))
	}
	j.interrupted = nil
}

// readOutputs returns a job's outputs by key, but for any that is damaged.
func readOutputs(ctx context.Context, space baton.Space, job string) (map[string]storedOutput, error) {
	found, err := space.Get(ctx, job, failedKey(job))
	outputs := make(map[string]storedOutput)
	for key, data := range found {
		var output storedOutput
		if format.Decode(key, data, &output) == nil {
			outputs[key] = output
		}
	}
	return outputs, err
}

// Output is the end of what a run has written to [Run.Output].
type Output struct {
	Run Entry
	// At is when it was stored. That is every 5 s while a run writes, and at its end.
	At time.Time
	// Omitted is how many bytes came before Data.
	Omitted int64
	Data    []byte
}

// LogsOptions choose the run whose output [Logs] returns.
type LogsOptions struct {
	// Failed asks for the latest run that failed, timed out or was interrupted.
	Failed bool
}

// Logs returns the latest output that is stored for a job with a [Job.KeepOutput].
func Logs(ctx context.Context, group *baton.Group, job string, options LogsOptions) (Output, error) {
	// The status comes first, or a run that finished in between would look interrupted.
	status, err := freshStatus(ctx, group)
	if err != nil {
		return Output{}, err
	}
	record, err := readRecord(ctx, group, job)
	if err != nil {
		return Output{}, err
	}
	outputs, err := readOutputs(ctx, group.Space(outputSpace), job)
	if err == nil && status.Active == nil {
		status, err = freshStatus(ctx, group)
	}
	if err != nil {
		return Output{}, err
	}
	output, found := outputs[job]
	if output.Run.orphaned(status) {
		output.Run.Outcome = Interrupted
	}
	if options.Failed && !output.Run.Outcome.Bad() {
		output, found = outputs[failedKey(job)]
	}
	switch {
	case found:
		return Output{Run: record.entry(job, output.Run), At: output.At, Omitted: output.Omitted, Data: output.Data}, nil
	case !record.KeepsOutput || !record.Retired.IsZero():
		return Output{}, fmt.Errorf("%w for %s, as it may hold secrets; see the log of the member that ran it, or give the job --keep-output SIZE", ErrNoOutput, job)
	case options.Failed:
		return Output{}, fmt.Errorf("%w for a run of %s that went wrong; see baton cron history", ErrNoOutput, job)
	}
	return Output{}, fmt.Errorf("%w for %s yet; it comes within %v of a run's first line, or at the run's end", ErrNoOutput, job, outputInterval)
}
