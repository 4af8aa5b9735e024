//go:build linux && interop

package zookeeper_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/zookeeper"
)

// curator starts a Java program that shares the path /shared.
func (s site) curator(class string, args ...string) peer {
	cmd := exec.Command("java", slices.Concat([]string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"},
		testenv.Curator(s, "internal/testenv/curator/"+class+".java"), []string{s.server.Address, s.chroot + "/shared"}, args)...)
	orders, err := cmd.StdinPipe()
	s.must(err)
	return peer{testenv.Start(s, cmd), orders}
}

func (s site) curatorLocks() peer {
	return s.curator("CuratorLocks", strconv.Itoa(maxLeases), testenv.JavaClockOffset(s))
}

func (p peer) tell(words ...any) { _, _ = fmt.Fprintln(p.orders, words...) }

// ask returns the line that answers an order.
func (p peer) ask(t *testing.T, order string) (answer string) {
	t.Helper()
	before := len(p.Stdout())
	p.tell(order)
	testenv.Wait(t, "the answer to "+order, func() (whole bool) {
		answer, whole = strings.CutSuffix(p.Stdout()[before:], "\n")
		return whole
	})
	return answer
}

func TestInteropReadersAndWritersWaitForTheOtherSide(t *testing.T) {
	s := newSite(t)
	c, java := s.client(), s.curatorLocks()
	equal(t, "Java's reader", java.ask(t, "take a read"), "a holds")
	reader := s.take(c, "try read")
	s.refused(c, "write")
	equal(t, "Java's reader", java.ask(t, "release a"), "a released")
	equal(t, "a reader beside Go's", java.ask(t, "try b read"), "b got it")
	equal(t, "a writer beside Go's reader", java.ask(t, "try c write"), "c gave up")

	java.tell("take d write")
	s.awaitChildren(c, "/shared", 2)
	s.refused(c, "read")
	s.must(reader.Release(s.ctx))
	java.await(t, "d holds")
	s.refused(c, "read")
	s.refused(c, "write")
	next := s.queue(s.ctx, c, "write")
	equal(t, "Java's writer", java.ask(t, "release d"), "d released")
	writer := s.held(next)
	equal(t, "a reader beside Go's writer", java.ask(t, "try e read"), "e gave up")
	equal(t, "a writer beside Go's", java.ask(t, "try f write"), "f gave up")
	java.tell("take g read")
	s.awaitChildren(c, "/shared", 2)
	s.must(writer.Release(s.ctx))
	java.await(t, "g holds")
	_, err := c.Mutex("/shared").Lock(s.ctx)
	equal(t, "that a mutex is refused", strings.Contains(fmt.Sprint(err), "of a read-write lock"), true)
}

func TestInteropLeasesCountOnBothSides(t *testing.T) {
	s := newSite(t)
	c, java := s.client(), s.curatorLocks()
	equal(t, "Java's lease", java.ask(t, "take a lease"), "a holds")
	ours := s.take(c, "lease")
	s.refused(c, "lease")
	equal(t, "a third lease", java.ask(t, "try b lease"), "b gave up")

	// Java waits with a node among the leases, and Go behind it at the mutex. Then the other way round.
	java.tell("take c lease")
	s.awaitChildren(c, "/shared/leases", 3)
	next := s.queue(s.ctx, c, "lease")
	s.awaitChildren(c, "/shared/locks", 2)
	s.must(ours.Release(s.ctx))
	java.await(t, "c holds")
	s.awaitChildren(c, "/shared/leases", 3)
	java.tell("take d lease")
	s.awaitChildren(c, "/shared/locks", 2)
	equal(t, "Go's waiters that hold", len(next), 0)
	java.tell("release a")
	ours = s.held(next)
	s.awaitChildren(c, "/shared/leases", 3)
	equal(t, "that Java has a third lease", strings.Contains(java.Stdout(), "d holds"), false)
	s.must(ours.Release(s.ctx))
	java.await(t, "d holds")
}

func TestInteropSharedHoldsKeepTheirLimitsThroughLostSessions(t *testing.T) {
	t.Parallel()
	for name, kinds := range contests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c, steady, java := s.contest(), s.client(), s.curatorLocks()
			shaky, relay := s.relayed(brief)
			for i, kind := range kinds {
				c.churn(steady, kind, uint64(2*i))
				c.churn(shaky, kind, uint64(2*i+1))
				java.tell("churn", i, strings.TrimPrefix(kind, "try "))
			}
			javaHolds := func() int { return strings.Count(java.Stdout(), "held ") }
			// A holder that is cut off acts for as long as it may. Its client's other users lose their session as they wait.
			for _, kind := range kinds[:2] {
				for range 5 {
					before := javaHolds()
					testenv.Wait(t, "more of Java's holds", func() bool { return javaHolds() > before+5 })
					c.awaitMore(10)
					relay.Reset()
				}
				hold := s.take(shaky, kind)
				relay.BlackHole()
				c.use(kind, hold, endless)
				testenv.Wait(t, "the session to expire", func() bool { return s.data(steady, hold.Path()) == "no node" })
				c.awaitMore(20)
				relay.Heal()
				s.must(hold.Release(s.ctx))
			}
			s.must(s.take(shaky, kinds[1]).Release(s.ctx))
			c.stop()
			for i := range kinds {
				java.tell("release", i)
				java.await(t, fmt.Sprint(i, " released"))
			}
			ours := len(c.spans)
			for line := range strings.Lines(java.Stdout()) {
				var held span
				if _, err := fmt.Sscanf(line, "held %s %d %d", &held.kind, &held.from, &held.to); err == nil {
					c.spans = append(c.spans, held)
				}
			}
			t.Logf("%d holds in Go, and %d in Java", ours, len(c.spans)-ours)
			equal(t, "the holds that were read from Java", len(c.spans)-ours, javaHolds())
			c.judge(steady)
		})
	}
}

