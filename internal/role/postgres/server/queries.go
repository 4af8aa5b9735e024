//go:build linux || darwin

package server

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/support/retry"
)

// number returns SQL for a position as a number, which is zero for NULL.
func number(lsn string) string { return "coalesce(" + lsn + " - '0/0', 0)::bigint" }

// Recovery is how far a standby has come.
type Recovery struct {
	// Primary is set, and nothing else, if the server is no standby.
	Primary bool
	// Received is zero until the server has replayed its own log and asked another for more.
	Received, Replayed cluster.LSN
	Streaming          bool
	// Idle is set if it has replayed all that it has, and receives nothing.
	Idle   bool
	Paused bool
}

// End returns the end of the standby's log, as far as that is known.
func (r Recovery) End() cluster.LSN { return max(r.Received, r.Replayed) }

// Recovery asks a server how far it has come.
func (s *Session) Recovery(ctx context.Context) (r Recovery, err error) {
	// The columns are worked out in order, so the positions are no older than Idle.
	err = s.get(ctx, `SELECT NOT pg_is_in_recovery(),
		EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming'),
		NOT EXISTS (SELECT FROM pg_stat_wal_receiver)
			AND EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'startup' AND wait_event = 'RecoveryRetrieveRetryInterval'),
		EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'startup' AND wait_event = 'RecoveryPause'),
		`+number("pg_last_wal_receive_lsn()")+", "+number("pg_last_wal_replay_lsn()"),
		&r.Primary, &r.Streaming, &r.Idle, &r.Paused, &r.Received, &r.Replayed)
	if r.Primary {
		r = Recovery{Primary: true}
	}
	return r, err
}

// Apply gives the running server new settings. Its processes take them up one by one.
func (s *Session) Apply(ctx context.Context, r Replication) error {
	if err := s.server.Configure(r); err != nil {
		return err
	}
	if err := s.do(ctx, "SELECT pg_reload_conf()"); err != nil {
		return err
	}
	// An error in any of the user's files makes the server ignore all of them.
	return Poll(ctx, callTimeout, "the server does not take up its new settings; see its log for an error in its configuration files", func() (bool, error) {
		var seen Replication
		err := s.get(ctx, `SELECT current_setting('primary_conninfo'), current_setting('primary_slot_name'),
			current_setting('synchronous_standby_names'), current_setting('baton.promotion')::bigint`, &seen.Upstream, &seen.Slot, &seen.Synchronous, &seen.Promotion)
		return seen == r, err
	})
}

// CheckReload returns a Refusal if an error in the user's files makes the server ignore every reload, and so Apply.
func (s *Session) CheckReload(ctx context.Context) (refusal, err error) {
	var place string
	// The error's own text may quote a value.
	err = s.each(ctx, `SELECT coalesce('line ' || sourceline || ' of ' || sourcefile, 'a configuration file') FROM pg_file_settings
		WHERE error IS NOT NULL AND NOT EXISTS (SELECT FROM pg_file_settings WHERE name = 'primary_slot_name' AND applied) ORDER BY seqno LIMIT 1`,
		nil, []any{&place}, func() {
			refusal = Refusal(place + " has an error, so the server can neither reload nor change its role; mend it, with SELECT * FROM pg_file_settings")
		})
	return refusal, err
}

