package kubeclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	maxRetryAfter = time.Minute
	maxReply      = 64 << 20
)

// Resource is a kind of object. Group is empty for the core API.
type Resource struct{ Group, Name string }

// The resources that baton uses.
var (
	Leases     = Resource{"coordination.k8s.io", "leases"}
	ConfigMaps = Resource{"", "configmaps"}
	Pods       = Resource{"", "pods"}
)

// String names the resource as kubectl does.
func (r Resource) String() string {
	if r.Group == "" {
		return r.Name
	}
	return r.Name + "." + r.Group
}

// Verb is an action, as RBAC names it.
type Verb string

// The verbs. Patch sends a JSON merge patch, in which metadata.resourceVersion is a precondition.
const (
	Get    Verb = "get"
	List   Verb = "list"
	Watch  Verb = "watch"
	Create Verb = "create"
	Patch  Verb = "patch"
	Delete Verb = "delete"
)

func (v Verb) method() string {
	switch v {
	case Create:
		return http.MethodPost
	case Patch:
		return http.MethodPatch
	case Delete:
		return http.MethodDelete
	}
	return http.MethodGet
}

// Request is one call of the API.
type Request struct {
	Verb     Verb
	Resource Resource
	// Namespace is empty for a resource that has none. Name is empty for List, Watch and Create.
	Namespace, Name string
	Query           url.Values
	// Body, unless nil, is sent as JSON.
	Body any
	// MetadataOnly spares the server from sending the rest of each object.
	MetadataOnly bool
}

func (r Request) String() string {
	if r.Namespace == "" {
		return fmt.Sprintf("%s %s", r.Verb, r.Resource)
	}
	return fmt.Sprintf("%s %s in the namespace %s", r.Verb, r.Resource, r.Namespace)
}

func (r Request) path() string {
	path := "/api/v1"
	if r.Resource.Group != "" {
		path = "/apis/" + r.Resource.Group + "/v1"
	}
	if r.Namespace != "" {
		path += "/namespaces/" + url.PathEscape(r.Namespace)
	}
	if path += "/" + r.Resource.Name; r.Name != "" {
		path += "/" + url.PathEscape(r.Name)
	}
	if len(r.Query) > 0 {
		path += "?" + r.Query.Encode()
	}
	return path
}

func (r Request) accept() string {
	switch {
	case !r.MetadataOnly:
		return "application/json"
	case r.Verb == List:
		return "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
	}
	return "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
}

// Client calls one API server. It is safe for concurrent use.
//
// It sends a write again only after a 429, a 401 or a 403, which say that it was not applied. net/http
// adds no repeat of its own: it replays only reads, and what the server is known not to have taken.
type Client struct {
	server    string
	transport http.RoundTripper
	pool      *pool

	mu sync.Mutex
	// throttled is by kind of request, so that a watch that must wait does not hold up a renewal.
	throttled map[string]throttle
}

// throttle is a Retry-After that binds later requests too.
type throttle struct {
	until time.Time
	cause *StatusError
}

// Server returns the API server's URL.
func (c *Client) Server() string { return c.server }

// Disconnect closes the client's connections, and fails the calls on them. A later call opens another.
func (c *Client) Disconnect() { c.pool.close() }

// Do makes a request, and decodes the reply into out unless that is nil. It waits out a Retry-After
// until ctx is done. It returns the server's time, in whole seconds, with a [*StatusError] too.
func (c *Client) Do(ctx context.Context, request Request, out any) (time.Time, error) {
	response, now, err := c.send(ctx, request)
	if err != nil {
		return now, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	if err == nil && out != nil {
		err = json.Unmarshal(data, out)
	}
	if err != nil {
		return now, fmt.Errorf("%s: read the reply: %w", request, err)
	}
	return now, nil
}

// send returns a response only if it tells of success.
func (c *Client) send(ctx context.Context, request Request) (*http.Response, time.Time, error) {
	for refreshed, ready := false, false; ; {
		if err := c.awaitTurn(ctx, request); err != nil {
			return nil, time.Time{}, err
		}
		response, err := c.roundTrip(ctx, request)
		if err != nil {
			return nil, time.Time{}, fmt.Errorf("%s: %w", request, store.ExplainTLS(err))
		}
		now, _ := http.ParseTime(response.Header.Get("Date"))
		if response.StatusCode/100 == 2 {
			return response, now, nil
		}
		body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
		_ = response.Body.Close()
		failure := newStatusError(request, response.StatusCode, body)
		if after := response.Header.Get("Retry-After"); after != "" || failure.Code == http.StatusTooManyRequests {
			c.mu.Lock()
			c.throttled[request.String()] = throttle{time.Now().Add(retryAfter(after, now)), failure}
			c.mu.Unlock()
		}
		switch {
		case failure.Code == http.StatusTooManyRequests:
		case failure.Code == http.StatusUnauthorized && !refreshed:
			// The 401 has had the token fetched anew.
			refreshed = true
		case failure.Code == http.StatusForbidden && !ready:
			// A server that is starting serves before it has read its roles. It may have become ready since the 403.
			if ready = c.isReady(ctx); !ready {
				failure.starting = true
				return nil, now, failure
			}
		default:
			if failure.Code == http.StatusUnauthorized {
				// A certificate that has expired stays with its connection.
				c.Disconnect()
			}
			return nil, now, failure
		}
	}
}

// isReady asks a question that every account may, once the server has read its roles. A proxy may not know it.
func (c *Client) isReady(ctx context.Context) bool {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server+"/readyz", nil)
	if err != nil {
		return false
	}
	response, err := c.transport.RoundTrip(r)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode != http.StatusForbidden && response.StatusCode < http.StatusInternalServerError
}

// retryAfter reads the header, which has seconds or a date.
func retryAfter(header string, now time.Time) time.Duration {
	wait := time.Second
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(header); err == nil {
		wait = date.Sub(cmp.Or(now, time.Now()))
	}
	return min(max(wait, 100*time.Millisecond), maxRetryAfter)
}

func (c *Client) awaitTurn(ctx context.Context, request Request) error {
	c.mu.Lock()
	t := c.throttled[request.String()]
	c.mu.Unlock()
	if wait := time.Until(t.until); wait > 0 && !retry.Sleep(ctx, wait) {
		return fmt.Errorf("%w (%w)", t.cause, ctx.Err())
	}
	return ctx.Err()
}

func (c *Client) roundTrip(ctx context.Context, request Request) (*http.Response, error) {
	var body io.Reader
	if request.Body != nil {
		data, err := json.Marshal(request.Body)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(data)
	}
	r, err := http.NewRequestWithContext(ctx, request.Verb.method(), c.server+request.path(), body)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Accept", request.accept())
	if request.Verb == Patch {
		r.Header.Set("Content-Type", "application/merge-patch+json")
	} else if body != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	// An http.Client would follow a redirect, and take the token along.
	return c.transport.RoundTrip(r)
}
