//go:build linux || darwin

package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/support/durable"
)

// baton's own files are in ownFolder, in the data folder. That may be a mount point, so nothing can be put beside it.
const (
	ownFolder = "baton"
	// pg_basebackup and pg_rewind copy nothing whose name begins with this.
	privateFolder = "pgsql_tmp"
	markFile      = "folder.json"
	standbySignal = "standby.signal"
)

// Mark is what a data folder remembers of itself.
type Mark struct {
	// Folder and Copy are as in cluster.Profile.
	Folder string `json:"folder"`
	Copy   string `json:"copy"`
	// System is empty while there is no data.
	System string `json:"system,omitempty"`
	// Known, Pending and Followed are as in cluster.Candidate.
	Known    *cluster.State `json:"known,omitempty"`
	Pending  *cluster.State `json:"pending,omitempty"`
	Followed int64          `json:"followed,omitempty"`
	// WasPrimary is set while the end of the log is the folder's own work.
	WasPrimary bool `json:"was_primary,omitempty"`
	// Unused is set from initdb until a state names the cluster. Until then it has had no client.
	Unused bool `json:"unused,omitempty"`
	// Incomplete is set from a clone or a rewind until the server has first reached a consistent state.
	Incomplete bool `json:"incomplete,omitempty"`
	// Rewound is set if it was a rewind.
	Rewound bool `json:"rewound,omitempty"`
	// HandsOff is what the member last knew, for a start at which the store does not answer.
	HandsOff bool `json:"hands_off,omitempty"`
	Swap     swap `json:"swap,omitzero"`
}

// Server is one PostgreSQL server, running or not, with its data folder.
type Server struct {
	*Programs
	Dir string
	// Listen is its host and port.
	Listen string

	lock     *flock.Flock
	password atomic.Pointer[string]
	mark     atomic.Pointer[Mark]
	marking  sync.Mutex
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

func (s *Server) own(name string) string { return filepath.Join(s.Dir, ownFolder, name) }

func (s *Server) private(name string) string { return filepath.Join(s.own(privateFolder), name) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, os.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}

// Open takes the data folder for this process, and finishes what a crash has interrupted.
// It changes nothing of a folder's data or settings.
func (s *Server) Open(ctx context.Context) error {
	if err := s.checkFolder(); err != nil {
		return err
	}
	if err := os.MkdirAll(s.own(privateFolder), 0o700); err != nil {
		return fmt.Errorf("%w; make the data folder, and give it to this user", err)
	}
	s.lock = flock.New(s.private("member.lock"))
	if locked, err := s.lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("another baton uses %s; stop it, or give this member a data folder of its own", s.Dir)
	}
	mark := Mark{Folder: newID(), Copy: newID()}
	text, err := os.ReadFile(s.own(markFile))
	if err == nil {
		err = json.Unmarshal(text, &mark)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%s cannot be read: %w; remove it, and the folder counts as one from before baton's time", s.own(markFile), err)
	}
	s.mark.Store(&mark)
	if err := s.FinishSwap(); err != nil {
		return err
	}
	return s.recognize(ctx)
}

// recognize brings the mark into line with data that somebody else has put in the folder, or taken from it.
func (s *Server) recognize(ctx context.Context) error {
	mark := s.Mark()
	if !s.HasData() {
		if left, err := dataEntries(s.Dir); err != nil || len(left) > 0 {
			return errors.Join(err, fmt.Errorf("%s has parts of a data folder, but no PG_VERSION; restore it, or empty the folder", s.Dir))
		}
		return s.Remark(func(m *Mark) { *m = Mark{Folder: m.Folder, Copy: newID(), Known: m.Known} })
	}
	// The server writes its command line there at each start.
	options, _ := os.ReadFile(filepath.Join(s.Dir, "postmaster.opts"))
	startedByBaton := strings.Contains(string(options), filepath.Join(ownFolder, configFile))
	if !startedByBaton && s.Running() {
		return fmt.Errorf("a server that baton did not start is running on %s; stop it, and whatever would start it again", s.Dir)
	}
	control, err := s.Control(ctx)
	if err != nil {
		return err
	}
	backup := exists(filepath.Join(s.Dir, "backup_label"))
	switch {
	case mark.System != control.System, mark.Followed == 0 && !mark.Unused && !startedByBaton:
		// An earlier try at adopting it says nothing of what it has been since.
		standby := backup || control.InRecovery || exists(filepath.Join(s.Dir, standbySignal)) || exists(filepath.Join(s.Dir, "recovery.signal"))
		return s.Remark(func(m *Mark) { *m = Mark{Folder: newID(), Copy: newID(), System: control.System, WasPrimary: !standby} })
	case !control.InRecovery && !backup && !mark.Incomplete && !s.Promoted() && !exists(filepath.Join(s.Dir, standbySignal)) && mark.Followed != 0:
		// It has run as a primary without baton.
		return s.Disown()
	case backup && !mark.Incomplete:
		// The mark came with a backup, and is that of the folder that was backed up.
		if err := s.unsetPromoted(); err != nil {
			return err
		}
		return s.Remark(func(m *Mark) {
			*m = Mark{Folder: newID(), Copy: newID(), System: m.System, Known: m.Known, Followed: m.Followed}
		})
	}
	return nil
}

