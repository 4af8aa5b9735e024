package cron

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/memstore"
)

// talkative writes "SECOND starts" and, after a time, "ends". Its run at 20 fails.
func (w *world) talkative(schedule string, takes time.Duration, job Job) Job {
	job = w.job(schedule, takes, job)
	wait := job.Do
	job.Do = func(ctx context.Context, run Run) error {
		second := run.Scheduled.Sub(w.began).Seconds()
		fmt.Fprint(run.Output, second, " starts")
		_ = wait(ctx, run)
		if fmt.Fprint(run.Output, ", ends"); second == 20 {
			return errors.New("no")
		}
		return nil
	}
	return job
}

func (w *world) assertLogs(options LogsOptions, want string) {
	w.Helper()
	output, err := Logs(w.Context(), w.group(), "job", options)
	got := fmt.Sprintf("%s %d %s", output.Run.Outcome, output.Omitted, output.Data)
	if errors.Is(err, ErrNoOutput) {
		got = "none"
	} else {
		w.must(err)
	}
	equal(w, "the output", got, want)
}

func (w *world) assertNoOutputStored() {
	w.Helper()
	keys, err := w.group().Space(outputSpace).Keys(w.Context())
	equal(w, "the stored output", fmt.Sprint(keys, err), "[] <nil>")
}

func TestLogsHaveTheLatestRunAndTheLatestFailure(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.join("a", w.talkative("0/10 * * * * ?", 0, Job{KeepOutput: 100}))
		w.assertLogs(LogsOptions{}, "none")
		w.until(15)
		w.assertLogs(LogsOptions{Failed: true}, "none")
		w.must(a.Replace(w.talkative("0/10 * * * * ?", 0, Job{KeepOutput: 12})))
		w.until(35)
		w.assertLogs(LogsOptions{}, "succeeded 3 starts, ends")
		w.assertLogs(LogsOptions{Failed: true}, "failed 3 starts, ends")
	})
}

func TestLogsShowARunThatHangsAndOutliveItsHost(t *testing.T) {
	inWorld(t, func(w *world) {
		job, reports := w.reporting(w.talkative("* * * * *", 30*time.Second, Job{KeepOutput: 100}), 0)
		a := w.join("a", job)
		w.until(67)
		w.assertLogs(LogsOptions{}, "running 0 60 starts")
		a.Disconnect()
		w.until(100)
		w.assertLogs(LogsOptions{Failed: true}, "interrupted 0 60 starts")
		w.join("b", job)
		w.until(155)
		w.assertLogs(LogsOptions{}, "succeeded 0 120 starts, ends")
		w.assertLogs(LogsOptions{Failed: true}, "interrupted 0 60 starts")
		w.assertReports(reports, "60 interrupted 60 starts")
	})
}

func TestOutputIsStoredOnlyWhileAJobAsksForThat(t *testing.T) {
	inWorld(t, func(w *world) {
		secretive, _ := w.reporting(w.talkative("0/10 * * * * ?", 8*time.Second, Job{}), 0)
		a := w.join("a", secretive)
		w.until(29)
		w.assertNoOutputStored()
		for i, jobs := range [][]Job{{secretive}, nil} {
			w.must(a.Replace(w.talkative("0/10 * * * * ?", 8*time.Second, Job{KeepOutput: 100})))
			w.until(float64(41 + 30*i))
			w.assertLogs(LogsOptions{}, fmt.Sprintf("succeeded 0 %d starts, ends", 30+30*i))
			w.must(a.Replace(jobs...))
			w.until(float64(59 + 30*i))
			w.assertNoOutputStored()
		}
	})
}

func TestJobsRunOnAStoreThatRefusesTheirOutput(t *testing.T) {
	inWorld(t, func(w *world) {
		w.intercept = func(_ *memstore.Client, space string, put func() error) error {
			if space == outputSpace {
				return store.ErrRefused
			}
			return put()
		}
		w.join("a", w.talkative("0/10 * * * * ?", 0, Job{KeepOutput: 100}))
		w.until(25)
		w.assertHistory("10 a succeeded", "20 a failed")
		equal(w, "the number of errors", w.logged("refuses a space"), 1)
	})
}

func TestTheOutputOfAllJobsIsBounded(t *testing.T) {
	jobs := make([]Job, 65)
	for i := range jobs {
		jobs[i] = Job{Name: fmt.Sprint(i), Schedule: "@daily", KeepOutput: MaxKeepOutput, Do: func(context.Context, Run) error { return nil }}
	}
	if _, err := parseJobs(jobs[:64]); err != nil {
		t.Error(err)
	}
	if _, err := parseJobs(jobs); !strings.Contains(fmt.Sprint(err), "keep less") {
		t.Errorf("too much output gave %v", err)
	}
}

func TestATailHoldsTheLastBytes(t *testing.T) {
	random, tail := rand.NewChaCha8([32]byte{}), new(Tail)
	var all []byte
	for _, size := range []int{0, 1, leastTail - 2, 1, 1, leastTail - 1, 5, 3 * leastTail, 70, leastTail} {
		chunk := make([]byte, size)
		_, _ = random.Read(chunk)
		_, _ = tail.Write(chunk)
		if all = append(all, chunk...); !bytes.Equal(tail.Bytes(), all[max(len(all)-leastTail, 0):]) || len(tail.data) >= 2*leastTail {
			t.Fatalf("after %d bytes it holds %d, or other ones", len(all), len(tail.data))
		}
	}
}
