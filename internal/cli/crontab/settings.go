package crontab

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/cronexpr"
	"github.com/baton-ha/baton/internal/format"
)

// SettingNames are the flags that describe a job. Each is a variable of a crontab too.
var SettingNames = []string{"name", "zone", "dialect", "catch-up", "rerun", "overlap", "time-limit", "keep-output", "on-failure"}

// Settings are those of one job. The zero value has the defaults.
type Settings struct {
	// Job has no functions yet.
	cron.Job
	// FailureScript is the shell command of on-failure.
	FailureScript string
}

// Set reads one of SettingNames. An empty value stands for the default.
func (s *Settings) Set(name, value string) (err error) {
	word := strings.ToLower(value)
	switch name {
	case "name":
		if s.Name = value; value != "" {
			err = format.ValidateKey("job name", value)
		}
	case "zone":
		if s.Zone = value; value != "" {
			_, err = cronexpr.LoadZone(value)
		}
	case "dialect":
		_, err = cronexpr.ParseDialect(value)
		s.Dialect = cron.Dialect(word)
	case "catch-up":
		s.CatchUp, err = parseCatchUp(word)
	case "rerun":
		var known bool
		if s.Rerun, known = switches[word]; !known {
			err = fmt.Errorf("%.40q is neither true nor false; write one of them", value)
		}
	case "overlap":
		s.Overlap = cron.Overlap(word)
	case "time-limit":
		if s.TimeLimit, err = parseLength(word); err != nil {
			err = fmt.Errorf("%.40q is not a length of time; write a number and a unit, as in 90s or 2h", value)
		}
	case "keep-output":
		s.KeepOutput, err = parseSize(word)
	case "on-failure":
		s.FailureScript = value
	}
	if err != nil {
		return err
	}
	return s.Validate()
}

// ParseSchedule reads the job's schedule as package cron will.
func (s Settings) ParseSchedule() (*cronexpr.Schedule, error) {
	return cronexpr.Parse(s.Schedule, cronexpr.Options{Dialect: cronexpr.Dialect(s.Dialect), Zone: s.Zone, Seed: s.Name, RandomDelay: s.RandomDelay})
}

// DefaultName is the name of a job that was given none. The store knows jobs by it, so it must not change.
func (s Settings) DefaultName(command string) string {
	schedule := strings.ToUpper(strings.Join(strings.Fields(s.Zone+" "+s.Schedule), " "))
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(schedule+"\n"+command)))
}

var switches = map[string]bool{"": false, "false": false, "no": false, "off": false, "0": false, "true": true, "yes": true, "on": true, "1": true}

// parseLength returns zero for none.
func parseLength(word string) (time.Duration, error) {
	if word == "" || word == "off" || word == "none" {
		return 0, nil
	}
	return time.ParseDuration(word)
}

var size = regexp.MustCompile(`^([0-9]{1,9}) ?(?:([km])(?:i?b)?|b)?$`)

// parseSize returns zero for none.
func parseSize(word string) (int, error) {
	if word == "" || word == "off" || word == "none" {
		return 0, nil
	}
	parts := size.FindStringSubmatch(word)
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not a size; write a number of bytes, or one such as 64K", word)
	}
	number, _ := strconv.ParseInt(parts[1], 10, 64) // It has at most nine digits.
	if number <<= map[string]int{"k": 10, "m": 20}[parts[2]]; number > cron.MaxKeepOutput {
		return 0, fmt.Errorf("%s is more than a job may keep; choose up to %dK", word, cron.MaxKeepOutput>>10)
	}
	return int(number), nil
}

func parseCatchUp(word string) (time.Duration, error) {
	length, err := parseLength(word)
	switch {
	case word == "":
		return 0, nil
	case word == "latest":
		return cron.CatchUpLatest, nil
	case err != nil || length < 0:
		return 0, fmt.Errorf("%.40q is not a catch-up; write a length of time such as 10m or 48h, or latest, or off", word)
	case length == 0:
		return cron.CatchUpOff, nil
	}
	return length, nil
}
