//go:build linux && cluster

package kubernetes

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/testenv"
)

// The standby never reads the write that the restore undoes, and makes no call during the outage.
func TestKubernetesRestoreBreaksTheConnectionOfAStandbyThatWasIdle(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.StartKubernetes(t))
	for _, restore := range []func(string){s.Restore, func(snapshot string) { s.Etcd.Restore(snapshot); s.Etcd.Start() }} {
		holder, standby := s.client(), s.client()
		holder.write(held("p", 1).Release(time.Now(), true, ""))
		before, snapshot := standby.read(), s.Snapshot()
		holder.write(held("p", 2))
		restore(snapshot)
		s.client().readOnceBack()
		fails(t, standby.swap(before, held("q", 3)), store.ErrConflict)
		after := standby.readOnceBack()
		equal(t, "the version", after.Revision.Version, before.Revision.Version)
		equal(t, "that the connection is new", after.Revision.Connection > before.Revision.Connection, true)
		standby.write(held("q", 3))
	}
}

func TestKubernetesWatchGoesOnAfterItsEndAndStartsAnewAfter410(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.StartKubernetes(t))
	// From now on the server's cache does not reach back to the first revision.
	s.Kill()
	s.Start()
	var watches atomic.Int32
	var expire atomic.Bool
	writer, follower := s.client(), s.clientAt(s.proxied(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if query := r.URL.Query(); query.Has("watch") {
			watches.Add(1)
			if query.Set("timeoutSeconds", "1"); expire.Load() {
				query.Set("resourceVersion", "1")
			}
			r.URL.RawQuery = query.Encode()
		}
		server.ServeHTTP(w, r)
	}), billing)
	writer.write(held("p", 1))
	follow := func(token int64) uint64 {
		t.Helper()
		seen, err := follower.Read(s.ctx, true)
		testenv.Must(t, err)
		for writer.write(held("p", token)); seen.Record.Token != token; testenv.Must(t, err) {
			follower.awaitChange(format.RecordChanged | format.Reconnected)
			seen, err = follower.Read(s.ctx, true)
		}
		return seen.Revision.Connection
	}
	first := follow(2)
	testenv.Wait(t, "a second watch", func() bool { return watches.Load() > 1 })
	equal(t, "the connection after a watch has ended", follow(3), first)
	expire.Store(true)
	follower.awaitChange(format.Reconnected)
	expire.Store(false)
	equal(t, "that a 410 has broken the connection", follow(4) > first, true)
}

// It answers 403 until it has read its roles.
func TestKubernetesServerThatIsStartingRefusesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.StartKubernetes(t))
	a := s.client()
	s.Kill()
	outcome := make(chan error, 1)
	go func() {
		outcome <- retry.Do(t.Context(), retry.Backoff{First: time.Millisecond, Max: time.Millisecond}, store.Permanent, func() error {
			_, err := a.Get(t.Context(), format.StateSpace, []string{"key"})
			return err
		})
	}()
	s.Start()
	testenv.Must(t, testenv.Receive(t, "a read", outcome))
}

func TestKubernetesBelievesA403OnlyFromAServerThatIsReady(t *testing.T) {
	s := sharedSite(t)
	var readiness atomic.Int32
	a := s.clientAt(s.proxied(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		w.WriteHeader(map[bool]int{true: int(readiness.Load()), false: http.StatusForbidden}[r.URL.Path == "/readyz"])
	}), billing)
	for code, final := range map[int32]bool{http.StatusForbidden: false, http.StatusInternalServerError: false, http.StatusOK: true, http.StatusNotFound: true} {
		readiness.Store(code)
		_, err := a.Get(s.ctx, format.StateSpace, []string{"key"})
		equal(t, fmt.Sprintf("that %q is final after a %d", err, code), store.Permanent(err), final)
	}
}

func TestKubernetesHonoursRetryAfter(t *testing.T) {
	s := sharedSite(t)
	var mu sync.Mutex
	var sent []time.Time
	a := s.clientAt(s.proxied(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPatch {
			mu.Lock()
			defer mu.Unlock()
			if sent = append(sent, time.Now()); len(sent) <= 2 {
				w.Header().Set("Retry-After", fmt.Sprint(3-len(sent)))
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
		}
		server.ServeHTTP(w, r)
	}), billing)
	a.write(held("p", 1))
	before := a.read()
	ctx, cancel := context.WithTimeout(s.ctx, time.Second)
	defer cancel()
	_, err := a.Swap(ctx, format.Swap{From: before, To: held("p", 2)})
	fails(t, err, context.DeadlineExceeded, "asked for fewer requests")
	// The next call waits too, and the connection holds.
	testenv.Must(t, a.swap(before, held("p", 2)))
	mu.Lock()
	defer mu.Unlock()
	if len(sent) != 3 || sent[1].Sub(sent[0]) < 2*time.Second || sent[2].Sub(sent[1]) < time.Second {
		t.Fatalf("the swap was sent at %v", sent)
	}
}

