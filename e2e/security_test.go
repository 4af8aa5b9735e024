//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
	"github.com/baton-ha/baton/internal/zk/proto"
)

const password = "hunter2:with a colon"

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func assertNoSecret(t *testing.T, where, text string) {
	t.Helper()
	if strings.Contains(text, "hunter") {
		t.Errorf("the password is in %s: %q", where, text)
	}
}

func TestDigestCredentialsLockEveryNodeAndOutliveReconnectsAndExpiry(t *testing.T) {
	t.Parallel()
	server := testenv.SharedZooKeeper(t)
	z := onServer(t, server, sturdy)
	relay, through := z.relayed(t)
	z.Env = []string{"BATON_AUTH=billing:" + password}
	a := z.Join("a", through, "--log-level=debug")
	term := z.AwaitWhole(testenv.Term{})

	owner, stranger := server.Admin(t), server.Admin(t)
	testenv.Must(t, owner.AddAuth("digest", []byte("billing:"+password)))
	nodes := owner.Tree(z.chroot)
	assertEqual(t, "the number of nodes", len(nodes), 9)
	for node := range nodes {
		if _, err := stranger.Set(node, nil, -1); !errors.Is(err, proto.NoAuth) {
			t.Errorf("a stranger's write of %s returned %v", node, err)
		}
	}
	for _, file := range []string{
		fmt.Sprint(term.PIDs[0], "/environ"), fmt.Sprint(z.Guard("a"), "/environ"), fmt.Sprint(z.Guard("a"), "/cmdline"), fmt.Sprint(a.PID(), "/cmdline"),
	} {
		text, err := os.ReadFile("/proc/" + file)
		if !errors.Is(err, os.ErrPermission) {
			testenv.Must(t, err)
		}
		assertNoSecret(t, file, string(text))
	}

	relay.Reset()
	z.AssertLasts(term, 1)
	relay.BlackHole()
	a.AwaitLog("session has expired")
	relay.Heal()
	term = z.AwaitWhole(term)

	// The guard needs the credentials to release.
	z.Env = []string{"BATON_AUTH_FILE=" + writeFile(t, "\ufeff\r\nbilling:"+password+"\r\n\r\n")}
	z.Join("b")
	a.Kill()
	z.AwaitNext(term)
	a.AwaitLog("released=true")
	assertNoSecret(t, "the log", a.Stderr())

	for want, env := range map[string]string{
		"permission denied for user billing; check the password": "BATON_AUTH=billing:hunter3",
		"permission denied; give the credentials":                "BATON_NOTHING=",
	} {
		z.Env = []string{env}
		for _, args := range [][]string{{"run", "--group", cluster.Group, "true"}, {"run", "--group=new", "true"}, {"status"}} {
			p := z.Baton(args...)
			assertOneLine(t, p, 1, want)
			assertNoSecret(t, "the error", p.Stderr())
		}
		assertContains(t, doctor(t, z, 1).Error, want)
	}
}

func TestCredentialsInTheURLStayOutOfTheCommandsEnvironment(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, lease)
	plain := z.Store
	z.Store = strings.Replace(plain, "zk://", "zk://billing:hunter2@", 1)
	p := z.Baton("run", "--group=g", "env")
	assertContains(t, p.Stdout(), "BATON_STORE="+plain+"\n")
	assertNoSecret(t, "the output", p.Stdout()+p.Stderr())
	assertContains(t, z.Baton("run", "--group=g", "--store", z.Store, "true").Stderr(), "can see the password")
}

// A shell makes such a pipe of --auth-file <(command).
func TestCredentialsMayComeFromAPipe(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, lease)
	start := func(args ...string) *testenv.Process {
		cmd := cluster.Command(z.Binary, args...)
		cmd.Env = append(cmd.Env, "BATON_STORE="+z.Store, "BATON_AUTH_FILE=/dev/stdin")
		cmd.Stdin = strings.NewReader("billing:" + password)
		return testenv.Start(t, cmd)
	}
	lock := start("zk", "lock", "/lock", "true")
	code := lock.ExitCode()
	assertEqual(t, "the exit code after "+lock.Stderr(), code, 0)
	awaitOutput(t, start("ui", "--listen=127.0.0.1:0"), "http://")
	demo := start("demo")
	awaitOutput(t, demo, "is active")
	demo.Signal(syscall.SIGTERM)
	demo.ExitCode()
}

