//go:build linux && bench

package bench

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// shortLease is baton's in the comparison. The peers use the shortest that a stock server grants.
const shortLease = 500 * time.Millisecond

// contender is a library's member program. All of them log acts while they lead,
// log "joined" once in line, and resign at each line on stdin.
type contender struct {
	name    string
	address string
	command func(address, path, id, acts string, warmUp int) *exec.Cmd
}

func batonContender(t *testing.T, zookeeper string, lease time.Duration) contender {
	program := testenv.Build(t, "internal/testenv/libmember", "-tags=bench")
	return contender{"baton", zookeeper, func(address, path, id, acts string, _ int) *exec.Cmd {
		return cluster.Command(program, address+path, lease.String(), id, acts)
	}}
}

func curatorContender(t *testing.T, zookeeper string) contender {
	program, offset := testenv.Curator(t, "bench/peers/CuratorMember.java"), testenv.JavaClockOffset(t)
	return contender{"Curator", zookeeper, func(address, path, id, acts string, warmUp int) *exec.Cmd {
		return exec.Command("java", slices.Concat(program, []string{address, path, id, acts, offset, strconv.Itoa(warmUp)})...)
	}}
}

func kazooContender(zookeeper string) contender {
	return contender{"kazoo", zookeeper, func(address, path, id, acts string, _ int) *exec.Cmd {
		return exec.Command("/usr/bin/python3", "peers/kazoo_member.py", address, path, id, acts)
	}}
}

func etcdContender(t *testing.T) contender {
	address, peer := testenv.FreeAddress(t), "http://"+testenv.FreeAddress(t)
	testenv.Start(t, exec.Command("etcd", "--data-dir", t.TempDir(),
		"--listen-client-urls", "http://"+address, "--advertise-client-urls", "http://"+address,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))
	testenv.Wait(t, "etcd", func() bool {
		response, err := http.Get("http://" + address + "/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	program := testenv.Build(t, "bench/peers/etcd", "-tags=bench")
	return contender{"etcd", address, func(address, path, id, acts string, _ int) *exec.Cmd {
		return exec.Command(program, address, path, id, acts)
	}}
}

// stockZooKeeper is a server with none of the tests' JVM flags.
func stockZooKeeper(t *testing.T) *testenv.ZooKeeper {
	server := testenv.NewZooKeeper(t)
	server.JavaFlags = nil
	server.Start(t)
	server.Await(t)
	return server
}

func (c contender) isBaton() bool { return strings.HasPrefix(c.name, "baton") }

// contest is one contender's members on a path of their own, in order of arrival.
type contest struct {
	*testenv.Acts
	t       *testing.T
	members map[string]*testenv.Process
	stdin   map[string]io.Writer
	term    testenv.Term
}

// start starts a, b and so on, one at each address.
func (c contender) start(t *testing.T, warmUp int, addresses ...string) *contest {
	l := &contest{t: t, members: make(map[string]*testenv.Process), stdin: make(map[string]io.Writer)}
	if c.isBaton() {
		l.Acts = testenv.NewActs(t)
	} else {
		l.Acts = testenv.NewUnjudgedActs(t)
	}
	path := testenv.Chroot()
	for i, address := range addresses {
		id := string(rune('a' + i))
		cmd := c.command(address, path, id, l.Path, warmUp)
		var err error
		l.stdin[id], err = cmd.StdinPipe()
		testenv.Must(t, err)
		l.members[id] = testenv.Start(t, cmd)
		l.members[id].AwaitLog("joined")
		l.term = l.AwaitNext(testenv.Term{})
	}
	l.term = l.AwaitActAfter(clock.Now())
	return l
}

func (c contender) three(t *testing.T, warmUp int) *contest {
	return c.start(t, warmUp, c.address, c.address, c.address)
}

// resign returns the time from the leader's last act to its successor's first.
func (l *contest) resign() time.Duration {
	_, err := fmt.Fprintln(l.stdin[l.term.ID], "resign")
	testenv.Must(l.t, err)
	// Polling the log would compete with the members for the processor.
	time.Sleep(15 * time.Millisecond)
	last := l.term
	l.term = l.AwaitNext(last)
	return l.term.First - l.Refresh(last).Last
}
