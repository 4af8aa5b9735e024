package cron

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/cronexpr"
)

func TestTimesInAGapRunLateOrAreMissed(t *testing.T) {
	for catchUp, want := range map[time.Duration][]string{
		0:             {"30 b missed", "60 b missed", "90 b succeeded", "120 b succeeded"},
		time.Hour:     {"30 b succeeded", "60 b succeeded", "90 b succeeded", "120 b succeeded"},
		time.Second:   {"30 b missed", "60 b missed", "90 b missed", "120 b succeeded"},
		CatchUpLatest: {"30 b missed", "60 b missed", "90 b missed", "120 b succeeded"},
		CatchUpOff:    {"30 b missed", "60 b missed", "90 b missed", "120 b missed"},
	} {
		t.Run(catchUp.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				job := w.job("0/30 * * * * ?", time.Second, Job{CatchUp: catchUp})
				a := w.join("a", job)
				w.until(29.9)
				a.Disconnect()
				w.until(125)
				b := w.join("b", job)
				w.until(152)
				w.assertHistory(append(want, "150 b succeeded")...)
				missed := strings.Count(strings.Join(want, ""), "missed")
				equal(w, "the number of starts", len(w.started()), 5-missed)
				w.assertMetric(b, "missed_total", float64(missed))
				w.assertMetric(b, "last_success_timestamp_seconds", float64(w.began.Unix()+151))
			})
		})
	}
}

func TestAnOutageAtTwoDoesNotLoseTheNight(t *testing.T) {
	inWorld(t, func(w *world) {
		w.lease = time.Hour
		job := w.job("0 2 * * *", time.Second, Job{})
		w.join("a", job).leave()
		w.until(5 * 3600)
		w.join("b", job)
		w.until(5*3600 + 2)
		w.assertHistory("7200 b succeeded")
	})
}

func TestALongGapIsOneEntry(t *testing.T) {
	inWorld(t, func(w *world) {
		job := w.job("* * * * * ?", 0, Job{CatchUp: CatchUpLatest})
		w.join("a", job).leave()
		w.until(400 * 86400)
		w.join("b", job)
		w.assertHistory("1 b missed 34559999 until 3.4559999e+07", "3.456e+07 b succeeded")
	})
}

func TestASuccessorWhoseClockIsBehindRepeatsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		job := w.job("0/30 * * * * ?", 0, Job{})
		a := w.join("a", job)
		w.offset = -5 * time.Second
		w.join("b", job)
		w.until(31)
		a.leave()
		w.until(66)
		w.assertHistory("30 a succeeded", "60 b succeeded")
		equal(w, "the number of starts", len(w.started()), 2)
		equal(w, "the number of alarms", w.logged("in the future"), 0)
	})
}

func TestAnInterruptedRunIsStoppedReportedAndRerunOnlyIfAsked(t *testing.T) {
	for rerun, want := range map[bool][]string{false: {"60 a interrupted"}, true: {"60 a interrupted", "60 b succeeded"}} {
		t.Run(fmt.Sprint(rerun), func(t *testing.T) {
			inWorld(t, func(w *world) {
				job := w.job("1 0 * * *", time.Minute, Job{Rerun: rerun})
				do, failures := job.Do, make(chan error, 5)
				var running atomic.Int32
				job.Do = func(ctx context.Context, run Run) error {
					equal(w, "the number of runs at once", running.Add(1), 1)
					defer running.Add(-1)
					defer func() { equal(w, "the term at the run's end", run.Term.Check(), nil) }()
					return do(ctx, run)
				}
				job.OnFailure = func(_ context.Context, _ Run, err error) { failures <- err }
				a := w.join("a", job)
				w.join("b", job)
				w.until(61)
				w.assertHistory("60 a running")
				a.Disconnect()
				w.until(200)
				w.assertHistory(want...)
				equal(w, "the failure", receive(w, failures), ErrInterrupted)
				equal(w, "the number of further failures", len(failures), 0)
				equal(w, "the last attempt", w.started()[len(want)-1].Attempt, len(want))
			})
		})
	}
}

func TestRerunsEndAndAnOrphanedRunShowsAsInterrupted(t *testing.T) {
	inWorld(t, func(w *world) {
		job := w.job("1 0 * * *", time.Hour, Job{Rerun: true})
		for i, id := range []string{"a", "b", "c", "d"} {
			h := w.join(id, job)
			w.until(float64(100 * (i + 1)))
			h.Disconnect()
			if i == 0 {
				w.until(120)
				w.assertHistory("60 a interrupted")
			}
		}
		w.assertHistory("60 a interrupted", "60 b interrupted", "60 c interrupted")
	})
}

