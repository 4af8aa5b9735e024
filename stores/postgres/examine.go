package postgres

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/baton-ha/baton/internal/store"
)

func (c *conn) Examine(ctx context.Context, d *store.Diagnosis) error {
	var version, standbyNames string
	var fsync bool
	var standbys int
	err := c.server.QueryRow(ctx, `SELECT current_setting('server_version'), current_setting('fsync')::bool,
		current_setting('synchronous_standby_names'), (SELECT count(*) FROM pg_stat_replication), to_regclass($1) IS NULL`, c.table,
	).Scan(&version, &fsync, &standbyNames, &standbys, &c.scratch)
	if err != nil {
		return explain(err)
	}
	// The real table would belong to whoever ran the examination.
	if c.scratch {
		c.table = pgx.Identifier{c.schema, "baton_doctor_" + strings.ToLower(rand.Text()[:8])}.Sanitize()
	}
	d.Servers = append(d.Servers, store.Server{Address: c.server.PgConn().Conn().RemoteAddr().String(), Role: "primary", Note: version})
	if !fsync {
		d.Warn("the server has no persistence through a power cut, because fsync is off; turn it on")
	}
	if standbys > 0 && standbyNames == "" {
		d.Warn("no replica confirms a write, so a failover to one can lose it; set synchronous_standby_names")
	}
	return nil
}
