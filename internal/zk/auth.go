package zk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
	"github.com/baton-ha/baton/internal/zk/sasl"
)

func (config Config) sasl(servers func() []string) sasl.Config {
	return sasl.Config{SASL: config.SASL, User: config.User, Password: config.Password, Logger: config.Logger, Servers: servers}
}

// authenticate comes first on every connection. It returns the calls whose replies it has not waited for.
func (conn *Conn) authenticate(ctx context.Context, timeout time.Duration) ([]*call, error) {
	client := conn.session.client
	switch config := client.config; {
	case client.mechanism != nil:
		// The digest scheme is not used as well, because it sends the password itself.
		return nil, conn.logIn(ctx, timeout)
	case config.User != "":
		return []*call{conn.post(proto.Auth("digest", []byte(config.User+":"+config.Password)), timeout)}, nil
	}
	return nil, nil
}

func (conn *Conn) logIn(ctx context.Context, timeout time.Duration) error {
	err := conn.session.client.mechanism.Authenticate(ctx, conn.Server, func(token []byte) ([]byte, error) {
		// The checks of silence bound this. A refusal comes just before the hang-up that ends ctx, and must not lose to it.
		reply, err := conn.await(context.WithoutCancel(ctx), conn.post(proto.SASL(token), timeout))
		if errors.Is(err, proto.AuthFailed) || errors.Is(err, proto.AuthRequired) {
			err = sasl.ErrRefused
		}
		return reply.Data, err
	})
	if _, denied := errors.AsType[sasl.Denial](err); denied {
		return fmt.Errorf("%w, because %w", ErrDenied, err)
	}
	return err
}

// explainRefusal is for the error that has kept a connection from opening.
func (conn *Conn) explainRefusal(err error) error {
	switch {
	case errors.Is(err, proto.AuthRequired):
		return fmt.Errorf("%w, because %w; baton doctor shows whether that is --sasl, digest credentials or a client certificate", ErrDenied, ErrAuthRequired)
	case errors.Is(err, proto.AuthFailed):
		return fmt.Errorf("%w, because %w of %s; if it has switched the digest scheme off, try --sasl digest-md5", ErrDenied, err, conn.session.client.config.User)
	}
	return err
}

// explainNoAuth is for a node whose ACL does not admit the client.
func (conn *Conn) explainNoAuth() error {
	const fix = "restart the members that the ACL admits with an --acl that names every member, or use ZooKeeper's setAcl -R"
	switch client := conn.session.client; {
	case client.mechanism != nil:
		return fmt.Errorf("%w for %s; %s", ErrDenied, client.mechanism.Name(), fix)
	case client.config.User != "":
		return fmt.Errorf("%w for user %s; check the password and the node's ACL", ErrDenied, client.config.User)
	case len(client.config.ACL) > 0:
		return fmt.Errorf("%w; check this client's certificate, and %s", ErrDenied, fix)
	}
	return fmt.Errorf("%w; give the credentials that its ACL asks for", ErrDenied)
}
