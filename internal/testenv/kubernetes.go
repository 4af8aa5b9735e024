//go:build linux

package testenv

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Kubernetes is an API server with RBAC, over an etcd of its own. It has no kubelet and no controllers.
type Kubernetes struct {
	Address string
	// CA is the PEM file of the authority that signed the server's certificate. Authority can issue clients' too.
	CA        string
	Authority *Authority
	// AdminToken may do anything, and is exempt from the server's flow control and from the audit log.
	// MemberToken may do anything too, but is otherwise an ordinary user's.
	AdminToken, MemberToken string
	Etcd                    *Etcd
	// Process is that of the last start.
	Process *Process

	t      testing.TB
	folder string
	flags  []string
	client *http.Client
}

const auditPolicy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
	"rules": [{"level": "None", "userGroups": ["system:masters"]}, {"level": "Metadata"}]}`

// StartKubernetes starts an API server for one test.
func StartKubernetes(t testing.TB, flags ...string) *Kubernetes {
	t.Helper()
	NeedServer(t)
	authority := NewAuthority(t)
	k := &Kubernetes{
		Address: FreeAddress(t), CA: authority.File, Authority: authority, AdminToken: rand.Text(), MemberToken: rand.Text(),
		Etcd: StartEtcd(t), t: t, folder: t.TempDir(),
	}
	signingKey, err := x509.MarshalECPrivateKey(newKey(t))
	Must(t, err)
	signing, serving := writePEM(t, &pem.Block{Type: "EC PRIVATE KEY", Bytes: signingKey}), authority.Issue(t, "kube-apiserver")
	k.flags = append([]string{
		"--etcd-servers=http://" + k.Etcd.Address,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + Port(k.Address),
		"--tls-cert-file=" + serving, "--tls-private-key-file=" + serving, "--client-ca-file=" + k.CA,
		"--token-auth-file=" + k.write("tokens", fmt.Sprintf("%s,admin,1,system:masters\n%s,member,2\n", k.AdminToken, k.MemberToken)),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://" + k.Address, "--service-account-key-file=" + signing, "--service-account-signing-key-file=" + signing,
		"--audit-policy-file=" + k.write("audit-policy", auditPolicy), "--audit-log-path=" + k.auditLog(), "--audit-log-maxsize=10000",
		// The server would refuse to publish a loopback address as its own Service's.
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
	}, flags...)

	certificates := x509.NewCertPool()
	certificates.AddCert(authority.certificate)
	k.client = &http.Client{Timeout: waitTimeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: certificates}, DisableKeepAlives: true}}
	k.Start()
	k.Must("POST", rbacPath+"/clusterrolebindings", Object{
		"metadata": Object{"name": "member"},
		"roleRef":  Object{"kind": "ClusterRole", "name": "cluster-admin"},
		"subjects": []Object{{"kind": "User", "name": "member"}},
	}, nil)
	Wait(t, "the member's rights", func() bool { return k.Allows("member", "default", "get", "", "pods") })
	return k
}

// SharedKubernetes returns a server that the tests of a package share, and must not stop.
func SharedKubernetes(t testing.TB) *Kubernetes {
	t.Helper()
	server := *share(t, "kubernetes", func(t testing.TB) *Kubernetes { return StartKubernetes(t) })
	server.t = t
	return &server
}

// apiServer also looks where scripts/need-kubernetes installs it.
func apiServer(t testing.TB) string {
	t.Helper()
	program, err := exec.LookPath("kube-apiserver")
	if cache, _ := os.UserCacheDir(); err != nil {
		program, err = exec.LookPath(filepath.Join(cache, "baton/kubernetes/bin/kube-apiserver"))
	}
	if err != nil {
		t.Fatal("kube-apiserver is missing; run scripts/need-kubernetes")
	}
	return program
}

// Start starts an API server that has been killed, and waits until it is ready.
func (k *Kubernetes) Start() {
	k.t.Helper()
	k.Process = Start(k.t, exec.Command(apiServer(k.t), k.flags...))
	Wait(k.t, "the API server", func() bool {
		if k.Process.Exited() {
			k.t.Fatalf("kube-apiserver has exited:\n%s", k.Process.Stderr())
		}
		status, _, _ := k.try("GET", "/readyz", nil)
		return status == http.StatusOK
	})
}

// Kill kills the API server, and leaves its etcd running.
func (k *Kubernetes) Kill() { k.Process.Kill() }

// Snapshot saves the server's etcd, and returns the file.
func (k *Kubernetes) Snapshot() string {
	k.t.Helper()
	return k.Etcd.Snapshot()
}

// Restore stops the API server, puts a snapshot in the place of its etcd's data, and starts both again.
func (k *Kubernetes) Restore(snapshot string) {
	k.t.Helper()
	k.Kill()
	k.Etcd.Restore(snapshot)
	k.Etcd.Start()
	k.Start()
}

func (k *Kubernetes) write(name, text string) string {
	k.t.Helper()
	path := filepath.Join(k.folder, name)
	Must(k.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// forgetClusters keeps the tests, and all that they start, from finding a cluster of the developer's.
func forgetClusters() {
	_ = os.Setenv("KUBECONFIG", os.DevNull)
	for _, name := range []string{"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER"} {
		_ = os.Unsetenv(name)
	}
}

// LeaderElection builds the program in the folder leaderelection, which is a candidate of client-go's election.
func LeaderElection(t testing.TB) string {
	t.Helper()
	return Product(t, "leaderelection", func(path string) *exec.Cmd {
		build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-o", path, ".")
		build.Dir, build.Env = Source("internal/testenv/leaderelection"), append(os.Environ(), "CGO_ENABLED=0")
		return build
	})
}
