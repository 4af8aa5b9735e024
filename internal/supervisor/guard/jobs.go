//go:build linux || darwin

package guard

import (
	"os"
	"strconv"
	"syscall"

	"github.com/baton-ha/baton/internal/supervisor/proc"
	"github.com/baton-ha/baton/internal/support/clock"
)

// guardedJob is a job under way.
type guardedJob struct {
	keeper *proc.Child
	asked  bool
}

func (g *guard) startJob(o Request) {
	r := g.stoppable()
	// The order may have waited in the socket while this process was frozen.
	if r == nil || r.jobs == nil || r.ending.Asked || o.Token != g.term.token || clock.Now() >= g.term.deadlines.Stop {
		g.report(Event{JobEnded: &JobExit{ID: o.JobID, Status: ExitStatus{Asked: true}}})
		// The member takes a refusal to mean that the step is ending.
		if r != nil && r.jobs != nil && o.Token == g.term.token {
			g.askToStop()
		}
		return
	}
	output, err := newCapture(o.Job)
	var keeper *proc.Child
	if err == nil {
		keeper, err = g.startKeeper(o.Job, output.files)
		output.begin()
	}
	if err != nil {
		g.report(Event{JobEnded: &JobExit{ID: o.JobID, Status: ExitStatus{Code: ExitCannotRun, Failure: err.Error()}}})
		return
	}
	r.jobs[o.JobID] = &guardedJob{keeper: keeper}
	go func() {
		select {
		case <-keeper.Exited:
		case <-output.full:
			// A closed pipe does not end a job that ignores its failed writes.
			keeper.Signal(syscall.SIGTERM)
			<-keeper.Exited
		}
		stdout, stderr := output.finish()
		end := ExitStatus{Code: keeper.ExitCode()}
		if output.flooded {
			end.Failure = "the command was stopped after it had printed 1 GiB to stderr"
		}
		g.jobExits <- JobExit{o.JobID, end, stdout, stderr}
	}()
}

func (g *guard) startKeeper(job *Job, output []*os.File) (*proc.Child, error) {
	self, err := proc.Self()
	if err != nil {
		return nil, err
	}
	stdin := g.null
	if len(job.Stdin) > 0 {
		var feed *os.File
		if stdin, feed, err = os.Pipe(); err != nil {
			return nil, err
		}
		defer stdin.Close()
		go func() {
			defer feed.Close()
			_, _ = feed.Write(job.Stdin) // A job need not read its input.
		}()
	}
	return g.watchdog.Start(proc.Spec{
		Path: self, Args: append([]string{os.Args[0], JobReaperArgument, strconv.FormatBool(output != nil), job.Folder, job.User, job.Command.Path}, job.Command.Args...),
		Env:   WithVariables(WithVariables(inheritance(job), job.Env...), g.term.env...),
		Files: append([]*os.File{stdin}, output...), ParentDeath: syscall.SIGKILL, TakesGroup: true,
	})
}

func (g *guard) stopJob(id uint64) {
	if r := g.running; r != nil && r.jobs[id] != nil {
		r.jobs[id].stop()
	}
}

func (j *guardedJob) stop() {
	// One that has exited by itself keeps its outcome.
	select {
	case <-j.keeper.Exited:
	default:
		j.asked = true
		j.keeper.Signal(syscall.SIGTERM)
		j.keeper.Signal(syscall.SIGCONT)
	}
}

// stopJobs begins the end of a step that takes jobs.
func (g *guard) stopJobs() {
	for _, job := range g.running.jobs {
		job.stop()
	}
	g.endIdleJobStep()
}

// endIdleJobStep stops what finished jobs have left behind.
func (g *guard) endIdleJobStep() {
	if r := g.running; r.ending.Asked && r.gone == nil && r.awaited == nil && len(r.jobs) == 0 {
		g.terminateOrphans()
	}
}

func (g *guard) jobExited(end JobExit) {
	// The end of its step may have spoken for the job already.
	if r := g.running; r != nil && r.jobs[end.ID] != nil {
		// Past the deadline, the member may have killed it while this process was frozen.
		killed := end.Status.Code == ExitKilled && (r.gone != nil || clock.Now() >= g.term.deadlines.Expire)
		end.Status.Asked = r.jobs[end.ID].asked || killed
		delete(r.jobs, end.ID)
		g.report(Event{JobEnded: &end})
		g.liftIdleDeadline()
		g.endIdleJobStep()
	}
}
