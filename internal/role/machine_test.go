package role

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
)

var (
	all      = Config{Steps: Steps{Fence: true, Promote: true, Demote: true}}
	begin    = Begin{Token: 7}
	unclean  = Begin{Token: 7, Unfenced: []format.Holder{{ID: "a"}, {ID: "b"}}}
	stop     = Stop{errors.New("a handover")}
	failure  = Done{Err: fmt.Errorf("a secret: %w", format.Storable("code 1"))}
	finished = Returned{Outcome{Clean: true}}
)

// script drives a machine, and compares the actions of each step with a line of text.
type script struct {
	*testing.T
	*Machine
	now time.Duration
}

func play(t *testing.T, config Config) *script {
	s := &script{T: t, Machine: New(config)}
	s.on(Join{}, "join, stand")
	return s
}

func (s *script) on(event Event, want string) {
	s.Helper()
	var got []string
	for _, action := range s.Step(s.now, event) {
		if report, ok := action.(Report); ok {
			for _, event := range report.Events {
				got = append(got, describe(event))
			}
		} else {
			got = append(got, describe(action))
		}
	}
	if got := strings.Join(got, ", "); got != want {
		s.Fatalf("after %T%+v:\n got %q\nwant %q", event, event, got, want)
	}
}

// after checks that the machine does nothing until exactly a pause has passed.
func (s *script) after(pause time.Duration, want string) {
	s.Helper()
	if s.Wake() != s.now+pause {
		s.Fatalf("it wakes in %v, not %v", s.Wake()-s.now, pause)
	}
	s.now += pause - 1
	s.on(Tick{}, "")
	s.now++
	s.on(Tick{}, want)
}

func describe(value any) string {
	switch v := value.(type) {
	case Fence:
		return "fence " + v.Holder.ID
	case Demote:
		return fmt.Sprint(map[bool]string{false: "demote ", true: "retry "}[v.Retry], v.Token)
	case Serve:
		return map[bool]string{true: "started, "}[v.Announce] + "serve"
	case Failed:
		return v.Hook + " failed"
	case election.Suspend:
		return map[bool]string{false: "stand", true: "suspend"}[v.Suspended]
	case election.WorkEnded:
		text := map[bool]string{false: "unclean", true: "clean"}[v.Clean] + map[bool]string{true: " idle"}[v.Idle]
		if v.Reason != "" {
			text += " (" + v.Reason + ")"
		}
		if v.Backoff > 0 {
			text += fmt.Sprint(" backoff ", v.Backoff, " ", v.PreemptBackoff)
		}
		return text
	}
	_, name, _ := strings.Cut(fmt.Sprintf("%T", value), ".")
	return strings.ToLower(name)
}

func TestWithoutHooksTheWorkStartsAtOnce(t *testing.T) {
	s := play(t, Config{})
	s.on(begin, "serve")
	s.on(Returned{Outcome{Clean: true, Leave: true}}, "drain")
	s.on(Holds{}, "end, stand, leave, clean")

	s.on(Join{}, "join, stand")
	s.on(unclean, "started, serve")
}

func TestTheStepsComeInOrder(t *testing.T) {
	config := all
	config.TakeoverDelay, config.Finish = time.Second, true
	s := play(t, config)
	s.on(unclean, "")
	s.after(time.Second, "fence a")
	s.on(Done{}, "fence b")
	s.on(Done{}, "promote")
	s.on(Done{}, "started, serve")
	s.on(stop, "")
	s.on(finished, "drain")
	s.on(Holds{Open: 1}, "")
	s.on(Holds{}, "demote 7")
	s.on(Done{}, "finish")
	s.on(Returned{Outcome{Reason: "amended", NoRelease: true}}, "end, stand, abandon, unclean (amended)")
}

func TestNothingStartsAfterAStop(t *testing.T) {
	s := play(t, Config{TakeoverDelay: time.Hour, Steps: all.Steps})
	s.on(unclean, "")
	s.on(stop, "drain")
	s.on(Holds{}, "end, stand, clean idle")

	s = play(t, all)
	s.on(Begin{Token: 6, Stopped: stop.Cause}, "drain")
	s.on(Holds{}, "end, stand, clean idle")

	s.on(unclean, "fence a")
	s.on(stop, "")
	s.on(Done{}, "drain")
	s.on(Holds{}, "end, stand, clean idle")

	s.on(begin, "promote")
	s.on(stop, "")
	s.on(Done{}, "drain")
	s.on(Holds{}, "demote 7")
	s.on(Done{}, "end, stand, clean")
}

