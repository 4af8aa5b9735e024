//go:build linux

package zookeeper_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/zookeeper"
)

func TestNodesAndVersions(t *testing.T) {
	s := newSite(t)
	c, ctx := s.client(), s.ctx
	_, err := c.Create(ctx, "/a/b", nil, zookeeper.CreateOptions{})
	s.is(err, zookeeper.ErrNoNode)
	_, err = c.Create(ctx, "/a", []byte("one"), zookeeper.CreateOptions{})
	s.must(err)
	equal(t, "the node below the chroot", strings.HasPrefix(s.server.Admin(t).Tree(s.chroot)[s.chroot+"/a"], "one"), true)
	_, err = c.Create(ctx, "/a", nil, zookeeper.CreateOptions{})
	s.is(err, zookeeper.ErrNodeExists)
	stat, err := c.Set(ctx, "/a", []byte("two"), 0)
	equal(t, "the set", fmt.Sprint(stat.Version, stat.Size, err), "1 3 <nil>")
	_, err = c.Set(ctx, "/a", nil, 0)
	s.is(err, zookeeper.ErrBadVersion)
	s.is(c.Delete(ctx, "/a", 0), zookeeper.ErrBadVersion)

	other := s.client()
	for i, node := range []struct {
		path, want string
		mode       zookeeper.Mode
	}{{"/a/n-", "/a/n-0000000000", zookeeper.Sequential}, {"/a/", "/a/0000000001", zookeeper.EphemeralSequential}, {"/a/e", "/a/e", zookeeper.Ephemeral}} {
		made, err := other.Create(ctx, node.path, nil, zookeeper.CreateOptions{Mode: node.mode})
		s.must(err)
		stat, exists, err := c.Exists(ctx, made)
		equal(t, "the new node", fmt.Sprint(made, exists, stat.Owner != 0, err), fmt.Sprint(node.want, true, i > 0, nil))
	}
	s.must(other.Close())
	_, err = other.Get(ctx, "/a")
	s.is(err, zookeeper.ErrClosed)
	equal(t, "the child that outlasts the session", s.awaitChildren(c, "/a", 1)[0], "n-0000000000")
	s.is(c.Delete(ctx, "/a", 1), zookeeper.ErrNotEmpty)

	for i := range 600 {
		s.create(c, fmt.Sprintf("/a/%d/%d", i%300, i), "")
	}
	s.must(errors.Join(c.DeleteAll(ctx, "/a"), c.DeleteAll(ctx, "/a")))
	s.awaitChildren(c, "/", 0)
}

func TestMultiIsAtomic(t *testing.T) {
	s := newSite(t)
	c := s.client()
	s.create(c, "/a", "old")
	ops := []zookeeper.Op{zookeeper.SetOp("/a", []byte("new"), 0), zookeeper.CreateOp("/a/n", nil, zookeeper.Sequential), zookeeper.CheckOp("/a", 7)}
	_, err := c.Multi(s.ctx, ops...)
	s.is(err, zookeeper.ErrBadVersion)
	refusal, _ := errors.AsType[*zookeeper.OpError](err)
	equal(t, "the refused step and the data", fmt.Sprint(refusal.Index, s.data(c, "/a")), "2old")
	results, err := c.Multi(s.ctx, ops[:2]...)
	s.must(err)
	equal(t, "the results", fmt.Sprint(results[0].Stat.Version, results[1].Path), "1/a/n0000000000")
	results, err = c.Multi(s.ctx, zookeeper.CreateOp("/c", nil, zookeeper.Container), zookeeper.CreateOp("/c/n", nil, zookeeper.Persistent))
	s.must(err)
	s.must(c.Delete(s.ctx, results[1].Path, zookeeper.AnyVersion))
	testenv.Wait(t, "the container to be reaped", func() bool {
		_, exists, err := c.Exists(s.ctx, results[0].Path)
		return err == nil && !exists
	})
}

