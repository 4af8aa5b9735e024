package baton_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

func statusNow(t *testing.T, store *batontest.Store) baton.Status {
	t.Helper()
	synctest.Wait()
	status, err := store.Client().Group("g").Status(anHour(t))
	must(t, err)
	return status
}

func assertCondition(t *testing.T, store *batontest.Store, want baton.Condition, texts ...string) baton.Status {
	t.Helper()
	status := statusNow(t, store)
	if status.Condition != want || (status.Problem == "") != (len(texts) == 0) ||
		slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(status.Problem, text) }) {
		t.Errorf("the group is %s: %s\nwant %s with %q", status.Condition, status.Problem, want, texts)
	}
	return status
}

func memberOf(t *testing.T, status baton.Status, id string) baton.MemberStatus {
	t.Helper()
	i := slices.IndexFunc(status.Members, func(m baton.MemberStatus) bool { return m.ID == id })
	if i < 0 {
		t.Fatalf("%s is not in %+v", id, status)
	}
	return status.Members[i]
}

// scripted is a check or a hook whose result a test sets.
type scripted struct{ result atomic.Pointer[error] }

func (s *scripted) set(err error) { s.result.Store(&err) }

func (s *scripted) check(context.Context) error {
	if err := s.result.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *scripted) hook(ctx context.Context, _ *baton.Term) error { return s.check(ctx) }

func (s *scripted) fence(ctx context.Context, _ *baton.Term, _, _ string) error { return s.check(ctx) }

func TestAFailingCheckSaysHowAndSinceWhen(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var service scripted
		a := start(t, store, baton.Config{ID: "a", Health: baton.Health{Check: service.check}}, 0)
		assertCondition(t, store, baton.ConditionDown, "a: its health check has not passed yet")
		term := <-a.terms
		assertCondition(t, store, baton.ConditionOK)

		service.set(fmt.Errorf("hunter2: %w", baton.PublicError("the disk\nis full")))
		<-term.ctx.Done()
		failed := time.Now()
		expect := func(reason string) {
			t.Helper()
			time.Sleep(lease)
			m, own := memberOf(t, assertCondition(t, store, baton.ConditionDown, "(a: "+reason+")"), "a"), a.State()
			if m.Reason != reason || !m.Since.Equal(failed) || !m.NextTry.IsZero() || own.Reason != reason || !own.Since.Equal(failed) {
				t.Errorf("the status has %+v, and the member %+v", m, own)
			}
		}
		expect("the health check failed: the disk is full")
		service.set(errors.New("hunter2"))
		expect("the health check failed")

		history, err := a.Group().History(anHour(t))
		if must(t, err); len(history) != 1 || statusNow(t, store).LastToken != term.Token() || !history[0].Failed || !history[0].Clean || history[0].Reason != "the health check failed: the disk is full" {
			t.Errorf("the history is %+v", history)
		}
		service.set(nil)
		<-a.terms
		if m := memberOf(t, assertCondition(t, store, baton.ConditionOK), "a"); m.Reason != "" || !m.Since.IsZero() {
			t.Errorf("a healthy member is %+v", m)
		}
	})
}

// countChanges counts the changes of the list of members, each of which is a write.
func countChanges(t *testing.T, store *batontest.Store) *atomic.Int32 {
	var changes atomic.Int32
	group := store.Client().Group("g")
	go func() {
		for range group.Candidates(t.Context()) {
			changes.Add(1)
		}
	}()
	synctest.Wait()
	changes.Store(0)
	return &changes
}

func TestACheckWhoseErrorKeepsChangingCausesNoWrites(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var checks atomic.Int32
		start(t, store, baton.Config{Health: baton.Health{Interval: time.Millisecond, Check: func(context.Context) error {
			return baton.PublicError(fmt.Sprint("failure ", checks.Add(1)))
		}}}, 0)
		changes := countChanges(t, store)
		if time.Sleep(lease); changes.Load() > 0 || checks.Load() < 1000 {
			t.Errorf("%d checks caused %d writes", checks.Load(), changes.Load())
		}
	})
}

