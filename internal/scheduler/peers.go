package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
)

// MetadataKey is where a member shows the number of its jobs, and their digest.
const MetadataKey = "baton.cron"

// comparePeers reports members whose jobs differ, until ctx is done.
func (s *Scheduler) comparePeers(ctx context.Context) {
	changed := make(chan struct{}, 1)
	config := s.member.Config()
	handle := s.member.Store().Group(config.Group, group.Options{Notify: func(format.Change) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}})
	defer handle.Close()
	// A process never changes its jobs, so each is asked about and reported once.
	differs := make(map[string]bool)
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if latest, err := s.findDiffering(ctx, handle, differs); err == nil {
			differs = latest
		} else {
			retry = time.After(config.Lease)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// findDiffering returns, for each process in the line, whether its jobs differ.
func (s *Scheduler) findDiffering(ctx context.Context, handle *group.Handle, known map[string]bool) (map[string]bool, error) {
	seats, err := handle.Candidates(ctx, true)
	if err != nil {
		return nil, err
	}
	differs := make(map[string]bool)
	strangers, err := handle.Describe(ctx, slices.DeleteFunc(seats, func(seat format.Registration) bool {
		verdict, met := known[seat.Process]
		if met {
			differs[seat.Process] = verdict
		}
		return met
	}))
	if err != nil {
		return nil, err
	}
	for _, peer := range strangers {
		if differs[peer.Process] = peer.Metadata[MetadataKey] != s.digest; differs[peer.Process] {
			s.log.Warn("a member has other jobs, settings or time zones, so what runs depends on who is active; give all members the same",
				"member", peer.ID, "its_jobs", peer.Metadata[MetadataKey], "own_jobs", s.digest)
		}
	}
	count := 0.0
	for _, verdict := range differs {
		if verdict {
			count++
		}
	}
	s.metrics.differing.Set(count)
	return differs, nil
}
