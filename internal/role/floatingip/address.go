package floatingip

import (
	"fmt"
	"hash/fnv"
	"net/netip"
	"slices"
	"time"
)

// Config describes the addresses of one member.
type Config struct {
	Group     string
	Addresses []netip.Prefix
	// Interface, if empty, is found for each address by its network.
	Interface string
	// Lease is also how long the keeper may take to answer.
	Lease time.Duration
}

// deviceName is the same for members of one group, which may share a host. It fits the kernel's 15 bytes.
func (c Config) deviceName() string {
	hash := fnv.New32a()
	lowest := slices.MinFunc(c.Addresses, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	_, _ = fmt.Fprintln(hash, c.Group, lowest.Addr())
	return fmt.Sprintf("baton-%08x", hash.Sum32())
}

// ParseAddresses reads addresses such as 10.0.0.50/24. The length may be left out.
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
