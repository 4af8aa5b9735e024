package zk

import (
	"fmt"
	"strings"
	"testing"
)

func TestServerLines(t *testing.T) {
	for line, want := range map[string]Peer{
		"server.1=a:2888:3888":                              {Host: "a"},
		"server.1=a:2888:3888:participant":                  {Host: "a"},
		"server.1 = a:2888:3888;2181\r":                     {Host: "a", Client: "a:2181"},
		"server.1=a:2888:3888:participant;0.0.0.0:2181":     {Host: "a", Client: "a:2181"},
		"server.1=d:2888:3888:observer;10.0.0.4:2181":       {Host: "d", Observer: true, Client: "10.0.0.4:2181"},
		"server.1=observer:2888:3888;observer:2181":         {Host: "observer", Client: "observer:2181"},
		"server.1=[2001:db8::1]:2888:3888;[::]:2181":        {Host: "2001:db8::1", Client: "[2001:db8::1]:2181"},
		"server.1=a:2888:3888;[0:0:0:0:0:0:0:0]:2181":       {Host: "a", Client: "a:2181"},
		"server.1=n1:2888:3888|n2:2889:3889:observer;2188":  {Host: "n1", Observer: true, Client: "n1:2188"},
		"server.1=a:2888:3888;2181;2281":                    {Host: "a", Client: "a:2181", Secure: "a:2281"},
		"server.1=a:2888:3888;;2281":                        {Host: "a", Secure: "a:2281"},
		"server.1=0.0.0.0:2888:3888:participant;0.0.0.0:21": {Host: "0.0.0.0"},
	} {
		want.ID, want.Weight = 1, 1
		if got, err := parseEnsemble(line + "\nversion=10000000a"); err != nil || len(got.Peers) != 1 || got.Peers[0] != want {
			t.Errorf("%q: got %+v, %v", line, got, err)
		}
	}
	for _, line := range []string{"server.x=a:1:2", "server.1=a:1:2;port", "weight.1=heavy", "group.1=1:x"} {
		if _, err := parseEnsemble(line); err == nil {
			t.Errorf("%q was accepted", line)
		}
	}
}

func TestOneServerWithoutAClientPortKeepsTheUsersList(t *testing.T) {
	ensemble, err := parseEnsemble("server.1=a:1:2;2181\nserver.2=b:1:2")
	if err != nil || ensemble.clientAddresses(false) != nil {
		t.Errorf("got %v, %v", ensemble.clientAddresses(false), err)
	}
}

func TestMayFail(t *testing.T) {
	for _, test := range []struct {
		voters int
		more   string
		want   int
	}{
		{0, "", 0}, {1, "", 0}, {2, "", 0}, {3, "", 1}, {4, "", 1}, {5, "", 2},
		{3, "server.8=a:1:2:observer server.9=a:1:2:observer", 1},
		// Two servers in each of two groups are fatal, where a majority would take five.
		{9, "group.1=1:2:3 group.2=4:5:6 group.3=7:8:9", 3},
		{6, "group.1=1:2:3 group.2=4:5:6", 1},
		{3, "group.1=1:2:3 weight.1=2", 0},
		{5, "group.1=1:2:3:4:5 weight.1=2", 1},
		{6, "group.1=1:2:3 group.2=4:5:6 weight.4=0 weight.5=0 weight.6=0", 1},
	} {
		lines := strings.Fields(test.more)
		for id := range test.voters {
			lines = append(lines, fmt.Sprintf("server.%d=a:1:2", id+1))
		}
		if ensemble, err := parseEnsemble(strings.Join(lines, "\n")); err != nil || ensemble.MayFail() != test.want {
			t.Errorf("%+v: got %d, %v", test, ensemble.MayFail(), err)
		}
	}
}
