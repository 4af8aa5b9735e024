//go:build linux || darwin

package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/baton-ha/baton/internal/role/postgres/cluster"
)

// Control is what a data folder's control file says.
type Control struct {
	System string
	// ShutDown is set for a primary that stopped cleanly, and InRecovery for a standby, running or not.
	ShutDown, InRecovery bool
	Checkpoint           cluster.LSN
	// The folder has at least the log up to Reached, which is on Timeline.
	Timeline uint32
	Reached  cluster.LSN
	// Limits are the primary's values of the settings that a standby's may not be below.
	Limits map[string]int
}

// limitLabels has pg_controldata's names for Control.Limits.
var limitLabels = map[string]string{
	"max_connections": "max_connections", "max_worker_processes": "max_worker_processes", "max_wal_senders": "max_wal_senders",
	"max_prepared_transactions": "max_prepared_xacts", "max_locks_per_transaction": "max_locks_per_xact",
}

// Control reads the control file.
func (s *Server) Control(ctx context.Context) (Control, error) {
	output, err := s.runWith(ctx, []string{"LC_ALL=C"}, "pg_controldata", "-D", s.Dir)
	if err != nil {
		return Control{}, err
	}
	return parseControl(output)
}

func parseControl(output string) (c Control, err error) {
	if strings.Contains(strings.ToUpper(output), "CRC CHECKSUM") {
		return c, errors.New("the control file is damaged, or was being written")
	}
	fields := make(map[string]string)
	for line := range strings.Lines(output) {
		label, value, _ := strings.Cut(line, ":")
		fields[label] = strings.TrimSpace(value)
	}
	number := func(label string) int {
		value, bad := strconv.Atoi(fields[label])
		if bad != nil {
			err = fmt.Errorf("pg_controldata does not show %q", label)
		}
		return value
	}
	position := func(label string) cluster.LSN {
		value, bad := cluster.ParseLSN(fields[label])
		err = errors.Join(err, bad)
		return value
	}
	state := fields["Database cluster state"]
	c = Control{
		System: fields["Database system identifier"], Checkpoint: position("Latest checkpoint location"), Limits: make(map[string]int),
		ShutDown: state == "shut down", InRecovery: state == "in archive recovery" || state == "shut down in recovery",
	}
	c.Timeline = uint32(max(number("Latest checkpoint's TimeLineID"), number("Min recovery ending loc's timeline")))
	c.Reached = max(c.Checkpoint+1, position("Minimum recovery ending location"))
	for name, label := range limitLabels {
		c.Limits[name] = number(label + " setting")
	}
	return c, err
}

// History returns the newest that the folder has, which is the one that its server would follow.
func (s *Server) History() (cluster.History, error) {
	entries, err := os.ReadDir(filepath.Join(s.Dir, "pg_wal"))
	if err != nil {
		return cluster.History{}, err
	}
	var newest uint32
	for _, entry := range entries {
		if digits, ok := strings.CutSuffix(entry.Name(), ".history"); ok {
			timeline, _ := strconv.ParseUint(digits, 16, 32) // Any other name gives zero.
			newest = max(newest, uint32(timeline))
		}
	}
	if newest == 0 {
		return cluster.History{Timeline: 1}, nil
	}
	text, err := os.ReadFile(filepath.Join(s.Dir, "pg_wal", cluster.HistoryFile(newest)))
	if err != nil {
		return cluster.History{}, err
	}
	return cluster.ParseHistory(newest, string(text))
}
