//go:build linux || darwin

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/postgres"
	"github.com/baton-ha/baton/internal/role/postgres/server"
	"github.com/baton-ha/baton/internal/supervisor"
	"github.com/baton-ha/baton/internal/support/secrets"
)

func postgresCommand() *cli.Command {
	return &cli.Command{
		Name:  "postgres",
		Usage: "run a PostgreSQL server, as the primary or as one of its standbys",
		Description: `Start the same line on every host, as the user that owns the data. The first member
runs initdb, or adopts the data folder that it finds, and the others clone it.

Replication is synchronous, and only a server that has every acknowledged commit is
promoted. If there is none, baton status says why, and how to accept the loss.
TERM and INT stop the server, after a handover if it is the primary.

Example:
   baton postgres --store zk://zk1,zk2,zk3/prod --group db --data-dir /var/lib/postgresql/db \
      --listen 10.0.0.1:5432 --password-file /etc/baton/db.password --http :8008`,
		Flags: slices.Concat(
			category("PostgreSQL",
				stringFlag("data-dir", "", "the data `FOLDER`, which may be empty or missing (required)"),
				stringFlag("listen", "", "the `HOST:PORT` at which the server listens (required)"),
				stringFlag("password-file", "", "a `FILE` that holds the password of the user postgres (required)"),
				fallback("that of pg_ctl on the PATH, or in the system's packages", stringFlag("bin-dir", "", "the `FOLDER` of PostgreSQL's programs")),
				checkedFlag("async-max-lag", optional(positiveSize), "", "replicate asynchronously, and promote a standby that is up to this `SIZE` behind, which loses commits")),
			memberFlags(), floatingIPFlags()),
		Action: runPostgres,
	}
}

func runPostgres(ctx context.Context, c *cli.Command) error {
	config, err := memberConfig(c)
	if err != nil {
		return err
	}
	settings, err := postgresConfig(c, &config)
	if err != nil {
		return err
	}
	if err := secrets.ProtectMemory(); err != nil {
		return err
	}
	role, err := postgres.New(ctx, settings)
	if err != nil {
		return badUsage(err)
	}
	defer role.Close()
	if config.Demotion, err = role.DemotionCommand(config.Hooks.Timeout); err != nil {
		return err
	}
	config.Roles, config.Member.HandsOff = append(config.Roles, role), true
	if err := addFloatingIP(c, &config); err != nil {
		return err
	}
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	return join(c, config, func(group *baton.Group, config supervisor.Config) (a preparedMember, err error) {
		sup, err := supervisor.New(group, config)
		if err != nil {
			return a, err
		}
		if host, _ := os.Hostname(); config.Member.ID == "" && sup.Member().ID() != host {
			return a, errors.New("on a file store the ID would change with each restart, and a server is known by its ID; give --id")
		}
		a.member, a.wrap = sup.Member(), func(next http.Handler) http.Handler { return checkReads(role, next) }
		a.run = func() error {
			// The supervisor takes over the signals only when it runs.
			preparing, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
			err := role.Prepare(preparing, config.Store, leave)
			interrupted := preparing.Err() != nil
			if stop(); interrupted {
				return nil //nolint:nilerr // A signal asked for this.
			} else if err != nil {
				return badUsage(err)
			}
			return cmp.Or(exitWith(sup.Run(ctx)), context.Cause(ctx))
		}
		return a, nil
	})
}

// checkReads fails /standby as soon as the server cannot serve reads. The member's health follows only some checks later.
func checkReads(role *postgres.Role, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/standby" && !role.ServesReads() {
			w = unavailable{w}
		}
		next.ServeHTTP(w, r)
	})
}

type unavailable struct{ http.ResponseWriter }

func (w unavailable) WriteHeader(code int) {
	if code == http.StatusOK {
		code = http.StatusServiceUnavailable
	}
	w.ResponseWriter.WriteHeader(code)
}

// postgresConfig reads the server's flags, and completes the member's address.
func postgresConfig(c *cli.Command, member *supervisor.Config) (config postgres.Config, err error) {
	for _, flag := range []string{"data-dir", "listen", "password-file"} {
		if text(c, flag) == "" {
			return config, usagef("--%s is not set; see baton postgres --help", flag)
		}
	}
	if member.Commands.Progress != "" {
		return config, usagef("--progress-cmd would overrule the servers' positions in the log; remove it, and use --priority to prefer a standby")
	}
	config = postgres.Config{BinDir: text(c, "bin-dir"), Listen: text(c, "listen"), PasswordFile: text(c, "password-file"), Env: member.Env}
	config.MaxLag, _ = parseSize(text(c, "async-max-lag"))
	host, port, ok := splitAddress(config.Listen)
	if !ok {
		return config, usagef("--listen %q is not one host and a port; write it as 10.0.0.1:5432", config.Listen)
	}
	address := cmp.Or(member.Member.Address, config.Listen)
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(strings.Trim(address, "[]"), port)
	}
	switch advertised, _, ok := splitAddress(address); {
	case member.Member.Address == "" && server.IsWildcard(host):
		return config, usagef("--listen %s does not tell other members where this server is; add --advertise HOST", config.Listen)
	case !ok || server.IsWildcard(advertised):
		return config, usagef("--advertise %q is not where other members can reach this server; write it as HOST or HOST:PORT", member.Member.Address)
	case os.Geteuid() == 0:
		return config, usagef("PostgreSQL does not run as root; run baton as the user that owns the data, as with sudo -u postgres")
	}
	member.Member.Address = address
	if err := requireStore(c); err != nil {
		return config, err
	}
	config.DataDir, err = filepath.Abs(text(c, "data-dir"))
	return config, err
}

func splitAddress(address string) (host, port string, ok bool) {
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 32)
	return host, port, err == nil && number > 0 && number < 1<<16 && !strings.ContainsAny(host, ", /")
}

var sizeUnits = []string{"B", "kB", "MB", "GB", "TB"}

// parseSize takes PostgreSQL's units, which go by 1024.
func parseSize(value string) (int64, error) {
	digits := strings.TrimRight(value, " BbkKMmGgTt")
	unit := cmp.Or(strings.TrimSpace(value[len(digits):]), "B")
	power := slices.IndexFunc(sizeUnits, func(known string) bool { return strings.EqualFold(known, unit) })
	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || power < 0 || number < 1 || number > 1<<(60-10*power) {
		return 0, fmt.Errorf("%q is not a size; write a whole number from 1 up and a unit, as in 512kB or 16MB", value)
	}
	return number << (10 * power), nil
}

func positiveSize(value string) error {
	_, err := parseSize(value)
	return err
}

func formatSize(bytes int64) string {
	size, power := float64(bytes), 0
	for ; size >= 1024 && power < len(sizeUnits)-1; power++ {
		size /= 1024
	}
	return strconv.FormatFloat(size, 'f', min(power, 1), 64) + " " + sizeUnits[power]
}