func TestInteropGoFindsCuratorsInstances(t *testing.T) {
	s := newSite(t)
	d, java := s.client().Discovery("/shared"), s.curator("CuratorDiscovery")
	views := s.watchPorts(d, "java")
	views.await(t, "[]")
	for _, step := range [][2]string{
		{"register a DYNAMIC 80 true", "[a:80]"},
		{"register b STATIC 81 false", "[a:80 b:81]"},
		{"update a DYNAMIC 82 true", "[a:82 b:81]"},
		{"register c PERMANENT 83 true", "[a:82 b:81 c:83]"},
		{"register d DYNAMIC_SEQUENTIAL 84 true", "[a:82 b:81 c:83 d:84]"},
	} {
		equal(t, step[0], java.ask(t, step[0]), "done")
		views.await(t, step[1])
	}
	instances, err := d.Instances(s.ctx, "java")
	s.must(err)
	const same = ` 0 {"@class":"CuratorDiscovery$Details","metadata":{"zone":"zürich"}} 1700000000123 `
	equal(t, "the instances", describeInstances(instances), strings.Join([]string{
		"java a 127.0.0.1 82" + same + "DYNAMIC true http://127.0.0.1:82/{a}",
		"java b 127.0.0.1 81" + same + "STATIC false http://127.0.0.1:81/{b}",
		"java c 127.0.0.1 83" + same + "PERMANENT true http://127.0.0.1:83/{c}",
		"java d 127.0.0.1 84" + same + "DYNAMIC_SEQUENTIAL true http://127.0.0.1:84/{d}",
	}, "\n"))

	// What Go has read, it writes back in Java's very bytes.
	c := s.client()
	_, err = c.Discovery("/copy").Register(s.ctx, instances[0])
	s.must(err)
	equal(t, "the copy", s.data(c, "/copy/java/a"), s.data(c, "/shared/java/a"))
	java.tell("unregister a DYNAMIC 82 true")
	views.await(t, "[b:81 c:83 d:84]")
}

func TestInteropCuratorFindsGosInstances(t *testing.T) {
	s := newSite(t)
	java := s.curator("CuratorDiscovery")
	equal(t, "the instances at first", java.ask(t, "query go"), "[]")
	c, relay := s.relayed(brief)
	d, at := c.Discovery("/shared"), time.UnixMilli(1_700_000_000_123)
	full := zookeeper.Instance{
		Name: "go", ID: "a", Address: "127.0.0.1", Port: 80, SSLPort: 443, Registered: at, Type: "DYNAMIC",
		Payload: json.RawMessage(`{"metadata":{"zone":"<zürich>"},"@class":"CuratorDiscovery$Details"}`),
		URISpec: "{scheme}://{ address }:{ssl-port}/{name}/{id}/{port}/{service-type}/{registration-time-utc}/{[}{other}{]}",
	}
	a, err := d.Register(s.ctx, full)
	s.must(err)
	for id, payload := range map[string]string{"b": "", "c": `"text"`, "d": `{"zone":1}`} {
		_, err := d.Register(s.ctx, zookeeper.Instance{Name: "go", ID: id, Address: "127.0.0.1", Registered: at, Payload: []byte(payload), Disabled: id != "b"})
		s.must(err)
	}
	equal(t, "the names", java.ask(t, "names"), "[go]")
	equal(t, "the instances", java.ask(t, "query go"), "["+strings.Join([]string{
		"go a 127.0.0.1 80 443 Details{zone=<zürich>} 1700000000123 DYNAMIC true " + full.URI(),
		"go b 127.0.0.1 null null null 1700000000123 DYNAMIC true ",
		"go c 127.0.0.1 null null text 1700000000123 DYNAMIC false ",
		"go d 127.0.0.1 null null {zone=1} 1700000000123 DYNAMIC false ",
	}, ", ")+"]")
	provides := func(want string) { testenv.Wait(t, want, func() bool { return java.ask(t, "provide") == want }) }
	provides("[a:80, b:null]")
	full.Port = 81
	s.must(a.Update(s.ctx, full))
	provides("[a:81, b:null]")
	relay.BlackHole()
	provides("[]")
	relay.Heal()
	provides("[a:81, b:null]")
	s.must(errors.Join(a.Close(s.ctx), a.Close(s.ctx)))
	provides("[b:null]")
}
