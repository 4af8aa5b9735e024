//go:build linux && cluster

package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
	_ "github.com/baton-ha/baton/stores/kubernetes"
)

func onKubernetes(t *testing.T, lease time.Duration) (*cluster.Cluster, testenv.Place) {
	t.Helper()
	place := testenv.NewPlace(t, "kubernetes")
	return cluster.New(t, program(t), place.URL(), lease), place
}

func TestKubernetesFaults(t *testing.T) { throughEachFault(t, onKubernetes) }

func TestKubernetesStoredDataOfEveryFormatOpens(t *testing.T) {
	t.Parallel()
	storedDataOpens(t, "kubernetes")
}

func TestKubernetesJobEverySecondThroughFiftyFaults(t *testing.T) {
	t.Parallel()
	c, _ := onKubernetes(t, 500*time.Millisecond)
	jobThroughFiftyFaults(t, c)
}

// The snapshot shows a's term, so it knows nothing of the holder.
func TestKubernetesRestartAndRestoresCauseNoOverlap(t *testing.T) {
	t.Parallel()
	server := testenv.StartKubernetes(t)
	c := cluster.New(t, program(t), server.Place().URL(), sturdy)
	term := c.JoinThree()
	snapshot := server.Snapshot()
	c.MustOperate("handover", "--to=b")
	term = c.AwaitWhole(term)
	server.Restore(snapshot)
	term = c.AwaitWhole(term)
	c.AwaitMembers("a", "b", "c")

	server.Kill()
	testenv.Wait(t, "the end of the term", func() bool { return !testenv.Running(term.PIDs[0]) })
	server.Start()
	term = c.AwaitWhole(term)

	// This time the API server stays up, with a cache of what etcd has forgotten.
	snapshot = server.Snapshot()
	c.MustOperate("handover")
	term = c.AwaitWhole(term)
	server.Etcd.Restore(snapshot)
	server.Etcd.Start()
	c.AssertLasts(c.AwaitWhole(term), 1)
}

// sharedLease is a group that shares its Lease with candidates of client-go's leaderelection.
type sharedLease struct {
	*cluster.Cluster
	t     *testing.T
	place testenv.Place
	// theirs has the candidates' acts, whose tokens are of another kind.
	theirs *testenv.Acts
}

func newSharedLease(t *testing.T) sharedLease {
	t.Helper()
	t.Parallel()
	c, place := onKubernetes(t, sturdy)
	return sharedLease{c, t, place, testenv.NewUnjudgedActs(t)}
}

func (m sharedLease) candidate(id, duration, renewDeadline string) *testenv.Process {
	m.t.Helper()
	p := testenv.Start(m.t, exec.Command(testenv.LeaderElection(m.t),
		m.place.Kubeconfig(m.place.Address), m.place.Name, cluster.Group, id, m.theirs.Path, duration, renewDeadline, "100ms"))
	p.AwaitLog("joined")
	return p
}

func (m sharedLease) assertNoOverlap() {
	m.t.Helper()
	for _, ours := range m.Terms() {
		for _, theirs := range m.theirs.Terms() {
			if ours.First <= theirs.Last && theirs.First <= ours.Last {
				m.t.Errorf("%+v overlaps client-go's %+v", ours, theirs)
			}
		}
	}
}

func TestKubernetesMemberWaitsForClientGo(t *testing.T) {
	m := newSharedLease(t)
	const duration = 2 * sturdy
	old := m.candidate("old", duration.String(), sturdy.String())
	theirs := m.theirs.AwaitNext(testenv.Term{})
	m.Join("a")
	assertEqual(t, "the active member", m.Status().Active.ID, "old")
	assertContains(t, m.Status().Problem, "old is not a baton member")
	for _, args := range [][]string{{"handover"}, {"handover", "--to=a"}, {"cordon", "old"}, {"move", "--to=" + onFiles(t, sturdy).Store}} {
		assertRefused(t, m.Operate(args[0], args[1:]...), 1, "old is not a baton member")
	}
	set := m.Baton("checkpoint", "set", "--group", cluster.Group, "--token", fmt.Sprint(m.Status().Active.Token), "key", "value")
	assertEqual(t, "that a write with the candidate's token is refused", set.ExitCode() != 0, true)
	assertContains(t, set.Stderr(), "is not the token of a present term")
	m.MustOperate("cordon", "--force", "x")
	m.theirs.AwaitActAfter(clock.Now() + duration + 2*time.Second)
	assertEqual(t, "the number of terms", len(m.Terms())+len(m.theirs.Terms()), 1)

	// It is the holder's duration that counts, and not the member's lease.
	old.Kill()
	first := m.AwaitWhole(testenv.Term{})
	if gap := first.First - m.theirs.Refresh(theirs).Last; gap < duration {
		t.Errorf("the member took over after %v", gap)
	}
	assertPrevious(t, first, "old", false)

	// A rollback, and a second update. The tokens are judged at the end.
	old = m.candidate("old", "10m", "5m")
	m.Members["a"].Signal(syscall.SIGTERM)
	m.theirs.AwaitNext(theirs)
	m.Join("b")
	old.Signal(syscall.SIGTERM)
	assertPrevious(t, m.AwaitWhole(first), "another program", true)
	var ids []string
	for _, entry := range m.History() {
		ids = append(ids, entry.ID)
	}
	slices.Sort(ids)
	assertEqual(t, "the holders in the history", strings.Join(ids, " "), "a b")
	m.assertNoOverlap()
}

