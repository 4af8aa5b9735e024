//go:build linux

package kvstore_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestAcceptedForms(t *testing.T) {
	for text, want := range map[string]string{
		"redis://A":                      "redis://a:6379",
		"\ufeffREDIS://:hunter2@a/0\r\n": "redis://a:6379",
		"rediss://u:hunter2@[::1]:1/3/":  "rediss://[::1]:1/3",
		"redis://a?replicas=1&prefix=x":  "redis://a:6379?prefix=x&replicas=1",
		"redis+sentinel://:hunter2@a, b:1/main/2?sentinel_password=hunter2": "redis+sentinel://a:26379,b:1/main/2",
		"postgresql://u:hunter2@a/db?sslmode=require":                       "postgres://a:5432/db",
		"postgres://a,[::1]:1/my%20db?password=hun'ter2&schema=x":           "postgres://a:5432,[::1]:1/my%20db?schema=x",
		"mysql://root@a,b:1/db":                                             "mysql://a:3306,b:1/db",
		"mysql://root@a/db":                                                 "mysql://a:3306/db",
		"mariadb://u:hunter2@tcp(a:1)/db?tls=TRUE":                          "mysql://a:1/db?tls=true",
	} {
		// A name must lead to the same store, because commands are given it.
		if got := open(t, text).Name(); got != want || open(t, got).Name() != want {
			t.Errorf("%q is named %s, want %s", text, got, want)
		}
	}
}

