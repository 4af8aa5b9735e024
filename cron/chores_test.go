package cron

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/memstore"
)

func (w *world) disable(reason string) {
	w.Helper()
	_, err := Disable(w.Context(), w.group(), "job", reason)
	w.must(err)
}

func (w *world) enable() bool {
	w.Helper()
	wasDisabled, err := Enable(w.Context(), w.group(), "job")
	w.must(err)
	return wasDisabled
}

// stop returns the numbers of runs and of triggers.
func (w *world) stop() string {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	runs, triggers, err := Stop(ctx, w.group(), "job")
	w.must(err)
	return fmt.Sprint(runs, triggers)
}

// reporting gives a job an OnFailure that sends "SECOND OUTCOME", and then takes some time.
func (w *world) reporting(job Job, takes time.Duration) (Job, <-chan string) {
	reports := make(chan string, 1000)
	job.OnFailure = func(ctx context.Context, run Run, err error) {
		text := fmt.Sprint(run.Scheduled.Sub(w.began).Seconds(), " ", OutcomeOf(err))
		if missed, ok := errors.AsType[*MissedError](err); ok {
			text += fmt.Sprintf(" %d until %v", missed.Count, missed.Until.Sub(w.began).Seconds())
		}
		if command, ok := errors.AsType[*CommandError](err); ok {
			text += fmt.Sprint(" ", command.ExitCode)
		}
		reports <- strings.TrimSpace(text + " " + string(run.Output.Bytes()))
		select {
		case <-time.After(takes):
		case <-ctx.Done():
		}
	}
	return job, reports
}

func (w *world) assertReports(reports <-chan string, want ...string) {
	w.Helper()
	var got []string
	for len(reports) > 0 {
		got = append(got, <-reports)
	}
	equal(w, "what was reported", fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
}

func TestADisabledJobStaysSoThroughAFailoverAndAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		job, reports := w.reporting(w.job("0/10 * * * * ?", 0, Job{CatchUp: time.Hour}), 0)
		a, b := w.join("a", job), w.join("b", job)
		w.until(15.5)
		equal(w, "that it was disabled", w.enable(), false)
		w.disable("a new ledger")
		w.disable("")
		w.assertMetric(a, "disabled", 1)
		summary := w.summary()
		equal(w, "the reason", summary.Disabled.Reason, "a new ledger")
		equal(w, "that it says who, and has no next time", strings.Contains(summary.Disabled.By, "@") && summary.Next.IsZero(), true)
		a.Disconnect()
		w.until(55.5)
		equal(w, "a manual run", w.await(w.trigger()).Outcome, Succeeded)
		b.leave()
		w.until(1005)
		c := w.join("c", job)
		w.until(1015.5)
		equal(w, "the last outcome", w.summary().Last.Outcome, Succeeded)
		equal(w, "that it was disabled", w.enable(), true)
		w.until(1025)
		equal(w, "the number of starts", len(w.started()), 3)
		var outcomes []string
		for _, entry := range w.history() {
			outcomes = append(outcomes, fmt.Sprint(entry.Outcome, entry.Count, entry.Disabled))
		}
		equal(w, "the history", strings.Join(outcomes, ", "), "succeeded1 false, skipped4 true, succeeded1 false, skipped96 true, succeeded1 false")
		w.assertMetric(c, "disabled", 0)
		w.assertReports(reports)
	})
}

func TestTimesBetweenDisableAndEnableAreSkippedThoughNoMemberSawEither(t *testing.T) {
	inWorld(t, func(w *world) {
		job := w.job("0/10 * * * * ?", 0, Job{CatchUp: time.Hour})
		w.join("a", job).leave()
		w.until(15)
		w.disable("")
		w.until(35)
		w.enable()
		equal(w, "that it shows as enabled", w.summary().Disabled == nil, true)
		w.until(55)
		w.join("b", job)
		w.assertHistory("10 b missed", "20 b skipped 2 until 30", "40 b succeeded", "50 b succeeded")
	})
}

