//go:build linux || darwin

package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/baton-ha/baton"
)

// configFile is the one that the server reads. It includes the user's, between baton's defaults and baton's own settings.
const configFile = "server.conf"

// Nobody is a synchronous standby that never connects. While it is set, no commit is acknowledged.
const Nobody = "baton_nobody"

// Refusal names a setting that baton does not run with. It holds no value that could be secret.
type Refusal = baton.PublicError

// Replication is the settings that change with the server's role.
type Replication struct {
	// Upstream and Slot are empty unless the server follows another.
	Upstream, Slot string
	// Synchronous is the application_name of the one standby that commits wait for, or empty.
	Synchronous string
	// Promotion tells other members which primary this is.
	Promotion int64
}

// Configure writes the server's settings. They apply from its next start or reload.
func (s *Server) Configure(r Replication) error {
	lines := []string{
		"# baton writes this file. Put your settings in ../postgresql.conf.",
		// pg_rewind reads the old primary's log from before its shutdown checkpoint.
		"wal_keep_size = 1GB", "max_slot_wal_keep_size = 8GB",
		"wal_retrieve_retry_interval = 1s", "wal_receiver_status_interval = 1s", "wal_receiver_timeout = 15s",
	}
	if syscall.Access("/var/run/postgresql", writable) != nil {
		lines = append(lines, "unix_socket_directories = ''")
	}
	lines = append(lines, "include "+quoteSetting(filepath.Join(s.Dir, "postgresql.conf")),
		"primary_conninfo = "+quoteSetting(r.Upstream), "primary_slot_name = "+quoteSetting(r.Slot),
		"synchronous_standby_names = "+quoteSetting(r.Synchronous), fmt.Sprintf("baton.promotion = '%d'\n", r.Promotion))
	return s.write(s.own(configFile), strings.Join(lines, "\n"))
}

// Configured returns what Configure last wrote, in this process or an earlier one.
func (s *Server) Configured() Replication {
	text, err := os.ReadFile(s.own(configFile))
	if err != nil {
		// An empty setting would let a primary commit alone.
		return Replication{Synchronous: Nobody}
	}
	settings := maps.Collect(settingsIn(text))
	promotion, _ := strconv.ParseInt(settings["baton.promotion"], 10, 64)
	return Replication{settings["primary_conninfo"], settings["primary_slot_name"], settings["synchronous_standby_names"], promotion}
}

// pinned returns the settings for the server's command line, where no file, reload or ALTER SYSTEM can change them.
func (s *Server) pinned(settings Settings, control Control) []string {
	host, port, _ := net.SplitHostPort(s.Listen)
	options := []string{
		"config_file=" + s.own(configFile), "listen_addresses=" + cmp.Or(host, "*"), "port=" + port,
		"synchronous_commit=" + cmp.Or(settings["synchronous_commit"].Value, "on"), "fsync=on", "full_page_writes=on",
		"wal_log_hints=on", "hot_standby=on", "recovery_min_apply_delay=0", "recovery_target_timeline=latest",
		// A crashed primary must give up the role, and not recover while it keeps it.
		"restart_after_crash=off",
	}
	// A standby does not start with less than the primary had.
	for _, name := range slices.Sorted(maps.Keys(control.Limits)) {
		if own, _ := strconv.Atoi(cmp.Or(settings[name].Value, limitDefaults[name])); own < control.Limits[name] {
			options = append(options, fmt.Sprint(name, "=", control.Limits[name]))
		}
	}
	return options
}

var limitDefaults = map[string]string{"max_connections": "100", "max_worker_processes": "8", "max_wal_senders": "10", "max_locks_per_transaction": "64"}

// isOn takes any form that PostgreSQL does.
func isOn(value string) bool {
	value = strings.ToLower(value)
	return value == "on" || value == "1" || value != "" && (strings.HasPrefix("true", value) || strings.HasPrefix("yes", value))
}

