//go:build linux

package testenv

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// web makes a connection for each request, so that it never repeats one by itself.
var web = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: waitTimeout}

// Fetch returns a request's status and body, or zero and the error's text.
func Fetch(method, url, body string) (int, string) {
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	response, err := web.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(answer)
}

// AwaitStatus returns the body of the first GET that is answered with the status.
func AwaitStatus(t testing.TB, url string, want int) (body string) {
	t.Helper()
	Wait(t, fmt.Sprint(want, " from ", url), func() bool {
		var status int
		status, body = Fetch(http.MethodGet, url, "")
		return status == want
	})
	return body
}
