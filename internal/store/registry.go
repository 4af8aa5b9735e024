package store

import (
	"fmt"
	"sync"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

// Opener opens a store from the text after "scheme://".
type Opener func(rest string, options storeurl.Options) (Driver, error)

// packages names the one under stores/ that registers each scheme.
var packages = map[string]string{
	"redis": "redis", "rediss": "redis", "redis+sentinel": "redis", "postgres": "postgres", "mysql": "mysql",
	"etcd": "etcd", storeurl.Kubernetes: "kubernetes",
}

var registered sync.Map

// Register adds a scheme. Each driver does so when it is imported.
func Register(scheme string, open Opener) { registered.Store(scheme, open) }

// Open checks a URL and returns its store. It does not connect or write. Its
// errors never repeat the URL, which may hold a password.
func Open(text string, options storeurl.Options) (Driver, error) {
	s, err := open(text, options)
	if err != nil {
		return nil, fmt.Errorf("bad store: %w", err)
	}
	return s, nil
}

func open(text string, options storeurl.Options) (Driver, error) {
	scheme, rest, err := storeurl.Scheme(text)
	if err != nil {
		return nil, err
	}
	if scheme != storeurl.ZooKeeper && (options.SASL != storeurl.SASL{} || len(options.ACL) > 0) {
		return nil, fmt.Errorf("SASL, Kerberos and ACLs are only for ZooKeeper; remove those settings for a %s store", scheme)
	}
	if opener, ok := registered.Load(scheme); ok {
		return opener.(Opener)(rest, options)
	}
	if name, ok := packages[scheme]; ok {
		return nil, fmt.Errorf(`%s:// is not linked into this program; add import _ "github.com/baton-ha/baton/stores/%s"`, scheme, name)
	}
	return nil, fmt.Errorf("%s:// is not supported; %s", scheme, storeurl.Forms)
}
