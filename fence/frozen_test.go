//go:build linux

package fence_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/baton-ha/baton/internal/store/filestore"
	"github.com/baton-ha/baton/internal/testenv"
)

// thawAfterSuccessor freezes a leader before its write, and thaws it after its
// successor's, with the fence and without. owner reads who wrote last.
func thawAfterSuccessor(t *testing.T, kind, address string, owner func() string) {
	type trial struct{ name, fenced, freeze, answer, owner string }
	trials := []trial{
		{"without the fence, the damage is done", "false", "before", "stale: false, error: <nil>", "a"},
		{"frozen after checking its term", "true", "before", "stale: true", "b"},
		{"frozen after passing the fence's first check", "true", "inside", "stale: true", "b"},
	}
	for _, trial := range slices.DeleteFunc(trials, func(trial trial) bool { return kind == "http" && trial.freeze == "inside" }) {
		t.Run(trial.name, func(t *testing.T) {
			store := filestore.URL(t.TempDir())
			start := func(flags ...string) *testenv.Process {
				flags = append(flags, "-store", store, "-kind", kind, "-address", address, "-fenced="+trial.fenced)
				return testenv.Start(t, exec.Command(testenv.Build(t, "internal/testenv/writer"), flags...))
			}
			answer := func(p *testenv.Process) string {
				testenv.Wait(t, "a write", func() bool { return strings.HasSuffix(p.Stdout(), "\n") })
				return p.Stdout()
			}
			a := start("-id=a", "-freeze", trial.freeze)
			testenv.Wait(t, "the leader to freeze", func() bool { return testenv.Stat(a.PID())[0] == "T" })
			assertEqual(t, "the successor's write", answer(start("-id=b")), "stale: false, error: <nil>\n")
			assertEqual(t, "the owner", owner(), "b")
			a.Signal(syscall.SIGCONT)
			if got := answer(a); !strings.HasPrefix(got, trial.answer) {
				t.Errorf("the former leader got %q, want %q", got, trial.answer)
			}
			assertEqual(t, "the owner after the thaw", owner(), trial.owner)
		})
	}
}

func TestAFrozenLeaderAndSQL(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db database) {
		thawAfterSuccessor(t, db.driver, db.address, func() string { return db.query(t, "SELECT id FROM owner") })
	})
}

func TestAFrozenLeaderAndRedis(t *testing.T) {
	t.Parallel()
	address := testenv.StartRedis(t).Address
	client := redis.NewClient(&redis.Options{Addr: address})
	defer client.Close()
	thawAfterSuccessor(t, "redis", address, func() string { return client.Get(testenv.Context(t), "owner").Val() })
}

func TestAFrozenLeaderAndHTTP(t *testing.T) {
	t.Parallel()
	var owner atomic.Value
	write := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		id, _ := io.ReadAll(r.Body)
		owner.Store(string(id))
	})
	mux := http.NewServeMux()
	mux.Handle("/open", write)
	mux.Handle("/fenced", openGate(t, filepath.Join(t.TempDir(), "mark")).Handler(write))
	server := httptest.NewServer(mux)
	defer server.Close()
	thawAfterSuccessor(t, "http", server.URL, func() string { return owner.Load().(string) })
}