func TestMembersThatFailInTurnKeepOneEntryEach(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var fence scripted
		fence.set(baton.PublicError("no route to the switch"))
		a := start(t, store, baton.Config{ID: "a", Fence: fence.fence}, 0)
		<-a.terms
		var tries atomic.Int32
		counted := func(ctx context.Context, _ *baton.Term, _, _ string) error {
			tries.Add(1)
			return fence.check(ctx)
		}
		b := start(t, store, baton.Config{ID: "b", Fence: counted}, 0)
		start(t, store, baton.Config{ID: "c", Fence: counted}, 0)
		start(t, store, baton.Config{ID: "d"}, 0)
		store.Disconnect(a.client)
		cut := time.Now()
		time.Sleep(time.Hour + time.Second)

		const reason = "the fence hook failed: no route to the switch"
		m := memberOf(t, assertCondition(t, store, baton.ConditionDown, "a is not fenced", "b, c: "+reason, "d: a fence is owed", `baton fenced "a"`), "b")
		if m.Reason != reason || m.Since.Sub(cut) > 2*lease || time.Until(m.NextTry) <= 0 || time.Until(m.NextTry) > 30*time.Second {
			t.Fatalf("at %v, b is %+v", time.Now(), m)
		}
		before := b.State().Terms
		time.Sleep(time.Until(m.NextTry) - time.Millisecond)
		early := b.State().Terms
		if time.Sleep(2 * time.Millisecond); early != before || b.State().Terms != before+1 {
			t.Errorf("b had %d terms, %d just before its next try, and %d just after", before, early, b.State().Terms)
		}

		for _, want := range []int{3, 4} {
			synctest.Wait()
			history, err := b.Group().History(anHour(t))
			must(t, err)
			if len(history) != want || history[0].ID != "a" || history[1].Count+history[2].Count != int(tries.Load()) || history[1].Count < 100 ||
				history[1].Reason != reason || !history[2].Failed || history[1].GapMillis == nil {
				t.Fatalf("after %d tries, the history is %+v", tries.Load(), history)
			}
			if want == 4 && (history[3].Ended != nil || history[3].Count != 1 || history[3].GapMillis == nil || *history[3].GapMillis > 30_000) {
				t.Errorf("the term after the failures is %+v", history[3])
			}
			must(t, ignoreRefusal(b.Group().MarkFenced(anHour(t), "a")))
			time.Sleep(time.Minute)
		}
		assertCondition(t, store, baton.ConditionDegraded, "terms failed", reason)
		time.Sleep(2 * time.Minute)
		assertCondition(t, store, baton.ConditionOK)
	})
}

func ignoreRefusal(err error) error {
	if errors.Is(err, baton.ErrNotEligible) {
		return nil
	}
	return err
}

func TestOnlyBriefFailuresOfOneKindInARowShareAnEntry(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		group := store.Client().Group("g")
		term := func(id, reason string, length time.Duration) {
			must(t, group.Lock(anHour(t), baton.LockConfig{ID: id}, func(context.Context, *baton.Term) error {
				time.Sleep(length)
				return baton.Outcome{Reason: reason, Clean: reason == "done"}
			}))
		}
		for _, reason := range []string{"x", "x", "y", "x", "done", "done", "x"} {
			term("a", reason, time.Second)
		}
		term("b", "x", time.Second)
		time.Sleep(time.Hour)
		term("b", "x", time.Second)
		term("b", "x", 5*time.Minute)
		history, err := group.History(anHour(t))
		must(t, err)
		var got []string
		for _, e := range history {
			got = append(got, fmt.Sprint(e.ID, e.Count, e.Reason))
		}
		if want := "a3x a1y a1done a1done a1x b1x b1x b1x"; strings.Join(got, " ") != want {
			t.Errorf("the history is %q, want %q", got, want)
		}

		// A failure whose entry the ring has overwritten must not overwrite a newer one.
		for i := range 150 {
			term(fmt.Sprint(i%120), "x", 0)
		}
		if history, _ = group.History(anHour(t)); len(history) != 100 || history[0].ID != "50" || slices.ContainsFunc(history, func(e baton.HistoryEntry) bool { return e.GapMillis == nil }) {
			t.Errorf("the history is %+v", history)
		}
	})
}

