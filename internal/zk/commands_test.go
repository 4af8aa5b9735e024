//go:build linux && interop

package zk

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk/proto"
)

// commandRunner is our side of PlainClient.java. Both take these commands:
//
//	create PATH DATA ACL MODE TTL | set PATH DATA VERSION | delete PATH VERSION
//	multi WRITE ; WRITE ...    in which "check PATH VERSION" is a write too
//	get|exists|children|persistent|recursive|unwatch PATH WATCHER
//	getall|listall PATH ...
//	getacl PATH | setacl PATH ACL VERSION
//	other WRITE                is made by another client
//	reconnect WRITE ; ...      are made by another client while this one is away
type commandRunner struct {
	t      *testing.T
	ctx    context.Context
	client *Client
	conn   *Conn
	// lasting has the commands that set the persistent watches, which a caller repeats on a new connection.
	lasting  map[string]string
	watchers map[string]*Watcher

	mu     sync.Mutex
	events []string
}

func newCommandRunner(t *testing.T, address, chroot string) *commandRunner {
	client := connect(t, Config{Target: Target{Servers: []string{address}, Chroot: chroot}, SessionTimeout: 40 * time.Second})
	return &commandRunner{
		t: t, ctx: testenv.Context(t), client: client, conn: liveConn(t, client),
		lasting: make(map[string]string), watchers: make(map[string]*Watcher),
	}
}

func (r *commandRunner) answer(line string) string {
	result := showOutcome(r.run(line))
	testenv.Must(r.t, r.conn.Ping(r.ctx))
	r.mu.Lock()
	defer r.mu.Unlock()
	result, r.events = result+"\t"+strings.Join(r.events, ","), nil
	return result
}

func (r *commandRunner) run(line string) (string, error) {
	ctx, conn, word := r.ctx, r.conn, strings.Fields(line)
	switch word[0] {
	case "other":
		return "", nil
	case "reconnect":
		r.conn = nextConn(r.t, r.client, conn)
		for _, command := range r.lasting {
			_, err := r.run(command)
			testenv.Must(r.t, err)
		}
		return "", nil
	case "get":
		node, err := conn.Get(ctx, word[1], r.watcher(word[2]))
		return showData(node.Data) + showStat(node.Stat), err
	case "exists":
		stat, exists, err := conn.Exists(ctx, word[1], r.watcher(word[2]))
		if exists == (stat == Stat{}) {
			r.t.Errorf("%s gave %v with %+v", line, exists, stat)
		}
		return showStat(stat), err
	case "children":
		names, err := conn.Children(ctx, word[1], r.watcher(word[2]))
		return showNames(names), err
	case "getall":
		results := make([]string, len(word)-1)
		err := conn.GetEach(ctx, word[1:], func(i int, node Node, err error) error {
			results[i] = showOutcome(showData(node.Data)+showStat(node.Stat), err)
			return nil
		})
		return strings.Join(results, ";"), err
	case "listall":
		results := make([]string, len(word)-1)
		err := conn.ListEach(ctx, word[1:], func(i int, names []string, err error) error {
			results[i] = showOutcome(showNames(names), err)
			return nil
		})
		return strings.Join(results, ";"), err
	case "getacl":
		acl, version, err := conn.ACL(ctx, word[1])
		var entries []string
		for _, entry := range acl {
			entries = append(entries, fmt.Sprintf("%d/%s/%s", entry.Perms, entry.Scheme, entry.ID))
		}
		return fmt.Sprint(strings.Join(entries, ","), " ", version), err
	case "setacl":
		return "", conn.SetACL(ctx, word[1], wordACL(word[2]), wordInt(word[3]))
	case "persistent", "recursive":
		r.lasting[word[2]] = line
		return "", conn.AddWatch(ctx, word[1], word[0] == "recursive", r.watcher(word[2]))
	case "unwatch":
		delete(r.lasting, word[2])
		conn.Unwatch(word[1], r.watcher(word[2]))
		return "", nil
	}
	done, err := conn.Commit(ctx, parseWrites(strings.TrimPrefix(line, "multi "))...)
	var results []string
	for _, result := range done {
		results = append(results, result.Name+showStat(result.Stat))
	}
	return strings.Join(results, ";"), err
}

func (r *commandRunner) watcher(id string) *Watcher {
	if id != "-" && r.watchers[id] == nil {
		chroot := r.conn.Abs("/")
		r.watchers[id] = &Watcher{Tell: func(change Change) {
			kind := "NodeDataChanged"
			switch {
			case change.Deleted:
				kind = "NodeDeleted"
			case change.Created:
				kind = "NodeCreated"
			case change.Children:
				kind = "NodeChildrenChanged"
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, fmt.Sprintf("%s /%s %s", kind, strings.TrimPrefix(change.Path[len(chroot):], "/"), id))
		}}
	}
	return r.watchers[id]
}

func parseWrites(text string) (ops []Op) {
	for write := range strings.SplitSeq(text, " ; ") {
		switch word := strings.Fields(write); word[0] {
		case "create":
			op := Create(word[1], wordData(word[2]), Mode(wordInt(word[4])))
			if base, hasTTL := map[string]Mode{"5": Persistent, "6": Sequential}[word[4]]; hasTTL {
				op = Create(word[1], wordData(word[2]), base).WithTTL(time.Duration(wordInt(word[5])) * time.Millisecond)
			}
			ops = append(ops, op.WithACL(wordACL(word[3])))
		case "set":
			ops = append(ops, Set(word[1], wordData(word[2]), wordInt(word[3])))
		case "delete":
			ops = append(ops, Delete(word[1], wordInt(word[2])))
		case "check":
			ops = append(ops, Check(word[1], wordInt(word[2])))
		}
	}
	return ops
}

func wordInt(word string) int32 {
	value, _ := strconv.ParseInt(word, 10, 32)
	return int32(value)
}

func wordData(word string) []byte {
	if word == "null" {
		return nil
	}
	data, _ := hex.DecodeString(word[1:])
	return data
}

func wordACL(word string) (acl []ACL) {
	for entry := range strings.SplitSeq(word, ",") {
		part := strings.Split(entry, "/")
		acl = append(acl, ACL{Perms: wordInt(part[0]), Scheme: part[1], ID: part[2]})
	}
	return acl
}

func showOutcome(result string, err error) string {
	code, _ := errors.AsType[proto.Code](err)
	step := 0
	if refusal, refused := errors.AsType[*Refusal](err); refused {
		step = refusal.Step
	}
	switch {
	case err == nil:
		return result
	case errors.Is(err, ErrDenied):
		code = proto.NoAuth
	case code == proto.OK:
		return err.Error()
	}
	return fmt.Sprintf("error %d at %d", code, step)
}

func showData(data []byte) string {
	if data == nil {
		return "null"
	}
	return "x" + hex.EncodeToString(data)
}

func showNames(names []string) string { return strings.Join(slices.Sorted(slices.Values(names)), " ") }

func showStat(s Stat) string {
	if s == (Stat{}) {
		return ""
	}
	return fmt.Sprintf("{%d %d %d %d %d %d %d %d %d %d}", s.CreatedZxid, s.ModifiedZxid, s.Created.UnixMilli(), s.Modified.UnixMilli(),
		s.Owner, s.Version, s.ChildrenVersion, s.ACLVersion, s.Size, s.Children)
}
