package etcd

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

const (
	// maxOps is etcd's default limit for a transaction. It is even, so a record is read together with its time.
	maxOps = 128
	// written is the bucket that has the time of each record's last swap. No other entry has an age.
	written = "written"
)

func (c *conn) key(bucket, name string) string { return c.prefix + bucket + "/" + name }

func (c *conn) Get(ctx context.Context, keys []kvstore.Key) ([]kvstore.Entry, error) {
	var pairs, others []clientv3.Op
	for _, key := range keys {
		if get := clientv3.OpGet(c.key(key.Bucket, key.Name)); key.Bucket == kvstore.Records {
			pairs = append(pairs, get, clientv3.OpGet(c.key(written, key.Name)))
		} else {
			others = append(others, get)
		}
	}
	entries, err := c.read(ctx, append(pairs, others...))
	if err == nil && len(entries) < len(keys) && keys[0].Bucket == kvstore.Sessions {
		// A full etcd takes no heartbeats, so members that run would be reported as gone.
		err = c.refuseIfFull(ctx)
	}
	times := make(map[string]int64)
	entries = slices.DeleteFunc(entries, func(e kvstore.Entry) bool {
		if e.Bucket == written {
			times[e.Name], _ = strconv.ParseInt(string(e.Data), 10, 64) // One without a time is very old.
		}
		return e.Bucket == written
	})
	for i, entry := range entries {
		if entry.Bucket == kvstore.Records {
			entries[i].Age = c.now().Sub(time.UnixMicro(times[entry.Name]))
		}
	}
	return entries, err
}

func (c *conn) List(ctx context.Context, buckets []string, withData bool) ([]kvstore.Entry, error) {
	options := []clientv3.OpOption{clientv3.WithPrefix()}
	if !withData {
		options = append(options, clientv3.WithKeysOnly())
	}
	var ops []clientv3.Op
	for _, bucket := range buckets {
		ops = append(ops, clientv3.OpGet(c.key(bucket, ""), options...))
	}
	return c.read(ctx, ops)
}

func (c *conn) Buckets(ctx context.Context, group string, _ uint64) ([]string, uint64, error) {
	entries, err := c.read(ctx, []clientv3.Op{clientv3.OpGet(c.prefix+group+":", clientv3.WithPrefix(), clientv3.WithKeysOnly())})
	return kvstore.BucketNames(entries, group), 0, err
}

func (c *conn) read(ctx context.Context, ops []clientv3.Op) (entries []kvstore.Entry, err error) {
	for some := range slices.Chunk(ops, maxOps) {
		found, err := c.readTogether(ctx, some)
		if errors.Is(err, errFull) {
			// A full etcd 3.4 refuses even a transaction that only reads.
			found, err = c.readSingly(ctx, some)
		}
		if err != nil {
			return nil, err
		}
		for _, kv := range found {
			// A key with more parts belongs to a store whose prefix begins with this one's.
			if parts := strings.Split(strings.TrimPrefix(string(kv.Key), c.prefix), "/"); len(parts) == 2 {
				entries = append(entries, kvstore.Entry{Key: kvstore.Key{Bucket: parts[0], Name: parts[1]}, Data: kv.Value, Order: kv.ModRevision})
			}
		}
	}
	return entries, nil
}

func (c *conn) readTogether(ctx context.Context, ops []clientv3.Op) (found []*mvccpb.KeyValue, err error) {
	reply, err := c.do(ctx, clientv3.OpTxn(nil, ops, nil))
	if err != nil {
		return nil, err
	}
	for _, answer := range reply.Txn().Responses {
		found = append(found, answer.GetResponseRange().GetKvs()...)
	}
	return found, nil
}

func (c *conn) readSingly(ctx context.Context, ops []clientv3.Op) (found []*mvccpb.KeyValue, err error) {
	for _, op := range ops {
		reply, err := c.do(ctx, op)
		if err != nil {
			return nil, err
		}
		found = append(found, reply.Get().Kvs...)
	}
	return found, nil
}
