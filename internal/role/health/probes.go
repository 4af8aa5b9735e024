package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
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
			return errors.Unwrap(err)
		}
		defer response.Body.Close()
		if response.StatusCode >= http.StatusBadRequest {
			return fmt.Errorf("the service answered %d", response.StatusCode)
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
			return err
		}
		return connection.Close()
	}, nil
}
