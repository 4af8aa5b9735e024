package zk

import (
	"context"

	"github.com/go-zookeeper/zk"
)

// ACL is one entry of a node's access list.
type ACL = zk.ACL

// acl returns the given list or, if that is empty, the default for new nodes, which learnDigest must precede.
func (conn *Conn) acl(given []ACL) []ACL {
	switch config := conn.session.client.config; {
	case len(given) > 0:
		return given
	case config.User != "":
		return *conn.session.ownACL.Load()
	}
	return zk.WorldACL(zk.PermAll)
}

// ACL reads a node's access list, and its version.
func (conn *Conn) ACL(ctx context.Context, name string) ([]ACL, int32, error) {
	acl, stat, err := conn.readACL(ctx, name)
	return acl, stat.ACLVersion, err
}

func (conn *Conn) readACL(ctx context.Context, name string) ([]ACL, Stat, error) {
	type answer struct {
		acl  []ACL
		stat *zk.Stat
	}
	name = conn.Abs(name)
	got, err := call(ctx, conn, func(library *zk.Conn) (a answer, err error) {
		a.acl, a.stat, err = library.GetACL(name)
		return a, err
	})
	return got.acl, statOf(got.stat), conn.explain("read the ACL of", name, err)
}

// SetACL replaces a node's access list.
func (conn *Conn) SetACL(ctx context.Context, name string, acl []ACL, version int32) error {
	_, err := conn.setACL(ctx, name, acl, version)
	return err
}

func (conn *Conn) setACL(ctx context.Context, name string, acl []ACL, version int32) (Stat, error) {
	const verb = "set the ACL of"
	if err := conn.checkSize(Op{verb: verb, path: name, acl: acl}); err != nil {
		return Stat{}, err
	}
	name = conn.Abs(name)
	stat, err := call(ctx, conn, func(library *zk.Conn) (*zk.Stat, error) { return library.SetACL(name, acl, version) })
	return statOf(stat), conn.explain(verb, name, err)
}
