package postgres

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

// A WAL file's name begins with the timeline, which each promotion and each restore to a point in time raises.
const selectTimeline = `SELECT ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint`

func (c *conn) Probe(ctx context.Context) (server kvstore.Server, err error) {
	var now, started int64
	var standby bool
	err = c.server.QueryRow(ctx, `SELECT (extract(epoch FROM now()) * 1e6)::bigint, (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::bigint,
		current_setting('fsync')::bool, current_setting('transaction_read_only')::bool`).Scan(&now, &started, &server.Synced, &standby)
	if err != nil {
		return server, explain(err)
	}
	if server.Time, server.ID = time.UnixMicro(now), strconv.FormatInt(started, 10); standby {
		server.Standby = fmt.Errorf("%s is read-only", c.address)
		return server, nil
	}
	// Some hosted servers have no WAL to show.
	if err := c.server.QueryRow(ctx, selectTimeline).Scan(&c.timeline); stateOf(err) != "" {
		server.Opaque = true
		return server, nil
	} else if err != nil {
		return server, explain(err)
	}
	server.Uptime, server.TimelineNumber = server.Time.Sub(time.UnixMicro(started)), c.timeline
	server.Promoted, server.Timeline = c.timeline > 1, strconv.FormatInt(c.timeline, 10)
	key := kvstore.ReplacedEntry(c.timeline)
	replaced, err := c.Get(ctx, []kvstore.Key{key})
	if len(replaced) > 0 {
		server.Standby = fmt.Errorf("%s has been replaced by a promoted standby; use that one or, if it has been given up, run DELETE FROM %s WHERE name = '%s' here", c.address, c.table, key.Name)
	}
	return server, err
}
