//go:build linux

package testenv

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func (k *Kubernetes) kubeconfig(address, namespace, token string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: %q}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, namespace, "https://"+address, k.CA, token)
}

// Kubeconfig returns a file that leads to an address, which is the server's or a relay's.
func (k *Kubernetes) Kubeconfig(address, namespace, token string) string {
	k.t.Helper()
	return k.write("kubeconfig-"+rand.Text(), k.kubeconfig(address, namespace, token))
}

// Place returns a store in a new namespace, whose name is the place's.
func (k *Kubernetes) Place() Place {
	k.t.Helper()
	namespace := k.Namespace()
	template := k.write(namespace+"-ADDRESS", k.kubeconfig("ADDRESS", namespace, k.MemberToken))
	return Place{k.Address, namespace, "kubernetes://" + namespace + "?kubeconfig=" + template}
}

// Kubeconfig returns the file that a place on Kubernetes names in its URL for an address. Other places have none.
func (p Place) Kubeconfig(address string) string {
	_, template, ok := strings.Cut(p.form, "?kubeconfig=")
	if !ok {
		return ""
	}
	path := strings.Replace(template, "ADDRESS", address, 1)
	text, err := os.ReadFile(template)
	if err == nil {
		// A member may be reading the file.
		draft := path + rand.Text()
		if err = os.WriteFile(draft, []byte(strings.Replace(string(text), "ADDRESS", address, 1)), 0o600); err == nil {
			err = os.Rename(draft, path)
		}
	}
	if err != nil {
		panic(err)
	}
	return path
}

// Pod is what a kubelet would give a container, to reach the API server with.
type Pod struct {
	Name string
	// Address is the server's, unless the test puts a relay's in its place.
	Address string
	// Folder has the files token, namespace and ca.crt.
	Folder string
}

// Pod makes the files of a pod, but no object.
func (k *Kubernetes) Pod(namespace, name, token string) Pod {
	k.t.Helper()
	p := Pod{name, k.Address, k.t.TempDir()}
	authority, err := os.ReadFile(k.CA)
	Must(k.t, err)
	for name, text := range map[string]string{"token": token, "namespace": namespace, "ca.crt": string(authority)} {
		Must(k.t, os.WriteFile(filepath.Join(p.Folder, name), []byte(text), 0o600))
	}
	return p
}

// Command returns cmd with the pod's host name, files and variables, and with no kubeconfig. Its PID is that of cmd.
func (p Pod) Command(cmd *exec.Cmd) *exec.Cmd {
	const script = `set -e; hostname "$1"; mount -t tmpfs pod /var/run; mkdir -p /var/run/secrets/kubernetes.io
		ln -s "$2" /var/run/secrets/kubernetes.io/serviceaccount; shift 2; exec "$@"`
	inPod := exec.Command("unshare", slices.Concat([]string{"--map-root-user", "--mount", "--uts", "sh", "-c", script, "sh", p.Name, p.Folder, cmd.Path}, cmd.Args[1:])...)
	inPod.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "KUBECONFIG=") })
	inPod.Env = append(inPod.Env, "HOME="+p.Folder, "HOSTNAME="+p.Name, "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT="+Port(p.Address))
	inPod.Dir = cmd.Dir
	return inPod
}
