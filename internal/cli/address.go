//go:build linux || darwin

package cli

import (
	"net/netip"
	"net/url"
	"strings"
)

// isLoopback reports whether an address, a URL or nothing at all stays on this host.
func isLoopback(address string) bool {
	if address == "" {
		return true
	}
	if ip, err := netip.ParseAddr(address); err == nil {
		return ip.IsLoopback()
	}
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(parsed.Hostname())
	return ip.IsLoopback() || strings.EqualFold(parsed.Hostname(), "localhost")
}
