package baton

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"

	"github.com/baton-ha/baton/internal/group"
	_ "github.com/baton-ha/baton/internal/store/filestore" // Every program has this store.
	"github.com/baton-ha/baton/internal/store/storeurl"
	_ "github.com/baton-ha/baton/internal/store/zkstore" // Every program has this store.
	"github.com/baton-ha/baton/internal/support/logqueue"
)

// Client is a connection to a store, shared by any number of groups and members.
// It is safe for concurrent use.
type Client struct {
	store *group.Client
	log   *slog.Logger
}

// Option changes how [Open] connects.
type Option struct {
	apply func(*storeurl.Options)
}

// WithLogger sends the log to logger rather than [slog.Default]. Lines are
// written in the background, and dropped if the handler blocks for long.
func WithLogger(logger *slog.Logger) Option {
	return Option{func(o *storeurl.Options) { o.Logger = logger }}
}

// WithCredentials logs in to the store. The user may be empty for Redis. On ZooKeeper,
// every node that the client creates can then be used with these credentials only.
// They may cross the network in the clear unless [WithTLS] is used too.
func WithCredentials(user, password string) Option {
	return Option{func(o *storeurl.Options) { o.User, o.Password = user, password }}
}

// SASL says how to log in to ZooKeeper.
type SASL struct {
	// Mechanism is "digest-md5", which uses the password of [WithCredentials], or "kerberos",
	// which needs import _ "github.com/baton-ha/baton/kerberos".
	Mechanism string
	// Keytab is the file of the client's keys. Without one, the ticket cache is used.
	Keytab string
	// Principal is the client's. It may be empty unless the keytab has several.
	Principal string
	// ServerPrincipal is zookeeper/_HOST if empty. _HOST stands for each server's name.
	ServerPrincipal string
}

// WithSASL logs in to ZooKeeper with SASL. New nodes then admit only this client's identity, or those of [WithACL].
func WithSASL(sasl SASL) Option {
	return Option{func(o *storeurl.Options) { o.SASL = storeurl.SASL(sasl) }}
}

// WithACL names all the identities that new ZooKeeper nodes admit, such as "sasl:billing/host1@EXAMPLE.COM"
// or "x509:CN=host1,O=Example". The client's own must be among them.
func WithACL(identities ...string) Option {
	return Option{func(o *storeurl.Options) { o.ACL = append(o.ACL, identities...) }}
}

// WithTLS connects over TLS; with a certificate in config, mutual TLS. A nil
// config trusts the system's roots. Each server is checked against its own name,
// unless config names one.
func WithTLS(config *tls.Config) Option {
	if config == nil {
		config = new(tls.Config)
	}
	return Option{func(o *storeurl.Options) { o.TLS = config }}
}

// WithFollowConfig makes the client follow a ZooKeeper ensemble through a reconfig, by
// using the servers that /zookeeper/config names. Use it only where this host can
// reach them under those names.
func WithFollowConfig() Option {
	return Option{func(o *storeurl.Options) { o.FollowConfig = true }}
}

// WithReadOnly lets a group's status come from a ZooKeeper server that has lost its quorum, while no
// other is in reach. Such a status says that it may be stale. Members never use such a server.
func WithReadOnly() Option { return Option{func(o *storeurl.Options) { o.ReadOnly = true }} }

// Open returns a client for a store:
//
//	zk://zk1,zk2,zk3/chroot        ZooKeeper; a bare connect string works too
//	redis://host, rediss://host    Redis, if package stores/redis is imported
//	redis+sentinel://a,b,c/master  the same, under Sentinel
//	postgres://user@host/database  PostgreSQL, if package stores/postgres is imported
//	mysql://user@host/database     MySQL or MariaDB, if package stores/mysql is imported
//	etcd://a,b,c/prefix            etcd, if package stores/etcd is imported
//	kubernetes://namespace         a Kubernetes API, if package stores/kubernetes is imported
//	file:///var/lib/baton          a folder, for the processes of one host
//	local                          the same, in the user's state folder
//
// Open only checks the URL and the options. The client connects when it is first used, and
// reconnects by itself.
func Open(storeURL string, options ...Option) (*Client, error) {
	var settings storeurl.Options
	for _, option := range options {
		if option.apply != nil {
			option.apply(&settings)
		}
	}
	if settings.Logger == nil {
		settings.Logger = slog.Default()
	}
	settings.Logger = logqueue.New(settings.Logger)
	s, err := group.Open(storeURL, settings)
	if err != nil {
		return nil, err
	}
	return &Client{store: s, log: settings.Logger}, nil
}

// Store names the store, without any credentials.
func (c *Client) Store() string { return c.store.Name() }

// Group returns the group with a name of letters, digits, '_', '-' and '.'. The
// group's methods report a name that is not valid.
func (c *Client) Group(name string) *Group { return &Group{store: c.store, log: c.log, name: name} }

// Groups lists the store's groups by name. It waits for the store until ctx is done.
func (c *Client) Groups(ctx context.Context) ([]string, error) {
	ctx = c.store.AllowStale(ctx)
	return group.Retry(ctx, c.store, func() ([]string, error) { return c.store.Groups(ctx) })
}

// Close disconnects. Let every [Member.Run] return first: one that is still
// running stops its work and fails, and its successor waits out the lease.
func (c *Client) Close() error {
	defer logqueue.Flush(c.log)
	if err := c.store.Close(); err != nil {
		return fmt.Errorf("close %s: %w", c.Store(), err)
	}
	return nil
}