func TestATermThatIsNotReleasedSaysWhy(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var demote scripted
		demote.set(baton.PublicError("it is stuck"))
		m := newMember(t, store, baton.Config{ID: "a", OnStandby: demote.hook})
		left := make(chan error)
		go func() {
			left <- m.Run(t.Context(), func(context.Context, *baton.Term) error {
				time.Sleep(time.Second)
				return baton.Outcome{NoRelease: true}
			})
		}()
		t.Cleanup(func() { assertFailsWith(t, "Run", <-left, "has not succeeded") })
		const reason = "the on-standby hook failed: it is stuck"
		time.Sleep(time.Second + lease/2)
		a := memberOf(t, assertCondition(t, store, baton.ConditionDown, "a has stopped without releasing the role ("+reason), "a")
		assertAfter(t, "the fourth retry", a.Since, a.NextTry, 7500*time.Millisecond)
		for range 2 {
			time.Sleep(lease)
			history, err := m.Group().History(anHour(t))
			if must(t, err); history[0].Reason != reason+", so the role was not released" || history[0].Clean || !history[0].Failed {
				t.Errorf("the history is %+v", history)
			}
			start(t, store, baton.Config{}, 0)
		}
	})
}

func TestAGroupThatIsDownSaysWhatToDo(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		group, ctx := store.Client().Group("g"), anHour(t)
		assertCondition(t, store, baton.ConditionDown, "no member is running; start one")
		must(t, group.Lock(ctx, baton.LockConfig{}, func(context.Context, *baton.Term) error {
			assertCondition(t, store, baton.ConditionOK)
			return nil
		}))
		assertCondition(t, store, baton.ConditionFree)

		a, b := start(t, store, baton.Config{ID: "a"}, 0), start(t, store, baton.Config{ID: "b"}, 0)
		must(t, group.PauseFor(ctx, "a migration"))
		assertCondition(t, store, baton.ConditionDegraded, "failover is paused by ", ": a migration")
		store.Disconnect(a.client)
		time.Sleep(lease)
		assertCondition(t, store, baton.ConditionDown, "a migration", "baton resume")
		a.leave()
		must(t, group.Cordon(ctx, "b", baton.CordonOptions{Force: true, Reason: "a new disk"}))
		must(t, group.Resume(ctx))
		assertCondition(t, store, baton.ConditionDown, "b: cordoned by ", "a new disk", "baton uncordon")
		must(t, group.Uncordon(ctx, "b"))
		<-b.terms
		b.leave()
		store.Reconnect(a.client)
		time.Sleep(lease)
		assertCondition(t, store, baton.ConditionDown, "no member is running (b was last active: the member is leaving the group)")
	})
}

func TestANoteLastsAsLongAsItsPauseOrCordon(t *testing.T) {
	t.Setenv("SUDO_USER", "ada")
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a, b := start(t, store, baton.Config{ID: "a/1"}, 0), start(t, store, baton.Config{ID: "b"}, 0)
		group, ctx, began := b.Group(), anHour(t), time.Now()
		for _, bad := range []string{"two\nlines", strings.Repeat("x", 501)} {
			if group.PauseFor(ctx, bad) == nil || group.Cordon(ctx, "b", baton.CordonOptions{Reason: bad}) == nil {
				t.Errorf("took the reason %q", bad)
			}
		}
		assertCondition(t, store, baton.ConditionOK)
		for _, step := range []struct{ given, want string }{{"first\r\n", "first"}, {"", "first"}, {"second", "second"}} {
			if step.given != "" {
				began = time.Now()
			}
			must(t, errors.Join(group.Cordon(ctx, a.ID(), baton.CordonOptions{Reason: step.given}), group.PauseFor(ctx, step.given)))
			time.Sleep(lease)
			status := statusNow(t, store)
			for _, note := range []baton.Note{*status.PauseNote, status.CordonNotes[a.ID()]} {
				if note.Reason != step.want || !strings.HasPrefix(note.By, "ada@") || note.At.Sub(began).Abs() > time.Second {
					t.Errorf("after the reason %q, the note is %+v", step.given, note)
				}
			}
		}
		must(t, errors.Join(group.Resume(ctx), group.Uncordon(ctx, a.ID())))
		if keys, err := group.Space("baton.notes").Keys(ctx); err != nil || len(keys) > 0 {
			t.Errorf("the notes %q are left (%v)", keys, err)
		}
	})
}

