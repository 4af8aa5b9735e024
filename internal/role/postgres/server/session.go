//go:build linux || darwin

package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// callTimeout bounds a login or a query, so that a frozen server or a dead host holds nothing up for long.
const callTimeout = 3 * time.Second

// Session is a connection as the user postgres. It is opened at need, and again after a failure.
// It is not safe for concurrent use.
type Session struct {
	server  *Server
	address string
	local   bool
	conn    *pgx.Conn
}

// Local returns a session with this server.
func (s *Server) Local() *Session {
	host, port, _ := net.SplitHostPort(s.Listen)
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() && ip.Is6() {
		host = "::1"
	} else if IsWildcard(host) {
		host = "127.0.0.1"
	}
	return &Session{server: s, address: net.JoinHostPort(host, port), local: true}
}

// Remote returns a session with another member's server.
func (s *Server) Remote(address string) *Session { return &Session{server: s, address: address} }

// IsWildcard reports whether a host stands for all of a machine's addresses.
func IsWildcard(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host == "" || host == "*" || ip.IsUnspecified()
}

func (s *Session) config() (*pgx.ConnConfig, error) {
	conninfo := s.server.Conninfo(s.address, "baton")
	if s.local {
		// The server's certificate need not name the address at which its own host reaches it.
		conninfo += " sslmode=prefer"
	}
	config, err := pgx.ParseConfig(conninfo)
	if err != nil {
		return nil, err
	}
	config.Password, config.ValidateConnect = *s.server.password.Load(), nil
	// These overrule whatever the user has set for the role or the database.
	config.RuntimeParams = map[string]string{
		"application_name": "baton", "search_path": "pg_catalog", "synchronous_commit": "on", "default_transaction_read_only": "off",
		"default_transaction_isolation": "read committed", "statement_timeout": "0", "idle_session_timeout": "0",
	}
	return config, nil
}

// Open logs in, unless the session is open.
func (s *Session) Open(ctx context.Context) error {
	if s.conn != nil && !s.conn.IsClosed() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	config, err := s.config()
	if err != nil {
		return err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	if s.conn = conn; !s.local {
		return nil
	}
	var dir string
	if err = conn.QueryRow(ctx, "SELECT current_setting('data_directory')").Scan(&dir); err == nil && !sameFile(dir, s.server.Dir) {
		err = Refusal("another server answers at " + s.address + "; stop it, or choose another --listen")
	}
	if err != nil {
		s.Close()
	}
	return err
}

// Close ends the connection. The next call opens another.
func (s *Session) Close() {
	if s.conn != nil {
		_ = s.conn.PgConn().Conn().SetDeadline(time.Now().Add(100 * time.Millisecond))
		_ = s.conn.Close(context.Background()) // The server need not hear of it.
		s.conn = nil
	}
}

// each calls row after it has read each row into the targets.
func (s *Session) each(ctx context.Context, query string, args, targets []any, row func()) error {
	if err := s.Open(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	rows, _ := s.conn.Query(ctx, query, args...) // The rows have the error.
	_, err := pgx.ForEachRow(rows, targets, func() error { row(); return nil })
	return err
}

func (s *Session) get(ctx context.Context, query string, targets ...any) error {
	return s.each(ctx, query, nil, targets, func() {})
}

func (s *Session) do(ctx context.Context, query string, args ...any) error {
	return s.each(ctx, query, args, []any{nil}, func() {})
}

// Timeline returns the one that the server writes or replays. For a standby, only the replication protocol tells.
func (s *Session) Timeline(ctx context.Context) (uint32, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	config, err := s.config()
	if err != nil {
		return 0, err
	}
	config.RuntimeParams = map[string]string{"application_name": "baton", "replication": "true"}
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, "IDENTIFY_SYSTEM").ReadAll()
	if err != nil {
		return 0, err
	} else if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) < 2 {
		return 0, errors.New("IDENTIFY_SYSTEM gave no timeline")
	}
	timeline, err := strconv.ParseUint(string(results[0].Rows[0][1]), 10, 32)
	return uint32(timeline), err
}

func sqlState(err error) string {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer.Code
	}
	return ""
}

// IsStarting reports whether an error is that of a server that takes no connections yet, or any more.
func IsStarting(err error) bool { return sqlState(err) == "57P03" }

// IsDenied reports whether a server has refused the login.
func IsDenied(err error) bool { return strings.HasPrefix(sqlState(err), "28") }

// Answers returns nil if the postmaster is at work, which open sessions do not show. A server that
// is full, or whose password has changed, still serves its clients.
func (s *Server) Answers(ctx context.Context) error {
	session := s.Local()
	defer session.Close()
	if err := session.Open(ctx); err != nil && sqlState(err) != "53300" && !IsDenied(err) {
		return fmt.Errorf("%w: %w", Refusal("its server takes no connections"), err)
	}
	return nil
}
