package floatingip

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

func newPacketSocket() (int, error) {
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("open a packet socket: %w", err)
	}
	return socket, nil
}

// listenToNeighbours returns a socket that gets an interface's ARP packets, or its neighbour solicitations.
func listenToNeighbours(index int, ipv4 bool) (int, error) {
	socket, err := newPacketSocket()
	if err != nil {
		return 0, err
	}
	protocol := uint16(unix.ETH_P_ARP)
	if !ipv4 {
		protocol, err = unix.ETH_P_IPV6, keepSolicitations(socket)
	}
	if err == nil {
		err = unix.Bind(socket, &unix.SockaddrLinklayer{Ifindex: index, Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, protocol))})
	}
	if err != nil {
		_ = unix.Close(socket)
		return 0, fmt.Errorf("listen to neighbours: %w", err)
	}
	return socket, nil
}

// keepSolicitations has the kernel keep the service's own traffic from a socket.
func keepSolicitations(socket int) error {
	program, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: nextHeaderOffset, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: unix.IPPROTO_ICMPV6, SkipTrue: 3},
		bpf.LoadAbsolute{Off: ipv6.HeaderLen, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: uint32(ipv6.ICMPTypeNeighborSolicitation), SkipTrue: 1},
		bpf.RetConstant{Val: maxPacket},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return err
	}
	var filter []unix.SockFilter
	for _, i := range program {
		filter = append(filter, unix.SockFilter{Code: i.Op, Jt: i.Jt, Jf: i.Jf, K: i.K})
	}
	return unix.SetsockoptSockFprog(socket, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
}

// responder speaks for addresses of one family on one interface. For an address that is on
// another interface, the kernel never answers a solicitation, and answers ARP only by default.
type responder struct {
	socket    int
	name      string
	addresses []netip.Addr
}

func (r *responder) ipv4() bool { return r.addresses[0].Is4() }

// bound has the interface's present hardware address.
func (r *responder) bound() (*unix.SockaddrLinklayer, error) {
	address, err := unix.Getsockname(r.socket)
	if link, ok := address.(*unix.SockaddrLinklayer); ok {
		return link, nil
	}
	return nil, fmt.Errorf("look up %s: %w", r.name, err)
}

func (r *responder) start() error {
	bound, err := r.bound()
	if err != nil {
		return err
	}
	for _, address := range r.addresses {
		if err := joinSolicitedNodes(bound.Ifindex, address); err != nil {
			return fmt.Errorf("join the multicast group of %s on %s: %w", address, r.name, err)
		}
	}
	go r.serve(bound.Ifindex)
	return nil
}

// joinSolicitedNodes makes the card and the switches pass on solicitations, until this process ends.
func joinSolicitedNodes(index int, address netip.Addr) error {
	if address.Is4() {
		return nil
	}
	group, err := ndp.SolicitedNodeMulticast(address)
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return unix.SetsockoptIPv6Mreq(socket, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(index)})
}

func (r *responder) serve(index int) {
	for packet := make([]byte, maxPacket); ; {
		n, source, err := unix.Recvfrom(r.socket, packet, 0)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ENETDOWN) {
			continue
		} else if err != nil {
			// The member resigns when the keeper dies, which is better than an address that nobody can find.
			panic(fmt.Sprintf("baton: listen to neighbours on %s: %v", r.name, err))
		}
		// The socket also gets the frames of the interface's VLANs, and others' frames in promiscuous mode.
		from, ok := source.(*unix.SockaddrLinklayer)
		if !ok || from.Ifindex != index || from.Pkttype == unix.PACKET_OTHERHOST {
			continue
		}
		if q, ok := parseQuestion(packet[:n], hardware(from), r.addresses); ok && (!r.ipv4() || r.kernelIgnoresARP()) {
			_ = r.send(func(s speaker) (frame, error) { return s.answer(q) }) // The neighbour asks again.
		}
	}
}

func (r *responder) kernelIgnoresARP() bool {
	return setting("ipv4", "all", "arp_ignore") != "0" || setting("ipv4", r.name, "arp_ignore") != "0"
}

// setting is empty if it cannot be read.
func setting(protocol, name, key string) string {
	value, _ := os.ReadFile("/proc/sys/net/" + protocol + "/conf/" + name + "/" + key)
	return strings.TrimSpace(string(value))
}

func hardware(link *unix.SockaddrLinklayer) net.HardwareAddr { return link.Addr[:6] }

func (r *responder) announce() (err error) {
	for _, address := range r.addresses {
		if failure := r.send(func(s speaker) (frame, error) { return s.announcement(address) }); failure != nil {
			err = fmt.Errorf("announce %s on %s: %w", address, r.name, failure)
		}
	}
	return err
}

func (r *responder) send(compose func(speaker) (frame, error)) error {
	link, err := r.bound()
	if err != nil {
		return err
	}
	f, err := compose(speaker{hardware: hardware(link), router: !r.ipv4() && setting("ipv6", r.name, "forwarding") == "1"})
	if err != nil {
		return err
	}
	copy(link.Addr[:], f.to)
	return unix.Sendto(r.socket, f.packet, unix.MSG_DONTWAIT, link)
}