func TestRefusedForms(t *testing.T) {
	for text, want := range map[string]string{
		"redis://":                            "no Redis server",
		"redis://hunter2@a":                   "put a colon before",
		"redis://a,b":                         "redis+sentinel://",
		"redis://a/app":                       "database's number",
		"redis://a?prefx=hunter2":             `"prefx" is not known`,
		"postgres://a/db?password=x&hunter2":  "as %26",
		"redis://a?prefix=":                   "empty",
		"redis://a?prefix=a%20b":              "prefix is not valid",
		"redis://a?replicas=all":              "not a number",
		"redis+sentinel://a":                  "no master",
		"postgres:///db":                      "no PostgreSQL server",
		"postgres://u:hunter2@a":              "database's name",
		"postgres://u:hunter2@a/db?sslmode=x": "sslmode",
		"postgres://a/db?schema=a,b":          "one plain name",
		"postgres://u:hunter2/x@a/db":         "%2F",
		"jdbc:postgresql://a/db":              "leave out jdbc:",
		"mysql://u:hunter2@a":                 "database's name",
		"mysql://a/db?tls=yes":                "use true",
	} {
		if _, err := store.Open(text, storeurl.Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// secured is a server whose user "app" has a password, and which can be reached over TLS.
type secured struct {
	// url has no credentials.
	url string
	// refusals are further URLs, and what their errors must say.
	refusals map[string]string
	// leftovers lists the keys or tables.
	leftovers func() string
}

const password = "hunter2 '\\@/"

func TestCredentialsAndTLS(t *testing.T) {
	for kind, start := range map[string]func(t *testing.T, identity string) secured{
		"redis": func(t *testing.T, identity string) secured {
			address := testenv.FreeAddress(t)
			server := testenv.StartRedis(t, "appendonly yes", "appendfsync always", "tls-port "+testenv.Port(address), "tls-auth-clients no", "tls-cert-file "+identity, "tls-key-file "+identity)
			server.Do("ACL", "SETUSER", "app", "on", ">"+password, "~baton:*", "&baton:*", "+@all", "-@dangerous", "+info")
			server.Do("ACL", "SETUSER", "other", "on", ">hunter2", "~other:*", "+@all")
			sentinel := testenv.StartSentinel(t, "sentinel monitor main 127.0.0.1 "+testenv.Port(server.Address)+" 1")
			return secured{"redis://" + address, map[string]string{
				"redis://other:hunter2@" + server.Address:         "let the user",
				"redis://" + server.Address + "/99":               "choose a database",
				"redis://" + sentinel.Address:                     "it is a sentinel",
				"redis+sentinel://" + server.Address + "/main":    "not a sentinel",
				"redis+sentinel://" + sentinel.Address + "/other": `no master named "other"`,
			}, func() string { return server.Do("KEYS", "*") }}
		},
		"postgres": func(t *testing.T, identity string) secured {
			server := testenv.StartPostgres(t)
			server.Query("CREATE USER other; CREATE USER app PASSWORD $$" + password + "$$; GRANT CREATE ON SCHEMA public TO app")
			server.Secure(identity, "host all baton,other all trust", "hostssl all app all scram-sha-256")
			return secured{"postgres://" + server.Address + "/postgres", map[string]string{
				"postgres://other@" + server.Address + "/postgres":               "let the user create",
				"postgres://baton@" + server.Address + "/absent":                 "create it",
				"postgres://baton@" + server.Address + "/postgres?schema=absent": "create it",
			}, func() string { return server.Query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") }}
		},
		"mysql": func(t *testing.T, identity string) secured {
			server := testenv.StartMariaDB(t, "--skip-name-resolve", "--ssl-cert="+identity, "--ssl-key="+identity)
			server.Query(`CREATE DATABASE app; CREATE USER other, app IDENTIFIED BY "` + strings.ReplaceAll(password, `\`, `\\`) + `" REQUIRE SSL;
				ALTER USER other REQUIRE NONE; GRANT SELECT ON app.* TO other; GRANT CREATE, DROP, SELECT, INSERT, UPDATE, DELETE ON app.* TO app`)
			return secured{"mysql://" + server.Address + "/app", map[string]string{
				"mysql://other@" + server.Address + "/app":   "let the user create",
				"mysql://root@" + server.Address + "/absent": "create it",
			}, func() string { return server.Query("SHOW TABLES FROM app") }}
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			authority := testenv.NewAuthority(t)
			server := start(t, readable(t, authority.Issue(t, "127.0.0.1")))
			connect := func(password, ca string) *group.Client {
				s, err := group.OpenWith(storeurl.Settings{URL: server.url, User: "app", Password: password, CAFile: ca}, slog.New(slog.DiscardHandler))
				testenv.Must(t, err)
				t.Cleanup(func() { _ = s.Close() })
				return s
			}
			assertRefused(t, connect("hunter3", authority.File), "password")
			assertRefused(t, connect(password, testenv.NewAuthority(t).File), "certificate")
			for url, want := range server.refusals {
				assertRefused(t, open(t, url), want)
			}
			s := connect(password, authority.File)
			if d := s.Examine(testenv.Context(t), time.Second); d.Failure != nil || len(d.Warnings) > 0 || server.leftovers() != "" {
				t.Errorf("the examination found %v and %q, and left %q", d.Failure, d.Warnings, server.leftovers())
			}
			h := handle{s.Group("g", group.Options{Lease: time.Minute}), t}
			testenv.Must(t, h.swap(h.read(), 1))
		})
	}
}

// readable copies a file to where a server that runs as another user can read it.
func readable(t *testing.T, path string) string {
	folder, err := os.MkdirTemp("", "baton-identity-") //nolint:usetesting // Other users cannot enter a test's own folder.
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	path = filepath.Join(folder, "identity.pem")
	testenv.Must(t, os.Chmod(folder, 0o755))
	testenv.Must(t, os.WriteFile(path, data, 0o644))
	return path
}

func TestTheDoctorWarnsOfWeakSettings(t *testing.T) {
	for want, url := range map[string]func(t *testing.T) string{
		"notices do not arrive": func(t *testing.T) string {
			return "redis://app:x@" + testenv.StartRedis(t, "user app on >x ~* resetchannels +@all").Address
		},
		"appendfsync everysec": func(t *testing.T) string { return "redis://" + testenv.StartRedis(t, "appendonly yes").Address },
		"fsync is off": func(t *testing.T) string {
			return "postgres://baton@" + testenv.StartPostgres(t, "-F").Address + "/postgres"
		},
		"innodb_flush_log_at_trx_commit|sync_binlog|semi-synchronous": func(t *testing.T) string {
			return "mysql://root@" + testenv.StartMariaDB(t, "--innodb-flush-log-at-trx-commit=0", "--log-bin=log").Address + "/test"
		},
	} {
		t.Run(want[:5], func(t *testing.T) {
			t.Parallel()
			d := open(t, url(t)).Examine(testenv.Context(t), time.Second)
			for want := range strings.SplitSeq(want, "|") {
				if d.Failure != nil || !strings.Contains(strings.Join(d.Warnings, "\n"), want) {
					t.Errorf("found %v and %q, want %q", d.Failure, d.Warnings, want)
				}
			}
		})
	}
}
