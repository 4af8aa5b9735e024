package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

func (c *client) put(process string, token int64, values ...format.Value) error {
	return c.Put(c.s.ctx, format.StateSpace, format.Fence{Process: process, Token: token}, values)
}

func (c *client) get(key string) string {
	c.s.Helper()
	found, err := c.Get(c.s.ctx, format.StateSpace, []string{key})
	c.s.must(err)
	return string(found[key])
}

func (c *client) keys(space format.Space) []string {
	c.s.Helper()
	keys, err := c.Keys(c.s.ctx, space)
	c.s.must(err)
	slices.Sort(keys)
	return append([]string{}, keys...)
}

func value(key, data string) format.Value { return format.Value{Key: key, Data: []byte(data)} }

func values(s *suite) {
	a, b := s.client(), s.client()
	a.write(held("p", 1))
	s.equal("the first keys", b.keys(format.StateSpace), []string{})
	s.must(a.put("p", 1, value("key", "1"), value("Key", "2\n"), value("k.json~1", "3"), format.Value{Key: "absent"}))
	s.must(a.put("p", 1, value("key", "4"), format.Value{Key: "k.json~1"}, value("new", "5")))
	s.equal("the keys", b.keys(format.StateSpace), []string{"Key", "key", "new"})
	s.equal("the values", []string{b.get("Key"), b.get("key"), b.get("k.json~1")}, []string{"2\n", "4", ""})
	s.equal("another space's keys", b.keys(format.CronSpace), []string{})
	s.must(a.Put(s.ctx, format.FenceSpace, format.Fence{}, []format.Value{value("key", "6")}))
	s.equal("the fence space's keys", b.keys(format.FenceSpace), []string{"key"})
	s.equal("a key that two spaces have", b.get("key"), "4")
	s.equal("another group's keys", s.clientOf("other").keys(format.StateSpace), []string{})

	// Together these are more than ZooKeeper takes in one packet.
	var many []format.Value
	for i := range 30 {
		many = append(many, format.Value{Key: fmt.Sprint("big", i), Data: bytes.Repeat([]byte{'x'}, 90<<10)})
	}
	s.must(a.put("p", 1, many...))
	s.equal("the last big value's length", len(b.get("big29")), 90<<10)
}

func fencedValues(s *suite) {
	a, b := s.client(), s.client()
	refused := func(when string) {
		s.Helper()
		s.fails("a write "+when, a.put("p", 1, value("key", "late")), store.ErrFenced)
		s.fails("a deletion "+when, a.put("p", 1, format.Value{Key: "key"}), store.ErrFenced)
	}
	refused("with no record")
	a.write(held("p", 1))
	s.fails("another process's write", b.put("q", 1, value("key", "0")), store.ErrFenced)
	a.write(held("p", 1).Renew(time.Now()))
	s.must(a.put("p", 1, value("key", "1")))
	a.write(held("p", 1).Release(time.Now(), true, ""))
	refused("after the release")
	a.write(held("p", 2))
	refused("in the same process's next term")
	b.write(held("q", 3))
	refused("after a takeover")
	s.DeleteRecord(groupName)
	refused("after the record's loss")
	s.equal("the value", b.get("key"), "1")
	s.must(b.put("", 0, value("key", "an operator's")))
	s.equal("the value", a.get("key"), "an operator's")
}

func racingValues(s *suite) {
	a, b := s.client(), s.client()
	for token := int64(1); token < 60; token += 2 {
		b.write(held("p", token))
		wrote, ended := make(chan struct{}, 1), make(chan error, 1)
		go func() {
			for i := 0; ; i++ {
				if err := a.put("p", token, value("key", fmt.Sprint(token, ":", i))); err != nil {
					ended <- err
					return
				}
				select {
				case wrote <- struct{}{}:
				default:
				}
			}
		}()
		for range 2 {
			b.write(b.read().Record.Renew(time.Now()))
			select {
			case <-wrote:
			case err := <-ended:
				s.Fatalf("a renewal stopped the writer: %v", err)
			}
		}
		b.write(held("q", token+1))
		atTakeover := b.get("key")
		if err := <-ended; !errors.Is(err, store.ErrFenced) {
			s.Fatalf("the writer ended with %v", err)
		}
		s.equal("the value once the old holder has stopped", b.get("key"), atTakeover)
	}
}
