// Package crontab reads crontab files as cronie does, with variables for baton's settings.
package crontab

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/cronexpr"
)

const (
	maxLine      = 64 << 10
	maxVariables = 200
	// maxJobs is package cron's limit. Reading stops there.
	maxJobs = 5000
	// maxErrors is how many bad lines are named at once.
	maxErrors      = 10
	maxRandomDelay = 24 * 60
)

// Job is a line with a schedule, and what the lines before it have set.
type Job struct {
	Path string
	Line int
	Settings
	// Times is the parsed schedule.
	Times *cronexpr.Schedule
	// User is set in a system crontab.
	User string
	// Script is for the shell, and Stdin is what followed an unescaped %.
	Script, Stdin string
	Mail          Mail
	// Env is shared among jobs, and must not be changed.
	Env map[string]string
}

// Options say how to read crontabs.
type Options struct {
	// System is set if each job has a user before its command.
	System bool
	// Defaults are values by the names in SettingNames. Variables override them.
	Defaults map[string]string
	// Again is set if the files have been read before.
	Again bool
}

// Table is the content of crontabs.
type Table struct {
	Jobs []Job
	// Warnings name files and lines that may not do what their writer expects.
	Warnings []string
}

// LineError is a bad line. Its cause may quote a word of the line.
type LineError struct {
	Path  string
	Line  int
	Cause error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Cause) }

func (e *LineError) Unwrap() error { return e.Cause }

type parser struct {
	Options
	Table
	// named has the index of the job of each name, and copies counts the jobs that are alike.
	named, copies map[string]int
	fileState
}

// fileState starts afresh with each file.
type fileState struct {
	path     string
	line     int
	settings Settings
	mail     Mail
	env      map[string]string
	// namedAt is the line of a name that waits for its job.
	namedAt int
}

