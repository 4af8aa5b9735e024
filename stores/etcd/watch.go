package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

// watchID is one that no server would choose for a stream's first watch.
const watchID = 7

// noticeKey has the notifications of the latest commit that had any, one to a line.
// Watching it spares each client the data of all the others' writes.
func (c *conn) noticeKey() string { return c.key("marks", "notice") }

// watch returns once the server has made the watch. The stream ends with ctx.
func (c *conn) watch(ctx context.Context, key string) (pb.Watch_WatchClient, error) {
	stream, err := pb.NewWatchClient(c.grpc).Watch(ctx)
	if err != nil {
		return nil, err
	}
	askForWatch(stream, key)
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

// askForWatch leaves it to Recv to give the cause of a failure.
func askForWatch(stream pb.Watch_WatchClient, key string) {
	create := &pb.WatchCreateRequest{Key: []byte(key), WatchId: watchID}
	_ = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}})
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
