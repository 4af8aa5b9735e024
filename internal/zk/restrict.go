package zk

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
)

// parallelRestrictions hides the round trips of a large tree.
const parallelRestrictions = 16

// Restrict gives the client's credentials the nodes at and below root that are open to everyone.
// registration is an ephemeral node of this session, and its siblings are those of the others who use root.
//
// It works in the background. While a sibling lacks the credentials it waits, since that may be
// the active member, and gives up if the registration goes meanwhile.
func (conn *Conn) Restrict(root, registration string) {
	c := conn.session.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.config.User == "" || c.closed {
		return
	}
	r := &restriction{client: c, root: root, registration: registration, authenticated: make(map[string]bool)}
	c.running.Go(func() { r.run(LowPriority(conn.session.ctx)) })
}

type restriction struct {
	client             *Client
	root, registration string
	// authenticated has the siblings that are known to have the credentials.
	authenticated map[string]bool
	warned        bool
	changed       atomic.Int64
	helpers       atomic.Int32
}

func (r *restriction) run(ctx context.Context) {
	log := r.client.config.Logger
	err := retry.Do(ctx, retry.Backoff{First: 10 * time.Millisecond, Max: time.Second}, func(err error) bool { return !Passing(err) }, func() error {
		conn, err := r.client.Conn(ctx)
		if err != nil {
			return err
		}
		return r.try(ctx, conn)
	})
	switch {
	case ctx.Err() != nil || errors.Is(err, ErrClosed):
	case err != nil:
		log.Warn("cannot restrict the group's nodes to the credentials, so some may be open to everyone; use ZooKeeper's setAcl -R", "error", err)
	case r.changed.Load() > 0:
		log.Info("restricted the group's open nodes to the credentials", "path", path.Join(r.client.config.Chroot, r.root), "nodes", r.changed.Load())
	}
}

func (r *restriction) try(ctx context.Context, conn *Conn) error {
	// An operator may have set the ACL of root alone, so its children are always looked at.
	names, err := conn.Children(ctx, r.root, nil)
	open := false
	for _, name := range append(names, "") {
		if err == nil && !open {
			_, open, err = conn.isOpen(ctx, path.Join(r.root, name))
		}
	}
	if err != nil || !open {
		return ignoreMissing(err)
	}
	if agreed, err := r.awaitSiblings(ctx, conn); !agreed {
		return err
	}
	if err := r.restrictChildren(ctx, conn, r.root); err != nil {
		return err
	}
	return r.restrict(ctx, conn, r.root)
}

// awaitSiblings reports whether all of them have come to have the credentials.
func (r *restriction) awaitSiblings(ctx context.Context, conn *Conn) (bool, error) {
	watcher, woken := NewWatcher()
	parent, own := path.Split(r.registration)
	defer conn.Unwatch(parent, watcher)
	for {
		names, err := conn.Children(ctx, parent, watcher)
		if err != nil {
			return false, ignoreMissing(err)
		}
		stranger, err := r.findStranger(ctx, conn, parent, names)
		if stranger == "" || !slices.Contains(names, own) {
			return stranger == "" && err == nil, err
		}
		if !r.warned {
			r.warned = true
			r.client.config.Logger.Warn("the group's nodes stay open to everyone until every member has these credentials", "without", conn.Abs(parent+stranger))
		}
		if err := woken.Await(ctx, conn, nil); err != nil {
			return false, err
		}
	}
}

// findStranger returns a node that was made with other credentials, or with none.
func (r *restriction) findStranger(ctx context.Context, conn *Conn, parent string, names []string) (string, error) {
	for _, name := range names {
		if r.authenticated[name] {
			continue
		}
		switch acl, _, err := conn.ACL(ctx, parent+name); {
		case errors.Is(err, ErrDenied) || err == nil && isOpen(acl):
			return name, nil
		case ignoreMissing(err) != nil:
			return "", err
		}
		r.authenticated[name] = true
	}
	return "", nil
}

// restrict does a node after its children. So a node that is not open has nothing left
// to do below it, and whoever follows an interrupted member need not read every task.
func (r *restriction) restrict(ctx context.Context, conn *Conn, name string) error {
	for {
		before, open, err := conn.isOpen(ctx, name)
		if open && before.Children > 0 {
			err = r.restrictChildren(ctx, conn, name)
		}
		if err != nil || !open {
			return err
		}
		after, err := conn.setACL(ctx, name, conn.acl(nil), before.ACLVersion)
		if errors.Is(err, ErrBadVersion) {
			continue
		} else if err != nil {
			return ignoreMissing(err)
		}
		r.changed.Add(1)
		// Until now, anyone could add a child.
		if after.ChildrenVersion != before.ChildrenVersion {
			return r.restrictChildren(ctx, conn, name)
		}
		return nil
	}
}

func (r *restriction) restrictChildren(ctx context.Context, conn *Conn, parent string) error {
	names, err := conn.Children(ctx, parent, nil)
	failures := make([]error, len(names))
	var helpers sync.WaitGroup
	for i, name := range names {
		restrict := func() { failures[i] = r.restrict(ctx, conn, parent+"/"+name) }
		// Waiting for a free place could deadlock, since those who have them wait for their children.
		if r.helpers.Add(1) < parallelRestrictions {
			helpers.Go(func() {
				defer r.helpers.Add(-1)
				restrict()
			})
		} else {
			r.helpers.Add(-1)
			restrict()
		}
	}
	helpers.Wait()
	return cmp.Or(ignoreMissing(err), cmp.Or(failures...))
}

// isOpen is false for a node that is missing or hidden, and for any ACL that somebody chose.
func (conn *Conn) isOpen(ctx context.Context, name string) (Stat, bool, error) {
	acl, stat, err := conn.readACL(ctx, name)
	if errors.Is(err, ErrDenied) {
		err = nil
	}
	return stat, isOpen(acl), ignoreMissing(err)
}

func isOpen(acl []ACL) bool { return slices.Equal(acl, openACL) }