func newParser(options Options) *parser {
	return &parser{Options: options, named: make(map[string]int), copies: make(map[string]int)}
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// parse adds a whole file. Its errors quote no command and no variable of the
// user's, as those may hold secrets.
func (p *parser) parse(path, text string) error {
	if strings.ContainsRune(text, 0) {
		return errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	p.fileState = fileState{path: path, env: make(map[string]string)}
	for name, value := range p.Defaults {
		if err := p.settings.Set(name, value); err != nil {
			return err
		}
	}
	var failures []error
	for line := range strings.Lines(lineEnds.Replace(text)) {
		p.line++
		if err := p.read(strings.TrimSpace(line)); err != nil {
			failures = append(failures, &LineError{p.path, p.line, err})
		}
		if len(failures) == maxErrors || len(p.Jobs) > maxJobs {
			break
		}
	}
	switch {
	case len(failures) > 0:
		return errors.Join(failures...)
	case len(p.Jobs) > maxJobs:
		return fmt.Errorf("there are more than %d jobs; split them among groups", maxJobs)
	case p.namedAt > 0:
		return fmt.Errorf("line %d: no job follows BATON_NAME; put it above its job", p.namedAt)
	}
	return nil
}

func (p *parser) warn(text string) {
	p.Warnings = append(p.Warnings, fmt.Sprintf("%s: line %d: %s", p.path, p.line, text))
}

// NeverFires is the warning for a parked job.
func NeverFires(times *cronexpr.Schedule) string {
	return fmt.Sprintf("the schedule %q never fires, because no date matches it, so the job runs only when it is triggered", times)
}

var (
	assignment = regexp.MustCompile(`^([A-Za-z_][A-Za-z0-9_]*)[\s\pZ]*=[\s\pZ]*(.*)$`)
	// zoned matches a job that has its zone in front, as robfig/cron allows.
	zoned = regexp.MustCompile(`^(?i:CRON_TZ|TZ)=\S+\s+[0-9*@]`)
)

func (p *parser) read(line string) error {
	switch {
	case line == "" || line[0] == '#':
		return nil
	case len(line) > maxLine:
		return fmt.Errorf("it has %d bytes; keep it within %d, and move the rest into a script", len(line), maxLine)
	}
	if parts := assignment.FindStringSubmatch(line); parts != nil && !zoned.MatchString(line) {
		return p.assign(parts[1], unquote(parts[2]))
	}
	defer func() { p.settings.Name, p.namedAt = "", 0 }()
	return p.addJob(line)
}

func unquote(value string) string {
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		return value[1:last]
	}
	return value
}

// storeVariable matches what a job needs in order to call baton itself.
var storeVariable = regexp.MustCompile(`^BATON_(STORE|CONFIG|AUTH|TLS)`)

func (p *parser) assign(name, value string) error {
	upper := strings.ToUpper(name)
	if upper == "CRON_TZ" {
		upper = "BATON_ZONE"
	}
	setting, ours := strings.CutPrefix(upper, "BATON_")
	switch {
	case ours && !storeVariable.MatchString(upper):
		if err := p.set(strings.ReplaceAll(strings.ToLower(setting), "_", "-"), strings.TrimSpace(value)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	case upper == "RANDOM_DELAY":
		minutes, err := strconv.Atoi(value)
		if value != "" && (err != nil || minutes < 0 || minutes > maxRandomDelay) {
			return fmt.Errorf("RANDOM_DELAY %.40q is not a number of minutes; write one from 0 to %d", value, maxRandomDelay)
		}
		p.settings.RandomDelay = time.Duration(minutes) * time.Minute
	case upper == "MAILTO":
		p.setMailTo(value)
	case upper == "MAILFROM":
		p.setMailFrom(value)
	case upper == "TZ" && p.settings.Zone == "":
		p.warn("TZ is passed to the commands, but does not move their times; set CRON_TZ for that")
	}
	if len(p.Jobs) > 0 {
		p.env = maps.Clone(p.env)
	}
	if _, known := p.env[name]; !known && len(p.env) >= maxVariables {
		return fmt.Errorf("there are more than %d variables; move some into a file that the jobs read", maxVariables)
	}
	p.env[name] = value
	return nil
}

func (p *parser) set(setting, value string) error {
	switch {
	case !slices.Contains(SettingNames, setting):
		return fmt.Errorf("a job has no such setting; after BATON_ write one of %s", strings.ToUpper(strings.ReplaceAll(strings.Join(SettingNames, ", "), "-", "_")))
	case setting == "name" && p.namedAt > 0:
		return fmt.Errorf("the name in line %d has no job yet; put each name above its job", p.namedAt)
	case value == "":
		value = p.Defaults[setting]
	case setting == "name":
		p.namedAt = p.line
	}
	// A bad value must not be blamed on the lines that follow too.
	changed := p.settings
	err := changed.Set(setting, value)
	if err == nil {
		p.settings = changed
	}
	return err
}

func (p *parser) addJob(line string) error {
	// In cronie, a leading dash only keeps a job out of the log.
	expression, command, err := cutSchedule(strings.TrimPrefix(line, "-"), cronexpr.Dialect(p.settings.Dialect))
	if err != nil {
		return err
	}
	job := Job{Path: p.path, Line: p.line, Settings: p.settings, Mail: p.mail, Env: p.env}
	if job.Schedule = expression; p.System {
		job.User, command = cutWord(command)
	}
	if option, rest := cutWord(command); option == "-n" {
		command, job.Mail.OnlyOnFailure = rest, true
	}
	if strings.HasPrefix(command, "-") {
		return errors.New("its command starts with '-', and cron takes only -n there, once; remove the option")
	}
	if job.Script, job.Stdin = cutInput(command); job.Name == "" {
		job.Name = p.freeName(job.DefaultName(strings.TrimSpace(job.User + " " + command)))
		job.Label = label(job.Script, p.path, p.line)
	}
	if job.Times, err = job.ParseSchedule(); err != nil {
		return err
	}
	switch other, taken := p.named[job.Name]; {
	case job.Script == "" && p.System:
		return errors.New("it needs a user and a command after the schedule; add them, or drop --system-crontab")
	case job.Script == "" || job.Script[0] == '#':
		return errors.New("it has no command; write one after the schedule")
	case taken:
		return fmt.Errorf("the job in line %d of %s is named %s too; rename one", p.Jobs[other].Line, p.Jobs[other].Path, job.Name)
	case job.Times.Never():
		p.warn(NeverFires(job.Times))
	case job.Stdin != "" && cutDate.MatchString(job.Script):
		p.warn(`an unescaped % ends the command, as in cron, and the rest is its input; write \% in a date's format`)
	}
	p.named[job.Name], p.Jobs = len(p.Jobs), append(p.Jobs, job)
	return nil
}

// freeName numbers the jobs that are alike.
func (p *parser) freeName(base string) string {
	name := base
	for _, taken := p.named[name]; taken; _, taken = p.named[name] {
		p.copies[base]++
		name = base + "-" + strconv.Itoa(p.copies[base]+1)
	}
	return name
}