func TestARunningMemberChangesWhatItShows(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{ID: "a", Metadata: map[string]string{"kept": "1", "gone": "2"}}, 0)
		b := start(t, store, baton.Config{ID: "b"}, 0)
		term, joined, changes := <-a.terms, time.Now(), countChanges(t, store)
		for i := range 1000 {
			time.Sleep(5 * time.Millisecond)
			must(t, a.SetMetadata("count", fmt.Sprint(i)))
		}
		if changes.Load() == 0 || changes.Load() > 2*6 {
			t.Errorf("the list changed %d times in 5 s", changes.Load())
		}
		if must(t, a.SetMetadata("gone", "")); a.SetMetadata("large", strings.Repeat("x", 1<<20)) == nil {
			t.Error("took too much metadata")
		}
		a.SetWarning("a bad file")
		b.SetWarning(strings.Repeat("é", 1000))
		time.Sleep(lease)
		status := assertCondition(t, store, baton.ConditionDegraded, "a: a bad file", "b: éé")
		if m := memberOf(t, status, "a"); fmt.Sprint(m.Metadata) != "map[count:999 kept:1]" || m.Role != baton.RoleActive || !m.Joined.Equal(joined) || term.ctx.Err() != nil {
			t.Errorf("a is %+v, and its work was stopped by %v", m, context.Cause(term.ctx))
		}
		if warning := memberOf(t, status, "b").Warning; len(warning) > 500 || !strings.HasSuffix(warning, "é...") {
			t.Errorf("a long warning became %q", warning)
		}
		a.SetWarning("")
		b.SetWarning("")
		assertCondition(t, store, baton.ConditionOK)
		asked := time.Now()
		store.Handover("g")
		assertAfter(t, "the successor", asked, (<-b.terms).began, 0)

		start(t, store, baton.Config{ID: "b"}, 0)
		if status := assertCondition(t, store, baton.ConditionDegraded, "several members have the ID b"); len(status.SharedIDs) != 1 || len(status.Outdated()) > 0 {
			t.Errorf("the status is %+v", status)
		}
	})
}

func TestPreemptionDoesNotUndoAHandover(t *testing.T) {
	for name, handOver := range map[string]func(*testing.T, *batontest.Store){
		"to a target": func(t *testing.T, store *batontest.Store) {
			_, err := store.Client().Group("g").Handover(anHour(t), "b")
			must(t, err)
		},
		"to the next": func(t *testing.T, store *batontest.Store) {
			_, err := store.Client().Group("g").Handover(anHour(t), "")
			must(t, err)
		},
		"by the marker": func(_ *testing.T, store *batontest.Store) { store.Handover("g") },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, store *batontest.Store) {
				preferred := baton.Config{ID: "a", Priority: 1, PreemptAfter: time.Second}
				a, b := start(t, store, preferred, 0), start(t, store, baton.Config{ID: "b"}, 0)
				<-a.terms
				handOver(t, store)
				chosen := nextOf(t, b.terms)
				assertNoTerm(t, a)
				a.leave()
				a = start(t, store, preferred, 0)
				assertNoTerm(t, a)

				// The choice was of one term.
				a.leave()
				synctest.Wait()
				chosen.Resign(nil)
				nextOf(t, b.terms)
				nextOf(t, start(t, store, preferred, 0).terms)
			})
		})
	}
}
