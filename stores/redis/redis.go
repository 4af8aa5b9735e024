// Package redis lets [github.com/baton-ha/baton.Open] use redis://, rediss:// and redis+sentinel://:
//
//	import _ "github.com/baton-ha/baton/stores/redis"
//
// Each set of entries is a hash named PREFIX:NAME, and the hash PREFIX:NAME:written has the
// server's time of each entry.
package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/kvstore"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

const (
	schemePlain    = "redis"
	schemeSecure   = "rediss"
	schemeSentinel = "redis+sentinel"
)

const (
	defaultPrefix = "baton"
	// asSentinelSees stands for a number of replicas that follows those that are up.
	asSentinelSees = -1
)

var (
	serverForm   = storeurl.Form{Product: "Redis", Port: 6379, Example: "redis://host:6379/0"}
	sentinelForm = storeurl.Form{Product: "Sentinel", Port: 26379, Example: "redis+sentinel://host1,host2,host3/mymaster/0"}
	prefixForm   = regexp.MustCompile(`^[A-Za-z0-9_.:-]+$`)
)

type backend struct {
	name string
	// servers are the sentinels, if master is set.
	servers              []string
	master               string
	database             int
	prefix               string
	replicas             int
	login, sentinelLogin login
	tls                  *tls.Config
	// learnt are the sentinels beside the URL's.
	learnt atomic.Pointer[[]contact]
}

type login struct{ user, password string }

func init() {
	for _, scheme := range []string{schemePlain, schemeSecure, schemeSentinel} {
		store.Register(scheme, func(text string, options storeurl.Options) (store.Driver, error) {
			return openStore(scheme, text, options)
		})
	}
}

func openStore(scheme, text string, options storeurl.Options) (store.Driver, error) {
	parts, err := options.Parts(text)
	if err != nil {
		return nil, err
	}
	b := &backend{tls: options.TLS, login: login{parts.User, parts.Password}}
	if scheme == schemeSecure && b.tls == nil {
		b.tls = new(tls.Config)
	}
	if parts.User != "" && !parts.HasPassword {
		return nil, errors.New("the text before '@' could be a user or a password; put a colon before the password, and any user before that")
	}
	if err := cmp.Or(b.readPlace(scheme, parts), b.readOptions(parts)); err != nil {
		return nil, err
	}
	return kvstore.Open(b.name, kvstore.Host{Dial: b.dial}), nil
}

func (b *backend) readPlace(scheme string, parts storeurl.Parts) (err error) {
	form := serverForm
	if scheme == schemeSentinel {
		form = sentinelForm
	}
	if b.servers, err = form.Servers(parts.Hosts); err != nil {
		return err
	}
	path, err := parts.Segments()
	b.name = scheme + "://" + strings.Join(b.servers, ",")
	switch {
	case err != nil:
		return err
	case scheme != schemeSentinel && len(b.servers) > 1:
		return errors.New("it names several servers; give the master alone, or its sentinels as " + sentinelForm.Example)
	case scheme == schemeSentinel && len(path) == 0:
		return errors.New("it names no master; write it as " + form.Example)
	case scheme == schemeSentinel:
		b.master, path, b.name = path[0], path[1:], b.name+"/"+url.PathEscape(path[0])
	}
	if len(path) > 0 {
		if b.database, err = strconv.Atoi(path[0]); err != nil || b.database < 0 || len(path) > 1 {
			return fmt.Errorf("the path does not end with a database's number; write it as %s, and keep keys apart with the option prefix", form.Example)
		}
	}
	if b.database > 0 {
		b.name += "/" + strconv.Itoa(b.database)
	}
	return nil
}

func (b *backend) readOptions(parts storeurl.Parts) error {
	known, shown := []string{"prefix", "replicas"}, make(url.Values)
	if b.master != "" {
		known, b.replicas = append(known, "sentinel_user", "sentinel_password"), asSentinelSees
	}
	if err := parts.AllowOptions(known...); err != nil {
		return err
	}
	b.sentinelLogin = login{parts.Options.Get("sentinel_user"), parts.Options.Get("sentinel_password")}
	if b.prefix = cmp.Or(parts.Options.Get("prefix"), defaultPrefix); len(b.prefix) > 100 || !prefixForm.MatchString(b.prefix) {
		return errors.New("the prefix is not valid; use up to 100 of A-Z, a-z, 0-9, '_', '-', '.' and ':'")
	} else if b.prefix != defaultPrefix {
		shown.Set("prefix", b.prefix)
	}
	if text := parts.Options.Get("replicas"); text != "" {
		count, err := strconv.ParseUint(text, 10, 8)
		if err != nil {
			return errors.New("the option replicas is not a number from 0 to 255; give how many must confirm each write")
		}
		b.replicas = int(count)
		shown.Set("replicas", text)
	}
	if len(shown) > 0 {
		b.name += "?" + shown.Encode()
	}
	return nil
}

// dial connects to the master.
func (b *backend) dial(ctx context.Context) (_ kvstore.Conn, err error) {
	c := &conn{backend: b, address: b.servers[0]}
	defer func() {
		if err != nil {
			c.Close()
		}
	}()
	if b.master != "" {
		c.sentinels = newSentinels(b)
		agreed, err := c.sentinels.agree(ctx)
		if err != nil {
			return nil, err
		}
		c.address = agreed.master
	}
	if c.client, err = connect(ctx, c.address, b.tls, b.login, b.database); err != nil {
		return nil, err
	}
	return c, nil
}
