package cron

import (
	"context"
	"slices"
	"sync"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
)

// peers is what a scheduler knows of the other members' jobs.
type peers struct {
	mu         sync.Mutex
	candidates []baton.Candidate
	logged     map[peer]bool
	// own is this member's digest. former are its earlier ones, which its registration shows for a moment longer.
	own    string
	former []string
}

// show gives the member another digest.
func (s *Scheduler) show(digest string) error {
	if err := s.member.SetMetadata(format.JobsKey, digest); err != nil {
		return err
	}
	p := &s.peers
	p.mu.Lock()
	if p.own != digest {
		p.own, p.former = digest, append(p.former[max(len(p.former)-100, 0):], p.own)
	}
	p.mu.Unlock()
	s.comparePeers()
	return nil
}

type peer struct{ id, digest string }

// watchPeers compares the members' jobs with this one's, until ctx is done.
func (s *Scheduler) watchPeers(ctx context.Context) {
	for candidates := range s.member.Group().Candidates(ctx) {
		s.peers.mu.Lock()
		s.peers.candidates = candidates
		s.peers.mu.Unlock()
		s.comparePeers()
	}
}

// comparePeers logs and counts the members whose jobs differ.
func (s *Scheduler) comparePeers() {
	s.peers.mu.Lock()
	defer s.peers.mu.Unlock()
	own, differing, count := s.peers.own, make(map[peer]bool), 0.0
	for _, candidate := range s.peers.candidates {
		p := peer{candidate.ID, candidate.Metadata[format.JobsKey]}
		if p.id == format.MoverID || p.digest == own || p.digest == format.JobsUnknown || own == format.JobsUnknown || p.id == s.member.ID() && slices.Contains(s.peers.former, p.digest) {
			continue
		}
		differing[p], count = true, count+1
		if !s.peers.logged[p] {
			s.log.Warn("a member has other jobs, settings or time zones, so what runs depends on who is active; give all members the same",
				"member", p.id, "its_jobs", p.digest, "own_jobs", own)
		}
	}
	s.peers.logged = differing
	s.metrics.differing.Set(count)
}
