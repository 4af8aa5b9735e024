package zk

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/baton-ha/baton/internal/support/clock"
)

// Mode is the kind of node to create.
type Mode int32

// The kinds of node.
const (
	Persistent          Mode = zk.FlagPersistent
	Ephemeral           Mode = zk.FlagEphemeral
	Sequential          Mode = zk.FlagSequence
	EphemeralSequential Mode = zk.FlagEphemeralSequential
)

// Op is one step of a transaction.
type Op struct {
	verb    string
	path    string
	data    []byte
	mode    Mode
	version int32
	acl     []ACL
}

// Create makes a node that only this client's credentials may use, if it has any.
func Create(path string, data []byte, mode Mode) Op {
	return Op{verb: "create", path: path, data: data, mode: mode}
}

// WithACL gives a Create another ACL, unless that is empty.
func (op Op) WithACL(acl []ACL) Op {
	op.acl = acl
	return op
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
	// Step and Path are those of the step that failed, as it was given.
	Step int
	Path string
	Err  error
}

func (r *Refusal) Error() string { return r.Err.Error() }
func (r *Refusal) Unwrap() error { return r.Err }

// Commit applies all the steps or none. After any error but a *Refusal, the
// outcome is unknown.
func (conn *Conn) Commit(ctx context.Context, ops ...Op) ([]Result, error) {
	if err := conn.checkSize(ops...); err != nil {
		return nil, err
	}
	if err := conn.beforeCreating(ctx, ops...); err != nil {
		return nil, err
	}
	requests := make([]any, len(ops))
	for i, op := range ops {
		requests[i] = conn.request(op, conn.Abs(op.path))
	}
	responses, err := conn.multi(ctx, conn.Size(ops...), requests...)
	results := make([]Result, len(responses))
	for i, response := range responses {
		if response.Error != nil {
			return nil, &Refusal{Step: i, Path: ops[i].path, Err: conn.explain(ops[i].verb, conn.Abs(ops[i].path), response.Error)}
		}
		results[i] = Result{Name: path.Base(response.String), Node: nodeOf(nil, response.Stat)}
	}
	return results, conn.explain(ops[0].verb, conn.Abs(ops[0].path), err)
}

// beforeCreating readies the default ACL, if the steps make a node.
func (conn *Conn) beforeCreating(ctx context.Context, ops ...Op) error {
	i := slices.IndexFunc(ops, func(op Op) bool { return op.verb == "create" })
	if i < 0 {
		return nil
	}
	parent, _ := path.Split(ops[i].path)
	err := conn.learnDigest(ctx, conn.Abs(parent))
	if refusal, refused := errors.AsType[*Refusal](err); refused {
		return &Refusal{Step: i, Path: ops[i].path, Err: conn.explain("create", conn.Abs(ops[i].path), refusal.Err)}
	}
	return conn.explain("create", conn.Abs(ops[i].path), err)
}

// MaxRequest is the stock jute.maxbuffer, less room for a reply's own fields.
const MaxRequest = 1<<20 - 1<<10

// Size returns a little more than the bytes of a transaction.
func (conn *Conn) Size(ops ...Op) (size int) {
	const fields, longestDigest = 32, 88
	config := conn.session.client.config
	defaultACL := fields + len("worldanyone")
	if config.User != "" {
		defaultACL = fields + len("digest:") + len(config.User) + longestDigest
	}
	for _, op := range ops {
		size += fields + len(config.Chroot) + len(op.path) + len(op.data)
		if op.verb == "create" && len(op.acl) == 0 {
			size += defaultACL
		}
		for _, entry := range op.acl {
			size += fields + len(entry.Scheme) + len(entry.ID)
		}
	}
	return size
}

func (conn *Conn) checkSize(ops ...Op) error {
	if size := conn.Size(ops...); size > MaxRequest {
		return fmt.Errorf("%s %.200s: %w, at %d bytes; keep it within %d", ops[0].verb, conn.Abs(ops[0].path), ErrTooLarge, size, MaxRequest)
	}
	return nil
}

func (conn *Conn) multi(ctx context.Context, size int, requests ...any) ([]zk.MultiResponse, error) {
	sent := clock.Now()
	responses, err := send(ctx, conn, size, func(library *zk.Conn) ([]zk.MultiResponse, error) { return library.Multi(requests...) })
	if err == nil {
		conn.committed(sent)
	}
	return responses, err
}

func (conn *Conn) request(op Op, name string) any {
	switch op.verb {
	case "create":
		// The sequence number alone may be the name.
		if strings.HasSuffix(op.path, "/") && !strings.HasSuffix(name, "/") {
			name += "/"
		}
		return &zk.CreateRequest{Path: name, Data: op.data, Acl: conn.acl(op.acl), Flags: int32(op.mode)}
	case "write":
		return &zk.SetDataRequest{Path: name, Data: op.data, Version: op.version}
	case "delete":
		return &zk.DeleteRequest{Path: name, Version: op.version}
	}
	return &zk.CheckVersionRequest{Path: name, Version: op.version}
}

// Touch commits a transaction that changes nothing. Unlike a read or a sync, it
// needs the quorum and its disks.
func (conn *Conn) Touch(ctx context.Context) error {
	_, err := conn.multi(ctx, 0, &zk.CheckVersionRequest{Path: configPath, Version: AnyVersion})
	return conn.explain("check", configPath, err)
}

// CreateContainer makes a node that the server deletes once its last child has gone.
// In a transaction, the library would take its success for a failure.
func (conn *Conn) CreateContainer(ctx context.Context, name string, data []byte, acl []ACL) error {
	op := Create(name, data, Persistent).WithACL(acl)
	if err := conn.checkSize(op); err != nil {
		return err
	}
	if err := conn.beforeCreating(ctx, op); err != nil {
		return err
	}
	name = conn.Abs(name)
	_, err := call(ctx, conn, func(library *zk.Conn) (string, error) {
		return library.CreateContainer(name, data, zk.FlagContainer, conn.acl(acl))
	})
	return conn.explain("create", name, err)
}

// MakeContainers is MakePath with containers, below the chroot. The server may take them away again.
func (conn *Conn) MakeContainers(ctx context.Context, name string) error {
	if name == "/" {
		return conn.MakePath(ctx, name)
	}
	for {
		switch err := conn.CreateContainer(ctx, name, nil, nil); {
		case errors.Is(err, ErrNodeExists):
			return nil
		case !errors.Is(err, ErrNoNode):
			return err
		}
		if err := conn.MakeContainers(ctx, path.Dir(name)); err != nil {
			return err
		}
	}
}

// MakePath creates a node and its missing parents, the chroot's too.
func (conn *Conn) MakePath(ctx context.Context, name string) error {
	return conn.makePath(ctx, conn.Abs(name))
}

// makePath starts at the leaf, because the parents' ACLs may forbid even trying.
func (conn *Conn) makePath(ctx context.Context, name string) error {
	create := func(library *zk.Conn) (string, error) {
		return library.Create(name, nil, zk.FlagPersistent, conn.acl(nil))
	}
	exists, err := call(ctx, conn, func(library *zk.Conn) (bool, error) {
		exists, _, err := library.Exists(name)
		return exists, err
	})
	if exists || err != nil {
		return conn.explain("read", name, err)
	}
	if err := conn.makePath(ctx, path.Dir(name)); err != nil {
		return err
	}
	if err := conn.learnDigest(ctx, path.Dir(name)); err != nil {
		return conn.explain("create", name, err)
	}
	if _, err := call(ctx, conn, create); !errors.Is(err, ErrNodeExists) {
		return conn.explain("create", name, err)
	}
	return nil
}
