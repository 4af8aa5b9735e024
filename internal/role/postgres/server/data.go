//go:build linux || darwin

package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// Source is a primary to copy from.
type Source struct {
	Address, Slot string
	System        string
	Promotion     int64
	// Confirm fails unless the same primary is still at the address. If so, it was there all along.
	Confirm func(context.Context) error
}

func (source Source) mark(m *Mark) {
	m.System, m.Followed, m.Incomplete = source.System, source.Promotion, true
}

// Conninfo returns what PostgreSQL's programs need to reach a server. It names the password's file.
func (s *Server) Conninfo(address, name string) string {
	host, port, _ := net.SplitHostPort(address)
	escape := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace
	return fmt.Sprintf("host='%s' port='%s' user=postgres dbname=postgres passfile='%s' application_name='%s' connect_timeout=5 keepalives_idle=10 keepalives_interval=5 keepalives_count=4",
		escape(host), escape(port), escape(s.private("pgpass")), escape(name))
}

// Create makes a new cluster in a folder that has no data.
func (s *Server) Create(ctx context.Context) error {
	staged, passwordFile := stage("new"), s.private("initdb-password")
	if err := errors.Join(s.removeStages("new"), s.write(passwordFile, *s.password.Load()+"\n")); err != nil {
		return err
	}
	defer os.Remove(passwordFile)
	if _, err := s.run(ctx, "initdb", "-D", s.own(staged), "--username=postgres", "--pwfile="+passwordFile, "--auth=scram-sha-256", "--encoding=UTF8", "--data-checksums"); err != nil {
		return err
	}
	err := errors.Join(
		appendLines(filepath.Join(s.own(staged), "pg_hba.conf"), "host all all all scram-sha-256"),
		// The default folder is shared by all servers of a host, and most users cannot write to it.
		appendLines(filepath.Join(s.own(staged), "postgresql.conf"), "unix_socket_directories = ''"))
	if err != nil {
		return err
	}
	control, err := (&Server{Programs: s.Programs, Dir: s.own(staged)}).Control(ctx)
	if err != nil {
		return err
	}
	return s.install(staged, s.HasData(), func(m *Mark) { m.System, m.Unused, m.WasPrimary = control.System, true, true })
}

// Discard removes a cluster that Create has made, and that was never used. Its server must be stopped.
func (s *Server) Discard() error {
	if !s.Mark().Unused {
		return errors.New("the cluster may have been used")
	}
	if err := s.exchange(swap{Out: stage("old")}, func(*Mark) {}); err != nil {
		return err
	}
	return s.removeStages("")
}

// CheckReplaceable returns a Refusal if the data, or what a failed rewind has left of it, reaches outside the folder.
// A clone would find its tablespaces taken, and would put the log on the wrong disk.
func (s *Server) CheckReplaceable() error {
	dirs := []string{s.Dir}
	stages, _ := entryNames(s.own(privateFolder), func(name string) bool { return strings.HasPrefix(name, "stage-rewind") })
	for _, name := range stages {
		dirs = append(dirs, s.private(name))
	}
	for _, dir := range dirs {
		links, _ := entryNames(filepath.Join(dir, "pg_tblspc"), func(string) bool { return true }) // An empty folder has none.
		for _, link := range append(links, "../pg_wal") {
			if target, err := os.Readlink(filepath.Join(dir, "pg_tblspc", link)); err == nil {
				return Refusal(fmt.Sprintf("it needs a new clone, but has data outside its folder, in %s; stop it, move that and %s away, and start it again", target, s.Dir))
			}
		}
	}
	return nil
}

// Clone replaces the data of a stopped server, once the new copy is whole. If keep is set, the old data is kept aside.
func (s *Server) Clone(ctx context.Context, source Source, keep bool) error {
	staged := stage("new")
	if err := s.removeStages("new"); err != nil {
		return err
	}
	_, err := s.run(ctx, "pg_basebackup", "-D", s.own(staged), "-d", s.Conninfo(source.Address, "baton clone"), "--no-password",
		"--wal-method=stream", "--slot="+source.Slot, "--checkpoint=fast", "--no-manifest")
	if err == nil {
		err = source.Confirm(ctx)
	}
	if err != nil {
		return errors.Join(err, s.removeStages("new"))
	}
	return s.install(staged, keep, source.mark)
}

// Rewind undoes what the data of a stopped server has that the source lacks. pg_rewind deletes all that the source
// does not have, and leaves wreckage if it is interrupted. So the data moves out first, and back only after a success.
// After a failure the folder is empty, and what is left of its data stays until a clone has replaced it.
func (s *Server) Rewind(ctx context.Context, source Source) error {
	staged := stage("rewind")
	if err := s.exchange(swap{Out: staged}, func(*Mark) {}); err != nil {
		return err
	}
	dir := s.own(staged)
	for name, text := range map[string]string{"postgresql.conf": "include " + quoteSetting(s.own(configFile)) + "\n", "pg_hba.conf": "", "pg_ident.conf": ""} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	// pg_rewind goes by the last checkpoint. That of a standby may be on an earlier timeline than the end of its log.
	if err := s.recoverAlone(ctx, dir); err != nil {
		return err
	}
	if _, err := s.run(ctx, "pg_rewind", "-D", dir, "--source-server="+s.Conninfo(source.Address, "baton rewind")); err != nil {
		return err
	}
	if !exists(filepath.Join(dir, "backup_label")) {
		return errors.New("pg_rewind found nothing to undo in a folder that has diverged")
	}
	if err := source.Confirm(ctx); err != nil {
		return err
	}
	return s.install(staged, false, func(m *Mark) { source.mark(m); m.Rewound = true })
}

// RecoverAlone replays the log of a stopped server, and ends it with a shutdown checkpoint. It takes no connections meanwhile.
func (s *Server) RecoverAlone(ctx context.Context) error {
	// After a crash here, the folder would otherwise look like one that somebody else has run as a primary.
	if err := s.SetPromoted(); err != nil {
		return err
	}
	return errors.Join(s.recoverAlone(ctx, s.Dir), s.Demote(context.WithoutCancel(ctx), 0))
}

func (s *Server) recoverAlone(ctx context.Context, dir string) error {
	signal := filepath.Join(dir, standbySignal)
	if err := os.RemoveAll(signal); err != nil {
		return err
	}
	control, err := (&Server{Programs: s.Programs, Dir: dir}).Control(ctx)
	if err != nil {
		return err
	}
	// The checkpoint must not remove the log that pg_rewind reads.
	args := []string{"--single", "-D", dir, "-c", "config_file=" + s.own(configFile), "-c", "data_directory=" + dir,
		"-c", "wal_keep_size=1TB", "-c", "fsync=on", "-c", "wal_log_hints=on", "-c", "full_page_writes=on"}
	for name, value := range control.Limits {
		args = append(args, "-c", fmt.Sprint(name, "=", value))
	}
	_, err = s.run(ctx, "postgres", append(args, "template1")...)
	return err
}
