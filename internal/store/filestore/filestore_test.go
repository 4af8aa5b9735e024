//go:build linux

package filestore

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var quiet = slog.New(slog.DiscardHandler)

func TestConformanceWhenTheKernelHasNoWatchToSpare(t *testing.T) {
	defer func() { newWatcher = fsnotify.NewWatcher }()
	newWatcher = func() (*fsnotify.Watcher, error) { return nil, unix.EMFILE }
	TestConformance(t)
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Backend {
		root := filepath.Join(t.TempDir(), "not", "yet there")
		record := func(group string) string { return filepath.Join(root, group, recordFile) }
		return storetest.Backend{
			Backup: func() func() { return backup(t, root, replaceFolder) },
			Open: func() store.Driver {
				s, err := Open(root, quiet)
				must(t, err)
				return s
			},
			DeleteRecord:    func(group string) { must(t, os.Remove(record(group))) },
			OverwriteRecord: func(group, data string) { must(t, os.WriteFile(record(group), []byte(data), 0o600)) },
			ReadRecord: func(group string) string {
				data, err := os.ReadFile(record(group))
				must(t, err)
				return string(data)
			},
		}
	})
}

// backup copies a store, and returns what runs a shell script that puts the copy $1 back as $2.
func backup(t *testing.T, root, script string) (restore func()) {
	copied := filepath.Join(t.TempDir(), "copy")
	must(t, exec.Command("cp", "-a", root, copied).Run())
	return func() { must(t, exec.Command("sh", "-c", script, "sh", copied, root).Run()) }
}

const replaceFolder = `rm -r "$2" && cp -a "$1" "$2"`

func TestARestoreIsNoticedByAMemberThatSawNothingLater(t *testing.T) {
	for _, script := range []string{replaceFolder, `cp -a "$1/." "$2"`, `cp -r "$1/." "$2"`, `tar -cC "$1" . | tar -xC "$2"`} {
		s, standby := openGroup(t, t.TempDir())
		_, holder := openGroup(t, s.root)
		write(t, holder, 1)
		restore := backup(t, s.root, script)
		for range 2 {
			before := read(t, standby)
			write(t, holder, 2)
			restore()
			if _, err := standby.Swap(t.Context(), format.Swap{From: before, To: *before.Record}); !errors.Is(err, store.ErrConflict) {
				t.Fatalf("%s: a swap from before the restore returned %v", script, err)
			}
			after := read(t, standby).Revision
			if after.Version != before.Revision.Version || after.Connection == before.Revision.Connection || after != read(t, standby).Revision {
				t.Fatalf("%s: %+v became %+v, and then %+v", script, before.Revision, after, read(t, standby).Revision)
			}
		}
	}
}

func openGroup(t *testing.T, root string) (*Store, *group.Handle) {
	s, err := Open(root, quiet)
	must(t, err)
	client := group.New(s)
	t.Cleanup(func() { must(t, client.Close()) })
	return s, client.Group("g", group.Options{Lease: time.Second})
}

func read(t *testing.T, g *group.Handle) format.Snapshot {
	t.Helper()
	snapshot, err := g.Read(t.Context(), false)
	must(t, err)
	return snapshot
}

func write(t *testing.T, g *group.Handle, token int64) {
	t.Helper()
	_, err := g.Swap(t.Context(), format.Swap{From: read(t, g), To: format.Record{State: format.Held, Token: token, Lease: 1000}})
	must(t, err)
}

func TestAWriterFrozenBeforeItsRenameBlocksNobodyAndThenFails(t *testing.T) {
	s, g := openGroup(t, t.TempDir())
	write(t, g, 1)
	frozen := s.path("g", string(pendingSwap)+"frozen")
	must(t, os.WriteFile(frozen, []byte(`{"half writ`), 0o600))

	write(t, g, 2)

	if err := os.Rename(frozen, s.path("g", recordFile)); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("the thawed writer's rename returned %v", err)
	}
}

func TestTheRegistrationOfADeadProcessIsIgnoredAndSwept(t *testing.T) {
	s, g := openGroup(t, t.TempDir())
	_, err := g.Register(t.Context(), format.Member{ID: "dead", Process: "p", Lease: 1000})
	must(t, err)
	for _, lock := range s.locks["g"] {
		must(t, lock.Close())
	}
	clear(s.locks)
	if candidates, err := g.Candidates(t.Context(), false); err != nil || len(candidates) != 0 {
		t.Fatalf("the candidates are %v, %v", candidates, err)
	}
	_, err = g.Register(t.Context(), format.Member{ID: "live", Process: "q", Lease: 1000})
	must(t, err)
	if names, _ := list(s.path("g", membersFolder)); len(names) != 2 {
		t.Fatalf("one registration has the files %v", names)
	}
}

func TestANetworkFileSystemIsRefused(t *testing.T) {
	// Mounting one needs root, so the folder's own file system plays the part.
	folder := t.TempDir()
	var info unix.Statfs_t
	must(t, unix.Statfs(folder, &info))
	networkKinds[uint32(info.Type)] = "NFS"
	defer delete(networkKinds, uint32(info.Type))

	_, err := Open(filepath.Join(folder, "not", "yet"), quiet)
	if err == nil || !strings.Contains(err.Error(), "network file system (NFS)") {
		t.Fatalf("Open returned %v", err)
	}
}

func TestATakeoverShowsNoSoonerThanTheTermThatItRetires(t *testing.T) {
	s, g := openGroup(t, t.TempDir())
	for _, token := range []int64{1, 2, 2} {
		from, err := g.Read(t.Context(), false)
		must(t, err)
		_, err = g.Swap(t.Context(), format.Swap{From: from, To: format.Record{State: format.Held, ID: "a", Process: "p", Token: token, Number: token, Lease: 1000}})
		must(t, err)
	}
	must(t, os.RemoveAll(s.path("g", store.HistoryFolder)))
	if history, err := g.History(t.Context()); len(history) != 1 || history[0].Token != 1 {
		t.Errorf("before the term's file is written, the history is %v: %v", history, err)
	}
}
