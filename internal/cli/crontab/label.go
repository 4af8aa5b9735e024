package crontab

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// These keep a label within package cron's limit, in bytes.
const maxLabelProgram, maxLabelPath = 60, 120

var (
	// token is an operator, or a word with its quotes. It does not match at what it cannot be sure to read rightly.
	token = regexp.MustCompile(`^\s*(&&|\|\||[;|(]|(?:[^\s;&|()'"\\$` + "`" + `]|&[0-9>]|\\.|'[^']*'|"(?:[^"\\$` + "`" + `]|\\.|` + expansion + `)*"|` + expansion + `)+)`)
	// programName is what is safe to show.
	programName = onFirstUse(`^[\pL\pN_][\pL\pN_.+-]*$`)
	variable    = regexp.MustCompile(`^\w+=`)

	// preludes are commands that prepare for the one that matters, and prefixes are words in front of it.
	preludes = []string{"cd", "test", "[", "[[", "command", "which", "export", "set", "umask", "ulimit", "sleep", ".", "source"}
	prefixes = []string{"exec", "env", "nohup", "time", "chronic", "if", "then", "!", "{"}
	// wrappers are prefixes with arguments of their own. Only the usual ones are known.
	wrappers = map[string]*regexp.Regexp{
		"nice":    regexp.MustCompile(`^(\s+-n?\s*-?\d+)?\s`),
		"ionice":  regexp.MustCompile(`^(\s+-[cn]\s*\d)*\s`),
		"timeout": regexp.MustCompile(`^(\s+-[ks]\s*\w+)*\s+[\d.]+[smhd]?\s`),
		"flock":   regexp.MustCompile(`^(\s+-[enosx]+|\s+-w\s*[\d.]+)*\s+[\w/.][\w/.-]*\s`),
		"sudo":    regexp.MustCompile(`^(\s+-[EHn]+|\s+-u\s*\w[\w.-]*)*\s`),
	}
)

const expansion = `\$\([^()'"]*\)|\$\{[^{}'"]*\}|\$\w+`

// program returns the name of the program that a shell line is about, or nothing if that
// is not clear. It never returns an argument or a variable's value, which may be a secret.
func program(script string) (name string) {
	for arguments, assigned := false, false; ; {
		match := token.FindStringSubmatch(script)
		if match == nil {
			return name
		}
		script = script[len(match[0]):]
		word := strings.Trim(match[1], `'"`)
		switch {
		case slices.Contains([]string{"&&", "||", ";", "|"}, match[1]):
			arguments = false
		case match[1] == "(" && (arguments || assigned), match[1][0] == '#':
			return name
		case match[1] == "(", arguments:
		case variable.MatchString(word):
			assigned = true
		case slices.Contains(prefixes, path.Base(word)):
		case wrappers[path.Base(word)] != nil:
			own := wrappers[path.Base(word)].FindString(script)
			if name, script = path.Base(word), script[len(own):]; own == "" {
				return name
			}
		case slices.Contains(preludes, word):
			if arguments = true; name == "" && programName().MatchString(word) {
				name = word
			}
		case isProgramName(path.Base(word)) && !strings.ContainsAny(word, " <>") && !strings.HasPrefix(word, "-"):
			return path.Base(word)
		default:
			return name
		}
	}
}

// label is what a person reads in place of a hash.
func label(script, file string, line int) string {
	file = strings.Map(func(r rune) rune {
		if strconv.IsGraphic(r) {
			return r
		}
		return '?'
	}, file)
	if len(file) > maxLabelPath {
		file = "..." + strings.ToValidUTF8(file[len(file)-maxLabelPath:], "")
	}
	place := fmt.Sprintf("%s:%d", file, line)
	if name := program(script); name != "" && len(name) <= maxLabelProgram {
		return name + " (" + place + ")"
	}
	return place
}

// ProgramOf is program for a command that is given as words.
func ProgramOf(args []string) string {
	name := path.Base(args[0])
	if len(args) > 2 && args[1] == "-c" && slices.Contains([]string{"sh", "bash", "dash", "zsh"}, name) {
		return cmp.Or(program(strings.SplitN(args[2], "\n", 2)[0]), name)
	}
	if !isProgramName(name) {
		return ""
	}
	return name
}

func isProgramName(name string) bool {
	return utf8.RuneCountInString(name) <= 40 && programName().MatchString(name)
}
