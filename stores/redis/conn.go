package redis

import (
	"context"
	_ "embed"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

var (
	//go:embed write.lua
	writeSource string
	writeScript = redis.NewScript(writeSource)
)

// conn is a connection to the master and, if there are any, to its sentinels.
type conn struct {
	*backend
	address   string
	client    *client
	sentinels *sentinels
}

func (c *conn) Close() {
	c.client.close()
	c.sentinels.close()
}

func (c *conn) hash(bucket string) string  { return c.prefix + ":" + bucket }
func (c *conn) times(bucket string) string { return c.hash(bucket) + ":written" }

// channel has the database's number, because all databases share their channels.
func (c *conn) channel() string { return c.prefix + ":notices:" + strconv.Itoa(c.database) }

// fields reads a reply of alternating names and values.
func fields(reply any) map[string]string {
	items, _ := reply.([]any)
	found := make(map[string]string)
	for i := 0; i+1 < len(items); i += 2 {
		found[fmt.Sprint(items[i])] = fmt.Sprint(items[i+1])
	}
	return found
}

func (c *conn) Get(ctx context.Context, keys []kvstore.Key) ([]kvstore.Entry, error) {
	return c.read(ctx, "HMGET", kvstore.ByBucket(keys))
}

func (c *conn) List(ctx context.Context, buckets []string, withData bool) (entries []kvstore.Entry, err error) {
	if withData {
		whole := make(map[string][]string)
		for _, bucket := range buckets {
			whole[bucket] = nil
		}
		return c.read(ctx, "HGETALL", whole)
	}
	batch := c.client.Pipeline()
	replies := make(map[string]*redis.StringSliceCmd)
	for _, bucket := range buckets {
		replies[bucket] = batch.HKeys(ctx, c.hash(bucket))
	}
	err = c.client.send(ctx, batch)
	for bucket, reply := range replies {
		for _, name := range reply.Val() {
			entries = append(entries, kvstore.Entry{Key: kvstore.Key{Bucket: bucket, Name: name}})
		}
	}
	return entries, err
}

// scanStep is how many keys one SCAN looks at, which keeps the server from its other clients for about a millisecond.
const scanStep = 2000

var globCharacter = regexp.MustCompile(`[*?[\]\\]`)

func (c *conn) Buckets(ctx context.Context, group string, cursor uint64) (names []string, next uint64, err error) {
	start, batch := c.hash(group+":"), c.client.Pipeline()
	reply := batch.Scan(ctx, cursor, globCharacter.ReplaceAllString(start, `\$0`)+"*", scanStep)
	err = c.client.send(ctx, batch)
	keys, next := reply.Val()
	for _, key := range keys {
		names = append(names, strings.TrimPrefix(key, start))
	}
	return names, next, err
}

// read runs a command, with each bucket's names, on its data and on its times.
func (c *conn) read(ctx context.Context, command string, names map[string][]string) (entries []kvstore.Entry, err error) {
	// A server that is out of memory would refuse a transaction.
	batch := c.client.Pipeline()
	replies := make(map[string]*redis.Cmd)
	for bucket := range names {
		for _, hash := range []string{c.hash(bucket), c.times(bucket)} {
			request := []any{command, hash}
			for _, name := range names[bucket] {
				request = append(request, name)
			}
			replies[hash] = batch.Do(ctx, request...)
		}
	}
	now := batch.Time(ctx)
	if err := c.client.send(ctx, batch); err != nil {
		return nil, err
	}
	for bucket := range names {
		times := byName(replies[c.times(bucket)].Val(), names[bucket])
		for name, data := range byName(replies[c.hash(bucket)].Val(), names[bucket]) {
			written, _ := strconv.ParseInt(times[name], 10, 64) // One without a time is very old.
			entries = append(entries, kvstore.Entry{Key: kvstore.Key{Bucket: bucket, Name: name}, Data: []byte(data), Age: now.Val().Sub(time.UnixMicro(written))})
		}
	}
	return entries, nil
}

// byName reads the reply of HMGET or, without names, of HGETALL.
func byName(reply any, names []string) map[string]string {
	if len(names) == 0 {
		return fields(reply)
	}
	values, _ := reply.([]any)
	found := make(map[string]string)
	for i, value := range values {
		if text, exists := value.(string); exists {
			found[names[i]] = text
		}
	}
	return found
}

func (c *conn) Commit(ctx context.Context, batch kvstore.Batch) (applied []bool, err error) {
	replicas := 0
	if batch.Durable {
		if replicas, err = c.replicasNeeded(ctx); err != nil {
			return nil, err
		}
	}
	keys, args := []string{c.hash(kvstore.Records), c.times(kvstore.Records)}, []any{c.channel(), batch.Swaps}
	for _, write := range batch.Writes {
		args = append(args, write.Group, write.Is, write.Becomes, write.Notification, len(write.Edits))
		for _, edit := range write.Edits {
			data := edit.Data
			if data == nil {
				data = edit.Was
			}
			keys, args = append(keys, c.hash(edit.Bucket), c.times(edit.Bucket)), append(args, edit.Name, edit.Data != nil, data)
		}
	}
	err = c.client.run(ctx, func() error {
		if applied, err = writeScript.Run(ctx, c.client, keys, args...).BoolSlice(); replicas == 0 || !slices.Contains(applied, true) {
			return err
		}
		// The answer comes a little early, so that it can name the cause: an idle server notices the timeout
		// up to 100 ms late. It must still take over 3/4 of the time, or the next try would get no more.
		deadline, _ := ctx.Deadline()
		confirmed, err := c.client.Do(ctx, "WAIT", replicas, max(time.Until(deadline).Milliseconds()*25/32, 1)).Int()
		if err == nil && confirmed < replicas {
			err = fmt.Errorf("%d of the %d replicas needed have confirmed a write; mend the replication, or lower the option replicas", confirmed, replicas)
		}
		return err
	})
	return applied, err
}

// replicasNeeded fails unless most sentinels still name this master. So once they have
// named another, nothing that is sent to this one counts, even if it is alive.
func (c *conn) replicasNeeded(ctx context.Context) (int, error) {
	if c.sentinels == nil {
		return c.replicas, nil
	}
	agreed, err := c.sentinels.agree(ctx)
	switch {
	case err != nil:
		return 0, err
	case agreed.master != c.address:
		return 0, fmt.Errorf("the sentinels have replaced %s with %s", c.address, agreed.master)
	case c.replicas == asSentinelSees:
		// With the master, these are a majority.
		return (agreed.replicasUp + 1) / 2, nil
	}
	return c.replicas, nil
}

func (c *conn) Listen(ctx context.Context, ready func(), notify func(string)) error {
	listener, err := open(ctx, c.address, c.tls, c.login, 0)
	if err != nil {
		return err
	}
	defer listener.close()
	return listener.run(ctx, func() error {
		subscription := listener.pool.Subscribe(ctx, c.channel())
		defer subscription.Close()
		for {
			switch message, err := subscription.Receive(ctx); message := message.(type) {
			case *redis.Subscription:
				ready()
			case *redis.Message:
				notify(message.Payload)
			default:
				return err
			}
		}
	})
}
