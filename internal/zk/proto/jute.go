// Package proto is ZooKeeper's client protocol: its messages, and their encoding in Jute.
// Each message is a frame, which starts with its length. No decoder trusts a length.
package proto

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed is a reply that is cut short, or whose lengths do not add up.
var ErrMalformed = errors.New("the server's reply is malformed")

// null is the length of a buffer or a vector that Java holds as null.
const null = -1

type encoder []byte

func (e encoder) int32(v int32) encoder   { return binary.BigEndian.AppendUint32(e, uint32(v)) }
func (e encoder) int64(v int64) encoder   { return binary.BigEndian.AppendUint64(e, uint64(v)) }
func (e encoder) string(v string) encoder { return append(e.int32(int32(len(v))), v...) }

func (e encoder) bool(v bool) encoder {
	if v {
		return append(e, 1)
	}
	return append(e, 0)
}

func (e encoder) buffer(v []byte) encoder {
	if v == nil {
		return e.int32(null)
	}
	return append(e.int32(int32(len(v))), v...)
}

func (e encoder) strings(v []string) encoder {
	e = e.int32(int32(len(v)))
	for _, item := range v {
		e = e.string(item)
	}
	return e
}

func (e encoder) acl(v []ACL) encoder {
	e = e.int32(int32(len(v)))
	for _, entry := range v {
		e = e.int32(entry.Perms).string(entry.Scheme).string(entry.ID)
	}
	return e
}

// decoder yields zeros from its first error on. Bytes left over are no error, since newer servers add fields.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail() { d.rest, d.err = nil, ErrMalformed }

var zeros [8]byte

// fixed takes a field of up to eight bytes.
func (d *decoder) fixed(size int) (field []byte) {
	if len(d.rest) < size {
		d.fail()
		return zeros[:]
	}
	field, d.rest = d.rest[:size], d.rest[size:]
	return field
}

func (d *decoder) int32() int32 { return int32(binary.BigEndian.Uint32(d.fixed(4))) }
func (d *decoder) int64() int64 { return int64(binary.BigEndian.Uint64(d.fixed(8))) }
func (d *decoder) bool() bool   { return d.fixed(1)[0] != 0 }

// count reads a length, and refuses one for which too few bytes are left. It is negative for null.
func (d *decoder) count(leastItemSize int) int {
	count := int(d.int32())
	if count < null || count > len(d.rest)/leastItemSize {
		d.fail()
	}
	if d.err != nil {
		return null
	}
	return count
}

// buffer shares the decoder's memory.
func (d *decoder) buffer() (field []byte) {
	if size := d.count(1); size != null {
		field, d.rest = d.rest[:size:size], d.rest[size:]
	}
	return field
}

func (d *decoder) string() string { return string(d.buffer()) }

func (d *decoder) strings() []string {
	items := make([]string, max(d.count(4), 0))
	for i := range items {
		items[i] = d.string()
	}
	return items
}

func (d *decoder) acl() []ACL {
	entries := make([]ACL, max(d.count(12), 0))
	for i := range entries {
		entries[i] = ACL{Perms: d.int32(), Scheme: d.string(), ID: d.string()}
	}
	return entries
}
