// Package storeurl reads how to reach a store: its settings, and its URL of the form
// scheme://user:password@host:port,host:port/path?options. Its errors never quote what may be a password.
package storeurl

import (
	"cmp"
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

const maxServers = 256

// Form is what differs between stores.
type Form struct {
	Product string
	Port    int
	Example string
}

// Parts are those of a connect string. Hosts and Path are as they were written.
type Parts struct {
	User, Password string
	// HasPassword tells "user:@" from "user@".
	HasPassword bool
	Hosts, Path string
	Options     url.Values
}

// Split cuts a text into its parts.
func Split(text string) (parts Parts, err error) {
	if at := strings.LastIndex(text, "@"); at >= 0 {
		var userErr, passwordErr error
		parts.User, parts.Password, parts.HasPassword = strings.Cut(text[:at], ":")
		parts.User, userErr = url.PathUnescape(parts.User)
		parts.Password, passwordErr = url.PathUnescape(parts.Password)
		if userErr != nil || passwordErr != nil || strings.ContainsAny(text[:at], "/?") {
			return Parts{}, errors.New("the text before '@' is not user:password; write '/', '?' and '%' in them as %2F, %3F and %25, and any later '@' as %40")
		}
		text = text[at+1:]
	}
	text, query, _ := strings.Cut(text, "?")
	parts.Hosts, parts.Path, _ = strings.Cut(text, "/")
	if parts.Options, err = url.ParseQuery(strings.ReplaceAll(query, ";", ",")); err != nil {
		return Parts{}, errors.New("the options after '?' are malformed; write them as name=value&name=value")
	}
	return parts, nil
}

// Items splits a list at commas and semicolons.
func Items(text string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ';' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Servers returns the distinct host:port pairs of a list.
func (f Form) Servers(text string) ([]string, error) {
	items := Items(text)
	if len(items) == 0 {
		return nil, fmt.Errorf("it names no %s server; write it as %s", f.Product, f.Example)
	}
	if len(items) > maxServers {
		return nil, fmt.Errorf("it names %d servers; give at most %d", len(items), maxServers)
	}
	var servers []string
	for _, item := range items {
		server, err := f.Server(item)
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

// Server returns one item as host:port.
func (f Form) Server(item string) (string, error) {
	host, port, _ := strings.Cut(item, ":")
	switch {
	case strings.ContainsFunc(item, unicode.IsSpace):
		return "", errors.New("a server's address has a space in it; separate servers with commas, as in " + f.Example)
	case strings.HasPrefix(item, "["):
		var closed bool
		host, port, closed = strings.Cut(item[1:], "]")
		if address, err := netip.ParseAddr(host); err != nil || !address.Is6() || !closed || port != "" && port[0] != ':' {
			return "", fmt.Errorf("%q is not an IPv6 address; write one as [::1]:%d", item, f.Port)
		}
		port = strings.TrimPrefix(port, ":")
	case strings.Contains(port, ":"):
		return "", fmt.Errorf("a server's address has several colons; write host:port, with an IPv6 address in brackets, as in [::1]:%d", f.Port)
	case !hostName.MatchString(host):
		return "", fmt.Errorf("%q is not a host name; write the store as %s", host, f.Example)
	}
	number := uint64(f.Port) //nolint:gosec // It is a constant.
	if port != "" {
		var err error
		if number, err = strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return "", fmt.Errorf("the port of %s is not a number from 1 to 65535; %s's usual one is %d", host, f.Product, f.Port)
		}
	}
	return net.JoinHostPort(strings.ToLower(host), strconv.FormatUint(number, 10)), nil
}

// Database returns the servers and the database of an SQL store, and allows only the given options.
func (f Form) Database(parts Parts, options ...string) (servers []string, database string, err error) {
	servers, serversErr := f.Servers(parts.Hosts)
	path, pathErr := parts.Segments()
	if err := cmp.Or(serversErr, pathErr, parts.AllowOptions(options...)); err != nil {
		return nil, "", err
	}
	// PostgreSQL's default is the user's name, which would give each user a store of its own.
	if len(path) != 1 {
		return nil, "", errors.New("the path is not one database's name; write it as " + f.Example)
	}
	return servers, path[0], nil
}

// AllowOptions refuses any others, because a mistyped one may have been meant to keep two stores apart.
func (p *Parts) AllowOptions(names ...string) error {
	for name, values := range p.Options {
		if !slices.Contains(names, name) {
			// The name may be the rest of a password.
			if slices.ContainsFunc(slices.Collect(maps.Keys(p.Options)), secretOption.MatchString) {
				return fmt.Errorf("an option is not known; use only %s, and write '&' in a password as %%26", strings.Join(names, ", "))
			}
			return fmt.Errorf("the option %.40q is not known; use only %s", name, strings.Join(names, ", "))
		} else if len(values) > 1 || values[0] == "" {
			return fmt.Errorf("the option %s is empty or repeated; give it one value", name)
		}
	}
	return nil
}

// Segments returns the path's elements, unescaped.
func (p *Parts) Segments() ([]string, error) {
	if p.Path == "" {
		return nil, nil
	}
	segments := strings.Split(strings.TrimSuffix(p.Path, "/"), "/")
	for i, segment := range segments {
		var err error
		if segments[i], err = url.PathUnescape(segment); err != nil || segment == "" || strings.ContainsFunc(segments[i], unicode.IsControl) {
			return nil, errors.New("the path has an empty or malformed part; write '%' in it as %25")
		}
	}
	return segments, nil
}

var (
	login        = regexp.MustCompile(`^([\s\x{feff}]*(?:[\w+.-]+://)?)(?:[^/?]*:[^/?]*@)?`)
	secretOption = regexp.MustCompile(`(?i)^[^=]*(password|secret|token|auth)`)
)

// WithoutSecrets returns a whole URL without its passwords, and the users that go with them.
func WithoutSecrets(text string) string {
	place, query, _ := strings.Cut(login.ReplaceAllString(text, "$1"), "?")
	if query = strings.Join(slices.DeleteFunc(strings.Split(query, "&"), secretOption.MatchString), "&"); query != "" {
		return place + "?" + query
	}
	return place
}
