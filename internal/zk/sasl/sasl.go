// Package sasl is the client's side of the SASL mechanisms that ZooKeeper has. It knows nothing of connections.
package sasl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

// Send gives the server a token, and returns its answer.
type Send func(token []byte) ([]byte, error)

// Mechanism logs one client in, on any number of connections at once.
type Mechanism interface {
	// Check finds the mistakes that need no network to be found.
	Check() error
	// Authenticate returns nil only if the server, given as host:port, has proved that it has taken the login.
	Authenticate(ctx context.Context, server string, send Send) error
	// Name is the user or the principal, once Authenticate has succeeded.
	Name() string
	// Close ends any work in the background. No Authenticate may be running.
	Close()
}

// Config describes a mechanism.
type Config struct {
	storeurl.SASL
	User, Password string
	Logger         *slog.Logger
	// Servers returns those that the client may have to reconnect to.
	Servers func() []string
}

// NewKerberos is set by package kerberos, so that only programs that import it carry its library.
var NewKerberos func(Config) Mechanism

// New returns nil if config asks for no SASL. It must have passed Check.
func New(config Config) Mechanism {
	switch config.Mechanism {
	case storeurl.DigestMD5:
		return digestMD5{config.User, config.Password}
	case storeurl.Kerberos:
		return NewKerberos(config)
	}
	return nil
}

// Check refuses settings that contradict each other, or whose files are unfit.
func Check(config Config) error {
	switch kerberos := config.Mechanism == storeurl.Kerberos; {
	case !kerberos && config.Mechanism != storeurl.DigestMD5 && config.Mechanism != "":
		return fmt.Errorf("the SASL mechanism %.40q is unknown; use %s or %s", config.Mechanism, storeurl.DigestMD5, storeurl.Kerberos)
	case !kerberos && config.Keytab+config.Principal+config.ServerPrincipal != "":
		return errors.New("a keytab or a principal is only for Kerberos; add --sasl kerberos")
	case config.Mechanism == "":
		return nil
	case kerberos && config.User != "":
		return errors.New("a user and a password are of no use with Kerberos; remove them, and give --keytab or run kinit")
	case kerberos && NewKerberos == nil:
		return errors.New(`this program is built without Kerberos; add import _ "github.com/baton-ha/baton/kerberos"`)
	}
	mechanism := New(config)
	defer mechanism.Close()
	return mechanism.Check()
}

// ErrRefused is what a Send returns if the server has turned the token down.
var ErrRefused = errors.New("the server has refused the token")

// Denial is a failure that lasts until someone changes a setting. Any other error is an outage.
type Denial struct{ reason string }

func (d Denial) Error() string { return d.reason }

// Denyf returns a Denial.
func Denyf(format string, args ...any) error { return Denial{fmt.Sprintf(format, args...)} }