// WaitsForStandby reports whether a value of synchronous_commit has commits wait until a standby has flushed them.
func WaitsForStandby(value string) bool {
	return isOn(value) || strings.EqualFold(value, "remote_apply")
}

func isEmpty(value string) bool { return value == "" }

func isZero(value string) bool {
	return strings.TrimRight(strings.TrimLeft(value, "0."), " uminshd") == ""
}

func notZero(value string) bool { return !isZero(value) }

// rule is one on a setting, if the user has it at all.
type rule struct {
	name    string
	allows  func(string) bool
	problem string
}

const (
	losesCommits = "could lose acknowledged commits"
	stopsReplay  = "would keep a standby from replaying every commit"
	noStandbys   = "leaves no way to run standbys"
)

var rules = []rule{
	{"synchronous_commit", WaitsForStandby, losesCommits},
	{"fsync", isOn, losesCommits},
	{"full_page_writes", isOn, losesCommits},
	{"synchronous_standby_names", isEmpty, "is baton's to set"},
	{"recovery_min_apply_delay", isZero, stopsReplay},
	{"recovery_target", isEmpty, stopsReplay},
	{"recovery_target_lsn", isEmpty, stopsReplay},
	{"recovery_target_name", isEmpty, stopsReplay},
	{"recovery_target_time", isEmpty, stopsReplay},
	{"recovery_target_xid", isEmpty, stopsReplay},
	{"recovery_target_timeline", func(value string) bool { return value == "latest" }, stopsReplay},
	{"promote_trigger_file", isEmpty, "could promote a standby behind baton's back"},
	{"wal_level", func(value string) bool { return !strings.EqualFold(value, "minimal") }, noStandbys},
	{"hot_standby", isOn, noStandbys},
	{"max_wal_senders", notZero, noStandbys},
	{"max_replication_slots", notZero, noStandbys},
	{"wal_receiver_status_interval", notZero, "would keep a standby from confirming commits"},
	{"max_slot_wal_keep_size", func(value string) bool { return !strings.HasPrefix(value, "-") }, "would let a dead standby fill the disk"},
}

// CheckSettings reads the user's files, and returns a Refusal for the first setting that would weaken the promise.
func (s *Server) CheckSettings() (Settings, error) {
	settings, main, auto := make(Settings), filepath.Join(s.Dir, "postgresql.conf"), filepath.Join(s.Dir, "postgresql.auto.conf")
	if !exists(main) {
		return nil, Refusal(s.Dir + " has no postgresql.conf; copy the server's configuration files into it")
	}
	if err := settings.read(main, 0); err != nil {
		return nil, err
	}
	if err := settings.read(auto, 0); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	refuse := func(name, problem string) error {
		if settings[name].File == auto {
			return Refusal(fmt.Sprintf("%s in %s %s; remove it, as with ALTER SYSTEM RESET %[1]s", name, auto, problem))
		}
		return Refusal(fmt.Sprintf("%s in %s %s; remove it", name, settings[name].File, problem))
	}
	// That file is read last, so even an empty value would overrule baton's.
	for _, name := range []string{"synchronous_standby_names", "primary_conninfo", "primary_slot_name", "baton.promotion"} {
		if settings[name].File == auto {
			return settings, refuse(name, "is baton's to set")
		}
	}
	for _, r := range rules {
		if setting, set := settings[r.name]; set && !r.allows(setting.Value) {
			return settings, refuse(r.name, r.problem)
		}
	}
	if setting, set := settings["data_directory"]; set && !sameFile(setting.Value, s.Dir) {
		return settings, refuse("data_directory", "names another folder")
	}
	return settings, checkHBA(s.hbaFile(settings))
}

// OverrulesBaton reports whether the user's synchronous_standby_names would count at the next reload, in place of baton's.
func (settings Settings) OverrulesBaton() bool {
	return filepath.Base(settings["synchronous_standby_names"].File) == "postgresql.auto.conf"
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
