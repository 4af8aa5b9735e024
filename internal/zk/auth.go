package zk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// authenticate comes first on every connection. It returns the calls whose replies it has not waited for.
func (conn *Conn) authenticate(_ context.Context, timeout time.Duration) ([]*call, error) {
	config := conn.session.client.config
	if config.User == "" {
		return nil, nil
	}
	return []*call{conn.post(proto.Auth("digest", []byte(config.User+":"+config.Password)), timeout)}, nil
}

// explainRefusal is for the error that has kept a connection from opening.
func (conn *Conn) explainRefusal(err error) error {
	switch {
	case errors.Is(err, proto.AuthRequired):
		return fmt.Errorf("%w, because %w; give digest credentials or a client certificate", ErrDenied, ErrAuthRequired)
	case errors.Is(err, proto.AuthFailed):
		return fmt.Errorf("%w, because %w of %s", ErrDenied, err, conn.session.client.config.User)
	}
	return err
}
