package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

// Op is one step of [Client.Multi].
type Op struct {
	step zk.Op
	path string
	// creates and mode are set for a create, and fault if the step cannot be sent.
	creates bool
	mode    Mode
	fault   error
}

// CreateOp makes a node whose parent exists.
func CreateOp(path string, data []byte, mode Mode, acl ...ACL) Op {
	return Op{zk.Create(path, data, zk.Mode(mode)).WithACL(rawACL(acl)), path, true, mode, mode.check(path)}
}

// WithTTL gives the node of a [CreateOp] a TTL, as [CreateOptions] does.
func (op Op) WithTTL(ttl time.Duration) Op {
	if !op.creates {
		op.fault = cmp.Or(op.fault, errors.New("only a create can have a TTL; call WithTTL on a CreateOp"))
	}
	op.step, op.fault = op.step.WithTTL(ttl), cmp.Or(op.fault, op.mode.checkTTL(ttl))
	return op
}

// SetOp replaces a node's data if it has that version.
func SetOp(path string, data []byte, version int32) Op {
	return Op{step: zk.Set(path, data, version), path: path, fault: checkPath(path)}
}

// DeleteOp removes a node that has that version, and no children.
func DeleteOp(path string, version int32) Op {
	return Op{step: zk.Delete(path, version), path: path, fault: checkPath(path)}
}

// CheckOp fails the transaction unless a node has that version. A version starts
// again at zero when its node is made anew.
func CheckOp(path string, version int32) Op {
	return Op{step: zk.Check(path, version), path: path, fault: checkPath(path)}
}

// Result is what a step did.
type Result struct {
	// Path has the sequence number, after a sequential create.
	Path string
	// Stat is known only after a set.
	Stat Stat
}

// OpError says which step made the server refuse a transaction.
type OpError struct {
	// Index counts from zero.
	Index int
	Err   error
}

func (e *OpError) Error() string { return fmt.Sprintf("step %d: %v", e.Index, e.Err) }

// Unwrap returns the server's reason, such as [ErrBadVersion].
func (e *OpError) Unwrap() error { return e.Err }

// Multi applies all the steps, or none. A refusal is an [OpError].
func (c *Client) Multi(ctx context.Context, ops ...Op) ([]Result, error) {
	if len(ops) == 0 {
		return nil, nil
	}
	results, err := c.commit(ctx, ops...)
	if refusal, ok := errors.AsType[*zk.Refusal](err); ok {
		return nil, &OpError{refusal.Step, refusal.Err}
	}
	return results, err
}

func (c *Client) commit(ctx context.Context, ops ...Op) (results []Result, err error) {
	if i := slices.IndexFunc(ops, func(op Op) bool { return op.fault != nil || op.path == "" }); i >= 0 {
		return nil, cmp.Or(ops[i].fault, checkPath(""))
	}
	err = c.write(ctx, func(ctx context.Context, conn *zk.Conn) (err error) {
		results, err = commitOn(ctx, conn, ops...)
		return err
	})
	return results, err
}

func commitOn(ctx context.Context, conn *zk.Conn, ops ...Op) ([]Result, error) {
	steps := make([]zk.Op, len(ops))
	for i, op := range ops {
		steps[i] = op.step
	}
	done, err := conn.Commit(ctx, steps...)
	if err != nil {
		return nil, err
	}
	results := make([]Result, len(ops))
	for i, op := range ops {
		if results[i] = (Result{op.path, Stat(done[i].Stat)}); op.creates {
			results[i].Path = path.Join(path.Dir(op.path), done[i].Name)
		}
	}
	return results, nil
}
