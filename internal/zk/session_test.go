//go:build linux

package zk

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.ConfigureShared([]string{"forceSync=no", "minSessionTimeout=1000"}, "-Dzookeeper.enforceQuota=true")
	testenv.Main(m)
}

func connect(t *testing.T, config Config) *Client {
	config.Logger = slog.New(slog.DiscardHandler)
	client := New(config)
	t.Cleanup(client.Close)
	return client
}

func target(servers ...string) Config {
	return Config{Target: Target{Servers: servers, Chroot: testenv.Chroot()}}
}

func liveConn(t *testing.T, client *Client) *Conn {
	t.Helper()
	conn, err := client.Conn(testenv.Context(t))
	testenv.Must(t, err)
	return conn
}

func nextConn(t *testing.T, client *Client, old *Conn) *Conn {
	t.Helper()
	testenv.Receive(t, "the connection to die", old.Dead())
	return liveConn(t, client)
}

func TestAWriteIsNeverSentOnALaterConnection(t *testing.T) {
	relay := testenv.NewRelay(t, testenv.SharedZooKeeper(t).Address)
	client := connect(t, target(relay.Address))
	client.Serve(30 * time.Second)
	first := liveConn(t, client)
	testenv.Must(t, first.MakePath(testenv.Context(t), "/"))

	// A caller has enqueued its write, and is descheduled until there is another connection.
	late, err := first.newCall(t.Context(), 0)
	testenv.Must(t, err)
	late.request = first.resolve(Create("/late", nil, Persistent)).Request()
	first.enqueue(late)
	relay.Reset()
	second := nextConn(t, client, first)
	first.send()

	if _, err := first.await(testenv.Context(t), late); !errors.Is(err, ErrLinkLost) || errors.Is(err, ErrNotSent) {
		t.Errorf("the write returned %v", err)
	}
	if _, err := first.Commit(testenv.Context(t), Create("/late", nil, Persistent)); !errors.Is(err, ErrNotSent) {
		t.Errorf("a write on the dead connection returned %v", err)
	}
	testenv.Must(t, second.Touch(testenv.Context(t)))
	if _, err := second.Get(testenv.Context(t), "/late", nil); !errors.Is(err, ErrNoNode) || second.Session != first.Session {
		t.Fatalf("a read returned %v, in session %d", err, second.Session)
	}
}

func TestASessionOutOfReachIsReplacedAndItsNodesGo(t *testing.T) {
	t.Parallel()
	relay := testenv.NewRelay(t, testenv.SharedZooKeeper(t).Address)
	client := connect(t, target(relay.Address))
	first := liveConn(t, client)
	testenv.Must(t, first.MakePath(testenv.Context(t), "/"))
	_, err := first.Commit(testenv.Context(t), Create("/mine", nil, Ephemeral))
	testenv.Must(t, err)

	relay.BlackHole()
	testenv.Receive(t, "the session to end", first.SessionOver())
	relay.Heal()

	second := liveConn(t, client)
	if first.Timeout != 4*time.Second || second.Session != first.Session+1 {
		t.Fatalf("the timeout was %v, and session %d followed %d", first.Timeout, second.Session, first.Session)
	}
	testenv.Wait(t, "the old session's node to go", func() bool {
		_, err := liveConn(t, client).Get(testenv.Context(t), "/mine", nil)
		return errors.Is(err, ErrNoNode)
	})
}

func TestAWatchIsSharedAndSurvivesReconnects(t *testing.T) {
	server := testenv.SharedZooKeeper(t)
	relay := testenv.NewRelay(t, server.Address)
	client, admin := connect(t, target(relay.Address)), server.Admin(t)
	client.Serve(30 * time.Second)
	conn := liveConn(t, client)
	admin.Put(conn.Abs("/node"), "")
	var fired atomic.Int32
	for round := range int32(20) {
		for range 3 {
			_, err := conn.Get(testenv.Context(t), "/node", &Watcher{Fire: func() { fired.Add(1) }})
			testenv.Must(t, err)
		}
		relay.BlackHole()
		relay.Reset()
		admin.Put(conn.Abs("/node"), fmt.Sprint(round))
		relay.Heal()
		conn = nextConn(t, client, conn)
		testenv.Wait(t, "the event", func() bool { return fired.Load() == 3*(round+1) })
	}
}

func TestNamesAreResolvedAgainAndBadOnesDoNotMatter(t *testing.T) {
	server := testenv.SharedZooKeeper(t)
	_, port, _ := net.SplitHostPort(testenv.FreeAddress(t))
	at := func(ip string) *testenv.Relay {
		return testenv.NewRelayAt(t, net.JoinHostPort(ip, port), server.Address)
	}
	old, silent, moved := at("127.0.0.2"), at("127.0.0.3"), at("127.0.0.4")
	silent.BlackHole()

	var mu sync.Mutex
	addresses := []string{"127.0.0.3", "127.0.0.2"}
	config := target("unknown:"+port, "service:"+port)
	config.Lookup = func(_ context.Context, host string) ([]string, error) {
		mu.Lock()
		defer mu.Unlock()
		if host != "service" || addresses == nil {
			return nil, errors.New("no such host")
		}
		return addresses, nil
	}
	client := connect(t, config)
	client.Serve(10 * time.Second)
	conn := liveConn(t, client)

	for _, step := range []struct {
		answer []string
		leave  *testenv.Relay
	}{{[]string{"127.0.0.4"}, old}, {nil, moved}} {
		mu.Lock()
		addresses = step.answer
		mu.Unlock()
		old.BlackHole()
		step.leave.Reset()
		if conn = nextConn(t, client, conn); conn.Session != 1 || conn.raw.RemoteAddr().String() != moved.Address {
			t.Fatalf("session %d at %v", conn.Session, conn.raw.RemoteAddr())
		}
	}
}

func TestAnUnreachableServerIsExplainedAndLeavesNothingRunning(t *testing.T) {
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	silent := testenv.NewRelay(t, web.Listener.Addr().String())
	silent.BlackHole()
	for want, address := range map[string]string{
		"connection refused":          testenv.FreeAddress(t),
		"does not answer":             silent.Address,
		"not a ZooKeeper client port": talker(t),
	} {
		before := goleak.IgnoreCurrent()
		client := connect(t, target(address))
		testenv.Wait(t, want, func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancel()
			_, err := client.Conn(ctx)
			return strings.Contains(err.Error(), want)
		})
		client.Close()
		testenv.Wait(t, "the client's goroutines to end", func() bool {
			// The relay has one for each connection, and may accept the client's last after it has closed.
			silent.Reset()
			return goleak.Find(before) == nil
		})
	}
}

// talker greets its clients in another protocol.
func talker(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Read(make([]byte, 100))
			_, _ = fmt.Fprintln(conn, "SSH-2.0-Test")
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestAnObserversShortSessionMakesWayForAMember(t *testing.T) {
	client := connect(t, target(testenv.SharedZooKeeper(t).Address))
	liveConn(t, client)
	client.Serve(30 * time.Second)
	if granted := liveConn(t, client).Timeout; granted != 30*time.Second {
		t.Fatalf("the session lasts %v", granted)
	}
}
