package guard

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/election"
)

var (
	hooks   = Hooks{Fence: "fence", OnActive: "up", OnStandby: "down", Timeout: 300 * time.Millisecond}
	service = Command{Path: "/service"}
)

// The term of a script is to stop at 700 ms. The guard kills at 950 ms, and the kernel at 1,000 ms.
var (
	announce = renewal(0)
	finish   = Request{Kind: RequestFinish, Activated: true}
	stop     = Request{Kind: RequestStop}
)

func renewal(sent time.Duration) Request {
	return Request{Kind: RequestTerm, Token: 7, Deadlines: election.Deadlines{Stop: sent + 700*time.Millisecond, Expire: sent + time.Second}}
}

func start(s Step) Request           { return Request{Kind: RequestStart, Step: s} }
func startJob(id uint64) Request     { return Request{Kind: RequestJob, Token: 7, JobID: id} }
func jobExit(id uint64, c int) Input { return JobExit{ID: id, ExitStatus: ExitStatus{Code: c}} }

// line is an input at a time in milliseconds, and the actions that it must bring.
type line struct {
	at    time.Duration
	input Input
	want  string
}

func describe(action Action) string {
	status := func(s ExitStatus) string {
		text := fmt.Sprint(s.Code)
		for i, set := range []bool{s.Asked, s.Killed, s.TimedOut, s.Survivors} {
			if set {
				text += []string{" asked", " killed", " timed out", " survivors"}[i]
			}
		}
		return text
	}
	switch a := action.(type) {
	case Event:
		switch {
		case a.Ended != nil:
			return "ended " + status(*a.Ended)
		case a.JobEnded != nil:
			return fmt.Sprintf("job %d ended %s", a.JobEnded.ID, status(a.JobEnded.ExitStatus))
		case a.Interrupted:
			return "interrupted"
		case a.Acked:
			return "acked"
		}
	case StartStep:
		if a.Command.Empty() {
			return "begin " + string(a.Step)
		}
		return "run " + string(a.Step)
	case StartJob:
		return fmt.Sprint("run job ", a.ID)
	case StopJob:
		return fmt.Sprint("stop job ", a.ID)
	case SetDeadline:
		return fmt.Sprint("deadline ", a.At)
	case CleanUp:
		if a.Release {
			return "release: " + a.Reason
		}
		return "no release"
	}
	return strings.TrimPrefix(fmt.Sprintf("%T", action), "guard.")
}

