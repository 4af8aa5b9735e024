//go:build linux && interop

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
	"github.com/baton-ha/baton/zookeeper"
)

const (
	realm       = "BATON.TEST"
	requireSASL = "sessionRequireClientSASLAuth=true"
	// lenient has the server hide a refusal.
	lenient = "allowSaslFailedClients=true"
)

func onDigestMD5(t *testing.T, lease time.Duration, lines ...string) zooCluster {
	server := testenv.NewZooKeeper(t, lines...)
	server.UseDigestMD5(t, password, "a", "b", "c", "é", "ж")
	server.Start(t)
	server.Await(t)
	return onServer(t, server, lease)
}

func onKerberos(t *testing.T, kdc *testenv.KDC, lease time.Duration, lines ...string) zooCluster {
	server := testenv.NewZooKeeper(t, lines...)
	server.UseKerberos(t, kdc)
	server.Start(t)
	server.Await(t)
	z := onServer(t, server, lease)
	z.Env = []string{"KRB5_CONFIG=" + kdc.Config, "KRB5CCNAME=" + filepath.Join(t.TempDir(), "none")}
	return z
}

func asUser(t *testing.T, user string) []string {
	return []string{"--sasl=digest-md5", "--auth-file=" + writeFile(t, user+":"+password)}
}

func withKeytab(path string) []string { return []string{"--sasl=kerberos", "--keytab=" + path} }

// join is a member's whole life, with a command that ends at once.
func (z zooCluster) join(flags ...string) *testenv.Process {
	return z.Baton(slices.Concat([]string{"run", "--group", cluster.Group}, flags, []string{"true"})...)
}

func assertAdmitted(t *testing.T, p *testenv.Process) {
	t.Helper()
	if p.ExitCode() != 0 {
		t.Fatalf("the exit code is %d:\n%s", p.ExitCode(), p.Stderr())
	}
}

func assertDenied(t *testing.T, p *testenv.Process, wants ...string) {
	t.Helper()
	if p.ExitCode() == 0 {
		t.Errorf("it succeeded, and should have said %q", wants)
	}
	assertContains(t, p.Stderr(), wants...)
	assertNoSecret(t, "the error", p.Stderr())
}

func noticePassword(relay *testenv.Relay) *atomic.Bool {
	sent := new(atomic.Bool)
	relay.Observe(func(request []byte) {
		if bytes.Contains(request, []byte(password)) {
			sent.Store(true)
		}
	})
	return sent
}

// failOver takes a and b, which have an identity each, through a reconnect, a session's expiry and a crash.
// outlive runs once both have joined.
func failOver(t *testing.T, z zooCluster, a, b []string, outlive func()) {
	relay, through := z.relayed(t)
	leaked := noticePassword(relay)
	z.Join("a", append(a, through)...)
	first := z.AwaitWhole(testenv.Term{})
	z.Join("b", b...)
	outlive()

	relay.Reset()
	z.AssertLasts(first, 1)

	relay.BlackHole()
	second := z.AwaitWhole(first)
	assertEqual(t, "the successor", second.ID, "b")
	z.Members["a"].AwaitLog("session has expired")
	z.AwaitMembers("b")
	relay.Heal()
	z.AwaitMembers("a", "b")

	// Only b's guard, with a login of its own, can release the term.
	z.Members["b"].Signal(syscall.SIGKILL)
	third := z.AwaitWhole(second)
	assertEqual(t, "the next successor", third.ID, "a")
	z.Members["b"].AwaitLog("released=true")
	assertEqual(t, "whether the password was sent", leaked.Load(), false)
}

func TestInteropFailoverWithDigestMD5(t *testing.T) {
	t.Parallel()
	z := onDigestMD5(t, sturdy, requireSASL)
	assertContains(t, z.Baton("doctor").Stderr(), "demands DIGEST-MD5 (--sasl digest-md5)")
	assertDenied(t, z.join(), "demands an authentication scheme", "--sasl")
	z.Env = []string{"BATON_SASL=DIGEST-MD5", "BATON_AUTH=c:" + password, "BATON_ACL=sasl:a, sasl:b sasl:c"}
	failOver(t, z, asUser(t, "a"), asUser(t, "b"), func() {})

	// The digest scheme does send it, which shows that the relay would notice.
	relay, through := z.relayed(t)
	sent := noticePassword(relay)
	withSASL := z.Env
	z.Env = []string{"BATON_AUTH=c:" + password}
	z.join(through).ExitCode()
	z.Env = withSASL
	assertEqual(t, "whether the digest scheme sent the password", sent.Load(), true)

	assertAdmitted(t, z.Baton("doctor"))
	assertDenied(t, z.join("--auth-file="+writeFile(t, "a:hunter3")), "refused the password of a")
	assertDenied(t, z.join("--auth-file="+writeFile(t, "d:hunter4")), "has no such user")
	kdc := testenv.StartKDC(t, realm)
	kdc.Keytab("zookeeper/127.0.0.1")
	z.Env = []string{"KRB5_CONFIG=" + kdc.Config}
	assertDenied(t, z.join(withKeytab(kdc.Keytab("a"))...), "try --sasl digest-md5")
}

