package zk

import (
	"context"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// ACL is one entry of a node's access list.
type ACL = proto.ACL

// permAll is read, write, create, delete and admin.
const permAll = 31

var openACL = []ACL{{Perms: permAll, Scheme: "world", ID: "anyone"}}

// acl returns the given list or, if that is empty, the default for new nodes, which learnDigest must precede.
func (conn *Conn) acl(given []ACL) []ACL {
	switch config := conn.session.client.config; {
	case len(given) > 0:
		return given
	case config.User != "":
		return *conn.session.ownACL.Load()
	}
	return openACL
}

// aclSize returns a little more than the bytes of a list.
func aclSize(acl []ACL) (size int) {
	const fields = 32
	for _, entry := range acl {
		size += fields + len(entry.Scheme) + len(entry.ID)
	}
	return size
}

// defaultACLSize does not need learnDigest.
func (conn *Conn) defaultACLSize() int {
	const longestDigest = 88
	if user := conn.session.client.config.User; user != "" {
		return aclSize([]ACL{{Scheme: "digest:", ID: user}}) + longestDigest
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
