package scheduler

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// mendHeads replaces each damaged head by one that is rebuilt from its pages, and returns
// the jobs of a later format, which are left alone. Either costs only its own job.
func (s *shift) mendHeads(ctx context.Context, found *stored, now time.Time) (later map[string]bool, err error) {
	later = make(map[string]bool)
	for job, damage := range found.unreadable {
		if errors.Is(damage, format.ErrUnknownFormat) {
			s.log.Error("a job does not run on this member", "job", job, "error", damage)
			later[job] = true
			continue
		}
		s.log.Error("a job's state was damaged, and is made anew; its times up to now may have run, and are not started",
			"job", job, "error", damage, "kept_as", damagedKey(job))
		h := headOfPages(job, found.keys)
		pages, err := s.values.Get(ctx, h.pageKeys(job)...)
		if err != nil {
			return nil, err
		}
		for _, entry := range h.entries(job, pages) {
			h.Mark = slices.MaxFunc([]time.Time{h.Mark, entry.Scheduled, entry.Until}, time.Time.Compare)
		}
		if h.Mark.IsZero() {
			h.Mark = now.Truncate(time.Second)
		}
		// Nil data would delete the key.
		kept := format.Value{Key: damagedKey(job), Data: append([]byte{}, found.data[job]...)}
		if err := s.values.Put(ctx, kept, format.Value{Key: job, Data: format.Encode(h)}); err != nil {
			return nil, err
		}
		found.heads[job] = h
	}
	return later, nil
}

// headOfPages returns a head with no mark, that has those of a job's pages that are among the keys.
func headOfPages(job string, keys []string) *head {
	h := &head{Loss: unknownLoss}
	var numbers []int64
	for _, key := range keys {
		suffix, ofJob := strings.CutPrefix(key, job+"~")
		if number, err := strconv.ParseUint(suffix, 10, 62); ofJob && err == nil {
			numbers = append(numbers, int64(number))
		}
	}
	if len(numbers) > 0 {
		h.NextPage = slices.Max(numbers) + 1
		h.FirstPage = max(slices.Min(numbers), h.NextPage-maxPages)
	}
	return h
}
