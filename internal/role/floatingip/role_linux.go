package floatingip

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/role/shell"
	"github.com/baton-ha/baton/internal/supervisor/proc"
)

// Role has no demotion. The guard stops the keeper, and waits for it, as it does all that a hook has left running.
type Role struct {
	role.None[*baton.Term]
	config Config
	device string
	links  []link
	runner shell.Runner
	// term is the latest that was promoted.
	term atomic.Pointer[baton.Term]
}

// New returns the role, if this host can have the addresses.
func New(config Config) (*Role, error) {
	r := &Role{config: config, device: config.deviceName()}
	h, err := readHost()
	if err != nil {
		return nil, err
	}
	if r.links, err = h.place(config.Addresses, config.Interface); err != nil {
		return nil, err
	}
	if err := h.checkNoCopy(config.Addresses, r.device); err != nil {
		return nil, err
	}
	return r, checkPrivilege()
}

// checkPrivilege tries, because capabilities alone do not tell in a container.
func checkPrivilege() error {
	device, err := openDevice("baton-try%d")
	if err == nil {
		_ = unix.Close(device)
		var socket int
		if socket, err = newPacketSocket(); err == nil {
			_ = unix.Close(socket)
		}
	}
	if errors.Is(err, unix.EPERM) {
		return fmt.Errorf("%w; run baton as root, or give it the capabilities CAP_NET_ADMIN and CAP_NET_RAW", err)
	}
	return err
}

// Attach is called before the member starts any process.
func (r *Role) Attach(runner shell.Runner) error {
	r.runner = runner
	// With these, a service that was broken into could read and redirect all of the host's traffic.
	proc.Withhold(unix.CAP_NET_ADMIN, unix.CAP_NET_RAW)
	return nil
}

// Steps implements role.Role.
func (*Role) Steps() role.Steps { return role.Steps{Accept: true, Promote: true, Check: true} }

// Accept covers the time that the health check takes to notice.
func (r *Role) Accept(context.Context, *baton.Term) error { return r.check(false) }

// Check passes if this host could answer for the addresses.
func (r *Role) Check(context.Context) error { return r.check(r.term.Load().Check() == nil) }

func (r *Role) check(active bool) error {
	h, err := readHost()
	if err == nil {
		err = h.checkLinks(r.links)
	}
	// If the holder gave way over a copy of the address, two hosts would answer where one did.
	if err == nil && !active {
		err = h.checkNoCopy(r.config.Addresses, r.device)
	}
	return err
}

// Promote returns once the addresses are up and announced.
func (r *Role) Promote(ctx context.Context, term *baton.Term) error {
	r.term.Store(term)
	t := &tenure{Role: r, term: term, log: r.runner.Member().Logger()}
	if err := t.begin(ctx); err != nil {
		t.close()
		if _, public := errors.AsType[baton.PublicError](err); public {
			return err
		}
		return fmt.Errorf("%w: %w", baton.PublicError("the floating address could not be brought up"), err)
	}
	t.log.Info("announced the floating address", "addresses", fmt.Sprint(r.config.Addresses), "device", r.device)
	go t.maintain()
	return nil
}
