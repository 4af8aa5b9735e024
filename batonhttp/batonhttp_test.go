package batonhttp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batonhttp"
	"github.com/baton-ha/baton/batontest"
)

type host struct {
	*baton.Member
	*httptest.Server
}

// startHost returns a member that has joined, behind Forward. It advertises its
// own address, unless config has one.
func startHost(t *testing.T, store *batontest.Store, config baton.Config, options batonhttp.ForwardOptions, serve http.HandlerFunc) host {
	server := httptest.NewUnstartedServer(nil)
	if config.Lease = time.Hour; config.Address == "" {
		config.Address = server.Listener.Addr().String()
	}
	member, err := store.Client().Group("g").NewMember(config)
	if err != nil {
		t.Fatal(err)
	}
	server.Config.Handler = batonhttp.Forward(member, serve, options)
	server.Start()
	var running sync.WaitGroup
	running.Go(func() {
		_ = member.Run(t.Context(), func(ctx context.Context, _ *baton.Term) error { <-ctx.Done(); return nil })
	})
	t.Cleanup(server.Close)
	t.Cleanup(running.Wait)
	deadline := time.Now().Add(time.Minute)
	for ready := batonhttp.Endpoints(member, batonhttp.EndpointsOptions{}); ask(ready, httptest.NewRequest("GET", "/ready", nil)).Code != http.StatusOK; {
		if time.Now().After(deadline) {
			t.Fatal("the member never became ready")
		}
		time.Sleep(time.Millisecond)
	}
	return host{member, server}
}

func ask(handler http.Handler, request *http.Request) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, request)
	return recorder
}

func post(t *testing.T, url, body string) (int, string) {
	response, err := (&http.Client{Timeout: time.Minute}).Post(url, "text/plain", strings.NewReader(body))
	if err != nil {
		t.Error(err)
		return 0, ""
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(answer)
}

func TestHandoversUnderLoadLoseAndDoubleNoRequest(t *testing.T) {
	store := batontest.NewStore(t)
	var served sync.Map
	var count, highest atomic.Int64
	serve := func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		term := batonhttp.Term(r)
		highest.Store(max(highest.Load(), term.Token()))
		time.Sleep(time.Millisecond)
		if _, twice := served.LoadOrStore(string(body), true); twice || term.Check() != nil || highest.Load() > term.Token() || r.Context().Err() != nil {
			t.Errorf("%s was served twice (%v) or outside its term", body, twice)
		}
		count.Add(1)
		_, _ = w.Write(body)
	}
	var hosts []host
	for _, id := range []string{"a", "b", "c"} {
		hosts = append(hosts, startHost(t, store, baton.Config{ID: id, TakeoverDelay: 5 * time.Millisecond}, batonhttp.ForwardOptions{}, serve))
	}
	for state := hosts[0].State(); state.Term == nil && state.Other == nil; state = hosts[0].State() {
		select {
		case <-state.Changed:
		case <-time.After(time.Minute):
			t.Fatal("nobody became active")
		}
	}
	var load sync.WaitGroup
	const clients, requests = 6, 150
	for client := range clients {
		load.Go(func() {
			for i := 0; i < requests && !t.Failed(); i++ {
				body := fmt.Sprint(client, "-", i)
				if status, answer := post(t, hosts[client%3].URL, body); status != http.StatusOK || answer != body {
					t.Errorf("%s got %d %s", body, status, answer)
				}
			}
		})
	}
	for handovers := 0; count.Load() < clients*requests && handovers < 1000 && !t.Failed(); handovers++ {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		if _, err := hosts[0].Group().Handover(ctx, ""); err != nil {
			t.Error(err)
		}
		cancel()
		time.Sleep(10 * time.Millisecond)
	}
	load.Wait()
}

