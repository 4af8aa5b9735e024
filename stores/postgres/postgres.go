// Package postgres lets [github.com/baton-ha/baton.Open] use postgres://:
//
//	import _ "github.com/baton-ha/baton/stores/postgres"
//
// It keeps all groups in one table, named baton.
package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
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
	schemaForm = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)
	// driverOptions are libpq's, and go to the driver as they are.
	driverOptions = []string{
		"sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslnegotiation", "channel_binding",
		"user", "password", "passfile", "options", "application_name", "connect_timeout", "target_session_attrs",
	}
)

func init() { store.Register("postgres", openStore) }

func openStore(text string, options storeurl.Options) (store.Driver, error) {
	parts, err := options.Parts(text)
	if err != nil {
		return nil, err
	}
	servers, database, err := form.Database(parts, slices.Concat([]string{"schema", "search_path"}, driverOptions)...)
	if err != nil {
		return nil, err
	}
	name := "postgres://" + strings.Join(servers, ",") + "/" + url.PathEscape(database)
	schema := cmp.Or(parts.Options.Get("schema"), parts.Options.Get("search_path"), defaultSchema)
	if len(schema) > 50 || !schemaForm.MatchString(schema) {
		return nil, errors.New("the schema is not one plain name; use up to 50 of a-z, 0-9 and '_'")
	} else if schema != defaultSchema {
		name += "?schema=" + schema
	}
	var hosts []kvstore.Host
	for _, server := range servers {
		config, err := configOf(server, database, parts, options.TLS)
		if err != nil {
			return nil, err
		}
		// A password file need not name the standbys.
		parts.Password = config.Password
		h := host{address: server, schema: schema, config: config, mayBeStandby: len(servers) > 1}
		hosts = append(hosts, kvstore.Host{Address: server, Dial: h.dial})
	}
	return kvstore.Open(name, hosts...), nil
}

func configOf(server, database string, parts storeurl.Parts, secure *tls.Config) (*pgx.ConnConfig, error) {
	values := make(map[string]string)
	for _, name := range driverOptions {
		values[name] = parts.Options.Get(name)
	}
	values["host"], values["port"], _ = net.SplitHostPort(server)
	values["user"], values["password"] = cmp.Or(parts.User, values["user"]), cmp.Or(parts.Password, values["password"])
	values["dbname"], values["target_session_attrs"] = database, "read-write"
	var keywords strings.Builder
	for name, value := range values {
		if value != "" {
			fmt.Fprintf(&keywords, "%s='%s' ", name, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value))
		}
	}
	config, err := pgx.ParseConfig(keywords.String())
	if err != nil {
		// The driver's own text quotes all the settings.
		return nil, fmt.Errorf("the options are not valid: %w; see libpq's connection parameters", cmp.Or(errors.Unwrap(err), errors.New("one has a bad value")))
	}
	if secure != nil {
		// This replaces whatever sslmode has said, and with it any fallback to plain TCP.
		config.TLSConfig, config.Fallbacks = storeurl.TLSFor(secure, server), nil
	}
	// A whole script goes in one message, so the server never holds a lock while it waits for a client.
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "baton")
	config.RuntimeParams["client_encoding"], config.RuntimeParams["standard_conforming_strings"] = "UTF8", "on"
	return config, nil
}

type host struct {
	address, schema string
	config          *pgx.ConnConfig
	mayBeStandby    bool
}

// dial prefers the primary among the addresses of a name.
func (h host) dial(ctx context.Context) (kvstore.Conn, error) {
	config := h.config.Copy()
	deadline, _ := ctx.Deadline()
	config.ConnectTimeout = time.Until(deadline)
	c := &conn{host: h, table: pgx.Identifier{h.schema, "baton"}.Sanitize()}
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		if notice.SeverityUnlocalized == "WARNING" {
			c.warning = notice.Message
		}
	}
	var err error
	if c.server, err = pgx.ConnectConfig(ctx, config); h.mayBeStandby && errors.Is(err, pgconn.ErrReadOnlyConnection) {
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
	// Each of these has undone the whole script.
	deadlock    = "40P01"
	lockTimeout = "55P03"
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
		if failure, dialing := errors.AsType[*pgconn.ConnectError](err); dialing && !store.Permanent(store.ExplainTLS(err)) {
			// It has a line for each host, with and without TLS.
			return errors.New(strings.Join(slices.Compact(strings.Split(failure.Unwrap().Error(), "\n")), "; "))
		}
		return store.ExplainTLS(err)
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
