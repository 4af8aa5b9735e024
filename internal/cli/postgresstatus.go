//go:build linux || darwin

package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
)

// groupStatus is what baton status shows.
type groupStatus struct {
	baton.Status
	Postgres *cluster.Report `json:"postgres,omitempty"`
}

// withServers adds those of a group whose members run PostgreSQL.
func withServers(ctx context.Context, group *baton.Group, status baton.Status) groupStatus {
	report, err := ask(ctx, func(ctx context.Context) (*cluster.Report, error) { return cluster.Inspect(ctx, group, status) })
	if err != nil {
		if status.Condition == baton.ConditionOK {
			status.Condition = baton.ConditionDegraded
		}
		status.Problem = strings.TrimPrefix(status.Problem+"; its servers cannot be read: "+maskCredentials(err.Error()), "; ")
	}
	return groupStatus{cluster.WithoutProfiles(status), report}
}

func serverTable(out *table, report *cluster.Report) {
	if report == nil {
		return
	}
	out.line("")
	out.row("SERVER", "ROLE", "TIMELINE", "LAG", "SYNCHRONOUS")
	for _, s := range report.Servers {
		var timeline, lag, synchronous string
		if s.Timeline != 0 {
			timeline = strconv.FormatUint(uint64(s.Timeline), 10)
		}
		if s.Role != "primary" {
			synchronous = map[bool]string{true: "yes", false: "no"}[s.Synchronous]
			if lag = map[bool]string{true: "unknown", false: "not streaming"}[report.Measured.IsZero()]; s.Lag != nil {
				lag = formatSize(*s.Lag)
			}
		}
		out.row(s.ID, s.Role, timeline, lag, synchronous)
	}
	if report.AsyncMaxLag > 0 {
		out.line("Replication is asynchronous. A standby that is up to %s behind may be promoted.", formatSize(report.AsyncMaxLag))
	}
}
