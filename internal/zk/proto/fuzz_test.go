package proto

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"reflect"
	"runtime"
	"testing"
	"time"
)

// assertAllocates fails if decode takes more than a fixed multiple of its input, and a constant.
func assertAllocates(t *testing.T, input []byte, constant int, decode func()) {
	t.Helper()
	// A string takes 16 bytes for the 4 of its length, and the fuzzer's own goroutines take a little.
	const factor, noise = 8, 64 << 10
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	decode()
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; took > uint64(factor*len(input)+constant+noise) {
		t.Fatalf("%d bytes of input took %d of memory", len(input), took)
	}
}

func (e encoder) stat(s Stat) encoder {
	return e.int64(s.Czxid).int64(s.Mzxid).int64(s.Ctime).int64(s.Mtime).int32(s.Version).int32(s.Cversion).int32(s.Aversion).
		int64(s.EphemeralOwner).int32(s.DataLength).int32(s.NumChildren).int64(s.Pzxid)
}

var (
	someStat = Stat{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
	someACL  = []ACL{{31, "world", "anyone"}, {1, "ip", "127.0.0.1"}}
)

// replies has one of each shape.
var replies = []struct {
	request Request
	body    encoder
	want    Reply
}{
	{Request{Op: OpCreate}, encoder{}.string("/a"), Reply{Path: "/a"}},
	{Request{Op: OpCreate2}, encoder{}.string("/a").stat(someStat), Reply{Path: "/a", Stat: someStat}},
	{Request{Op: OpCreateContainer}, encoder{}.string("/a").stat(someStat), Reply{Path: "/a", Stat: someStat}},
	{Request{Op: OpCreateTTL}, encoder{}.string("/a").stat(someStat), Reply{Path: "/a", Stat: someStat}},
	{Request{Op: OpDelete}, nil, Reply{}},
	{Request{Op: OpExists}, encoder{}.stat(someStat), Reply{Stat: someStat}},
	{Request{Op: OpSetData}, encoder{}.stat(someStat), Reply{Stat: someStat}},
	{Request{Op: OpSetACL}, encoder{}.stat(someStat), Reply{Stat: someStat}},
	{Request{Op: OpGetData}, encoder{}.string("data").stat(someStat), Reply{Data: []byte("data"), Stat: someStat}},
	{Request{Op: OpGetData}, encoder{}.buffer(nil).stat(someStat), Reply{Stat: someStat}},
	{Request{Op: OpGetChildren}, encoder{}.strings([]string{"a", "é"}), Reply{Children: []string{"a", "é"}}},
	{Request{Op: OpGetChildren2}, encoder{}.strings([]string{"a"}).stat(someStat), Reply{Children: []string{"a"}, Stat: someStat}},
	{Request{Op: OpGetACL}, encoder{}.acl(someACL).stat(someStat), Reply{ACL: someACL, Stat: someStat}},
	{Request{Op: OpSASL}, encoder{}.string("token"), Reply{Data: []byte("token")}},
	{
		Request{Op: OpMulti, steps: 4},
		encoder{}.step(OpCreate).string("/a").step(OpCheck).step(OpSetData).stat(someStat).step(OpDelete).endOfSteps(),
		Reply{Steps: []Reply{{Path: "/a"}, {}, {Stat: someStat}, {}}},
	},
	{
		Request{Op: OpMulti, steps: 3},
		encoder{}.step(opError).int32(0).step(opError).int32(int32(BadVersion)).step(opError).int32(int32(RolledBack)).endOfSteps(),
		Reply{Steps: []Reply{{}, {Code: BadVersion}, {Code: RolledBack}}},
	},
	{
		Request{Op: OpMultiRead, steps: 3},
		encoder{}.step(OpGetData).string("data").stat(someStat).step(opError).int32(int32(NoNode)).step(OpGetChildren).strings([]string{"a"}).endOfSteps(),
		Reply{Steps: []Reply{{Data: []byte("data"), Stat: someStat}, {Code: NoNode}, {Children: []string{"a"}}}},
	},
}

// withFalseLengths returns a message, and copies that claim a huge or a negative length at each place.
func withFalseLengths(message []byte) [][]byte {
	all := [][]byte{message}
	for i := 0; i+4 <= len(message); i++ {
		for _, length := range []int32{math.MaxInt32, 1 << 24, -2} {
			all = append(all, append(encoder(bytes.Clone(message[:i])).int32(length), message[i+4:]...))
		}
	}
	return all
}

func TestEachReplyIsDecodedAndNoPartOfOne(t *testing.T) {
	for _, sample := range replies {
		// A newer server may add fields.
		for _, body := range [][]byte{sample.body, append(bytes.Clone(sample.body), 1, 2, 3)} {
			if got, err := sample.request.Decode(body); err != nil || !reflect.DeepEqual(got, sample.want) {
				t.Errorf("operation %d gave %+v, %v", sample.request.Op, got, err)
			}
		}
		for size := range len(sample.body) {
			if _, err := sample.request.Decode(sample.body[:size]); !errors.Is(err, ErrMalformed) {
				t.Errorf("%d bytes of the reply to operation %d gave %v", size, sample.request.Op, err)
			}
		}
		for _, body := range withFalseLengths(sample.body) {
			checkReply(t, sample.request, body)
		}
	}
}

func TestAReplyWithAnotherNumberOfStepsIsMalformed(t *testing.T) {
	for _, steps := range []int{0, 1, 3} {
		if _, err := (Request{Op: OpMulti, steps: steps}).Decode(encoder{}.step(OpCheck).step(OpCheck).endOfSteps()); !errors.Is(err, ErrMalformed) {
			t.Errorf("two results for %d steps gave %v", steps, err)
		}
	}
}

func checkReply(t *testing.T, request Request, body []byte) {
	var reply Reply
	var err error
	assertAllocates(t, body, request.steps*int(reflect.TypeFor[Reply]().Size()), func() { reply, err = request.Decode(body) })
	switch multi := request.Op == OpMulti || request.Op == OpMultiRead; {
	case err != nil && (!errors.Is(err, ErrMalformed) || !reflect.DeepEqual(reply, Reply{})):
		t.Fatalf("%+v came with %v", reply, err)
	case err == nil && multi && len(reply.Steps) != request.steps:
		t.Fatalf("%d steps have %d results", request.steps, len(reply.Steps))
	}
}

func FuzzReply(f *testing.F) {
	for _, sample := range replies {
		f.Add(int8(sample.request.Op), uint8(sample.request.steps), []byte(sample.body))
		f.Add(int8(sample.request.Op), uint8(sample.request.steps), append([]byte(encoder{}.int32(math.MaxInt32)), sample.body...))
	}
	f.Fuzz(func(t *testing.T, op int8, steps uint8, body []byte) {
		checkReply(t, Request{Op: Op(op), steps: int(steps)}, body)
	})
}

func frameOf(xid int32, body []byte) encoder {
	return encoder{}.buffer(append(encoder{}.int32(xid).int64(7).int32(int32(NoNode)), body...))
}

func TestAFrameOverTheLimitIsSkippedWithoutBeingKept(t *testing.T) {
	const limit = 1 << 20
	fits := bytes.Repeat([]byte("0123456789abcdef"), limit/16)
	stream := bufio.NewReader(io.MultiReader(bytes.NewReader(frameOf(1, make([]byte, limit+1))), bytes.NewReader(frameOf(2, fits))))
	assertAllocates(t, nil, 0, func() {
		if frame, err := ReadFrame(stream, limit); !errors.Is(err, ErrTooLarge) || frame.Xid != 1 {
			t.Errorf("frame %d gave %v", frame.Xid, err)
		}
	})
	if frame, err := ReadFrame(stream, limit); err != nil || !reflect.DeepEqual(frame, Frame{2, 7, NoNode, fits}) {
		t.Errorf("the next was frame %d, of %d bytes, with %v", frame.Xid, len(frame.Body), err)
	}
}

func FuzzFrames(f *testing.F) {
	two := append(frameOf(1, []byte("body")), frameOf(EventXid, nil)...)
	for size := range len(two) + 1 {
		f.Add([]byte(two[:size]), uint32(64<<20))
	}
	f.Add([]byte(two), uint32(3))
	for _, length := range []int32{math.MinInt32, -1, 0, 15, 64 << 20, math.MaxInt32} {
		f.Add([]byte(append(encoder{}.int32(length), two[4:]...)), uint32(64<<20))
	}
	f.Fuzz(func(t *testing.T, input []byte, limit uint32) {
		// The first part of a body is taken before it has come. The race detector makes that twice.
		assertAllocates(t, input, 2*256<<10, func() {
			stream := bufio.NewReader(bytes.NewReader(input))
			for rest := input; ; {
				frame, err := ReadFrame(stream, int(limit>>1))
				if err != nil && !errors.Is(err, ErrTooLarge) {
					return
				}
				d := decoder{rest: rest}
				whole := d.buffer()
				if rest = d.rest; d.err != nil || len(whole) < 16 {
					t.Fatalf("a part of a frame gave %v", err)
				}
				if body := whole[16:]; (len(body) > int(limit>>1)) != (err != nil) || err == nil && !bytes.Equal(frame.Body, body) {
					t.Fatalf("a body of %d bytes gave %d and %v", len(body), len(frame.Body), err)
				}
			}
		})
	})
}

func FuzzEvent(f *testing.F) {
	event := encoder{}.int32(int32(NodeDeleted)).int32(3).string("/a")
	for size := range len(event) {
		f.Add([]byte(event[:size]))
	}
	for _, body := range withFalseLengths(event) {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		assertAllocates(t, body, 0, func() {
			kind, path, err := DecodeEvent(body)
			if err == nil && (len(body) < 12 || !bytes.HasPrefix(body, encoder{}.int32(int32(kind))) ||
				path != "" && !bytes.HasPrefix(body[8:], encoder{}.string(path))) {
				t.Fatalf("%x gave event %d at %q", body, kind, path)
			}
		})
	})
}

func connectTo(answer []byte) (Session, error) {
	return Connect(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(answer), io.Discard}, Session{Timeout: time.Second}, 0)
}

var someAnswer = encoder{}.buffer(encoder{}.int32(0).int32(4000).int64(9).string("0123456789abcdef").bool(true))

func TestTheHandshakeIsDecodedAndNoPartOfIt(t *testing.T) {
	want := Session{4 * time.Second, 9, [16]byte([]byte("0123456789abcdef")), true}
	if got, err := connectTo(someAnswer); got != want || err != nil {
		t.Errorf("the answer gave %+v, %v", got, err)
	}
	for size := range len(someAnswer) {
		if _, err := connectTo(someAnswer[:size]); err == nil {
			t.Errorf("%d bytes gave no error", size)
		}
	}
}

func FuzzHandshake(f *testing.F) {
	for _, answer := range append(withFalseLengths(someAnswer), []byte("HTTP/1.1 400 Bad Request\r\n\r\n")) {
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, answer []byte) {
		assertAllocates(t, nil, 0, func() {
			if granted, err := connectTo(answer); granted.Timeout < 0 || err != nil && granted != (Session{}) {
				t.Fatalf("%+v came with %v", granted, err)
			}
		})
	})
}
