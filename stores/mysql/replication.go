package mysql

import (
	"errors"
	"fmt"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

const (
	selectReadOnly = `SELECT 'read_only', @@read_only`

	showSemiSync = `SHOW GLOBAL VARIABLES WHERE Variable_name IN ('rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled')`
	showStatus   = `SHOW GLOBAL STATUS WHERE Variable_name IN ('Uptime', 'Slaves_running', 'Rpl_semi_sync_slave_status', 'Rpl_semi_sync_replica_status',
	'Rpl_semi_sync_master_status', 'Rpl_semi_sync_source_status', 'Rpl_semi_sync_master_clients', 'Rpl_semi_sync_source_clients')`

	// This is MySQL's form of MariaDB's Slaves_running. The primary of a replication group has an applier too.
	selectAppliers = `SELECT 'replicas_running', COUNT(*) FROM performance_schema.replication_applier_status
	WHERE service_state = 'ON' AND LEFT(channel_name, 17) <> 'group_replication'`
)

// showReplication returns the statements whose facts judge a commit.
func (c *conn) showReplication() string {
	if c.seesAppliers {
		return showSemiSync + ";" + showStatus + ";" + selectAppliers
	}
	return showSemiSync + ";" + showStatus
}

// standby returns why the server is no primary, or nil.
func (f facts) standby(address string) error {
	switch {
	// It is a number until MariaDB 12, and there one of several words.
	case f["read_only"] != "0" && f["read_only"] != "OFF":
		return fmt.Errorf("%s is read-only; unless a failover is under way, name the primary", address)
	// MySQL shows only the last of these to every user.
	case f["replicas_running"] != "" && f["replicas_running"] != "0", f["rpl_semi_sync_replica_status"] == "ON":
		return fmt.Errorf("%s is a replica; name the primary or, if this is it, stop its replication", address)
	}
	return nil
}

// unconfirmed judges the commit just before the facts. A primary that has stopped
// waiting for its replicas cannot be told from one that they have replaced.
func (f facts) unconfirmed() error {
	if f["rpl_semi_sync_source_enabled"] == "ON" && (f["rpl_semi_sync_source_status"] != "ON" || f["rpl_semi_sync_source_clients"] == "0") {
		return errors.New("no replica has confirmed a write, and the server has stopped waiting for one; mend the replication or, if no replica can be promoted, turn semi-synchronous replication off")
	}
	return nil
}

// refusal rules out clusters with several primaries, where a row's lock holds on one node only.
func (f facts) refusal() error {
	switch {
	case f["wsrep_on"] != "OFF" && f["wsrep_provider"] != "" && f["wsrep_provider"] != "none":
		return kvstore.Refused(errors.New("it is a node of a Galera cluster"), "use a server that is the only primary, or another store")
	case f["group_replication_single_primary_mode"] == "OFF":
		return kvstore.Refused(errors.New("its replication group has several primaries"), "use single-primary mode, or another store")
	}
	return nil
}
