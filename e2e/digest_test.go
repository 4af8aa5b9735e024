//go:build linux

package e2e

import (
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
	"github.com/baton-ha/baton/internal/zk/proto"
)

func TestCredentialsWorkWithAnotherDigestAndAdmitNoCertificate(t *testing.T) {
	t.Parallel()
	// baton does not know MD5, and leaves that ACL to the server.
	for algorithm, certificateAlone := range map[string]int{"SHA3-256": 1, "MD5": 0} {
		t.Run(algorithm, func(t *testing.T) {
			authority, secure := testenv.NewAuthority(t), testenv.FreeAddress(t)
			server := testenv.StartZooKeeper(t, append(tlsSettings(t, authority, secure, "need"), "DigestAuthenticationProvider.digestAlg="+algorithm)...)
			z, client, auth := onServer(t, server, endless), authority.Issue(t, "client"), "--auth-file="+writeFile(t, "billing:"+password)
			z.Store, z.Env = z.url(secure), []string{"BATON_TLS_CA=" + authority.File, "BATON_TLS_CERT=" + client, "BATON_TLS_KEY=" + client}
			run := func(group string, flags ...string) int {
				return z.Baton(append(append([]string{"run", "--group", group}, flags...), "true")...).ExitCode()
			}
			assertEqual(t, "the exit code with a certificate alone", run("open"), 0)
			stranger := server.Admin(t)
			_, _, err := stranger.Get(z.chroot + "/baton/open/lease")
			testenv.Must(t, err)

			for range 2 {
				assertEqual(t, "the exit code with credentials", run(cluster.Group, auth), 0)
			}
			_, _, err = stranger.Get(z.node("lease"))
			assertEqual(t, "a stranger's read", err, error(proto.NoAuth))
			assertEqual(t, "the exit code with their certificate alone", run(cluster.Group), certificateAlone)
			z.Store, z.Env = z.url(server.Address), nil
			assertEqual(t, "the exit code with the credentials alone", run(cluster.Group, auth), 0)
		})
	}
}
