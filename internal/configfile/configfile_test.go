package configfile

import (
	"os"
	"path/filepath"
	"reflect"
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
