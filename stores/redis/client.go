package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/kvstore"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

// client is one TCP connection. The library would replace a broken one unseen, and a
// swap must never reach a server other than the one that was read.
type client struct {
	*redis.Conn
	pool   *redis.Client
	socket net.Conn
}

// open connects, and sends nothing.
func open(ctx context.Context, address string, config *tls.Config, as login, database int) (*client, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stream := socket
	if config != nil {
		secure := tls.Client(socket, storeurl.TLSFor(config, address))
		if stream, err = secure, secure.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, store.ExplainTLS(fmt.Errorf("start TLS with %s: %w", address, err))
		}
	}
	var used atomic.Bool
	pool := redis.NewClient(&redis.Options{
		Addr: address, Username: as.user, Password: as.password, DB: database,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			if used.Swap(true) {
				return nil, net.ErrClosed
			}
			return stream, nil
		},
		Protocol: 2, PoolSize: 1, MaxRetries: -1, DialerRetries: 1, DisableIdentity: true,
		ReadTimeout: -1, WriteTimeout: -1, ContextTimeoutEnabled: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	return &client{pool.Conn(), pool, socket}, nil
}

// connect also logs in.
func connect(ctx context.Context, address string, config *tls.Config, as login, database int) (*client, error) {
	c, err := open(ctx, address, config, as, database)
	if err != nil {
		return nil, err
	}
	if err := c.run(ctx, func() error { return c.Ping(ctx).Err() }); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// run breaks off requests when ctx is cancelled. The library heeds only its deadline.
func (c *client) run(ctx context.Context, requests func() error) error {
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	return explain(requests())
}

func (c *client) send(ctx context.Context, batch redis.Pipeliner) error {
	return c.run(ctx, func() error {
		_, err := batch.Exec(ctx)
		return err
	})
}

func (c *client) close() {
	if c != nil {
		_, _, _ = c.socket.Close(), c.Close(), c.pool.Close()
	}
}

// refusals maps words of the server's errors to their remedies.
var refusals = [][2]string{
	{"NOAUTH", "give the password"},
	{"WRONGPASS", "check the user and the password"},
	{"without any password configured", "give no password, or set one on the server"},
	{"NOPERM", permissions},
	{"user executing the script", permissions},
	{"ACL failure", permissions},
	{"unknown command", "use Redis 6 or later, with scripts enabled"},
	{"DB index", "choose a database that the server has"},
	{"WRONGTYPE", "something else uses these keys, so choose another prefix"},
	{"DENIED", "set a password on the server"},
}

const permissions = "let the user run scripts and hash commands on the prefix's keys, and use its channel"

func explain(err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New("the server hung up; it may be stopping, or expecting TLS")
	}
	answer, ok := errors.AsType[redis.Error](err)
	if !ok {
		return err
	}
	// The arguments that it repeats may be a password.
	text, _, _ := strings.Cut(answer.Error(), ", with args")
	for _, refusal := range refusals {
		if strings.Contains(text, refusal[0]) {
			return kvstore.Refused(errors.New(strings.TrimRight(text, ". ")), refusal[1])
		}
	}
	return err
}
