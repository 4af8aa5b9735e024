//go:build linux && cluster

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// manifestObject has what the tests read of any kind of object.
type manifestObject struct {
	Kind  string
	Rules []testenv.Rule
	Data  map[string]string
	Spec  struct {
		Template json.RawMessage
		Selector map[string]any
	}
}

type podTemplate struct {
	Spec struct {
		ServiceAccountName string
		Containers         []struct {
			Command, Args []string
			Env           []struct {
				Name, Value string
				ValueFrom   struct{ FieldRef struct{ FieldPath string } }
			}
			ReadinessProbe struct{ HTTPGet struct{ Path string } }
		}
	}
}

// deployment stands in for the controller and the kubelet, which do not run.
type deployment struct {
	*cluster.Cluster
	t               *testing.T
	api             *testenv.Kubernetes
	namespace, user string
	objects         map[string]manifestObject
	template        podTemplate
	commands        map[string]func(args ...string) *testenv.Process
}

func deploy(t *testing.T, manifest string) *deployment {
	t.Parallel()
	d := &deployment{
		Cluster: cluster.New(t, program(t), "", 0), t: t, api: testenv.SharedKubernetes(t),
		objects: make(map[string]manifestObject), commands: make(map[string]func(...string) *testenv.Process),
	}
	d.namespace = d.api.Namespace()
	d.api.Must("PATCH", "/api/v1/namespaces/"+d.namespace, `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`, nil)
	for _, stored := range d.api.Apply(d.namespace, testenv.ReadSource(t, "packaging/"+manifest)) {
		var object manifestObject
		testenv.Must(t, json.Unmarshal(stored, &object))
		d.objects[object.Kind] = object
	}
	testenv.Must(t, json.Unmarshal(d.objects["Deployment"].Spec.Template, &d.template))
	d.user = testenv.AccountUser(d.namespace, d.template.Spec.ServiceAccountName)
	testenv.Wait(t, "the role to apply", func() bool { return d.api.Allows(d.user, d.namespace, "create", "coordination.k8s.io", "leases") })
	return d
}

// start makes a pod and runs its last container, until that is ready. The replacements, in
// pairs, give it this machine's paths and ports. The rest of its arguments and variables are the manifest's.
func (d *deployment) start(name string, replacements ...string) {
	t := d.t
	var object testenv.Object
	testenv.Must(t, json.Unmarshal(d.objects["Deployment"].Spec.Template, &object))
	object["metadata"].(testenv.Object)["name"] = name
	d.api.Must("POST", "/api/v1/namespaces/"+d.namespace+"/pods", object, nil)

	address := testenv.FreeAddress(t)
	local := strings.NewReplacer(append(replacements, ":8008", address)...)
	container := d.template.Spec.Containers[len(d.template.Spec.Containers)-1]
	var args, env []string
	// With no command, the image's entry point is baton.
	for _, arg := range slices.Concat(container.Command[min(1, len(container.Command)):], container.Args) {
		args = append(args, local.Replace(arg))
	}
	for _, variable := range container.Env {
		if variable.ValueFrom.FieldRef.FieldPath == "metadata.name" {
			variable.Value = name
		}
		env = append(env, variable.Name+"="+local.Replace(variable.Value))
	}
	pod := d.api.Pod(d.namespace, name, d.api.Token(d.namespace, d.template.Spec.ServiceAccountName))
	launch := func(id string, args []string) *testenv.Process {
		cmd := cluster.Command(d.Binary, args...)
		cmd.Env = append(cmd.Env, env...)
		return d.Launch(id, pod.Command(cmd))
	}
	d.commands[name] = func(args ...string) *testenv.Process { return launch("exec", args) }
	launch(name, args).AwaitLog("joined")
	testenv.AwaitStatus(t, "http://"+address+container.ReadinessProbe.HTTPGet.Path, http.StatusOK)
}

// exec runs baton as kubectl exec would.
func (d *deployment) exec(pod string, args ...string) string {
	d.t.Helper()
	return mustSucceed(d.t, d.commands[pod](args...))
}

// stop does what deleting a pod does to baton.
func (d *deployment) stop(pod string) {
	d.t.Helper()
	d.Members[pod].Signal(syscall.SIGTERM)
	mustSucceed(d.t, d.Members[pod])
}

// assertLeastRole compares the Role with the requests that the account has made. Without
// any one of its verbs, the server would have refused one of those.
func (d *deployment) assertLeastRole() {
	granted, used := make(map[string]bool), make(map[string]bool)
	for _, rule := range d.objects["Role"].Rules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				granted[resource+" "+verb] = true
			}
		}
	}
	for _, r := range d.api.Requests() {
		if r.User.Username != d.user {
			continue
		}
		if used[r.ObjectRef.Resource+" "+r.Verb] = true; r.ResponseStatus.Code == http.StatusForbidden {
			d.t.Errorf("the server refused %s %s", r.Verb, r.RequestURI)
		}
	}
	list := func(set map[string]bool) string { return strings.Join(slices.Sorted(maps.Keys(set)), ", ") }
	assertEqual(d.t, "what the members used", list(used), list(granted))
}

