package zk

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
)

// The server's answers that callers branch on.
var (
	ErrNoNode     = zk.ErrNoNode
	ErrNodeExists = zk.ErrNodeExists
	ErrBadVersion = zk.ErrBadVersion
	ErrNotEmpty   = zk.ErrNotEmpty
	// ErrTooLarge is the client's own refusal: the server would only hang up.
	ErrTooLarge = errors.New("the request is too large")
	// ErrDenied and ErrQuota last until someone changes a setting.
	ErrDenied = errors.New("permission denied")
	ErrQuota  = errors.New("a hard quota is used up")
)

// AnyVersion matches every version of a node.
const AnyVersion = -1

// Stat is what the server knows of a node.
type Stat struct {
	// Created and Modified are by the clock of the ensemble's leader.
	Created, Modified                    time.Time
	CreatedZxid, ModifiedZxid            int64
	Version, ChildrenVersion, ACLVersion int32
	// Owner is the session of an ephemeral node, and otherwise zero.
	Owner          int64
	Size, Children int32
}

func statOf(stat *zk.Stat) Stat {
	if stat == nil {
		return Stat{}
	}
	return Stat{
		Created: time.UnixMilli(stat.Ctime), Modified: time.UnixMilli(stat.Mtime), CreatedZxid: stat.Czxid, ModifiedZxid: stat.Mzxid,
		Version: stat.Version, ChildrenVersion: stat.Cversion, ACLVersion: stat.Aversion,
		Owner: stat.EphemeralOwner, Size: stat.DataLength, Children: stat.NumChildren,
	}
}

// Node is a node's data and state.
type Node struct {
	Data []byte
	Stat
}

func nodeOf(data []byte, stat *zk.Stat) Node { return Node{data, statOf(stat)} }

// Abs returns a path as the server knows it.
func (conn *Conn) Abs(name string) string { return path.Join(conn.session.client.config.Chroot, name) }

// Get reads a node. A watcher is fired by its next change, if it exists.
func (conn *Conn) Get(ctx context.Context, name string, w *Watcher) (Node, error) {
	return conn.get(ctx, conn.Abs(name), w)
}

func (conn *Conn) get(ctx context.Context, name string, w *Watcher) (Node, error) {
	node, err := call(ctx, conn, func(library *zk.Conn) (Node, error) {
		var data []byte
		var stat *zk.Stat
		err := conn.session.watches.read(watchKey{path: name}, w, func(arm bool) (err error) {
			if arm {
				data, stat, _, err = library.GetW(name)
			} else {
				data, stat, err = library.Get(name)
			}
			return err
		})
		return nodeOf(data, stat), err
	})
	return node, conn.explain("read", name, err)
}

// Exists reads a node's state. A watcher is fired by its next change, or its creation.
func (conn *Conn) Exists(ctx context.Context, name string, w *Watcher) (Stat, bool, error) {
	name = conn.Abs(name)
	stat, err := call(ctx, conn, func(library *zk.Conn) (stat *zk.Stat, err error) {
		var exists bool
		err = conn.session.watches.read(watchKey{path: name}, w, func(arm bool) (err error) {
			if arm {
				exists, stat, _, err = library.ExistsW(name)
			} else {
				exists, stat, err = library.Exists(name)
			}
			return err
		})
		if !exists {
			stat = nil
		}
		return stat, err
	})
	return statOf(stat), stat != nil, conn.explain("read", name, err)
}

// Unwatch undoes Get's or Exists' watcher, at less cost than the client's Forget.
func (conn *Conn) Unwatch(name string, w *Watcher) {
	conn.session.watches.forgetAt(watchKey{path: conn.Abs(name)}, w)
}

// Children lists a node's children. A watcher is fired when they next change.
func (conn *Conn) Children(ctx context.Context, name string, w *Watcher) ([]string, error) {
	name = conn.Abs(name)
	children, err := call(ctx, conn, func(library *zk.Conn) (children []string, err error) {
		err = conn.session.watches.read(watchKey{path: name, children: true}, w, func(arm bool) (err error) {
			if arm {
				children, _, _, err = library.ChildrenW(name)
			} else {
				children, _, err = library.Children(name)
			}
			return err
		})
		return children, err
	})
	return children, conn.explain("list", name, err)
}

var errThrottled = errors.New("the server is overloaded and is dropping requests")

// Passing reports whether a call failed for the sake of its connection or its
// session, and not for what it asked.
func Passing(err error) bool {
	return slices.ContainsFunc([]error{
		ErrLinkLost, errThrottled, zk.ErrConnectionClosed, zk.ErrNoServer, zk.ErrSessionExpired, zk.ErrSessionMoved, zk.ErrClosing,
	}, func(passing error) bool { return errors.Is(err, passing) })
}

// explain puts an error in an operator's words.
func (conn *Conn) explain(verb, name string, err error) error {
	user := conn.session.client.config.User
	switch {
	case err == nil:
		return nil
	case errors.Is(err, zk.ErrNoAuth) && user == "":
		return fmt.Errorf("%s %s: %w; give the credentials that its ACL asks for", verb, name, ErrDenied)
	case errors.Is(err, zk.ErrNoAuth):
		return fmt.Errorf("%s %s: %w for user %s; check the password and the node's ACL", verb, name, ErrDenied, user)
	// The library has no names for the newer codes.
	case strings.HasSuffix(err.Error(), "unknown error: -124"):
		return fmt.Errorf("%s %s: %w, because the server demands an authentication scheme that this client did not use; give digest credentials or a client certificate", verb, name, ErrDenied)
	case strings.HasSuffix(err.Error(), "unknown error: -125"):
		return fmt.Errorf("%s %s: %w; raise it with ZooKeeper's setquota", verb, name, ErrQuota)
	case strings.HasSuffix(err.Error(), "unknown error: -127"):
		return fmt.Errorf("%s %s: %w", verb, name, errThrottled)
	case strings.HasSuffix(err.Error(), fmt.Sprint("unknown error: ", codeTooLarge)):
		return fmt.Errorf("%s %s: the reply has more than %d bytes; remove some of the node's children", verb, name, maxReply)
	}
	return fmt.Errorf("%s %s: %w", verb, name, err)
}
