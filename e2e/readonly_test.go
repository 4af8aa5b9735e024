//go:build linux && interop

package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batonhttp"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
	"github.com/baton-ha/baton/tasks"
)

func TestInteropObserversOutlastAPartitionButMembersWait(t *testing.T) {
	t.Parallel()
	const lease = 2 * sturdy
	binary := program(t)
	ensemble := testenv.StartReadOnlyEnsemble(t)
	lone := ensemble.InMode(t, "follower")
	z := onServer(t, lone, lease)
	ctx := testenv.Context(t)
	z.server.Admin(t).Put(z.chroot+"/config", "old")

	// Member a is on the side that will lose the quorum, and shares its client with observers.
	group := openReadOnly(t, z.Store).Group(cluster.Group)
	a, err := group.NewMember(baton.Config{ID: "a", Address: "a:80", Lease: lease})
	testenv.Must(t, err)
	endpoints := httptest.NewServer(batonhttp.Endpoints(a, batonhttp.EndpointsOptions{}))
	t.Cleanup(endpoints.Close)
	terms := make(chan *baton.Term, 8)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		_ = a.Run(ctx, func(ctx context.Context, term *baton.Term) error {
			terms <- term
			<-ctx.Done()
			return nil
		})
	})
	term := testenv.Receive(t, "a's term", terms)
	testenv.Must(t, term.Set(ctx, "checkpoint", []byte("1")))

	// The setting in a shared file, or in the environment, changes nothing for a member.
	config := filepath.Join(t.TempDir(), "baton.yaml")
	testenv.Must(t, os.WriteFile(config, []byte("read-only: true\n"), 0o600))
	z.Join("b", "--config="+config, "--store="+z.url(ensemble.Addresses(lone)...))
	z.Env = []string{"BATON_READ_ONLY=true"}
	z.Join("c")
	early := testenv.Start(t, cluster.Command(binary, "watch", "--store", z.Store, "--group", cluster.Group, "--config", config))
	awaitOutput(t, early, `"active":{"id":"a"`)

	heal := ensemble.CutOff(lone)
	ensemble.InMode(t, "read-only")
	next := z.AwaitNext(testenv.Term{})
	assertEqual(t, "the successor", next.ID, "b")
	far := z.url(ensemble.Addresses()...)
	ensemble.InMode(t, "leader").Admin(t).Put(z.chroot+"/config", "new")
	awaitOutput(t, early, `"stale":true,"last_active":{"id":"a"`)
	early.AwaitLog("may be stale")

	for range 3 {
		p := z.Operate("status", "--store", far)
		assertContains(t, p.Stdout(), "Active: b")
		assertEqual(t, "the exit code while the quorum is in reach", p.ExitCode(), 0)
	}

	// One at a time, these would take longer than a command waits.
	addresses := []string{lone.Address}
	for range 6 {
		relay := testenv.NewRelay(t, lone.Address)
		relay.BlackHole()
		addresses = append(addresses, relay.Address)
	}
	near := z.Store
	z.Store = z.url(addresses...)
	assertCommandsShowStaleData(t, z, term.Token())
	z.Store = near
	late := testenv.Start(t, cluster.Command(binary, "zk", "watch", "--read-only", "--store", near, "/config"))
	awaitOutput(t, late, "added /config = old")
	late.AwaitLog("may be stale")
	page, _ := openDashboard(t, z.Cluster, "--read-only")
	page.await("This may be out of date: the ZooKeeper server has no quorum", "a was last known to be active")

	status, err := group.Status(ctx)
	testenv.Must(t, err)
	assertStale(t, status, term.Token())
	testenv.AwaitStatus(t, endpoints.URL+"/standby", http.StatusServiceUnavailable)
	assertContains(t, testenv.AwaitStatus(t, endpoints.URL+"/status", http.StatusOK), `"active":null`, `"stale":true`)
	assertNothingActsOnStaleData(t, group, term)
	for _, path := range []string{"/active", "/standby", "/ready"} {
		code, _ := testenv.Fetch("GET", endpoints.URL+path, "")
		assertEqual(t, "the answer of "+path, code, http.StatusServiceUnavailable)
	}
	assertAWatchNeverGoesBack(t, z, ensemble.Addresses(lone)[0])
	assertEqual(t, "a's further terms", len(terms), 0)
	assertEqual(t, "the last to act", z.Latest().ID, "b")

	heal()
	awaitOutput(t, early, `"active":{"id":"b"`)
	awaitOutput(t, late, "updated /config = new")
	awaitOutput(t, late, "synced")
	page.await("b is active")
	testenv.Wait(t, "the banner to go", func() bool { return page.evaluate(`document.querySelector("#trouble").hidden`) == "true" })
	testenv.AwaitStatus(t, endpoints.URL+"/standby", http.StatusOK)
	active, err := group.Handover(ctx, "a")
	testenv.Must(t, err)
	assertEqual(t, "the token of a's next term", testenv.Receive(t, "a's next term", terms).Token(), active.Token)
}