func TestNodesWithATTLAreDeleted(t *testing.T) {
	s := newSite(t)
	c := s.client()
	_, err := c.Create(s.ctx, "/t/kept", nil, zookeeper.CreateOptions{Parents: true, TTL: time.Hour})
	s.must(err)
	made, err := c.Create(s.ctx, "/t/n", nil, zookeeper.CreateOptions{Mode: zookeeper.Sequential, TTL: time.Millisecond})
	equal(t, "the create", fmt.Sprint(made, err), "/t/n0000000001<nil>")
	_, err = c.Create(s.ctx, "/t/p", nil, zookeeper.CreateOptions{Protected: true, TTL: time.Millisecond})
	s.must(err)
	results, err := c.Multi(s.ctx,
		zookeeper.CreateOp("/t/m", nil, zookeeper.Sequential).WithTTL(time.Millisecond),
		zookeeper.CreateOp("/t/too", nil, zookeeper.Persistent).WithTTL(time.Hour))
	s.must(err)
	equal(t, "the path", results[0].Path, "/t/m0000000003")
	equal(t, "what is left", strings.Join(s.awaitChildren(c, "/t", 2), " "), "kept too")

	for _, options := range []zookeeper.CreateOptions{
		{Mode: zookeeper.Ephemeral, TTL: time.Hour}, {Mode: zookeeper.Container, TTL: time.Hour},
		{TTL: -time.Hour}, {TTL: 60}, {TTL: 35 * 365 * 24 * time.Hour},
	} {
		_, err := c.Create(s.ctx, "/t/bad", nil, options)
		equal(t, fmt.Sprintf("that %q is about the TTL", err), strings.Contains(fmt.Sprint(err), "a TTL"), true)
	}
	_, err = c.Multi(s.ctx, zookeeper.SetOp("/t", nil, zookeeper.AnyVersion).WithTTL(time.Hour))
	equal(t, "that a set takes no TTL", strings.Contains(fmt.Sprint(err), "only a create"), true)
}

func TestAHardQuotaHasItsOwnError(t *testing.T) {
	s := newSite(t)
	c, admin := s.client(), s.server.Admin(t)
	s.create(c, "/q", "")
	quota := "/zookeeper/quota" + s.chroot + "/q"
	admin.Put(quota+"/zookeeper_limits", "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2")
	_, err := admin.Create(quota+"/zookeeper_stats", []byte("count=0,bytes=0"), 0, testenv.WorldACL(testenv.PermAll))
	s.must(err)
	s.create(c, "/q/fits", "")
	_, err = c.Create(s.ctx, "/q/over", nil, zookeeper.CreateOptions{})
	s.is(err, zookeeper.ErrQuota)
}

func TestACLs(t *testing.T) {
	s := newSite(t)
	stranger, owner := s.client(), s.client(zookeeper.WithCredentials("app", "secret"))
	s.create(stranger, "/open", "")
	s.create(owner, "/private", "data")
	_, err := stranger.Get(s.ctx, "/private")
	s.is(err, zookeeper.ErrDenied)
	acl, version, err := owner.ACL(s.ctx, "/private")
	s.must(err)
	equal(t, "the default ACL", acl[0], zookeeper.Digest(zookeeper.PermAll, "app", "secret"))
	acl = append(acl, zookeeper.Anyone(zookeeper.PermRead))
	s.is(owner.SetACL(s.ctx, "/private", acl, version+1), zookeeper.ErrBadVersion)
	s.must(owner.SetACL(s.ctx, "/private", acl, version))
	_, err = owner.Create(s.ctx, "/shown", []byte("too"), zookeeper.CreateOptions{ACL: acl})
	s.must(err)
	equal(t, "what a stranger reads", s.data(stranger, "/private")+s.data(stranger, "/shown"), "datatoo")
	_, err = stranger.Set(s.ctx, "/shown", nil, zookeeper.AnyVersion)
	s.is(err, zookeeper.ErrDenied)
}

func TestBadRequestsAreNotSent(t *testing.T) {
	s := newSite(t)
	c := s.client()
	for _, path := range []string{"", "a", "/a/", "/a//b", "/../escape", "/a/.", "/a\n", "/😀", "/\xff"} {
		_, err := c.Create(s.ctx, path, nil, zookeeper.CreateOptions{Parents: true})
		s.is(err, zookeeper.ErrBadPath)
		_, err = c.Get(s.ctx, path)
		s.is(err, zookeeper.ErrBadPath)
		_, err = c.Mutex(path).Lock(s.ctx)
		s.is(err, zookeeper.ErrBadPath)
	}
	s.is(c.DeleteAll(s.ctx, "/"), zookeeper.ErrBadPath)
	s.create(c, "/large", strings.Repeat("x", 1<<20-1300))
	half := zookeeper.SetOp("/large", make([]byte, 1<<19), zookeeper.AnyVersion)
	_, err := c.Multi(s.ctx, half, half)
	s.is(err, zookeeper.ErrTooLarge)
	_, err = c.Create(s.ctx, "/larger", make([]byte, 1<<20), zookeeper.CreateOptions{Mode: zookeeper.Container})
	s.is(err, zookeeper.ErrTooLarge)
	equal(t, "the state", c.State(), zookeeper.Connected)
	_, err = zookeeper.Open("file:///tmp")
	equal(t, "that another store is refused", strings.Contains(fmt.Sprint(err), "only on ZooKeeper"), true)
}