func TestNothingStartsOnceDisableHasReturned(t *testing.T) {
	inWorld(t, func(w *world) {
		w.join("a", w.job("* * * * * ?", 0, Job{}))
		for range 5 {
			time.Sleep(2300 * time.Millisecond)
			w.disable("")
			synctest.Wait()
			before := len(w.started())
			time.Sleep(3 * time.Second)
			equal(w, "the number of starts", len(w.started()), before)
			w.enable()
		}
		equal(w, "that it ran in between", len(w.started()) >= 10, true)
	})
}

func TestAMemberThatMayNotReadTheRequestsRunsTheJobsThatWereNotDisabled(t *testing.T) {
	inWorld(t, func(w *world) {
		job, other := w.job("0/10 * * * * ?", 0, Job{}), w.job("0/10 * * * * ?", 0, Job{})
		other.Name = "other"
		a := w.join("a", job, other)
		w.disable("")
		w.intercept = func(_ *memstore.Client, space string, call func() error) error {
			if strings.HasSuffix(space, requestSpace) {
				return store.ErrRefused
			}
			return call()
		}
		w.join("b", job, other)
		w.intercept = nil
		a.leave()
		w.until(25)
		w.assertHistory("10 b skipped 2 until 20", "10 b succeeded", "20 b succeeded")
		equal(w, "the number of errors", w.logged("refuses a space"), 1)
	})
}

func TestStopEndsTheRunAndWithdrawsTriggers(t *testing.T) {
	inWorld(t, func(w *world) {
		job, reports := w.reporting(w.job("* * * * *", 50*time.Second, Job{Rerun: true}), 0)
		w.join("a", job)
		equal(w, "what is stopped of an idle job", w.stop(), "0 0")
		w.until(65.5)
		id := w.trigger()
		equal(w, "what is stopped", w.stop(), "1 1")
		w.assertHistory("60 a stopped", "66 a stopped manual")
		equal(w, "the trigger's attempt", w.await(id).Attempt, 0)
		w.until(175)
		w.assertHistory("60 a stopped", "66 a stopped manual", "120 a succeeded")
		w.assertReports(reports)
	})
}

func TestStopEndsADrain(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.join("a", w.job("1 0 * * *", time.Hour, Job{}))
		w.until(61)
		a.leave()
		w.until(62.5)
		w.stop()
		w.assertHistory("60 a stopped")
		equal(w, "that the term is over", a.member.Term() == nil, true)
	})
}

func TestARunThatIsStoppedOrDisabledDuringAFailoverIsNotRerun(t *testing.T) {
	for name, act := range map[string]func(*world){"stop": func(w *world) { w.stop() }, "disable": func(w *world) { w.disable("") }} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				job := w.job("1 0 * * *", time.Hour, Job{Rerun: true})
				a := w.join("a", job)
				w.join("b", job)
				w.until(61)
				a.Disconnect()
				act(w)
				w.until(200)
				w.assertHistory("60 a interrupted")
			})
		})
	}
}

func TestListShowsWhatAJobIsDoing(t *testing.T) {
	inWorld(t, func(w *world) {
		jobs, err := List(w.Context(), w.group())
		equal(w, "the list of a new group", fmt.Sprint(jobs, err), "[] <nil>")
		a := w.join("a", w.job("0/10 * * * * ?", 5*time.Second, Job{Label: "bill (crontab:3)"}))
		equal(w, "that it has no last outcome", w.summary().Last == nil, true)
		// The last ten entries have just left the record for a page.
		w.until(111)
		s := w.summary()
		equal(w, "the job", fmt.Sprint(s.Label, s.Schedule, s.Zone), "bill (crontab:3)0/10 * * * * ?UTC")
		equal(w, "the next time", s.Next.Sub(w.began), 120*time.Second)
		equal(w, "the last time", s.Last.Scheduled.Sub(w.began), 100*time.Second)
		equal(w, "the runs", fmt.Sprint(len(s.Recent), len(s.Running), s.Running[0].Label), "10 1bill (crontab:3)")
		a.Disconnect()
		w.until(130)
		s = w.summary()
		equal(w, "the runs after the term", fmt.Sprint(len(s.Running), s.Last.Outcome), "0interrupted")
		w.overwrite("job", "{")
		equal(w, "that damage is shown", strings.Contains(w.summary().Unreadable, "unreadable"), true)
	})
}
