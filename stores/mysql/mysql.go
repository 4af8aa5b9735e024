// Package mysql lets [github.com/baton-ha/baton.Open] use mysql://, for MySQL and MariaDB:
//
//	import _ "github.com/baton-ha/baton/stores/mysql"
//
// It keeps all groups in one table, named baton.
package mysql

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/kvstore"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

var form = storeurl.Form{Product: "MySQL", Port: 3306, Example: "mysql://user@host:3306/database"}

func init() { store.Register("mysql", openStore) }

func openStore(text string, options storeurl.Options) (store.Driver, error) {
	parts, err := options.Parts(text)
	if err != nil {
		return nil, err
	}
	// Go programs write the address so.
	if inner, wrapped := strings.CutPrefix(parts.Hosts, "tcp("); wrapped {
		parts.Hosts = strings.TrimSuffix(inner, ")")
	}
	servers, database, err := form.Database(parts, "tls")
	if err != nil {
		return nil, err
	}
	name := "mysql://" + strings.Join(servers, ",") + "/" + url.PathEscape(database)
	secure, lax := options.TLS, ""
	switch mode := strings.ToLower(parts.Options.Get("tls")); {
	case secure != nil:
	case mode == "true":
		secure, name = new(tls.Config), name+"?tls=true"
	case mode == "skip-verify" || mode == "preferred":
		lax, name = mode, name+"?tls="+mode
	case mode != "" && mode != "false":
		return nil, errors.New("the option tls is not valid; use true, false, preferred or skip-verify")
	}
	var hosts []kvstore.Host
	for _, server := range servers {
		config := mysql.NewConfig()
		config.Net, config.Addr, config.DBName, config.User, config.Passwd = "tcp", server, database, parts.User, parts.Password
		// A whole script goes in one packet, so the server never holds a lock while it waits for a client.
		config.MultiStatements, config.InterpolateParams, config.Logger = true, true, &mysql.NopLogger{}
		if config.TLSConfig = lax; secure != nil {
			config.TLS = storeurl.TLSFor(secure, server)
		}
		hosts = append(hosts, kvstore.Host{Address: server, Dial: func(ctx context.Context) (kvstore.Conn, error) { return dial(ctx, config) }})
	}
	return kvstore.Open(name, hosts...), nil
}

func dial(ctx context.Context, config *mysql.Config) (kvstore.Conn, error) {
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	c := &conn{address: config.Addr, pool: sql.OpenDB(connector), table: "baton"}
	// Unlike the pool, a Conn never replaces its connection. Under a stricter isolation, writes to absent entries would deadlock.
	if c.server, err = c.pool.Conn(ctx); err == nil {
		_, err = c.server.ExecContext(ctx, `SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
			SET autocommit = 1, completion_type = 0, group_concat_max_len = 65535`)
	}
	if err != nil {
		c.Close()
		return nil, explain(err)
	}
	return c, nil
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
	// This has undone only one statement.
	lockTimeout = 1205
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
		return kvstore.Refused(err, "check the user, the password, and whether the server requires TLS")
	case noDatabase:
		return kvstore.Refused(err, "create it, or name another")
	case databaseDenied, tableDenied:
		return kvstore.Refused(err, "let the user create, read and write the table baton")
	case statementLog:
		return kvstore.Refused(err, "set binlog_format to ROW or MIXED")
	case noColumn:
		return kvstore.Refused(err, "something else has the name baton here, so choose another database")
	}
	switch {
	case errors.Is(err, mysql.ErrNoTLS):
		return kvstore.Refused(err, "turn TLS on at the server, or off here")
	case errors.Is(err, mysql.ErrInvalidConn):
		return errors.New("the connection has broken")
	}
	return store.ExplainTLS(err)
}
