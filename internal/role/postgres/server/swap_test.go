//go:build linux || darwin

package server

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestASwapIsFinishedAfterACrashAtAnyStep(t *testing.T) {
	const kept, staged = "baton/kept/", "baton/staged/"
	data := []string{"PG_VERSION", "base/1", "global/pg_control", "pg_wal/1"}
	// The first steps move the old data out, then one notes that, and the rest move the new data in.
	for steps := range 2*len(data) + 2 {
		s := folderWith(t, map[string]string{"postgresql.conf": "mine", staged + "postgresql.conf": "theirs", staged + "server.crt": "theirs", staged + "baton/folder.json": "theirs"})
		plan := swap{Out: "kept", In: "staged"}
		if steps > len(data) {
			plan.Out = ""
		}
		for i, name := range data {
			old, fresh := "", staged
			if steps > i {
				old = kept
			}
			if steps > len(data)+1+i {
				fresh = ""
			}
			writeFiles(t, s.Dir, map[string]string{old + name: "old", fresh + name: "new"})
		}
		testenv.Must(t, s.Remark(func(m *Mark) { m.Swap = plan }))
		testenv.Must(t, s.FinishSwap())

		want := map[string]string{"postgresql.conf": "mine", "server.crt": "theirs"}
		for _, name := range data {
			want[name], want[kept+name] = "new", "old"
		}
		for name, text := range want {
			if got, err := os.ReadFile(filepath.Join(s.Dir, name)); string(got) != text {
				t.Errorf("after %d steps, %s has %q (%v), want %q", steps, name, got, err, text)
			}
		}
		if mark, _ := os.ReadFile(s.own(markFile)); s.Swapping() || strings.Contains(string(mark), "theirs") || strings.Contains(string(mark), "swap") {
			t.Errorf("after %d steps, the mark is %s", steps, mark)
		}
	}
}

func TestDataOutsideTheFolderIsNotClonedOver(t *testing.T) {
	for _, link := range []string{"pg_wal", "pg_tblspc/16384", "baton/pgsql_tmp/stage-rewind-x/pg_wal"} {
		s, outside := folderWith(t, nil), t.TempDir()
		testenv.Must(t, s.CheckReplaceable())
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(s.Dir, link)), 0o700))
		testenv.Must(t, os.Symlink(outside, filepath.Join(s.Dir, link)))
		if err := s.CheckReplaceable(); err == nil || !strings.Contains(err.Error(), outside) {
			t.Errorf("with the link %s, got %v", link, err)
		}
	}
}
