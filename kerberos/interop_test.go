//go:build linux && interop

package kerberos

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk/sasl"
	"github.com/baton-ha/baton/zookeeper"
)

// These tests set the process's variables, so they cannot run in parallel.

const realm = "BATON.TEST"

func held(m *mechanism, server string) (ticket, error) {
	s := m.service(server)
	m.mu.Lock()
	defer m.mu.Unlock()
	return s.ticket, s.failure
}

func TestInteropTheCacheIsRenewedAndReadAgainForEveryServer(t *testing.T) {
	kdc, cache := testenv.StartKDC(t, realm), filepath.Join(t.TempDir(), "cache")
	t.Setenv("KRB5_CONFIG", kdc.Config)
	t.Setenv("KRB5CCNAME", cache)
	a, b := kdc.Keytab("a"), kdc.Keytab("b")
	kdc.Keytab("zookeeper/one")
	kdc.Keytab("zookeeper/two")
	kdc.Kinit(cache, a, "a", "-l", "4s", "-r", "7s")
	firstEnd := time.Now().Add(4 * time.Second)
	m := start(t, storeurl.SASL{}, "ONE:2181", "two.:2181")
	await := func(what string, done func(ticket, error) bool) {
		t.Helper()
		testenv.Wait(t, what, func() bool { return done(held(m, "one:2181")) && done(held(m, "two:2181")) })
	}
	failsWith := func(text string) func(ticket, error) bool {
		return func(_ ticket, err error) bool {
			_, _ = m.await(testenv.Context(t), m.service("one:2181"))
			_, _ = m.await(testenv.Context(t), m.service("two:2181"))
			return err != nil && strings.Contains(err.Error(), text)
		}
	}
	await("tickets that outlast the cache's", func(t ticket, _ error) bool { return t.end.After(firstEnd.Add(time.Second)) })
	await("the end of the renewals", failsWith("has expired"))
	kdc.Kinit(cache, b, "b")
	await("the refusal of another principal", failsWith("is for b@"+realm+", not a@"+realm))
	kdc.Kinit(cache, a, "a")
	await("new tickets", func(t ticket, _ error) bool { return time.Until(t.end) > time.Minute })
}

// logLines is a log that a test reads line by line.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestInteropTheWarningOfATicketsEndComesWhileTheKDCStillGrantsTickets(t *testing.T) {
	kdc, cache := testenv.StartKDC(t, realm), filepath.Join(t.TempDir(), "cache")
	t.Setenv("KRB5_CONFIG", kdc.Config)
	t.Setenv("KRB5CCNAME", cache)
	kdc.Keytab("zookeeper/one")
	kdc.Kinit(cache, kdc.Keytab("a", "-allow_renewable"), "a", "-l", "8s")
	log := make(logLines, 100)
	m := newMechanism(sasl.Config{Logger: slog.New(slog.NewTextHandler(log, nil)), Servers: func() []string { return []string{"one:2181"} }}).(*mechanism)
	m.start.Do(func() { m.running.Go(m.keepTickets) })
	t.Cleanup(m.Close)
	if line := testenv.Receive(t, "a warning", log); !strings.Contains(line, "the end of its life") {
		t.Errorf("the first warning is %s", line)
	}
}

// relayUDP passes datagrams on to a KDC that serves only TCP.
func relayUDP(t *testing.T, kdc string) string {
	// The port for TCP is kept too, so that the client's first try meets nobody else.
	stream, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = stream.Close() })
	relay, err := net.ListenPacket("udp", stream.Addr().String())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = relay.Close() })
	go func() {
		for request := make([]byte, 64<<10); ; {
			n, from, err := relay.ReadFrom(request)
			if err != nil {
				return
			}
			if reply, err := exchange(context.Background(), "tcp", kdc, request[:n]); err == nil {
				_, _ = relay.WriteTo(reply, from)
			}
		}
	}()
	return relay.LocalAddr().String()
}

func TestInteropEveryCipherAndAClientOfAnotherRealm(t *testing.T) {
	home, users := testenv.StartKDC(t, realm), testenv.StartKDC(t, "USERS.TEST")
	server := testenv.NewZooKeeper(t, "sessionRequireClientSASLAuth=true")
	names := []string{"aes256-cts-hmac-sha1-96", "aes128-cts-hmac-sha1-96", "aes256-cts-hmac-sha384-192", "aes128-cts-hmac-sha256-128"}
	server.UseKerberos(t, home)
	server.Start(t)
	// The first KDC is down, and the second realm's answers only over UDP.
	t.Setenv("KRB5_CONFIG", write(t, "", "[realms]\n"+realm+" = {\nkdc = "+testenv.FreeAddress(t)+"\nkdc = "+home.Address+
		"\n}\nUSERS.TEST = {\nkdc = "+relayUDP(t, users.Address)+"\n}\n[domain_realm]\n127.0.0.1 = "+realm))
	server.Await(t)
	create := func(keytab string) (string, error) {
		client, err := zookeeper.Open(server.Address+testenv.Chroot()[len("/test"):], zookeeper.WithSASL(zookeeper.SASL{Mechanism: "kerberos", Keytab: keytab}))
		testenv.Must(t, err)
		defer client.Close()
		if _, err := client.Create(testenv.Context(t), "/node", nil, zookeeper.CreateOptions{Parents: true}); err != nil {
			return "", err
		}
		acl, _, err := client.ACL(testenv.Context(t), "/node")
		if testenv.Must(t, err); len(acl) != 1 {
			t.Fatalf("the ACL is %v", acl)
		}
		return acl[0].Scheme + ":" + acl[0].ID, nil
	}
	for _, cipher := range names {
		home.Admin("setstr", "zookeeper/127.0.0.1", "session_enctypes", cipher)
		if identity, err := create(home.Keytab(cipher+"/host", "+requires_preauth", "-e", cipher+":normal")); identity != "sasl:"+cipher+"/host@"+realm {
			t.Errorf("%s gave %q and %v", cipher, identity, err)
		}
	}

	guest := users.Keytab("guest")
	for _, kdc := range []*testenv.KDC{home, users} {
		kdc.Admin("addprinc", "-pw", "trust", "krbtgt/"+realm+"@USERS.TEST")
	}
	if identity, err := create(guest); identity != "sasl:guest@USERS.TEST" {
		t.Errorf("the guest is %q, with %v", identity, err)
	}
}
