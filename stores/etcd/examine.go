package etcd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/baton-ha/baton/internal/store"
)

const examineTimeout = 2 * time.Second

// view is what one of the URL's servers says of itself.
type view struct {
	// conn has been closed. It is nil if the server does not serve, and err says why.
	conn *conn
	err  error
	// status is nil, and quota zero, if the server hides it.
	status *pb.StatusResponse
	quota  int64
}

func (b *backend) look(ctx context.Context, index int) (v view) {
	ctx, cancel := context.WithTimeout(ctx, examineTimeout)
	defer cancel()
	if v.conn, v.err = b.connect(ctx, index); v.err != nil {
		return v
	}
	defer v.conn.Close()
	v.status, _ = pb.NewMaintenanceClient(v.conn.grpc).Status(ctx, &pb.StatusRequest{})
	// The status has the quota only from 3.6 on.
	if v.quota = v.status.GetDbSizeQuota(); v.quota == 0 {
		_, metrics := v.conn.fetch(ctx, "/metrics")
		_, rest, _ := strings.Cut(metrics, "\netcd_server_quota_backend_bytes ")
		text, _, _ := strings.Cut(rest, "\n")
		quota, _ := strconv.ParseFloat(text, 64)
		v.quota = int64(quota)
	}
	return v
}

func (c *conn) Examine(ctx context.Context, d *store.Diagnosis) error {
	c.examining = true
	views := make([]view, len(c.servers))
	var looking sync.WaitGroup
	for i := range views {
		looking.Go(func() { views[i] = c.look(ctx, i) })
	}
	looking.Wait()
	var failure error
	serving := make(map[uint64]bool)
	for i, v := range views {
		d.Servers = append(d.Servers, v.row(c.servers[i]))
		if v.err != nil {
			d.Warn("%s does not serve; mend it, or take it out of the URL", c.servers[i])
		} else if v.conn.cluster != c.cluster {
			failure = errTwoClusters(c, v.conn)
		} else if v.status != nil {
			serving[v.status.GetHeader().GetMemberId()] = true
		}
	}
	if failure != nil {
		return failure
	}
	c.examineQuorum(ctx, d, len(serving))
	if by := c.skew.Load().by; by.Abs() > time.Second {
		d.Warn("this host's clock and that of %s are %v apart; synchronize them", c.address(), by.Abs().Round(time.Second))
	}
	views = slices.DeleteFunc(views, func(v view) bool { return v.status == nil })
	if len(views) == 0 {
		d.Miss("the servers' roles and sizes, which this user may not ask for")
	} else {
		c.fullest = slices.MinFunc(views, func(a, b view) int { return cmp.Compare(a.room(), b.room()) })
	}
	return nil
}

func (v view) row(address string) store.Server {
	switch {
	case v.err != nil:
		return store.Server{Address: address, Role: "unreachable", Note: v.err.Error()}
	case v.status == nil:
		return store.Server{Address: address, Role: "serving"}
	}
	id := v.status.GetHeader().GetMemberId()
	row := store.Server{Address: address, ID: strconv.FormatUint(id, 16), Role: "follower", Note: v.status.Version + ", " + mebibytes(v.status.DbSize)}
	if id == v.status.Leader {
		row.Role = "leader"
	}
	if v.quota > 0 {
		row.Note += " of " + mebibytes(v.quota)
	}
	return row
}

func mebibytes(size int64) string { return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20)) }

func (c *conn) examineQuorum(ctx context.Context, d *store.Diagnosis, serving int) {
	list, err := pb.NewClusterClient(c.grpc).MemberList(ctx, &pb.MemberListRequest{})
	if err != nil {
		d.Miss("the cluster's servers: %v", c.explain(ctx, err))
		return
	}
	voters := len(slices.DeleteFunc(list.Members, (*pb.Member).GetIsLearner))
	d.Quorum = &store.Quorum{Rule: "a majority of the voters", Voters: voters, MayFail: (voters - 1) / 2, SeenUp: serving}
	if d.Quorum.MayFail == 0 {
		d.Warn("no server may fail, and nobody is active while etcd is down; run three")
	} else if len(c.servers) < voters {
		d.Warn("the URL names %d of %d servers, and members use no others; name them all", len(c.servers), voters)
	}
}