func TestScripts(t *testing.T) {
	command, sidecar, jobs := Config{Command: service}, Config{Hooks: hooks}, Config{Jobs: true}
	hooked := Config{Command: service, Hooks: hooks}
	for name, script := range map[string]struct {
		config Config
		lines  []line
	}{
		"a whole term": {hooked, []line{
			{1, start(StepFence), "run fence"},
			{2, Exited{}, "LiftIdleDeadline, ended 0"},
			{3, start(StepActivate), "run on-active"},
			{4, Exited{}, "LiftIdleDeadline, ended 0"},
			{5, start(StepCommand), "run command"},
			{6, Request{Kind: RequestSignal, Signal: syscall.SIGHUP}, "Signal"},
			{7, stop, "Terminate, TerminateOrphans"},
			{8, Exited{Code: 3}, ""},
			{9, OrphansGone{}, "Kill"},
			{10, Killed{}, "ended 3 asked"},
			{11, finish, "run on-standby"},
			{12, stop, ""},
			{12, Request{Kind: RequestKill}, ""},
			{13, Exited{}, "TerminateOrphans"},
			{14, OrphansGone{}, "Kill"},
			{15, Killed{}, "ended 0"},
			{16, MemberDied{}, "no release"},
		}},
		"a sidecar dies before its first step": {sidecar, []line{
			{1, Request{Kind: RequestTerm, Token: 8, First: true, Deadlines: announce.Deadlines}, "deadline 1s"},
			{2, MemberDied{}, "begin on-standby, Kill"},
			{3, Killed{}, "release: the member was killed"},
		}},
		"the member freezes": {hooked, []line{
			{1, start(StepCommand), "run command"},
			{699, Tick{}, ""},
			{700, Tick{}, "Terminate, TerminateOrphans"},
			{949, Tick{}, ""},
			{950, Tick{}, "Kill"},
			{951, Exited{Code: ExitKilled}, ""},
			{952, Killed{}, "ended 137 asked killed, run on-standby"},
			{953, Tick{}, "KillOthers"},
			{1100, Exited{}, "Kill"},
			{1101, Killed{}, ""},
			{2000, finish, "ended 0"},
		}},
		"an older renewal comes last": {command, []line{
			{1, start(StepCommand), "run command"},
			{300, renewal(300 * time.Millisecond), "deadline 1.3s"},
			{301, announce, ""},
			{999, Tick{}, ""},
			{1000, Tick{}, "Terminate, TerminateOrphans"},
		}},
		"a start has waited in the socket": {command, []line{{700, start(StepCommand), "ended 0 asked killed"}}},
		"a start follows the demotion, under a late renewal": {sidecar, []line{
			{1, start(StepActivate), "run on-active"},
			{2, Exited{}, "LiftIdleDeadline, ended 0"},
			{700, Tick{}, "run on-standby"},
			{701, renewal(600 * time.Millisecond), "deadline 1.6s"},
			{702, start(StepCommand), "ended 0 asked killed"},
		}},
		"the member's TERM has reached the command of a frozen guard": {command, []line{
			{1, start(StepCommand), "run command"},
			{800, Exited{}, "Terminate, TerminateOrphans"},
		}},
		"the command dies of TERM before the member is told to stop": {command, []line{
			{1, start(StepCommand), "run command"},
			{2, Exited{Code: exitTerminated}, "interrupted"},
			{3, stop, "Terminate, TerminateOrphans"},
			{4, Request{Kind: RequestSweep}, ""},
		}},
		"the command alone dies of TERM": {command, []line{
			{1, start(StepCommand), "run command"},
			{2, Exited{Code: exitTerminated}, "interrupted"},
			{52, Request{Kind: RequestSweep}, "Kill"},
			{53, Killed{}, "ended 143"},
		}},
		"a fence times out, and no demotion is due": {hooked, []line{
			{1, start(StepFence), "run fence"},
			{301, Tick{}, "Kill"},
			{302, Request{Kind: RequestPing}, "acked"},
			{303, Killed{}, "ended 0 timed out"},
			{304, Request{Kind: RequestFinish}, "begin on-standby, TerminateOrphans"},
		}},
		"a process survives": {command, []line{
			{1, start(StepCommand), "run command"},
			{2, Exited{Code: 1}, "Kill"},
			{3, Killed{Survivors: true}, "ended 0 survivors, Kill"},
			{4, MemberDied{}, ""},
			{5, Killed{Survivors: true}, "Exit"},
		}},
		"the member dies, and its demotion fails": {hooked, []line{
			{1, start(StepCommand), "run command"},
			{2, MemberDied{}, "Kill"},
			{3, Killed{}, "ended 0 asked killed, run on-standby"},
			{4, Exited{Code: 2}, "Kill"},
			{5, Killed{}, "release: the on-standby hook failed: it exited with code 2"},
		}},
		"a sidecar dies while it fences": {sidecar, []line{
			{1, start(StepFence), "run fence"},
			{2, MemberDied{}, "Kill"},
			{3, Killed{}, "ended 0 asked killed, begin on-standby, Kill"},
			{4, Killed{}, "release: the member was killed"},
		}},
		"a sidecar dies before it tells its second guard that it was active": {sidecar, []line{
			{1, MemberDied{}, "begin on-standby, Kill"},
			{2, Killed{}, "no release"},
		}},
		"a failed demotion is tried again after the term": {sidecar, []line{
			{1, finish, "run on-standby"},
			{2, Exited{Code: ExitCannotRun, Failure: "no shell"}, "Kill"},
			{3, Killed{}, "ended 126"},
			{2000, Request{Kind: RequestRetryStandby}, "run on-standby"},
			{2299, Tick{}, ""},
			{2299, Exited{}, "Kill"},
			{2300, Killed{}, "ended 0"},
		}},
		"jobs": {jobs, []line{
			{1, start(StepCommand), "begin command"},
			{2, startJob(1), "run job 1, acked"},
			{3, startJob(2), "run job 2, acked"},
			{4, Request{Kind: RequestJob, Token: 6, JobID: 3}, "job 3 ended 0 asked, acked"},
			{5, jobExit(1, ExitKilled), "job 1 ended 137, LiftIdleDeadline"},
			{700, startJob(4), "job 4 ended 0 asked, stop job 2, acked"},
			{1000, jobExit(2, ExitKilled), "job 2 ended 137 asked, LiftIdleDeadline, TerminateOrphans"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			script.config.StopTimeout = time.Minute
			m := NewMachine(script.config)
			for _, l := range append([]line{{0, announce, "deadline 1s"}}, script.lines...) {
				var got []string
				for _, action := range m.Step(l.at*time.Millisecond, l.input) {
					got = append(got, describe(action))
				}
				if strings.Join(got, ", ") != l.want {
					t.Fatalf("at %d ms, %T%+v brought %q, not %q", l.at, l.input, l.input, got, l.want)
				}
			}
		})
	}
}
