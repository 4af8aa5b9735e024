//go:build linux || darwin

package server

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/support/durable"
)

// swap is an exchange of the folder's data that has begun. Its paths are relative to baton's own folder.
// Each half is a series of renames that can be repeated after a crash.
type swap struct {
	// Out is where the present data goes, and In is where the new data comes from. Out is cleared when it is done.
	Out string `json:"out,omitempty"`
	In  string `json:"in,omitempty"`
}

const keptPrefix = privateFolder + ".kept-"

// isData reports whether an entry of a data folder is PostgreSQL's. Any other is the user's, and stays where it is.
func isData(name string) bool {
	if strings.HasSuffix(name, ".conf") {
		return false
	}
	return name == "base" || name == "global" || name == "PG_VERSION" || name == "current_logfiles" || name == "promote" || strings.HasSuffix(name, ".signal") ||
		slices.Contains(dataFolders, name) ||
		slices.ContainsFunc([]string{"postmaster.", "backup_label", "backup_manifest", "tablespace_map"}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

var dataFolders = []string{
	"pg_commit_ts", "pg_dynshmem", "pg_logical", "pg_multixact", "pg_notify", "pg_replslot", "pg_serial", "pg_snapshots",
	"pg_stat", "pg_stat_tmp", "pg_subtrans", "pg_tblspc", "pg_twophase", "pg_wal", "pg_xact",
}

func dataEntries(dir string) ([]string, error) { return entryNames(dir, isData) }

func entryNames(dir string, keep func(string) bool) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if keep(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func move(from, to string, chosen func(string) bool) error {
	names, err := entryNames(from, chosen)
	if err = errors.Join(err, os.MkdirAll(to, 0o700)); err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return errors.Join(durable.SyncFolder(to), durable.SyncFolder(filepath.Dir(to)), durable.SyncFolder(from))
}

// exchange swaps the data of a stopped server. The folder has its new name and mark before anything moves.
func (s *Server) exchange(plan swap, change func(*Mark)) error {
	if s.Running() {
		return errors.New("a server is running on the data folder")
	}
	err := s.Remark(func(m *Mark) {
		*m = Mark{Folder: m.Folder, Copy: newID(), Known: m.Known, Swap: plan}
		change(m)
	})
	if err != nil {
		return err
	}
	return s.FinishSwap()
}

// FinishSwap completes one that a crash or an error has interrupted. Until then, the folder must not be used.
func (s *Server) FinishSwap() error {
	if out := s.Mark().Swap.Out; out != "" {
		if err := move(s.Dir, s.own(out), isData); err != nil {
			return err
		}
		if err := s.Remark(func(m *Mark) { m.Swap.Out = "" }); err != nil {
			return err
		}
	}
	in := s.Mark().Swap.In
	if in == "" {
		return nil
	}
	// The folder's own settings and certificates stay. It takes the source's only if it has none.
	wanted := func(name string) bool { return isData(name) || !exists(filepath.Join(s.Dir, name)) }
	if err := errors.Join(move(s.own(in), s.Dir, wanted), s.closeToOthers()); err != nil {
		return err
	}
	return s.Remark(func(m *Mark) { m.Swap.In = "" })
}

// closeToOthers gives the folder a mode that the server accepts.
func (s *Server) closeToOthers() error {
	info, err := os.Stat(s.Dir)
	if err != nil || info.Mode().Perm() == 0o750 {
		return err
	}
	return os.Chmod(s.Dir, 0o700)
}

// stage returns a new place for data that is on its way in or out. An orphan of a killed member may still write to an old one.
func stage(kind string) string { return filepath.Join(privateFolder, "stage-"+kind+"-"+newID()) }

// removeStages deletes those of one kind, or of all if kind is empty.
func (s *Server) removeStages(kind string) error {
	names, err := entryNames(s.own(privateFolder), func(name string) bool { return strings.HasPrefix(name, "stage-"+kind) })
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(s.private(name)))
	}
	return err
}

// install swaps in new data. The old is deleted, unless keep is set.
func (s *Server) install(staged string, keep bool, change func(*Mark)) error {
	plan := swap{Out: stage("old"), In: staged}
	if keep {
		plan.Out = keptPrefix + time.Now().UTC().Format("20060102T150405.000Z")
	}
	if err := s.exchange(plan, change); err != nil {
		return err
	}
	if keep {
		// With its settings it can be started, to get at its rows.
		names, _ := entryNames(s.Dir, func(name string) bool { return strings.HasSuffix(name, ".conf") })
		for _, name := range names {
			if text, err := os.ReadFile(filepath.Join(s.Dir, name)); err == nil {
				_ = os.WriteFile(filepath.Join(s.own(plan.Out), name), text, 0o600)
			}
		}
		// Beside the data folder, it outlasts a wipe of that. If it cannot go there, it stays.
		_ = os.Rename(s.own(plan.Out), s.Dir+strings.TrimPrefix(plan.Out, privateFolder))
	}
	return s.removeStages("")
}

// Kept returns the folders that were kept aside, and that nobody has removed yet.
func (s *Server) Kept() (paths []string) {
	for _, prefix := range []string{s.Dir + strings.TrimPrefix(keptPrefix, privateFolder), s.own(keptPrefix)} {
		// The parent of the data folder need not be readable.
		names, _ := entryNames(filepath.Dir(prefix), func(name string) bool { return strings.HasPrefix(name, filepath.Base(prefix)) })
		for _, name := range names {
			paths = append(paths, filepath.Join(filepath.Dir(prefix), name))
		}
	}
	return paths
}

// Swapping reports whether the folder holds only a part of its data, old or new.
func (s *Server) Swapping() bool { return s.Mark().Swap != swap{} }
