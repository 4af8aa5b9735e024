//go:build linux

package filestore

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton/internal/format"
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
			Connect: func() store.Store {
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

func openGroup(t *testing.T) *group {
	s, err := Open(t.TempDir(), quiet)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s.Group("g", store.GroupOptions{}).(*group)
}

func write(t *testing.T, g *group, token int64) {
	t.Helper()
	snapshot, err := g.Read(t.Context(), false)
	must(t, err)
	_, err = g.Swap(t.Context(), format.Swap{From: snapshot, To: format.Record{State: format.Held, Token: token, Lease: 1000}})
	must(t, err)
}

func TestAWriterFrozenBeforeItsRenameBlocksNobodyAndThenFails(t *testing.T) {
	g := openGroup(t)
	write(t, g, 1)
	frozen := filepath.Join(g.folder, string(pendingSwap)+"frozen")
	must(t, os.WriteFile(frozen, []byte(`{"half writ`), 0o600))

	write(t, g, 2)

	if err := os.Rename(frozen, filepath.Join(g.folder, recordFile)); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("the thawed writer's rename returned %v", err)
	}
}

func TestTheSeatOfADeadProcessIsIgnoredAndSwept(t *testing.T) {
	g := openGroup(t)
	_, err := g.Register(t.Context(), format.Member{ID: "dead", Process: "p", Lease: 1000})
	must(t, err)
	for seat, lock := range g.store.locks {
		must(t, lock.Close())
		delete(g.store.locks, seat)
	}
	if seats, err := g.Candidates(t.Context(), false); err != nil || len(seats) != 0 {
		t.Fatalf("the line is %v, %v", seats, err)
	}
	_, err = g.Register(t.Context(), format.Member{ID: "live", Process: "q", Lease: 1000})
	must(t, err)
	if names, _ := list(g.members); len(names) != 2 {
		t.Fatalf("one seat has the files %v", names)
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
	root := t.TempDir()
	s, err := Open(root, quiet)
	must(t, err)
	defer s.Close()
	g := s.Group("g", store.GroupOptions{})
	defer g.Close()
	for _, token := range []int64{1, 2, 2} {
		from, err := g.Read(t.Context(), false)
		must(t, err)
		_, err = g.Swap(t.Context(), format.Swap{From: from, To: format.Record{State: format.Held, ID: "a", Process: "p", Token: token, Number: token, Lease: 1000}})
		must(t, err)
	}
	must(t, os.RemoveAll(filepath.Join(root, "g", historyFolder)))
	if history, err := g.History(t.Context()); len(history) != 1 || history[0].Token != 1 {
		t.Errorf("before the term's file is written, the history is %v: %v", history, err)
	}
}
