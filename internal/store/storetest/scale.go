package storetest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

func batchOfSwaps(s *suite) {
	driver := s.Open()
	defer driver.Close()
	var swaps []store.Swap
	// The first round makes the records, and the second replaces them. A rival gets in before every third.
	for token := int64(1); token <= 2; token++ {
		swaps = swaps[:0]
		for i := range 9 {
			swap := store.Swap{Group: fmt.Sprint("g", 9-i), Epoch: fmt.Sprint("epoch", i), EndsPuts: true, Claim: new(held("p", token).Claim())}
			found, err := driver.Load(s.ctx, swap.Group, store.Query{Lease: 30 * time.Second})
			s.must(err)
			observer := s.clientOf(swap.Group)
			swap.From = found.Revision
			if epoch := observer.read().Revision.Epoch; epoch != "" {
				swap.From.Epoch, swap.Epoch = epoch, epoch
			}
			swap.Data = store.Bytes(format.Encode(format.StoredRecord{Epoch: swap.Epoch, Record: held("p", token)}))
			swap.History = format.Value{Key: fmt.Sprint("0", token), Data: format.Encode(format.HistoryEntry{Number: token, Token: token})}
			if swaps = append(swaps, swap); i%3 == 1 {
				observer.write(held("rival", token))
			}
			s.must(observer.store.Close())
		}
		results := driver.Swap(s.ctx, swaps)
		s.equal("the number of results", len(results), len(swaps))
		reader := s.client().store
		for i, result := range results {
			c := s.handleOn(reader, swaps[i].Group)
			history, err := c.History(s.ctx)
			s.must(err)
			if i%3 == 1 {
				s.fails("the swap that came second", result.Err, store.ErrConflict)
				s.equal("its record and history", []any{c.read().Record.Process, len(history)}, []any{"rival", 0})
				continue
			}
			s.must(result.Err)
			s.equal("the record and its version", []any{*c.read().Record, c.read().Revision.Version}, []any{held("p", token), result.Version})
			s.equal("the length of the history", len(history), int(token))
		}
	}
}

// concurrentGroups has two writers for each group, so that one batch may hold both.
func concurrentGroups(s *suite) {
	const groups, wins = 20, 4
	connection := s.client().store
	var running sync.WaitGroup
	for i := range 2 * groups {
		c := s.handleOn(connection, fmt.Sprint("g", i/2))
		running.Go(func() { c.countUp(wins) })
	}
	running.Wait()
	for i := range groups {
		s.equal("the count of wins", s.handleOn(connection, fmt.Sprint("g", i)).read().Record.Token, int64(2*wins))
	}
}

// longList has more members than a client lists afresh each time.
func longList(s *suite) {
	ours, theirs := s.client(), s.client()
	ours.write(held("p", 1))
	var want []format.Registration
	for i := range 40 {
		want = append(want, []*client{ours, theirs}[i%2].register(fmt.Sprint("p", i)))
	}
	s.equal("candidates", ours.candidates(), want)
	for i := range 4 {
		_, err := ours.Candidates(s.ctx, true)
		s.must(err)
		ours.notified(format.MembersChanged, func() { s.must([]*client{ours, theirs}[i%2].Unregister(s.ctx, want[0])) })
		want = append(want[1:], ours.register(fmt.Sprint("q", i)))
		s.equal("candidates after a hand-off", ours.candidates(), want)
	}
	want = append(want, theirs.register("last"))
	for {
		list, err := ours.Candidates(s.ctx, true)
		if s.must(err); slices.Equal(list, want) {
			return
		}
		ours.notified(format.MembersChanged, func() {})
	}
}
