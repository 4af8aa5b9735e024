//go:build linux

package pgcluster

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-ha/baton/internal/testenv"
)

// Commit is a row whose insert a server has acknowledged.
type Commit struct {
	Row         int64
	Host        *Host
	Timeline    int
	Sent, Acked time.Time
}

func (c Commit) String() string {
	const clock = "15:04:05.000"
	return fmt.Sprintf("row %d (%s, timeline %d, sent %s, acknowledged %s)", c.Row, c.Host, c.Timeline, c.Sent.Format(clock), c.Acked.Format(clock))
}

// Writers insert rows into the table acked, through every server that takes them. Like
// careless clients, they never ask who should be the primary.
type Writers struct {
	// Stop ends the writing. It may be called again.
	Stop func()

	c       *Cluster
	rows    atomic.Int64
	mu      sync.Mutex
	commits []Commit
}

const (
	// writePause spares the machine. It bounds the precision of a measured gap.
	writePause  = 10 * time.Millisecond
	redialPause = 50 * time.Millisecond
)

// StartWriters makes the table, starts writers for the hosts that have been added, and waits for a commit.
func (c *Cluster) StartWriters() *Writers {
	c.t.Helper()
	c.AwaitPrimary().Query("CREATE TABLE acked (id bigint PRIMARY KEY)")
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w := &Writers{c: c, Stop: func() {
		cancel()
		running.Wait()
	}}
	c.t.Cleanup(w.Stop)
	for _, h := range c.Hosts() {
		// One soon tries again. The other is still there if a deposed primary lets a waiting commit go.
		for _, timeout := range []time.Duration{2 * time.Second, time.Minute} {
			running.Go(func() {
				for ctx.Err() == nil {
					w.session(ctx, h, timeout)
					time.Sleep(redialPause)
				}
			})
		}
	}
	w.AwaitCommit(time.Time{})
	return w
}

// session writes on one connection until something fails.
func (w *Writers) session(ctx context.Context, h *Host, timeout time.Duration) {
	dialing, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := h.Connect(dialing)
	if err != nil {
		return
	}
	defer conn.Conn().Close()
	// Waiting out the recovery keeps refusals out of the server's log.
	for answer := "t"; answer == "t"; time.Sleep(writePause) {
		if answer, err = queryWithin(ctx, timeout, conn, "SELECT pg_is_in_recovery()"); err != nil {
			return
		} else if answer == "f" {
			break
		}
	}
	for {
		commit := Commit{Row: w.rows.Add(1), Host: h, Sent: time.Now()}
		answer, err := queryWithin(ctx, timeout, conn, fmt.Sprintf("INSERT INTO acked VALUES (%d) RETURNING left(pg_walfile_name(pg_current_wal_lsn()), 8)", commit.Row))
		if err != nil {
			return
		}
		timeline, _ := strconv.ParseInt(answer, 16, 32)
		w.mu.Lock()
		commit.Timeline, commit.Acked = int(timeline), time.Now()
		w.commits = append(w.commits, commit)
		w.mu.Unlock()
		time.Sleep(writePause)
	}
}

func queryWithin(ctx context.Context, limit time.Duration, conn *pgconn.PgConn, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return query(ctx, conn, sql)
}

// Commits returns those acknowledged so far, in that order.
func (w *Writers) Commits() []Commit {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.commits)
}

// FirstAfter returns the first commit that was sent after a time, to a host other than the given ones.
func (w *Writers) FirstAfter(after time.Time, not ...*Host) (first Commit, found bool) {
	for _, commit := range slices.Backward(w.Commits()) {
		if commit.Acked.Before(after) {
			break
		}
		if commit.Sent.After(after) && !slices.Contains(not, commit.Host) {
			first, found = commit, true
		}
	}
	return first, found
}

// AwaitCommit waits until FirstAfter finds one.
func (w *Writers) AwaitCommit(after time.Time, not ...*Host) (commit Commit) {
	w.c.t.Helper()
	testenv.Wait(w.c.t, "an acknowledged commit", func() (found bool) {
		commit, found = w.FirstAfter(after, not...)
		return found
	})
	return commit
}
