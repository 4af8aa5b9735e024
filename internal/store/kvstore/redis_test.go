//go:build linux

package kvstore_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
)

func (h handle) put(space format.Space) error {
	ctx := testenv.Context(h.t)
	return h.Put(ctx, space, format.Fence{Process: "p", Token: 1}, []format.Value{{Key: "k", Data: []byte("v")}})
}

func TestCheckpointsAreRefusedOnARedisThatLosesWrites(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	h := join(t, "redis://"+server.Address, time.Minute)
	testenv.Must(t, h.swap(h.read(), 1))
	before := h.read()
	for _, step := range [][2]string{
		{"appendonly no", "appendonly yes"},
		{"appendfsync everysec", "appendfsync always no-appendfsync-on-rewrite yes"},
		{"no-appendfsync-on-rewrite yes", "no-appendfsync-on-rewrite no"},
	} {
		if err := h.put(format.StateSpace); !errors.Is(err, store.ErrRefused) || !strings.Contains(err.Error(), step[0]) {
			t.Errorf("under %s, a checkpoint gave %v", step[0], err)
		}
		if stored := server.Do("HKEYS", "baton:g:state"); stored != "" {
			t.Errorf("under %s, %q was stored", step[0], stored)
		}
		testenv.Must(t, h.put(format.CronSpace))
		server.Do(strings.Fields("CONFIG SET " + step[1])...)
	}
	testenv.Must(t, h.put(format.StateSpace))
	// The refusals have not cost the renewals their connection.
	testenv.Must(t, h.swap(before, 1))
}

func TestARedisThatMayEvictAnyKeyIsRefused(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "maxmemory 100mb")
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu", "allkeys-random"} {
		server.Do("CONFIG", "SET", "maxmemory-policy", policy)
		assertRefused(t, open(t, "redis://"+server.Address), "maxmemory-policy "+policy)
	}
	for _, harmless := range []string{"maxmemory-policy volatile-lru", "maxmemory-policy allkeys-lru maxmemory 0"} {
		server.Do(strings.Fields("CONFIG SET " + harmless)...)
		h := join(t, "redis://"+server.Address, time.Minute)
		testenv.Must(t, h.swap(h.read(), 1))
	}
}

func TestAFullRedisStillElects(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "maxmemory 1", "appendonly yes", "appendfsync always")
	if answer := server.Do("EVAL", "return redis.pcall('SET', 'other', 'x').err", "0"); !strings.Contains(answer, "OOM") {
		t.Fatalf("the server is not full: %q", answer)
	}
	h := join(t, "redis://"+server.Address, time.Minute)
	h.register("p")
	testenv.Must(t, h.swap(h.read(), 1))
	testenv.Must(t, h.put(format.CronSpace))
	testenv.Must(t, h.put(format.StateSpace))
	testenv.Must(t, h.swap(h.read(), 2))
}

func TestTheSentinelsThatTheURLLeavesOutVoteToo(t *testing.T) {
	t.Parallel()
	master := testenv.StartRedis(t)
	var sentinels []*testenv.Redis
	for range 3 {
		sentinels = append(sentinels, testenv.StartSentinel(t, "sentinel monitor main 127.0.0.1 "+testenv.Port(master.Address)+" 2"))
	}
	for _, s := range sentinels {
		testenv.Wait(t, "the sentinels to meet", func() bool { return strings.Contains(s.Do("INFO", "sentinel"), "sentinels=3") })
	}
	// Under a second name, the sentinel still has one vote.
	alias := testenv.NewRelay(t, sentinels[0].Address)
	one, twice := join(t, "redis+sentinel://"+sentinels[0].Address+"/main", time.Minute), join(t, "redis+sentinel://"+sentinels[0].Address+","+alias.Address+"/main", time.Minute)
	testenv.Must(t, one.swap(one.read(), 1))
	before := map[handle]format.Snapshot{one: one.read(), twice: twice.read()}
	sentinels[1].Process.Kill()
	sentinels[2].Process.Kill()
	for h, from := range before {
		if err := h.swap(from, 2); err == nil || !strings.Contains(err.Error(), "no majority of the 3 sentinels") {
			t.Fatalf("with one sentinel of three, the swap gave %v", err)
		}
	}
	sentinels[0].Process.Kill()
	sentinels[1].Start()
	sentinels[2].Start()
	testenv.Must(t, one.swap(one.read(), 3))
}
