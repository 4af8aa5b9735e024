//go:build linux && bench

package bench

import (
	"bufio"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/clients"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// bareHolds are the least that any client must do: connect, ask, and read to the end of the first line.
func bareHolds(t *testing.T, address string, count int) (times samples) {
	for range count {
		began := time.Now()
		conn, err := net.Dial("tcp", address)
		testenv.Must(t, err)
		_, err = io.WriteString(conn, "GET /hold HTTP/1.0\r\n\r\n")
		testenv.Must(t, err)
		answer, err := bufio.NewReader(conn).ReadString('}')
		if err != nil || !strings.Contains(answer, "valid_ms") {
			t.Fatalf("no hold: %v %s", err, answer)
		}
		_ = conn.(*net.TCPConn).SetLinger(0)
		_ = conn.Close()
		times = append(times, time.Since(began))
	}
	return times
}

func TestClients(t *testing.T) {
	const holds = 5000
	c, address := cluster.New(t, binary(t), testenv.NewPlace(t, "zookeeper").URL(), 10*time.Second), testenv.FreeAddress(t)
	c.Launch("a", c.MemberCommand("a", nil, "--sidecar", address, "--no-health"))
	testenv.Wait(t, "an active member", func() bool { return c.Status().Active != nil })
	bare := bareHolds(t, address, 2*holds)[holds:].median()
	report("a hold on a bare socket in Go, median", bare.Round(time.Microsecond))
	for _, client := range []struct {
		name    string
		program func(testing.TB) []string
	}{{"Java", clients.Java}, {"Python", clients.Python}, {"Python with asyncio", clients.PythonAsyncio}} {
		words := slices.Concat(client.program(t), []string{"bench", strconv.Itoa(holds)})
		cmd := cluster.Command(words[0], words[1:]...)
		cmd.Env = append(cmd.Env, "BATON_SIDECAR="+address)
		output, err := cmd.Output()
		testenv.Must(t, err)
		median, err := time.ParseDuration(strings.TrimSpace(string(output)) + "us")
		testenv.Must(t, err)
		judge("A hold costs under 1 ms in "+client.name, median < time.Millisecond, "%v, %.1f times the bare socket's", median, float64(median)/float64(bare))
	}
}