func TestAHandoverLetsRunsFinishWithinTheStopTimeout(t *testing.T) {
	for takes, want := range map[time.Duration]string{9 * time.Second: "60 a succeeded", time.Minute: "60 a interrupted"} {
		t.Run(want, func(t *testing.T) {
			inWorld(t, func(w *world) {
				job := w.job("1 0 * * *", takes, Job{})
				a, b := w.join("a", job), w.join("b", job)
				w.until(61)
				w.server.DeleteMarker("g")
				w.until(68.9)
				equal(w, "that a is still active", a.member.Term() != nil, true)
				w.until(71.1)
				equal(w, "that b is active", b.member.Term() != nil, true)
				w.assertHistory(want)
				equal(w, "the duration", *w.history()[0].DurationMillis, min(takes, 11*time.Second).Milliseconds())
			})
		})
	}
}

func TestAJobThatIgnoresItsContextKeepsTheTermOnlyForTheGrace(t *testing.T) {
	inWorld(t, func(w *world) {
		w.lease = time.Second
		job := w.job("1 0 * * *", 0, Job{})
		job.OnFailure = nil
		lasted := make(chan time.Duration, 1)
		job.Do = func(ctx context.Context, run Run) error {
			<-ctx.Done()
			stopped := time.Now()
			<-run.Term.Done()
			lasted <- time.Since(stopped)
			return nil
		}
		a := w.join("a", job)
		w.until(61)
		a.leave()
		w.until(200)
		equal(w, "the whole seconds that the term went on", receive(w, lasted).Truncate(time.Second), grace)
	})
}

func TestADrainEndsWhenTheLeaseIsInDanger(t *testing.T) {
	inWorld(t, func(w *world) {
		w.lease = time.Second
		job := w.job("1 0 * * *", 0, Job{})
		valid := make(chan error, 1)
		job.Do = func(ctx context.Context, run Run) error {
			<-ctx.Done()
			valid <- run.Term.Check()
			return ctx.Err()
		}
		a := w.join("a", job)
		w.until(61)
		a.leave()
		w.until(63)
		a.Disconnect()
		equal(w, "the term when the run is stopped", receive(w, valid), nil)
	})
}

func TestARestoredBackupStartsNothingAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		job := w.job("0/10 * * * * ?", 0, Job{})
		w.join("a", job)
		w.join("b", job)
		w.until(15)
		backup := w.server.Backup()
		w.until(45)
		w.server.Restore(backup)
		// The first term after the loss ends before it has stored anything.
		w.idleTerms.Store(1)
		w.until(95)
		equal(w, "that a term was idle", w.idleTerms.Load() < 0, true)
		w.assertNoneTwice()
		history := w.history()
		equal(w, "the outcome of a forgotten run", history[1].Outcome, Unknown)
		equal(w, "the last outcome", history[8].Outcome, Succeeded)
	})
}

func TestDailyJobsRunOnceOverBothClockChanges(t *testing.T) {
	for eve, want := range map[string]string{
		"2027-03-14T05:00:10Z": "early 01:30 EST, late 03:00 EDT, ",
		"2027-11-07T04:00:10Z": "early 01:30 EDT, late 02:30 EST, ",
	} {
		t.Run(eve, func(t *testing.T) {
			inWorld(t, func(w *world) {
				midnight, err := time.Parse(time.RFC3339, eve)
				w.must(err)
				w.offset, w.lease = time.Until(midnight), 20*time.Second
				var jobs []Job
				for name, expression := range map[string]string{"early": "30 1 * * *", "late": "30 2 * * *", "often": "0/30 * * * * ?"} {
					job := w.job("CRON_TZ=America/New_York "+expression, 0, Job{})
					job.Name = name
					jobs = append(jobs, job)
				}
				a := w.join("a", jobs...)
				w.join("b", jobs...)
				// In November, that is a minute before the second 01:30.
				w.until(2*3600 + 29*60)
				a.Disconnect()
				w.until(4 * 3600)
				daily, often := "", 0
				for _, run := range w.started() {
					if run.Job == "often" {
						often++
					} else {
						daily += run.Job + run.Scheduled.Format(" 15:04 MST, ")
					}
				}
				equal(w, "the daily runs", daily, want)
				equal(w, "the number of frequent runs", often, 4*120)
				w.assertNoneTwice()
			})
		})
	}
}

