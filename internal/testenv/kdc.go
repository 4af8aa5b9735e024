//go:build linux

package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// KDC is MIT's, from Debian's package, with a realm of its own. It serves only TCP, since FreeAddress keeps the UDP port.
type KDC struct {
	Realm, Address string
	// Config is a krb5.conf for its clients.
	Config string

	t       testing.TB
	folder  string
	process *Process
	// serversKeytab is shared by an ensemble, whose servers all have one address.
	serversKeytab string
}

// StartKDC takes further lines for [libdefaults].
func StartKDC(t testing.TB, realm string, defaults ...string) *KDC {
	t.Helper()
	NeedServer(t)
	k := &KDC{Realm: realm, Address: FreeAddress(t), t: t, folder: t.TempDir()}
	k.Config = k.write("krb5.conf", fmt.Sprintf(`[libdefaults]
default_realm = %s
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
%s
[realms]
%[1]s = {
kdc = %[3]s
}
`, realm, strings.Join(defaults, "\n"), k.Address))
	k.write("kdc.conf", fmt.Sprintf(`[kdcdefaults]
kdc_listen = ""
kdc_tcp_listen = %s
[realms]
%s = {
database_name = %s/principals
key_stash_file = %[3]s/stash
max_renewable_life = 1h
}
[logging]
kdc = STDERR
`, k.Address, realm, k.folder))
	output(t, k.command("/usr/sbin/kdb5_util", "create", "-s", "-P", "master"))
	k.Start()
	t.Cleanup(k.Kill)
	return k
}

func (k *KDC) write(name, text string) string {
	path := filepath.Join(k.folder, name)
	Must(k.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (k *KDC) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.Config, "KRB5_KDC_PROFILE="+filepath.Join(k.folder, "kdc.conf"))
	return cmd
}

// Start starts the KDC with further variables, and waits until it serves.
func (k *KDC) Start(env ...string) {
	k.t.Helper()
	cmd := k.command("/usr/sbin/krb5kdc", "-n")
	cmd.Env = append(cmd.Env, env...)
	k.process = start(k.t, cmd, k.folder)
	Wait(k.t, "the KDC", func() bool {
		if k.process.Exited() {
			k.t.Fatalf("the KDC has exited:\n%s", k.process.Stderr())
		}
		conn, err := net.Dial("tcp", k.Address)
		return err == nil && conn.Close() == nil
	})
}

// Skew restarts the KDC with its own clock off by an offset such as +1h.
func (k *KDC) Skew(offset string) {
	k.t.Helper()
	libraries, _ := filepath.Glob("/usr/lib/*/faketime/libfaketime.so.1")
	if len(libraries) == 0 {
		k.t.Fatal("libfaketime is missing; make interop installs it")
	}
	k.Kill()
	k.Start("LD_PRELOAD="+libraries[0], "FAKETIME="+offset)
}

// Kill ends the KDC.
func (k *KDC) Kill() { k.process.Kill() }

// Issued counts the tickets that a client has been given for a server.
func (k *KDC) Issued(client, server string) (count int) {
	for line := range strings.Lines(k.process.Stderr()) {
		if strings.Contains(line, "ISSUE:") && strings.Contains(line, client+"@"+k.Realm+" for "+server) {
			count++
		}
	}
	return count
}

// Admin runs one command of kadmin.
func (k *KDC) Admin(words ...string) {
	k.t.Helper()
	output(k.t, k.command("/usr/sbin/kadmin.local", words...))
}

// Keytab makes a principal, with options of kadmin's addprinc, and returns the file of its keys.
func (k *KDC) Keytab(principal string, options ...string) string {
	k.t.Helper()
	path := filepath.Join(k.t.TempDir(), "keytab")
	k.Admin(append(append([]string{"addprinc", "-randkey"}, options...), principal)...)
	k.Admin("ktadd", "-norandkey", "-k", path, principal)
	return path
}

// Kinit fills a ticket cache.
func (k *KDC) Kinit(cache, keytab, principal string, options ...string) {
	k.t.Helper()
	output(k.t, k.command("kinit", append(options, "-c", "FILE:"+cache, "-k", "-t", keytab, principal)...))
}

// UseKerberos has the server log in as zookeeper/127.0.0.1, from its next Start.
func (z *ZooKeeper) UseKerberos(t testing.TB, k *KDC, options ...string) {
	t.Helper()
	const name = "zookeeper/127.0.0.1"
	if k.serversKeytab == "" {
		k.serversKeytab = k.Keytab(name, options...)
	}
	z.JavaFlags = append(z.JavaFlags, "-Djava.security.krb5.conf="+k.Config)
	z.useSASL(t, fmt.Sprintf(`com.sun.security.auth.module.Krb5LoginModule required
		useKeyTab=true storeKey=true isInitiator=false keyTab=%q principal="%s@%s"`, k.serversKeytab, name, k.Realm))
}

// UseDigestMD5 gives the server users who have one password, from its next Start.
func (z *ZooKeeper) UseDigestMD5(t testing.TB, password string, users ...string) {
	t.Helper()
	module := "org.apache.zookeeper.server.auth.DigestLoginModule required"
	for _, user := range users {
		module += fmt.Sprintf(" user_%s=%q", user, password)
	}
	z.useSASL(t, module)
}

func (z *ZooKeeper) useSASL(t testing.TB, module string) {
	t.Helper()
	path := filepath.Join(z.folder, "jaas.conf")
	Must(t, os.WriteFile(path, []byte("Server {\n"+module+";\n};\n"), 0o600))
	z.JavaFlags = append(z.JavaFlags, "-Djava.security.auth.login.config="+path)
	z.Configure(t, "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider")
}
