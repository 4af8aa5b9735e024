//go:build linux

package zookeeper_test

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/zookeeper"
)

func record(events iter.Seq2[zookeeper.WatchEvent, error]) *journal {
	var lines journal
	go func() {
		for event, err := range events {
			if err != nil {
				lines.add(err.Error())
			} else {
				lines.add(strings.TrimSpace(fmt.Sprint(event.Kind, " ", event.Path)))
			}
		}
		lines.add("ended")
	}()
	return &lines
}

func TestWatchesReportEachChangeAndEachGap(t *testing.T) {
	s := newSite(t)
	c, relay := s.relayed(endless)
	writer := s.client()
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	// The first two share a path, for which the server keeps only one kind of watch.
	tree, node, child := record(c.WatchTree(ctx, "/t")), record(c.Watch(ctx, "/t")), record(c.Watch(ctx, "/t/a"))
	all := func(want ...string) {
		t.Helper()
		for _, watch := range []*journal{tree, node, child} {
			watch.await(t, want...)
		}
	}
	all("watching")
	s.awaitWatches("/t", "/t/a")
	s.create(writer, "/t/a/b", "")
	s.create(writer, "/t2", "")
	set := zookeeper.SetOp("/t/a", nil, zookeeper.AnyVersion)
	_, err := writer.Multi(s.ctx, set, set)
	s.must(err)
	s.must(writer.DeleteAll(s.ctx, "/t"))
	tree.await(t, "created /t", "created /t/a", "created /t/a/b", "changed /t/a", "changed /t/a", "deleted /t/a/b", "deleted /t/a", "deleted /t")
	node.await(t, "created /t", "children changed /t", "children changed /t", "deleted /t")
	child.await(t, "created /t/a", "children changed /t/a", "changed /t/a", "changed /t/a", "children changed /t/a", "deleted /t/a")

	relay.Reset()
	all("missed", "watching")
	s.create(writer, "/t/a", "")
	tree.await(t, "created /t", "created /t/a")
	node.await(t, "created /t", "children changed /t")
	child.await(t, "created /t/a")
	cancel()
	all("ended")
	s.awaitWatches()

	root := record(c.WatchTree(s.ctx, "/"))
	root.await(t, "watching")
	_, err = writer.Multi(s.ctx, zookeeper.SetOp("/", nil, zookeeper.AnyVersion), set)
	s.must(err)
	root.await(t, "changed /", "changed /t/a")
	s.must(c.Close())
	root.await(t, zookeeper.ErrClosed.Error(), "ended")
}

func TestASlowReaderOfAWatchIsToldOfTheGap(t *testing.T) {
	s := newSite(t)
	c := s.client()
	long := "/t/" + strings.Repeat("x", 100<<10)
	s.create(c, long, "")
	next, stop := iter.Pull2(c.WatchTree(s.ctx, "/t"))
	defer stop()
	kind := func() zookeeper.WatchEventKind {
		event, err, _ := next()
		s.must(err)
		return event.Kind
	}
	equal(t, "the first event", kind(), zookeeper.Watching)
	// An event comes before the reply to the write that caused it.
	for range 45 {
		_, err := c.Set(s.ctx, long, nil, zookeeper.AnyVersion)
		s.must(err)
	}
	for range 40 {
		equal(t, "an event within 4 MiB", kind(), zookeeper.NodeChanged)
	}
	equal(t, "what follows", fmt.Sprint(kind(), " ", kind()), "missed watching")
	s.must(c.Delete(s.ctx, long, zookeeper.AnyVersion))
	equal(t, "the next event", kind(), zookeeper.NodeDeleted)
	stop()
	s.awaitWatches()
}

func TestAWatchThatCannotBeSetSaysWhy(t *testing.T) {
	s := newSite(t)
	c, _ := s.through(testenv.NewOldRelay, endless)
	for path, want := range map[string]error{"/t": zookeeper.ErrUnsupported, "t": zookeeper.ErrBadPath} {
		count := 0
		for _, err := range c.Watch(s.ctx, path) {
			s.is(err, want)
			count++
		}
		equal(t, "the number of errors", count, 1)
	}
}
