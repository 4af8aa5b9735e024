package baton_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

// replica is a member whose progress a test sets. A negative one fails, and delay is how long a reading takes.
type replica struct {
	*service
	progress, delay, readings atomic.Int64
}

func startReplica(t *testing.T, store *batontest.Store, config baton.Config, progress int64) *replica {
	r := new(replica)
	r.progress.Store(progress)
	config.Progress = func(context.Context) (int64, error) {
		r.readings.Add(1)
		time.Sleep(time.Duration(r.delay.Load()))
		if value := r.progress.Load(); value >= 0 {
			return value, nil
		}
		return 0, fmt.Errorf("hunter2: %w", baton.PublicError("it is down"))
	}
	r.service = start(t, store, config, 0)
	return r
}

func TestTheHighestProgressWinsBeforePriorityAndIsReadAfresh(t *testing.T) {
	for name, fault := range map[string]func(*batontest.Store, *replica){
		"a release": func(_ *batontest.Store, a *replica) { a.leave() },
		"a crash":   func(store *batontest.Store, a *replica) { store.Disconnect(a.client) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, store *batontest.Store) {
				a := startReplica(t, store, baton.Config{ID: "a"}, 9999)
				nextOf(t, a.terms)
				var standbys []*replica
				for i := range 6 {
					standbys = append(standbys, startReplica(t, store, baton.Config{ID: fmt.Sprint(i), Priority: -i}, int64(100-i)))
				}
				time.Sleep(3 * lease)
				last := standbys[5]
				if last.readings.Load() != 0 {
					t.Error("the progress was read while the role was held")
				}
				last.progress.Store(1000)
				last.delay.Store(int64(time.Second))
				failed := time.Now()
				fault(store, a)
				if took := nextOf(t, last.terms).began.Sub(failed); took > lease+time.Second {
					t.Errorf("the takeover took %v", took)
				}
				last.leave()
				nextOf(t, standbys[0].terms)
			})
		})
	}
}

func TestASilentOrFailingStandbyIsPassedOver(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := startReplica(t, store, baton.Config{ID: "a"}, 9)
		nextOf(t, a.terms)
		silent, failing := startReplica(t, store, baton.Config{ID: "b"}, 9), startReplica(t, store, baton.Config{ID: "c"}, -1)
		behind := startReplica(t, store, baton.Config{ID: "d"}, 1)
		store.Disconnect(silent.client)
		left := time.Now()
		a.leave()
		assertAfter(t, "the takeover", left, nextOf(t, behind.terms).began, 2*time.Second+lease/4)
		if synctest.Wait(); !failing.State().Healthy {
			t.Error("a failed reading outlasted its vacancy")
		}

		silent.leave()
		store.Reconnect(silent.client)
		behind.leave()
		time.Sleep(3 * lease)
		status, err := a.client.Group("g").Status(t.Context())
		must(t, err)
		if status.Active != nil || !strings.Contains(status.Problem, "c: it has no progress to compare: it is down") || strings.Contains(status.Problem, "hunter") {
			t.Errorf("active %v: %s", status.Active, status.Problem)
		}
		failing.progress.Store(0)
		nextOf(t, failing.terms)
	})
}

func TestAMemberWithoutProgressComesLast(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := startReplica(t, store, baton.Config{ID: "a"}, 1)
		nextOf(t, a.terms)
		plain := start(t, store, baton.Config{ID: "b", Priority: 9}, 0)
		c := startReplica(t, store, baton.Config{ID: "c"}, 0)
		c.delay.Store(int64(time.Second))
		a.leave()
		nextOf(t, c.terms)
		c.leave()
		nextOf(t, plain.terms)
	})
}

