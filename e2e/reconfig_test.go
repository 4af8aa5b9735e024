//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestALiveReconfigReplacesEveryServerWithNoFailover(t *testing.T) {
	program(t)
	var servers []*testenv.ZooKeeper
	var lines []string
	for id := 1; id <= 6; id++ {
		server := testenv.NewZooKeeper(t, "reconfigEnabled=true", "standaloneEnabled=false", "skipACL=yes")
		server.SetID(t, id)
		servers = append(servers, server)
		lines = append(lines, fmt.Sprintf("server.%d=%s:%s:participant;%s", id, testenv.FreeAddress(t), testenv.Port(testenv.FreeAddress(t)), server.Address))
	}
	for _, server := range servers[:3] {
		server.Configure(t, lines[:3]...)
		server.Start(t)
	}
	for _, server := range servers[:3] {
		server.Await(t)
	}
	z := onServer(t, servers[0], 10*time.Second)
	z.Store, z.Flags = z.url(servers[0].Address), []string{"--follow-config"}
	term := z.JoinThree()

	for old := range 3 {
		voters, fresh := slices.Clone(lines[old+1:old+4]), servers[old+3]
		fresh.Configure(t, lines[old:old+4]...)
		fresh.Start(t)
		fresh.Await(t)
		admin := fresh.Admin(t)
		testenv.Wait(t, "the reconfig", func() bool {
			// Replacing the leader breaks the connection before the reply.
			config, _, err := admin.Get("/zookeeper/config")
			if err == nil && strings.Contains(string(config), fresh.Address) {
				return true
			}
			_ = admin.Reconfig(voters)
			return false
		})
		for _, member := range z.Members {
			member.AwaitLog(fresh.Address)
		}
		servers[old].Kill()
		for _, server := range servers[old+1 : old+4] {
			server.Await(t)
		}
	}
	z.AssertLasts(term, 1)

	// The guard has followed too, or it could not release.
	z.Members["a"].Kill()
	z.AwaitNext(term)
	z.Members["a"].AwaitLog("released=true")
}
