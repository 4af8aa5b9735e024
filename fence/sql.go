package fence

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

const (
	defaultIdleTimeout = 10 * time.Second
	// cleanUpTimeout bounds the statements that follow a transaction, even if its context is done.
	cleanUpTimeout = 2 * time.Second
)

// SQL fences transactions by a row of the table baton_fence. It is safe for
// concurrent use, and the transactions of one term do not wait for each other.
type SQL struct {
	// IdleTimeout is how long a transaction may pause, between statements or in
	// reading rows, before the server ends it. That bounds how long the locks of a frozen member hold up
	// its successor. It defaults to 10 s, and is rounded up to whole seconds.
	IdleTimeout time.Duration

	db       *sql.DB
	dialect  *dialect
	resource string
}

// Postgres returns the fence of a resource, which is any name that a group's
// members share. It creates the table if that is missing.
func Postgres(ctx context.Context, db *sql.DB, resource string) (*SQL, error) {
	return newSQL(ctx, db, &postgres, resource)
}

// MySQL is [Postgres] for MariaDB and MySQL. Only InnoDB tables are fenced, and
// statements that commit by themselves, such as CREATE TABLE, are not.
func MySQL(ctx context.Context, db *sql.DB, resource string) (*SQL, error) {
	return newSQL(ctx, db, &mysql, resource)
}

func newSQL(ctx context.Context, db *sql.DB, d *dialect, resource string) (*SQL, error) {
	if resource == "" || len(resource) > 255 {
		return nil, fmt.Errorf("the resource's name has %d bytes; give it from 1 to 255", len(resource))
	}
	f := &SQL{db: db, dialect: d, resource: resource}
	// Reading first means that an existing table needs no CREATE privilege. Reading again
	// accepts a table that another member has created meanwhile.
	if _, err := f.mark(ctx, db, d.read); err != nil {
		_, cause := db.ExecContext(ctx, d.create)
		if _, err := f.mark(ctx, db, d.read); err != nil {
			return nil, fmt.Errorf("set up the table baton_fence: %w; check the connection, the kind of database and the user's privileges", cmp.Or(cause, err))
		}
	}
	return f, nil
}

type querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// mark is zero for a resource that has none.
func (f *SQL) mark(ctx context.Context, from querier, query string) (mark int64, err error) {
	if err = from.QueryRowContext(ctx, query, f.resource).Scan(&mark); errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return mark, err
}

// Raise makes token the mark, or fails with [ErrStale]. Once it has returned, no
// transaction of an earlier term can commit.
func (f *SQL) Raise(ctx context.Context, token int64) error {
	if err := format.ValidateToken(token); err != nil {
		return err
	}
	mark, err := f.mark(ctx, f.db, f.dialect.read)
	if err == nil && mark < token {
		// This waits for any transaction that is between its check and its commit.
		if _, err = f.db.ExecContext(ctx, f.dialect.raise, f.resource, token); err == nil {
			mark, err = f.mark(ctx, f.db, f.dialect.read)
		}
	}
	return f.compare(token, mark, err)
}

func (f *SQL) compare(token, mark int64, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("check the fence of %q: %w", f.resource, err)
	case mark > token:
		return &StaleError{Token: token, Mark: mark}
	case mark < token:
		return fmt.Errorf("the mark of %q was lowered or deleted meanwhile; try again", f.resource)
	}
	return nil
}

// Tx raises the mark, calls work in a transaction, and commits if work returned nil
// and token is still the mark. work must not end the transaction. options may be nil,
// and must not be read-only.
//
// The error matches [ErrStale] if a later term has raised the mark. Nothing has
// then been committed since it did.
func (f *SQL) Tx(ctx context.Context, token int64, options *sql.TxOptions, work func(*sql.Tx) error) error {
	if err := f.Raise(ctx, token); err != nil {
		return err
	}
	err := f.transact(ctx, token, options, work)
	if err == nil || errors.Is(err, ErrStale) {
		return err
	}
	// After a freeze, a takeover may show only as a closed connection or a conflict.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	if mark, _ := f.mark(ctx, f.db, f.dialect.read); mark > token {
		return fmt.Errorf("%w (%w)", &StaleError{Token: token, Mark: mark}, err)
	}
	return err
}

func (f *SQL) transact(ctx context.Context, token int64, options *sql.TxOptions, work func(*sql.Tx) error) error {
	conn, err := f.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer f.restore(ctx, conn)
	tx, err := conn.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // After a commit it has nothing to do.
	seconds := (max(cmp.Or(f.IdleTimeout, defaultIdleTimeout), 1)-1)/time.Second + 1
	if _, err := tx.ExecContext(ctx, fmt.Sprintf(f.dialect.prepare, min(int64(seconds), maxIdleSeconds))); err != nil {
		return err
	}
	if err := work(tx); err != nil {
		return err
	}
	// Last, so that the lock which keeps the mark in place is held for the least time.
	mark, err := f.mark(ctx, tx, f.dialect.lock)
	if err := f.compare(token, mark, err); err != nil {
		return err
	}
	return tx.Commit()
}

// restore keeps the transaction's settings from going back into the pool with the connection.
func (f *SQL) restore(ctx context.Context, conn *sql.Conn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	for _, statement := range f.dialect.restore {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // That error discards it.
			return
		}
	}
}
