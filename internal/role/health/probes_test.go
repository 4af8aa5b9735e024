package health

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestASummaryNamesTheFaultButNoSecretAndNothingThatTheServiceWrote(t *testing.T) {
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "hunter2", http.StatusBadGateway) }))
	defer failing.Close()
	garbling := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = fmt.Fprint(connection, "hunter2\r\n\r\n")
			_ = connection.Close()
		}
	}))
	defer garbling.Close()
	untrusted := httptest.NewTLSServer(nil)
	defer untrusted.Close()
	gone := httptest.NewServer(nil)
	gone.Close()

	for server, want := range map[*httptest.Server]string{
		failing: "the service answered 502", garbling: "no valid answer", untrusted: "the certificate is not trusted", gone: "connection refused",
	} {
		probe, err := HTTP(strings.Replace(server.URL, "://", "://user:hunter2@", 1) + "/hunter2?key=hunter2")
		if err != nil {
			t.Fatal(err)
		}
		if got, want := public(probe(t.Context())), fmt.Sprintf("GET from %s: %s", server.Listener.Addr().(*net.TCPAddr), want); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
