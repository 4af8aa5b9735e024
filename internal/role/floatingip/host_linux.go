package floatingip

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/jsimonetti/rtnetlink/v2"

	"github.com/baton-ha/baton"
)

// link is a real interface, with the addresses that are answered for on it.
type link struct {
	name      string
	addresses []netip.Prefix
}

// host is the interfaces of this host at one moment.
type host []hostInterface

type hostInterface struct {
	net.Interface
	addresses []netip.Prefix
}

func readHost() (h host, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list the interfaces: %w", err)
	}
	var messages []rtnetlink.AddressMessage
	if err := withNetlink(func(c *rtnetlink.Conn) (err error) { messages, err = c.Address.List(); return err }); err != nil {
		return nil, fmt.Errorf("list the addresses: %w", err)
	}
	byIndex := make(map[int][]netip.Prefix)
	for _, m := range messages {
		if m.Attributes == nil {
			continue
		}
		// Where both are set, Address may be the peer's.
		ip := m.Attributes.Local
		if ip == nil {
			ip = m.Attributes.Address
		}
		if address, ok := netip.AddrFromSlice(ip); ok {
			byIndex[int(m.Index)] = append(byIndex[int(m.Index)], netip.PrefixFrom(address, int(m.PrefixLength)))
		}
	}
	for _, i := range interfaces {
		h = append(h, hostInterface{i, byIndex[i.Index]})
	}
	return h, nil
}

func withNetlink(call func(*rtnetlink.Conn) error) error {
	conn, err := rtnetlink.Dial(nil)
	if err != nil {
		return fmt.Errorf("open a netlink socket: %w", err)
	}
	defer conn.Close()
	return call(conn)
}

func (h host) find(match func(hostInterface) bool) (hostInterface, bool) {
	if at := slices.IndexFunc(h, match); at >= 0 {
		return h[at], true
	}
	return hostInterface{}, false
}

func (h host) named(name string) (hostInterface, bool) {
	return h.find(func(i hostInterface) bool { return i.Name == name })
}

func (i hostInterface) up() bool { return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagRunning != 0 }

func (i hostInterface) ethernet() bool { return len(i.HardwareAddr) == 6 }

func (i hostInterface) has(address netip.Addr) bool {
	return slices.ContainsFunc(i.addresses, func(own netip.Prefix) bool { return own.Addr() == address })
}

// network returns the interface's network that has a floating address.
func (i hostInterface) network(floating netip.Prefix) (netip.Prefix, bool) {
	for _, own := range i.addresses {
		switch {
		case own.Contains(floating.Addr()):
			return own.Masked(), true
		case own.IsSingleIP() && floating.Contains(own.Addr()):
			// DHCPv6 gives out addresses with no network, so the floating one's length has to say.
			return floating.Masked(), true
		}
	}
	return netip.Prefix{}, false
}

// place finds the interface of each address.
func (h host) place(addresses []netip.Prefix, name string) (links []link, err error) {
	for _, address := range addresses {
		i, err := h.interfaceFor(address, name)
		if err != nil {
			return nil, err
		}
		if network, ok := i.network(address); ok && reserved(address.Addr(), network) {
			return nil, fmt.Errorf("%s stands for the whole network %s; pick a free address in it", address.Addr(), network)
		}
		at := slices.IndexFunc(links, func(l link) bool { return l.name == i.Name })
		if at < 0 {
			at, links = len(links), append(links, link{name: i.Name})
		}
		links[at].addresses = append(links[at].addresses, address)
	}
	return links, nil
}

func (h host) interfaceFor(address netip.Prefix, name string) (hostInterface, error) {
	candidates := slices.DeleteFunc(slices.Clone(h), func(i hostInterface) bool { return !i.ethernet() })
	if name != "" {
		switch i, ok := h.named(name); {
		case !ok:
			return i, fmt.Errorf("there is no interface %.40q; this host has %s", name, candidates)
		case !i.ethernet():
			return i, fmt.Errorf("%s is not an Ethernet interface, so it has no neighbours to tell; this host has %s", name, candidates)
		case !i.up() && len(i.networks(address.Addr().Is4())) == 0:
			// It may get its addresses when it comes up. The health check looks at them then.
			return i, nil
		default:
			candidates = host{i}
		}
	}
	fitting := slices.DeleteFunc(slices.Clone(candidates), func(i hostInterface) bool { _, ok := i.network(address); return !ok })
	switch len(fitting) {
	case 0:
		return hostInterface{}, fmt.Errorf("%s is outside the networks of %s; pick a free address in one of them", address.Addr(), candidates)
	case 1:
		return fitting[0], nil
	}
	return hostInterface{}, fmt.Errorf("%s is in the networks of %s; choose one with --interface", address.Addr(), fitting)
}

func (i hostInterface) networks(ipv4 bool) (networks []string) {
	for _, own := range i.addresses {
		if own.Addr().IsGlobalUnicast() && own.Addr().Is4() == ipv4 {
			networks = append(networks, own.Masked().String())
		}
	}
	slices.Sort(networks)
	return slices.Compact(networks)
}

// String lists the interfaces with their networks, for an error.
func (h host) String() string {
	const most = 8
	var words []string
	for _, i := range h[:min(len(h), most)] {
		notes := append(i.networks(true), i.networks(false)...)
		if !i.up() {
			notes = append(notes, "down")
		} else if len(notes) == 0 {
			notes = []string{"no address"}
		}
		words = append(words, i.Name+" ("+strings.Join(notes, ", ")+")")
	}
	if len(h) == 0 {
		return "no Ethernet interface"
	} else if len(h) > most {
		words = append(words, fmt.Sprint(len(h)-most, " more"))
	}
	return strings.Join(words, " and ")
}

// reserved reports whether an address is its network's own, or its broadcast address.
func reserved(address netip.Addr, network netip.Prefix) bool {
	spare := address.BitLen() - network.Bits()
	if spare < 2 {
		return false
	}
	mask := uint32(uint64(1)<<min(spare, 32) - 1)
	return address == network.Addr() || address.Is4() && binary.BigEndian.Uint32(address.AsSlice())&mask == mask
}

// checkLinks returns nil if neighbours could reach every address here.
func (h host) checkLinks(links []link) error {
	for _, l := range links {
		i, ok := h.named(l.name)
		if !ok {
			return baton.PublicError("the interface " + l.name + " is gone")
		} else if !i.up() {
			return baton.PublicError("the interface " + l.name + " is down")
		}
		for _, address := range l.addresses {
			if _, ok := i.network(address); !ok {
				return baton.PublicError(fmt.Sprintf("the interface %s has no address in the network of %s", l.name, address.Addr()))
			}
		}
	}
	return nil
}

// checkNoCopy refuses an address that this host would go on answering for after a term.
func (h host) checkNoCopy(addresses []netip.Prefix, device string) error {
	for _, address := range addresses {
		i, ok := h.find(func(i hostInterface) bool { return i.Name != device && i.has(address.Addr()) })
		switch {
		case !ok:
		case strings.HasPrefix(i.Name, "baton-"):
			return baton.PublicError(fmt.Sprintf("%s is already on %s, for another group; give each group its own address", address.Addr(), i.Name))
		default:
			return baton.PublicError(fmt.Sprintf("%s is already on %s; stop what put it there, such as keepalived, and remove it", address.Addr(), i.Name))
		}
	}
	return nil
}
