package kubeclient

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"
)

const pluginTimeout = time.Minute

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
	expires     time.Time
}

func (c *credential) valid() bool {
	return c != nil && (c.expires.IsZero() || time.Now().Before(c.expires))
}

// credential lets a run outlast its caller, or a plugin that is slower than a renewal's deadline would never finish.
func (p *plugin) credential(ctx context.Context) (*credential, error) {
	if c := p.current.Load(); c.valid() {
		return c, nil
	}
	select {
	case p.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var c *credential
	done := make(chan error, 1)
	go func() {
		defer func() { <-p.turn }()
		var err error
		if c = p.current.Load(); !c.valid() {
			c, err = p.run()
			p.current.Store(c)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return c, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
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
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig's plugin %s has failed: %s", p.exec.Command, strings.TrimSpace(err.Error()+" "+p.exec.InstallHint))
	}
	var reply struct {
		Status struct {
			Token, ClientCertificateData, ClientKeyData string
			ExpirationTimestamp                         time.Time
		}
	}
	status := &reply.Status
	if json.Unmarshal(output, &reply) != nil || status.Token+status.ClientCertificateData == "" {
		return nil, fmt.Errorf("the kubeconfig's plugin %s has printed no ExecCredential with a token or a certificate", p.exec.Command)
	}
	c := &credential{token: status.Token, expires: status.ExpirationTimestamp}
	if status.ClientCertificateData != "" {
		pair, err := tls.X509KeyPair([]byte(status.ClientCertificateData), []byte(status.ClientKeyData))
		if err != nil {
			return nil, fmt.Errorf("the kubeconfig's plugin %s has printed a bad certificate: %w", p.exec.Command, err)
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
