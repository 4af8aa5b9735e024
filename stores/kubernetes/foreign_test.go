//go:build linux && cluster

package kubernetes

import (
	"math"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
)

func foreignSpec(holder string, seconds int) fields {
	return fields{"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": time.Now().UTC().Format(microTime)}
}

// claim writes the Lease as client-go does, keeping the annotations.
func (s *site) claim(holder string, seconds int) {
	s.t.Helper()
	s.Must("PATCH", s.leases(billing), fields{"spec": foreignSpec(holder, seconds)}, nil)
}

func TestKubernetesLeaseShowsTheClaim(t *testing.T) {
	s := sharedSite(t)
	a := s.client()
	shows := func(holder string, seconds, transitions int32) {
		t.Helper()
		spec := s.lease().Spec
		equal(t, "the spec", []any{spec.HolderIdentity, spec.LeaseDurationSeconds, spec.LeaseTransitions}, []any{holder, seconds, transitions})
	}
	record := held("p", 1)
	a.write(record)
	shows("p_p", 3, 1)
	s.Must("PATCH", s.leases(billing), fields{"metadata": fields{"labels": fields{"team": "x"}}}, nil)
	record.Lease = 1000
	a.write(record.Renew(time.Now()))
	shows("p_p", 2, 1)
	equal(t, "another's label", s.lease().Metadata.Labels["team"], "x")
	a.write(record.Release(time.Now(), true, ""))
	shows("", 2, 1)
	record.Token, record.Policy.LeftActive = 2, true
	a.write(record)
	a.write(record.Release(time.Now(), true, ""))
	shows("p_p", math.MaxInt32, 2)
	a.write(format.Record{State: format.Lost, Lease: 5000})
	shows("baton: the record was lost", 6, 2)
	testenv.Must(t, a.Seal(s.ctx, a.read().Revision, format.Seal{}))
	shows("baton: the group is sealed", math.MaxInt32, 2)
	s.claim("", 1)
	_, err := a.Read(s.ctx, false)
	fails(t, err, format.ErrUnreadable, "being removed")
}

func TestKubernetesBelievesAnotherProgramsClaim(t *testing.T) {
	s := sharedSite(t)
	a := s.client()
	own := held("p", 7)
	own.Lease, own.Number = 30_000, 1
	a.write(own)
	sees := func(state format.State, id string, lease time.Duration) format.Record {
		t.Helper()
		r := *a.read().Record
		equal(t, "the record", []any{r.State, r.ID, r.Lease.Duration(), r.OlderThan(own)}, []any{state, id, lease, false})
		return r
	}
	// Neither a blank nor a short claim cuts the wait for baton's own holder.
	s.claim("", 1)
	sees(format.Lost, "p", 30*time.Second)
	s.claim("other", 1)
	first := sees(format.Held, "other", 30*time.Second)
	fails(t, a.put("p", 7, value("key", "1")), store.ErrFenced)
	s.claim("other", 1)
	equal(t, "that a renewal is the same swap", sees(format.Held, "other", 30*time.Second).SameSwap(first), false)
	s.claim("other", 60)
	long := sees(format.Held, "other", 61*time.Second)

	spec := s.lease().Spec
	a.write(long.WithPolicy(format.Policy{Paused: true}, 0))
	paused := sees(format.Held, "other", 61*time.Second)
	equal(t, "the spec and the record under a pause", []any{s.lease().Spec, paused.Policy.Paused, paused.SameSwap(long)}, []any{spec, true, true})

	s.claim("other", 7200)
	_, err := a.Read(s.ctx, false)
	fails(t, err, format.ErrUnreadable, "other holds it with a lease of 2h")

	s.claim("other", 1)
	a.write(held("q", 9))
	history, err := a.History(s.ctx)
	testenv.Must(t, err)
	equal(t, "the history", history, []format.HistoryEntry{own.HistoryEntry()})
	a.write(held("q", 9).Release(time.Now(), true, ""))
	s.claim("", 1)
	sees(format.Released, "another program", 2*time.Second)
}

func TestKubernetesWatchesAndPausesALeaseThatAnotherProgramMade(t *testing.T) {
	s := sharedSite(t)
	s.Must("POST", s.leases(""), fields{"metadata": fields{"name": billing}, "spec": foreignSpec("other", 15)}, nil)
	a := s.client()
	a.write(a.read().Record.WithPolicy(format.Policy{Paused: true}, 0))
	seen, err := a.Read(s.ctx, true)
	testenv.Must(t, err)
	equal(t, "the record", []any{seen.Record.State, seen.Record.ID, seen.Record.Policy.Paused}, []any{format.Held, "other", true})
	s.claim("", 1)
	for seen.Record.State != format.Released {
		a.awaitChange(format.RecordChanged)
		seen, err = a.Read(s.ctx, true)
		testenv.Must(t, err)
	}
}
