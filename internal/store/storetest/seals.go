package storetest

import (
	"fmt"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
)

func (c *client) slot() group.Slot {
	c.s.Helper()
	slot, err := c.ReadSlot(c.s.ctx)
	c.s.must(err)
	return slot
}

func (c *client) folders() []string {
	c.s.Helper()
	contents, err := c.Contents(c.s.ctx)
	c.s.must(err)
	return append([]string{}, slices.Sorted(slices.Values(contents.Folders))...)
}

func seal(s *suite) {
	a, b := s.client(), s.client()
	record := held("p", 1)
	a.write(record)
	before, sealed := a.read(), format.Seal{Move: "m", To: "elsewhere", Copied: true, Record: new(record.Carried())}
	s.must(b.Seal(s.ctx, b.slot().Revision, sealed))
	s.equal("the seal", *b.slot().Seal, sealed)
	s.fails("a renewal", a.trySwap(before, record.Renew(someTime)), store.ErrConflict)
	s.fails("the holder's write", a.put("p", 1, value("key", "1")), format.ErrMoved)
	s.fails("another move's write", b.PutSealed(s.ctx, "m", format.StateSpace, []format.Value{value("key", "1")}), group.ErrSealChanged)
	_, err := a.Read(s.ctx, false)
	s.fails("a read", err, format.ErrMoved)

	s.DeleteRecord(groupName)
	_, err = a.Read(s.ctx, false)
	s.fails("a read once the seal is lost", err, format.ErrMoved)

	s.must(b.Seal(s.ctx, b.slot().Revision, format.Seal{Move: "n", From: "elsewhere"}))
	s.must(b.PutSealed(s.ctx, "n", store.HistoryFolder, []format.Value{value("01", "entry")}))
	s.must(b.Unseal(s.ctx, b.slot().Revision, record.Carried()))
	s.equal("the record that has come back", *a.read().Record, record.Carried())
	s.equal("its history", a.keys(store.HistoryFolder), []string{"01"})
}

func removal(s *suite) {
	// The neighbours' names are the nearest in a store's order of keys.
	a, neighbours := s.client(), []*client{s.clientOf(groupName + "-"), s.clientOf(groupName + "0"), s.clientOf(groupName + "A")}
	var many []format.Value
	for i := range 300 {
		many = append(many, value(fmt.Sprint("key", i), "1"))
	}
	for _, c := range append(neighbours, a) {
		c.write(held("p", 1))
		s.must(c.put("p", 1, many[0]))
	}
	s.must(a.Put(s.ctx, "space-Own.1", format.Fence{}, many))
	s.must(a.Put(s.ctx, store.HistoryFolder, format.Fence{}, many[:1]))
	all, outdated := []string{"history", "space-Own.1", "state"}, a.slot().Revision
	s.equal("the folders", a.folders(), all)

	s.must(a.Seal(s.ctx, outdated, format.Seal{}))
	s.fails("a removal from an old revision", a.Remove(s.ctx, outdated, false), store.ErrConflict)
	s.equal("the folders after that", a.folders(), all)
	s.equal("the number of values after that", len(a.keys("space-Own.1")), len(many))

	s.must(a.Remove(s.ctx, a.slot().Revision, true))
	s.equal("the folders beside a seal that is kept", a.folders(), []string{})
	s.equal("that seal", a.slot().Seal, &format.Seal{})

	s.must(a.Remove(s.ctx, a.slot().Revision, false))
	gone := a.read()
	s.equal("that there is no sign of the group", gone.Record == nil && !gone.Remnant, true)
	names, err := a.store.Groups(s.ctx)
	s.must(err)
	s.equal("the groups", names, []string{groupName + "-", groupName + "0", groupName + "A"})
	for _, c := range neighbours {
		s.equal("a neighbour's value", c.get("key0"), "1")
	}
	a.write(held("q", 2))
}
