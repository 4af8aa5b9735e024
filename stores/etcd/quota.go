package etcd

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-ha/baton/internal/store"
)

const (
	defaultQuota = 2 << 30
	// renewalSize is about what a renewal adds to the database, beside the prefix in each of its three keys.
	renewalSize      = 720
	renewalsPerLease = 4
)

// room is what the server can still store. It reuses the pages that a compaction has freed.
func (v view) room() int64 {
	quota := v.quota
	if quota <= 0 {
		quota = defaultQuota
	}
	return max(quota-v.status.GetDbSizeInUse(), 0)
}

// refuseIfFull returns nil if the server does not say.
func (c *conn) refuseIfFull(ctx context.Context) error {
	status, _ := pb.NewMaintenanceClient(c.grpc).Status(ctx, &pb.StatusRequest{})
	if isFull(status) {
		return c.explain(ctx, rpctypes.ErrNoSpace)
	}
	return nil
}

func isFull(status *pb.StatusResponse) bool {
	return slices.ContainsFunc(status.GetErrors(), func(alarm string) bool { return strings.Contains(alarm, pb.AlarmType_NOSPACE.String()) })
}

// Forecast says how long the quota lasts, because each renewal makes a revision that only a compaction removes.
func (c *conn) Forecast(ctx context.Context, lease time.Duration, d *store.Diagnosis) {
	v, outlook := c.fullest, "renewals fill its quota"
	if v.quota > 0 && v.status.GetDbSize() > v.quota/5*4 {
		d.Warn("%s has used %s of its quota of %s; %s", v.conn.address(), mebibytes(v.status.DbSize), mebibytes(v.quota), freeSpace)
	}
	if isFull(v.status) {
		return
	} else if v.status != nil {
		if v.quota == 0 {
			d.Miss("the quota, which is taken to be etcd's default of %s", mebibytes(defaultQuota))
		}
		renewals := float64(v.room()) / float64(renewalSize+3*len(c.prefix))
		outlook = fmt.Sprintf("one group at a lease of %v fills the quota in about %s", lease, roughly(renewals*lease.Seconds()/renewalsPerLease))
		d.Servers[v.conn.index].Note += "; without compaction, " + outlook
	}
	const fix = "start etcd with --auto-compaction-retention=1h"
	switch oldest, err := c.oldestRevision(ctx); {
	case err != nil:
		d.Miss("whether etcd compacts its history: %v", c.explain(ctx, err))
	case oldest == 1:
		d.Warn("etcd has never compacted its history, so compaction is off unless the cluster is new; without it, %s; %s", outlook, fix)
	case c.revision-oldest > manyRevisions:
		d.Warn("etcd keeps %d old revisions, so compaction is off or rare; without it, %s; %s", c.revision-oldest, outlook, fix)
	}
}

// manyRevisions renewals take a third of the default quota.
const manyRevisions = 1_000_000

// oldestRevision searches for the first that can still be read. etcd does not tell its settings.
func (c *conn) oldestRevision(ctx context.Context) (oldest int64, err error) {
	compacted := sort.Search(int(c.revision), func(i int) bool {
		_, failure := c.kv.Get(ctx, c.prefix, clientv3.WithRev(int64(i)+1))
		if is(failure, rpctypes.ErrCompacted) {
			return false
		} else if failure != nil {
			err = failure
		}
		return true
	})
	return int64(compacted) + 1, err
}

func roughly(seconds float64) string {
	const minute, hour, day = 60, 60 * 60, 24 * 60 * 60
	switch {
	case seconds >= 2*day:
		return fmt.Sprintf("%.0f days", seconds/day)
	case seconds >= 2*hour:
		return fmt.Sprintf("%.0f hours", seconds/hour)
	case seconds >= 2*minute:
		return fmt.Sprintf("%.0f minutes", seconds/minute)
	}
	return fmt.Sprintf("%.0f seconds", seconds)
}
