package etcd

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// pinned is a stream to the server's process. A proxy that speaks HTTP/2 keeps its clients' connections
// through a restore, and passes their next requests to the new process. It cannot do so with a stream.
type pinned struct {
	stream pb.Watch_WatchClient
	close  context.CancelFunc
	// token is the one that it was opened with.
	token *string
}

func (c *conn) pin(ctx context.Context) (err error) {
	defer context.AfterFunc(ctx, func() { c.end(errBroken) })()
	lasting, cancel := context.WithCancel(c.alive)
	c.pinned = pinned{close: cancel, token: c.token.Load()}
	c.pinned.stream, err = c.watch(lasting, c.prefix)
	return err
}

// ping fails unless that process still answers. Waiting for the stream to end would not do, as some proxies leave it open.
func (c *conn) ping(ctx context.Context) error {
	old := c.pinned
	if old.stream == nil {
		return nil
	}
	// The server would log each use of an expired token. The old stream's answer vouches for the new one.
	if old.token != c.token.Load() {
		defer old.close()
		if err := c.pin(ctx); err != nil {
			return err
		}
	}
	defer context.AfterFunc(ctx, func() { c.end(errBroken) })()
	// The watch exists, so this is refused at once. A request for progress is not always answered.
	askForWatch(old.stream, c.prefix)
	for {
		if reply, err := old.stream.Recv(); err != nil || reply.Created {
			return err
		}
	}
}

// checkHeader notices a proxy that has moved on to another cluster while the first still runs.
func (c *conn) checkHeader(header *pb.ResponseHeader) error {
	switch {
	case c.cluster != 0 && header.GetClusterId() != c.cluster:
		c.end(errors.New("another etcd cluster has taken the address"))
	case header.GetRevision() < c.revision:
		c.end(fmt.Errorf("etcd has gone back from revision %d to %d", c.revision, header.GetRevision()))
	}
	c.cluster, c.revision = header.GetClusterId(), header.GetRevision()
	return context.Cause(c.alive)
}
