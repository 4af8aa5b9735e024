package session

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	defaultPort = 2181
	maxServers  = 256
	example     = "zk://zk1:2181,zk2:2181,zk3:2181/chroot"
)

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

// ParseTarget reads a connect string whose scheme, if any, has been cut off. Its
// errors never quote what may be a password.
func ParseTarget(text string) (Target, error) {
	var target Target
	text, err := target.cutCredentials(text)
	if err != nil {
		return Target{}, err
	}
	text, query, _ := strings.Cut(text, "?")
	hosts, path, _ := strings.Cut(text, "/")
	options, err := url.ParseQuery(strings.ReplaceAll(query, ";", ","))
	if err != nil {
		return Target{}, errors.New("the options after '?' are malformed; write them as name=value&name=value")
	}
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if name == "backup" {
			hosts += "," + strings.Join(options[name], ",")
		} else {
			target.Ignored = append(target.Ignored, name)
		}
	}
	if target.Servers, err = parseServers(hosts); err != nil {
		return Target{}, err
	}
	if strings.ContainsAny(path, ",;") {
		return Target{}, repeatedChroot(text)
	}
	if target.Chroot, err = parseChroot(path); err != nil {
		return Target{}, err
	}
	return target, nil
}

func (t *Target) cutCredentials(text string) (string, error) {
	at := strings.LastIndex(text, "@")
	if at < 0 {
		return text, nil
	}
	user, password, ok := strings.Cut(text[:at], ":")
	user, userErr := url.PathUnescape(user)
	password, passwordErr := url.PathUnescape(password)
	if !ok || user == "" || userErr != nil || passwordErr != nil || strings.ContainsAny(text[:at], "/?") {
		return "", errors.New("the text before '@' is not user:password; write '/', '?' and '%' in them as %2F, %3F and %25, and keep '@' out of the chroot")
	}
	t.User, t.Password = user, password
	return text[at+1:], nil
}

func splitList(text string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ';' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseServers(text string) ([]string, error) {
	items := splitList(text)
	if len(items) == 0 {
		return nil, errors.New("it names no ZooKeeper server; write it as " + example)
	}
	if len(items) > maxServers {
		return nil, fmt.Errorf("it names %d servers; give at most %d", len(items), maxServers)
	}
	var servers []string
	for _, item := range items {
		server, err := parseServer(item)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers, nil
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

func parseServer(item string) (string, error) {
	host, port, _ := strings.Cut(item, ":")
	switch {
	case strings.ContainsFunc(item, unicode.IsSpace):
		return "", errors.New("a server's address has a space in it; separate servers with commas, as in " + example)
	case strings.HasPrefix(item, "["):
		var closed bool
		host, port, closed = strings.Cut(item[1:], "]")
		if address, err := netip.ParseAddr(host); err != nil || !address.Is6() || !closed || port != "" && port[0] != ':' {
			return "", fmt.Errorf("%q is not an IPv6 address; write one as [::1]:2181", item)
		}
		port = strings.TrimPrefix(port, ":")
	case strings.Contains(port, ":"):
		return "", errors.New("a server's address has several colons; write host:port, with an IPv6 address in brackets, as in [::1]:2181")
	case !hostName.MatchString(host):
		return "", fmt.Errorf("%q is not a host name; write the store as %s", host, example)
	}
	number := uint64(defaultPort)
	if port != "" {
		var err error
		if number, err = strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return "", fmt.Errorf("the port of %s is not a number from 1 to 65535; ZooKeeper's usual one is %d", host, defaultPort)
		}
	}
	return net.JoinHostPort(strings.ToLower(host), strconv.FormatUint(number, 10)), nil
}

// repeatedChroot explains a:2181/app,b:2181/app. Java reads that as one server
// and an odd chroot, so two spellings of it would elect two leaders.
func repeatedChroot(text string) error {
	var hosts []string
	var chroot string
	for _, item := range splitList(text) {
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
