package configfile

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

var kinds = map[string]Kind{"id": Text, "stop-timeout": Text, "fence": Text, "restart": Switch, "metadata": List, "command": Words}

func read(t *testing.T, content string) (map[string][]string, error) {
	path := filepath.Join(t.TempDir(), "baton.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(path, kinds)
}

func TestAFileGivesTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "id: 007\nstop-timeout: 5s # a comment\nfence: |\n  one\n  two\nrestart: yes\nmetadata:\n  Zone: no\n  v: 1.10\ncommand: [./a, '-b c', 0x10]\n"
	want := map[string][]string{
		"id": {"007"}, "stop-timeout": {"5s"}, "fence": {"one\ntwo\n"}, "restart": {"true"},
		"metadata": {"Zone=no", "v=1.10"}, "command": {"./a", "-b c", "0x10"},
	}
	for name, content := range map[string]string{
		"clean": clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "CR": strings.ReplaceAll(clean, "\n", "\r"),
		"BOM": "\ufeff" + clean, "blank lines": "\n# title\n\n" + clean + "\n\n", "document": "%YAML 1.2\n---\n" + clean + "...\n",
		"no final newline": strings.TrimSpace(clean),
		"spelling":         strings.NewReplacer("stop-timeout", "Stop_Timeout", "yes", "TRUE").Replace(clean),
	} {
		if got, err := read(t, content); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	if got, err := read(t, "# nothing\n"); err != nil || len(got) > 0 {
		t.Errorf("an empty file gave %q, %v", got, err)
	}
}

func TestMistakesAreNamedByLineWithoutTheirValues(t *testing.T) {
	for content, want := range map[string]string{
		"id: a\n\nstop-timout: secret\n": `line 3: the key "stop-timout" is unknown; did you mean "stop-timeout"?`,
		"id: a\nID: secret\n":            "line 2: id is already set on line 1",
		"id:\nfence: secret\n":           "line 1: id has no value",
		"id: [secret]\n":                 "line 1: id is not a single plain value",
		"id: &a secret\n":                "use no anchors",
		"restart: secret\n":              "line 1: restart is neither true nor false",
		"command: ./secret --flag\n":     "line 1: command is not a list",
		"id: a\nfence: 'secret\n":        "line 2: this is not YAML",
		"id=secret\n":                    "line 1: this is not a setting",
		"i\x00d\x00":                     "save it as UTF-8",
		strings.Repeat("#", maxSize+1):   "larger than 64 KiB",
	} {
		if _, err := read(t, content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40q: got %v, want %q", content, err, want)
		}
	}
}

func TestNoFileTakesMuchMemoryToRefuse(t *testing.T) {
	fill := func(text string) string { return strings.Repeat(text, 60_000/len(text)) }
	list := "[" + strings.Repeat("a,", 15_000) + "]"
	var stairs string
	for i := range 100 {
		stairs += strings.Repeat(" ", i) + strings.Repeat("k", 200) + ":\n"
	}
	for name, content := range map[string]string{
		"open brackets":     "id: " + fill("["),
		"brackets":          "id: " + strings.Repeat("[", 30_000) + strings.Repeat("]", 30_000),
		"closed first":      "id: " + strings.Repeat("]", 30_000) + strings.Repeat("[", 30_000),
		"braces":            "id: " + fill("{a: "),
		"lines":             "id: " + fill("[\n"),
		"pairs":             "id: [" + fill("a: ") + "]",
		"dashes":            fill("- "),
		"questions":         fill("? "),
		"colons":            fill("a: "),
		"dashes inside":     "id: [" + fill("- ") + "]",
		"questions inside":  "id: {" + fill("? ") + "}",
		"lists of pairs":    fill("- a: "),
		"anchored lists":    fill("- &a "),
		"closed in between": "id: " + fill("[ } "),
		"anchors":           "id: " + fill("&a "),
		"tags":              "id: " + fill("!a "),
		"a long key":        strings.Repeat("k", 30_000) + ": " + list,
		"a noted key":       "? " + strings.Repeat("k", 30_000) + " # note\n: " + list,
		"long keys":         stairs + strings.Repeat(" ", 100) + list,
		"a long list":       "id: " + list,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := read(t, content)
		runtime.ReadMemStats(&after)
		if taken := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || !strings.Contains(err.Error(), "line ") || taken > 64 {
			t.Errorf("%s: %d MiB, and the error %.200v", name, taken, err)
		}
	}
}

func TestFlagsNeedNoQuotesInAList(t *testing.T) {
	want := []string{"cat", "-n", "--", "-", "a"}
	if got, err := read(t, "command: [cat, -n, --, '-', a]"); err != nil || !reflect.DeepEqual(got["command"], want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestManySettingsAreNotTakenForDeepOnes(t *testing.T) {
	content := "command:\n" + strings.Repeat("- '[[[[[[[[[[' # [[[[[[\n", 100) + "fence: |\n  - - - - - - [[[[[[\nmetadata: {" + strings.Repeat("k: v, ", 100) + "}\n"
	if got, err := read(t, content); err != nil || len(got["command"]) != 100 || len(got["metadata"]) != 100 {
		t.Errorf("got %q, %v", got, err)
	}
}
