package zk

import (
	"context"

	"github.com/go-zookeeper/zk"
)

// ACL is one entry of a node's access list.
type ACL = zk.ACL

// acl returns the given list or, if that is empty, the default for new nodes, which learnDigest must precede.
func (l *Conn) acl(given []ACL) []ACL {
	switch config := l.session.client.config; {
	case len(given) > 0:
		return given
	case config.User != "":
		return *l.session.ownACL.Load()
	}
	return zk.WorldACL(zk.PermAll)
}

// ACL reads a node's access list, and its version.
func (l *Conn) ACL(ctx context.Context, name string) ([]ACL, int32, error) {
	acl, stat, err := l.readACL(ctx, name)
	return acl, stat.ACLVersion, err
}

func (l *Conn) readACL(ctx context.Context, name string) ([]ACL, Stat, error) {
	type answer struct {
		acl  []ACL
		stat *zk.Stat
	}
	name = l.Abs(name)
	got, err := call(ctx, l, func(conn *zk.Conn) (a answer, err error) {
		a.acl, a.stat, err = conn.GetACL(name)
		return a, err
	})
	return got.acl, statOf(got.stat), l.explain("read the ACL of", name, err)
}

// SetACL replaces a node's access list.
func (l *Conn) SetACL(ctx context.Context, name string, acl []ACL, version int32) error {
	_, err := l.setACL(ctx, name, acl, version)
	return err
}

func (l *Conn) setACL(ctx context.Context, name string, acl []ACL, version int32) (Stat, error) {
	const verb = "set the ACL of"
	if err := l.checkSize(Op{verb: verb, path: name, acl: acl}); err != nil {
		return Stat{}, err
	}
	name = l.Abs(name)
	stat, err := call(ctx, l, func(conn *zk.Conn) (*zk.Stat, error) { return conn.SetACL(name, acl, version) })
	return statOf(stat), l.explain(verb, name, err)
}
