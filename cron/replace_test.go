package cron

import (
	"testing"
	"time"
)

func TestReplaceKeepsTheTermAndItsRuns(t *testing.T) {
	inWorld(t, func(w *world) {
		a := w.join("a", w.job("* * * * *", 30*time.Second, Job{}))
		token := a.member.Term().Token()
		w.until(65)
		equal(w, "that a bad job is refused", a.Replace(w.job("61 * * * *", 0, Job{})) != nil, true)
		w.must(a.Replace(w.job("20,40 * * * * ?", time.Second, Job{Overlap: OverlapSkip})))
		w.until(125)
		w.assertHistory("60 a succeeded", "80 a skipped", "100 a succeeded")
		equal(w, "the first run's duration", *w.history()[0].DurationMillis, 30_000)
		equal(w, "the token", a.member.Term().Token(), token)
	})
}

func TestTheRunOfARemovedJobGoesOnAndIsNotDoubledIfItComesBack(t *testing.T) {
	inWorld(t, func(w *world) {
		job := w.job("* * * * *", 150*time.Second, Job{})
		a := w.join("a", job)
		w.until(65)
		w.must(a.Replace())
		w.until(125)
		equal(w, "that it is listed as removed", w.summary().Removed, true)
		w.must(a.Replace(job))
		w.until(215)
		w.assertHistory("60 a succeeded", "120 a missed", "180 a running")
		equal(w, "the second run's start", w.history()[2].Started.Sub(w.began), 210*time.Second)
		w.must(a.Replace())
		w.until(220)
		equal(w, "what is stopped", w.stop(), "1 0")
		jobs, err := List(w.Context(), w.group())
		w.must(err)
		equal(w, "the number of jobs", len(jobs), 0)
		w.until(245)
		w.must(a.Replace(job))
		w.until(305)
		w.assertHistory("60 a succeeded", "120 a missed", "180 a stopped", "240 a missed", "300 a running")
	})
}

func TestAStandbyTakesOverWithItsNewJobsAndMembersCompareThose(t *testing.T) {
	inWorld(t, func(w *world) {
		old, job := w.job("@yearly", 0, Job{}), w.job("0/10 * * * * ?", 0, Job{})
		a, b := w.join("a", old), w.join("b", old)
		w.until(2)
		w.must(b.Replace(job))
		w.until(5)
		w.assertMetric(a, "differing_members", 1)
		w.assertMetric(b, "differing_members", 1)
		equal(w, "the number of reports", w.logged("has other jobs"), 2)
		w.must(a.Replace(job))
		w.until(15)
		w.assertMetric(a, "differing_members", 0)
		w.assertMetric(b, "differing_members", 0)
		a.leave()
		w.until(25)
		w.assertHistory("10 a succeeded", "20 b succeeded")
	})
}

func TestAMemberThatHasForgottenItsJobsIsNotCompared(t *testing.T) {
	inWorld(t, func(w *world) {
		a, b := w.join("a", w.job("@yearly", 0, Job{})), w.join("b", w.job("@daily", 0, Job{}))
		w.must(b.Forget())
		w.until(5)
		w.assertMetric(a, "differing_members", 0)
		w.assertMetric(b, "differing_members", 0)
		w.must(b.Replace(w.job("@daily", 0, Job{})))
		w.until(10)
		w.assertMetric(a, "differing_members", 1)
		w.assertMetric(b, "differing_members", 1)
	})
}
