package zk

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/zk/sasl"
)

var form = storeurl.Form{Product: "ZooKeeper", Port: 2181, Example: "zk://zk1:2181,zk2:2181,zk3:2181/chroot"}

// Target is what a connect string says.
type Target struct {
	// Servers are host:port pairs.
	Servers []string
	// Chroot is empty, or a path without a final slash.
	Chroot string
	// User and Password are digest credentials.
	User, Password string
	// Ignored names the options that mean nothing to baton.
	Ignored []string
}

// String leaves out the credentials.
func (t Target) String() string { return "zk://" + strings.Join(t.Servers, ",") + t.Chroot }

// NewTarget reads the parts of a connect string.
func NewTarget(parts storeurl.Parts) (Target, error) {
	target, hosts := Target{User: parts.User, Password: parts.Password}, parts.Hosts
	if parts.HasPassword != (parts.User != "") || strings.Contains(parts.User, ":") {
		return Target{}, errors.New("the credentials are not user:password; give both, and no colon in the user's name")
	}
	for _, name := range slices.Sorted(maps.Keys(parts.Options)) {
		if name == "backup" {
			hosts += "," + strings.Join(parts.Options[name], ",")
		} else {
			target.Ignored = append(target.Ignored, name)
		}
	}
	var err error
	if target.Servers, err = form.Servers(hosts); err != nil {
		return Target{}, err
	}
	if strings.ContainsAny(parts.Path, ",;") {
		return Target{}, repeatedChroot(parts.Hosts + "/" + parts.Path)
	}
	if target.Chroot, err = parseChroot(parts.Path); err != nil {
		return Target{}, err
	}
	return target, nil
}

// repeatedChroot explains a:2181/app,b:2181/app. Java reads that as one server
// and an odd chroot, so two spellings of it would elect two leaders.
func repeatedChroot(text string) error {
	var hosts []string
	var chroot string
	for _, item := range storeurl.Items(text) {
		host, path, _ := strings.Cut(item, "/")
		hosts = append(hosts, host)
		if chroot == "" {
			chroot = path
		}
	}
	return fmt.Errorf("the chroot comes before the end of the server list; write it once, at the end: %q", strings.Join(hosts, ",")+"/"+chroot)
}

func parseChroot(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	chroot := "/" + strings.TrimSuffix(path, "/")
	elements := strings.Split(chroot[1:], "/")
	switch {
	case slices.ContainsFunc(elements, func(e string) bool { return e == "" || e == "." || e == ".." }):
		return "", fmt.Errorf("the chroot %q has an empty, '.' or '..' element; write it as a plain path, such as /app/prod", "/"+path)
	case strings.ContainsFunc(chroot, forbiddenInPath):
		return "", fmt.Errorf("the chroot %q has a character that ZooKeeper forbids; remove it", chroot)
	case elements[0] == "zookeeper":
		return "", errors.New("the chroot is under /zookeeper, which the server keeps for itself; choose another")
	}
	return chroot, nil
}

func forbiddenInPath(r rune) bool {
	return unicode.IsControl(r) || r >= 0xd800 && r <= 0xf8ff || r >= 0xfff0
}

// ErrNotZooKeeper refuses another store, for what only ZooKeeper can do.
var ErrNotZooKeeper = errors.New("this works only on ZooKeeper; name an ensemble, as in zk://host1,host2,host3/chroot")

// ParseURL reads a store's URL, which must be ZooKeeper's.
func ParseURL(text string, options storeurl.Options) (Config, error) {
	scheme, rest, err := storeurl.Scheme(text)
	if err == nil && scheme != storeurl.ZooKeeper {
		err = ErrNotZooKeeper
	}
	var config Config
	if err == nil {
		config, err = NewConfig(rest, options)
	}
	if err != nil {
		return config, fmt.Errorf("bad store: %w", err)
	}
	return config, nil
}

// NewConfig reads the text after a URL's scheme.
func NewConfig(text string, options storeurl.Options) (none Config, err error) {
	parts, err := options.Parts(text)
	if err != nil {
		return none, err
	}
	target, err := NewTarget(parts)
	if err != nil {
		return none, err
	}
	if len(target.Ignored) > 0 {
		options.Logger.Warn("ignoring options in the store's URL", "options", strings.Join(target.Ignored, ","))
	}
	if len(options.Servers) > 0 {
		target.Servers = options.Servers
	}
	config := Config{Target: target, Logger: options.Logger, TLS: options.TLS, SASL: options.SASL, FollowConfig: options.FollowConfig, ReadOnly: options.ReadOnly}
	config.SASL.Mechanism = strings.ToLower(config.SASL.Mechanism)
	if config.ACL, err = parseIdentities(options.ACL); err != nil {
		return none, err
	}
	return config, sasl.Check(config.sasl(nil))
}