func TestBadCredentialsAndCertificatesAreExplained(t *testing.T) {
	t.Parallel()
	c := onFiles(t, lease)
	for want, flag := range map[string]string{
		"write both, with a colon": "--auth-file=" + writeFile(t, "hunter2"),
		"more than one line":       "--auth-file=" + writeFile(t, "a:hunter2\nb:hunter2\n"),
		"check the path":           "--auth-file=/no/such/file",
		"use BATON_AUTH":           "--auth-file=billing:hunter2",
		"no PEM certificate":       "--tls-ca=" + writeFile(t, "hunter2"),
		"needs both":               "--tls-cert=" + writeFile(t, "hunter2"),
	} {
		p := c.Baton("status", flag)
		assertOneLine(t, p, 2, want)
		assertNoSecret(t, "the error", p.Stderr())
	}
	for _, name := range []string{"BATON_TLS", "BATON_TLS_CA", "BATON_TLS_SERVER_NAME", "BATON_AUTH_FILE"} {
		c.Env = []string{name + "="}
		assertOneLine(t, c.Baton("status"), 2, name+" is empty")
	}
}

func TestAMemberWithoutCredentialsSucceedsOneWithThemInAnOpenGroup(t *testing.T) {
	t.Parallel()
	// The marker outlasts every wait here, so it is there at the takeover.
	z := onServer(t, testenv.StartZooKeeper(t, "minSessionTimeout=600000", "maxSessionTimeout=600000"), lease)
	z.Join("b")
	z.AwaitWhole(testenv.Term{})
	z.Join("a", "--auth-file="+writeFile(t, "billing:"+password), "--priority=1", "--preempt-after=100ms")
	testenv.Wait(t, "a's term", func() bool { return z.Latest().ID == "a" })
	z.AwaitMembers("a", "b")
	z.Members["a"].Signal(syscall.SIGSTOP)
	testenv.Wait(t, "b's next term", func() bool { return z.Latest().ID == "b" })
}

func tlsSettings(t *testing.T, authority *testenv.Authority, address, clientAuth string) []string {
	return []string{
		"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory",
		"secureClientPortAddress=127.0.0.1", "secureClientPort=" + testenv.Port(address),
		"ssl.clientAuth=" + clientAuth, "ssl.hostnameVerification=false",
		"ssl.keyStore.location=" + authority.Issue(t, "server"), "ssl.trustStore.location=" + authority.File,
	}
}

func TestTLSAndMutualTLS(t *testing.T) {
	t.Parallel()
	for _, clientAuth := range []string{"none", "need"} {
		t.Run(clientAuth, func(t *testing.T) {
			authority, stranger, secure := testenv.NewAuthority(t), testenv.NewAuthority(t), testenv.FreeAddress(t)
			server := testenv.StartZooKeeper(t, tlsSettings(t, authority, secure, clientAuth)...)
			z := onServer(t, server, endless)
			z.Store = z.url(secure)
			refusals := make(map[string]*testenv.Process)
			refused := func(want string, env ...string) {
				cmd := z.MemberCommand("refused", z.Actor())
				cmd.Env = append(cmd.Env, env...)
				refusals[want] = z.Launch("refused", cmd)
			}
			trust := "BATON_TLS_CA=" + authority.File
			refused("TLS")
			refused("unknown authority", "BATON_TLS_CA="+stranger.File)
			refused("not other", trust, "BATON_TLS_SERVER_NAME=other")
			env := []string{trust}
			if clientAuth == "need" {
				refused("certificate", trust)
				client := authority.Issue(t, "client")
				env = append(env, "BATON_TLS_CERT="+client, "BATON_TLS_KEY="+client)
			}
			for want, p := range refusals {
				p.AwaitLog(want)
				p.Signal(syscall.SIGTERM)
			}
			assertEqual(t, "the number of terms of refused members", len(z.Terms()), 0)

			z.Env = env
			term := z.JoinThree()
			z.Members["a"].Kill()
			assertEqual(t, "the successor", z.AwaitNext(term).ID, "b")
			z.AwaitMembers("b", "c")
			assertContains(t, z.Baton("doctor").Stdout(), "standalone")
		})
	}
}

func TestAUsedUpQuotaIsExplained(t *testing.T) {
	t.Parallel()
	server := testenv.NewZooKeeper(t)
	server.JavaFlags = append(server.JavaFlags, "-Dzookeeper.enforceQuota=true")
	server.Start(t)
	server.Await(t)
	z, admin := onServer(t, server, endless), server.Admin(t)
	z.Join("a")
	z.AwaitWhole(testenv.Term{})
	// These are the nodes that "setquota -N 1" makes.
	admin.Put("/zookeeper/quota"+z.chroot+"/zookeeper_limits", "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=1")
	_, err := admin.Create("/zookeeper/quota"+z.chroot+"/zookeeper_stats", []byte("count=0,bytes=0"), 0, testenv.WorldACL(testenv.PermAll))
	testenv.Must(t, err)
	assertOneLine(t, z.Baton("run", "--group", cluster.Group, "true"), 1, "a hard quota is used up; raise it")
}