// Unblock ends a standby's open transactions if its replay is waiting for one. The server would do so too, but only after
// max_standby_streaming_delay.
func (s *Session) Unblock(ctx context.Context) error {
	return s.do(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE backend_type = 'client backend' AND xact_start IS NOT NULL AND application_name <> 'baton'
		AND EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'startup' AND (wait_event_type IN ('Lock', 'BufferPin') OR wait_event LIKE 'RecoveryConflict%'))`)
}

// Poll repeats a question until the answer is yes. Once the time is up, it fails with the given text.
func Poll(ctx context.Context, limit time.Duration, failure string, done func() (bool, error)) error {
	deadline := time.Now().Add(limit)
	for pause := (retry.Backoff{First: time.Millisecond, Max: 20 * time.Millisecond}); ; {
		switch ok, err := done(); {
		case ok && err == nil, err != nil:
			return err
		case time.Now().After(deadline):
			return Refusal(failure)
		case !retry.Sleep(ctx, pause.Next()):
			return context.Cause(ctx)
		}
	}
}

// Limits returns the server's values of the settings in Control.Limits.
func (s *Session) Limits(ctx context.Context) (map[string]int, error) {
	limits := make(map[string]int)
	for name := range limitLabels {
		var value int
		if err := s.each(ctx, "SELECT current_setting($1)::int", []any{name}, []any{&value}, func() { limits[name] = value }); err != nil {
			return nil, err
		}
	}
	return limits, nil
}

// ErrNotPrimary means that a server is not the primary that was looked for, or not yet.
var ErrNotPrimary = Refusal("the server at the primary's address is not the group's primary")

// Confirm fails unless the server is the state's primary.
func (s *Session) Confirm(ctx context.Context, state *cluster.State) error {
	var standby bool
	var system int64
	var promotion string
	err := s.get(ctx, "SELECT pg_is_in_recovery(), system_identifier, coalesce(current_setting('baton.promotion', true), '') FROM pg_control_system()", &standby, &system, &promotion)
	if err == nil && (standby || strconv.FormatUint(uint64(system), 10) != state.System || promotion != strconv.FormatInt(state.Promotion(), 10)) {
		return ErrNotPrimary
	}
	return err
}

const currentTimeline = "('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint"

// Log describes a primary's.
func (s *Session) Log(ctx context.Context) (log cluster.Log, err error) {
	var oldest string
	var size int64
	err = s.get(ctx, "SELECT "+currentTimeline+", "+number("pg_current_wal_flush_lsn()")+`,
		(SELECT min(substr(name, 9) COLLATE "C") FROM pg_ls_waldir() WHERE name ~ '^[0-9A-F]{24}$'), pg_size_bytes(current_setting('wal_segment_size'))`,
		&log.Timeline, &log.End, &oldest, &size)
	if err != nil {
		return log, err
	}
	var high, segment int64
	if _, err := fmt.Sscanf(oldest, "%8X%8X", &high, &segment); err != nil {
		return log, err
	}
	log.Oldest = cluster.LSN(high<<32 + segment*size)
	var text []byte
	if err := s.each(ctx, "SELECT pg_read_binary_file($1)", []any{"pg_wal/" + cluster.HistoryFile(log.Timeline)}, []any{&text}, func() {}); err != nil {
		return log, err
	}
	log.History, err = cluster.ParseHistory(log.Timeline, string(text))
	return log, err
}

// Checkpoint waits for one, however long it takes.
func (s *Session) Checkpoint(ctx context.Context) error {
	if err := s.Open(ctx); err != nil {
		return err
	}
	_, err := s.conn.Exec(ctx, "CHECKPOINT")
	return err
}

// Senders is a primary's view of its standbys.
type Senders struct {
	All []cluster.Sender
	// Flushed is the primary's own position, read after theirs.
	Flushed  cluster.LSN
	Timeline uint32
	// Synchronous is its synchronous_standby_names.
	Synchronous string
}

// Senders asks a primary.
func (s *Session) Senders(ctx context.Context) (all Senders, err error) {
	var one cluster.Sender
	err = s.each(ctx, "SELECT application_name, state = 'streaming', "+number("flush_lsn")+", "+number("replay_lsn")+", sync_priority > 0 FROM pg_stat_replication",
		nil, []any{&one.Name, &one.Streaming, &one.Flushed, &one.Replayed, &one.Counts}, func() { all.All = append(all.All, one) })
	if err != nil {
		return all, err
	}
	err = s.get(ctx, "SELECT "+number("pg_current_wal_flush_lsn()")+", "+currentTimeline+", current_setting('synchronous_standby_names')", &all.Flushed, &all.Timeline, &all.Synchronous)
	return all, err
}

// CheckRoles returns a Refusal if a role or a database has commits acknowledged before a standby has them.
func (s *Session) CheckRoles(ctx context.Context) (refusal, err error) {
	var who, value string
	err = s.each(ctx, `SELECT concat_ws(' IN ',
			CASE WHEN setrole <> 0 THEN 'ROLE ' || setrole::regrole::text WHEN setdatabase = 0 THEN 'ROLE ALL' END,
			(SELECT 'DATABASE ' || quote_ident(datname) FROM pg_database WHERE oid = setdatabase)), split_part(setting, '=', 2)
		FROM pg_db_role_setting, unnest(setconfig) AS setting WHERE lower(setting) LIKE 'synchronous\_commit=%' ORDER BY 1`,
		nil, []any{&who, &value}, func() {
			if !WaitsForStandby(value) {
				refusal = Refusal(fmt.Sprintf("synchronous_commit of %s %s; run ALTER %[1]s RESET synchronous_commit, and reconnect its sessions", who, losesCommits))
			}
		})
	return refusal, err
}

// Commit begins a transaction that changes nothing but writes to the log, and so waits as a client's would.
// It returns its server process, and a channel for its result. The session must not be used before that has come.
func (s *Session) Commit(ctx context.Context) (pid uint32, result <-chan error) {
	done := make(chan error, 1)
	if s.conn == nil {
		done <- errors.New("the session is not open")
		return 0, done
	}
	pid = s.conn.PgConn().PID()
	go func() {
		_, err := s.conn.Exec(ctx, "SELECT lo_unlink(lo_create(0))")
		done <- err
	}()
	return pid, done
}

// WriteLog is a commit like that of Commit, which waits for no standby.
func (s *Session) WriteLog(ctx context.Context) error {
	return s.do(ctx, "SELECT lo_unlink(lo_create(0)) WHERE set_config('synchronous_commit', 'local', true) = 'local'")
}

// Waits reports whether a server process waits for a synchronous standby.
func (s *Session) Waits(ctx context.Context, pid uint32) (waits bool, err error) {
	err = s.each(ctx, "SELECT true FROM pg_stat_activity WHERE pid = $1 AND wait_event = 'SyncRep'", []any{int64(pid)}, []any{&waits}, func() {})
	return waits, err
}
