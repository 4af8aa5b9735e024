// Package etcd lets [github.com/baton-ha/baton.Open] use etcd://a,b,c[:2379]/prefix:
//
//	import _ "github.com/baton-ha/baton/stores/etcd"
//
// It needs etcd 3.4 or later. Each entry is a key named /PREFIX/SET/NAME.
package etcd

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/kvstore"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

const (
	defaultPrefix = "baton"
	maxPrefix     = 200
)

var (
	form       = storeurl.Form{Product: "etcd", Port: 2379, Example: "etcd://host1,host2,host3/prefix"}
	prefixForm = regexp.MustCompile(`^[A-Za-z0-9_.:/-]+$`)
)

// backend is what outlasts a connection.
type backend struct {
	servers []string
	// prefix begins and ends with a slash.
	prefix         string
	user, password string
	tls            *tls.Config

	// preferred is the index of the server that a dial tries first.
	preferred atomic.Int64
	// cluster is the ID on which the servers last agreed.
	cluster atomic.Uint64
	// lease is the one that the session's key was last given.
	lease atomic.Pointer[lease]
	skew  atomic.Pointer[skew]
}

func init() { store.Register("etcd", openStore) }

func openStore(text string, options storeurl.Options) (store.Driver, error) {
	b, err := newBackend(text, options)
	if err != nil {
		return nil, err
	}
	name := "etcd://" + strings.Join(b.servers, ",") + strings.TrimSuffix(b.prefix, "/")
	return kvstore.Open(name, kvstore.Host{Dial: b.dial}), nil
}

func newBackend(text string, options storeurl.Options) (*backend, error) {
	if strings.Contains(text, "http://") || strings.Contains(text, "https://") {
		return nil, errors.New("a server has a scheme of its own; write the store as " + form.Example + ", and add --tls for https")
	}
	parts, err := options.Parts(text)
	if err != nil {
		return nil, err
	}
	servers, serversErr := form.Servers(parts.Hosts)
	path, pathErr := parts.Segments()
	prefix := cmp.Or(strings.Join(path, "/"), defaultPrefix)
	switch err := cmp.Or(serversErr, pathErr); {
	case err != nil:
		return nil, err
	case len(parts.Options) > 0:
		return nil, errors.New("etcd:// takes no options after '?'; give the prefix as the path, as in " + form.Example)
	case len(prefix) > maxPrefix || !prefixForm.MatchString(prefix) || slices.Contains(strings.Split(prefix, "/"), ""):
		return nil, fmt.Errorf("the prefix is not valid; use up to %d of A-Z, a-z, 0-9, '_', '-', '.' and ':', with '/' between its parts", maxPrefix)
	case (parts.User == "") != (parts.Password == ""):
		return nil, errors.New("etcd needs a user and a password together; give both or, with a client certificate, neither")
	}
	return &backend{servers: servers, prefix: "/" + prefix + "/", user: parts.User, password: parts.Password, tls: options.TLS}, nil
}
