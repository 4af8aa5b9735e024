//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// startNginx returns the URL of an Nginx that passes everything to a backend.
func startNginx(t *testing.T, backend, directives string) string {
	address, folder, temporary := testenv.FreeAddress(t), t.TempDir(), ""
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		temporary += kind + "_temp_path " + kind + ";"
	}
	config := fmt.Sprintf("daemon off; master_process off; pid pid; events {} http { access_log off; %s server { listen %s; location / { proxy_pass http://%s; %s } } }",
		temporary, address, backend, directives)
	testenv.Must(t, os.WriteFile(filepath.Join(folder, "nginx.conf"), []byte(config), 0o600))
	testenv.Start(t, exec.Command("/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"))
	return "http://" + address
}

// startHAProxy returns the URL of an HAProxy that passes everything to a backend.
func startHAProxy(t *testing.T, backend, directives string) string {
	address := testenv.FreeAddress(t)
	config := writeFile(t, fmt.Sprintf("listen baton\n bind %s\n server a %s\n %s\n", address, backend, directives))
	testenv.Start(t, exec.Command("/usr/sbin/haproxy", "-db", "-n", "50", "-f", config))
	return "http://" + address
}

func TestAProxyCannotKeepAHold(t *testing.T) {
	t.Parallel()
	testenv.NeedServer(t)
	for name, test := range map[string]struct {
		start      func(*testing.T, string, string) string
		directives string
		want       int
	}{
		"nginx":              {startNginx, "", 403},
		"nginx, from 1.29.7": {startNginx, `proxy_http_version 1.1; proxy_set_header Connection "";`, 500},
		"haproxy":            {startHAProxy, "", 403},
		"haproxy, for http":  {startHAProxy, "mode http", 403},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := onFiles(t, endless)
			a := joinSidecar(t, c, "a", "--stop-timeout=1m")
			a.await("/active", 200)
			proxy := test.start(t, strings.TrimPrefix(a.url, "http://"), test.directives)
			testenv.AwaitStatus(t, proxy+"/active", 200)

			response, err := (&http.Client{Timeout: 30 * time.Second}).Get(proxy + "/hold")
			testenv.Must(t, err)
			defer response.Body.Close()
			assertEqual(t, "the status of /hold", response.StatusCode, test.want)
			a.Signal(syscall.SIGTERM)
			assertEqual(t, "the exit code, while the caller is still connected", a.ExitCode(), 0)
		})
	}
}

// send opens a connection and writes the text to it.
func send(t *testing.T, url, text string) net.Conn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", strings.TrimPrefix(url, "http://"), time.Minute)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testenv.Must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	testenv.Must(t, err)
	return conn
}

func TestTheDocumentedCallersGetAHold(t *testing.T) {
	t.Parallel()
	a := joinSidecar(t, onFiles(t, endless), "a")
	a.await("/active", 200)
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(a.url, "http://"))
	for _, args := range [][]string{{"127.0.0.1:" + port + "/hold"}, {"localhost:" + port + "/hold?wait=30s"}, {"--http1.0", a.url + "/hold"}} {
		awaitOutput(t, testenv.Start(t, exec.Command("curl", append([]string{"-sN", "--noproxy", "*"}, args...)...)), `"state":"active"`)
	}
	// As a client with only a socket asks.
	status := make([]byte, len("HTTP/1.0 200"))
	_, err := io.ReadFull(send(t, a.url, "GET /hold?wait=30s HTTP/1.0\r\n\r\n"), status)
	testenv.Must(t, err)
	assertEqual(t, "the answer", string(status), "HTTP/1.0 200")
}

func TestAFullPortStillAnswersAndKeepsItsHolds(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	a := joinSidecar(t, c, "a")
	a.await("/active", 200)
	hold := a.hold()
	hold.await("active")
	dashboard := "http://" + testenv.FreeAddress(t)
	testenv.Start(t, cluster.Command(c.Binary, "ui", "--store", c.Store, "--listen", strings.TrimPrefix(dashboard, "http://")))
	testenv.AwaitStatus(t, dashboard+"/state.json", 200)

	for url, path := range map[string]string{a.url: "/active", dashboard: "/state.json"} {
		// Requests that keep coming keep a connection from timing out, so only making room can let the last one in.
		request := "GET " + path + " HTTP/1.1\r\nHost: localhost\r\n\r\n"
		var idle []net.Conn
		for range 1100 {
			idle = append(idle, send(t, url, request))
		}
		last, renewed := send(t, url, request), time.Now()
		testenv.Wait(t, "an answer from "+path, func() bool {
			if time.Since(renewed) > 10*time.Second {
				for _, conn := range idle {
					_, _ = io.WriteString(conn, request)
				}
				renewed = time.Now()
			}
			testenv.Must(t, last.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
			n, _ := last.Read(make([]byte, 1))
			return n == 1
		})
	}
	a.expect("/active", 200)
	a.Signal(syscall.SIGTERM)
	hold.await("draining")
}

func TestABusyPortIsAFailureAndNotBadUsage(t *testing.T) {
	t.Parallel()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer busy.Close()
	c := onFiles(t, lease)
	assertOneLine(t, c.Baton("run", "--group=g", "--http", busy.Addr().String(), "--", "true"), 1, "address already in use")
	assertOneLine(t, c.Baton("ui", "--listen", busy.Addr().String()), 1, "address already in use")
}
