package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

// watchID is one that no server would choose for a stream's first watch.
const watchID = 7

// noticeKey has the notifications of the latest commit that had any, one to a line.
// Watching it spares each client the data of all the others' writes.
func (c *conn) noticeKey() string { return c.prefix + "notice" }

// watch returns once the server has made the watch. The stream ends with ctx.
func (c *conn) watch(ctx context.Context, key string) (pb.Watch_WatchClient, error) {
	stream, err := pb.NewWatchClient(c.grpc).Watch(ctx)
	if err != nil {
		return nil, err
	}
	create := &pb.WatchCreateRequest{Key: []byte(key), WatchId: watchID}
	// Recv gives the cause of a failed Send.
	_ = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}})
	switch reply, err := stream.Recv(); {
	case err != nil:
		return nil, err
	case reply.Canceled:
		return nil, errors.New("etcd has refused a watch: " + reply.CancelReason)
	case reply.WatchId != watchID:
		// The proxy numbers watches itself. It also resumes them on a restored cluster, which nothing would then show.
		return nil, kvstore.Refused(errors.New("it is etcd's gRPC proxy, which hides a restore, or older than 3.4"), "name the cluster's own servers")
	}
	return stream, nil
}

// watchForRestart ends the connection with a stream on which nothing happens. A proxy that speaks
// HTTP/2 keeps its clients' connections while the server restarts, but it cannot keep their streams.
func (c *conn) watchForRestart(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { c.end(errBroken) })()
	stream, err := c.watch(c.alive, c.prefix)
	if err != nil {
		return err
	}
	c.background.Go(func() {
		for {
			// A compaction may cancel the watch, but leaves its stream.
			if _, err := stream.Recv(); err != nil {
				c.end(fmt.Errorf("%w: %s", errBroken, rpctypes.ErrorDesc(err)))
				return
			}
		}
	})
	return nil
}

// Listen asks for no old revision, so only a watch that has fallen behind can meet a compaction.
// It then fails, and its caller listens again and reads everything afresh.
func (c *conn) Listen(ctx context.Context, ready func(), notify func(string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.watch(ctx, c.noticeKey())
	if err != nil {
		return err
	}
	for ready(); ; {
		reply, err := stream.Recv()
		if err != nil {
			return err
		} else if reply.Canceled {
			return fmt.Errorf("etcd has cancelled the watch, with its history compacted up to revision %d", reply.CompactRevision)
		}
		for _, event := range reply.Events {
			for text := range strings.FieldsSeq(string(event.GetKv().GetValue())) {
				notify(text)
			}
		}
	}
}
