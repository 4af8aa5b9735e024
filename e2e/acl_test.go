//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
	"github.com/baton-ha/baton/internal/zk/proto"
)

func TestCredentialsCloseAnOpenGroupOnceEveryMemberHasThem(t *testing.T) {
	t.Parallel()
	z, auth := onZooKeeper(t, endless), "--auth-file="+writeFile(t, "billing:"+password)
	owner, stranger := z.server.Admin(t), z.server.Admin(t)
	testenv.Must(t, owner.AddAuth("digest", []byte("billing:"+password)))
	open := func() (nodes []string) {
		for node := range owner.Tree(z.node("")) {
			if _, _, err := stranger.Get(node); !errors.Is(err, proto.NoAuth) {
				nodes = append(nodes, node)
			}
		}
		return nodes
	}
	worker := joinWorker(z.Cluster, "worker", []string{"cat"})
	done := strings.TrimSpace(task(z.Cluster, "submit", "--wait", "secret").Stdout())
	z.Join("a")
	worker.Signal(syscall.SIGTERM)
	term := z.AwaitWhole(testenv.Term{})
	z.Join("b", auth).AwaitLog("stay open to everyone until")
	z.AwaitMembers("a", "b")
	assertEqual(t, "the token of the member without credentials", z.Status().Active.Token, term.Token)

	z.Members["a"].Signal(syscall.SIGTERM)
	worker.ExitCode()
	z.Members["b"].AwaitLog("restricted the group's open nodes")
	assertEqual(t, "what is open", fmt.Sprint(open()), "[]")
	assertRefused(t, task(z.Cluster, "result", done), 1, "give the credentials")
	assertRefused(t, z.Baton("run", "--group", cluster.Group, "true"), 1, "give the credentials")
	assertEqual(t, "the old result", task(z.Cluster, "result", auth, done).Stdout(), "secret")
	assertEqual(t, "the successor", z.AwaitNext(term).ID, "b")
	assertEqual(t, "the exit code in another group", z.Baton("run", "--group=other", "true").ExitCode(), 0)
}