func writeProgram(t *testing.T, script string) string {
	path := writeFile(t, "#!/bin/sh\nset -e\n"+script)
	testenv.Must(t, os.Chmod(path, 0o700))
	return path
}

func TestKubernetesManifestOfACommand(t *testing.T) {
	d := deploy(t, "kubernetes.yaml")
	worker := writeProgram(t, fmt.Sprintf(`%[1]s checkpoint set holders "$(%[1]s checkpoint get --default first holders) $BATON_ID"
		%[1]s checkpoint set scratch 1
		%[1]s checkpoint delete scratch
		exec %[2]s`, d.Binary, strings.Join(d.Actor(), " ")))
	for _, pod := range []string{"billing-a", "billing-b", "billing-c"} {
		d.start(pod, "/opt/billing/worker", worker)
		d.AwaitWhole(testenv.Term{})
	}
	term := d.AwaitWhole(testenv.Term{})
	d.stop("billing-a")
	term = d.AwaitWhole(term)
	d.KillHost("billing-b")
	assertEqual(t, "the active member", d.AwaitWhole(term).ID, "billing-c")
	assertContains(t, d.exec("billing-c", "checkpoint", "get", "holders"), "first billing-a billing-b billing-c")

	var lease struct {
		Spec struct{ HolderIdentity string }
	}
	d.api.Must("GET", "/apis/coordination.k8s.io/v1/namespaces/"+d.namespace+"/leases/billing", nil, &lease)
	assertContains(t, lease.Spec.HolderIdentity, "billing-c")
	d.assertLeastRole()
}

func TestKubernetesManifestOfASidecar(t *testing.T) {
	d := deploy(t, "kubernetes-sidecar.yaml")
	services, ports := make(map[string]net.Listener), make(map[string]string)
	selector := make([]string, 0, 2)
	for key, value := range d.objects["Service"].Spec.Selector {
		selector = append(selector, fmt.Sprint(key, "=", value))
	}
	awaitSelected := func(pod string) {
		testenv.Wait(t, "the Service to select "+pod, func() bool {
			var list struct{ Items []podObject }
			d.api.Must("GET", "/api/v1/namespaces/"+d.namespace+"/pods?labelSelector="+url.QueryEscape(strings.Join(selector, ",")), nil, &list)
			if len(list.Items) > 1 {
				t.Fatalf("the Service selects %v", list.Items)
			}
			return len(list.Items) == 1 && list.Items[0].Metadata.Name == pod
		})
	}
	for _, pod := range []string{"web-a", "web-b", "web-c"} {
		service, err := net.Listen("tcp", testenv.FreeAddress(t))
		testenv.Must(t, err)
		defer service.Close()
		services[pod], ports[pod] = service, testenv.FreeAddress(t)
		d.start(pod, "127.0.0.1:8080", service.Addr().String(), "127.0.0.1:8009", ports[pod])
		awaitSelected("web-a")
	}
	d.stop("web-a")
	awaitSelected("web-b")
	testenv.Must(t, services["web-b"].Close())
	awaitSelected("web-c")

	testenv.AwaitStatus(t, "http://"+ports["web-c"]+"/checkpoints/offset", http.StatusNotFound)
	var status struct{ Active struct{ Token json.Number } }
	testenv.Must(t, json.Unmarshal([]byte(d.exec("web-c", "status", "--json")), &status))
	token := "--token=" + status.Active.Token.String()
	d.exec("web-c", "checkpoint", "set", token, "offset", "1")
	d.exec("web-c", "checkpoint", "delete", token, "offset")
	d.assertLeastRole()
}

func TestKubernetesManifestOfCron(t *testing.T) {
	d := deploy(t, "kubernetes-cron.yaml")
	log := newHookLog(t)
	job := writeProgram(t, fmt.Sprintf("%[1]s checkpoint set scratch 1; %[1]s checkpoint delete scratch; %[2]s", d.Binary, log.note("report")))
	crontab := writeFile(t, strings.Replace(d.objects["ConfigMap"].Data["crontab"], "/opt/nightly/report", job, 1))
	d.start("nightly-a", "/etc/baton/crontab", crontab)
	d.Members["nightly-a"].AwaitLog(`"msg":"active"`)
	d.start("nightly-b", "/etc/baton/crontab", crontab)
	d.exec("nightly-b", "cron", "trigger", "--wait", "report")
	awaitNote(t, log, "nightly-a report")
	d.stop("nightly-a")
	d.Members["nightly-b"].AwaitLog(`"msg":"active"`)
	d.exec("nightly-b", "cron", "trigger", "--wait", "report")
	awaitNote(t, log, "nightly-b report")
	assertContains(t, d.exec("nightly-b", "cron", "history"), "nightly-a", "nightly-b")
	d.assertLeastRole()
}
