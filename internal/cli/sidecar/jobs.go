package sidecar

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/cli/crontab"
)

const maxJobs, maxBody = 1000, 1 << 20

// jobSpec is a job as a service names it.
type jobSpec struct {
	Name      string `json:"name"`
	Schedule  string `json:"schedule"`
	Zone      string `json:"zone"`
	Dialect   string `json:"dialect"`
	CatchUp   string `json:"catch_up"`
	Rerun     bool   `json:"rerun"`
	Overlap   string `json:"overlap"`
	TimeLimit string `json:"time_limit"`
}

// readBody reads to the end, as only then does the server notice that a caller has gone.
func readBody(w http.ResponseWriter, r *http.Request, into any) error {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return fmt.Errorf("the body was cut short, or has more than %d KiB", maxBody>>10)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	// A misspelt setting must not pass for its default.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("the body is not the JSON of this request: %.200s", err.Error())
	}
	return nil
}

// readJobs returns the request's jobs in order of their names. They have no function yet.
func readJobs(w http.ResponseWriter, r *http.Request) (specs []jobSpec, jobs []cron.Job, err error) {
	var body struct {
		Jobs []jobSpec `json:"jobs"`
	}
	switch err := readBody(w, r, &body); {
	case err != nil:
		return nil, nil, err
	case body.Jobs == nil:
		return nil, nil, errors.New(`the body names no list of jobs; send {"jobs": []} for none`)
	case len(body.Jobs) > maxJobs:
		return nil, nil, fmt.Errorf("there are %d jobs; give a service up to %d", len(body.Jobs), maxJobs)
	}
	slices.SortFunc(body.Jobs, func(a, b jobSpec) int { return strings.Compare(a.Name, b.Name) })
	for _, spec := range body.Jobs {
		job, err := spec.parse()
		if err != nil {
			return nil, nil, fmt.Errorf("the job %.120q: %w", spec.Name, err)
		}
		jobs = append(jobs, job)
	}
	return body.Jobs, jobs, nil
}

func (spec jobSpec) parse() (cron.Job, error) {
	settings := crontab.Settings{Job: cron.Job{Schedule: spec.Schedule, Rerun: spec.Rerun}}
	if spec.Name == "" {
		return settings.Job, errors.New("it has no name; give one, under which its history is kept")
	}
	for _, field := range [][2]string{
		{"name", spec.Name}, {"zone", spec.Zone}, {"dialect", spec.Dialect}, {"catch-up", spec.CatchUp}, {"overlap", spec.Overlap}, {"time-limit", spec.TimeLimit},
	} {
		if err := settings.Set(field[0], strings.TrimSpace(field[1])); err != nil {
			return settings.Job, err
		}
	}
	_, err := settings.ParseSchedule()
	return settings.Job, err
}
