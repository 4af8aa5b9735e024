package kubeclient

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/store"
)

const (
	pluginTimeout = time.Minute
	minRefresh    = time.Second
)

type execSettings struct {
	APIVersion, Command, InstallHint string
	Args                             []string
	Env                              []struct{ Name, Value string }
	ProvideClusterInfo               bool
}

// plugin gets credentials from a program, such as a cloud's.
type plugin struct {
	exec    execSettings
	cluster cluster
	// turn lets one run go on at a time.
	turn    chan struct{}
	current atomic.Pointer[credential]
}

type credential struct {
	token       string
	certificate *tls.Certificate
	// Both are zero if it never expires.
	expires, refresh time.Time
}

func (c *credential) valid() bool {
	return c != nil && (c.expires.IsZero() || time.Now().Before(c.expires))
}

func (c *credential) fresh() bool {
	return c != nil && (c.expires.IsZero() || time.Now().Before(c.refresh))
}

// scheduled returns c with its next refresh. A plugin with a cache gives the same answer until near its end.
func (c credential) scheduled() *credential {
	if !c.expires.IsZero() {
		c.refresh = time.Now().Add(max(time.Until(c.expires)/2, minRefresh))
	}
	return &c
}

// credential runs the plugin ahead of the expiry, because a cloud's can take longer than a renewal may.
// For the same reason a run outlasts its caller.
func (p *plugin) credential(ctx context.Context) (*credential, error) {
	if c := p.current.Load(); c.valid() {
		if !c.fresh() {
			select {
			case p.turn <- struct{}{}:
				go func() { _, _ = p.refresh() }() // A failure shows once c has expired.
			default:
			}
		}
		return c, nil
	}
	select {
	case p.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, p.unanswered(ctx)
	}
	var c *credential
	done := make(chan error, 1)
	go func() {
		var err error
		c, err = p.refresh()
		done <- err
	}()
	select {
	case err := <-done:
		return c, err
	case <-ctx.Done():
		return nil, p.unanswered(ctx)
	}
}

func (p *plugin) unanswered(ctx context.Context) error {
	return fmt.Errorf("the kubeconfig's plugin %s has not answered yet: %w", p.exec.Command, ctx.Err())
}

// refresh needs the turn, and gives it up.
func (p *plugin) refresh() (*credential, error) {
	defer func() { <-p.turn }()
	old := p.current.Load()
	if old.valid() && old.fresh() {
		return old, nil
	}
	c, err := p.run()
	if err != nil {
		if old.valid() {
			p.current.CompareAndSwap(old, old.scheduled())
		}
		return nil, fmt.Errorf("the login is %w: the kubeconfig's plugin %s %w; check that kubectl works for this user", store.ErrRefused, p.exec.Command, err)
	}
	c = c.scheduled()
	p.current.Store(c)
	return c, nil
}

func (p *plugin) run() (*credential, error) {
	spec := map[string]any{"interactive": false}
	if p.exec.ProvideClusterInfo {
		told := p.cluster
		for _, e := range told.Extensions {
			if e.Name == "client.authentication.k8s.io/exec" {
				told.Config = e.Extension
			}
		}
		if len(told.CA) == 0 && told.CAFile != "" {
			told.CA, _ = os.ReadFile(told.CAFile)
		}
		told.CAFile, told.Extensions = "", nil
		spec["cluster"] = told
	}
	info, err := json.Marshal(map[string]any{"apiVersion": p.exec.APIVersion, "kind": "ExecCredential", "spec": spec})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), pluginTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.exec.Command, p.exec.Args...) //nolint:gosec // The user's kubeconfig names it.
	cmd.Env, cmd.Stderr, cmd.WaitDelay = append(os.Environ(), "KUBERNETES_EXEC_INFO="+string(info)), os.Stderr, time.Second
	for _, variable := range p.exec.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	output, err := cmd.Output()
	// A supervisor reaps all its children, and may get to this one first. The output then has to tell.
	if err != nil && !errors.Is(err, syscall.ECHILD) {
		return nil, fmt.Errorf("has failed: %s", strings.TrimSpace(err.Error()+" "+p.exec.InstallHint))
	}
	var reply struct {
		Status struct {
			Token, ClientCertificateData, ClientKeyData string
			ExpirationTimestamp                         time.Time
		}
	}
	status := &reply.Status
	if json.Unmarshal(output, &reply) != nil || status.Token+status.ClientCertificateData == "" {
		return nil, errors.New("has printed no ExecCredential with a token or a certificate")
	}
	c := &credential{token: status.Token, expires: status.ExpirationTimestamp}
	if status.ClientCertificateData != "" {
		pair, err := tls.X509KeyPair([]byte(status.ClientCertificateData), []byte(status.ClientKeyData))
		if err != nil {
			return nil, fmt.Errorf("has printed a bad certificate: %w", err)
		}
		c.certificate = &pair
	}
	return c, nil
}

// certificate is called for a handshake, by which time the request has had the plugin run.
func (p *plugin) certificate() (*tls.Certificate, error) {
	if c := p.current.Load(); c != nil {
		return c.certificate, nil
	}
	return nil, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (p *plugin) sign(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		c, err := p.credential(r.Context())
		if err != nil {
			return nil, err
		}
		if c.token != "" {
			r = r.Clone(r.Context())
			r.Header.Set("Authorization", "Bearer "+c.token)
		}
		response, err := next.RoundTrip(r)
		if err == nil && response.StatusCode == http.StatusUnauthorized {
			p.current.CompareAndSwap(c, nil)
		}
		return response, err
	})
}
