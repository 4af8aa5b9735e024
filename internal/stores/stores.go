// Package stores opens the store that a URL names.
package stores

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"

	"github.com/baton-ha/baton/internal/connectstring"
	"github.com/baton-ha/baton/internal/session"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/filestore"
	"github.com/baton-ha/baton/internal/store/zkstore"
)

// Local names the file store in the user's state folder.
const Local = "local"

// ErrNotZooKeeper refuses another store, for what only ZooKeeper can do.
var ErrNotZooKeeper = errors.New("this works only on ZooKeeper; name an ensemble, as in zk://host1,host2,host3/chroot")

const (
	zooKeeper = "zk"
	maxURL    = 16 << 10
	forms     = "use zk://host1,host2,host3/chroot, redis://host, postgres://host/database, mysql://host/database, file:///folder or local"
)

// Options are the settings that do not fit in a URL.
type Options struct {
	Logger         *slog.Logger
	User, Password string
	// TLS is nil for plain TCP.
	TLS          *tls.Config
	FollowConfig bool
	// Servers, if any, replace those of the URL.
	Servers []string
}

// Parts splits the text after a URL's scheme, and adds the options' credentials.
func (o Options) Parts(text string) (connectstring.Parts, error) {
	parts, err := connectstring.Split(text)
	if err == nil {
		err = parts.Adopt(o.User, o.Password)
	}
	return parts, err
}

// Opener opens a store from the text after "scheme://".
type Opener func(rest string, options Options) (store.Store, error)

// packages names the one under stores/ that registers each scheme, and aliases its other spellings.
var (
	packages = map[string]string{"redis": "redis", "rediss": "redis", "redis+sentinel": "redis", "postgres": "postgres", "mysql": "mysql"}
	aliases  = map[string]string{"zookeeper": zooKeeper, "postgresql": "postgres", "mariadb": "mysql"}

	registered sync.Map
)

// Register adds a scheme, for a store that is linked in only when imported.
func Register(scheme string, open Opener) { registered.Store(scheme, open) }

var (
	schemePrefix = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)
	placeholder  = regexp.MustCompile(`\$[{(A-Za-z_]|\{\{`)
)

// Open checks a URL and returns its store. It does not connect or write. Its
// errors never repeat the URL, which may hold a password.
func Open(text string, options Options) (store.Store, error) {
	s, err := open(text, options)
	if err != nil {
		return nil, fmt.Errorf("bad store: %w", err)
	}
	return s, nil
}

func open(text string, options Options) (store.Store, error) {
	scheme, rest, err := split(text)
	switch {
	case err != nil:
		return nil, err
	case scheme == "file" && rest == Local:
		return openLocal(options)
	case scheme == "file":
		return openFile(rest, options)
	case scheme == zooKeeper:
		config, err := sessionConfig(rest, options)
		if err != nil {
			return nil, err
		}
		return zkstore.Open(config), nil
	}
	if opener, ok := registered.Load(scheme); ok {
		return opener.(Opener)(rest, options)
	}
	if name, ok := packages[scheme]; ok {
		return nil, fmt.Errorf(`%s:// is not linked into this program; add import _ "github.com/baton-ha/baton/stores/%s"`, scheme, name)
	}
	return nil, fmt.Errorf("%s:// is not supported; %s", scheme, forms)
}

// split returns the kind of store, and what its opener needs of the text.
func split(text string) (scheme, rest string, err error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case text == "":
		return "", "", errors.New("the value is empty; " + forms)
	case len(text) > maxURL:
		return "", "", fmt.Errorf("the value has %d bytes; keep it within %d", len(text), maxURL)
	case placeholder.MatchString(text[strings.LastIndex(text, "@")+1:]):
		return "", "", errors.New("the value holds a variable that was not expanded; set it, or check the quoting")
	case strings.EqualFold(text, Local):
		return "file", Local, nil
	case strings.HasPrefix(strings.ToLower(text), "file:"):
		return "file", text, nil
	case strings.HasPrefix(strings.ToLower(text), "jdbc:"):
		return "", "", errors.New("the value is a JDBC URL; leave out jdbc: and the driver's options, as in postgres://user:password@host/database")
	case strings.ContainsAny(text[:1], "/.~"):
		return "", "", errors.New("the value is a path; write a folder as file:///folder, with its full path")
	}
	match := schemePrefix.FindStringSubmatch(text)
	if match == nil {
		return zooKeeper, text, nil
	}
	scheme = strings.ToLower(match[1])
	return cmp.Or(aliases[scheme], scheme), text[len(match[0]):], nil
}

// Ensemble reads a URL as Open does, but accepts only ZooKeeper's.
func Ensemble(text string, options Options) (session.Config, error) {
	scheme, rest, err := split(text)
	if err == nil && scheme != zooKeeper {
		err = ErrNotZooKeeper
	}
	var config session.Config
	if err == nil {
		config, err = sessionConfig(rest, options)
	}
	if err != nil {
		return config, fmt.Errorf("bad store: %w", err)
	}
	return config, nil
}

func sessionConfig(text string, options Options) (none session.Config, err error) {
	parts, err := options.Parts(text)
	if err != nil {
		return none, err
	}
	target, err := session.NewTarget(parts)
	if err != nil {
		return none, err
	}
	if len(target.Ignored) > 0 {
		options.Logger.Warn("ignoring options in the store's URL", "options", strings.Join(target.Ignored, ","))
	}
	if len(options.Servers) > 0 {
		target.Servers = options.Servers
	}
	return session.Config{Target: target, Logger: options.Logger, TLS: options.TLS, FollowConfig: options.FollowConfig}, nil
}

func openFile(text string, options Options) (store.Store, error) {
	parsed, err := url.Parse(text)
	if err != nil || strings.ContainsAny(text, "?#") {
		return nil, errors.New("the file URL is malformed; write '%', '?' and '#' in its path as %25, %3F and %23")
	}
	path := parsed.Path
	if runtime.GOOS == "windows" {
		path = filepath.FromSlash(strings.TrimPrefix(path, "/"))
	}
	// A relative path would name another store in each working directory.
	if parsed.Host != "" && parsed.Host != "localhost" || !filepath.IsAbs(path) {
		return nil, errors.New("the file URL has no absolute path; write it with three slashes, as in file:///var/lib/baton")
	}
	return openFolder(path, options)
}

func openLocal(options Options) (store.Store, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, fmt.Errorf("the local store lives in the home folder, but %w; use file:///folder", err)
		}
		state = filepath.Join(home, ".local", "state")
	}
	return openFolder(filepath.Join(state, "baton"), options)
}

func openFolder(path string, options Options) (store.Store, error) {
	if options.User+options.Password != "" || options.TLS != nil {
		options.Logger.Warn("ignoring credentials and TLS, which a file store does not use")
	}
	return filestore.Open(path, options.Logger)
}