func TestAClockThatStepsAheadAndBack(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.join("a", w.job("0/10 * * * * ?", 0, Job{}))
		w.until(15.5)
		a.offset.Store(int64(2 * time.Hour))
		w.until(25.5)
		want := []string{"10 a succeeded", "20 a missed 719 until 7200", "7210 a succeeded", "7220 a succeeded"}
		w.assertHistory(want...)
		a.offset.Store(0)
		w.until(100)
		w.assertHistory(want...)
		equal(w, "the number of alarms", w.logged("in the future"), 1)
		w.assertMetric(a, "mark_ahead_seconds", 7120)
		jobs, err := Jobs(w.Context(), w.group())
		equal(w, "that an observer sees it", err == nil && jobs[0].Ahead, true)

		reset, err := Reset(w.Context(), w.group(), "")
		w.must(err)
		equal(w, "the jobs that were reset", fmt.Sprint(reset), "[job]")
		w.until(7235)
		w.assertMetric(a, "mark_ahead_seconds", 0)
		w.assertNoneTwice()
		equal(w, "the number of starts", len(w.started()), 1+(7230-100)/10)
		reset, err = Reset(w.Context(), w.group(), "")
		equal(w, "a needless reset", fmt.Sprint(reset, err), "[] <nil>")
	})
}

func TestHostsInDifferentZonesAgreeAndSaySo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.lease = time.Hour
		job := w.job("0 2 * * *", 0, Job{})
		job.Zone = ""
		joinIn := func(id, zone string) *host {
			var err error
			w.zone, err = cronexpr.LoadZone(zone)
			w.must(err)
			return w.join(id, job)
		}
		a, b := joinIn("a", "Europe/Paris"), joinIn("b", "Europe/London")
		w.assertMetric(a, "differing_members", 1)
		equal(w, "the number of reports", w.logged("has other jobs"), 2)
		w.until(3700)
		a.leave()
		w.until(3 * 3600)
		w.assertHistory("3600 a succeeded")
		w.assertMetric(b, "differing_members", 0)
		equal(w, "the number of warnings", w.logged("zone=Europe/Paris host_zone=Europe/London"), 1)
	})
}

func TestJobsThatChangeOrGo(t *testing.T) {
	inWorld(t, func(w *world) {
		other := w.job("@yearly", 0, Job{})
		other.Name = "other"
		activeFor := func(id string, from, to float64, job Job) {
			w.until(from)
			h := w.join(id, job)
			w.until(to)
			h.leave()
		}
		activeFor("a", 0, 65, w.job("* * * * *", 0, Job{}))
		// The new schedule owes nothing for 90, but the old one owed 120.
		activeFor("b", 125, 155, w.job("0/30 * * * * ?", 0, Job{}))
		activeFor("c", 160, 185, other)
		activeFor("d", 190, 215, w.job("0,30 * * * * ?", 0, Job{}))
		w.assertHistory("60 a succeeded", "120 b succeeded", "150 b succeeded", "180 d missed", "210 d succeeded")
		activeFor("e", 245, 246, w.job("@daily", 0, Job{}))
		equal(w, "the old schedule's last time", w.history()[5].Outcome, Missed)
		activeFor("e", 250, 251, other)
		activeFor("f", 91*86400, 91*86400+1, other)
		_, err := History(w.Context(), w.group(), "job")
		equal(w, "that the job is forgotten", errors.Is(err, ErrNoJob), true)
	})
}

func TestRandomFaultsAccountForEveryTimeOnce(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				w.lease = 2 * time.Second
				job := w.job("* * * * * ?", time.Duration(random.IntN(2500))*time.Millisecond, Job{
					Overlap: []Overlap{OverlapWait, OverlapSkip, OverlapAllow}[seed%3], CatchUp: []time.Duration{0, CatchUpOff}[seed%2], Rerun: seed%4 > 1,
				})
				var hosts []*host
				for _, id := range []string{"a", "b", "c"} {
					hosts = append(hosts, w.join(id, job))
					w.offset = time.Duration(random.IntN(8000)-4000) * time.Millisecond
				}
				for range 100 {
					h := hosts[random.IntN(3)]
					if random.IntN(3) == 0 {
						w.server.DeleteMarker("g")
					} else {
						h.Disconnect()
					}
					time.Sleep(time.Duration(random.IntN(5000)) * time.Millisecond)
					h.Reconnect()
				}
				w.assertNoneTwice()
				next := w.began.Add(time.Second)
				for _, entry := range w.history() {
					if entry.Attempt < 2 {
						equal(w, "the next time", entry.Scheduled.Unix(), next.Unix())
						next = entry.Scheduled.Add(time.Duration(max(entry.Count, 1)) * time.Second)
					}
				}
				equal(w, "that the job has kept up", time.Since(next) < 70*time.Second, true)
			})
		})
	}
}
