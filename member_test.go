package baton_test

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
	"github.com/baton-ha/baton/internal/testenv/virtual"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The tests here run on virtual time, so their times are exact.
const lease = 10 * time.Second

// service is a member whose work reports its terms.
type service struct {
	*baton.Member
	client *baton.Client
	leave  context.CancelFunc
	result chan error
	terms  chan servedTerm
}

type servedTerm struct {
	*baton.Term
	ctx   context.Context
	began time.Time
}

// start runs a member whose work goes on for drain after it is told to stop.
func start(t *testing.T, store *batontest.Store, config baton.Config, drain time.Duration, options ...baton.Option) *service {
	s := &service{client: store.Client(options...), result: make(chan error, 1), terms: make(chan servedTerm, 100)}
	var err error
	if s.Member, err = s.client.Group("g").NewMember(config); err != nil {
		t.Fatal(err)
	}
	ctx, leave := context.WithCancel(t.Context())
	s.leave = leave
	go func() {
		defer close(s.result)
		s.result <- s.Run(ctx, func(ctx context.Context, term *baton.Term) error {
			s.terms <- servedTerm{term, ctx, time.Now()}
			<-ctx.Done()
			time.Sleep(drain)
			return ctx.Err()
		})
	}()
	t.Cleanup(func() {
		if err := <-s.result; err != nil {
			t.Error(err)
		}
	})
	synctest.Wait()
	return s
}

func bubble(t *testing.T, test func(*testing.T, *batontest.Store)) {
	virtual.Test(t, func(t *testing.T) { test(t, batontest.NewStore(t)) })
}

func assertPrevious(t *testing.T, s servedTerm, wantID string, wantClean bool) {
	t.Helper()
	if id, clean := s.Previous(); id != wantID || clean != wantClean {
		t.Errorf("the previous term was %q, clean %v", id, clean)
	}
}

func assertAfter(t *testing.T, what string, from, to time.Time, want time.Duration) {
	t.Helper()
	if got := to.Sub(from); got != want {
		t.Errorf("%s came after %v, want %v", what, got, want)
	}
}

func TestALoneMemberIsActiveAtOnceAndStaysSo(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		joined := time.Now()
		a := start(t, store, baton.Config{}, 0)
		term := <-a.terms
		assertAfter(t, "the term", joined, term.began, 0)
		assertPrevious(t, term, "", true)
		time.Sleep(100 * lease)
		if term.Check() != nil || a.Term() != term.Term || term.Token() != joined.UnixMilli() {
			t.Errorf("check %v, token %d", term.Check(), term.Token())
		}
	})
}

func TestTheLeaseIsRenewedDuringADrainAndReleasedAfterIt(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{ID: "a", StopTimeout: 4 * lease}, 3*lease)
		b := start(t, store, baton.Config{ID: "b"}, 0)
		first, asked := <-a.terms, time.Now()
		a.leave()
		time.Sleep(3*lease - time.Second)
		if first.Check() != nil || !errors.Is(context.Cause(first.ctx), baton.ErrLeaving) {
			t.Errorf("while draining: check %v, cause %v", first.Check(), context.Cause(first.ctx))
		}
		second := <-b.terms
		assertAfter(t, "the successor", asked, second.began, 3*lease)
		assertPrevious(t, second, "a", true)
		if err := <-a.result; err != nil || first.Check() == nil || a.Term() != nil {
			t.Errorf("after Run: %v, check %v", err, first.Check())
		}
	})
}

func TestACutOffHolderStopsLapsesAndStandsAgain(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var overruns atomic.Int32
		a := start(t, store, baton.Config{ID: "a", OnOverrun: func() { overruns.Add(1) }}, lease/5)
		b := start(t, store, baton.Config{ID: "b"}, 0)
		first := <-a.terms
		store.Disconnect(a.client)

		<-first.ctx.Done()
		assertAfter(t, "the stop", first.began, time.Now(), lease*3/4)
		time.Sleep(lease*15/100 - 1)
		if first.Check() != nil || !errors.Is(context.Cause(first.ctx), baton.ErrTermLost) {
			t.Errorf("just before the end: check %v, cause %v", first.Check(), context.Cause(first.ctx))
		}
		time.Sleep(time.Nanosecond)
		if !errors.Is(first.Check(), baton.ErrTermLost) {
			t.Errorf("at 0.9 L: check %v", first.Check())
		}
		second := <-b.terms
		assertAfter(t, "the successor", first.began, second.began, lease)
		assertPrevious(t, second, "a", false)

		store.Reconnect(a.client)
		time.Sleep(lease)
		store.Handover("g")
		third := <-a.terms
		if !errors.Is(context.Cause(second.ctx), baton.ErrHandover) || third.Token() <= second.Token() || first.Check() == nil || overruns.Load() != 1 {
			t.Errorf("cause %v, tokens %d and %d, %d overruns", context.Cause(second.ctx), second.Token(), third.Token(), overruns.Load())
		}
	})
}

