package zk

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/zk/proto"
)

// Mode is the kind of node to create.
type Mode int32

// The kinds of node, by their numbers in the protocol.
const (
	Persistent Mode = iota
	Ephemeral
	Sequential
	EphemeralSequential
	// Container nodes are deleted by the server, some time after their last child.
	Container
	persistentTTL
	sequentialTTL
)

// MaxTTL is the longest that the server can store.
const MaxTTL = (1<<40 - 1) * time.Millisecond

// Op is one step of a transaction.
type Op struct{ write proto.Write }

// Create makes a node that only this client's credentials may use, if it has any.
func Create(path string, data []byte, mode Mode) Op {
	op := Op{proto.Write{Op: proto.OpCreate, Path: path, Data: data, Mode: int32(mode)}}
	if mode == Container {
		op.write.Op = proto.OpCreateContainer
	}
	return op
}

// WithACL gives a Create another ACL, unless that is empty.
func (op Op) WithACL(acl []ACL) Op {
	op.write.ACL = acl
	return op
}

// WithTTL has the server delete a Persistent or Sequential node that has no children, once
// it has not been written for so long. Zero changes nothing.
func (op Op) WithTTL(ttl time.Duration) Op {
	mode, known := map[Mode]Mode{Persistent: persistentTTL, Sequential: sequentialTTL}[Mode(op.write.Mode)]
	if op.creates() && known && ttl != 0 {
		op.write.Op, op.write.Mode, op.write.TTL = proto.OpCreateTTL, int32(mode), ttl
	}
	return op
}

// Set replaces a node's data.
func Set(path string, data []byte, version int32) Op {
	return Op{proto.Write{Op: proto.OpSetData, Path: path, Data: data, Version: version}}
}

// Delete removes a node that has no children.
func Delete(path string, version int32) Op {
	return Op{proto.Write{Op: proto.OpDelete, Path: path, Version: version}}
}

// Check fails the transaction unless the node exists with that version.
func Check(path string, version int32) Op {
	return Op{proto.Write{Op: proto.OpCheck, Path: path, Version: version}}
}

func (op Op) verb() string {
	switch op.write.Op {
	case proto.OpSetData:
		return "write"
	case proto.OpDelete:
		return "delete"
	case proto.OpCheck:
		return "check"
	}
	return "create"
}

func (op Op) creates() bool { return op.verb() == "create" }

// needsACL reports whether the step takes the client's default ACL.
func (op Op) needsACL() bool { return op.creates() && len(op.write.ACL) == 0 }

// Result is what one step did: the name that a Create made, and the node's state
// after a Set, or after a Create that is the only step.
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
	if len(ops) == 0 {
		return nil, nil
	}
	if size := conn.Size(ops...); size > MaxRequest {
		return nil, conn.explain(ops[0].verb(), conn.Abs(ops[0].write.Path), tooLarge(size))
	}
	if slices.ContainsFunc(ops, Op.needsACL) {
		// Only the first create's parent must exist already.
		i := slices.IndexFunc(ops, Op.creates)
		parent, _ := path.Split(ops[i].write.Path)
		err := conn.learnACL(ctx, conn.Abs(parent))
		if refusal, refused := errors.AsType[*Refusal](err); refused {
			return nil, conn.refusal(ops, i, refusal.Err)
		} else if err != nil {
			return nil, conn.explain("create", conn.Abs(ops[i].write.Path), err)
		}
	}
	writes := make([]proto.Write, len(ops))
	for i, op := range ops {
		writes[i] = conn.resolve(op)
	}
	steps, err := conn.transact(ctx, writes...)
	if err != nil {
		return nil, conn.explain(ops[0].verb(), writes[0].Path, err)
	}
	results := make([]Result, len(steps))
	for i, step := range steps {
		if step.Code != proto.OK {
			return nil, conn.refusal(ops, i, step.Code)
		}
		_, name := path.Split(step.Path)
		results[i] = Result{Name: name, Node: nodeOf(step)}
	}
	return results, nil
}

func (conn *Conn) refusal(ops []Op, step int, err error) *Refusal {
	op := ops[step]
	if op.write.TTL != 0 && errors.Is(err, ErrUnsupported) {
		err = fmt.Errorf("%w: for nodes with a TTL, set extendedTypesEnabled=true on every server", err)
	}
	return &Refusal{Step: step, Path: op.write.Path, Err: conn.explain(op.verb(), conn.Abs(op.write.Path), err)}
}

// resolve gives a step its chroot and its ACL.
func (conn *Conn) resolve(op Op) proto.Write {
	write := op.write
	if write.Path = conn.Abs(write.Path); op.creates() {
		// The sequence number alone may be the name.
		if strings.HasSuffix(op.write.Path, "/") && !strings.HasSuffix(write.Path, "/") {
			write.Path += "/"
		}
		write.ACL = conn.acl(write.ACL)
	}
	return write
}

// transact returns a result for each write. Unless all their codes are OK, none was applied.
func (conn *Conn) transact(ctx context.Context, writes ...proto.Write) ([]proto.Reply, error) {
	if conn.ReadOnly {
		return slices.Repeat([]proto.Reply{{Code: proto.NotReadOnly}}, len(writes)), nil
	}
	// A lone write costs the server less, and only then does a create return the node's state.
	alone := len(writes) == 1 && writes[0].Op != proto.OpCheck
	var request proto.Request
	if alone {
		if request = writes[0].Request(); request.Op == proto.OpCreate {
			request.Op = proto.OpCreate2
		}
	} else {
		request = proto.Multi(writes)
	}
	sent := clock.Now()
	reply, err := conn.do(ctx, request)
	steps := reply.Steps
	if code, refused := errors.AsType[proto.Code](err); alone && refused && !Passing(err) {
		return []proto.Reply{{Code: code}}, nil
	} else if err != nil {
		return nil, err
	} else if alone {
		steps = []proto.Reply{reply}
	}
	if !slices.ContainsFunc(steps, func(step proto.Reply) bool { return step.Code != proto.OK }) {
		conn.committed(sent)
	}
	return steps, nil
}

// MaxRequest is the stock jute.maxbuffer, less room for a reply's own fields.
const MaxRequest = 1<<20 - 1<<10

func tooLarge(size int) error {
	return fmt.Errorf("%w, at %d bytes; keep it within %d", ErrTooLarge, size, MaxRequest)
}

// Size returns a little more than the bytes of a transaction.
func (conn *Conn) Size(ops ...Op) (size int) {
	const fields = 32
	chroot, defaultACL := conn.session.client.config.Chroot, conn.defaultACLSize()
	for _, op := range ops {
		size += fields + len(chroot) + len(op.write.Path) + len(op.write.Data) + aclSize(op.write.ACL)
		if op.needsACL() {
			size += defaultACL
		}
	}
	return size
}

// Touch commits a transaction that changes nothing. Unlike a read or a sync, it
// needs the quorum and its disks.
func (conn *Conn) Touch(ctx context.Context) error {
	steps, err := conn.transact(ctx, Check(configPath, AnyVersion).write)
	if err == nil {
		err = steps[0].Code.Err()
	}
	return conn.explain("check", configPath, err)
}