func TestKubernetesDoesNotTakeAProxys404ForAMissingLease(t *testing.T) {
	s := sharedSite(t)
	a := s.clientAt(s.proxied(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) }), billing)
	_, err := a.ReadSlot(s.ctx)
	fails(t, err, nil, "404")
}

func TestKubernetesNamesWhatIsMissing(t *testing.T) {
	s := sharedSite(t)
	token := s.Account(s.namespace, "member",
		testenv.Rule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"get", "list", "create", "patch", "delete"}},
		testenv.Rule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "patch", "delete"}})
	a := s.clientAt(s.asUser("token: "+token), billing)
	_, err := a.Read(s.ctx, false)
	fails(t, err, store.ErrRefused, "no permission to watch leases.coordination.k8s.io in the namespace "+s.namespace)
	fails(t, a.put("", 0, value("key", "1")), store.ErrRefused, "no permission to create configmaps")
	fails(t, a.driver.Examine(s.ctx, time.Second).Failure, nil, "watch leases.coordination.k8s.io, or to create configmaps")

	s.namespace = "absent"
	b := s.clientAt(s.asUser("token: "+s.MemberToken), billing)
	fails(t, b.swap(b.read(), held("p", 1)), store.ErrRefused, "no such namespace")
}

func TestKubernetesTakesUpANewTokenAtOnce(t *testing.T) {
	s := sharedSite(t)
	file := filepath.Join(t.TempDir(), "token")
	testenv.Must(t, os.WriteFile(file, []byte("expired-token"), 0o600))
	a := s.clientAt(s.asUser(fmt.Sprintf("tokenFile: %q", file)), billing)
	_, err := a.Read(s.ctx, false)
	fails(t, err, store.ErrRefused, "refused the credentials")
	testenv.Must(t, os.WriteFile(file, []byte(s.MemberToken+"\r\n"), 0o600))
	a.write(held("p", 1))
}

func TestKubernetesSignsInByCertificateAndByPlugin(t *testing.T) {
	s := sharedSite(t)
	certificate := s.Authority.Issue(t, "member")
	s.clientAt(s.asUser(fmt.Sprintf("client-certificate: %q, client-key: %q", certificate, certificate)), billing).write(held("p", 1))
	const api = "client.authentication.k8s.io/v1"
	output := fmt.Sprintf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": %q}}`, api, s.MemberToken)
	s.clientAt(s.asUser(fmt.Sprintf("exec: {apiVersion: %s, interactiveMode: IfAvailable, command: echo, args: [%q]}", api, output)), billing).write(held("p", 2))

	// This plugin's first token is refused, and its second answer is a certificate.
	pem, err := os.ReadFile(certificate)
	testenv.Must(t, err)
	folder := t.TempDir()
	for name, status := range map[string]string{"first": `"token": "expired"`, "second": fmt.Sprintf(`"clientCertificateData": %q, "clientKeyData": %q`, pem, pem)} {
		testenv.Must(t, os.WriteFile(filepath.Join(folder, name), fmt.Appendf(nil, `{"apiVersion": %q, "kind": "ExecCredential", "status": {%s}}`, api, status), 0o600))
	}
	a := s.clientAt(s.asUser(fmt.Sprintf("exec: {apiVersion: %s, interactiveMode: Never, command: sh, args: [-c, %q], env: [{name: FOLDER, value: %q}]}",
		api, `cd "$FOLDER" && cat first && cp second first`, folder)), billing)
	equal(t, "the token", a.readOnceBack().Record.Token, int64(2))
}

// Each run but the first waits for the test, as a slow plugin would keep a renewal waiting.
func TestKubernetesRunsAPluginBeforeItsTokenExpires(t *testing.T) {
	s := sharedSite(t)
	folder, expiry := t.TempDir(), time.Now().Add(30*time.Second)
	output := fmt.Sprintf(`{"status": {"token": %q, "expirationTimestamp": %q}}`, s.MemberToken, expiry.Format(time.RFC3339))
	script := `cd "$0"; if [ -e first ]; then touch second; while [ -e first ]; do sleep 0.1; done; else touch first; fi; echo "$1"`
	a := s.clientAt(s.asUser(fmt.Sprintf("exec: {command: sh, args: [-c, %q, %q, %q]}", script, folder, output)), billing)
	testenv.Wait(t, "the second run", func() bool {
		a.read()
		_, err := os.Stat(filepath.Join(folder, "second"))
		return err == nil
	})
	a.write(held("p", 1))
}

