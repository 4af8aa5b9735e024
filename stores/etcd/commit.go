package etcd

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

// fanOut is the length of the lists into which a long one is split. etcd limits
// the sum of the lengths along each path of nested transactions, and not their total.
const fanOut = 16

// Commit sends one transaction, in which each write is a transaction of its own.
func (c *conn) Commit(ctx context.Context, batch kvstore.Batch) (applied []bool, err error) {
	var writes []clientv3.Op
	var notices []string
	for _, write := range batch.Writes {
		op, err := c.writeOp(ctx, write, batch.Swaps)
		if err != nil {
			return nil, err
		}
		if writes = append(writes, op); write.Notification != "" {
			notices = append(notices, write.Notification)
		}
	}
	ops, depth := nest(writes)
	lists := len(ops)
	if len(notices) > 0 {
		ops = append(ops, clientv3.OpPut(c.noticeKey(), strings.Join(notices, "\n")))
	}
	// This never runs. It makes etcd check its quota and the user's right to write, which some versions skip in nested transactions.
	checked := []clientv3.Op{clientv3.OpPut(c.noticeKey(), "")}
	reply, err := c.do(ctx, clientv3.OpTxn(nil, ops, checked))
	if err != nil {
		return nil, err
	}
	if answers := reply.Txn().Responses; len(answers) == len(ops) {
		applied = succeeded(answers[:lists], depth)
	}
	if len(applied) != len(writes) {
		return nil, kvstore.Refused(errors.New("it does not answer nested transactions as etcd does"), "use etcd itself")
	}
	if c.examining && len(notices) > 0 {
		_, err = c.do(ctx, clientv3.OpTxn(nil, []clientv3.Op{clientv3.OpDelete(c.noticeKey())}, nil))
	}
	return applied, err
}

func (c *conn) writeOp(ctx context.Context, write kvstore.Write, isSwap bool) (clientv3.Op, error) {
	var conditions []clientv3.Cmp
	var ops []clientv3.Op
	// The record's bytes are compared, and not its revision, which a restored cluster gives out again.
	record := c.key(kvstore.Records, write.Group)
	if write.Group != "" && write.Is == nil {
		conditions = append(conditions, clientv3.Compare(clientv3.CreateRevision(record), "=", 0))
	} else if write.Group != "" {
		conditions = append(conditions, has(record, write.Is))
	}
	if write.Becomes != nil {
		if ops = append(ops, clientv3.OpPut(record, string(write.Becomes))); isSwap {
			ops = append(ops, clientv3.OpPut(c.key(written, write.Group), strconv.FormatInt(c.now().UnixMicro(), 10)))
		}
	}
	for _, edit := range write.Edits {
		switch key := c.key(edit.Bucket, edit.Name); {
		case edit.Lifetime > 0:
			op, err := c.putWithLease(ctx, key, edit)
			if err != nil {
				return op, err
			}
			ops = append(ops, op)
		case edit.Data != nil:
			ops = append(ops, clientv3.OpPut(key, string(edit.Data)))
		case edit.Was != nil:
			ops = append(ops, clientv3.OpTxn([]clientv3.Cmp{has(key, edit.Was)}, []clientv3.Op{clientv3.OpDelete(key)}, nil))
		case edit.Bucket == kvstore.Records:
			ops = append(ops, clientv3.OpDelete(key), clientv3.OpDelete(c.key(written, edit.Name)))
		default:
			ops = append(ops, clientv3.OpDelete(key))
		}
	}
	ops, _ = nest(ops)
	return clientv3.OpTxn(conditions, ops, nil), nil
}

func has(key string, data []byte) clientv3.Cmp {
	return clientv3.Compare(clientv3.Value(key), "=", string(data))
}

// nest wraps operations in transactions until the list is short, and returns how deep they now are.
func nest(ops []clientv3.Op) (_ []clientv3.Op, depth int) {
	for ; len(ops) > 2*fanOut; depth++ {
		var lists []clientv3.Op
		for some := range slices.Chunk(ops, fanOut) {
			lists = append(lists, clientv3.OpTxn(nil, some, nil))
		}
		ops = lists
	}
	return ops, depth
}

// succeeded returns the outcomes of the transactions that nest has put at a depth.
func succeeded(answers []*pb.ResponseOp, depth int) (outcomes []bool) {
	for _, answer := range answers {
		if txn := answer.GetResponseTxn(); depth > 0 {
			outcomes = append(outcomes, succeeded(txn.GetResponses(), depth-1)...)
		} else if txn != nil {
			outcomes = append(outcomes, txn.Succeeded)
		}
	}
	return outcomes
}