func TestAnOutageUnderHalfALeaseCostsNothing(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{}, 0)
		start(t, store, baton.Config{}, 0)
		term := <-a.terms
		for offset := range 30 {
			time.Sleep(time.Duration(offset) * lease / 100)
			store.Disconnect(a.client)
			time.Sleep(lease/2 - time.Millisecond)
			store.Reconnect(a.client)
			synctest.Wait()
		}
		if term.ctx.Err() != nil {
			t.Error(context.Cause(term.ctx))
		}
	})
}

func TestWorkPastItsStopTimeoutIsReportedAndNotReleased(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		overran := make(chan time.Time, 2)
		a := start(t, store, baton.Config{ID: "a", StopTimeout: time.Second, OnOverrun: func() { overran <- time.Now() }}, 5*lease)
		b := start(t, store, baton.Config{ID: "b"}, 0)
		first := <-a.terms
		a.leave()
		assertAfter(t, "the report", first.began, <-overran, time.Second)
		second := <-b.terms
		assertAfter(t, "the successor", first.began, second.began, lease)
		assertPrevious(t, second, "a", false)
		if first.Check() == nil || len(a.result) > 0 || len(overran) > 0 {
			t.Error("the term is valid, Run has returned before its work, or the overrun was reported twice")
		}
	})
}

func TestAPanicIsPassedOnAndTheLeaseRunsOut(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a, _ := store.Client().Group("g").NewMember(baton.Config{ID: "a"})
		began := time.Now()
		var b *service
		func() {
			defer func() {
				if recovered := recover(); recovered != "boom" {
					t.Errorf("recovered %v", recovered)
				}
			}()
			_ = a.Run(t.Context(), func(context.Context, *baton.Term) error {
				b = start(t, store, baton.Config{}, 0)
				panic("boom")
			})
		}()
		assertAfter(t, "the successor", began, (<-b.terms).began, lease)
	})
}

func TestRunReturnsTheWorksErrorAndCanBeCalledAgainButNotTwiceAtOnce(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		member, _ := store.Client().Group("g").NewMember(baton.Config{})
		failure, last := errors.New("failure"), int64(0)
		for range 3 {
			err := member.Run(t.Context(), func(ctx context.Context, term *baton.Term) error {
				if err := member.Run(ctx, nil); err == nil || term.Token() <= last {
					t.Errorf("a second Run returned %v; the token went from %d to %d", err, last, term.Token())
				}
				last = term.Token()
				return failure
			})
			if !errors.Is(err, failure) {
				t.Errorf("Run returned %v", err)
			}
		}
	})
}

func TestClosingTheClientEndsRun(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{}, 0)
		if err := a.client.Close(); err != nil {
			t.Fatal(err)
		}
		if err := <-a.result; err == nil || !strings.Contains(err.Error(), "closed") {
			t.Errorf("Run returned %v", err)
		}
	})
}

func TestPriorityOrdersTheStandbysButReplacesNobody(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{}, 0)
		for range 5 {
			start(t, store, baton.Config{}, 0)
		}
		favourite := start(t, store, baton.Config{Priority: 1}, 0)
		time.Sleep(3 * lease)
		if (<-a.terms).Check() != nil {
			t.Error("the active member was replaced")
		}
		left := time.Now()
		a.leave()
		assertAfter(t, "the favourite's term", left, (<-favourite.terms).began, 0)
	})
}

func TestEachFrozenSuccessorCostsAQuarterLeaseAndNoNumberBlocksTheTakeover(t *testing.T) {
	for frozen, want := range map[int]time.Duration{1: lease / 4, 2: lease / 2, 8: lease + 3*lease/4} {
		bubble(t, func(t *testing.T, store *batontest.Store) {
			a := start(t, store, baton.Config{}, 0)
			for range frozen {
				store.Disconnect(start(t, store, baton.Config{}, 0).client)
			}
			last, left := start(t, store, baton.Config{}, 0), time.Now()
			a.leave()
			assertAfter(t, "the term", left, (<-last.terms).began, want)
		})
	}
}

