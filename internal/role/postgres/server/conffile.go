//go:build linux || darwin

package server

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// maxNesting is PostgreSQL's limit on files that include others.
const maxNesting = 10

// Setting is the last value that the files give a name.
type Setting struct {
	Value, File string
}

// Settings are by their names in lower case.
type Settings map[string]Setting

var settingLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\s*([\w.$]+)\s*=?\s*(?:'((?:[^'\\]|\\.|'')*)'|([^\s#']+))`)
})

var escapes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`''|\\.`) })

func quoteSetting(value string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`, "\r", `\r`).Replace(value) + "'"
}

// settingsIn yields the names and values in a file's text. A line that it cannot
// read is left to the server, which then refuses the whole file.
func settingsIn(text []byte) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for line := range strings.Lines(string(text)) {
			match := settingLine().FindStringSubmatch(line)
			if match == nil {
				continue
			}
			value := match[3] + escapes().ReplaceAllStringFunc(match[2], func(escape string) string { return escape[1:] })
			if !yield(strings.ToLower(match[1]), value) {
				return
			}
		}
	}
}

// read adds the settings of a file, and of those that it includes.
func (settings Settings) read(path string, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("%s includes itself; remove that line", path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for name, value := range settingsIn(text) {
		if name != "include" && name != "include_if_exists" && name != "include_dir" {
			settings[name] = Setting{value, path}
			continue
		}
		files, err := included(name, beside(path, value))
		for _, file := range files {
			err = errors.Join(err, settings.read(file, depth+1))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// beside resolves a path that a file names.
func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// included returns the files that a directive of postgresql.conf or pg_hba.conf stands for.
func included(directive, path string) ([]string, error) {
	switch {
	case directive == "include_dir":
		names, err := entryNames(path, func(name string) bool { return strings.HasSuffix(name, ".conf") && name[0] != '.' })
		for i, name := range names {
			names[i] = filepath.Join(path, name)
		}
		return names, err
	case directive == "include_if_exists" && !exists(path):
		return nil, nil
	}
	return []string{path}, nil
}

// appendLines adds to a file those of the lines that it lacks.
func appendLines(path string, lines ...string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	present := make(map[string]bool)
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		present[strings.Join(strings.Fields(line), " ")] = true
	}
	var added string
	for _, line := range lines {
		if !present[line] {
			added += "\n" + line + "  # added by baton"
		}
	}
	if added == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(added + "\n")
	return errors.Join(err, file.Sync(), file.Close())
}