func TestTheLastHolderCompetesOnlyIfItDidNotGiveTheRoleUp(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := startReplica(t, store, baton.Config{ID: "a"}, 9)
		nextOf(t, a.terms)
		b := startReplica(t, store, baton.Config{ID: "b", Priority: 1}, 1)
		store.Disconnect(a.client)
		store.Disconnect(b.client)
		time.Sleep(2 * lease)
		store.Reconnect(b.client)
		store.Reconnect(a.client)
		a.delay.Store(int64(time.Second))
		nextOf(t, a.terms)
		active, err := a.client.Group("g").Handover(anHour(t), "")
		if must(t, err); active.ID != "b" {
			t.Errorf("the handover went to %s", active.ID)
		}
	})
}

func TestAPreemptionDoesNotPromoteAStandbyThatIsBehind(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := startReplica(t, store, baton.Config{ID: "a"}, 9)
		nextOf(t, a.terms)
		b := startReplica(t, store, baton.Config{ID: "b", Priority: 1, PreemptAfter: lease}, 8)
		nextOf(t, a.terms)
		if len(b.terms) > 0 {
			t.Error("the standby that is behind took over")
		}
		b.progress.Store(9)
		nextOf(t, b.terms)
	})
}

// journal records the hooks of several members.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) note(line string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
	return nil
}

func (j *journal) config(id string) baton.Config {
	return baton.Config{
		ID: id, Address: id + ":1", HandsOff: true,
		Fence:     func(_ context.Context, _ *baton.Term, other, _ string) error { return j.note(id + " fences " + other) },
		OnActive:  func(context.Context, *baton.Term) error { return j.note(id + " active") },
		OnStandby: func(context.Context, *baton.Term) error { return j.note(id + " standby") },
	}
}

// expect compares the hooks since the last call, once all has settled.
func (j *journal) expect(t *testing.T, want string) {
	t.Helper()
	time.Sleep(3 * lease)
	j.mu.Lock()
	defer j.mu.Unlock()
	if got := strings.Join(j.lines, ", "); got != want {
		t.Errorf("the hooks were %q, want %q", got, want)
	}
	j.lines = nil
}

func TestAMemberThatDeclinesIsNotFencedAndHidesNoFence(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var j journal
		a := start(t, store, j.config("a"), 0)
		j.expect(t, "a active")
		config := j.config("b")
		config.Accept = func(context.Context, *baton.Term) error { return baton.PublicError("it lags") }
		b := start(t, store, config, 0)
		store.Disconnect(a.client)
		j.expect(t, "a standby")
		if reason := b.State().Reason; reason != "it declined the term: it lags" {
			t.Errorf("the reason is %q", reason)
		}
		start(t, store, j.config("c"), 0)
		j.expect(t, "c fences a, c active")
	})
}

func TestAStandbyFollowsEachMemberThatHasStarted(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var j journal
		var failures atomic.Int32
		var down atomic.Bool
		follower := func(id string) baton.Config {
			config := j.config(id)
			config.OnFollow = func(_ context.Context, _, address string, _ int64) error {
				if failures.Add(-1) >= 0 {
					return baton.PublicError("no route")
				}
				return j.note(id + " follows " + address)
			}
			return config
		}
		a := start(t, store, follower("a"), 0)
		j.expect(t, "a active")
		config := follower("b")
		config.TakeoverDelay = lease
		config.Health.Check = func(context.Context) error { return map[bool]error{true: errors.New("down")}[down.Load()] }
		failures.Store(4)
		b := start(t, store, config, 0)
		if time.Sleep(2 * time.Second); b.State().Warning != "the on-follow hook failed: no route" {
			t.Errorf("the warning is %q", b.State().Warning)
		}
		if j.expect(t, "b follows a:1"); b.State().Warning != "" {
			t.Errorf("the warning stays: %s", b.State().Warning)
		}
		down.Store(true)
		j.expect(t, "")
		down.Store(false)
		j.expect(t, "b follows a:1")
		_, err := a.client.Group("g").Handover(anHour(t), "b")
		must(t, err)
		j.expect(t, "a standby, b active, a follows b:1")
	})
}
