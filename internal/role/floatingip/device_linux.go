package floatingip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/jsimonetti/rtnetlink/v2"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton/internal/support/retry"
)

const tunPath = "/dev/net/tun"

// openDevice makes a tun device, which lasts as long as the file that is returned.
func openDevice(name string) (int, error) {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return 0, err
	}
	file, err := unix.Open(tunPath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.EACCES):
		return 0, fmt.Errorf("open %s: %w; run baton as root, or give that file its usual mode of 0666 and baton the capabilities CAP_NET_ADMIN and CAP_NET_RAW", tunPath, err)
	case err != nil:
		return 0, fmt.Errorf("open %s: %s; run modprobe tun, or pass that device to the container", tunPath, err.Error())
	}
	// Without IFF_TUN_EXCL, this would attach to a persistent device of that name.
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_TUN_EXCL)
	if err := unix.IoctlIfreq(file, unix.TUNSETIFF, request); err != nil {
		_ = unix.Close(file)
		if errors.Is(err, unix.EBUSY) {
			return 0, fmt.Errorf("there is already an interface %s; remove it, or stop the baton that has it", name)
		}
		return 0, fmt.Errorf("create a tun device: %w", err)
	}
	return file, nil
}

func family(address netip.Addr) uint8 {
	if address.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// raise brings up a device with some addresses, and returns once the kernel takes packets for them.
func raise(ctx context.Context, device net.Interface, addresses []netip.Prefix) error {
	return withNetlink(func(c *rtnetlink.Conn) error {
		index := uint32(device.Index)
		if err := c.Link.Set(&rtnetlink.LinkMessage{Index: index, Flags: unix.IFF_UP, Change: unix.IFF_UP}); err != nil {
			return fmt.Errorf("bring up %s: %w", device.Name, err)
		}
		for _, prefix := range addresses {
			address := prefix.Addr()
			// With its network's length, it would draw that network's packets into the device.
			message := &rtnetlink.AddressMessage{
				Family: family(address), PrefixLength: uint8(address.BitLen()), Index: index,
				Attributes: &rtnetlink.AddressAttributes{Address: address.AsSlice(), Local: address.AsSlice()},
			}
			if address.Is6() {
				message.Attributes.Flags = unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE
				// New interfaces may have IPv6 off by default. If it stays off, the next call says so.
				_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+device.Name+"/disable_ipv6", []byte("0"), 0)
			}
			if err := c.Address.New(message); err != nil && !errors.Is(err, unix.EEXIST) {
				return fmt.Errorf("put %s on %s: %w", address, device.Name, err)
			}
			if err := awaitLocal(ctx, c, address); err != nil {
				return err
			}
		}
		return nil
	})
}

// awaitLocal is needed because the kernel adds the route of an IPv6 address in the background.
func awaitLocal(ctx context.Context, c *rtnetlink.Conn, address netip.Addr) error {
	question := &rtnetlink.RouteMessage{Family: family(address), DstLength: uint8(address.BitLen()), Attributes: rtnetlink.RouteAttributes{Dst: address.AsSlice()}}
	for pause := (retry.Backoff{First: 100 * time.Microsecond, Max: 10 * time.Millisecond}); ; {
		answers, _ := c.Execute(question, unix.RTM_GETROUTE, netlink.Request) // Having no route is an error.
		for _, answer := range answers {
			if route, ok := answer.(*rtnetlink.RouteMessage); ok && route.Type == unix.RTN_LOCAL {
				return nil
			}
		}
		if !retry.Sleep(ctx, pause.Next()) {
			return fmt.Errorf("wait for the kernel's local route to %s: %w", address, context.Cause(ctx))
		}
	}
}

// watchHost signals changes to interfaces and addresses, until the connection is closed.
func watchHost() (*netlink.Conn, <-chan struct{}, error) {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, &netlink.Config{Groups: unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR})
	if err != nil {
		return nil, nil, fmt.Errorf("watch the interfaces: %w", err)
	}
	changed := make(chan struct{}, 1)
	go func() {
		for {
			// ENOBUFS says that some news was lost, which is news too.
			if _, err := conn.Receive(); err != nil && !errors.Is(err, unix.ENOBUFS) {
				return
			}
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}()
	return conn, changed, nil
}
