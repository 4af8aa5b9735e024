package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/kvstore"
)

const freeSpace = "run etcdctl compact, defrag and alarm disarm, and start etcd with --auto-compaction-retention=1h"

var errFull = errors.New("etcd is full")

// is reports whether an error is one of these of etcd's, as gRPC or the client gives it.
func is(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(rpctypes.Error(err), target) })
}

// explain puts a request's error in a user's words, and marks one that only a person can mend.
func (c *conn) explain(ctx context.Context, err error) error {
	if err == nil || store.Permanent(err) {
		return err
	}
	text := rpctypes.ErrorDesc(err)
	cause := errors.New(text)
	switch {
	case is(err, rpctypes.ErrNoSpace):
		return kvstore.Refused(fmt.Errorf("%w (%s)", errFull, text), freeSpace)
	case is(err, rpctypes.ErrAuthFailed):
		return kvstore.Refused(cause, "check the user and the password")
	case is(err, rpctypes.ErrUserEmpty) && c.user == "":
		return kvstore.Refused(errors.New("it needs a login"), "give a user and a password, or a client certificate")
	case is(err, rpctypes.ErrPermissionDenied):
		return kvstore.Refused(cause, "grant the user's role readwrite on the prefix "+c.prefix)
	case is(err, rpctypes.ErrTooManyOps, rpctypes.ErrRequestTooLarge):
		return kvstore.Refused(cause, "give etcd at least its default --max-txn-ops and --max-request-bytes")
	case is(err, rpctypes.ErrNoLeader):
		return errors.New("it has no leader, so it is cut off or an election is under way")
	case strings.Contains(text, "remote error: tls:"):
		return kvstore.Refused(cause, "give a client certificate that it trusts")
	case ctx.Err() != nil || status.Code(err) == codes.DeadlineExceeded:
		return errors.New("it has not answered in time")
	case c.alive.Err() != nil:
		return context.Cause(c.alive)
	case c.cluster == 0 && c.tls == nil && status.Code(err) == codes.Unavailable && !strings.HasPrefix(text, "etcdserver:"):
		return fmt.Errorf("%w; check that this is etcd's client port, and whether it needs TLS", cause)
	}
	return cause
}
