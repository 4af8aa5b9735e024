package cron

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/baton-ha/baton"
)

func TestOverlapPolicies(t *testing.T) {
	for overlap, want := range map[Overlap][]string{
		OverlapWait:  {"10 a succeeded", "20 a running"},
		OverlapSkip:  {"10 a succeeded", "20 a skipped", "30 a skipped", "40 a running"},
		OverlapAllow: {"10 a succeeded", "20 a running", "30 a running", "40 a running"},
	} {
		t.Run(string(overlap), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.join("a", w.job("0/10 * * * * ?", 25*time.Second, Job{Overlap: overlap}))
				w.until(41)
				w.assertHistory(want...)
			})
		})
	}
}

func TestARunThatHangsShowsAsMissedTimes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join("a", w.job("* * * * *", time.Hour, Job{}))
		w.until(250)
		w.assertHistory("60 a running", "120 a missed", "180 a missed")
	})
}

func TestOverlappingRunsAreBounded(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join("a", w.job("* * * * * ?", time.Hour, Job{Overlap: OverlapAllow}))
		w.until(200)
		equal(w, "the number of starts", len(w.started()), 100)
	})
}

func TestFailuresAreRecordedAndReported(t *testing.T) {
	inWorld(t, func(w *world) {
		job := w.job("0/10 * * * * ?", 0, Job{TimeLimit: 2 * time.Second})
		job.Do = func(ctx context.Context, run Run) error {
			switch run.Scheduled.Second() {
			case 10:
				return &CommandError{Cause: errors.New("exit 7"), ExitCode: 7}
			case 20:
				<-ctx.Done()
				return ctx.Err()
			case 30:
				panic("oops")
			case 40:
				runtime.Goexit()
			case 50:
				// Errors of some other term or scheduler say nothing of this run.
				return errors.Join(ErrInterrupted, baton.ErrTermLost)
			}
			return nil
		}
		reported := make(chan error, 10)
		job.OnFailure = func(_ context.Context, _ Run, err error) {
			reported <- err
			panic("no pager")
		}
		a := w.join("a", job)
		w.until(61)
		w.assertHistory("10 a failed", "20 a timed-out", "30 a failed", "40 a failed", "50 a failed", "60 a succeeded")
		equal(w, "the exit code", w.history()[0].ExitCode, 7)
		equal(w, "the reports", fmt.Sprint(len(reported), receive(w, reported), " ", receive(w, reported)), "5 exit 7 "+ErrTimeLimit.Error())
		equal(w, "the number of failed hooks", a.member.State().HookFailures, 5)
		w.assertMetric(a, "runs_total", 6)
	})
}

func TestTheHistoryIsBounded(t *testing.T) {
	for count, want := range map[int]int{1: 1005, 200: 105} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			inWorld(t, func(w *world) {
				jobs := []Job{w.job("* * * * * ?", 0, Job{})}
				for i := 1; i < count; i++ {
					jobs = append(jobs, w.job("@yearly", 0, Job{}))
					jobs[i].Name = fmt.Sprint("idle", i)
				}
				w.join("a", jobs...)
				w.until(1205.5)
				history := w.history()
				equal(w, "the number of entries", len(history), want)
				equal(w, "the oldest", history[0].Scheduled.Sub(w.began), time.Duration(1206-want)*time.Second)
				keys, _ := w.group().Space(spaceName).Keys(w.Context())
				equal(w, "the number of keys", len(keys), count+want/pageLength)
			})
		})
	}
}

func TestAFailureAtTheEndOfADrainIsStillReported(t *testing.T) {
	inWorld(t, func(w *world) {
		job, reported := w.job("* * * * *", 0, Job{TimeLimit: time.Second}), make(chan error, 1)
		job.Do = func(context.Context, Run) error { time.Sleep(12 * time.Second); return nil }
		job.OnFailure = func(ctx context.Context, run Run, _ error) {
			time.Sleep(50 * time.Second)
			reported <- errors.Join(ctx.Err(), run.Term.Check())
		}
		a := w.join("a", job)
		w.until(60.5)
		a.leave()
		equal(w, "what has cut the hook short", receive(w, reported), nil)
	})
}

func TestAMemberThatLacksAJobSparesItsHistoryForAWeek(t *testing.T) {
	inWorld(t, func(w *world) {
		other := w.job("@yearly", 0, Job{})
		other.Name = "other"
		a := w.join("a", w.job("* * * * * ?", 0, Job{}))
		w.until(50.5)
		a.leave()
		for day, want := range []int{50, 20} {
			w.until(51 + float64(day)*8*86400)
			w.join("b", other).leave()
			equal(w, "the number of entries", len(w.history()), want)
		}
	})
}