func TestResignationsInTurnAreAllImmediate(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var members []*service
		for range 7 {
			members = append(members, start(t, store, baton.Config{}, 0))
		}
		began := time.Now()
		for turn := range 3 * len(members) {
			assertAfter(t, "a term", began, (<-members[turn%len(members)].terms).began, 0)
			time.Sleep(10 * time.Millisecond)
			began = time.Now()
			store.Handover("g")
		}
	})
}

func TestStatusStopsReportingAHolderWhoseLeaseRanOut(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{ID: "a", Address: "here", Metadata: map[string]string{"k": "v"}}, 0)
		group := store.Client().Group("g")
		status, err := group.Status(t.Context())
		if err != nil || status.Active.Token != (<-a.terms).Token() || status.Members[0].Role != baton.RoleActive || status.Members[0].Metadata["k"] != "v" {
			t.Fatalf("%+v, %v", status, err)
		}
		store.Disconnect(a.client)
		time.Sleep(lease * 9 / 10)
		if status, err = group.Status(t.Context()); err != nil || status.Active != nil || status.Members[0].Role != baton.RoleStandby {
			t.Fatalf("%+v, %v", status, err)
		}
	})
}

type stuckWriter chan struct{}

func (w stuckWriter) Write(p []byte) (int, error) {
	<-w
	return len(p), nil
}

func TestABlockedLogDelaysNothing(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		stuck := make(stuckWriter)
		defer close(stuck)
		a := start(t, store, baton.Config{}, 0, baton.WithLogger(slog.New(slog.NewTextHandler(stuck, nil))))
		last := <-a.terms
		for range 1000 {
			store.Handover("g")
			next := <-a.terms
			assertAfter(t, "a term", last.began, next.began, 5*time.Millisecond)
			last = next
		}
	})
}

func TestCheckDoesNotAllocate(t *testing.T) {
	client, cleanUp := openTemporary()
	defer cleanUp()
	member, _ := client.Group("g").NewMember(baton.Config{})
	err := member.Run(t.Context(), func(_ context.Context, term *baton.Term) error {
		if allocations := testing.AllocsPerRun(10_000, func() { _ = term.Check() }); allocations > 0 {
			t.Errorf("%v allocations a call", allocations)
		}
		return term.Check()
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestBadConfigsAreRefused(t *testing.T) {
	client := batontest.NewStore(t).Client()
	for want, config := range map[string]baton.Config{
		"out of range; choose one from 200ms": {Lease: 199 * time.Millisecond},
		"lease of 0s":                         {Lease: 10},
		"lease of 2h":                         {Lease: 2 * time.Hour},
		"negative":                            {StopTimeout: -1},
		"control character":                   {ID: "a\nb"},
		"blank":                               {ID: " "},
		"within 255":                          {ID: strings.Repeat("a", 256)},
		"within 16384":                        {Metadata: map[string]string{"k": strings.Repeat("v", 16<<10)}},
	} {
		if _, err := client.Group("g").NewMember(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, name := range []string{"", "a/b", "..", ".", "a b", "-a", strings.Repeat("a", 129)} {
		_, joinErr := client.Group(name).NewMember(baton.Config{})
		_, statusErr := client.Group(name).Status(t.Context())
		if joinErr == nil || statusErr == nil {
			t.Errorf("the group name %q was accepted", name)
		}
	}
}

func TestTheLongLeaseOfAMemberThatLeftIsForgotten(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		long := start(t, store, baton.Config{Lease: time.Hour}, 0)
		a := start(t, store, baton.Config{}, 0)
		long.leave()
		<-a.terms
		time.Sleep(time.Hour + lease)
		store.Disconnect(a.client)
		time.Sleep(2 * lease)
		store.Reconnect(a.client)
		back := time.Now()
		assertAfter(t, "the next term", back, (<-a.terms).began, lease)
	})
}

func TestAnEndlessStopTimeoutKeepsTheLease(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{StopTimeout: math.MaxInt64}, 3*lease)
		time.Sleep(lease)
		a.leave()
		time.Sleep(2 * lease)
		if err := (<-a.terms).Check(); err != nil {
			t.Error(err)
		}
	})
}

func TestWorkThatReturnsTheErrorOfRunsContextEndsClean(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		member, _ := store.Client().Group("g").NewMember(baton.Config{ID: "a"})
		ctx, cancel := context.WithCancel(t.Context())
		if err := member.Run(ctx, func(context.Context, *baton.Term) error { cancel(); return ctx.Err() }); err != nil {
			t.Error(err)
		}
		assertPrevious(t, <-start(t, store, baton.Config{}, 0).terms, "a", true)
	})
}