func TestAWriteWhoseReplyIsLostIsAppliedOnce(t *testing.T) {
	s := newSite(t)
	c, relay := s.relayed(2 * brief)
	s.create(c, "/q", "")
	relay.LoseReply("/q/plain-")
	_, err := c.Create(s.ctx, "/q/plain-", nil, zookeeper.CreateOptions{Mode: zookeeper.Sequential})
	s.is(err, zookeeper.ErrOutcomeUnknown)

	relay.LoseReply("-safe-")
	made, err := c.Create(s.ctx, "/q/safe-", nil, zookeeper.CreateOptions{Mode: zookeeper.EphemeralSequential, Protected: true})
	s.must(err)
	equal(t, "that "+made+" has Curator's form", regexp.MustCompile(`^/q/_c_[-0-9a-f]{36}-safe-0000000001$`).MatchString(made), true)
	s.awaitChildren(c, "/q", 2)

	counter := c.Counter("/count")
	_, err = counter.Add(s.ctx, 1)
	s.must(err)
	relay.LoseReply("/count")
	_, err = counter.Add(s.ctx, 1)
	s.is(err, zookeeper.ErrOutcomeUnknown)
	value, err := counter.Get(s.ctx)
	equal(t, "the counter", fmt.Sprint(value, err), "2 <nil>")
}

func TestAProtectedCreateThatCannotBeSettledSaysSo(t *testing.T) {
	s := newSite(t)
	c, relay := s.relayed(endless)
	_, err := c.Create(s.ctx, "/blind", nil, zookeeper.CreateOptions{ACL: []zookeeper.ACL{zookeeper.Anyone(zookeeper.PermCreate)}})
	s.must(err)
	relay.LoseReply("/blind/")
	_, err = c.Create(s.ctx, "/blind/n", nil, zookeeper.CreateOptions{Protected: true})
	s.is(err, zookeeper.ErrOutcomeUnknown)

	relay.BlackHole()
	waiting, cancel := context.WithTimeout(s.ctx, 200*time.Millisecond)
	defer cancel()
	_, err = c.Create(waiting, "/n", nil, zookeeper.CreateOptions{Protected: true})
	s.is(err, zookeeper.ErrOutcomeUnknown)
}

func TestCallsOutlastAnOutageAndStatesReportIt(t *testing.T) {
	s := newSite(t)
	c, relay := s.relayed(brief)
	s.create(c, "/a", "data")
	s.awaitState(c, zookeeper.Connected)
	var states journal
	go func() {
		for state := range c.States(s.ctx) {
			states.add(string(state))
		}
	}()
	states.await(t, "connected")
	relay.Reset()
	states.await(t, "suspended", "reconnected")

	relay.BlackHole()
	var read journal
	go func() { read.add(s.data(c, "/a")) }()
	states.await(t, "suspended", "lost")
	done, cancel := context.WithCancel(s.ctx)
	cancel()
	err := c.Delete(done, "/a", zookeeper.AnyVersion)
	equal(t, "that an unsent write is not in doubt", errors.Is(err, context.Canceled) && !errors.Is(err, zookeeper.ErrOutcomeUnknown), true)
	relay.Heal()
	states.await(t, "reconnected")
	read.await(t, "data")
}

func TestContainersAreReapedAndMadeAgain(t *testing.T) {
	s := newSite(t)
	c, admin := s.client(), s.server.Admin(t)
	hold, err := c.Mutex("/locks/a/b").Lock(s.ctx)
	s.must(errors.Join(err, hold.Release(s.ctx)))
	testenv.Wait(t, "the reaper", func() bool { return s.data(c, "/locks") == "no node" })

	// This reaper strikes between every two calls that it can.
	reaping, stop := context.WithCancel(s.ctx)
	defer stop()
	reaped := make(chan int)
	go func() {
		count := 0
		for i := 0; reaping.Err() == nil; i++ {
			if admin.Delete(s.chroot+[]string{"/locks/a/b", "/locks/a", "/locks"}[i%3], -1) == nil {
				count++
			}
		}
		reaped <- count
	}()
	for range 100 {
		hold, err := c.Mutex("/locks/a/b").Lock(s.ctx)
		s.must(err)
		s.must(hold.Release(s.ctx))
	}
	stop()
	equal(t, "that parents were reaped", testenv.Receive(t, "the reaper", reaped) > 10, true)
}
