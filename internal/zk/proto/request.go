package proto

import "time"

// Op is the type of a request, or of a step of one.
type Op int32

// The operations. Those from OpMultiRead on need ZooKeeper 3.6, and an older server hangs up at them.
const (
	OpCloseSession    Op = -11
	opError           Op = -1
	OpCreate          Op = 1
	OpDelete          Op = 2
	OpExists          Op = 3
	OpGetData         Op = 4
	OpSetData         Op = 5
	OpGetACL          Op = 6
	OpSetACL          Op = 7
	OpGetChildren     Op = 8
	OpSync            Op = 9
	OpPing            Op = 11
	OpGetChildren2    Op = 12
	OpCheck           Op = 13
	OpMulti           Op = 14
	OpCreate2         Op = 15
	OpReconfig        Op = 16
	OpRemoveWatches   Op = 18
	OpCreateContainer Op = 19
	OpCreateTTL       Op = 21
	OpAuth            Op = 100
	OpSetWatches      Op = 101
	OpSASL            Op = 102

	OpMultiRead Op = 22
	OpAddWatch  Op = 106
)

// The xids that the protocol reserves.
const (
	EventXid = -1
	PingXid  = -2
	AuthXid  = -4
)

// ACL is one entry of a node's access list.
type ACL struct {
	Perms      int32
	Scheme, ID string
}

// Request is a message to the server, short of its xid.
type Request struct {
	Op   Op
	body encoder
	// steps is how many results the reply has.
	steps int
}

// Size returns the bytes of the request's frame.
func (r Request) Size() int { return 12 + len(r.body) }

// AppendFrame appends the request as it is sent.
func (r Request) AppendFrame(to []byte, xid int32) []byte {
	return append(encoder(to).int32(int32(r.Size()-4)).int32(xid).int32(int32(r.Op)), r.body...)
}

// withPath starts a body with room for a few fields more.
func withPath(path string) encoder { return make(encoder, 0, len(path)+16).string(path) }

// Read is a request of OpExists, OpGetData or OpGetChildren.
func Read(op Op, path string, watch bool) Request {
	return Request{Op: op, body: withPath(path).bool(watch)}
}

// GetACL reads a node's access list.
func GetACL(path string) Request { return Request{Op: OpGetACL, body: withPath(path)} }

// SetACL replaces a node's access list.
func SetACL(path string, acl []ACL, version int32) Request {
	return Request{Op: OpSetACL, body: withPath(path).acl(acl).int32(version)}
}

// Sync makes a server catch up with its leader.
func Sync() Request { return Request{Op: OpSync, body: withPath("/")} }

// Reconfig replaces the ensemble's members, which are server lines with commas between them.
func Reconfig(members string) Request {
	const anyVersion = -1
	return Request{Op: OpReconfig, body: encoder{}.buffer(nil).buffer(nil).string(members).int64(anyVersion)}
}

// Auth adds credentials to the connection.
func Auth(scheme string, credentials []byte) Request {
	return Request{Op: OpAuth, body: encoder{}.int32(0).string(scheme).buffer(credentials)}
}

// SASL carries one token of an exchange. The server cannot take a null one.
func SASL(token []byte) Request { return Request{Op: OpSASL, body: encoder{}.string(string(token))} }

// SetWatches sets one-time watches again, and fires those whose nodes have changed since zxid.
// The nodes of missing did not exist.
func SetWatches(zxid int64, data, missing, children []string) Request {
	return Request{Op: OpSetWatches, body: encoder{}.int64(zxid).strings(data).strings(missing).strings(children)}
}

// AddWatch sets a persistent watch.
func AddWatch(path string, recursive bool) Request {
	var mode int32
	if recursive {
		mode = 1
	}
	return Request{Op: OpAddWatch, body: withPath(path).int32(mode)}
}

// RemoveWatches removes the connection's watches of every kind from a path.
func RemoveWatches(path string) Request {
	const anyKind = 3
	return Request{Op: OpRemoveWatches, body: withPath(path).int32(anyKind)}
}

// Write is a create of any kind, OpSetData, OpDelete or OpCheck.
type Write struct {
	Op      Op
	Path    string
	Data    []byte
	Version int32
	// These are for a create.
	ACL  []ACL
	Mode int32
	TTL  time.Duration
}

func (e encoder) write(w Write) encoder {
	switch e = e.string(w.Path); w.Op {
	case OpDelete, OpCheck:
		return e.int32(w.Version)
	case OpSetData:
		return e.buffer(w.Data).int32(w.Version)
	case OpCreateTTL:
		return e.buffer(w.Data).acl(w.ACL).int32(w.Mode).int64(w.TTL.Milliseconds())
	}
	return e.buffer(w.Data).acl(w.ACL).int32(w.Mode)
}

func sizedFor(writes ...Write) encoder {
	const fields = 64
	size := 0
	for _, w := range writes {
		size += fields + len(w.Path) + len(w.Data)
	}
	return make(encoder, 0, size)
}

// Request returns the write on its own. A check can only be a step of a Multi.
func (w Write) Request() Request { return Request{Op: w.Op, body: sizedFor(w).write(w)} }

func (e encoder) step(op Op) encoder  { return e.int32(int32(op)).bool(false).int32(-1) }
func (e encoder) endOfSteps() encoder { return e.int32(-1).bool(true).int32(-1) }

// Multi is a transaction.
func Multi(writes []Write) Request {
	body := sizedFor(writes...)
	for _, w := range writes {
		body = body.step(w.Op).write(w)
	}
	return Request{Op: OpMulti, body: body.endOfSteps(), steps: len(writes)}
}

// MultiRead is OpGetData or OpGetChildren for several nodes. It cannot set watches.
func MultiRead(op Op, paths []string) Request {
	var body encoder
	for _, path := range paths {
		body = body.step(op).string(path).bool(false)
	}
	return Request{Op: OpMultiRead, body: body.endOfSteps(), steps: len(paths)}
}