func openReadOnly(t *testing.T, store string) *baton.Client {
	client, err := baton.Open(store, baton.WithReadOnly(), baton.WithLogger(slog.New(slog.DiscardHandler)))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func assertStale(t *testing.T, status baton.Status, token int64) {
	t.Helper()
	known := slices.ContainsFunc(status.Members, func(m baton.MemberStatus) bool { return m.Role != baton.RoleUnknown })
	if !status.Stale || status.Active != nil || status.LastActive == nil || status.LastActive.Token != token || known || len(status.Members) == 0 {
		t.Errorf("got %+v, want a stale status that last knew of token %d", status, token)
	}
}

func assertCommandsShowStaleData(t *testing.T, z zooCluster, token int64) {
	assertStale(t, z.Status(), token)
	for _, c := range []struct {
		command, output string
		code            int
	}{
		{"status --group " + cluster.Group, fmt.Sprintf("last known: a, token %d", token), 4},
		{"status", "has no quorum; bring more", 0},
		{"status --group other", "", 1},
		{"history --json --group " + cluster.Group, `"stale": true`, 0},
		{"zk get --json /config", `"stale": true`, 0},
		{"zk tree --data", "config = old", 0},
	} {
		p := z.Baton(strings.Fields(c.command)...)
		assertEqual(t, "the exit code of "+c.command, p.ExitCode(), c.code)
		assertContains(t, p.Stdout(), c.output)
		assertContains(t, p.Stderr(), "may be stale")
	}
	for _, command := range [][]string{{"status", "--read-only=false"}, {"uncordon", "a"}} {
		p := z.Operate(command[0], command[1:]...)
		assertEqual(t, "the exit code of "+command[0], p.ExitCode(), 1)
		assertContains(t, p.Stderr(), "gave up")
	}
}

// assertNothingActsOnStaleData makes calls that would succeed, or be refused, if they used the read-only server.
func assertNothingActsOnStaleData(t *testing.T, group *baton.Group, term *baton.Term) {
	if _, err := term.Get(t.Context(), "checkpoint"); !errors.Is(err, baton.ErrTermLost) {
		t.Errorf("reading the term's checkpoint gave %v", err)
	}
	queue, err := tasks.Open(group)
	testenv.Must(t, err)
	defer queue.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	errorOf := func(_ any, err error) error { return err }
	var calls sync.WaitGroup
	for name, call := range map[string]func() error{
		"Resume":         func() error { return group.Resume(ctx) },
		"Handover":       func() error { return errorOf(group.Handover(ctx, "nobody")) },
		"Uncordon":       func() error { return group.Uncordon(ctx, "a") },
		"MarkFenced":     func() error { return group.MarkFenced(ctx, "nobody") },
		"a checkpoint":   func() error { return errorOf(group.Get(ctx, "checkpoint")) },
		"cron's history": func() error { return errorOf(cron.History(ctx, group, "")) },
		"the tasks":      func() error { return errorOf(queue.List(ctx)) },
	} {
		calls.Go(func() {
			if err := call(); err == nil || ctx.Err() == nil {
				t.Errorf("%s has not waited for the quorum: %v", name, err)
			}
		})
	}
	calls.Wait()
}

// assertAWatchNeverGoesBack cuts a watch off from the quorum after it has seen more than the lone server has.
func assertAWatchNeverGoesBack(t *testing.T, z zooCluster, inQuorum string) {
	relay := testenv.NewRelay(t, inQuorum)
	var token int64
	for status, err := range openReadOnly(t, z.url(z.server.Address, relay.Address)).Group(cluster.Group).Watch(testenv.Context(t)) {
		if err == nil && status.Active != nil {
			token = status.Active.Token
			relay.BlackHole()
		} else if status.Stale && token != 0 {
			assertStale(t, status, token)
			return
		}
	}
	t.Error("the watch has given no stale status")
}
