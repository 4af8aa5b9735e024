package zk

import (
	"context"
	"crypto/rand"
	"fmt"
	"path"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// ACL is one entry of a node's access list.
type ACL = proto.ACL

// permAll is read, write, create, delete and admin.
const permAll = 31

var openACL = []ACL{{Perms: permAll, Scheme: "world", ID: "anyone"}}

// setsACL reports whether new nodes are closed. A certificate alone leaves them open.
func (config *Config) setsACL() bool {
	return config.User != "" || config.SASL.Mechanism != "" || len(config.ACL) > 0
}

// acl returns the given list or, if that is empty, the default for new nodes, which learnACL must precede.
func (conn *Conn) acl(given []ACL) []ACL {
	switch {
	case len(given) > 0:
		return given
	case conn.session.client.config.setsACL():
		return *conn.session.ownACL.Load()
	}
	return openACL
}

// learnACL finds the default ACL, before the session's first node needs it. That node
// is to be a child of parent, and an error is one that its creation would meet.
func (conn *Conn) learnACL(ctx context.Context, parent string) error {
	client := conn.session.client
	if !client.config.setsACL() || conn.session.ownACL.Load() != nil {
		return nil
	}
	find := conn.digestACL
	if len(client.config.ACL) > 0 {
		find = conn.checkedACL
	} else if client.mechanism != nil {
		find = conn.saslACL
	}
	acl, err := find(ctx, path.Clean(parent))
	if err == nil {
		conn.session.ownACL.Store(&acl)
	}
	return err
}

// admits tries an ACL in a transaction whose last step must fail, so that no client sees a change.
func (conn *Conn) admits(ctx context.Context, parent string, acl []ACL) (bool, error) {
	create := Create(path.Join(parent, "acl-"+rand.Text()), nil, Persistent).WithACL(acl).write
	steps, err := conn.transact(ctx, create, Check(create.Path, AnyVersion).write, create)
	switch {
	case Passing(err):
		return false, fmt.Errorf("%w, so %w", err, ErrNotSent)
	case err != nil:
		return false, err
	case steps[0].Code == proto.InvalidACL:
		return false, &Refusal{Err: fmt.Errorf("%w, because %w; check each identity, and that the server has an authProvider for its scheme, such as SASLAuthenticationProvider", ErrDenied, steps[0].Code)}
	case steps[0].Code != proto.OK:
		return false, &Refusal{Err: steps[0].Code}
	}
	return steps[1].Code != proto.NoAuth, nil
}

// aclSize returns a little more than the bytes of a list.
func aclSize(acl []ACL) (size int) {
	const fields = 32
	for _, entry := range acl {
		size += fields + len(entry.Scheme) + len(entry.ID)
	}
	return size
}

// defaultACLSize does not need learnACL.
func (conn *Conn) defaultACLSize() int {
	const longestDigest = 88
	switch client := conn.session.client; {
	case len(client.config.ACL) > 0:
		return aclSize(client.config.ACL)
	case client.mechanism != nil:
		return aclSize([]ACL{{Scheme: "sasl", ID: client.mechanism.Name()}})
	case client.config.User != "":
		return aclSize([]ACL{{Scheme: "digest:", ID: client.config.User}}) + longestDigest
	}
	return aclSize(openACL)
}

// ACL reads a node's access list, and its version.
func (conn *Conn) ACL(ctx context.Context, name string) ([]ACL, int32, error) {
	acl, stat, err := conn.readACL(ctx, name)
	return acl, stat.ACLVersion, err
}

func (conn *Conn) readACL(ctx context.Context, name string) ([]ACL, Stat, error) {
	name = conn.Abs(name)
	reply, err := conn.do(ctx, proto.GetACL(name))
	return reply.ACL, statOf(reply.Stat), conn.explain("read the ACL of", name, err)
}

// SetACL replaces a node's access list.
func (conn *Conn) SetACL(ctx context.Context, name string, acl []ACL, version int32) error {
	_, err := conn.setACL(ctx, name, acl, version)
	return err
}

func (conn *Conn) setACL(ctx context.Context, name string, acl []ACL, version int32) (Stat, error) {
	name = conn.Abs(name)
	reply, err := conn.do(ctx, proto.SetACL(name, acl, version))
	return statOf(reply.Stat), conn.explain("set the ACL of", name, err)
}
