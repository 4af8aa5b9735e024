package cron

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/store/memstore"
)

func (w *world) trigger() string {
	w.Helper()
	id, err := Trigger(w.Context(), w.group(), "job")
	w.must(err)
	return id
}

func (w *world) await(id string) Entry {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), time.Hour)
	defer cancel()
	entry, err := Await(ctx, w.group(), "job", id)
	w.must(err)
	return entry
}

func (w *world) summary() Summary {
	w.Helper()
	jobs, err := List(w.Context(), w.group())
	if w.must(err); len(jobs) == 0 || jobs[0].Name != "job" {
		w.Fatalf("the jobs are %+v", jobs)
	}
	return jobs[0]
}

func TestATriggerFollowsTheOverlapPolicy(t *testing.T) {
	for overlap, want := range map[Overlap]string{
		OverlapWait: "70 a succeeded manual", OverlapSkip: "63 a skipped manual", OverlapAllow: "63 a succeeded manual",
	} {
		t.Run(string(overlap), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.join("a", w.job("* * * * *", 10*time.Second, Job{Overlap: overlap}))
				w.until(62.5)
				id := w.trigger()
				equal(w, "the triggers that wait", w.summary().Triggers, 1)
				entry := w.await(id)
				equal(w, "the entry", entry.Trigger+" "+entry.Describe(), id+" "+strings.Fields(want)[2]+", manual")
				w.until(135)
				w.assertHistory("60 a succeeded", want, "120 a succeeded")
				equal(w, "the triggers that wait", w.summary().Triggers, 0)
			})
		})
	}
}

// The member dies before or after each of the writes that start a manual run.
func TestATriggerStartsOnceWhereverItsMemberDies(t *testing.T) {
	for _, test := range []struct {
		space   string
		landed  bool
		starts  int
		outcome string
	}{
		{spaceName, false, 1, "b succeeded"}, {spaceName, true, 1, "b succeeded"}, {triggerSpace, false, 1, "b succeeded"},
		// Nobody can tell a claim whose reply was lost from a run that started.
		{triggerSpace, true, 0, "a interrupted"},
		{requestSpace, false, 1, "a interrupted"}, {requestSpace, true, 1, "a interrupted"},
	} {
		t.Run(fmt.Sprint(test.space, " ", test.landed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				job := w.job("@yearly", time.Minute, Job{})
				w.intercept = func(connection *memstore.Client, space string, put func() error) error {
					if space == test.space && time.Since(w.began) > 5*time.Second {
						if test.landed {
							_ = put()
						}
						connection.Disconnect()
					}
					return put()
				}
				w.join("a", job)
				w.intercept = nil
				w.join("b", job)
				w.until(5.5)
				entry := w.await(w.trigger())
				w.until(300)
				equal(w, "the outcome", fmt.Sprint(entry.Member, " ", entry.Outcome), test.outcome)
				equal(w, "the number of starts", len(w.started()), test.starts)
				equal(w, "the number of entries", len(w.history()), 1)
				keys, _ := w.group().Space(requestSpace).Keys(w.Context())
				equal(w, "the requests that are left", len(keys), 0)
			})
		})
	}
}

func TestATriggerThatIsSentAgainStartsOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		job := w.job("@yearly", 0, Job{})
		a := w.join("a", job)
		w.join("b", job)
		trigger := newRequest("job", kindTrigger)
		for i := range 3 {
			w.must(trigger.store(w.Context(), w.group()))
			if w.until(float64(5 + 5*i)); i == 1 {
				a.leave()
			}
		}
		w.assertHistory("1 a succeeded manual")
		equal(w, "the triggers that wait", w.summary().Triggers, 0)
	})
}

func TestATriggerWaitsForAMemberAndAwaitFollowsItsRerun(t *testing.T) {
	inWorld(t, func(w *world) {
		job := w.job("@yearly", time.Minute, Job{Rerun: true})
		w.join("a", job).leave()
		w.until(10)
		id := w.trigger()
		w.until(1000)
		b := w.join("b", job)
		w.join("c", job)
		time.AfterFunc(time.Second, b.Disconnect)
		equal(w, "the entry", w.await(id).Describe(), "succeeded, attempt 2, manual")
		w.assertHistory("1000 b interrupted manual", "1000 c succeeded manual")
		equal(w, "the rerun's trigger", w.started()[1].Trigger, id)
	})
}

