// Package cronexpr reads cron expressions in three dialects, and finds their times.
package cronexpr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxLength leaves room for every value of every field to be listed.
const maxLength = 1024

// Dialect is a way to read an expression. The empty one goes by the number of fields.
type Dialect string

// The dialects.
const (
	Unix   Dialect = "unix"
	Spring Dialect = "spring"
	Quartz Dialect = "quartz"
)

// ParseDialect reads a dialect's name in either case.
func ParseDialect(name string) (Dialect, error) {
	if d := Dialect(strings.ToLower(name)); d == "" || d == Unix || d == Spring || d == Quartz {
		return d, nil
	}
	return "", fmt.Errorf("there is no dialect %q; use unix, spring or quartz", name)
}

// Options say how to read an expression.
type Options struct {
	Dialect Dialect
	// Zone is a name such as Europe/Paris. A zone in the expression wins.
	Zone string
	// Seed decides the random values, so that all hosts draw the same.
	Seed string
	// RandomDelay bounds the whole minutes by which all times are delayed.
	RandomDelay time.Duration
}

var macros = map[string]string{
	"@YEARLY": "0 0 1 1 *", "@ANNUALLY": "0 0 1 1 *", "@MONTHLY": "0 0 1 * *", "@WEEKLY": "0 0 * * 0",
	"@DAILY": "0 0 * * *", "@MIDNIGHT": "0 0 * * *", "@HOURLY": "0 * * * *",
}

// CutZone splits off the zone that robfig/cron allows before the fields.
func CutZone(word string) (zone string, found bool) {
	name, zone, found := strings.Cut(word, "=")
	return zone, found && (strings.EqualFold(name, "CRON_TZ") || strings.EqualFold(name, "TZ"))
}

// Parse reads an expression. One that never fires is valid, since that is how people park a job.
func Parse(expression string, options Options) (*Schedule, error) {
	if len(expression) > maxLength {
		return nil, fmt.Errorf("the schedule has %d bytes; keep it within %d", len(expression), maxLength)
	}
	words := strings.Fields(expression)
	if len(words) > 0 {
		if zone, found := CutZone(words[0]); found {
			options.Zone, words = zone, words[1:]
		}
	}
	text := strings.Join(words, " ")
	s, err := parse(strings.Fields(strings.ToUpper(text)), options)
	if err != nil {
		return nil, fmt.Errorf("the schedule %q: %w", text, err)
	}
	s.text, s.zoneGiven = text, options.Zone != ""
	s.delay = time.Duration(draw(options.Seed, int(options.RandomDelay/time.Minute)+1)) * time.Minute
	if s.zoneGiven {
		s.zone, err = LoadZone(options.Zone)
	} else if s.zone, err = hostZone(); err != nil && s.every > 0 {
		// A period is the same in every zone.
		s.zone, err = time.UTC, nil
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func parse(words []string, options Options) (*Schedule, error) {
	dialect, err := ParseDialect(string(options.Dialect))
	if err != nil {
		return nil, err
	}
	if len(words) > 0 && words[0][0] == '@' {
		return parseMacro(words)
	}
	counts := map[Dialect][]int{"": {5, 6, 7}, Unix: {5}, Spring: {6}, Quartz: {6, 7}}[dialect]
	switch count := len(words); {
	case !slices.Contains(counts, count) && dialect != "":
		return nil, fmt.Errorf("it has %d fields, but the dialect %s has %d; correct it, or name another dialect", count, dialect, counts[0])
	case !slices.Contains(counts, count):
		return nil, fmt.Errorf("it has %d fields; write 5 (minute, hour, day, month, weekday), or 6 with the seconds first, and put them in quotes", count)
	case count == 5:
		return reader{Unix, options.Seed}.read(append([]string{"0"}, words...))
	case dialect == Spring:
		return reader{dialect: Spring}.read(words)
	// Quartz needs exactly one '?'.
	case (words[3] == "?") == (words[5] == "?") && count == 6 && dialect == "":
		return parseUndeclared(words)
	}
	if err := checkQuartzFields(words); err != nil {
		return nil, err
	}
	read := reader{dialect: Quartz}.read
	if len(words) == 6 && dialect == "" {
		read = parseUndeclared
	}
	s, err := read(words)
	if err != nil {
		return nil, err
	}
	return s, checkQuartzWorkdays(s)
}

func parseMacro(words []string) (*Schedule, error) {
	switch fields, known := macros[words[0]]; {
	case known && len(words) == 1:
		return parse(strings.Fields(fields), Options{})
	case words[0] == "@REBOOT":
		return nil, errors.New("a group of hosts has no one reboot; use the on-active hook, which runs at the start of each term")
	case words[0] == "@EVERY":
		every, err := time.ParseDuration(strings.ToLower(strings.Join(words[1:], "")))
		if err != nil || every < time.Second || every%time.Second != 0 || every > 366*day {
			return nil, errors.New("@every needs whole seconds, from 1s to a year; write it as in @every 90s or @every 36h")
		}
		return &Schedule{every: int64(every / time.Second)}, nil
	}
	return nil, errors.New("there is no such word; use @hourly, @daily, @weekly, @monthly or @yearly alone, or @every and a length of time")
}

// read takes six or seven fields.
func (r reader) read(words []string) (*Schedule, error) {
	s := new(Schedule)
	words = append(slices.Clone(words), "*")
	var err error
	for _, column := range []struct {
		values *set
		field  field
		text   string
	}{
		{&s.seconds, secondField, words[0]}, {&s.minutes, minuteField, words[1]}, {&s.hours, hourField, words[2]},
		{&s.months, monthField, words[4]}, {&s.years, yearField, words[6]},
	} {
		if *column.values, err = r.list(column.field, column.text); err != nil {
			return nil, err
		}
	}
	// As in cronie, a star in either field makes a job frequent rather than fixed.
	starred := func(word string, values set) bool {
		return values.size() > 1 && (word[0] == '*' || word[0] == '/' || strings.HasPrefix(word, "0/"))
	}
	s.elapsed = s.hours.size() == 24 || s.minutes.size() == 60 || starred(words[2], s.hours) || starred(words[1], s.minutes)
	s.days, err = r.days(words[3], words[5])
	return s, err
}
