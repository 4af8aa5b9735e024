//go:build linux || darwin

package cli

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
)

const (
	doctorTimeout = 15 * time.Second
	// A holder leaves a server that is silent for a tenth of its lease.
	writesPerLease = 10
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "check that the store is fit for failover",
		Description: `Shows each server's role, how many may fail, the write latency and the shortest lease
that it supports, and warns of settings that can lose writes. It leaves nothing behind.
The exit code is 1 if members could not work with the store; warnings leave it 0.

Examples:
   baton doctor --store zk://zk1,zk2,zk3/prod
   baton doctor --store redis://cache --lease 2s --json`,
		Flags: slices.Concat(storeFlags(""), []cli.Flag{
			checkedFlag("lease", leaseDuration, baton.DefaultLease.String(), "the lease `TIME` that you mean to use"),
			boolFlag("json", "print JSON"),
		}),
		Action: doctor,
	}
}

// checkup is the doctor's report. What was not measured is null.
type checkup struct {
	Store         string         `json:"store"`
	Servers       []store.Server `json:"servers"`
	Quorum        *store.Quorum  `json:"quorum"`
	Session       *format.Millis `json:"session_timeout_ms"`
	Writes        *latency       `json:"write_latency"`
	ShortestLease *format.Millis `json:"shortest_lease_ms"`
	Warnings      []string       `json:"warnings"`
	Unseen        []string       `json:"unseen"`
	Error         string         `json:"error,omitempty"`
}

type latency struct {
	Samples int     `json:"samples"`
	Median  float64 `json:"median_ms"`
	Worst   float64 `json:"worst_ms"`
}

func doctor(ctx context.Context, c *cli.Command) error {
	lease := duration(c, "lease")
	settings, err := storeSettings(c)
	if err != nil {
		return err
	}
	s, err := group.OpenWith(settings, slog.New(slog.DiscardHandler))
	if err != nil {
		return badUsage(err)
	}
	defer s.Close()
	ctx, cancel := context.WithTimeout(ctx, doctorTimeout)
	defer cancel()
	diagnosis := s.Examine(ctx, lease)

	report := newCheckup(s.Name(), diagnosis, lease)
	err = show(c, report, func(out *table) { report.fill(out, lease) })
	if diagnosis.Failure != nil {
		return fmt.Errorf("members cannot work with %s: %w", s.Name(), diagnosis.Failure)
	}
	return err
}

func newCheckup(name string, d store.Diagnosis, lease time.Duration) checkup {
	report := checkup{Store: name, Servers: append([]store.Server{}, d.Servers...), Quorum: d.Quorum}
	if d.Session > 0 {
		report.Session = new(format.MillisOf(d.Session))
	}
	if d.Failure != nil {
		report.Error = d.Failure.Error()
	}
	if len(d.Writes) == 0 {
		d.Miss("the write latency, because writes do not succeed")
	} else {
		writes := slices.Sorted(slices.Values(d.Writes))
		median, worst := writes[len(writes)/2], writes[len(writes)-1]
		report.Writes = &latency{len(writes), float64(median.Microseconds()) / 1000, float64(worst.Microseconds()) / 1000}
		const step = 100 * time.Millisecond
		shortest := max((writesPerLease*worst + step - 1).Truncate(step), format.MinLease)
		report.ShortestLease = new(format.MillisOf(shortest))
		if lease < shortest {
			d.Warn("a lease of %v is too short for this latency; use %v or more", lease, shortest)
		}
	}
	report.Warnings, report.Unseen = append([]string{}, d.Warnings...), append([]string{}, d.Unseen...)
	return report
}

func (r checkup) fill(out *table, lease time.Duration) {
	out.line("Store: %s", r.Store)
	if len(r.Servers) > 0 {
		out.line("")
		out.row("SERVER", "ID", "ROLE", "NOTE")
		for _, server := range r.Servers {
			out.row(server.Address, server.ID, server.Role, server.Note)
		}
	}
	out.line("")
	if q := r.Quorum; q != nil {
		out.line("Quorum:          %s; %d of %d voters may fail; seen serving: %d", q.Rule, q.MayFail, q.Voters, q.SeenUp)
	}
	if r.Session != nil {
		out.line("Session timeout: %v, granted for a lease of %v", r.Session.Duration(), lease)
	}
	if w := r.Writes; w != nil {
		out.line("Write latency:   median %.1f ms, worst %.1f ms, of %d writes", w.Median, w.Worst, w.Samples)
		out.line("Shortest lease:  %v at this latency; to ride out an election or a stall, the lease must be twice as long as that", r.ShortestLease.Duration())
	}
	for _, warning := range r.Warnings {
		out.line("Warning: %s", warning)
	}
	for _, unseen := range r.Unseen {
		out.line("Could not see %s", unseen)
	}
}
