package floatingip

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	// The pause between announcements doubles from the first to the last, as any may be lost.
	firstRepeat, lastRepeat = 50 * time.Millisecond, 10 * time.Second
	// exitLag is how long after the keeper's death the member may learn that the guard has ended the term.
	exitLag = 100 * time.Millisecond
	// repairPause keeps a quarrel with a network manager from taking a whole core.
	repairPause = 10 * time.Millisecond
)

// tenure is the member's care of the addresses during one term.
type tenure struct {
	*Role
	term   *baton.Term
	log    *slog.Logger
	keeper *keeperConn
	// sockets are the keeper's. Closing a packet socket's last copy is slow, and would hold up the keeper's exit.
	sockets []int
	// interfaces are those of the links, as last seen.
	interfaces []net.Interface
	watch      *netlink.Conn
	changed    <-chan struct{}
}

func (t *tenure) begin(ctx context.Context) (err error) {
	if t.keeper, err = startKeeper(ctx, t.runner, t.term); err != nil {
		return err
	}
	if t.watch, t.changed, err = watchHost(); err != nil {
		return err
	}
	h, err := readHost()
	if err != nil {
		return err
	}
	// A fence or another role may have taken long since the term was accepted.
	if err := errors.Join(h.checkLinks(t.links), h.checkNoCopy(t.config.Addresses, t.device)); err != nil {
		return err
	}
	if err := t.makeDevice(ctx); err != nil {
		return err
	}
	for _, l := range t.links {
		i, _ := h.named(l.name)
		t.interfaces = append(t.interfaces, i.Interface)
		for _, ipv4 := range []bool{true, false} {
			if err := t.answerOn(ctx, i.Interface, l.addresses, ipv4); err != nil {
				return err
			}
		}
	}
	return t.keeper.call(ctx, request{Kind: requestAnnounce})
}

// makeDevice adds the addresses only once the keeper has the device's only file.
func (t *tenure) makeDevice(ctx context.Context) error {
	// A child has a copy of every file between its fork and its exec, and could be frozen there.
	syscall.ForkLock.RLock()
	file, err := openDevice(t.device)
	if err == nil {
		err = t.keeper.send(request{Kind: requestHold}, file)
		_ = unix.Close(file)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return err
	}
	device, lookErr := net.InterfaceByName(t.device)
	// A keeper that answers after the look shows that the device was this term's, and not a successor's on this host.
	if err := errors.Join(t.keeper.await(ctx), t.keeper.call(ctx, request{Kind: requestPing}), lookErr); err != nil {
		return err
	}
	return raise(ctx, *device, t.config.Addresses)
}

// answerOn has the keeper answer for those addresses that are of one family.
func (t *tenure) answerOn(ctx context.Context, i net.Interface, addresses []netip.Prefix, ipv4 bool) error {
	r := request{Kind: requestAnswer, Interface: i.Name}
	for _, address := range addresses {
		if address.Addr().Is4() == ipv4 {
			r.Addresses = append(r.Addresses, address.Addr())
		}
	}
	if len(r.Addresses) == 0 {
		return nil
	}
	socket, err := listenToNeighbours(i.Index, ipv4)
	if err != nil {
		return err
	}
	t.sockets = append(t.sockets, socket)
	return t.keeper.call(ctx, r, socket)
}

func (t *tenure) close() {
	if t.keeper != nil {
		_ = t.keeper.conn.Close()
	}
	if t.watch != nil {
		_ = t.watch.Close()
	}
	for _, socket := range t.sockets {
		_ = unix.Close(socket)
	}
}

// maintain lasts as long as the keeper, since work that is stopping still needs the addresses.
func (t *tenure) maintain() {
	defer t.close()
	err := t.serve()
	if errors.Is(err, errKeeperDied) {
		retry.Sleep(t.term.Context(), exitLag)
	}
	if t.term.Check() == nil && t.term.Context().Err() == nil {
		t.log.Warn("cannot keep the floating address, so resigning", "error", err)
		reason, public := errors.AsType[baton.PublicError](err)
		if !public {
			reason = "the floating address could not be kept up"
		}
		t.term.Resign(reason)
	}
	// Hanging up would end the keeper before the work.
	select {
	case <-t.keeper.gone:
	case <-t.term.Done():
	}
}

func (t *tenure) serve() (err error) {
	ping := time.NewTicker(t.config.Lease / 4)
	defer ping.Stop()
	pause, repeat := firstRepeat, time.After(firstRepeat)
	for err == nil {
		select {
		case <-t.term.Done():
			return nil
		case <-t.keeper.gone:
			return errKeeperDied
		case <-ping.C:
			err = t.ask(requestPing)
		case <-repeat:
			pause = min(2*pause, lastRepeat)
			repeat = time.After(pause)
			if err = t.ask(requestAnnounce); errors.Is(err, errRefused) {
				// A full queue drops a packet, and a link that is down has an event of its own.
				t.log.Warn("cannot repeat the announcement of the floating address", "error", err)
				err = nil
			}
		case <-t.changed:
			var news bool
			if news, err = t.repair(); err != nil && !errors.Is(err, errKeeperSilent) {
				// The kernel's lists can skip an entry while they change, and the device can go in the middle of a repair.
				news, err = t.repair()
			}
			if news {
				time.Sleep(repairPause)
				pause, repeat = firstRepeat/2, time.After(0)
			}
		}
	}
	return err
}

func (t *tenure) ask(kind requestKind) error {
	ctx, cancel := context.WithTimeout(context.Background(), t.config.Lease)
	defer cancel()
	return t.keeper.call(ctx, request{Kind: kind})
}

// repair puts back what was removed, and reports whether neighbours need to be told.
func (t *tenure) repair() (news bool, err error) {
	h, err := readHost()
	if err != nil {
		return false, err
	}
	if err := h.checkLinks(t.links); err != nil {
		return false, err
	}
	for at, was := range t.interfaces {
		now, _ := h.named(was.Name)
		if now.Index != was.Index {
			return false, baton.PublicError("the interface " + was.Name + " was replaced")
		}
		news = news || !slices.Equal(now.HardwareAddr, was.HardwareAddr)
		t.interfaces[at] = now.Interface
	}
	device, exists := h.named(t.device)
	if device.Flags&net.FlagUp != 0 && !slices.ContainsFunc(t.config.Addresses, func(p netip.Prefix) bool { return !device.has(p.Addr()) }) {
		return news, nil
	}
	// The device also goes when the keeper does, at the term's end.
	if err := t.ask(requestPing); err != nil {
		return false, err
	}
	t.log.Warn("the floating address was removed; putting it back", "device", t.device)
	ctx, cancel := context.WithTimeout(context.Background(), t.config.Lease)
	defer cancel()
	if exists {
		return true, raise(ctx, device.Interface, t.config.Addresses)
	}
	if err := t.makeDevice(ctx); err != nil {
		return false, fmt.Errorf("make %s again: %w", t.device, err)
	}
	return true, nil
}
