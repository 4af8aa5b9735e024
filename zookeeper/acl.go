package zookeeper

import (
	"context"
	"errors"

	"github.com/baton-ha/baton/internal/zk"
)

// Permissions is a set of things that may be done to a node.
type Permissions int32

// The permissions. PermCreate and PermDelete concern the node's children.
const (
	PermRead Permissions = 1 << iota
	PermWrite
	PermCreate
	PermDelete
	PermAdmin
	PermAll = PermRead | PermWrite | PermCreate | PermDelete | PermAdmin
)

// ACL is one entry of a node's access list.
type ACL struct {
	Permissions Permissions
	Scheme, ID  string
}

// Anyone returns an entry for every client.
func Anyone(permissions Permissions) ACL { return ACL{permissions, "world", "anyone"} }

// Digest returns an entry for the clients with these credentials, on a server with the stock digestAlg.
// On others, an entry with the Scheme "auth" stands for every identity of the client that sets it.
func Digest(permissions Permissions, user, password string) ACL {
	return ACL{permissions, "digest", zk.Digest(user, password)}
}

func rawACL(acl []ACL) (raw []zk.ACL) {
	for _, entry := range acl {
		raw = append(raw, zk.ACL{Perms: int32(entry.Permissions), Scheme: entry.Scheme, ID: entry.ID})
	}
	return raw
}

// ACL returns a node's access list, and the list's version.
func (c *Client) ACL(ctx context.Context, path string) (acl []ACL, version int32, err error) {
	var raw []zk.ACL
	err = c.read(ctx, path, func(ctx context.Context, conn *zk.Conn) (err error) {
		raw, version, err = conn.ACL(ctx, path)
		return err
	})
	for _, entry := range raw {
		acl = append(acl, ACL{Permissions(entry.Perms), entry.Scheme, entry.ID})
	}
	return acl, version, err
}

// SetACL replaces a node's access list, if the list has that version. Its children keep theirs.
func (c *Client) SetACL(ctx context.Context, path string, acl []ACL, version int32) error {
	if err := checkPath(path); err != nil {
		return err
	}
	if len(acl) == 0 {
		return errors.New("the ACL is empty; give it an entry, such as Anyone(PermRead)")
	}
	return c.write(ctx, func(ctx context.Context, conn *zk.Conn) error {
		return conn.SetACL(ctx, path, rawACL(acl), version)
	})
}
