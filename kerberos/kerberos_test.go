//go:build linux

package kerberos

import (
	"context"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"go.uber.org/goleak"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk/sasl"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func write(t *testing.T, path, text string) string {
	t.Helper()
	if path == "" {
		path = filepath.Join(t.TempDir(), "file")
	}
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func keytabOf(t *testing.T, names ...string) string {
	keys := keytab.New()
	for _, name := range names {
		testenv.Must(t, keys.AddEntry(name, "R", "secret", time.Now(), 1, etypeID.AES128_CTS_HMAC_SHA1_96))
	}
	data, err := keys.Marshal()
	testenv.Must(t, err)
	return string(data)
}

func start(t *testing.T, settings storeurl.SASL, servers ...string) *mechanism {
	m := newMechanism(sasl.Config{SASL: settings, Logger: slog.New(slog.DiscardHandler), Servers: func() []string { return servers }}).(*mechanism)
	m.start.Do(func() { m.running.Go(m.keepTickets) })
	t.Cleanup(m.Close)
	return m
}

func assertError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v, want %q", err, want)
	}
}

func TestOnlyProgramsThatImportThisPackageCarryItsLibrary(t *testing.T) {
	links := func(packages ...string) bool {
		list := exec.Command("go", append([]string{"list", "-deps"}, packages...)...)
		list.Dir = ".."
		out, err := list.Output()
		testenv.Must(t, err)
		return strings.Contains(string(out), "jcmturner")
	}
	if links(".", "./batonhttp", "./batontest", "./cron", "./tasks", "./zookeeper", "./stores/...", "./fence/...") || !links("./cmd/baton") {
		t.Error("the library has gokrb5, or the binary lacks it")
	}
}

func TestKrb5ConfAsSitesWriteIt(t *testing.T) {
	folder := t.TempDir()
	write(t, filepath.Join(folder, "site.conf"), "[realms]\nR =\n{\nkdc = [::1]\n}\n[domain_realm]\n.b.test = OTHER\nexact.b.test = R\n")
	write(t, filepath.Join(folder, "site.conf.rpmsave"), "[realms]\nR = {\nkdc = stale\n}\n")
	main := write(t, "", "\ufeff"+strings.ReplaceAll(`# A comment
includedir `+folder+`

[libdefaults]
	dns_canonicalize_hostname = fallback
	dns_lookup_kdc = No
	default_ccache_name = KEYRING:persistent:%{uid}
[realms]
	R = {
		auth_to_local_names = {
			kdc = nobody
		}
		auth_to_local = RULE:[2:$1](a{1}=b)s/^.*$/c/
		kdc = tcp/127.0.0.1:750 # The old one
		kdc = https://proxy.test/KdcProxy
	}
`, "\n", "\r\n"))
	t.Setenv("KRB5_CONFIG", filepath.Join(folder, "missing")+":"+main)
	t.Setenv("KRB5CCNAME", "")
	p, err := readProfile()
	testenv.Must(t, err)
	if kdcs, err := p.kdcs(t.Context(), "R"); !slices.Equal(kdcs, []string{"[::1]:88", "127.0.0.1:750"}) {
		t.Errorf("the KDCs are %q, with %v", kdcs, err)
	}
	for host, want := range map[string]string{"a.b.test": "OTHER", "x.a.b.test": "OTHER", "exact.b.test": "R", "ab.test": ""} {
		if got := p.realmOf(host); got != want {
			t.Errorf("the realm of %s is %q", host, got)
		}
	}
	_, err = p.kdcs(t.Context(), "OTHER")
	assertError(t, err, "names no KDC for the realm OTHER")
	_, err = p.readCache("")
	assertError(t, err, "of the type KEYRING")

	write(t, main, "include "+main)
	_, err = readProfile()
	assertError(t, err, "includes itself")
	t.Setenv("KRB5_CONFIG", filepath.Join(folder, "missing"))
	_, err = readProfile()
	assertError(t, err, "read KRB5_CONFIG")
}

func TestOpenRefusesUnfitFilesWithoutQuotingThem(t *testing.T) {
	t.Setenv("KRB5_CONFIG", write(t, "", ""))
	open := func(url, keytab, principal string) error {
		client, err := baton.Open(url, baton.WithSASL(baton.SASL{Mechanism: "kerberos", Keytab: keytab, Principal: principal}))
		if err == nil {
			return client.Close()
		}
		return err
	}
	const url = "zk://127.0.0.1"
	one, two := keytabOf(t, "a/host"), write(t, "", keytabOf(t, "a/host", "b"))
	testenv.Must(t, open(url, write(t, "", one), ""))
	testenv.Must(t, open(url, two, "a/host"))
	testenv.Must(t, open(url, two, "b@R"))
	assertError(t, open(url, two, ""), `choose one of ["a/host@R" "b@R"]`)
	assertError(t, open(url, two, "c"), "has no key for c")
	assertError(t, open("local", two, "b"), "only for ZooKeeper")
	cut := write(t, "", "")
	for length := range len(one) {
		if err := open(url, write(t, cut, one[:length]), ""); err == nil || !strings.HasSuffix(err.Error(), "make one with kadmin's ktadd") {
			t.Fatalf("a keytab of %d bytes gave %q", length, err)
		}
	}
	for _, content := range []string{"", one, "\x05\x04\x00"} {
		t.Setenv("KRB5CCNAME", "FILE:"+write(t, cut, content))
		assertError(t, open(url, "", ""), "is not a ticket cache")
	}
	t.Setenv("KRB5CCNAME", cut+"-missing")
	assertError(t, open(url, "", ""), "run kinit, or give --keytab")
}

func TestASilentKDCHoldsUpNeitherAConnectionNorClose(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	kdc, err := net.Listen("tcp", testenv.FreeAddress(t))
	testenv.Must(t, err)
	defer kdc.Close()
	t.Setenv("KRB5_CONFIG", write(t, "", "[realms]\nR = {\nkdc = "+kdc.Addr().String()+"\n}"))
	m := start(t, storeurl.SASL{Keytab: write(t, "", keytabOf(t, "a"))}, "zk:2181")
	var asking net.Conn
	testenv.Await(t, "a request", func() { asking, err = kdc.Accept() })
	testenv.Must(t, err)
	defer asking.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assertError(t, m.Authenticate(ctx, "zk:2181", nil), "no KDC has answered the request for a ticket for zookeeper/zk")
	testenv.Await(t, "Close", m.Close)
}

func TestATicketThatIsLongerOnlyByTheKDCsRoundingIsWarnedOf(t *testing.T) {
	var log strings.Builder
	m := newMechanism(sasl.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}).(*mechanism)
	s, end := m.service("one:2181"), time.Now().Add(time.Hour)
	m.settle(s, ticket{end: end, kdcEnd: end}, nil)
	end = end.Add(time.Hour)
	if m.settle(s, ticket{end: end, kdcEnd: end}, nil); log.Len() > 0 {
		t.Errorf("a renewal was warned of: %s", &log)
	}
	if m.settle(s, ticket{end: end.Add(time.Second / 2), kdcEnd: end}, nil); !strings.Contains(log.String(), "the end of its life") {
		t.Errorf("the log is %q", &log)
	}
}
