package cron

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
)

func failing(job Job) Job {
	job.Do = func(_ context.Context, run Run) error {
		fmt.Fprint(run.Output, "the disk is full")
		return &CommandError{Cause: errors.New("exit 7"), ExitCode: 7}
	}
	return job
}

func TestAFailureIsReportedAgainIfItsMemberDiesDuringTheCall(t *testing.T) {
	for keep, want := range map[int]string{0: "60 failed 7", 4: "60 failed 7 full"} {
		t.Run(fmt.Sprint(keep), func(t *testing.T) {
			inWorld(t, func(w *world) {
				job, reports := w.reporting(failing(w.job("1 0 * * *", 0, Job{KeepOutput: keep})), 30*time.Second)
				a, b := w.join("a", job), w.join("b", job)
				w.join("c", job)
				w.until(61)
				w.assertReports(reports, "60 failed 7 the disk is full")
				a.Disconnect()
				w.until(200)
				w.assertReports(reports, want)
				b.Disconnect()
				w.until(300)
				w.assertReports(reports)
				w.assertHistory("60 a failed")
			})
		})
	}
}

func TestACallThatNeverFinishesIsGivenUp(t *testing.T) {
	inWorld(t, func(w *world) {
		job, calls := failing(w.job("1 0 * * *", 0, Job{})), make(chan struct{}, 100)
		job.OnFailure = func(ctx context.Context, _ Run, _ error) { calls <- struct{}{}; ReportLater(ctx) }
		for i := range 10 {
			h := w.join("a", job)
			w.until(float64(100 * (i + 1)))
			h.leave()
			w.until(float64(100*(i+1) + 1))
		}
		equal(w, "the number of calls", len(calls), 1+maxReportTerms)
		equal(w, "the number of errors", w.logged("giving up"), 1)
	})
}

func TestMissedTimesShareACall(t *testing.T) {
	inWorld(t, func(w *world) {
		job, reports := w.reporting(w.job("0/10 * * * * ?", time.Hour, Job{CatchUp: CatchUpLatest}), 35*time.Second)
		w.join("a", job).leave()
		w.until(45)
		w.join("b", job)
		w.assertReports(reports, "10 missed 3 until 30")
		// The run for 40 hangs, and later times are missed while the first call is under way.
		w.until(85)
		w.assertReports(reports, "50 missed 3 until 70")
	})
}

func TestASlowOnFailureDoesNotSwellTheRecord(t *testing.T) {
	inWorld(t, func(w *world) {
		job, reports := w.reporting(failing(w.job("* * * * * ?", 0, Job{CatchUp: time.Hour})), time.Minute)
		w.join("a", job).leave()
		w.until(500.5)
		w.join("b", job)
		record, err := readRecord(w.Context(), w.group(), "job")
		w.must(err)
		equal(w, "the number of calls", len(reports), 500)
		equal(w, "the number that are stored", len(record.Owed), maxOwed)
	})
}
