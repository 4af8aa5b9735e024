//go:build linux && cluster

package etcd

import (
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv"
)

// enableAuth adds the user app, who may write under /app/, and viewer, who may read there.
func enableAuth(server *testenv.Etcd) {
	server.Ctl("user", "add", "root:root")
	server.Ctl("user", "grant-role", "root", "root")
	for name, right := range map[string]string{"app": "readwrite", "viewer": "read"} {
		server.Ctl("user", "add", name+":hunter2")
		server.Ctl("role", "add", name)
		server.Ctl("role", "grant-permission", name, "--prefix", right, "/app/")
		server.Ctl("user", "grant-role", name, name)
	}
	server.Ctl("auth", "enable")
}

func assertWorks(t *testing.T, settings storeurl.Settings) {
	t.Helper()
	client := openWith(t, settings)
	h := join(t, client)
	h.write(1)
	_, err := h.Register(t.Context(), format.Member{ID: "a", Process: "p", Lease: 1000})
	testenv.Must(t, err)
	// The only warnings are of a lone server, and of compaction.
	if d := client.Examine(t.Context(), time.Second); d.Failure != nil || len(d.Warnings) != 2 || len(d.Unseen) > 0 {
		t.Errorf("the diagnosis is %+v", d)
	}
}

func TestEtcdPasswords(t *testing.T) {
	t.Parallel()
	server := testenv.StartEtcd(t, append([]string{"--bcrypt-cost=4"}, quick...)...)
	place := server.Address + "/app"
	early := join(t, open(t, "etcd://app:hunter2@"+place))
	early.write(1)
	before := early.read()
	enableAuth(server)
	testenv.Must(t, early.swap(before, 2))
	before = early.read()
	// This ends the user's tokens.
	server.Ctl("--user=root:root", "user", "delete", "app")
	server.Ctl("--user=root:root", "user", "add", "app:hunter2")
	server.Ctl("--user=root:root", "user", "grant-role", "app", "app")
	testenv.Must(t, early.swap(before, 3))

	assertWorks(t, storeurl.Settings{URL: "etcd://" + place, User: "app", Password: "hunter2"})
	for url, want := range map[string]string{
		place:                                  "give a user and a password",
		"app:hunter3@" + place:                 "check the user and the password",
		"app:hunter2@" + server.Address + "/b": "readwrite on the prefix /b/",
		"viewer:hunter2@" + place:              "readwrite on the prefix /app/",
	} {
		assertRefused(t, open(t, "etcd://"+url), want)
	}
	seen, err := open(t, "etcd://viewer:hunter2@"+place).Group("g", group.Options{}).Inspect(t.Context())
	if err != nil || len(seen.Members) != 1 {
		t.Errorf("a user who may only read saw %+v: %v", seen, err)
	}
}

func TestEtcdTLS(t *testing.T) {
	t.Parallel()
	ca, stranger, address := testenv.NewAuthority(t), testenv.NewAuthority(t), testenv.FreeAddress(t)
	server, own, app := testenv.StartEtcd(t, append([]string{"--bcrypt-cost=4"}, quick...)...), ca.Issue(t, "etcd"), ca.Issue(t, "app")
	enableAuth(server)
	server.Process.Kill()
	server.Start("--listen-client-urls=https://"+address, "--cert-file", own, "--key-file", own, "--client-cert-auth", "--trusted-ca-file", ca.File)
	url := "etcd://" + address + "/app"
	// The certificate's name is the user.
	assertWorks(t, storeurl.Settings{URL: url, CAFile: ca.File, CertFile: app, KeyFile: app})
	assertRefused(t, openWith(t, storeurl.Settings{URL: url, CAFile: stranger.File, CertFile: app, KeyFile: app}), "check the CA")
	assertRefused(t, openWith(t, storeurl.Settings{URL: url, CAFile: ca.File, CertFile: app, KeyFile: app, ServerName: "other"}), "the server's name")
	assertRefused(t, openWith(t, storeurl.Settings{URL: url, CAFile: ca.File}), "give a client certificate")
	assertMentions(t, []string{open(t, url).Examine(t.Context(), time.Second).Failure.Error()}, "whether it needs TLS")
}
