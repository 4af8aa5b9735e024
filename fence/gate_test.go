//go:build linux

package fence_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/baton-ha/baton/fence"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/virtual"
)

func openGate(t *testing.T, path string) *fence.Gate {
	gate, err := fence.OpenGate(path)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = gate.Close() })
	return gate
}

func nothing(context.Context) error { return nil }

func TestTheMarkOutlastsARestart(t *testing.T) {
	ctx, path := testenv.Context(t), filepath.Join(t.TempDir(), "mark")
	gate := openGate(t, path)
	testenv.Must(t, gate.Do(ctx, 5, nothing))
	_, err := fence.OpenGate(path)
	assertEqual(t, "that a second gate is refused", strings.Contains(fmt.Sprint(err), "another gate"), true)
	testenv.Must(t, gate.Close())
	assertEqual(t, "a closed gate's answer", fmt.Sprint(gate.Do(ctx, 5, nothing)), "the gate is closed")
	gate = openGate(t, path)
	assertStale(t, gate.Do(ctx, 4, nothing), 4, 5)
	testenv.Must(t, gate.Close())

	for _, damaged := range []string{"", `{"version":1}`, `{"version":2,"token":5}`} {
		testenv.Must(t, os.WriteFile(path, []byte(damaged), 0o600))
		_, err := fence.OpenGate(path)
		assertEqual(t, "that a damaged mark is refused", strings.Contains(fmt.Sprint(err), "unreadable"), true)
	}
}

func TestNothingIsLetInUnlessTheMarkIsStored(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mark")
	gate := openGate(t, path)
	testenv.Must(t, os.Mkdir(path, 0o700))
	err := gate.Do(t.Context(), 1, nothing)
	assertEqual(t, "that it failed", strings.HasPrefix(fmt.Sprint(err), "store the mark"), true)
}

func TestAHigherTokenWaitsForTheLowerOnesInside(t *testing.T) {
	virtual.Test(t, func(t *testing.T) {
		gate, done, acts := openGate(t, filepath.Join(t.TempDir(), "mark")), make(chan struct{}), make(chan string, 5)
		enter := func(token int64) {
			go func() {
				err := gate.Do(t.Context(), token, func(ctx context.Context) error {
					<-done
					acts <- fmt.Sprint(token, " evicted: ", errors.Is(context.Cause(ctx), fence.ErrStale))
					return nil
				})
				if err != nil {
					acts <- fmt.Sprint(token, " refused")
				}
			}()
			synctest.Wait()
		}
		for _, token := range []int64{1, 1, 2, 3} {
			enter(token)
		}
		close(done)
		for _, want := range []string{"2 refused", "1 evicted: true", "1 evicted: true", "3 evicted: false"} {
			assertEqual(t, "the next act", <-acts, want)
		}
	})
}

func post(t *testing.T, url string, token int64) (int, error) {
	request, err := http.NewRequestWithContext(testenv.Context(t), http.MethodPost, url, nil)
	testenv.Must(t, err)
	response, err := (&http.Client{Transport: fence.Transport(token, nil)}).Do(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestTheAnswersOfTheHandler(t *testing.T) {
	handler := openGate(t, filepath.Join(t.TempDir(), "mark")).Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusConflict)
	}))
	for tokens, want := range map[string]int{"": 428, "x": 400, "0": 400, "9007199254740992": 400, "1 2": 400} {
		request, answer := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
		request.Header[fence.TokenHeader] = strings.Fields(tokens)
		handler.ServeHTTP(answer, request)
		assertEqual(t, "the answer to "+tokens, answer.Code, want)
	}
	server := httptest.NewServer(handler)
	defer server.Close()
	code, err := post(t, server.URL, 5)
	assertEqual(t, "the service's own conflict", fmt.Sprint(code, err), "409 <nil>")
	_, err = post(t, server.URL, 4)
	assertStale(t, err, 4, 5)
}

func TestAFrozenClientDoesNotHoldTheGate(t *testing.T) {
	for name, request := range map[string]string{
		"in its request": "PUT / HTTP/1.1\r\nHost: x\r\nBaton-Token: 1\r\nContent-Length: 100\r\n\r\nhalf",
		"in its answer":  "GET / HTTP/1.1\r\nHost: x\r\nBaton-Token: 1\r\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			entered, ended := make(chan struct{}), make(chan error, 1)
			server := httptest.NewServer(openGate(t, filepath.Join(t.TempDir(), "mark")).Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Method == http.MethodPost {
					assertEqual(t, "the number of earlier requests that have ended", len(ended), 1)
					return
				}
				close(entered)
				_, err := io.ReadAll(r.Body)
				for i := 0; err == nil && i < 1000; i++ {
					_, err = w.Write(make([]byte, 1<<20))
				}
				fence.Refuse(w, err)
				ended <- err
			})))
			defer server.Close()
			frozen, err := net.Dial("tcp", server.Listener.Addr().String())
			testenv.Must(t, err)
			defer frozen.Close()
			_, err = io.WriteString(frozen, request)
			testenv.Must(t, err)
			testenv.Receive(t, "the frozen request", entered)
			code, err := post(t, server.URL, 2)
			assertEqual(t, "the successor's answer", fmt.Sprint(code, err), "200 <nil>")
			if err := testenv.Receive(t, "its end", ended); strings.HasPrefix(request, "PUT") {
				assertStale(t, err, 1, 2)
			} else if err == nil {
				t.Error("the endless answer was sent whole")
			}
		})
	}
}
