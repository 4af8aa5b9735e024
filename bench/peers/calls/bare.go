//go:build bench

package main

import (
	"bufio"
	"net"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// bare does the least that any client must: one goroutine sends a prepared request for each reply,
// and decodes nothing. So its rate is what the server allows.
func bare(server string) measure {
	conn := must(net.Dial("tcp", server))
	must(proto.Connect(conn, proto.Session{Timeout: 40 * time.Second}, 0))
	replies := bufio.NewReaderSize(conn, 32<<10)
	return func(kind, path string, count, inFlight int) {
		request := proto.Read(proto.OpGetData, path, false)
		if kind == "write" {
			request = proto.Write{Op: proto.OpSetData, Path: path, Data: data, Version: -1}.Request()
		}
		var frames []byte
		for sent, answered := 0, 0; answered < count; answered++ {
			for ; sent < min(count, answered+inFlight); sent++ {
				frames = request.AppendFrame(frames, 1)
			}
			if replies.Buffered() == 0 && len(frames) > 0 {
				must(conn.Write(frames))
				frames = frames[:0]
			}
			must(0, must(proto.ReadFrame(replies, 1<<20)).Code.Err())
		}
	}
}