func TestInteropFailoverWithKerberos(t *testing.T) {
	t.Parallel()
	// The server takes a ticket for so long after its end.
	const life, skew = 6 * time.Second, 5 * time.Second
	kdc := testenv.StartKDC(t, realm, "clockskew = 5")
	z := onKerberos(t, kdc, sturdy, requireSASL)
	assertContains(t, z.Baton("doctor").Stderr(), "demands Kerberos (--sasl kerberos)")
	assertDenied(t, z.join(asUser(t, "a")...), "use --sasl kerberos")
	// The operator's commands use the ticket cache.
	cache := filepath.Join(t.TempDir(), "cache")
	kdc.Kinit(cache, kdc.Keytab("operator"), "operator")
	z.Env = append(z.Env, "KRB5CCNAME=FILE:"+cache, "BATON_SASL=kerberos",
		"BATON_ACL=sasl:billing/a@"+realm+",sasl:billing/b@"+realm+",sasl:operator@"+realm)
	a := withKeytab(kdc.Keytab("billing/a", "-maxlife", life.String(), "+requires_preauth"))
	b := withKeytab(kdc.Keytab("billing/b", "-maxlife", life.String()))
	failOver(t, z, a, b, func() {
		expired := time.Now().Add(life + skew + time.Second)
		testenv.Wait(t, "the first tickets to expire", func() bool { return time.Now().After(expired) })
		if issued := kdc.Issued("billing/a", "zookeeper/"); issued < 2 {
			t.Fatalf("a has got %d tickets before it needs one", issued)
		}
	})
}

func TestInteropKerberosOnAnEnsembleThatKnowsItselfByOtherNames(t *testing.T) {
	t.Parallel()
	kdc := testenv.StartKDC(t, realm)
	var servers []*testenv.ZooKeeper
	var lines, addresses []string
	for id := 1; id <= 3; id++ {
		server := testenv.NewZooKeeper(t, requireSASL)
		server.SetID(t, id)
		server.UseKerberos(t, kdc)
		servers, addresses = append(servers, server), append(addresses, server.Address)
		lines = append(lines, fmt.Sprintf("server.%d=%s:%s;localhost:%s", id, testenv.FreeAddress(t), testenv.Port(testenv.FreeAddress(t)), testenv.Port(server.Address)))
	}
	for _, server := range servers {
		server.Configure(t, lines...)
		server.Start(t)
	}
	for _, server := range servers {
		server.Await(t)
	}
	z := onServer(t, servers[0], 10*time.Second)
	z.Store, z.Env = z.url(addresses...), []string{"KRB5_CONFIG=" + kdc.Config, "BATON_SASL=kerberos", "BATON_KEYTAB=" + kdc.Keytab("billing")}
	member := z.Join("a", "--follow-config")
	term := z.AwaitWhole(testenv.Term{})
	member.AwaitLog("cannot get a Kerberos ticket")
	assertContains(t, member.Stderr(), "zookeeper/localhost")
	// One of them has the member's connection.
	for _, server := range servers {
		server.Kill()
		server.Start(t)
		server.Await(t)
	}
	z.AssertLasts(term, 1)
}

