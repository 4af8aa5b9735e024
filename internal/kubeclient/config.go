// Package kubeclient is a small client of the Kubernetes API. client-go finds the credentials
// and signs the requests; its typed clients and its scheme stay out of the program.
package kubeclient

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"
)

// Config is where an API server is, and how to sign in to it.
type Config struct {
	// Namespace is that of the kubeconfig's context, or else the pod's.
	Namespace string
	rest      *rest.Config
}

// Find looks where kubectl does: in $KUBECONFIG, or else ~/.kube/config, and failing those at
// the pod's service account. The arguments, unless empty, are kubectl's flags. It does not connect.
func Find(kubeconfig, context string) (*Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	// These would copy files in the user's home, and print to stderr.
	rules.MigrationRules, rules.WarnIfAllMissing = nil, false
	found := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
	config, err := found.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no Kubernetes credentials; set KUBECONFIG, or run in a pod that mounts its service account's token")
	} else if err != nil {
		return nil, fmt.Errorf("read the Kubernetes credentials: %w; check them with kubectl config view", err)
	}
	namespace, _, err := found.Namespace()
	if err != nil {
		return nil, fmt.Errorf("read the Kubernetes namespace: %w; check it with kubectl config view", err)
	}
	config.UserAgent = "baton"
	if config.ExecProvider != nil {
		config.ExecProvider.StdinUnavailable, config.ExecProvider.StdinUnavailableMessage = true, "standard input is the command's"
	}
	if file := config.BearerTokenFile; file != "" {
		// Left to itself, client-go would send a replaced token for another minute, even after a 401.
		config.BearerToken, config.BearerTokenFile = "", ""
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(file)))
	}
	return &Config{Namespace: namespace, rest: config}, nil
}

// NewClient returns a client with connections of its own. It does not connect.
func (c *Config) NewClient() (*Client, error) {
	server, _, urlErr := rest.DefaultServerUrlFor(c.rest)
	secure, tlsErr := rest.TLSConfigFor(c.rest)
	if err := cmp.Or(urlErr, tlsErr); err != nil {
		return nil, fmt.Errorf("read the Kubernetes credentials: %w; check them with kubectl config view", err)
	}
	base := &pool{tls: secure, proxy: http.ProxyFromEnvironment}
	if c.rest.Proxy != nil {
		base.proxy = c.rest.Proxy
	}
	signed, err := rest.HTTPWrappersForConfig(c.rest, base)
	if err != nil {
		return nil, fmt.Errorf("read the Kubernetes credentials: %w; check them with kubectl config view", err)
	}
	server.User = nil
	return &Client{server: strings.TrimSuffix(server.String(), "/"), transport: signed, pool: base, throttled: make(map[string]throttle)}, nil
}