// checkFolder refuses what could not be cloned, swapped, or named to pg_ctl.
func (s *Server) checkFolder() error {
	if strings.ContainsAny(s.Dir+s.Programs.Dir, "\"$`\\\n") {
		return errors.New("pg_ctl cannot take a path with a quote, '$', '`', '\\' or a line break; choose another --data-dir or --bin-dir")
	}
	folder, err := os.Stat(s.Dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	stat := folder.Sys().(*syscall.Stat_t)
	if int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user; run baton as its owner, or change that with chown", s.Dir)
	}
	entries, err := os.ReadDir(s.Dir)
	if err != nil {
		return err
	}
	used := s.HasData() || exists(s.own(markFile))
	for _, entry := range entries {
		name := entry.Name()
		info, err := entry.Info()
		if err != nil {
			continue // A running server has removed it.
		}
		switch path := filepath.Join(s.Dir, name); {
		case isData(name) && info.IsDir() && info.Sys().(*syscall.Stat_t).Dev != stat.Dev:
			return fmt.Errorf("%s is a mount point, so it could not be replaced by a clone; mount it elsewhere, and link to it", path)
		case info.IsDir() && syscall.Access(path, readable) != nil:
			return fmt.Errorf("this user cannot read %s, so pg_basebackup could not clone the folder; remove it, or change its owner", path)
		case !used && name != ownFolder && name != "lost+found" && !slices.Contains([]string{".conf", ".crt", ".key"}, filepath.Ext(name)):
			return fmt.Errorf("%s has %.60q, but is no data folder of PostgreSQL; give an empty folder or a data folder as --data-dir", s.Dir, name)
		}
	}
	return nil
}

// The modes of access(2).
const readable, writable = 4, 2

// Close lets another process take the folder.
func (s *Server) Close() {
	if s.lock != nil {
		_ = s.lock.Close() // The lock goes with the process too.
	}
}

// HasData reports whether the folder holds a cluster.
func (s *Server) HasData() bool { return exists(filepath.Join(s.Dir, "PG_VERSION")) }

// Mark returns the folder's.
func (s *Server) Mark() Mark { return *s.mark.Load() }

// Remark changes the mark, and returns once that would outlast a power cut.
func (s *Server) Remark(change func(*Mark)) error {
	s.marking.Lock()
	defer s.marking.Unlock()
	mark := s.Mark()
	change(&mark)
	text, err := json.Marshal(mark)
	if err == nil {
		err = s.writeDurably(s.own(markFile), string(text))
	}
	if err == nil {
		s.mark.Store(&mark)
	}
	return err
}

// Disown makes the data count as neither the copy that any state names, nor a descendant of any promotion.
// So it is promoted only with an operator's consent, and is kept aside when it is replaced.
func (s *Server) Disown() error {
	return s.Remark(func(m *Mark) { m.Copy, m.Followed = newID(), -time.Now().UnixMilli() })
}

// writeDurably replaces a file in one step, and ends its last line.
func (s *Server) writeDurably(path, text string) error {
	draft := s.private(filepath.Base(path) + ".new")
	if err := errors.Join(os.MkdirAll(filepath.Dir(draft), 0o700), os.RemoveAll(draft)); err != nil {
		return err
	}
	if err := durable.Create(draft, []byte(text), 0o600); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return durable.SyncFolder(filepath.Dir(path))
}

// write replaces a file in one step. It is for those that each start of the server writes again.
func (s *Server) write(path, text string) error {
	draft := s.private(filepath.Base(path) + ".new")
	if err := errors.Join(os.MkdirAll(filepath.Dir(draft), 0o700), os.WriteFile(draft, []byte(text), 0o600)); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// SetPassword takes that of the user postgres. PostgreSQL's programs get it through a file.
func (s *Server) SetPassword(password string) error {
	if old := s.password.Swap(&password); old != nil && *old == password && exists(s.private("pgpass")) {
		return nil
	}
	return s.write(s.private("pgpass"), "*:*:*:postgres:"+strings.NewReplacer(`\`, `\\`, `:`, `\:`).Replace(password)+"\n")
}