func TestInteropKerberosMistakesAndOutages(t *testing.T) {
	t.Parallel()
	kdc := testenv.StartKDC(t, realm)
	z := onKerberos(t, kdc, sturdy, "kerberos.removeHostFromPrincipal=true", "kerberos.removeRealmFromPrincipal=true",
		"security.auth_to_local=RULE:[1:$1](nn)s/nn/hdfs/ DEFAULT")
	assertContains(t, z.Baton("doctor").Stdout(), "offers Kerberos")
	a, b := withKeytab(kdc.Keytab("billing/a", "+requires_preauth")), withKeytab(kdc.Keytab("billing/b"))

	// The server knows both as billing, so they need no --acl. A reconnect needs no KDC.
	relay, through := z.relayed(t)
	z.Join("a", append(a, through)...)
	first := z.AwaitWhole(testenv.Term{})
	z.Join("b", b...)
	acl, _, _ := z.server.Admin(t).GetACL(z.node("lease"))
	assertEqual(t, "the entries that a stranger sees", len(acl), 0)
	kdc.Kill()
	relay.Reset()
	z.AssertLasts(first, 1)
	late := z.Launch("c", z.MemberCommand("c", z.Actor(), b...))
	late.AwaitLog("no KDC of the realm " + realm + " answers")
	kdc.Start()
	late.AwaitLog("joined")

	for _, option := range []string{"+requires_preauth", "-requires_preauth"} {
		old := withKeytab(kdc.Keytab("changed", option))
		kdc.Admin("cpw", "-randkey", "changed")
		assertDenied(t, z.join(old...), "key for changed@"+realm+" is wrong")
		kdc.Admin("delprinc", "changed")
		assertDenied(t, z.join(old...), "does not know the principal changed@"+realm)
	}
	assertDenied(t, z.join(append(a, "--server-principal=zk")...), "does not know the server's principal zk/127.0.0.1@"+realm)
	kdc.Keytab("other/host")
	assertDenied(t, z.join(append(a, "--server-principal=other/host")...), "has not taken the ticket for other/host@"+realm)
	assertDenied(t, z.join(append(a, "--acl=sasl:billing/a@"+realm)...), "would lock this client out", "add sasl:billing\n")
	mapped := append(withKeytab(kdc.Keytab("nn")), "--store=zk://"+z.server.Address+"/mapped")
	assertDenied(t, z.join(mapped...), "give that name with --acl")
	assertAdmitted(t, z.join(append(mapped, "--acl=sasl:hdfs")...))
	cache := filepath.Join(t.TempDir(), "cache")
	kdc.Kinit(cache, kdc.Keytab("operator"), "operator")
	z.Env = append(z.Env, "KRB5CCNAME="+cache)
	kdc.Skew("+1h")
	for _, flags := range [][]string{a, b, {"--sasl=kerberos"}} {
		assertDenied(t, z.join(flags...), "this host's clock is", "behind the KDC's")
	}
}

func TestInteropALenientServerGivesNoSilentSession(t *testing.T) {
	t.Parallel()
	z := onDigestMD5(t, endless, lenient)
	assertContains(t, z.Baton("doctor").Stdout(), "offers DIGEST-MD5")
	// One is hashed as Latin-1, and the other as UTF-8.
	for _, user := range []string{"é", "ж"} {
		assertAdmitted(t, z.join(append(asUser(t, user), "--store=zk://"+z.server.Address+"/"+user)...))
	}
	assertDenied(t, z.join("--sasl=digest-md5", "--auth-file="+writeFile(t, "a:hunter3")), "refused the password of a")
	kdc := testenv.StartKDC(t, realm)
	kdc.Keytab("zookeeper/127.0.0.1")
	keytab := withKeytab(kdc.Keytab("a"))
	z.Env = []string{"KRB5_CONFIG=" + kdc.Config}
	assertDenied(t, z.join(keytab...), "try --sasl digest-md5")

	plain := onZooKeeper(t, endless)
	plain.Env = z.Env
	assertDenied(t, plain.join(asUser(t, "a")...), "does not offer DIGEST-MD5")
	assertDenied(t, plain.join(keytab...), "check that it uses Kerberos")
	assertDenied(t, plain.join("--acl=x509:CN=a"), "has an authProvider for its scheme")
	if report := plain.Baton("doctor").Stdout(); strings.Contains(report, "--sasl") || strings.Contains(report, "demands") {
		t.Errorf("a server without SASL is reported as:\n%s", report)
	}
}

