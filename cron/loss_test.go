package cron

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
)

func TestATimeThatMayHaveRunIsNotStartedThoughNobodySawTheLoss(t *testing.T) {
	for _, back := range []float64{7284, 20 * 3600} {
		t.Run(fmt.Sprint("a member is back at ", back), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.lease = time.Minute
				job := w.job("0 2 * * *", time.Second, Job{})
				w.until(7090)
				a := w.join("a", job)
				w.until(7100)
				backup := w.server.Backup()
				w.until(7210)
				a.leave()
				w.until(7283)
				w.server.Crash(backup)
				w.until(back)
				b := w.join("b", job)
				w.until(back + 100)
				w.assertNoneTwice()
				w.assertHistory("7200 b unknown")
				w.assertMetric(b, "missed_total", 1)
			})
		})
	}
}

func TestATimeAfterTheLossStillRunsLate(t *testing.T) {
	inWorld(t, func(w *world) {
		w.lease = time.Minute
		job := w.job("0 2 * * *", time.Second, Job{})
		w.join("a", job).leave()
		w.until(7100)
		w.server.Crash(w.server.Backup())
		w.until(9000)
		w.join("b", job)
		w.until(9002)
		w.assertHistory("7200 b succeeded")
	})
}

// The record is whole, so the holder keeps its term and nobody records a loss.
func TestASuccessorDoesNotRepeatAClaimThatAloneWasLost(t *testing.T) {
	inWorld(t, func(w *world) {
		w.lease = 10 * time.Minute
		job := w.job("1 0 * * *", time.Second, Job{})
		a := w.join("a", job)
		w.join("b", job)
		w.until(59)
		backup := w.server.Backup()
		w.until(62)
		w.server.Crash(backup)
		w.until(1000)
		a.leave()
		w.until(1010)
		w.assertNoneTwice()
		w.assertHistory("60 b unknown")
	})
}

// overwrite puts data in the place of a job's record, and returns a way to read a key.
func (w *world) overwrite(job, data string) (read func(key string) string) {
	values := w.group().Space(spaceName)
	w.must(values.Put(w.Context(), baton.Value{Key: job, Data: []byte(data)}))
	return func(key string) string {
		found, err := values.Get(w.Context(), key)
		w.must(err)
		return string(found[key])
	}
}

func TestADamagedJobIsMadeAnewAndRepeatsNothing(t *testing.T) {
	for _, damage := range []string{"", `{"version":1,"mark":`, `{"version":1}`} {
		t.Run(damage, func(t *testing.T) {
			inWorld(t, func(w *world) {
				job := w.job("0/10 * * * * ?", 0, Job{})
				a := w.join("a", job)
				w.until(125)
				a.leave()
				w.until(126)
				w.overwrite("gone", damage)
				read := w.overwrite("job", damage)
				b := w.join("b", job)
				w.until(135)
				equal(w, "the number of failures of the work", len(b.failed), 0)
				var want []string
				for i := range 10 {
					want = append(want, fmt.Sprint(10+10*i, " a succeeded"))
				}
				w.assertHistory(append(want, "110 b unknown", "120 b unknown", "130 b succeeded")...)
				w.assertNoneTwice()
				equal(w, "what is kept", read(damagedKey("job")), damage)
				equal(w, "the number of reports", w.logged("state was damaged"), 2)
			})
		})
	}
}

func TestAJobOfAnUnknownFormatIsLeftAloneAndTheOthersRun(t *testing.T) {
	inWorld(t, func(w *world) {
		const future = `{"version":2}`
		read := w.overwrite("job", future)
		job, other := w.job("* * * * * ?", 0, Job{}), w.job("0/10 * * * * ?", 0, Job{})
		other.Name = "other"
		w.join("a", job, other)
		w.until(35)
		entries, err := History(w.Context(), w.group(), "other")
		w.must(err)
		equal(w, "that only the other job has run", len(entries) > 0 && len(entries) == len(w.started()), true)
		equal(w, "the value", read("job"), future)
		equal(w, "the number of reports", w.logged("use the baton release that wrote it"), 1)
		_, err = History(w.Context(), w.group(), "job")
		equal(w, "that its history is refused", errors.Is(err, format.ErrUnreadable), true)
	})
}
