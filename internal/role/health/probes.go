package health

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"syscall"
)

// HTTP returns a probe that passes when a GET is answered with 2xx or 3xx. Its
// errors leave out the URL, which may hold a password.
func HTTP(address string) (Probe, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return nil, errors.New("it is not an HTTP URL; write one such as http://127.0.0.1:8080/health")
	}
	client := &http.Client{
		// A proxy, an old connection or a redirect would vouch for something else.
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return errors.Unwrap(err)
		}
		response, err := client.Do(request)
		if err != nil {
			return unreachable("GET from "+target.Host, errors.Unwrap(err))
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusBadRequest {
			return Failure{Summary: fmt.Sprintf("GET from %s: the service answered %d", target.Host, response.StatusCode)}
		}
		return nil
	}, nil
}

// TCP returns a probe that passes when a connection is accepted.
func TCP(address string) (Probe, error) {
	_, port, _ := net.SplitHostPort(address)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return nil, errors.New("it is not a host and a port; write one such as 127.0.0.1:8080")
	}
	return func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return unreachable("connect to "+address, err)
		}
		return connection.Close()
	}, nil
}

// unreachable sums up an error by its kind. Its text may quote the service, or name a port that differs each time.
func unreachable(attempt string, err error) Failure {
	kind := "no valid answer"
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		kind = number.Error()
	} else if _, ok := errors.AsType[*net.DNSError](err); ok {
		kind = "the name was not resolved"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		kind = "the certificate is not trusted"
	}
	return Failure{Summary: attempt + ": " + kind, Err: err}
}
