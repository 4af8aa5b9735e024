package mysql

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/baton-ha/baton/internal/store"
)

func (c *conn) Examine(ctx context.Context, d *store.Diagnosis) error {
	settings, err := c.ask(ctx, showFacts)
	if err != nil {
		return explain(err)
	}
	// The real table is for members to make.
	_, err = c.server.ExecContext(ctx, `SELECT name FROM baton LIMIT 0`)
	if c.scratch = numberOf(err) == noTable; c.scratch {
		c.table = "baton_doctor_" + strings.ToLower(rand.Text()[:8])
		// A user who may make only the real table cannot make this one.
		if _, err = c.server.ExecContext(ctx, strings.Replace(createTable, "%s", c.table, 1)); numberOf(err) == tableDenied {
			c.scratch, c.table, err = false, "baton", nil
		}
	}
	if err != nil {
		return explain(err)
	}
	d.Servers = append(d.Servers, store.Server{Address: c.address, Role: "primary", Note: settings["version"]})
	if !c.seesAppliers && settings["server_uuid"] != "" {
		d.Miss("whether it is an asynchronous replica that is not read-only, which needs SELECT on performance_schema.replication_applier_status")
	}
	if !settings.flushesCommits() {
		d.Warn("the server has no persistence of each commit, so a crash loses the latest; set innodb_flush_log_at_trx_commit to 1")
	}
	if settings["log_bin"] != "ON" {
		return nil
	}
	if settings["sync_binlog"] != "1" {
		d.Warn("a power cut can drop the latest commits from the binary log; set sync_binlog to 1")
	}
	if settings["rpl_semi_sync_source_enabled"] != "ON" {
		d.Warn("no replica confirms a write, so a failover to one, if there is any, can lose it; turn on semi-synchronous replication")
	}
	return nil
}
