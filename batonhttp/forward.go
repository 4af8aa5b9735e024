package batonhttp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/memberhttp"
)

const (
	// forwardedHeader marks a request that must not be forwarded again.
	forwardedHeader = "Baton-Forwarded"
	// refusedHeader marks an answer that the service had no part in.
	refusedHeader = "Baton-Refused"

	// maxKeptBody is the largest body that is kept to be sent again.
	maxKeptBody = 1 << 20
	dialTimeout = time.Second
	retryDelay  = 25 * time.Millisecond
)

var errRefused = errors.New("the member is not active")

// ForwardOptions change how [Forward] reaches the active member. The zero value works.
type ForwardOptions struct {
	// Wait is how long a request may wait for an active member. It defaults to
	// the lease plus the stop timeout, which covers a crash and a handover.
	Wait time.Duration
	// Transport defaults to one that makes a connection for each request, because
	// a POST that fails on an old connection cannot be sent again.
	Transport http.RoundTripper
}

type forwarder struct {
	ForwardOptions
	member *baton.Member
	next   http.Handler
}

// Forward returns middleware that serves requests with next while the member is
// active, and otherwise passes them to the [baton.Config.Address] of the member
// that is: a host and a port, or an http or https URL.
//
// A release waits for the requests being served, and their contexts end if the term
// does. During a switch, requests wait, and are answered with 503 if it takes too
// long. None is forwarded twice, so none can loop. One is sent again only if it
// cannot have reached next, or is a GET or a HEAD, and its body is within 1 MiB.
func Forward(m *baton.Member, next http.Handler, options ForwardOptions) http.Handler {
	f := &forwarder{ForwardOptions: options, member: m, next: next}
	f.member.Follow()
	f.Wait = cmp.Or(f.Wait, f.member.Config().Lease+f.member.Config().StopTimeout)
	if f.Transport == nil {
		f.Transport = &http.Transport{DisableKeepAlives: true, DisableCompression: true, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext}
	}
	return f
}

type termKey struct{}

// Term returns the term under which [Forward] is serving a request, or nil.
func Term(r *http.Request) *baton.Term {
	term, _ := r.Context().Value(termKey{}).(*baton.Term)
	return term
}

func (f *forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	waiting, cancel := context.WithTimeout(r.Context(), f.Wait)
	defer cancel()
	var body keptBody
	for waiting.Err() == nil {
		term, release, state := memberhttp.AwaitHold(waiting, f.member)
		if term != nil {
			f.serve(w, body.restore(r), term, release)
			return
		}
		if state.Other == nil || r.Header.Get(forwardedHeader) != "" {
			break
		}
		target := targetOf(state.Other.Address)
		if target == nil {
			memberhttp.WriteError(w, http.StatusBadGateway, "the active member has no address to forward to; give each member its host and port")
			return
		}
		if body == nil {
			var err error
			if body, err = io.ReadAll(io.LimitReader(r.Body, maxKeptBody+1)); err != nil {
				memberhttp.WriteError(w, http.StatusBadRequest, "the request's body was cut short")
				return
			}
		}
		if !f.pass(w, body.restore(r), target, body.whole()) {
			return
		}
		select {
		case <-state.Changed:
		case <-time.After(retryDelay):
		case <-waiting.Done():
		}
	}
	w.Header().Set(refusedHeader, "true")
	w.Header().Set("Retry-After", "1")
	memberhttp.WriteError(w, http.StatusServiceUnavailable, "no active member could be reached; try again")
}

func (f *forwarder) serve(w http.ResponseWriter, r *http.Request, term *baton.Term, release func(finished bool)) {
	defer release(true)
	ctx, cancel := context.WithCancelCause(context.WithValue(r.Context(), termKey{}, term))
	defer cancel(nil)
	go func() {
		select {
		case <-term.Done():
			cancel(term.Check())
		case <-ctx.Done():
		}
	}()
	f.next.ServeHTTP(w, r.WithContext(ctx))
}

// pass proxies a request, and reports whether it is unanswered and may be sent again.
func (f *forwarder) pass(w http.ResponseWriter, r *http.Request, target *url.URL, repeatable bool) (again bool) {
	proxy := httputil.ReverseProxy{
		Transport: f.Transport, ErrorLog: slog.NewLogLogger(f.member.Logger().Handler(), slog.LevelWarn),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = target.Scheme, target.Host
			p.Out.Header["X-Forwarded-For"] = p.In.Header["X-Forwarded-For"]
			p.SetXForwarded()
			// The active member should see what a load balancer told this one.
			for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values := p.In.Header[name]; values != nil {
					p.Out.Header[name] = values
				}
			}
			p.Out.Header.Set(forwardedHeader, "true")
		},
		ModifyResponse: func(response *http.Response) error {
			if repeatable && response.Header.Get(refusedHeader) != "" {
				return errRefused
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			network, _ := errors.AsType[*net.OpError](err)
			unsent := errors.Is(err, errRefused) || network != nil && network.Op == "dial"
			if again = repeatable && (unsent || r.Method == http.MethodGet || r.Method == http.MethodHead); !again {
				memberhttp.WriteError(w, http.StatusBadGateway, "the active member did not answer, and may have acted on the request")
			}
		},
	}
	proxy.ServeHTTP(w, r)
	return again
}

func targetOf(address string) *url.URL {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	target, err := url.Parse(address)
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil
	}
	return target
}

// keptBody is the start of a request's body. It is nil until that has been read.
type keptBody []byte

func (b keptBody) whole() bool { return len(b) <= maxKeptBody }

// restore returns r with all of its body yet to be read.
func (b keptBody) restore(r *http.Request) *http.Request {
	if b == nil {
		return r
	}
	var body io.Reader = bytes.NewReader(b)
	if !b.whole() {
		body = io.MultiReader(body, r.Body)
	}
	restored := r.WithContext(r.Context())
	restored.Body = io.NopCloser(body)
	return restored
}
