package zk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// The server's answers that callers branch on.
var (
	ErrNoNode     error = proto.NoNode
	ErrNodeExists error = proto.NodeExists
	ErrBadVersion error = proto.BadVersion
	ErrNotEmpty   error = proto.NotEmpty
	// ErrDenied and ErrQuota last until someone changes a setting.
	ErrDenied       = errors.New("permission denied")
	ErrQuota  error = proto.QuotaExceeded
	// ErrAuthRequired comes with ErrDenied, from a server that serves only clients who have authenticated.
	ErrAuthRequired error = proto.AuthRequired
	// ErrThrottled is a request that the server has dropped. It is Passing.
	ErrThrottled error = proto.Throttled
	// ErrUnsupported is a feature that the server is too old for, or has switched off.
	ErrUnsupported error = proto.Unimplemented
	// ErrReadOnly is a write on a connection to a server without a quorum.
	ErrReadOnly error = proto.NotReadOnly
)

// The client's own errors.
var (
	// ErrClosed is returned after Close.
	ErrClosed = errors.New("the ZooKeeper client is closed")
	// ErrTooLarge is a request that was not sent, because the server would only hang up.
	ErrTooLarge = errors.New("the request is too large")
	// ErrLinkLost matches the error of a call whose connection has died.
	ErrLinkLost = errors.New("lost the connection")
	// ErrNotSent matches it too if that was before the call.
	ErrNotSent = errors.New("nothing was sent")

	errSessionOver = errors.New("the session is over")
	errSilent      = errors.New("the server does not answer")
	errHungUp      = errors.New("the server hung up; it may be starting, out of its quorum, at its connection limit, or expecting TLS or a client certificate")
)

var passing = []error{
	ErrLinkLost, ErrThrottled, proto.ConnectionLoss, proto.OperationTimeout, proto.SessionExpired, proto.SessionMoved, proto.UnknownSession,
}

// Passing reports whether a call failed for the sake of its connection or its
// session, and not for what it asked.
func Passing(err error) bool {
	return err != nil && slices.ContainsFunc(passing, func(passing error) bool { return errors.Is(err, passing) })
}

// explainHangUp is for the error of a socket.
func explainHangUp(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errHungUp
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSilent
	}
	return err
}

// explain puts an error in an operator's words.
func (conn *Conn) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	switch {
	case errors.Is(err, proto.NoAuth):
		return fmt.Errorf("%s %s: %w", verb, name, conn.explainNoAuth())
	case errors.Is(err, ErrQuota):
		return fmt.Errorf("%s %s: %w; raise it with ZooKeeper's setquota", verb, name, err)
	case errors.Is(err, ErrTooLarge):
		return fmt.Errorf("%s %.200s: %w", verb, name, err)
	case errors.Is(err, proto.ErrTooLarge):
		return fmt.Errorf("%s %s: the reply has more than %d bytes; remove some of the node's children", verb, name, maxReply)
	}
	return fmt.Errorf("%s %s: %w", verb, name, err)
}

func ignoreMissing(err error) error {
	if errors.Is(err, ErrNoNode) {
		return nil
	}
	return err
}
