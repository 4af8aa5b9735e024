//go:build linux

// Package billing runs examples/billing as its README describes, with the
// packaged load balancer settings, on loopback.
package billing

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// IDs are those of the three hosts.
var IDs = []string{"app1", "app2", "app3"}

// Site is three services with their sidecars, a database and two load balancers.
type Site struct {
	*cluster.Cluster
	Database *testenv.Postgres
	// Nginx and HAProxy are URLs of /invoices.
	Nginx, HAProxy string
	Services       map[string]*testenv.Process

	t       testing.TB
	haproxy *testenv.Process
	jar     string
	// These are each host's addresses: its service's, and its sidecar's --http and --sidecar.
	services, http, sidecar map[string]string
}

// New returns a site where only the database runs.
func New(t testing.TB, c *cluster.Cluster) *Site {
	t.Helper()
	s := &Site{
		Cluster: c, Database: testenv.StartPostgres(t), t: t, jar: filepath.Join(t.TempDir(), "billing.jar"),
		Services: make(map[string]*testenv.Process),
		services: make(map[string]string), http: make(map[string]string), sidecar: make(map[string]string),
	}
	s.Database.Query(testenv.ReadSource(t, "examples/billing/schema.sql"))
	build := exec.CommandContext(testenv.Context(t), testenv.Source("examples/billing/build"), filepath.Dir(s.jar))
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build: %v\n%s", err, out)
	}
	for _, id := range IDs {
		s.services[id], s.http[id], s.sidecar[id] = testenv.FreeAddress(t), testenv.FreeAddress(t), testenv.FreeAddress(t)
	}
	return s
}

// Start returns a site whose active host is app1. Each invoice takes sendTime to send.
func Start(t testing.TB, c *cluster.Cluster, sendTime time.Duration) *Site {
	t.Helper()
	s := New(t, c)
	for _, id := range IDs {
		s.StartHost(id, sendTime)
	}
	s.Nginx, s.HAProxy = s.startNginx(), s.startHAProxy()
	return s
}

// StartHost starts a host's sidecar and service, and waits until both are ready.
func (s *Site) StartHost(id string, sendTime time.Duration) {
	s.t.Helper()
	s.StartSidecar(id)
	s.StartService(id, sendTime)
}

// StartSidecar starts a host's sidecar, and waits until it has joined.
func (s *Site) StartSidecar(id string) {
	s.t.Helper()
	config := s.write("baton.yaml", "examples/billing/baton.yaml",
		"zk://zk1,zk2,zk3/prod", s.Store, "0.0.0.0:8008", s.http[id], "127.0.0.1:8009", s.sidecar[id])
	s.Launch(id, s.MemberCommand(id, nil, "--config", config)).AwaitLog("joined")
}

// StartService starts a host's service, and waits until its sidecar is ready.
func (s *Site) StartService(id string, sendTime time.Duration) {
	s.t.Helper()
	cmd := cluster.Command("java", "-Xmx64m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Dport="+testenv.Port(s.services[id]), fmt.Sprint("-DsendMillis=", sendTime.Milliseconds()), "-jar", s.jar)
	cmd.Env = append(cmd.Env, "BATON_SIDECAR="+s.sidecar[id], "DATABASE_URL=jdbc:postgresql://"+s.Database.Address+"/postgres?user=baton")
	s.Services[id] = testenv.Start(s.t, cmd)
	s.Services[id].AwaitLog("Started @")
	testenv.AwaitStatus(s.t, "http://"+s.http[id]+"/ready", http.StatusOK)
}

// Count returns the number of invoices that meet a condition.
func (s *Site) Count(where string) int64 {
	s.t.Helper()
	n, err := strconv.ParseInt(s.Database.Query("SELECT count(*) FROM invoices WHERE "+where), 10, 64)
	testenv.Must(s.t, err)
	return n
}

// write copies a file of the repository, with each of the given texts replaced.
func (s *Site) write(name, source string, replacements ...string) string {
	s.t.Helper()
	text := testenv.ReadSource(s.t, source)
	for i := 0; i < len(replacements); i += 2 {
		if !strings.Contains(text, replacements[i]) {
			s.t.Fatalf("%s no longer has %q", source, replacements[i])
		}
		text = strings.ReplaceAll(text, replacements[i], replacements[i+1])
	}
	path := filepath.Join(s.t.TempDir(), name)
	testenv.Must(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s *Site) hosts() (replacements []string) {
	for _, id := range IDs {
		replacements = append(replacements, id+":8080", s.services[id])
	}
	return replacements
}

func (s *Site) startNginx() string {
	address := testenv.FreeAddress(s.t)
	replacements := append(s.hosts(), "listen 80;", "listen "+address+";")
	for _, id := range IDs {
		replacements = append(replacements, id+":8008", s.http[id])
	}
	site := s.write("site.conf", "packaging/nginx.conf", replacements...)
	folder, temporary := filepath.Dir(site), ""
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		temporary += kind + "_temp_path " + kind + ";"
	}
	main := "daemon off; master_process off; pid pid; events {} http { access_log off; " + temporary + " include site.conf; }"
	testenv.Must(s.t, os.WriteFile(filepath.Join(folder, "nginx.conf"), []byte(main), 0o600))
	testenv.Start(s.t, exec.Command("/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"))
	return s.awaitInvoices(address)
}

func (s *Site) startHAProxy() string {
	address := testenv.FreeAddress(s.t)
	var checks []string
	for _, id := range IDs {
		checks = append(checks, id+":8080 check port 8008", id+":8080 check port "+testenv.Port(s.http[id]))
	}
	config := s.write("haproxy.cfg", "packaging/haproxy.cfg", append(append(checks, s.hosts()...), "bind :80", "bind "+address)...)
	s.haproxy = testenv.Start(s.t, exec.Command("/usr/sbin/haproxy", "-db", "-n", "500", "-f", config))
	return s.awaitInvoices(address)
}

func (s *Site) awaitInvoices(address string) string {
	url := "http://" + address + "/invoices"
	testenv.AwaitStatus(s.t, url, http.StatusOK)
	return url
}

// Freeze stops a host's service, and waits until its sidecar and HAProxy know.
func (s *Site) Freeze(id string) {
	s.Services[id].Signal(syscall.SIGSTOP)
	s.haproxy.AwaitLog("ready/" + id + " is DOWN")
}

// Thaw undoes Freeze.
func (s *Site) Thaw(id string) {
	s.Services[id].Signal(syscall.SIGCONT)
	s.haproxy.AwaitLog("ready/" + id + " is UP")
	testenv.Wait(s.t, id+"'s new registration", func() bool {
		return slices.ContainsFunc(s.Status().Members, func(m baton.MemberStatus) bool { return m.ID == id && m.Healthy })
	})
}

// Crash kills a host's service and sidecar at one stroke.
func (s *Site) Crash(id string) {
	s.KillHost(id)
	s.Services[id].Kill()
}
