package floatingip

import (
	"fmt"
	"net/netip"
	"slices"
)

// ParseAddresses reads addresses such as 10.0.0.50/24. One with no length gets Bits of
// its whole size, and is then looked for in all of the host's networks.
func ParseAddresses(texts []string) (addresses []netip.Prefix, err error) {
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		if address, notOne := netip.ParseAddr(text); notOne == nil {
			if address.Zone() != "" {
				return nil, fmt.Errorf("%.60q has a zone; leave it out, and use --interface", text)
			}
			prefix, err = address.Prefix(address.BitLen())
		}
		switch address := prefix.Addr(); {
		case err != nil:
			return nil, fmt.Errorf("%.60q is not an address; write one such as 192.0.2.50/24 or 2001:db8::50/64", text)
		case address.Is4In6():
			return nil, fmt.Errorf("%s is an IPv4 address in IPv6's form; write %s", text, address.Unmap())
		case !address.IsGlobalUnicast():
			return nil, fmt.Errorf("%s cannot float, as it is a loopback, link-local, multicast or unspecified address; pick a free one in the hosts' network", text)
		case slices.ContainsFunc(addresses, func(p netip.Prefix) bool { return p.Addr() == address }):
			return nil, fmt.Errorf("%s is given twice; keep one", address)
		}
		addresses = append(addresses, prefix)
	}
	return addresses, nil
}
