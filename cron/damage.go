package cron

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
)

// repairRecords rebuilds each damaged record from its pages. A job that is stored in
// a later format stays unreadable. Neither case affects the other jobs.
func (s *termRunner) repairRecords(ctx context.Context, found *stored, now time.Time) error {
	for job, damage := range found.unreadable {
		if errors.Is(damage, format.ErrUnknownFormat) {
			s.log.Error("a job does not run on this member", "job", job, "error", damage)
			continue
		}
		s.log.Error("a job's state was damaged, and is made anew; its times up to now may have run, and are not started",
			"job", job, "error", damage, "kept_as", damagedKey(job))
		r := recordOfPages(job, found.keys)
		pages, err := s.space.Get(ctx, r.pageKeys(job)...)
		if err != nil {
			return err
		}
		for _, entry := range r.entries(job, pages) {
			if entry.Trigger == "" {
				r.Mark = slices.MaxFunc([]time.Time{r.Mark, entry.Scheduled, entry.Until}, time.Time.Compare)
			}
		}
		if r.Mark.IsZero() {
			r.Mark = now.Truncate(time.Second)
		}
		// Nil data would delete the key.
		kept := baton.Value{Key: damagedKey(job), Data: append([]byte{}, found.data[job]...)}
		if err := s.space.Put(ctx, kept, baton.Value{Key: job, Data: format.Encode(r)}); err != nil {
			return err
		}
		found.records[job] = r
		delete(found.unreadable, job)
	}
	return nil
}

// recordOfPages returns a record with no mark, which refers to the job's pages that are among the keys.
func recordOfPages(job string, keys []string) *jobRecord {
	r := &jobRecord{Loss: unknownLoss}
	var numbers []int64
	for _, key := range keys {
		suffix, ofJob := strings.CutPrefix(key, job+"~")
		if number, err := strconv.ParseUint(suffix, 10, 62); ofJob && err == nil {
			numbers = append(numbers, int64(number))
		}
	}
	if len(numbers) > 0 {
		r.NextPage = slices.Max(numbers) + 1
		r.FirstPage = max(slices.Min(numbers), r.NextPage-maxPages)
	}
	return r
}
