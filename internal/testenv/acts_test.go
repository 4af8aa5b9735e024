//go:build linux

package testenv

import (
	"os"
	"testing"
)

func TestJudge(t *testing.T) {
	for name, test := range map[string]struct {
		log  string
		fine bool
	}{
		"in turn":           {"1 a 7 10\n1 a 7 20\n2 b 8 21\n", true},
		"a torn act":        {"+ 1 a 7 10\n+ 1+ 2 b 8 21\n+ 3 a 7 22\n", true},
		"a late act":        {"1 a 7 10\n2 b 8 21\n1 a 7 22\n", false},
		"a late grandchild": {"1 a 7 10\n2 b 8 21\n1 a 9 22\n", false},
		"a lower token":     {"2 a 7 10\n1 b 8 21\n", false},
		"a shared token":    {"1 a 7 10\n1 b 8 21\n", false},
	} {
		acts := NewUnjudgedActs(t)
		Must(t, os.WriteFile(acts.Path, []byte(test.log), 0o600))
		if err := Judge(acts.Terms()); (err == nil) != test.fine {
			t.Errorf("%s: the verdict is %v", name, err)
		}
	}
}
