//go:build linux

package pgcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-ha/baton/internal/testenv"
)

// probeTimeout is how long a question to a server that may be frozen can take.
const probeTimeout = time.Second

// Connect opens a connection as the user postgres. It never sends a cancel request, which would make a
// commit that waits for its standby report success.
func (h *Host) Connect(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig("postgres://postgres@" + h.Address + "/postgres?sslmode=disable&application_name=test")
	if err != nil {
		return nil, err
	}
	config.Password = Password
	var dialed atomic.Bool
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		if dialed.Swap(true) {
			return nil, errors.New("a second connection could only be for a cancel request")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return pgconn.ConnectConfig(ctx, config)
}

func query(ctx context.Context, conn *pgconn.PgConn, sql string) (string, error) {
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 {
		return "", err
	}
	var lines []string
	for _, row := range results[len(results)-1].Rows {
		lines = append(lines, string(bytes.Join(row, []byte("|"))))
	}
	return strings.Join(lines, "\n"), nil
}

// Try runs SQL on a new connection, and gives up after a time. It returns a line for each row, with | between the columns.
func (h *Host) Try(limit time.Duration, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	conn, err := h.Connect(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	return query(ctx, conn, sql)
}

// Query is Try for SQL that must succeed.
func (h *Host) Query(sql string) string {
	h.c.t.Helper()
	rows, err := h.Try(45*time.Second, sql)
	if err != nil {
		h.c.t.Fatalf("%s on %s: %v", sql, h, err)
	}
	return rows
}

// Answers reports whether the server gives this result now.
func (h *Host) Answers(sql, want string) bool {
	rows, err := h.Try(probeTimeout, sql)
	return err == nil && rows == want
}

// AwaitAnswer waits until the server gives this result.
func (h *Host) AwaitAnswer(sql, want string) {
	h.c.t.Helper()
	poll(h.c, fmt.Sprintf("%s to answer %q to %s", h, want, sql), func() bool { return h.Answers(sql, want) })
}

// poll is testenv.Wait for a condition that is costly to ask.
func poll(c *Cluster, what string, done func() bool) {
	c.t.Helper()
	testenv.Wait(c.t, what, func() bool {
		if done() {
			return true
		}
		time.Sleep(40 * time.Millisecond)
		return false
	})
}

// IsPrimary reports whether the server answers, and is not in recovery.
func (h *Host) IsPrimary() bool { return h.Answers("SELECT pg_is_in_recovery()", "f") }

// AwaitPrimary waits until a host other than the given ones is a primary.
func (c *Cluster) AwaitPrimary(not ...*Host) (primary *Host) {
	c.t.Helper()
	poll(c, "a primary", func() bool {
		for _, primary = range c.Others(not...) {
			if primary.IsPrimary() {
				return true
			}
		}
		return false
	})
	return primary
}

// AwaitStreaming waits until a primary streams to this many standbys, and returns it.
// A clone streams too, but replays nothing.
func (c *Cluster) AwaitStreaming(standbys int) (primary *Host) {
	c.t.Helper()
	poll(c, fmt.Sprint("a primary that streams to ", standbys), func() bool {
		for _, primary = range c.Hosts() {
			if primary.Answers("SELECT count(*), pg_is_in_recovery() FROM pg_stat_replication WHERE state = 'streaming' AND replay_lsn IS NOT NULL", fmt.Sprint(standbys, "|f")) {
				return true
			}
		}
		return false
	})
	return primary
}

// Synchronous returns the standbys that the server counts as synchronous. It knows them by
// application names that are their IDs, or end in _ID.
func (h *Host) Synchronous() (standbys []*Host) {
	rows, _ := h.Try(probeTimeout, "SELECT application_name FROM pg_stat_replication WHERE state = 'streaming' AND sync_state IN ('sync', 'quorum')")
	for name := range strings.FieldsSeq(rows) {
		for _, other := range h.c.Others(h) {
			if name == other.ID || strings.HasSuffix(name, "_"+other.ID) {
				standbys = append(standbys, other)
			}
		}
	}
	return standbys
}

// AwaitSynchronous waits until the server has a synchronous standby, and returns it. The store may not know of it yet.
func (h *Host) AwaitSynchronous() *Host {
	h.c.t.Helper()
	var standbys []*Host
	poll(h.c, "a synchronous standby of "+h.ID, func() bool {
		standbys = h.Synchronous()
		return len(standbys) > 0
	})
	return standbys[0]
}
