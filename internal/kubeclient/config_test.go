package kubeclient

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// The server stands in for an API server only so far as to tell who has signed in, and where.
func TestAKubeconfigLeadsToItsServerAsItsUser(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "%q", strings.TrimSpace(r.Header.Get("Authorization")+" "+r.Header.Get("Impersonate-User")))
	}))
	defer server.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	const context = "current-context: c\ncontexts: [{name: c, context: {cluster: c, user: u, namespace: prod}}]\n"
	cluster := func(trust string) string {
		return fmt.Sprintf("clusters: [{name: c, cluster: {server: %q, %s}}]\n", server.URL, trust)
	}
	user := func(settings string) string { return "users: [{name: u, user: {" + settings + "}}]\n" }
	inline := cluster("certificate-authority-data: " + base64.StdEncoding.EncodeToString(authority))

	for name, test := range map[string]struct {
		files []string
		want  string
	}{
		"all inline":                  {[]string{context + inline + user("token: a")}, "Bearer a"},
		"paths relative to each file": {[]string{context + cluster("certificate-authority: ca0.crt"), user("tokenFile: token")}, "Bearer from-1"},
		"the first of a name":         {[]string{user("token: a"), context + inline + user("token: b"), "current-context: other"}, "Bearer a"},
		"a file before a token":       {[]string{context + inline + user("token: a, tokenFile: token")}, "Bearer from-0"},
		"impersonation":               {[]string{context + inline + user("token: a, as: b")}, "Bearer a b"},
		"a plugin beside its file":    {[]string{context + inline, user("exec: {command: ./plugin, env: [{name: TOKEN, value: c}]}")}, "Bearer c"},
	} {
		t.Run(name, func(t *testing.T) {
			var paths []string
			for i, text := range test.files {
				folder := t.TempDir()
				paths = append(paths, filepath.Join(folder, "config"))
				for file, content := range map[string]string{
					"config": text, fmt.Sprintf("ca%d.crt", i): string(authority), "token": fmt.Sprintf("from-%d\r\n", i),
					"plugin": "#!/bin/sh\n" + `echo "{\"status\": {\"token\": \"$TOKEN\"}}"`,
				} {
					if err := os.WriteFile(filepath.Join(folder, file), []byte(content), 0o700); err != nil { //nolint:gosec // The plugin must run.
						t.Fatal(err)
					}
				}
			}
			t.Setenv("KUBECONFIG", strings.Join(paths, string(filepath.ListSeparator)))
			config, err := Find("", "")
			if err != nil {
				t.Fatal(err)
			}
			client, err := config.NewClient()
			if err != nil {
				t.Fatal(err)
			}
			defer client.Disconnect()
			var got string
			if _, err := client.Do(t.Context(), Request{Verb: List, Resource: Leases}, &got); err != nil || got != test.want || config.Namespace != "prod" {
				t.Errorf("signed in to %s with %q, want %q: %v", config.Namespace, got, test.want, err)
			}
		})
	}
}
