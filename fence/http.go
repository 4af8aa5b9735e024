package fence

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

const (
	// TokenHeader carries a request's token. The answers of batonhttp's /active and /hold have it too.
	TokenHeader = "Baton-Token"
	// MarkHeader carries the mark in a refusal, which distinguishes a refusal from any other 409.
	MarkHeader = "Baton-Mark"
)

// evictionGrace is how long an evicted request may take to send its answer.
const evictionGrace = time.Second

// Handler passes requests to next as [Gate.Do] would. It answers 409 for a stale
// token, 428 for none and 400 for a malformed one. It authenticates nobody, and a
// caller with a made-up token can lock the group out, so put it behind your own check.
//
// next must finish its writes before it returns. If a higher token arrives meanwhile,
// its context ends and reading the body fails; see [Refuse].
func (g *Gate) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		values := r.Header.Values(TokenHeader)
		if len(values) == 0 {
			http.Error(w, "the request has no fencing token; send it in the header "+TokenHeader, http.StatusPreconditionRequired)
			return
		}
		token, err := strconv.ParseInt(values[0], 10, 64)
		if err != nil || len(values) > 1 || format.ValidateToken(token) != nil {
			http.Error(w, "the header "+TokenHeader+" is not one fencing token; send the term's, as a decimal number", http.StatusBadRequest)
			return
		}
		err = g.Do(r.Context(), token, func(ctx context.Context) error {
			r := r.WithContext(ctx)
			body := &evictable{ReadCloser: r.Body, ctx: ctx, connection: http.NewResponseController(w)}
			if r.Body != nil && r.ContentLength != 0 {
				r.Body, body.unread = body, true
			}
			defer body.finish()
			defer context.AfterFunc(ctx, body.evict)()
			next.ServeHTTP(w, r)
			return nil
		})
		if err != nil && !Refuse(w, err) && r.Context().Err() == nil {
			slog.Error("the fence cannot admit a request", "error", err)
			http.Error(w, "the fence cannot admit requests; see the service's log", http.StatusServiceUnavailable)
		}
	})
}

// Refuse answers with a refusal that [Transport] understands, if err holds a
// [StaleError], and reports whether it did. It is for a handler that was cut short,
// or that writes through another fence.
func Refuse(w http.ResponseWriter, err error) bool {
	stale, ok := errors.AsType[*StaleError](err)
	if ok {
		w.Header().Set(MarkHeader, strconv.FormatInt(stale.Mark, 10))
		http.Error(w, stale.Error(), http.StatusConflict)
	}
	return ok
}

// evictable is a body that keeps a frozen client from holding the gate, by
// neither sending the rest of its request nor reading the answer.
type evictable struct {
	io.ReadCloser
	ctx        context.Context
	connection *http.ResponseController

	mu               sync.Mutex
	unread, finished bool
}

func (b *evictable) stale() error {
	if cause := context.Cause(b.ctx); errors.Is(cause, ErrStale) {
		return cause
	}
	return nil
}

func (b *evictable) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unread = b.unread && err == nil
	if stale := b.stale(); stale != nil {
		return 0, stale
	}
	return n, err
}

func (b *evictable) evict() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.finished || b.stale() == nil {
		return
	}
	// Without deadlines, the successor waits for the server's own timeouts.
	_ = b.connection.SetWriteDeadline(time.Now().Add(evictionGrace))
	// After the body, this would fail the next request on a proxy's connection.
	if b.unread {
		_ = b.connection.SetReadDeadline(time.Now())
	}
}

// finish leaves the connection to its next request.
func (b *evictable) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finished = true
}

// Transport returns a transport that sends token with each request, and turns a
// refusal into an error that matches [ErrStale]. A nil base is the default transport.
func Transport(token int64, base http.RoundTripper) http.RoundTripper {
	return transport{token, cmp.Or(base, http.DefaultTransport)}
}

type transport struct {
	token int64
	base  http.RoundTripper
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set(TokenHeader, strconv.FormatInt(t.token, 10))
	response, err := t.base.RoundTrip(r)
	if err != nil || response.StatusCode != http.StatusConflict {
		return response, err
	}
	if mark, _ := strconv.ParseInt(response.Header.Get(MarkHeader), 10, 64); mark > t.token {
		_ = response.Body.Close()
		return nil, &StaleError{Token: t.token, Mark: mark}
	}
	return response, nil
}
