package batonhttp_test

import (
	"context"
	"fmt"
	"io"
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
	for ready := batonhttp.Endpoints(member, batonhttp.EndpointsOptions{}); ask(ready, httptest.NewRequest("GET", "/ready", nil)).Code != http.StatusOK; {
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
	response, err := http.Post(url, "text/plain", strings.NewReader(body))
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
	var load sync.WaitGroup
	const clients, requests = 6, 150
	for client := range clients {
		load.Go(func() {
			for i := range requests {
				body := fmt.Sprint(client, "-", i)
				if status, answer := post(t, hosts[client%3].URL, body); status != http.StatusOK || answer != body {
					t.Errorf("%s got %d %s", body, status, answer)
				}
			}
		})
	}
	for handovers := 0; count.Load() < clients*requests && handovers < 1000 && !t.Failed(); handovers++ {
		if _, err := hosts[0].Group().Handover(t.Context(), ""); err != nil {
			t.Error(err)
		}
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
		b.Load().Config.Handler.ServeHTTP(w, r)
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
	for _, test := range []struct {
		caller, header, query string
		want                  int
	}{
		{"127.0.0.1:1", "Accept", "", 503}, {"[::1]:1", "Accept", "?wait=1m", 503}, {"[::ffff:172.17.0.2]:1", "Accept", "", 503},
		{"172.18.0.2:1", "Accept", "", 403}, {"127.0.0.1:1", "X-Forwarded-For", "", 403}, {"127.0.0.1:1", "Sec-Fetch-Site", "", 403},
		{"127.0.0.1:1", "Accept", "?wait=5", 400}, {"127.0.0.1:1", "Accept", "?wait=2m", 400},
	} {
		request := httptest.NewRequest("GET", "/hold"+test.query, nil)
		request.RemoteAddr = test.caller
		request.Header.Set(test.header, "x")
		if got := ask(endpoints, request).Code; got != test.want {
			t.Errorf("%+v got %d", test, got)
		}
	}
}
