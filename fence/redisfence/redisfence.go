// Package redisfence is package fence for Redis. It stands apart so that only its
// users link the Redis client.
//
// The mark is a key beside the data. It must not expire or be evicted. A failover of
// Redis that loses the newest writes can lose the mark with them.
package redisfence

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/baton-ha/baton/fence"
	"github.com/baton-ha/baton/internal/format"
)

// raise writes only a higher token, since any write fails the transactions under way.
var raise = redis.NewScript(`
local mark = redis.call('GET', KEYS[1])
if not mark or (tonumber(mark) and tonumber(mark) < tonumber(ARGV[1])) then
	redis.call('SET', KEYS[1], ARGV[1])
	return ARGV[1]
end
return mark`)

// Fence is one resource's mark. It is safe for concurrent use.
type Fence struct {
	client redis.UniversalClient
	key    string
}

// New returns the fence whose mark is at key. In a cluster, give that key the hash
// tag of the keys that it guards.
func New(client redis.UniversalClient, key string) *Fence { return &Fence{client, key} }

// Raise makes token the mark, or fails with [fence.ErrStale]. Once it has returned,
// no transaction of an earlier term can be applied.
func (f *Fence) Raise(ctx context.Context, token int64) error {
	if err := format.ValidateToken(token); err != nil {
		return err
	}
	mark, err := raise.Run(ctx, f.client, []string{f.key}, token).Text()
	return f.compare(token, mark, err)
}

func (f *Fence) compare(token int64, text string, err error) error {
	if err != nil && !errors.Is(err, redis.Nil) {
		return fmt.Errorf("check the fence at %q: %w", f.key, err)
	}
	switch mark, malformed := strconv.ParseInt(text, 10, 64); {
	case err == nil && malformed != nil:
		return fmt.Errorf("the key %q holds no token; give the fence a key of its own", f.key)
	case mark > token:
		return &fence.StaleError{Token: token, Mark: mark}
	case mark < token:
		return fmt.Errorf("the mark at %q was lowered or deleted meanwhile; try again", f.key)
	}
	return nil
}

// Tx raises the mark, and applies the commands that queue adds in one MULTI, if
// token is still the mark. The commands have their results once Tx has returned.
//
// The error matches [fence.ErrStale] if a later term has raised the mark. Nothing has
// then been applied since it did.
func (f *Fence) Tx(ctx context.Context, token int64, queue func(redis.Pipeliner) error) error {
	if err := f.Raise(ctx, token); err != nil {
		return err
	}
	err := f.client.Watch(ctx, func(tx *redis.Tx) error {
		mark, err := tx.Get(ctx, f.key).Result()
		if err := f.compare(token, mark, err); err != nil {
			return err
		}
		_, err = tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return queue(sealed{pipe}) })
		return err
	}, f.key)
	if _, answered := errors.AsType[redis.Error](err); err == nil || errors.Is(err, fence.ErrStale) || answered && !errors.Is(err, redis.TxFailedErr) {
		return err
	}
	// After a freeze, a takeover shows as a failed EXEC or a closed connection.
	if mark, _ := f.client.Get(ctx, f.key).Int64(); mark > token {
		return fmt.Errorf("%w (%w)", &fence.StaleError{Token: token, Mark: mark}, err)
	}
	return err
}

// sealed refuses an early EXEC, which would end the WATCH and leave later commands unfenced.
type sealed struct{ redis.Pipeliner }

var errSealed = errors.New("a fenced transaction is executed by Tx; only queue commands in it")

func (sealed) Exec(context.Context) ([]redis.Cmder, error) { return nil, errSealed }

func (sealed) Pipelined(context.Context, func(redis.Pipeliner) error) ([]redis.Cmder, error) {
	return nil, errSealed
}

func (sealed) TxPipelined(context.Context, func(redis.Pipeliner) error) ([]redis.Cmder, error) {
	return nil, errSealed
}

func (s sealed) Pipeline() redis.Pipeliner   { return s }
func (s sealed) TxPipeline() redis.Pipeliner { return s }
