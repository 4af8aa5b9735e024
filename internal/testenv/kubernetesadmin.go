//go:build linux

package testenv

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
)

// Object is a Kubernetes object, or a part of one.
type Object = map[string]any

const rbacPath = "/apis/rbac.authorization.k8s.io/v1"

// Do sends a request as the administrator. The body is JSON as a string or bytes, or a value
// to encode. That of a PATCH is a merge patch.
func (k *Kubernetes) Do(method, path string, body any) (status int, reply []byte) {
	k.t.Helper()
	status, reply, err := k.try(method, path, body)
	Must(k.t, err)
	return status, reply
}

// Must is Do for a request that must succeed. It decodes the reply, unless into is nil.
func (k *Kubernetes) Must(method, path string, body, into any) {
	k.t.Helper()
	status, reply := k.Do(method, path, body)
	if status >= http.StatusMultipleChoices {
		k.t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	if into != nil {
		Must(k.t, json.Unmarshal(reply, into))
	}
}

func (k *Kubernetes) try(method, path string, body any) (status int, reply []byte, err error) {
	var data []byte
	switch body := body.(type) {
	case nil:
	case string:
		data = []byte(body)
	case []byte:
		data = body
	default:
		if data, err = json.Marshal(body); err != nil {
			return 0, nil, err
		}
	}
	request, err := http.NewRequest(method, "https://"+k.Address+path, bytes.NewReader(data))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Authorization", "Bearer "+k.AdminToken)
	if request.Header.Set("Content-Type", "application/json"); method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := k.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// Namespace makes one that no other test uses.
func (k *Kubernetes) Namespace() string {
	k.t.Helper()
	name := "t" + strings.ToLower(rand.Text()[:10])
	k.Must("POST", "/api/v1/namespaces", Object{"metadata": Object{"name": name}}, nil)
	// A controller would make this, and pods are refused without it.
	k.Must("POST", "/api/v1/namespaces/"+name+"/serviceaccounts", Object{"metadata": Object{"name": "default"}}, nil)
	return name
}

// Apply creates the objects of a manifest, and returns them as the server stored them. An unknown field fails the test.
func (k *Kubernetes) Apply(namespace, manifest string) (stored []json.RawMessage) {
	k.t.Helper()
	for _, document := range regexp.MustCompile(`(?m)^---$`).Split(manifest, -1) {
		data, err := yaml.YAMLToJSON([]byte(document))
		Must(k.t, err)
		var head struct{ APIVersion, Kind string }
		Must(k.t, json.Unmarshal(data, &head))
		root := "/apis/"
		if head.APIVersion == "v1" {
			root = "/api/"
		}
		var object json.RawMessage
		k.Must("POST", root+head.APIVersion+"/namespaces/"+namespace+"/"+strings.ToLower(head.Kind)+"s?fieldValidation=Strict", data, &object)
		stored = append(stored, object)
	}
	return stored
}

// Rule is one of a Role's.
type Rule struct {
	APIGroups []string `json:"apiGroups"`
	Resources []string `json:"resources"`
	Verbs     []string `json:"verbs"`
}

// Account makes a service account with a role of its own, and returns its token once the rules apply.
func (k *Kubernetes) Account(namespace, name string, rules ...Rule) (token string) {
	k.t.Helper()
	metadata, roles := Object{"name": name}, rbacPath+"/namespaces/"+namespace
	k.Must("POST", "/api/v1/namespaces/"+namespace+"/serviceaccounts", Object{"metadata": metadata}, nil)
	k.Must("POST", roles+"/roles", Object{"metadata": metadata, "rules": rules}, nil)
	k.Must("POST", roles+"/rolebindings", Object{
		"metadata": metadata, "roleRef": Object{"kind": "Role", "name": name}, "subjects": []Object{{"kind": "ServiceAccount", "name": name}},
	}, nil)
	for _, rule := range rules {
		if len(rule.Verbs) > 0 {
			Wait(k.t, "the role to apply", func() bool {
				return k.Allows(AccountUser(namespace, name), namespace, rule.Verbs[0], rule.APIGroups[0], rule.Resources[0])
			})
		}
	}
	return k.Token(namespace, name)
}

// AccountUser returns a service account's name as a user.
func AccountUser(namespace, name string) string {
	return "system:serviceaccount:" + namespace + ":" + name
}

// Allows asks the server's authorizer, which learns of a role a moment after it is written.
func (k *Kubernetes) Allows(user, namespace, verb, apiGroup, resource string) bool {
	k.t.Helper()
	var review struct{ Status struct{ Allowed bool } }
	k.Must("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", Object{"spec": Object{
		"user": user, "resourceAttributes": Object{"namespace": namespace, "verb": verb, "group": apiGroup, "resource": resource},
	}}, &review)
	return review.Status.Allowed
}

// Token issues a new token for a service account.
func (k *Kubernetes) Token(namespace, account string) string {
	k.t.Helper()
	var request struct{ Status struct{ Token string } }
	k.Must("POST", "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+account+"/token", Object{"spec": Object{}}, &request)
	return request.Status.Token
}

// KubernetesRequest is an entry of the audit log.
type KubernetesRequest struct {
	Verb, RequestURI, UserAgent, Stage string
	RequestReceivedTimestamp           time.Time
	User                               struct{ Username string }
	ObjectRef                          struct{ APIGroup, Resource, Namespace, Name string }
	ResponseStatus                     struct{ Code int }
}

func (k *Kubernetes) auditLog() string { return filepath.Join(k.folder, "audit") }

// Requests returns those that the server has begun to answer, but for the administrator's and its own.
func (k *Kubernetes) Requests() (requests []KubernetesRequest) {
	k.t.Helper()
	data, err := os.ReadFile(k.auditLog())
	Must(k.t, err)
	for line := range bytes.Lines(data) {
		var r KubernetesRequest
		// The last line may be half written. A watch that was let in is logged at its end too.
		if json.Unmarshal(line, &r) == nil && (r.Verb != "watch" || r.Stage == "ResponseStarted") {
			requests = append(requests, r)
		}
	}
	return requests
}
