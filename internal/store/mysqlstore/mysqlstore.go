// Package mysqlstore keeps groups on MySQL or MariaDB, in one table named baton.
package mysqlstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/baton-ha/baton/internal/connectstring"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/serverstore"
	"github.com/baton-ha/baton/internal/stores"
)

var form = connectstring.Form{Product: "MySQL", Port: 3306, Example: "mysql://user@host:3306/database"}

type backend struct {
	name   string
	config *mysql.Config
}

// Open reads what follows mysql://.
func Open(text string, options stores.Options) (store.Store, error) {
	parts, err := options.Parts(text)
	if err != nil {
		return nil, err
	}
	// Go programs write the address so.
	if inner, wrapped := strings.CutPrefix(parts.Hosts, "tcp("); wrapped {
		parts.Hosts = strings.TrimSuffix(inner, ")")
	}
	servers, serversErr := form.Servers(parts.Hosts)
	path, pathErr := parts.Segments()
	switch err := cmp.Or(serversErr, pathErr, parts.AllowOptions("tls")); {
	case err != nil:
		return nil, err
	case len(servers) > 1:
		return nil, errors.New("it names several servers; give the one address that leads to the primary")
	case len(path) != 1:
		return nil, errors.New("the path is not one database's name; write it as " + form.Example)
	}
	config := mysql.NewConfig()
	config.Net, config.Addr, config.DBName, config.User, config.Passwd = "tcp", servers[0], path[0], parts.User, parts.Password
	// A whole script goes in one packet, so the server never holds a lock while it waits for a client.
	config.MultiStatements, config.InterpolateParams, config.Logger = true, true, &mysql.NopLogger{}
	b := &backend{"mysql://" + servers[0] + "/" + url.PathEscape(path[0]), config}
	switch mode := strings.ToLower(parts.Options.Get("tls")); {
	case options.TLS != nil:
		config.TLS = connectstring.TLSFor(options.TLS, config.Addr)
	case mode == "true":
		config.TLS, b.name = connectstring.TLSFor(new(tls.Config), config.Addr), b.name+"?tls=true"
	case mode == "skip-verify" || mode == "preferred":
		config.TLSConfig, b.name = mode, b.name+"?tls="+mode
	case mode != "" && mode != "false":
		return nil, errors.New("the option tls is not valid; use true, false, preferred or skip-verify")
	}
	return serverstore.Open(b), nil
}

func (b *backend) Name() string { return b.name }

func (b *backend) Dial(ctx context.Context) (serverstore.Conn, error) {
	connector, err := mysql.NewConnector(b.config)
	if err != nil {
		return nil, err
	}
	c := &conn{backend: b, pool: sql.OpenDB(connector), table: "baton"}
	var readOnly bool
	// Unlike the pool, a Conn never replaces its connection. Under a stricter isolation, writes to absent entries would deadlock.
	if c.server, err = c.pool.Conn(ctx); err == nil {
		err = c.server.QueryRowContext(ctx, `SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
			SET autocommit = 1, completion_type = 0, innodb_lock_wait_timeout = 3; SELECT @@read_only + 0`).Scan(&readOnly)
	}
	if err == nil && readOnly {
		err = b.errReadOnly()
	}
	if err != nil {
		c.Close()
		return nil, explain(err)
	}
	return c, nil
}

func (b *backend) errReadOnly() error {
	return fmt.Errorf("%s is read-only; unless a failover is under way, name the primary", b.config.Addr)
}

// The server's error numbers that matter.
const (
	databaseDenied = 1044
	loginDenied    = 1045
	noDatabase     = 1049
	noColumn       = 1054
	hostDenied     = 1130
	tableDenied    = 1142
	noTable        = 1146
	// A deadlock has undone the whole transaction.
	deadlock      = 1213
	statementLog  = 1665
	needsPassword = 1698
	needsTLS      = 3159
)

func numberOf(err error) uint16 {
	if answer, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return answer.Number
	}
	return 0
}

func explain(err error) error {
	switch numberOf(err) {
	case loginDenied, hostDenied, needsPassword, needsTLS:
		return serverstore.Refused(err, "check the user, the password, and whether the server requires TLS")
	case noDatabase:
		return serverstore.Refused(err, "create it, or name another")
	case databaseDenied, tableDenied:
		return serverstore.Refused(err, "let the user create, read and write the table baton")
	case statementLog:
		return serverstore.Refused(err, "set binlog_format to ROW or MIXED")
	case noColumn:
		return serverstore.Refused(err, "something else has the name baton here, so choose another database")
	}
	switch {
	case errors.Is(err, mysql.ErrNoTLS):
		return serverstore.Refused(err, "turn TLS on at the server, or off here")
	case errors.Is(err, mysql.ErrInvalidConn):
		return errors.New("the connection has broken")
	}
	return serverstore.ExplainTLS(err)
}
