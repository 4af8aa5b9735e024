package kubernetes

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

// Nothing here connects.
func TestOpen(t *testing.T) {
	save := func(text string) string {
		path := filepath.Join(t.TempDir(), "config")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	text := "\ufeffapiVersion: v1\r\nkind: Config\r\ncurrent-context: a\r\nclusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]\r\n" +
		"users: [{name: u, user: {token: secret}}]\r\n" +
		"contexts: [{name: a, context: {cluster: c, user: u, namespace: first}}, {name: u@b, context: {cluster: c, user: u}}]\r\n"
	kubeconfig := save(text)
	changed := func(from, to string) string { return save(strings.Replace(text, from, to, 1)) }
	var wide []byte
	for _, letter := range text {
		wide = binary.LittleEndian.AppendUint16(wide, uint16(letter))
	}
	for _, name := range []string{"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_MASTER"} {
		t.Setenv(name, "")
	}
	for _, test := range []struct{ kubeconfig, url, want string }{
		{kubeconfig, "kubernetes://", "kubernetes://first"},
		{kubeconfig, "k8s://prod/", "kubernetes://prod"},
		{kubeconfig, "kubernetes://?context=u@b", "kubernetes://default?context=u%40b"},
		{kubeconfig, "kubernetes://?context=absent", `context "absent" does not exist`},
		{kubeconfig, "kubernetes://Prod", "is not a namespace's name"},
		{kubeconfig, "kubernetes://u:secret@host:6443/prod", "names more than a namespace"},
		{kubeconfig, "kubernetes://prod?token=secret", "use only context, kubeconfig"},
		{kubeconfig, "kubernetes://prod?kubeconfig=" + kubeconfig + "x", "no such file"},
		{kubeconfig + "x" + string(filepath.ListSeparator) + kubeconfig, "kubernetes://", "kubernetes://first"},
		{save(string(wide)), "kubernetes://", "kubernetes://first"},
		{save(text + "current-context: u@b\n"), "kubernetes://", "kubernetes://default"},
		{changed("cluster: {", "cluster: {insecure-skip-tls-verify: yes, "), "kubernetes://", "kubernetes://first"},
		{changed("token: secret}", "token: secret"), "kubernetes://", "is not valid YAML, near line"},
		{changed("token: secret", "token: *secret"), "kubernetes://", "is not valid YAML"},
		{changed("token: secret", "tokenFile: absent"), "kubernetes://", "the token's file"},
		{changed("current-context: a", ""), "kubernetes://", "has no current-context, so add ?context="},
		{os.DevNull, "kubernetes://prod", "has no current-context"},
		{kubeconfig + "x", "kubernetes://prod", "there is no kubeconfig at " + kubeconfig + "x"},
	} {
		t.Setenv("KUBECONFIG", test.kubeconfig)
		d, err := store.Open(test.url, storeurl.Options{})
		if err != nil {
			if !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%s: got %q, want %q", test.url, err, test.want)
			}
			continue
		}
		if name := d.Info().Name; name != test.want || d.Close() != nil {
			t.Errorf("%s: opened %s, want %q", test.url, name, test.want)
		}
	}
}
