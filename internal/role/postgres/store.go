//go:build linux || darwin

package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/role/postgres/server"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

var errOwnStore = errors.New("--store is this same PostgreSQL cluster, which could then never fail over or start; use a store that does not depend on it")

// database is the servers of a store that is PostgreSQL. It is empty for any other.
type database []*pgx.ConnConfig

// storeDatabase takes settings that have opened a store.
func storeDatabase(settings storeurl.Settings) (d database, err error) {
	scheme, rest, err := storeurl.Scheme(settings.URL)
	if err != nil || scheme != "postgres" {
		return nil, err
	}
	options, err := settings.Options(nil)
	if err != nil {
		return nil, err
	}
	parts, err := options.Parts(rest)
	if err != nil {
		return nil, err
	}
	servers, err := storeurl.Form{Port: 5432}.Servers(parts.Hosts)
	for _, own := range []string{"schema", "search_path", "target_session_attrs"} {
		parts.Options.Del(own)
	}
	if parts.User != "" {
		parts.Options.Set("user", parts.User)
	}
	query := strings.TrimSuffix("?"+strings.ReplaceAll(parts.Options.Encode(), "+", "%20"), "?")
	for _, address := range servers {
		config, err := pgx.ParseConfig("postgres://" + address + "/" + parts.Path + query)
		if err != nil {
			return nil, errors.New("the options of --store are not valid") // The driver's own text quotes them.
		}
		// A pooler may stand before the store.
		config.Password, config.DefaultQueryExecMode = cmp.Or(parts.Password, config.Password), pgx.QueryExecModeExec
		if options.TLS != nil {
			config.TLSConfig, config.Fallbacks = storeurl.TLSFor(options.TLS, address), nil
		}
		d = append(d, config)
	}
	return d, err
}

// checkAddress needs no answer from the store, which would never come if it is this server.
func (d database) checkAddress(ctx context.Context, listen, advertised string) error {
	for _, config := range d {
		theirs := resolve(ctx, config.Host)
		for _, address := range []string{listen, advertised} {
			host, port, _ := net.SplitHostPort(address)
			if port == strconv.Itoa(int(config.Port)) &&
				(strings.EqualFold(host, config.Host) || slices.ContainsFunc(resolve(ctx, host), func(ip netip.Addr) bool { return slices.Contains(theirs, ip) })) {
				return errOwnStore
			}
		}
	}
	return nil
}

// resolve returns a host's addresses, or all of this machine's for a wildcard.
func resolve(ctx context.Context, host string) (ips []netip.Addr) {
	if server.IsWildcard(host) {
		own, _ := net.InterfaceAddrs()
		for _, address := range own {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				ips = append(ips, prefix.Addr())
			}
		}
		return ips
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	ips, _ = net.DefaultResolver.LookupNetIP(ctx, "ip", host) // The system identifiers are compared too.
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	return ips
}

// checkSystem finds a store that is another server of the cluster, or is reached through a proxy.
func (d database) checkSystem(ctx context.Context, mark server.Mark, state *cluster.State) (err error) {
	own := mark.System
	if state != nil {
		own = cmp.Or(own, state.System)
	}
	if own == "" {
		return nil
	}
	for _, config := range d {
		var system string
		if system, err = systemOf(ctx, config); err == nil && system == own {
			return errOwnStore
		} else if err == nil {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("cannot tell whether --store is this same cluster: %w; let its user execute pg_control_system()", err)
	}
	return nil
}

func systemOf(ctx context.Context, config *pgx.ConnConfig) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	var system int64
	err = conn.QueryRow(ctx, "SELECT system_identifier FROM pg_catalog.pg_control_system()").Scan(&system)
	return strconv.FormatUint(uint64(system), 10), err
}
