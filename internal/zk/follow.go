package zk

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/support/retry"
)

// followConfig keeps the rotation in step with the ensemble while a connection lasts.
func (c *Client) followConfig(conn *Conn) {
	watcher, changed := NewWatcher()
	defer c.Forget(watcher)
	backoff := retry.Backoff{First: time.Second, Max: 5 * time.Second}
	for conn.Alive() {
		ctx, cancel := context.WithTimeout(conn.session.ctx, 30*time.Second)
		ensemble, err := conn.Ensemble(ctx, watcher)
		cancel()
		servers := ensemble.clientAddresses(c.config.TLS != nil)
		// A ticket is for a server's name, and the ensemble may know itself by others.
		if len(servers) > 0 && c.config.SASL.Mechanism == storeurl.Kerberos {
			servers = append(servers, c.config.Servers...)
		}
		switch {
		case !conn.Alive():
		case len(servers) > 0 && c.servers.set(servers):
			c.config.Logger.Info("following the ensemble's configuration", "servers", strings.Join(servers, ","))
		case len(servers) == 0 && !c.warnedOfConfig.Swap(true):
			c.config.Logger.Warn("cannot follow "+configPath+", so keeping the servers as they are",
				"reason", cmp.Or(err, errNoClientPorts))
		}
		// A read that failed has set no watch.
		var again <-chan time.Time
		if err != nil {
			again = time.After(backoff.Next())
		} else if len(servers) > 0 {
			c.warnedOfConfig.Store(false)
		}
		select {
		case <-again:
		case <-changed:
		case <-conn.Dead():
		}
	}
}

var errNoClientPorts = errors.New("it does not give every server's client port; put each on its server line, after a semicolon")
