//go:build linux || darwin

package server

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

func folderWith(t *testing.T, files map[string]string) *Server {
	t.Helper()
	s := &Server{Programs: new(Programs), Dir: t.TempDir()}
	s.mark.Store(new(Mark))
	writeFiles(t, s.Dir, map[string]string{"postgresql.conf": "", "pg_hba.conf": ""})
	writeFiles(t, s.Dir, files)
	return s
}

func TestWhichSettingsAreRefused(t *testing.T) {
	const main, auto, hba = "postgresql.conf", "postgresql.auto.conf", "pg_hba.conf"
	for _, test := range []struct {
		files map[string]string
		want  string
	}{
		{map[string]string{main: "#fsync = off\r\nFSYNC = 'true' # off\r\nsynchronous_commit remote_apply\r\nrecovery_min_apply_delay = 0ms\r\n"}, ""},
		{map[string]string{main: "recovery_target = ''\nprimary_conninfo = 'host=old'\nsynchronous_standby_names = ''"}, ""},
		{map[string]string{main: "fsync = off", auto: "fsync = 'on'"}, ""},
		{map[string]string{main: "fsync = on\n\n Fsync\tof\r\n"}, "fsync in"},
		{map[string]string{main: "include_dir 'conf.d'", "conf.d/a.conf": "include '../b'", "b": "full_page_writes=0"}, "full_page_writes in"},
		{map[string]string{main: "include_if_exists 'none'\nsynchronous_commit = remote_write"}, "synchronous_commit in"},
		{map[string]string{main: "include 'postgresql.conf'"}, "includes itself"},
		{map[string]string{main: "synchronous_standby_names = '*'"}, "synchronous_standby_names in"},
		{map[string]string{main: "recovery_min_apply_delay = '0.5s'"}, "recovery_min_apply_delay in"},
		{map[string]string{main: "recovery_target_time = '2020-01-01'"}, "recovery_target_time in"},
		{map[string]string{main: "max_slot_wal_keep_size = -1"}, "fill the disk"},
		{map[string]string{main: "data_directory = '/'"}, "another folder"},
		{map[string]string{auto: "primary_conninfo = 'password=hunter2'"}, "ALTER SYSTEM RESET primary_conninfo"},
		{map[string]string{hba: "local all all trust\nhost all all 127.0.0.1/32 trust\nhost all all ::1/128 trust\nhost all all 127.0.0.1 255.0.0.0 trust"}, ""},
		{map[string]string{hba: "host trust trust all md5 # trust\n#host all all all trust"}, ""},
		{map[string]string{hba: "\r\nhostssl a, b \"x y\" 192.0.2.0 255.255.255.0 \\\r\n trust\r\n"}, "line 3 of"},
		{map[string]string{hba: "host all all 127.0.0.1/0 trust#"}, "has trust"},
		{map[string]string{hba: "include more", "more": "host replication all samenet trust"}, "more has trust"},
		{map[string]string{main: "hba_file = 'other'", "other": "host all all all trust"}, "other has trust"},
	} {
		var got string
		if _, err := folderWith(t, test.files).CheckSettings(); err != nil {
			got = err.Error()
		}
		if (got == "") != (test.want == "") || !strings.Contains(got, test.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %q, want %q", test.files, got, test.want)
		}
	}
}

func TestPeersAreAdmittedOnlyWhereTheUserHasNotSaidHow(t *testing.T) {
	for text, want := range map[string]int{
		"host all all 127.0.0.1/32 md5":                                          2,
		"hostssl all all 192.0.2.0/24 md5\nhost replication other all md5":       1,
		"hostssl all all 192.0.2.0/24 md5\nhostssl replication all samenet cert": 0,
	} {
		s := folderWith(t, map[string]string{"pg_hba.conf": text})
		for range 2 {
			testenv.Must(t, s.admitPeers(nil))
		}
		after, err := os.ReadFile(filepath.Join(s.Dir, "pg_hba.conf"))
		if err != nil || !strings.HasPrefix(string(after), text) || strings.Count(string(after), "\nhost ")-strings.Count(text, "\nhost ") != want {
			t.Errorf("%q has become %q (%v)", text, after, err)
		}
	}
}

func TestSettingsComeBackAsTheyWereWritten(t *testing.T) {
	s := folderWith(t, nil)
	want := Replication{Upstream: s.Conninfo("[::1]:5432", `it's \ #odd`), Slot: "slot", Synchronous: Nobody, Promotion: 1 << 50}
	testenv.Must(t, s.Configure(want))
	if got := s.Configured(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBatonsOwnSettingsAreKnownWhateverTheUsersFilesHold(t *testing.T) {
	s := folderWith(t, map[string]string{"postgresql.conf": "include 'missing.conf'", "baton/pgsql_tmp/keep": ""})
	if got := s.Configured().Synchronous; got != Nobody {
		t.Errorf("with no file, commits wait for %q", got)
	}
	want := Replication{Upstream: "host='a b'", Slot: "slot", Synchronous: "baton_b", Promotion: 7}
	testenv.Must(t, s.Configure(want))
	if got := s.Configured(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
