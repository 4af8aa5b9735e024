//go:build linux && cluster

package kubernetes

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
)

var state = store.Folder{Group: billing, Name: "state"}

// frozenPut stops a write of p's term just after it has passed the check, until thaw is called.
func frozenPut(c *client, v format.Value) (thaw func() error) {
	checked, thawed, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	freeze := sync.OnceFunc(func() {
		close(checked)
		<-thawed
	})
	go func() {
		ended <- c.driver.Put(c.s.ctx, state, []format.Value{v}, func(record store.Blob) error {
			defer freeze()
			return group.FenceCheck(billing, format.Fence{Process: "p", Token: 1})(record)
		})
	}()
	testenv.Receive(c.s.t, "the check", checked)
	return func() error {
		close(thawed)
		return <-ended
	}
}

func TestKubernetesRefusesAWriteThatWasFrozenAfterItsCheck(t *testing.T) {
	t.Parallel()
	for name, late := range map[string]format.Value{"an old key": value("old", "late"), "a new key": value("new", "late"), "a deletion": {Key: "old"}} {
		t.Run(name, func(t *testing.T) {
			s := sharedSite(t)
			a, b := s.client(), s.client()
			a.write(held("p", 1))
			testenv.Must(t, a.put("p", 1, value("old", "1")))
			thaw := frozenPut(a, late)
			keys, err := b.Keys(s.ctx, format.StateSpace)
			equal(t, "the keys during the write", []any{keys, err}, []any{[]string{"old"}, nil})
			b.write(held("q", 2))
			fails(t, thaw(), store.ErrFenced)
			equal(t, "the values", b.values("old", "new"), map[string][]byte{"old": []byte("1")})
			equal(t, "the number of ConfigMaps", s.configMaps(), 1)
		})
	}
}

func TestKubernetesKeepsAFrozenWriteWhoseTermGoesOn(t *testing.T) {
	s := sharedSite(t)
	a := s.client()
	a.write(held("p", 1))
	thaw := frozenPut(a, value("key", "1"))
	testenv.Must(t, s.client().driver.sweep(s.ctx, billing))
	testenv.Must(t, thaw())
	equal(t, "the value", string(a.values("key")["key"]), "1")
}

func TestKubernetesTakeoverWhoseReplyIsLostIsSentOnceAndStillFences(t *testing.T) {
	s := sharedSite(t)
	var swaps atomic.Int32
	a, b := s.client(), s.clientAt(s.proxied(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/leases/"+billing) {
			swaps.Add(1)
			server.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, r)
	}), billing)
	a.write(held("p", 1))
	thaw := frozenPut(a, value("key", "late"))
	before := b.read()
	fails(t, b.swap(before, held("q", 2)), nil)
	after := b.read()
	equal(t, "the holder", after.Record.Process, "q")
	equal(t, "that the connection is new", after.Revision.Connection > before.Revision.Connection, true)
	equal(t, "the number of swaps", swaps.Load(), int32(1))
	fails(t, thaw(), store.ErrFenced)
}

func TestKubernetesWriteThatWasGivenUpDoesNotLandAfterALaterOne(t *testing.T) {
	s := sharedSite(t)
	ctx, giveUp := context.WithCancel(s.ctx)
	delayed := make(chan func() int, 1)
	a := s.clientAt(s.proxied(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if !bytes.Contains(body, []byte(`key":"first"`)) {
			server.ServeHTTP(w, r)
			return
		}
		late := r.Clone(s.ctx)
		delayed <- func() int {
			reply := httptest.NewRecorder()
			server.ServeHTTP(reply, late)
			return reply.Code
		}
		giveUp()
		<-r.Context().Done()
	}), billing)
	a.write(held("p", 1))
	fails(t, a.Put(ctx, format.StateSpace, format.Fence{Process: "p", Token: 1}, []format.Value{value("first", "1")}), context.Canceled)
	testenv.Must(t, a.put("p", 1, value("second", "2")))
	equal(t, "the answer to the late write", (<-delayed)(), http.StatusNotFound)
	equal(t, "the values", a.values("first", "second"), map[string][]byte{"second": []byte("2")})
}

func TestKubernetesLimits(t *testing.T) {
	s := sharedSite(t)
	a := s.client()
	a.driver.maxEntries = 2
	a.write(held("p", 1))
	largest := strings.Repeat("\xff", maxValue)
	testenv.Must(t, a.put("p", 1, value("large", largest), value("empty", "")))
	equal(t, "that the values have come back", string(a.values("large")["large"]) == largest && a.values("empty")["empty"] != nil, true)
	fails(t, a.put("p", 1, value("large", largest+"x")), store.ErrRefused, "keep it within")
	fails(t, a.put("p", 1, value("third", "3")), store.ErrRefused, "more than 2 keys")
	equal(t, "the number of ConfigMaps", s.configMaps(), 2)
	testenv.Must(t, a.put("p", 1, value("large", "1"), format.Value{Key: "empty"}))
	testenv.Must(t, a.put("p", 1, value("third", "3")))
}

func TestKubernetesTakesEveryValidName(t *testing.T) {
	s := sharedSite(t)
	names := []string{"a", "A", "_", "a_", "a-", "a.", "a..b", "a.-b", "9", strings.Repeat("a", 128), strings.Repeat("Z_", 64), leaseName("A")}
	keys := []string{"k", "K", "k~1", "_", strings.Repeat("K", 120)}
	for _, name := range names {
		c := s.clientAt(s.url, name)
		equal(t, "the first record of "+name, c.read().Record, (*format.Record)(nil))
		record := held("p", 1)
		record.ID = strings.Repeat("ü /", 63)
		c.write(record)
		_, err := c.Register(s.ctx, format.Member{ID: record.ID, Process: "p", Lease: 1500, Metadata: map[string]string{"k": strings.Repeat("<", 16<<10-1)}})
		testenv.Must(t, err)
		for _, key := range keys {
			testenv.Must(t, c.put("p", 1, value(key, name+key)))
		}
		for _, key := range keys {
			equal(t, "the value", string(c.values(key)[key]), name+key)
		}
	}
	groups, err := s.client().driver.groups(s.ctx)
	equal(t, "the numbers of groups and ConfigMaps", []any{len(groups), s.configMaps(), err}, []any{len(names), len(names) * len(keys), nil})
}
