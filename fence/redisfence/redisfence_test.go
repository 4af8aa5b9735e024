//go:build linux

package redisfence_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/baton-ha/baton/fence"
	"github.com/baton-ha/baton/fence/redisfence"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestFence(t *testing.T) {
	ctx, relay := testenv.Context(t), testenv.NewRelay(t, testenv.StartRedis(t).Address)
	client := redis.NewClient(&redis.Options{Addr: relay.Address})
	defer client.Close()
	f := redisfence.New(client, "mark")
	add := func(pipe redis.Pipeliner) error { return pipe.Incr(ctx, "count").Err() }
	// The highest tokens, where a number in Lua is barely exact.
	const first = 1<<53 - 4

	var count *redis.IntCmd
	testenv.Must(t, f.Tx(ctx, first, func(pipe redis.Pipeliner) error {
		count = pipe.Incr(ctx, "count")
		return f.Tx(ctx, first, add)
	}))
	if count.Val() != 2 {
		t.Errorf("two transactions of one term counted to %d", count.Val())
	}

	for i, meanwhile := range []func(){func() {}, relay.Reset} {
		token := int64(first + i)
		err := f.Tx(ctx, token, func(pipe redis.Pipeliner) error {
			testenv.Must(t, f.Raise(ctx, token+1))
			meanwhile()
			return add(pipe)
		})
		if stale, ok := errors.AsType[*fence.StaleError](err); !ok || stale.Mark != token+1 {
			t.Errorf("a transaction that was overtaken gave %v", err)
		}
	}
	if err := f.Tx(ctx, first, add); !errors.Is(err, fence.ErrStale) {
		t.Errorf("an old token gave %v", err)
	}
	err := f.Tx(ctx, first+2, func(pipe redis.Pipeliner) error { _, err := pipe.Pipelined(ctx, add); return err })
	if !strings.Contains(fmt.Sprint(err), "only queue") {
		t.Errorf("an early EXEC gave %v", err)
	}
	if got := client.Get(ctx, "count").Val(); got != "2" {
		t.Errorf("refused writes took the count to %s", got)
	}

	testenv.Must(t, client.Set(ctx, "name", "text", 0).Err())
	err = redisfence.New(client, "name").Raise(ctx, 1)
	if !strings.Contains(fmt.Sprint(err), "key of its own") || client.Get(ctx, "name").Val() != "text" {
		t.Errorf("a key that is in use gave %v", err)
	}
}