func TestKubernetesClientGoWaitsForAMember(t *testing.T) {
	m := newSharedLease(t)
	m.ActorFlags = []string{"-drain=1h"}
	m.Join("a")
	term := m.AwaitWhole(testenv.Term{})
	// It has the member's ID, and a duration of its own that is shorter than the lease.
	old := m.candidate("a", "1s", "900ms")
	m.AssertLasts(term, 3)
	assertEqual(t, "the number of client-go's terms", len(m.theirs.Terms()), 0)

	m.Members["a"].Signal(syscall.SIGSTOP)
	theirs := m.theirs.AwaitNext(testenv.Term{})
	m.AssertGone(term)
	m.Members["a"].Signal(syscall.SIGCONT)
	m.theirs.AwaitActAfter(theirs.First + 2*sturdy)
	assertEqual(t, "the number of baton's terms", len(m.Terms()), 1)
	old.Signal(syscall.SIGTERM)
	m.AwaitWhole(term)
	m.assertNoOverlap()
}

// The next renewal is minutes away.
func TestKubernetesHolderStopsAsSoonAsItsLeaseIsTakenOrDeleted(t *testing.T) {
	t.Parallel()
	for method, body := range map[string]any{"PATCH": map[string]any{"spec": map[string]any{"holderIdentity": "other"}}, "DELETE": nil} {
		c, place := onKubernetes(t, 20*time.Minute)
		c.Join("a")
		term := c.AwaitWhole(testenv.Term{})
		testenv.SharedKubernetes(t).Must(method, "/apis/coordination.k8s.io/v1/namespaces/"+place.Name+"/leases/"+cluster.Group, body, nil)
		testenv.Wait(t, "the end of the work after a "+method, func() bool { return !testenv.Running(term.PIDs[0]) })
	}
}

// client-go remakes a deleted Lease at once, so it overlaps the holder. Members must not.
func TestKubernetesLeaseThatClientGoHasRemadeIsTakenBackSafely(t *testing.T) {
	m := newSharedLease(t)
	term := m.JoinThree()
	old := m.candidate("old", "2s", "1s")
	for _, member := range m.Members {
		member.Signal(syscall.SIGSTOP)
	}
	server := testenv.SharedKubernetes(t)
	server.Must("DELETE", "/apis/coordination.k8s.io/v1/namespaces/"+m.place.Name+"/leases/"+cluster.Group, nil, nil)
	theirs := m.theirs.AwaitNext(testenv.Term{})
	for _, member := range m.Members {
		member.Signal(syscall.SIGCONT)
	}
	next := m.AwaitWhole(term)
	m.AssertLasts(next, 1)
	if last := m.theirs.Latest(); last.First != theirs.First || last.Last >= next.First {
		t.Errorf("%+v overlaps client-go's %+v:\n%s", next, last, old.Stderr())
	}
}

func TestKubernetesIsMovedToAndFromAndRemoved(t *testing.T) {
	t.Parallel()
	middle, place := onKubernetes(t, sturdy)
	stores := []*cluster.Cluster{onFiles(t, sturdy), middle, onFiles(t, sturdy)}
	for i, c := range stores {
		id := string(rune('a' + i))
		member := c.Launch(id, c.MemberCommand(id, shell(c.Binary+" checkpoint set By_"+id+" "+id+" && echo stored >&2 && exec sleep 600")))
		member.AwaitLog("stored\n")
		if i+1 < len(stores) {
			assertContains(t, c.MustOperate("move", "--to="+stores[i+1].Store), "has moved to")
		}
		member.Signal(syscall.SIGTERM)
		member.ExitCode()
	}
	for _, id := range []string{"a", "b", "c"} {
		assertEqual(t, "the checkpoint of "+id, strings.TrimSpace(stores[2].Baton("checkpoint", "get", "--group", cluster.Group, "By_"+id).Stdout()), id)
	}
	assertEqual(t, "the length of the history", len(stores[2].History()), 3)
	assertContains(t, middle.MustOperate("remove", "--yes"), "Its seal is kept")
	var left struct{ Items []any }
	testenv.SharedKubernetes(t).Must("GET", "/api/v1/namespaces/"+place.Name+"/configmaps", nil, &left)
	assertEqual(t, "the number of ConfigMaps", len(left.Items), 0)

	doctor := middle.Baton("doctor")
	assertEqual(t, "the exit code of doctor", doctor.ExitCode(), 0)
	assertContains(t, doctor.Stdout(), place.Address, "API server")
}

func TestKubernetesAccountThatMayOnlyReadCanFollowAGroup(t *testing.T) {
	t.Parallel()
	c, place := onKubernetes(t, sturdy)
	first, server := c.JoinThree(), testenv.SharedKubernetes(t)
	token := server.Account(place.Name, "reader",
		testenv.Rule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"get", "list", "watch"}},
		testenv.Rule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list"}})
	reader := cluster.New(t, program(t), "kubernetes://?kubeconfig="+server.Kubeconfig(place.Address, place.Name, token), sturdy)
	watch := testenv.Start(t, cluster.Command(reader.Binary, "watch", "--group", cluster.Group, "--store", reader.Store))
	testenv.Wait(t, "the first line", func() bool { return watch.Stdout() != "" })
	c.MustOperate("handover", "--to=b")
	second := c.AwaitNext(first)
	testenv.Wait(t, "the new token", func() bool { return strings.Contains(watch.Stdout(), fmt.Sprint(second.Token)) })
	assertEqual(t, "the active member", reader.Status().Active.ID, "b")
	assertEqual(t, "the length of the history", len(reader.History()), 2)
}
