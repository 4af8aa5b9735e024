package session

import (
	"context"
	"errors"
	"fmt"
	"path"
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
	// ErrDenied and ErrQuota last until someone changes a setting.
	ErrDenied = errors.New("permission denied")
	ErrQuota  = errors.New("a hard quota is used up")
)

// AnyVersion matches every version of a node.
const AnyVersion = -1

// Node is a node's data and state.
type Node struct {
	Data    []byte
	Version int32
	// Modified is by the clock of the ensemble's leader.
	Modified time.Time
}

func nodeOf(data []byte, stat *zk.Stat) Node {
	if stat == nil {
		return Node{}
	}
	return Node{Data: data, Version: stat.Version, Modified: time.UnixMilli(stat.Mtime)}
}

// Abs returns a path as the server knows it.
func (l *Link) Abs(name string) string { return path.Join(l.session.client.config.Chroot, name) }

// Get reads a node. A watcher is fired by its next change, if it exists.
func (l *Link) Get(ctx context.Context, name string, w *Watcher) (Node, error) {
	return l.get(ctx, l.Abs(name), w)
}

func (l *Link) get(ctx context.Context, name string, w *Watcher) (Node, error) {
	node, err := call(ctx, l, func(conn *zk.Conn) (Node, error) {
		var data []byte
		var stat *zk.Stat
		err := l.session.watches.read(watchKey{path: name}, w, func(arm bool) (err error) {
			if arm {
				data, stat, _, err = conn.GetW(name)
			} else {
				data, stat, err = conn.Get(name)
			}
			return err
		})
		return nodeOf(data, stat), err
	})
	return node, l.explain("read", name, err)
}

// Children lists a node's children. A watcher is fired when they next change.
func (l *Link) Children(ctx context.Context, name string, w *Watcher) ([]string, error) {
	name = l.Abs(name)
	children, err := call(ctx, l, func(conn *zk.Conn) (children []string, err error) {
		err = l.session.watches.read(watchKey{path: name, children: true}, w, func(arm bool) (err error) {
			if arm {
				children, _, _, err = conn.ChildrenW(name)
			} else {
				children, _, err = conn.Children(name)
			}
			return err
		})
		return children, err
	})
	return children, l.explain("list", name, err)
}

// Mode is the kind of node to create.
type Mode int32

// The kinds of node.
const (
	Persistent          Mode = zk.FlagPersistent
	Ephemeral           Mode = zk.FlagEphemeral
	EphemeralSequential Mode = zk.FlagEphemeralSequential
)

// Op is one step of a transaction.
type Op struct {
	verb    string
	path    string
	data    []byte
	mode    Mode
	version int32
}

// Create makes a node that only this client's credentials may use, if it has any.
func Create(path string, data []byte, mode Mode) Op {
	return Op{verb: "create", path: path, data: data, mode: mode}
}

// Set replaces a node's data.
func Set(path string, data []byte, version int32) Op {
	return Op{verb: "write", path: path, data: data, version: version}
}

// Delete removes a node that has no children.
func Delete(path string, version int32) Op { return Op{verb: "delete", path: path, version: version} }

// Check fails the transaction unless the node exists with that version.
func Check(path string, version int32) Op { return Op{verb: "check", path: path, version: version} }

// Result is what one step did: the name that a Create made, or the state after a Set.
type Result struct {
	Name string
	Node
}

// Refusal is a transaction that the server turned down, so that it changed nothing.
type Refusal struct {
	// Path is that of the step that failed, as it was given.
	Path string
	Err  error
}

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

// Commit applies all the steps or none. After any error but a *Refusal, the
// outcome is unknown.
func (l *Link) Commit(ctx context.Context, ops ...Op) ([]Result, error) {
	requests := make([]any, len(ops))
	for i, op := range ops {
		requests[i] = l.request(op, l.Abs(op.path))
	}
	responses, err := call(ctx, l, func(conn *zk.Conn) ([]zk.MultiResponse, error) { return conn.Multi(requests...) })
	results := make([]Result, len(responses))
	for i, response := range responses {
		if response.Error != nil {
			return nil, &Refusal{Path: ops[i].path, Err: l.explain(ops[i].verb, l.Abs(ops[i].path), response.Error)}
		}
		results[i] = Result{Name: path.Base(response.String), Node: nodeOf(nil, response.Stat)}
	}
	return results, l.explain(ops[0].verb, l.Abs(ops[0].path), err)
}

func (l *Link) request(op Op, name string) any {
	switch op.verb {
	case "create":
		return &zk.CreateRequest{Path: name, Data: op.data, Acl: l.acl(), Flags: int32(op.mode)}
	case "write":
		return &zk.SetDataRequest{Path: name, Data: op.data, Version: op.version}
	case "delete":
		return &zk.DeleteRequest{Path: name, Version: op.version}
	}
	return &zk.CheckVersionRequest{Path: name, Version: op.version}
}

func (l *Link) acl() []zk.ACL {
	if config := l.session.client.config; config.User != "" {
		return zk.DigestACL(zk.PermAll, config.User, config.Password)
	}
	return zk.WorldACL(zk.PermAll)
}

// Touch commits a transaction that changes nothing. Unlike a read or a sync, it
// needs the quorum and its disks.
func (l *Link) Touch(ctx context.Context) error {
	_, err := call(ctx, l, func(conn *zk.Conn) ([]zk.MultiResponse, error) {
		return conn.Multi(&zk.CheckVersionRequest{Path: configPath, Version: AnyVersion})
	})
	return l.explain("check", configPath, err)
}

// MakePath creates a node and its missing parents, the chroot's too.
func (l *Link) MakePath(ctx context.Context, name string) error { return l.makePath(ctx, l.Abs(name)) }

// makePath starts at the leaf, because the parents' ACLs may forbid even trying.
func (l *Link) makePath(ctx context.Context, name string) error {
	create := func(conn *zk.Conn) (string, error) { return conn.Create(name, nil, zk.FlagPersistent, l.acl()) }
	exists, err := call(ctx, l, func(conn *zk.Conn) (bool, error) {
		exists, _, err := conn.Exists(name)
		return exists, err
	})
	if exists || err != nil {
		return l.explain("read", name, err)
	}
	if err := l.makePath(ctx, path.Dir(name)); err != nil {
		return err
	}
	if _, err := call(ctx, l, create); !errors.Is(err, ErrNodeExists) {
		return l.explain("create", name, err)
	}
	return nil
}

// explain puts an error in an operator's words.
func (l *Link) explain(verb, name string, err error) error {
	user := l.session.client.config.User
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
		return fmt.Errorf("%s %s: the server is overloaded and is dropping requests", verb, name)
	}
	return fmt.Errorf("%s %s: %w", verb, name, err)
}
