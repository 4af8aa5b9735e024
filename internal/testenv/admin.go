//go:build linux

package testenv

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// Admin is a plain client, standing in for an operator at zkCli. A server's refusal is a proto.Code.
type Admin struct {
	session *adminSession
	t       testing.TB
}

// The permissions in an ACL.
const (
	PermRead int32 = 1 << iota
	PermWrite
	PermCreate
	PermDelete
	PermAdmin
	PermAll = PermRead | PermWrite | PermCreate | PermDelete | PermAdmin
)

// WorldACL gives permissions to everyone.
func WorldACL(perms int32) []proto.ACL {
	return []proto.ACL{{Perms: perms, Scheme: "world", ID: "anyone"}}
}

// Admin connects to the server until the test ends.
func (z *ZooKeeper) Admin(t testing.TB) Admin {
	t.Helper()
	a := Admin{&adminSession{address: z.Address}, t}
	t.Cleanup(a.session.close)
	Wait(t, "a session", a.session.connected)
	return a
}

// AddAuth adds credentials, for later connections too.
func (a Admin) AddAuth(scheme string, credentials []byte) error {
	_, err := a.session.do(proto.Auth(scheme, credentials))
	return err
}

// Get reads a node.
func (a Admin) Get(path string) ([]byte, proto.Stat, error) {
	reply, err := a.session.do(proto.Read(proto.OpGetData, path, false))
	return reply.Data, reply.Stat, err
}

// Exists takes a missing node for no error.
func (a Admin) Exists(path string) (bool, proto.Stat, error) {
	reply, err := a.session.do(proto.Read(proto.OpExists, path, false))
	if errors.Is(err, proto.NoNode) {
		return false, proto.Stat{}, nil
	}
	return err == nil, reply.Stat, err
}

// Children lists a node's children.
func (a Admin) Children(path string) ([]string, proto.Stat, error) {
	reply, err := a.session.do(proto.Read(proto.OpGetChildren2, path, false))
	return reply.Children, reply.Stat, err
}

// GetACL reads a node's access list.
func (a Admin) GetACL(path string) ([]proto.ACL, proto.Stat, error) {
	reply, err := a.session.do(proto.GetACL(path))
	return reply.ACL, reply.Stat, err
}

// SetACL replaces a node's access list.
func (a Admin) SetACL(path string, acl []proto.ACL, version int32) (proto.Stat, error) {
	reply, err := a.session.do(proto.SetACL(path, acl, version))
	return reply.Stat, err
}

// Create makes a node, and returns its path. The mode is 1 for an ephemeral one, plus 2 for a sequential one.
func (a Admin) Create(path string, data []byte, mode int32, acl []proto.ACL) (string, error) {
	reply, err := a.session.do(proto.Write{Op: proto.OpCreate, Path: path, Data: data, Mode: mode, ACL: acl}.Request())
	return reply.Path, err
}

// Set replaces a node's data.
func (a Admin) Set(path string, data []byte, version int32) (proto.Stat, error) {
	reply, err := a.session.do(proto.Write{Op: proto.OpSetData, Path: path, Data: data, Version: version}.Request())
	return reply.Stat, err
}

// Delete removes a node that has no children.
func (a Admin) Delete(path string, version int32) error {
	_, err := a.session.do(proto.Write{Op: proto.OpDelete, Path: path, Version: version}.Request())
	return err
}

// Multi applies all the writes or none.
func (a Admin) Multi(writes ...proto.Write) error {
	reply, err := a.session.do(proto.Multi(writes))
	for _, step := range reply.Steps {
		if step.Code != proto.OK {
			return step.Code
		}
	}
	return err
}

// Reconfig replaces the ensemble's server lines.
func (a Admin) Reconfig(members []string) error {
	_, err := a.session.do(proto.Reconfig(strings.Join(members, ",")))
	return err
}

// Tree returns the data and version of a node and of all below it.
func (a Admin) Tree(path string) map[string]string {
	a.t.Helper()
	tree := make(map[string]string)
	for _, node := range a.walk(path) {
		if data, stat, err := a.Get(node); err == nil {
			tree[node] = fmt.Sprintf("%s (version %d, children's %d)", data, stat.Version, stat.Cversion)
		}
	}
	return tree
}

// walk lists children before their parents.
func (a Admin) walk(path string) []string {
	children, _, err := a.Children(path)
	if err != nil {
		return nil
	}
	var nodes []string
	for _, child := range children {
		nodes = append(nodes, a.walk(path+"/"+child)...)
	}
	return append(nodes, path)
}

// DeleteTree deletes a node and all below it at one stroke.
func (a Admin) DeleteTree(path string) {
	a.t.Helper()
	Wait(a.t, "the deletion of "+path, func() bool { return a.TryDeleteTree(path) })
}

// TryDeleteTree is one attempt at DeleteTree.
func (a Admin) TryDeleteTree(path string) bool {
	var writes []proto.Write
	for _, node := range a.walk(path) {
		writes = append(writes, proto.Write{Op: proto.OpDelete, Path: node, Version: -1})
	}
	return len(writes) > 0 && a.Multi(writes...) == nil
}

// Put creates or overwrites a node, with any missing parents.
func (a Admin) Put(path, data string) {
	a.t.Helper()
	for i := range path + "/" {
		if i > 0 && (i == len(path) || path[i] == '/') {
			_, _ = a.Create(path[:i], nil, 0, WorldACL(PermAll))
		}
	}
	_, err := a.Set(path, []byte(data), -1)
	Must(a.t, err)
}