func TestAHookThatIsCutShortIsNotBlamed(t *testing.T) {
	s := play(t, all)
	s.on(unclean, "fence a")
	s.on(stop, "")
	s.on(failure, "drain")
	s.on(Holds{}, "end, stand, unclean idle (the fence hook was cut short: a handover)")
}

func TestAFailedPromotionIsUndone(t *testing.T) {
	s := play(t, all)
	s.on(begin, "promote")
	s.on(failure, "on-active failed, drain")
	s.on(Holds{}, "resign, demote 7")
	s.on(Done{}, "end, stand, unclean (the on-active hook failed: code 1) backoff 500ms 0s")
}

func TestBackoffDoublesUntilALongTerm(t *testing.T) {
	s := play(t, Config{Steps: Steps{Fence: true}})
	for _, want := range []string{"500ms 0s", "1s 1m0s", "2s 3m0s", "4s 7m0s", "8s 15m0s", "16s 31m0s", "30s 59m0s", "30s 59m0s"} {
		s.on(unclean, "fence a")
		s.now += time.Minute // A slow failure is not a long term.
		s.on(failure, "fence failed, drain")
		s.on(Holds{}, "end, stand, unclean idle (the fence hook failed: code 1) backoff "+want)
	}
	s.on(begin, "started, serve")
	s.now += time.Minute
	s.on(Returned{Outcome{Backoff: true}}, "drain")
	s.on(Holds{}, "end, stand, unclean backoff 500ms 0s")
}

func TestAHoldDelaysTheEndUntilTheTermExpires(t *testing.T) {
	const overdue = "end, stand, unclean (a hold was still open when its time was up)"
	s := play(t, Config{})
	s.on(begin, "serve")
	s.on(finished, "drain")
	s.on(Holds{Open: 1}, "resign")
	s.on(Expire{}, overdue)
	s.on(Holds{}, "")

	s.on(begin, "serve")
	s.on(stop, "")
	s.on(Expire{}, "")
	s.on(finished, "drain")
	s.on(Holds{Open: 1}, overdue)

	s.on(begin, "serve")
	s.on(finished, "drain")
	s.on(Holds{Unfinished: true}, overdue)

	s.on(begin, "serve")
	s.on(finished, "drain")
	s.on(stop, "")
	s.on(Expire{}, "")
	s.on(Holds{}, "end, stand, clean")
}

func failToDemote(s *script, outcome Outcome, want string) {
	s.Helper()
	s.on(begin, "promote")
	s.on(Done{}, "started, serve")
	s.on(Returned{outcome}, "drain")
	s.on(Holds{}, "resign, demote 7")
	s.on(failure, "on-standby failed, end, "+want+" (the on-standby hook failed: code 1)")
}

func TestAFailedDemotionSuspendsTheMemberUntilARetrySucceeds(t *testing.T) {
	s := play(t, all)
	for range 2 {
		failToDemote(s, Outcome{Clean: true}, "suspend, unclean")
		s.after(500*time.Millisecond, "retry 7")
		s.on(failure, "on-standby failed")
		s.after(time.Second, "retry 7")
		s.on(Done{}, "demoted, stand")
	}
	if s.Pending() || s.Wake() != election.Never {
		t.Error("the demotion is still pending")
	}
}

func TestAPendingDemotionOutlastsLeavingAndAPanic(t *testing.T) {
	s := play(t, all)
	failToDemote(s, Outcome{Leave: true}, "suspend, leave, unclean")
	s.now += time.Hour
	s.on(Tick{}, "")
	s.on(Join{}, "join, suspend, retry 7")
	s.on(Done{}, "demoted, stand")

	s.on(Begin{Token: 8}, "promote")
	s.on(Join{}, "join, suspend, retry 8")
	s.on(Leave{}, "")
	s.on(failure, "on-standby failed")
	s.now += time.Hour
	s.on(Tick{}, "")
}

func TestAnInheritedDemotion(t *testing.T) {
	s := play(t, all)
	s.on(Inherit{3}, "inherited, suspend, retry 3")
	s.on(Done{}, "demoted, stand")
	if s.AwaitsPast() {
		t.Error("it would look for the past again")
	}

	// It waits for a term that has begun, and outlasts one that does not promote.
	s = play(t, all)
	s.on(unclean, "fence a")
	s.on(Inherit{3}, "inherited, suspend")
	s.on(stop, "")
	s.on(Done{}, "drain")
	s.on(Holds{}, "end, suspend, clean idle, retry 3")

	// It must not demote a service that this process has promoted.
	s = play(t, all)
	s.on(begin, "promote")
	s.on(Inherit{3}, "")
	s.on(failure, "on-active failed, drain")
	s.on(Holds{}, "resign, demote 7")
}