func TestInteropAnOperatorAdmitsMoreIdentities(t *testing.T) {
	t.Parallel()
	z := onDigestMD5(t, endless, "enforce.auth.enabled=true", "enforce.auth.schemes=digest,sasl")
	assertContains(t, z.Baton("doctor").Stdout(), "demands DIGEST-MD5 (--sasl digest-md5) or digest credentials")
	a, b, both := asUser(t, "a"), asUser(t, "b"), "--config="+writeFile(t, "acl: [sasl:a, sasl:b]\n")
	assertAdmitted(t, z.join(a...))
	assertDenied(t, z.join(append(b, both)...), "permission denied for b", "an --acl that names every member")

	z.Join("a", append(a, both)...).AwaitLog("gave the group's nodes the identities of --acl")
	first := z.AwaitWhole(testenv.Term{})
	assertDenied(t, z.join(b...), `would lock out ["sasl:a"]`)
	assertDenied(t, z.join(append(b, "--acl=sasl:a")...), "would lock this client out", "add sasl:b")
	assertDenied(t, z.join(append(asUser(t, "c"), both)...), "permission denied for c")
	z.Join("b", append(b, both)...)
	z.Members["a"].Signal(syscall.SIGKILL)
	assertEqual(t, "the successor", z.AwaitWhole(first).ID, "b")
	z.Join("narrow", append(a, "--acl=sasl:a")...).AwaitLog("give every member the same --acl")

	// b can use the parents that a has made, for tasks and for the toolkit's recipes.
	run := func(flags []string, words ...string) []string {
		return slices.Concat(words[:2], flags, []string{both}, words[2:])
	}
	worker := cluster.Command(z.Binary, run(b, "task", "worker", "--store", z.Store, "--group=jobs", "--", "cat")...)
	z.Launch("worker", worker)
	submitted := z.Baton(run(a, "task", "submit", "--group=jobs", "--wait", "hello")...)
	assertAdmitted(t, submitted)
	assertContains(t, z.Baton(run(a, "task", "result", "--group=jobs", strings.TrimSpace(submitted.Stdout()))...).Stdout(), "hello")
	holder := z.Launch("holder", cluster.Command(z.Binary, run(b, "zk", "lock", "--store", z.Store, "--session-timeout=40s", "/lock", "--", "sh", "-c", "echo held; sleep 600")...))
	awaitOutput(t, holder, "held")
	holder.Signal(syscall.SIGKILL)
	holder.AwaitLog("released=true")
	assertAdmitted(t, z.Baton(run(a, "zk", "lock", "/lock", "--", "true")...))

	// A client without the list is stopped at a shared path, even if its first node was elsewhere.
	open := func(user string, options ...zookeeper.Option) *zookeeper.Client {
		client, err := zookeeper.Open(z.server.Address, append(options, zookeeper.WithCredentials(user, password), zookeeper.WithSASL(zookeeper.SASL{Mechanism: "digest-md5"}))...)
		testenv.Must(t, err)
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
	ctx, narrow := testenv.Context(t), open("b")
	_, err := narrow.Create(ctx, "/elsewhere", nil, zookeeper.CreateOptions{})
	testenv.Must(t, err)
	if _, err := narrow.Mutex(z.chroot).Lock(ctx); !errors.Is(err, zookeeper.ErrDenied) || !strings.Contains(err.Error(), "would lock out") {
		t.Errorf("a lock at a shared path gave %v", err)
	}

	// Services that know nothing of each other can share a registry.
	for _, user := range []string{"a", "c"} {
		_, err := open(user, zookeeper.WithACL("world:anyone")).Discovery("/services").Register(ctx, zookeeper.Instance{Name: user, Address: user})
		testenv.Must(t, err)
		found, err := narrow.Discovery("/services").Instances(ctx, user)
		testenv.Must(t, err)
		assertEqual(t, "the number of instances", len(found), 1)
	}
}

func TestInteropMembersWithACertificateEach(t *testing.T) {
	t.Parallel()
	authority, secure := testenv.NewAuthority(t), testenv.FreeAddress(t)
	server := testenv.NewZooKeeper(t, append(tlsSettings(t, authority, secure, "need"), "enforce.auth.enabled=true", "enforce.auth.schemes=x509",
		"authProvider.2=org.apache.zookeeper.server.auth.X509AuthenticationProvider")...)
	server.UseDigestMD5(t, password, "a")
	server.Start(t)
	server.Await(t)
	z := onServer(t, server, endless)
	assertContains(t, z.Baton("doctor").Stderr(), "demands a client certificate")
	z.Store = z.url(secure)
	as := func(name string, flags ...string) []string {
		file := authority.Issue(t, name)
		return append(flags, "--tls-ca="+authority.File, "--tls-cert="+file, "--tls-key="+file)
	}
	const both = "--acl=x509:CN=a, x509:CN = b"
	assertDenied(t, z.join(as("c", both)...), "would lock this client out")
	assertAdmitted(t, z.join(as("a", both)...))
	assertAdmitted(t, z.join(as("b", both)...))
	assertDenied(t, z.join(as("c")...), "permission denied")

	// SASL's own ACL does not admit the certificate that came with it.
	z.Store += "-sasl"
	assertAdmitted(t, z.join(as("a", asUser(t, "a")...)...))
	assertDenied(t, z.join(as("a")...), "permission denied")
}
