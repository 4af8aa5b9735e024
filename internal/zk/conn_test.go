//go:build linux

package zk

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestPipelinedCallsGetTheirOwnRepliesAcrossTheLastXid(t *testing.T) {
	_, conn := lastingClient(t, testenv.SharedZooKeeper(t).Address)
	ctx, calls := testenv.Context(t), make([]struct{}, 200)
	conn.mu.Lock()
	conn.xid = math.MaxInt32 - 100
	conn.mu.Unlock()
	testenv.Must(t, Each(len(calls), calls, func(i int, _ struct{}) error {
		name := fmt.Sprint("/", i)
		if _, err := conn.Commit(ctx, Create(name, []byte(name), Persistent)); err != nil {
			return err
		}
		if node, err := conn.Get(ctx, name, nil); err != nil || string(node.Data) != name {
			return errors.Join(err, fmt.Errorf("%s has %q", name, node.Data))
		}
		return nil
	}))
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.xid != 300 {
		t.Errorf("the last xid was %d", conn.xid)
	}
}

func TestPingsKeepAnIdleSession(t *testing.T) {
	t.Parallel()
	server := testenv.SharedZooKeeper(t)
	config, admin := target(server.Address), server.Admin(t)
	config.SessionTimeout = 3 * time.Second
	idle := liveConn(t, connect(t, config))
	testenv.Must(t, idle.MakePath(testenv.Context(t), "/"))
	_, err := idle.Commit(testenv.Context(t), Create("/idle", nil, Ephemeral))
	testenv.Must(t, err)

	// A like session that goes silent after it shows when the server would have ended the first.
	relay := testenv.NewRelay(t, server.Address)
	config.Servers = []string{relay.Address}
	_, err = liveConn(t, connect(t, config)).Commit(testenv.Context(t), Create("/silent", nil, Ephemeral))
	testenv.Must(t, err)
	relay.BlackHole()
	testenv.Wait(t, "the silent session to expire", func() bool {
		exists, _, err := admin.Exists(idle.Abs("/silent"))
		return err == nil && !exists
	})
	if _, err := idle.Commit(testenv.Context(t), Check("/idle", 0)); err != nil {
		t.Errorf("the idle session's node: %v", err)
	}
}

func TestAHardQuotaAndATTLThatIsSwitchedOffGiveTypedErrors(t *testing.T) {
	server, ctx := testenv.SharedZooKeeper(t), testenv.Context(t)
	_, conn := lastingClient(t, server.Address)
	admin, quota := server.Admin(t), "/zookeeper/quota"+conn.Abs("/")
	admin.Put(quota+"/zookeeper_limits", "count=-1,bytes=-1=;byteHardLimit=10;countHardLimit=-1")
	admin.Put(quota+"/zookeeper_stats", "count=1,bytes=0")
	for _, c := range []struct {
		op   Op
		want error
		fix  string
	}{
		{Create("/large", make([]byte, 11), Persistent), ErrQuota, "setquota"},
		{Create("/brief", nil, Persistent).WithTTL(time.Hour), ErrUnsupported, "extendedTypesEnabled=true"},
	} {
		for _, ops := range [][]Op{{c.op}, {Check("/", AnyVersion), c.op, Check("/", AnyVersion)}} {
			_, err := conn.Commit(ctx, ops...)
			refusal, refused := errors.AsType[*Refusal](err)
			if !refused || refusal.Step != len(ops)/2 || !errors.Is(err, c.want) || !strings.Contains(err.Error(), c.fix) || Passing(err) {
				t.Errorf("%d steps returned %v", len(ops), err)
			}
		}
	}
	testenv.Must(t, conn.Touch(ctx))
}

func TestCloseEndsCallsAndTheSessionAndLeavesNothingRunning(t *testing.T) {
	server, ctx := testenv.SharedZooKeeper(t), testenv.Context(t)
	admin := server.Admin(t)
	testenv.Must(t, admin.Multi())
	before := goleak.IgnoreCurrent()
	config := target(server.Address)
	config.FollowConfig, config.SessionTimeout = true, 40*time.Second
	client := connect(t, config)
	conn := liveConn(t, client)
	testenv.Must(t, conn.MakePath(ctx, "/"))
	_, err := conn.Commit(ctx, Create("/mine", nil, Ephemeral))
	testenv.Must(t, errors.Join(err, conn.AddWatch(ctx, "/", true, &Watcher{Fire: func() {}})))
	var callers sync.WaitGroup
	for range 2 * lowPriorityRequests {
		callers.Go(func() {
			var err error
			for err == nil {
				_, err = conn.Get(LowPriority(ctx), "/", &Watcher{Fire: func() {}})
			}
			if !errors.Is(err, ErrLinkLost) {
				t.Errorf("a read returned %v", err)
			}
		})
	}
	testenv.Must(t, conn.Touch(ctx))
	client.Close()
	callers.Wait()
	goleak.VerifyNone(t, before)
	if _, err := client.Conn(ctx); !errors.Is(err, ErrClosed) {
		t.Errorf("a closed client returned %v", err)
	}
	began := time.Now()
	testenv.Wait(t, "the node to go", func() bool { return len(admin.Tree(conn.Abs("/"))) == 1 })
	if time.Since(began) > conn.Timeout/2 {
		t.Error("the session was left to expire")
	}
}
