package crontab

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/baton-ha/baton/internal/cronexpr"
)

var (
	fieldShape = regexp.MustCompile(`^(?i)([0-9*?,/#~LW-]|(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC|SUN|MON|TUE|WED|THU|FRI|SAT)[A-Z]*)+$`)
	// These two are narrower, because the same word may be a command.
	weekdayShape = regexp.MustCompile(`^(?i)([0-9*?]|SUN|MON|TUE|WED|THU|FRI|SAT)([0-9*,/#L-]|SUN|MON|TUE|WED|THU|FRI|SAT)*$`)
	yearShape    = regexp.MustCompile(`^[0-9*][0-9*,/-]*$`)
	// cutDate matches a command that a % has cut off in the middle of date's format.
	cutDate = regexp.MustCompile(`\bdate\b[^|;)]*\+[^|;)]*$`)
)

func cutWord(text string) (word, rest string) {
	text = strings.TrimSpace(text)
	end := strings.IndexFunc(text, unicode.IsSpace)
	if end < 0 {
		return text, ""
	}
	return text[:end], strings.TrimSpace(text[end:])
}

// cutSchedule splits a job's line before its command.
func cutSchedule(line string, dialect cronexpr.Dialect) (expression, command string, err error) {
	var zone string
	if word, rest := cutWord(line); strings.Contains(word, "=") {
		if _, found := cronexpr.CutZone(word); found {
			zone, line = word+" ", rest
		}
	}
	var words, rests [7]string
	for i := range words {
		words[i], line = cutWord(line)
		rests[i] = line
	}
	count, err := countFields(words, dialect)
	if err != nil {
		return "", "", err
	}
	return zone + strings.Join(words[:count], " "), rests[count-1], nil
}

func countFields(words [7]string, dialect cronexpr.Dialect) (int, error) {
	switch {
	case strings.EqualFold(words[0], "@every"):
		return 2, nil
	case strings.HasPrefix(words[0], "@"):
		return 1, nil
	case words[0] == "export":
		return 0, errors.New("a crontab is not a shell script; drop the word export")
	case !fieldShape.MatchString(words[0]):
		return 0, errors.New("it is not a job, a variable or a comment; start a job with its schedule, and keep it on one line")
	}
	count := 5
	marked := words[3] == "?" || words[5] == "?"
	switch {
	case dialect == cronexpr.Unix:
	case dialect != cronexpr.Spring && (marked || dialect == cronexpr.Quartz) && yearShape.MatchString(words[6]):
		count = 7
	case dialect != "" || marked:
		count = 6
	case weekdayShape.MatchString(words[5]):
		// One star too many would otherwise turn hours into minutes.
		return 0, fmt.Errorf("%.20q looks like a sixth field, but cron has five; remove one or, if seconds come first, put BATON_DIALECT=spring above the line", words[5])
	}
	if bad := slices.IndexFunc(words[:count], func(word string) bool { return !fieldShape.MatchString(word) }); bad >= 0 {
		// The word may be a variable in front of the command, whose value may be a secret.
		word, _, _ := strings.Cut(words[bad], "=")
		return 0, fmt.Errorf("the schedule needs %d fields, but after %d comes %.20q; correct that field, or add the missing ones", count, bad, word)
	}
	return count, nil
}

// cutInput applies cron's rule for %: the first ends the command, and later ones
// end lines of its input. A backslash keeps one as it is.
func cutInput(command string) (script, stdin string) {
	var parts []string
	var part strings.Builder
	for i := 0; i < len(command); i++ {
		switch c := command[i]; {
		case c == '%':
			parts = append(parts, part.String())
			part.Reset()
		case c == '\\' && i+1 < len(command):
			if i++; command[i] != '%' {
				part.WriteByte(c)
			}
			part.WriteByte(command[i])
		default:
			part.WriteByte(c)
		}
	}
	parts = append(parts, part.String())
	if stdin = strings.Join(parts[1:], "\n"); stdin != "" && !strings.HasSuffix(stdin, "\n") {
		stdin += "\n"
	}
	return strings.TrimSpace(parts[0]), stdin
}
