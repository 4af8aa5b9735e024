//go:build linux && cluster

package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

const podLabel = "role.baton-ha.github.io/" + cluster.Group

var podVerbs = []string{"list", "watch", "patch"}

func podRule(verbs ...string) testenv.Rule {
	return testenv.Rule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: verbs}
}

type podObject struct {
	Metadata struct {
		Name   string
		Labels map[string]string
	}
}

// labelled is a group on a file store, whose members label pods of their own names.
type labelled struct {
	*cluster.Cluster
	t                      *testing.T
	api                    *testenv.Kubernetes
	namespace, token, pods string
}

func withPods(t *testing.T, lease time.Duration, names ...string) labelled {
	t.Parallel()
	l := labelled{Cluster: onFiles(t, lease), t: t, api: testenv.SharedKubernetes(t)}
	l.namespace = l.api.Namespace()
	l.token, l.pods = l.api.Account(l.namespace, "member", podRule(podVerbs...)), "/api/v1/namespaces/"+l.namespace+"/pods"
	for _, name := range names {
		l.makePod(name)
	}
	return l
}

func (l labelled) makePod(name string) {
	l.api.Must("POST", l.pods, fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"app": "billing"}}, "spec": {"containers": [{"name": "c", "image": "none"}]}}`, name), nil)
}

// launch starts a member that reaches the API server at an address.
func (l labelled) launch(id, address, token string, flags ...string) *testenv.Process {
	cmd := l.MemberCommand(id, l.Actor(), append(flags, "--label-pod")...)
	cmd.Env = append(cmd.Env, "POD_NAME="+id, "KUBECONFIG="+l.api.Kubeconfig(address, l.namespace, token))
	return l.Launch(id, cmd)
}

func (l labelled) join(id string) *testenv.Process {
	p := l.launch(id, l.api.Address, l.token)
	p.AwaitLog("joined")
	return p
}

// state lists the pods that have the label, as in "a=active b=starting".
func (l labelled) state() string {
	var list struct{ Items []podObject }
	l.api.Must("GET", l.pods, nil, &list)
	var words []string
	for _, pod := range list.Items {
		assertEqual(l.t, "the pod's own label", pod.Metadata.Labels["app"], "billing")
		if value, ok := pod.Metadata.Labels[podLabel]; ok {
			words = append(words, pod.Metadata.Name+"="+value)
		}
	}
	return strings.Join(words, " ")
}

func (l labelled) await(state string) {
	l.t.Helper()
	testenv.Wait(l.t, "the labels "+state, func() bool { return l.state() == state })
}

func (l labelled) setLabel(pod string, value any) {
	l.api.Must("PATCH", l.pods+"/"+pod, testenv.Object{"metadata": testenv.Object{"labels": testenv.Object{podLabel: value}}}, nil)
}

// record returns a function that replays the server's changes from now on, and lists each set of active pods.
func (l labelled) record() func() string {
	var list struct {
		Metadata struct{ ResourceVersion string }
	}
	l.api.Must("GET", l.pods, nil, &list)
	return func() string {
		_, events := l.api.Do("GET", l.pods+"?watch=1&timeoutSeconds=2&resourceVersion="+list.Metadata.ResourceVersion, nil)
		var sets []string
		active := make(map[string]bool)
		for line := range bytes.Lines(events) {
			var event struct{ Object podObject }
			testenv.Must(l.t, json.Unmarshal(line, &event))
			pod := event.Object.Metadata
			if delete(active, pod.Name); pod.Labels[podLabel] == "active" {
				active[pod.Name] = true
			}
			if len(active) > 0 {
				sets = append(sets, strings.Join(slices.Sorted(maps.Keys(active)), "+"))
			}
		}
		return strings.Join(slices.Compact(sets), " ")
	}
}

// slowPath leads to the API server, but keeps the first patch that has the texts in its path or body, even
// once its sender has died. deliver sends that on, and returns the status of the answer.
func (l labelled) slowPath(texts ...string) (address string, held <-chan struct{}, deliver func() int) {
	file := l.api.Authority.Issue(l.t, "proxy")
	certificate, err := tls.LoadX509KeyPair(file, file)
	testenv.Must(l.t, err)
	authority, err := os.ReadFile(l.api.CA)
	testenv.Must(l.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: l.api.Address})
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)

	var late atomic.Pointer[http.Request]
	kept := make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		differs := slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(r.URL.Path+string(body), text) })
		if differs || r.URL.Query().Has("dryRun") || !late.CompareAndSwap(nil, r.Clone(context.WithoutCancel(r.Context()))) {
			proxy.ServeHTTP(w, r)
			return
		}
		close(kept)
		<-r.Context().Done()
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	l.t.Cleanup(server.Close)
	return server.Listener.Addr().String(), kept, func() int {
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, late.Load())
		return answer.Code
	}
}

func TestKubernetesLabelFollowsTheRole(t *testing.T) {
	l := withPods(t, sturdy, "a", "b", "c", "d")
	replay, term := l.record(), testenv.Term{}
	next := func(id string) {
		t.Helper()
		term = l.AwaitWhole(term)
		assertEqual(t, "the labels once the command runs", l.state(), id+"=active")
	}
	a := l.join("a")
	next("a")
	l.join("b")
	a.Signal(syscall.SIGTERM)
	next("b")
	c := l.join("c")
	l.KillHost("b")
	next("c")
	d := l.join("d")
	c.Signal(syscall.SIGSTOP)
	next("d")
	c.Signal(syscall.SIGCONT)
	c.Signal(syscall.SIGTERM)
	c.ExitCode()
	assertEqual(t, "the labels after the frozen member has woken", l.state(), "d=active")
	d.Signal(syscall.SIGTERM)
	assertEqual(t, "the exit code", d.ExitCode(), 0)
	assertEqual(t, "the labels with no member left", l.state(), "")
	assertEqual(t, "the active pods, in order", replay(), "a b c d")
}

func TestKubernetesLabelIsNotPutOnByALateRequest(t *testing.T) {
	for _, value := range []string{"starting", "active"} {
		t.Run(value, func(t *testing.T) {
			l := withPods(t, sturdy, "a", "b")
			replay := l.record()
			address, held, deliver := l.slowPath("/pods/a", `"`+value+`"`)
			l.launch("a", address, l.token)
			testenv.Receive(t, "the request", held)
			l.KillHost("a")
			l.join("b")
			l.await("b=active")
			// A late claim gets through, but draws no traffic.
			assertEqual(t, "the answer", deliver(), map[string]int{"starting": http.StatusOK, "active": http.StatusConflict}[value])
			l.await("b=active")
			assertEqual(t, "the active pods, in order", replay(), "b")
		})
	}
}

func TestKubernetesLabelIsNotTakenOffByALateRequest(t *testing.T) {
	l := withPods(t, sturdy, "a", "b")
	l.join("b")
	term := l.AwaitWhole(testenv.Term{})
	address, held, deliver := l.slowPath("/pods/b", "null")
	l.launch("a", address, l.token).AwaitLog("joined")
	l.KillHost("b")
	testenv.Receive(t, "the request", held)
	l.KillHost("a")
	l.join("b")
	l.AwaitWhole(term)
	assertEqual(t, "the answer", deliver(), http.StatusConflict)
	assertEqual(t, "the labels", l.state(), "b=active")
}

func TestKubernetesLabelIsRepaired(t *testing.T) {
	l := withPods(t, endless, "a", "b")
	relay := testenv.NewRelay(t, l.api.Address)
	a := l.launch("a", relay.Address, l.token)
	term := l.AwaitWhole(testenv.Term{})
	for _, change := range []func(){
		func() { l.setLabel("a", nil) },
		func() { l.setLabel("a", "other") },
		func() { l.setLabel("b", "active") },
		func() {
			relay.Redirect(testenv.FreeAddress(t))
			relay.Reset()
			a.AwaitLog("cannot watch over the label")
			l.setLabel("a", nil)
			relay.Redirect(l.api.Address)
		},
	} {
		change()
		l.await("a=active")
	}
	a.AwaitLog("put it right")
	assertEqual(t, "the token", l.Latest().Token, term.Token)

	// A pod of the same name is not this member's.
	l.join("b")
	l.api.Must("DELETE", l.pods+"/a", nil, nil)
	l.makePod("a")
	assertEqual(t, "the active member", l.AwaitWhole(term).ID, "b")
	assertEqual(t, "the labels", l.state(), "b=active")
	assertContains(t, l.MustOperate("history"), "the pod has been deleted")
}

func TestKubernetesLabelIsTakenOffAfterAnOutage(t *testing.T) {
	l := withPods(t, endless, "a")
	relay := testenv.NewRelay(t, testenv.FreeAddress(t))
	a := l.launch("a", relay.Address, l.token)
	a.AwaitLog("cannot look up this member's pod")
	relay.Redirect(l.api.Address)
	l.AwaitWhole(testenv.Term{})

	relay.Redirect(testenv.FreeAddress(t))
	relay.Reset()
	l.Operate("cordon", "--force", "--timeout=1s", "a")
	a.AwaitLog("the label could not be taken off the pod")
	assertEqual(t, "the labels", l.state(), "a=active")
	relay.Redirect(l.api.Address)
	l.await("")
}

func TestKubernetesLabelIsRefusedBeforeJoining(t *testing.T) {
	l := withPods(t, endless, "a")
	assertRefused(t, l.launch("lost", l.api.Address, l.token), 2, "there is no pod lost in the namespace "+l.namespace+"; set POD_NAME")
	assertRefused(t, l.launch("a", l.api.Address, "wrong"), 2, "refused the credentials")
	assertRefused(t, l.launch("a", l.api.Address, l.token, "--group=billing_"), 2, "cannot be part of a label")
	for i, verb := range podVerbs {
		token := l.api.Account(l.namespace, "no-"+verb, podRule(slices.Delete(slices.Clone(podVerbs), i, i+1)...))
		assertRefused(t, l.launch("a", l.api.Address, token), 2, "no permission to "+verb+" pods")
	}
	assertRefused(t, l.Launch("a", l.MemberCommand("a", l.Actor(), "--label-pod")), 2, "found no Kubernetes credentials")
	assertContains(t, l.Operate("status").Stderr(), "has no group")
	assertEqual(t, "the labels", l.state(), "")
}
