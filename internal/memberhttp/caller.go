package memberhttp

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// relayHeaders are added by proxies and browsers, which would lend their address to anyone.
var relayHeaders = []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip", "Origin", "Sec-Fetch-Site"}

// RefuseCaller returns why a request may not take a hold, or nothing.
func (h *Holds) RefuseCaller(r *http.Request) string {
	caller, _ := netip.ParseAddrPort(r.RemoteAddr)
	address := caller.Addr().Unmap().WithZone("")
	invited := slices.ContainsFunc(h.from, func(p netip.Prefix) bool { return p.Contains(address) })
	switch {
	case !invited && !address.IsLoopback():
		return "only a program on this host may take a hold; allow other networks with --hold-from"
	case slices.ContainsFunc(relayHeaders, func(name string) bool { return r.Header.Get(name) != "" }):
		return "a hold cannot be taken through a proxy or from a browser; call this port directly"
	// Nginx adds no header of its own but this one, which HTTP/1.0 does not need.
	case !r.ProtoAtLeast(1, 1) && strings.EqualFold(r.Header.Get("Connection"), "close"):
		return "a hold cannot be taken through a proxy, and this request is like Nginx's; call this port directly, with HTTP/1.1"
	case !invited && !namesThisPort(r):
		return "a hold cannot be taken through a proxy, and this request names another address; call this port directly, as 127.0.0.1 or localhost"
	}
	return ""
}

// namesThisPort catches a proxy such as HAProxy, which adds nothing and passes on
// the Host that its caller dialled.
func namesThisPort(r *http.Request) bool {
	named := url.URL{Host: r.Host}
	local, known := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if known && named.Port() != "" && named.Port() != strconv.Itoa(local.Port) {
		return false
	}
	ip, _ := netip.ParseAddr(named.Hostname())
	return ip.IsLoopback() || ip.IsUnspecified() || named.Hostname() == "" || strings.EqualFold(named.Hostname(), "localhost")
}

// endAtNginx ends a hold that comes through an Nginx which speaks HTTP/1.1, as it does by
// default from 1.29.7. Its request is exactly its caller's, but it obeys this header: it
// hangs up, answers 500, and logs that the location is missing. Other callers ignore it.
func endAtNginx(w http.ResponseWriter) {
	w.Header().Set("X-Accel-Redirect", "@baton-gives-no-hold-through-a-proxy")
}
