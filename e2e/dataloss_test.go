//go:build linux

package e2e

import (
	"bytes"
	"encoding/binary"
	"hash/adler32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestTheEnsembleIsRestoredAndThenWipedUnderRunningMembers(t *testing.T) {
	program(t)
	ensemble := testenv.StartEnsemble(t, 3, 1)
	z := onServer(t, ensemble.Servers[0], 2*time.Second)
	z.Store = z.url(ensemble.Addresses()...)
	restart := func(change func(data, backup string)) {
		for _, server := range ensemble.Servers {
			server.Kill()
		}
		for _, server := range ensemble.Servers {
			data := filepath.Join(server.DataFolder(), "version-2")
			change(data, data+".backup")
			server.Start(t)
		}
		ensemble.Await(t)
		z.AwaitActAfter(clock.Now())
		z.AwaitMembers("a", "b", "c")
	}
	z.JoinThree()
	restart(func(data, backup string) { testenv.Must(t, os.CopyFS(backup, os.DirFS(data))) })

	// The members must have seen a later term than the backup's.
	term := z.AwaitActAfter(clock.Now())
	z.server.Admin(t).DeleteTree(z.node("active"))
	z.AwaitWhole(term)
	restart(func(data, backup string) {
		testenv.Must(t, os.RemoveAll(data))
		testenv.Must(t, os.Rename(backup, data))
	})
	assertContains(t, z.Members["a"].Stderr()+z.Members["b"].Stderr()+z.Members["c"].Stderr(), "data may have been lost")

	restart(func(data, _ string) { testenv.Must(t, os.RemoveAll(data)) })
}

func TestTheFileStoresDataIsDeletedUnderRunningMembers(t *testing.T) {
	t.Parallel()
	c := onFiles(t, lease)
	c.JoinThree()
	for _, path := range []string{"billing/lease.json", "billing/members", "billing", ""} {
		c.AwaitMembers("a", "b", "c")
		term := c.AwaitActAfter(clock.Now())
		// A renewal that has passed its compare would put the record back, and the term would rightly go on.
		holder := c.Members[term.ID]
		holder.Freeze()
		pending, _ := filepath.Glob(filepath.Join(storeFolder(t, c), "billing", "next-*"))
		for _, name := range append(pending, filepath.Join(storeFolder(t, c), path)) {
			testenv.Must(t, os.Rename(name, filepath.Join(t.TempDir(), "deleted")))
		}
		holder.Signal(syscall.SIGCONT)
		c.AwaitWhole(term)
	}
}

func TestALongLeaseIsWaitedOutByAMemberThatNeverReadItsRecord(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, lease)
	relay, through := z.relayed(t)
	first := z.Join("first")
	term := z.AwaitWhole(testenv.Term{})
	z.ActorFlags = []string{"-drain=1h"}
	z.Join("long", through, "--lease=10s")
	short := z.Join("short")
	short.AwaitLog("standing by")
	short.Signal(syscall.SIGSTOP)
	first.Signal(syscall.SIGTERM)
	term = z.AwaitWhole(term)
	assertEqual(t, "the holder", term.ID, "long")

	relay.BlackHole()
	z.server.Admin(t).DeleteTree(z.node("lease"))
	short.Signal(syscall.SIGCONT)
	assertEqual(t, "the successor", z.AwaitNext(term).ID, "short")
	z.AssertGone(term)
}

// presetSequence rewrites the last transaction in a stopped server's log, the
// create of a node, to leave its parent's counter at a value.
func presetSequence(t *testing.T, server *testenv.ZooKeeper, node string, value uint32) {
	logs, err := filepath.Glob(filepath.Join(server.DataFolder(), "version-2", "log.*"))
	testenv.Must(t, err)
	log, err := os.ReadFile(logs[0])
	testenv.Must(t, err)
	// After the header, each entry is a checksum, a length, the bytes and a mark.
	for rest := log[16:]; ; {
		entry := rest[12 : 12+binary.BigEndian.Uint32(rest[8:])]
		if len(entry) == 0 {
			t.Fatal("the create is not in the log")
		}
		if bytes.Contains(entry, []byte(node)) {
			binary.BigEndian.PutUint32(entry[len(entry)-4:], value)
			binary.BigEndian.PutUint64(rest, uint64(adler32.Checksum(entry)))
			break
		}
		rest = rest[12+len(entry)+1:]
	}
	testenv.Must(t, os.WriteFile(logs[0], log, 0o600))
}

func TestMembersJoinInOrderWhenTheSequenceCounterIsExhausted(t *testing.T) {
	t.Parallel()
	server := testenv.NewZooKeeper(t)
	server.JavaFlags = append(server.JavaFlags, "-Dzookeeper.digest.enabled=false")
	server.Start(t)
	server.Await(t)
	z := onServer(t, server, endless)
	assertEqual(t, "the exit code", z.Baton("run", "--group=billing", "true").ExitCode(), 0)
	_, err := server.Admin(t).Create(z.node("members/preset"), nil, 0, testenv.WorldACL(testenv.PermAll))
	testenv.Must(t, err)
	server.Kill()
	presetSequence(t, server, z.node("members/preset"), math.MaxInt32-1)
	server.Start(t)
	server.Await(t)

	term := z.JoinThree()
	z.Join("d")
	admin := server.Admin(t)
	seats, _, err := admin.Children(z.node("members"))
	testenv.Must(t, err)
	if !slices.ContainsFunc(seats, func(s string) bool { return strings.HasPrefix(s, "d,") && strings.Contains(s, "214748364") }) {
		t.Fatalf("the counter is not at its end: %v", seats)
	}
	z.AssertLasts(term, 0)
	for _, want := range []string{"b", "c", "d", "a", "b"} {
		z.AwaitMembers("a", "b", "c", "d")
		admin.DeleteTree(z.node("active"))
		z.Members[term.ID].AwaitLog("no longer active")
		term = z.AwaitWhole(term)
		assertEqual(t, "the successor", term.ID, want)
	}
}
