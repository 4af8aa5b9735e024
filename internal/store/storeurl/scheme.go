package storeurl

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
)

// Local names the file store in the user's state folder.
const Local = "local"

// The schemes that every program has.
const (
	ZooKeeper = "zk"
	File      = "file"
)

// Kubernetes is the scheme whose credentials are found, and not given.
const Kubernetes = "kubernetes"

// Forms lists the kinds of URL, for an error message.
const Forms = "use zk://host1,host2,host3/chroot, etcd://host1,host2,host3/prefix, kubernetes://namespace, redis://host, postgres://host/database, mysql://host/database, file:///folder or local"

const maxURL = 16 << 10

var aliases = map[string]string{"zookeeper": ZooKeeper, "postgresql": "postgres", "mariadb": "mysql", "k8s": Kubernetes}

var (
	schemePrefix = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)
	placeholder  = regexp.MustCompile(`\$[{(A-Za-z_]|\{\{`)
)

// Options are the settings that do not fit in a URL.
type Options struct {
	Logger         *slog.Logger
	User, Password string
	// TLS is nil for plain TCP.
	TLS                    *tls.Config
	FollowConfig, ReadOnly bool
	SASL                   SASL
	// ACL names the identities that new nodes admit, as scheme:id.
	ACL []string
	// Servers, if any, replace those of the URL.
	Servers []string
}

// Parts splits the text after a URL's scheme, and adds the options' credentials.
func (o Options) Parts(text string) (Parts, error) {
	parts, err := Split(text)
	switch {
	case err != nil || o.User == "" && o.Password == "":
		return parts, err
	case parts.HasPassword || parts.User != "" && parts.User != o.User:
		return parts, errors.New("credentials are given both in the URL and apart from it; remove them from the URL")
	}
	parts.User, parts.Password, parts.HasPassword = o.User, o.Password, true
	return parts, nil
}

// Scheme returns the kind of store, and what its opener needs of the text.
func Scheme(text string) (scheme, rest string, err error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case text == "":
		return "", "", errors.New("the value is empty; " + Forms)
	case len(text) > maxURL:
		return "", "", fmt.Errorf("the value has %d bytes; keep it within %d", len(text), maxURL)
	case placeholder.MatchString(text[strings.LastIndex(text, "@")+1:]):
		return "", "", errors.New("the value holds a variable that was not expanded; set it, or check the quoting")
	case strings.EqualFold(text, Local):
		return File, Local, nil
	case strings.HasPrefix(strings.ToLower(text), "file:"):
		return File, text, nil
	case strings.HasPrefix(strings.ToLower(text), "jdbc:"):
		return "", "", errors.New("the value is a JDBC URL; leave out jdbc: and the driver's options, as in postgres://user:password@host/database")
	case strings.ContainsAny(text[:1], "/.~"):
		return "", "", errors.New("the value is a path; write a folder as file:///folder, with its full path")
	}
	match := schemePrefix.FindStringSubmatch(text)
	if match == nil {
		return ZooKeeper, text, nil
	}
	scheme = strings.ToLower(match[1])
	return cmp.Or(aliases[scheme], scheme), text[len(match[0]):], nil
}
