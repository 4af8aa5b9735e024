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
