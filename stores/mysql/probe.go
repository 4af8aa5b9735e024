package mysql

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

// SHOW passes over the names that a flavour or a version lacks.
const showFacts = `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog',
	'rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled', 'server_id', 'server_uuid', 'server_uid', 'gtid_slave_pos', 'gtid_executed',
	'wsrep_on', 'wsrep_provider', 'group_replication_single_primary_mode');
SELECT 'server', CONCAT_WS(' ', @@server_id, @@hostname, @@port, @@datadir); ` + selectReadOnly + `;
SELECT 'before', ` + microsNow + `; ` + showStatus + `; SELECT 'after', ` + microsNow

const microsNow = `TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))`

// facts are variables and counters, by their names in MySQL's present words and in lower case.
type facts map[string]string

var presentWords = strings.NewReplacer("master", "source", "slave", "replica")

// ask runs a script whose results are rows of a name and a value.
func (c *conn) ask(ctx context.Context, script string, args ...any) (facts, error) {
	rows, err := c.server.QueryContext(ctx, script, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := make(facts)
	for more := true; more; more = rows.NextResultSet() {
		for rows.Next() {
			var name string
			var value sql.NullString
			if err := rows.Scan(&name, &value); err != nil {
				return nil, err
			}
			found[presentWords.Replace(strings.ToLower(name))] = value.String
		}
	}
	return found, rows.Err()
}

func (f facts) flushesCommits() bool {
	return f["innodb_flush_log_at_trx_commit"] == "1" || f["innodb_flush_log_at_trx_commit"] == "3"
}

// replicated describes the transactions that the server has taken from others, if it says.
func (f facts) replicated() string {
	sets := strings.Fields(strings.ReplaceAll(f["gtid_executed"], ",", " "))
	sets = slices.DeleteFunc(sets, func(set string) bool { return strings.HasPrefix(set, f["server_uuid"]) })
	return f["gtid_replica_pos"] + strings.Join(sets, ",")
}

func (c *conn) Probe(ctx context.Context) (kvstore.Server, error) {
	f, err := c.ask(ctx, showFacts)
	if err != nil {
		return kvstore.Server{}, explain(err)
	}
	c.logs = f["log_bin"] == "ON"
	if f["replicas_running"] == "" {
		appliers, err := c.ask(ctx, selectAppliers)
		if err != nil && numberOf(err) == 0 {
			return kvstore.Server{}, explain(err)
		}
		c.seesAppliers, f["replicas_running"] = err == nil, appliers["replicas_running"]
	}
	before, _ := strconv.ParseInt(f["before"], 10, 64)
	after, _ := strconv.ParseInt(f["after"], 10, 64)
	now, counted := time.UnixMicro(after), time.UnixMicro(after)
	if before/1e6 != after/1e6 {
		// The uptime may be of either second.
		counted = now.Truncate(time.Second)
	}
	uptime, err := strconv.ParseInt(f["uptime"], 10, 64)
	replicated := sha256.Sum256([]byte(f.replicated()))
	return kvstore.Server{
		Standby: f.standby(c.address), Refusal: f.refusal(), ID: f["server"] + f["server_uuid"] + f["server_uid"],
		Time: now, Opaque: err != nil, Uptime: kvstore.WholeSeconds(uptime, counted),
		Synced:   f.flushesCommits() && (!c.logs || f["sync_binlog"] == "1"),
		Promoted: f.replicated() != "",
		Timeline: fmt.Sprintf("%s/%s/%x", f["server_id"], f["server_uuid"], replicated[:8]),
	}, nil
}