func TestAForwardedRequestKeepsItsTargetAndALargeBody(t *testing.T) {
	store := batontest.NewStore(t)
	serve := func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprintln(w, r.Host, r.RequestURI, r.Header.Get("X-Forwarded-For"), size)
	}
	startHost(t, store, baton.Config{ID: "a"}, batonhttp.ForwardOptions{}, serve)
	b := startHost(t, store, baton.Config{ID: "b"}, batonhttp.ForwardOptions{}, nil)
	want := b.Listener.Addr().String() + " /a%2Fb?q=1 127.0.0.1 3145728\n"
	if _, got := post(t, b.URL+"/a%2Fb?q=1", strings.Repeat("x", 3<<20)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnAddressThatLeadsBackToAStandbyDoesNotLoop(t *testing.T) {
	store := batontest.NewStore(t)
	var b atomic.Pointer[host]
	var depth atomic.Int32
	back := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if depth.Add(1) > 1 {
			t.Error("a request was forwarded twice")
			return
		}
		b.Load().Server.Config.Handler.ServeHTTP(w, r)
		depth.Add(-1)
	}))
	defer back.Close()
	startHost(t, store, baton.Config{ID: "a", Address: back.URL}, batonhttp.ForwardOptions{}, nil)
	b.Store(new(startHost(t, store, baton.Config{ID: "b"}, batonhttp.ForwardOptions{Wait: 100 * time.Millisecond}, nil)))
	if status, _ := post(t, b.Load().URL, ""); status != http.StatusServiceUnavailable {
		t.Errorf("the status is %d", status)
	}
}

func TestAPostThatMayHaveBeenActedOnIsNotSentAgain(t *testing.T) {
	store := batontest.NewStore(t)
	var calls atomic.Int32
	startHost(t, store, baton.Config{ID: "a"}, batonhttp.ForwardOptions{}, func(http.ResponseWriter, *http.Request) {
		calls.Add(1)
		panic(http.ErrAbortHandler)
	})
	b := startHost(t, store, baton.Config{ID: "b"}, batonhttp.ForwardOptions{}, nil)
	if status, _ := post(t, b.URL, "x"); status != http.StatusBadGateway || calls.Load() != 1 {
		t.Errorf("the status is %d after %d calls", status, calls.Load())
	}
}

func TestWhoMayTakeAHold(t *testing.T) {
	store := batontest.NewStore(t)
	startHost(t, store, baton.Config{ID: "a"}, batonhttp.ForwardOptions{}, nil)
	standby := startHost(t, store, baton.Config{ID: "b"}, batonhttp.ForwardOptions{}, nil)
	endpoints := batonhttp.Endpoints(standby.Member, batonhttp.EndpointsOptions{HoldFrom: []netip.Prefix{netip.MustParsePrefix("172.17.0.0/16")}})
	const local, container = "127.0.0.1:1", "[::ffff:172.17.0.2]:1"
	for _, test := range []struct {
		caller, request string
		want            int
	}{
		{local, " HTTP/1.1\nHost: 127.0.0.1:8008\nConnection: close", 503},
		{local, " HTTP/1.1\nHost: LocalHost", 503},
		{local, " HTTP/1.1\nHost: 0.0.0.0:8008", 503},
		{local, " HTTP/1.0", 503},
		{"[::1]:1", "?wait=1m HTTP/1.1\nHost: [::1]:8008", 503},
		{container, " HTTP/1.1\nHost: 172.17.0.1:8008", 503},

		{"172.18.0.2:1", " HTTP/1.1\nHost: 127.0.0.1:8008", 403},
		{local, " HTTP/1.0\nX-Forwarded-For: x", 403},
		{local, " HTTP/1.0\nX-Real-IP: x", 403},
		{local, " HTTP/1.0\nSec-Fetch-Site: x", 403},
		{local, " HTTP/1.0\nHost: 127.0.0.1:8008\nConnection: close", 403},
		{container, " HTTP/1.0\nHost: 172.17.0.1:8008\nConnection: close", 403},
		{container, " HTTP/1.0\nVia: x", 403},
		{local, " HTTP/1.1\nHost: billing.test", 403},
		{local, " HTTP/1.1\nHost: 192.0.2.1:8008", 403},
		{local, " HTTP/1.1\nHost: 127.0.0.1:8080", 403},

		{local, "?wait=5 HTTP/1.0", 400},
		{local, "?wait=2m HTTP/1.0", 400},
	} {
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET /hold" + test.request + "\n\n")))
		if err != nil {
			t.Fatal(err)
		}
		request = request.WithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{Port: 8008}))
		request.RemoteAddr = test.caller
		if got := ask(endpoints, request).Code; got != test.want {
			t.Errorf("%q from %s got %d", test.request, test.caller, got)
		}
	}
}
