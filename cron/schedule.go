package cron

import (
	"time"

	"github.com/baton-ha/baton/internal/cronexpr"
)

// Dialect is a way to read a schedule. Without one, five fields are Unix, seven are
// Quartz, and six are accepted if they mean the same in Spring and Quartz.
type Dialect string

// The dialects.
const (
	Unix   Dialect = "unix"
	Spring Dialect = "spring"
	Quartz Dialect = "quartz"
)

func (j Job) times() (*cronexpr.Schedule, error) {
	return cronexpr.Parse(j.Schedule, cronexpr.Options{Dialect: cronexpr.Dialect(j.Dialect), Zone: j.Zone, Seed: j.Name})
}

// Next returns the job's first time after a given one, or the zero time if it has
// no more. Without a zone, it goes by this host's.
func (j Job) Next(after time.Time) (time.Time, error) {
	times, err := j.times()
	if err != nil {
		return time.Time{}, err
	}
	return times.Next(after), nil
}
