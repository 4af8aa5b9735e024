package zookeeper

import (
	"crypto/tls"
	"log/slog"
	"time"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

type settings struct {
	storeurl.Options
	timeout time.Duration
}

// Option changes how [Open] connects.
type Option struct{ apply func(*settings) }

// WithSessionTimeout sets the session timeout to ask for, from 100 ms to an hour. A stock
// server grants from 4 s to 40 s.
func WithSessionTimeout(timeout time.Duration) Option {
	return Option{func(s *settings) { s.timeout = timeout }}
}

// WithLogger sends the log to logger rather than [slog.Default].
func WithLogger(logger *slog.Logger) Option { return Option{func(s *settings) { s.Logger = logger }} }

// WithCredentials authenticates with the digest scheme. New nodes can then be used
// with these credentials only, unless they are given an ACL.
func WithCredentials(user, password string) Option {
	return Option{func(s *settings) { s.User, s.Password = user, password }}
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
func WithSASL(sasl SASL) Option { return Option{func(s *settings) { s.SASL = storeurl.SASL(sasl) }} }

// WithACL names all the identities that new ZooKeeper nodes admit, such as "sasl:billing/host1@EXAMPLE.COM"
// or "x509:CN=host1,O=Example". The client's own must be among them.
func WithACL(identities ...string) Option {
	return Option{func(s *settings) { s.ACL = append(s.ACL, identities...) }}
}

// WithTLS connects over TLS. A nil config trusts the system's roots.
func WithTLS(config *tls.Config) Option {
	if config == nil {
		config = new(tls.Config)
	}
	return Option{func(s *settings) { s.TLS = config }}
}

// WithFollowConfig follows the ensemble through a reconfig, by the addresses in /zookeeper/config.
func WithFollowConfig() Option { return Option{func(s *settings) { s.FollowConfig = true }} }

// WithReadOnly lets reads and caches use a server that has lost its quorum, while no other is in
// reach. Their data may then be stale. Writes and recipes still wait for the quorum.
func WithReadOnly() Option { return Option{func(s *settings) { s.ReadOnly = true }} }
