package floatingip

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

const (
	maxPacket        = 1500
	nextHeaderOffset = 6
	// solicitationSize leaves out the options, of which none is needed.
	solicitationSize = 24
	// onLinkHopLimit shows that no router has passed a packet on.
	onLinkHopLimit = 255
)

var (
	broadcast        = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	allNodesHardware = net.HardwareAddr{0x33, 0x33, 0, 0, 0, 1}
)

// question is an ARP request or a neighbour solicitation.
type question struct {
	// asker is unspecified if the neighbour wants to know whether the target is free.
	target, asker netip.Addr
	hardware      net.HardwareAddr
}

// parseQuestion reports whether a packet asks for one of the addresses, which are of its family.
func parseQuestion(packet []byte, from net.HardwareAddr, addresses []netip.Addr) (q question, ok bool) {
	if addresses[0].Is4() {
		q, ok = parseRequest(packet)
	} else {
		q, ok = parseSolicitation(packet, from)
	}
	// One from the target itself is an announcement.
	return q, ok && q.asker != q.target && slices.Contains(addresses, q.target)
}

func parseRequest(packet []byte) (question, bool) {
	var p arp.Packet
	if p.UnmarshalBinary(packet) != nil || p.Operation != arp.OperationRequest || len(p.SenderHardwareAddr) != len(broadcast) {
		return question{}, false
	}
	return question{target: p.TargetIP, asker: p.SenderIP, hardware: p.SenderHardwareAddr}, true
}

func parseSolicitation(packet []byte, from net.HardwareAddr) (question, bool) {
	header, err := ipv6.ParseHeader(packet)
	if err != nil || header.NextHeader != unix.IPPROTO_ICMPV6 || header.HopLimit != onLinkHopLimit || len(packet) < ipv6.HeaderLen+solicitationSize {
		return question{}, false
	}
	message, _ := ndp.ParseMessage(packet[ipv6.HeaderLen:][:solicitationSize])
	solicitation, ok := message.(*ndp.NeighborSolicitation)
	if !ok {
		return question{}, false
	}
	asker, _ := netip.AddrFromSlice(header.Src)
	return question{target: solicitation.TargetAddress, asker: asker, hardware: from}, !asker.IsMulticast()
}

// frame is a packet, with the hardware address to send it to.
type frame struct {
	packet []byte
	to     net.HardwareAddr
}

// speaker is an interface, as its neighbours should know it.
type speaker struct {
	hardware net.HardwareAddr
	router   bool
}

// announcement makes neighbours replace the hardware address that they have for an address.
func (s speaker) announcement(address netip.Addr) (frame, error) {
	if address.Is6() {
		return s.advertisement(address, netip.IPv6LinkLocalAllNodes(), allNodesHardware)
	}
	packet, err := s.arp(arp.OperationRequest, question{target: address, asker: address, hardware: make(net.HardwareAddr, len(broadcast))})
	return frame{packet, broadcast}, err
}

func (s speaker) answer(q question) (frame, error) {
	switch {
	case q.target.Is4():
		packet, err := s.arp(arp.OperationReply, q)
		return frame{packet, q.hardware}, err
	case q.asker.IsUnspecified():
		return s.announcement(q.target)
	}
	return s.advertisement(q.target, q.asker, q.hardware)
}

func (s speaker) arp(operation arp.Operation, q question) ([]byte, error) {
	packet, err := arp.NewPacket(operation, s.hardware, q.target, q.hardware, q.asker)
	if err != nil {
		return nil, err
	}
	return packet.MarshalBinary()
}

// advertisement comes from the floating address itself, as the kernel's would.
func (s speaker) advertisement(address, to netip.Addr, toHardware net.HardwareAddr) (frame, error) {
	message, err := ndp.MarshalMessageChecksum(&ndp.NeighborAdvertisement{
		Router: s.router, Solicited: !to.IsMulticast(), Override: true, TargetAddress: address,
		Options: []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: s.hardware}},
	}, address, to)
	header := binary.BigEndian.AppendUint16([]byte{ipv6.Version << 4, 0, 0, 0}, uint16(len(message)))
	return frame{slices.Concat(header, []byte{unix.IPPROTO_ICMPV6, onLinkHopLimit}, address.AsSlice(), to.AsSlice(), message), toHardware}, err
}
