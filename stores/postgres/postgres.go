// Package postgres lets [github.com/baton-ha/baton.Open] use postgres://:
//
//	import _ "github.com/baton-ha/baton/stores/postgres"
//
// It keeps all groups in one table, named baton.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/kvstore"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

const defaultSchema = "public"

var (
	form       = storeurl.Form{Product: "PostgreSQL", Port: 5432, Example: "postgres://user@host:5432/database"}
	schemaForm = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,49}$`)
	// driverOptions are libpq's, and go to the driver as they are.
	driverOptions = []string{
		"sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslnegotiation", "channel_binding",
		"user", "password", "passfile", "options", "application_name", "connect_timeout", "target_session_attrs",
	}
)

type backend struct {
	name, schema string
	servers      []string
	config       *pgx.ConnConfig
}

func init() { store.Register("postgres", openStore) }

func openStore(text string, options storeurl.Options) (store.Driver, error) {
	parts, err := options.Parts(text)
	if err != nil {
		return nil, err
	}
	servers, serversErr := form.Servers(parts.Hosts)
	path, pathErr := parts.Segments()
	if err := cmp.Or(serversErr, pathErr, parts.AllowOptions(slices.Concat([]string{"schema", "search_path"}, driverOptions)...)); err != nil {
		return nil, err
	}
	// The driver's default is the user's name, which would give each user a store of its own.
	if len(path) != 1 {
		return nil, errors.New("the path is not one database's name; write it as " + form.Example)
	}
	b := &backend{
		name: "postgres://" + strings.Join(servers, ",") + "/" + url.PathEscape(path[0]), servers: servers,
		schema: cmp.Or(parts.Options.Get("schema"), parts.Options.Get("search_path"), defaultSchema),
	}
	if !schemaForm.MatchString(b.schema) {
		return nil, errors.New("the schema is not one plain name; use up to 50 of a-z, 0-9 and '_'")
	} else if b.schema != defaultSchema {
		b.name += "?schema=" + b.schema
	}
	if b.config, err = pgx.ParseConfig(settings(servers, path[0], parts)); err != nil {
		// The driver's own text quotes all the settings.
		return nil, fmt.Errorf("the options are not valid: %w; see libpq's connection parameters", cmp.Or(errors.Unwrap(err), errors.New("one has a bad value")))
	}
	if options.TLS != nil {
		b.requireTLS(servers, options)
	}
	// A whole script goes in one message, so the server never holds a lock while it waits for a client.
	b.config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	b.config.RuntimeParams["application_name"] = cmp.Or(b.config.RuntimeParams["application_name"], "baton")
	b.config.RuntimeParams["client_encoding"], b.config.RuntimeParams["standard_conforming_strings"] = "UTF8", "on"
	return kvstore.Open(b), nil
}

// settings are in libpq's form of keywords, which unlike a URL can hold any list of hosts.
func settings(servers []string, database string, parts storeurl.Parts) string {
	var hosts, ports []string
	for _, server := range servers {
		host, port, _ := net.SplitHostPort(server)
		hosts, ports = append(hosts, host), append(ports, port)
	}
	values := make(map[string]string)
	for _, name := range driverOptions {
		values[name] = parts.Options.Get(name)
	}
	values["host"], values["port"], values["dbname"] = strings.Join(hosts, ","), strings.Join(ports, ","), database
	values["user"], values["password"] = cmp.Or(parts.User, values["user"]), cmp.Or(parts.Password, values["password"])
	values["target_session_attrs"] = "read-write"
	var text strings.Builder
	for name, value := range values {
		if value != "" {
			fmt.Fprintf(&text, "%s='%s' ", name, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value))
		}
	}
	return text.String()
}

// requireTLS replaces whatever sslmode has said, and with it any fallback to plain TCP.
func (b *backend) requireTLS(servers []string, options storeurl.Options) {
	var all []*pgconn.FallbackConfig
	for _, server := range servers {
		host, port, _ := net.SplitHostPort(server)
		number, _ := strconv.ParseUint(port, 10, 16)
		all = append(all, &pgconn.FallbackConfig{Host: host, Port: uint16(number), TLSConfig: storeurl.TLSFor(options.TLS, server)})
	}
	b.config.TLSConfig, b.config.Fallbacks = all[0].TLSConfig, all[1:]
}

func (b *backend) Name() string { return b.name }

func (b *backend) Dial(ctx context.Context) (kvstore.Conn, error) {
	if len(b.servers) == 1 {
		return b.dial(ctx, b.servers[0], false)
	}
	var hosts []kvstore.Host
	for _, server := range b.servers {
		hosts = append(hosts, kvstore.Host{Address: server, Dial: func(ctx context.Context) (kvstore.HostConn, error) { return b.dial(ctx, server, true) }})
	}
	return kvstore.DialPrimary(ctx, hosts)
}

// configOf keeps one server's ways to connect, such as with TLS and without.
func (b *backend) configOf(server string) *pgx.ConnConfig {
	config := b.config.Copy()
	ways := append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
	host, port, _ := net.SplitHostPort(server)
	number, _ := strconv.ParseUint(port, 10, 16)
	ways = slices.DeleteFunc(ways, func(way *pgconn.FallbackConfig) bool { return way.Host != host || way.Port != uint16(number) })
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = ways[0].Host, ways[0].Port, ways[0].TLSConfig, ways[1:]
	return config
}

// dial prefers the primary among the addresses of a name.
func (b *backend) dial(ctx context.Context, server string, orStandby bool) (kvstore.HostConn, error) {
	config := b.configOf(server)
	deadline, _ := ctx.Deadline()
	config.ConnectTimeout = time.Until(deadline)
	c := &conn{backend: b, address: server, table: pgx.Identifier{b.schema, "baton"}.Sanitize()}
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		if notice.SeverityUnlocalized == "WARNING" {
			c.warning = notice.Message
		}
	}
	var err error
	if c.server, err = pgx.ConnectConfig(ctx, config); orStandby && errors.Is(err, pgconn.ErrReadOnlyConnection) {
		config.ValidateConnect = nil
		c.server, err = pgx.ConnectConfig(ctx, config)
	}
	if err != nil {
		return nil, explain(err)
	}
	return c, nil
}

// The SQLSTATEs that matter.
const (
	noTable      = "42P01"
	noSchema     = "3F000"
	noDatabase   = "3D000"
	noColumn     = "42703"
	notPermitted = "42501"
	readOnly     = "25006"
	// A deadlock has undone the whole script.
	deadlock = "40P01"
)

func stateOf(err error) string {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer.Code
	}
	return ""
}

func explain(err error) error {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		if failure, dialing := errors.AsType[*pgconn.ConnectError](err); dialing && !store.Permanent(kvstore.ExplainTLS(err)) {
			// It has a line for each host, with and without TLS.
			return errors.New(strings.Join(slices.Compact(strings.Split(failure.Unwrap().Error(), "\n")), "; "))
		}
		return kvstore.ExplainTLS(err)
	}
	cause := errors.New(answer.Message)
	switch {
	case strings.HasPrefix(answer.Code, "28"):
		return kvstore.Refused(cause, "check the user, the password and pg_hba.conf")
	case answer.Code == noDatabase || answer.Code == noSchema:
		return kvstore.Refused(cause, "create it, or name another")
	case answer.Code == notPermitted:
		return kvstore.Refused(cause, "let the user create the table baton in the schema, or read and write it")
	case answer.Code == noColumn:
		return kvstore.Refused(cause, "something else has the name baton here, so choose another schema")
	}
	return err
}
