// Package kubeclient is a small client of the Kubernetes API, on client-go's transport. client-go's
// rest and clientcmd stay out: through reflect2 they make the linker keep every method of the
// program, which adds 20 MB to baton.
package kubeclient

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"k8s.io/client-go/transport"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

const accountFolder = "/var/run/secrets/kubernetes.io/serviceaccount/"

// Config is where an API server is, and how to sign in to it.
type Config struct {
	// Namespace is that of the kubeconfig's context, or else the pod's.
	Namespace     string
	server, proxy *url.URL
	transport     transport.Config
}

// Find looks where kubectl does: in $KUBECONFIG, or else ~/.kube/config, and failing those at
// the pod's service account. The arguments, unless empty, are kubectl's flags. It does not connect.
func Find(kubeconfig, context string) (*Config, error) {
	chosen, err := readKubeconfigs(kubeconfig, context)
	if err != nil {
		return nil, badCredentials(err)
	}
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	inPod := host != "" && port != ""
	if inPod {
		_, err = os.Stat(accountFolder + "token")
		inPod = err == nil
	}
	if chosen.cluster.Server == "" && !inPod {
		return nil, fmt.Errorf("found no Kubernetes credentials: %s, or run in a pod that mounts its service account's token", chosen.lack)
	} else if chosen.cluster.Server == "" {
		chosen.cluster = cluster{Server: "https://" + net.JoinHostPort(host, port), CAFile: accountFolder + "ca.crt"}
		chosen.user = user{TokenFile: accountFolder + "token"}
	}
	if chosen.namespace == "" && inPod {
		own, _ := storeurl.ReadText(accountFolder + "namespace")
		chosen.namespace = cmp.Or(os.Getenv("POD_NAMESPACE"), strings.TrimSpace(own))
	}
	config, err := newConfig(chosen)
	if err != nil {
		return nil, badCredentials(err)
	}
	return config, nil
}

func badCredentials(err error) error {
	return fmt.Errorf("read the Kubernetes credentials: %w; check them with kubectl config view", err)
}

func newConfig(chosen selection) (_ *Config, err error) {
	cluster, user := chosen.cluster, chosen.user
	c := &Config{Namespace: cmp.Or(chosen.namespace, "default"), transport: transport.Config{UserAgent: "baton"}}
	if !strings.Contains(cluster.Server, "://") {
		cluster.Server = "https://" + cluster.Server
	}
	// Neither error is passed on, since it would quote any password.
	if c.server, err = url.Parse(cluster.Server); err != nil || c.server.Host == "" {
		return nil, errors.New("the cluster's server is not a URL")
	} else if c.server.User = nil; cluster.Proxy != "" {
		if c.proxy, err = url.Parse(cluster.Proxy); err != nil {
			return nil, errors.New("the cluster's proxy-url is not a URL")
		}
	}
	c.transport.Impersonate = transport.ImpersonationConfig{UserName: user.As, UID: user.AsUID, Groups: user.AsGroups, Extra: user.AsExtra}
	// As with kubectl, no credential goes to a server without TLS.
	if c.server.Scheme != "https" {
		return c, nil
	}
	c.transport.TLS = transport.TLSConfig{
		CAFile: cluster.CAFile, CAData: cluster.CA, Insecure: cluster.Insecure, ServerName: cluster.ServerName,
		CertFile: user.CertFile, CertData: user.Cert, KeyFile: user.KeyFile, KeyData: user.Key,
	}
	_, unreadable := os.ReadFile(user.TokenFile)
	hasCertificate := user.CertFile != "" || len(user.Cert) > 0
	switch {
	case user.TokenFile != "" && unreadable != nil && user.Token == "":
		return nil, fmt.Errorf("the token's file: %w", unreadable)
	case unreadable == nil:
		// BearerTokenFile would send a replaced token for another minute, even after a 401.
		c.transport.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(user.TokenFile)))
	case user.Token != "" || user.Username != "":
		c.transport.BearerToken, c.transport.Username, c.transport.Password = user.Token, user.Username, user.Password
	case hasCertificate:
		// As with kubectl, a plugin is only for a user who has nothing else.
	case user.Exec != nil:
		p := &plugin{exec: *user.Exec, cluster: cluster, turn: make(chan struct{}, 1)}
		c.transport.Wrap(p.sign)
		c.transport.TLS.GetCertHolder = &transport.GetCertHolder{GetCert: p.certificate}
	case user.AuthProvider != nil:
		return nil, errors.New("the user has an auth-provider, which baton does not support; use its exec plugin")
	}
	return c, nil
}

// NewClient returns a client with connections of its own. It does not connect.
func (c *Config) NewClient() (*Client, error) {
	// client-go writes the files' content into the settings.
	settings := c.transport
	secure, err := transport.TLSConfigFor(&settings)
	if err != nil {
		return nil, badCredentials(err)
	}
	base := &pool{tls: secure, proxy: http.ProxyFromEnvironment}
	if c.proxy != nil {
		base.proxy = http.ProxyURL(c.proxy)
	}
	signed, err := transport.HTTPWrappersForConfig(&settings, base)
	if err != nil {
		return nil, badCredentials(err)
	}
	return &Client{server: strings.TrimSuffix(c.server.String(), "/"), transport: signed, pool: base, throttled: make(map[string]throttle)}, nil
}