func TestATriggerThatALossOfDataBringsBackIsNotStartedAgain(t *testing.T) {
	for name, want := range map[string]Outcome{"the holder sees it": Succeeded, "a standby sees it": Unknown, "nobody sees it": Unknown} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				job := w.job("@yearly", 0, Job{})
				a, b := w.join("a", job), w.join("b", job)
				w.until(20.5)
				id := w.trigger()
				backup := w.server.Backup()
				w.until(45.5)
				switch name {
				case "the holder sees it":
					w.server.Crash(backup)
				case "a standby sees it":
					a.leave()
					w.until(50.5)
					b.Disconnect()
					w.server.Restore(backup)
					b.Reconnect()
				default:
					b.leave()
					a.leave()
					w.until(50.5)
					w.server.Crash(backup)
					w.join("c", job)
				}
				w.until(100)
				// The holder may lose its term before it has stored the outcome again.
				got := w.await(id).Outcome
				equal(w, "that the outcome "+string(got)+" is right", got == want || got == Unknown, true)
				equal(w, "the number of starts", len(w.started()), 1)
				equal(w, "the outcome of the next", w.await(w.trigger()).Outcome, Succeeded)
			})
		})
	}
}

func TestRandomFaultsAccountForEveryTriggerOnce(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.lease = 2 * time.Second
				job := w.job("0/7 * * * * ?", 300*time.Millisecond, Job{Overlap: []Overlap{OverlapWait, OverlapSkip, OverlapAllow}[seed%3]})
				for i, id := range []string{"a", "b", "c"} {
					// A term's writes take turns, so each member can have a source of its own.
					random := rand.New(rand.NewPCG(seed, uint64(i)))
					w.intercept = func(connection *memstore.Client, space string, put func() error) error {
						if strings.HasPrefix(space, spaceName) && time.Since(w.began) > time.Second && random.IntN(12) == 0 {
							if random.IntN(2) == 0 {
								_ = put()
							}
							connection.Disconnect()
							time.AfterFunc(time.Duration(random.IntN(5000))*time.Millisecond, connection.Reconnect)
						}
						return put()
					}
					w.join(id, job)
				}
				w.intercept = nil
				var ids []string
				for range 80 {
					ids = append(ids, w.trigger())
					time.Sleep(1700 * time.Millisecond)
				}
				outcomes := make(map[string]Outcome)
				for _, id := range ids {
					outcomes[id] = w.await(id).Outcome
				}
				starts, entries, members := make(map[string]int), make(map[string]int), make(map[string]bool)
				for _, run := range w.started() {
					starts[run.Trigger]++
				}
				for _, entry := range w.history() {
					entries[entry.Trigger]++
					members[entry.Member] = true
				}
				for id, outcome := range outcomes {
					once, never := starts[id] == 1, starts[id] == 0
					if entries[id] != 1 || !map[Outcome]bool{Succeeded: once, Skipped: never && job.Overlap == OverlapSkip, Interrupted: once || never}[outcome] {
						w.Errorf("the trigger %s is %s, with %d starts and %d entries", id, outcome, starts[id], entries[id])
					}
				}
				equal(w, "that the role has moved", len(members) > 1, true)
			})
		})
	}
}

func TestTriggersAreRefusedForAJobThatIsNotThereAndInFloods(t *testing.T) {
	inWorld(t, func(w *world) {
		job := w.job("@yearly", 0, Job{})
		a := w.join("a", job)
		for _, name := range []string{"jbo", "job~0", "a job"} {
			_, err := Trigger(w.Context(), w.group(), name)
			equal(w, "that it suggests the job for "+name, errors.Is(err, ErrNoJob) && strings.Contains(err.Error(), `mean "job"`), true)
		}
		w.must(a.Replace())
		w.until(1)
		_, err := Trigger(w.Context(), w.group(), "job")
		equal(w, "that a removed job is refused", errors.Is(err, ErrNoJob), true)
		w.must(a.Replace(job))
		w.until(2.5)
		for range maxWaiting {
			w.trigger()
		}
		_, err = Trigger(w.Context(), w.group(), "job")
		equal(w, "that one more is refused", strings.Contains(fmt.Sprint(err), "100 triggers"), true)
		w.until(10)
		equal(w, "the number of starts", len(w.started()), maxWaiting)
	})
}
