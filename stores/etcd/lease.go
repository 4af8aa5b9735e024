package etcd

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

// lease is one of etcd's. It tells only who is present: no term depends on it.
type lease struct {
	id       clientv3.LeaseID
	lifetime time.Duration
}

// putWithLease renews the client's lease, and returns an operation that makes a revision only if the key must change.
func (c *conn) putWithLease(ctx context.Context, key string, edit kvstore.Edit) (clientv3.Op, error) {
	l := c.lease.Load()
	err := c.ask(ctx, func() error {
		if l != nil && l.lifetime == edit.Lifetime {
			if exists, err := c.keepAlive(ctx, l.id); exists || err != nil {
				return err
			}
		}
		seconds := int64((edit.Lifetime + time.Second - 1) / time.Second)
		reply, err := pb.NewLeaseClient(c.grpc).LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: seconds})
		if err == nil {
			l = &lease{clientv3.LeaseID(reply.ID), edit.Lifetime}
			c.lease.Store(l)
		}
		return err
	})
	if err != nil {
		return clientv3.Op{}, err
	}
	unchanged := []clientv3.Cmp{has(key, edit.Data), clientv3.Compare(clientv3.LeaseValue(key), "=", l.id)}
	return clientv3.OpTxn(unchanged, nil, []clientv3.Op{clientv3.OpPut(key, string(edit.Data), clientv3.WithLease(l.id))}), nil
}

func (c *conn) keepAlive(ctx context.Context, id clientv3.LeaseID) (exists bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pb.NewLeaseClient(c.grpc).LeaseKeepAlive(ctx)
	if err != nil {
		return false, err
	}
	// Recv gives the cause of a failed Send.
	_ = stream.Send(&pb.LeaseKeepAliveRequest{ID: int64(id)})
	_ = stream.CloseSend()
	reply, err := stream.Recv()
	return reply.GetTTL() > 0, err
}