func TestKubernetesTakeoverDoesNotWaitForASlowHistory(t *testing.T) {
	s := sharedSite(t)
	slow := make(chan struct{})
	a := s.clientAt(s.proxied(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "configmaps") {
			select {
			case <-slow:
			case <-t.Context().Done():
			}
		}
		server.ServeHTTP(w, r)
	}), billing)
	first := held("p", 1)
	first.Number = 1
	a.write(first)
	a.write(held("q", 2))
	testenv.Must(t, s.ctx.Err())
	close(slow)
	testenv.Wait(t, "the copy", func() bool { return s.configMaps() == 1 })
}

func TestKubernetesSaysWhyItLosesTheHistory(t *testing.T) {
	s := sharedSite(t)
	token := s.Account(s.namespace, "member",
		testenv.Rule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"*"}},
		testenv.Rule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "patch", "delete"}})
	a := s.clientAt(s.asUser("token: "+token), billing)
	var log strings.Builder
	a.driver.log = slog.New(slog.NewTextHandler(&log, nil))
	for token := range int64(3) {
		record := held(fmt.Sprint("p", token), token+1)
		record.Number = token + 1
		a.write(record)
	}
	testenv.Must(t, a.driver.Close())
	equal(t, "the warnings in "+log.String(), strings.Count(log.String(), "no permission to create configmaps"), 1)
}

func TestKubernetesTakesCredentialsInKubectlsOrder(t *testing.T) {
	s := sharedSite(t)
	certificate := s.Authority.Issue(t, "member")
	s.clientAt(s.asUser(fmt.Sprintf("client-certificate: %q, client-key: %q, exec: {command: 'false'}", certificate, certificate)), billing).write(held("p", 1))
	s.clientAt(s.asUser("tokenFile: absent, token: "+s.MemberToken), billing).write(held("p", 2))
}

func TestKubernetesSaysAtOnceWhatIsWrongWithALogin(t *testing.T) {
	s := sharedSite(t)
	for want, address := range map[string]string{
		"check the CA":                  s.withKubeconfig(fmt.Sprintf("server: %q", "https://"+s.Address), ""),
		"with https://":                 s.withKubeconfig(fmt.Sprintf("server: %q", "http://"+s.Address), ""),
		"plugin false has failed":       s.asUser("exec: {command: 'false'}"),
		"install it":                    s.asUser("exec: {command: absent-plugin, installHint: install it}"),
		"has printed no ExecCredential": s.asUser("exec: {command: echo}"),
	} {
		_, err := s.clientAt(address, billing).Read(s.ctx, false)
		fails(t, err, store.ErrRefused, want)
	}
}

func TestKubernetesCleansUpAfterDeadMembersButSparesTheHolder(t *testing.T) {
	s := sharedSite(t)
	alive, other, dead := s.client(), s.client(), s.client()
	for i, c := range []*client{alive, dead, dead, other} {
		_, err := c.Register(s.ctx, format.Member{ID: fmt.Sprint(i), Process: fmt.Sprint("p", i), Lease: 1500})
		testenv.Must(t, err)
	}
	dead.write(held("p1", 1))
	// Its heartbeats end, and it removes nothing.
	dead.driver.close()
	members := s.leases("") + "?labelSelector=" + kindLabel + "=" + memberKind
	for deadline := time.Now().Add(4 * minSession); s.count(members) != 3; time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("there are %d members' Leases", s.count(members))
		}
	}
	// One more heartbeat of the first must not send it to the back.
	alive.driver.mu.Lock()
	first := slices.Collect(maps.Values(alive.driver.own))[0]
	alive.driver.mu.Unlock()
	testenv.Must(t, alive.driver.beat(s.ctx, first, true))
	ids, err := s.client().MemberIDs(s.ctx)
	equal(t, "the members", []any{ids, err, s.count(members)}, []any{[]string{"0", "3"}, nil, 3})
}

func TestKubernetesObserverThatGivesUpLeavesTheMembersConnection(t *testing.T) {
	s := sharedSite(t)
	var silent atomic.Bool
	a := s.clientAt(s.proxied(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if silent.Load() {
			<-r.Context().Done()
			return
		}
		server.ServeHTTP(w, r)
	}), billing)
	before := a.read()
	silent.Store(true)
	ctx, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
	defer cancel()
	_, err := a.InspectRecord(ctx)
	fails(t, err, context.DeadlineExceeded)
	silent.Store(false)
	testenv.Must(t, a.swap(before, held("p", 1)))
}
