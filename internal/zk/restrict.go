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

// Restrict gives the ACL of new nodes to the outdated ones at and below root: those that are open to everyone, or
// that admit only some of the identities that the operator has named.
// registration is an ephemeral node of this session, and its siblings are those of the others who use root.
//
// It works in the background. While a sibling has another ACL it waits, since that may be the active
// member, or may make more outdated nodes. It gives up if the registration goes meanwhile.
func (conn *Conn) Restrict(root, registration string) {
	c := conn.session.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.config.setsACL() || isOpen(c.config.ACL) || c.closed {
		return
	}
	r := &restriction{client: c, root: root, registration: registration, authenticated: make(map[string]bool)}
	c.running.Go(func() { r.run(LowPriority(conn.session.ctx)) })
}

type restriction struct {
	client             *Client
	root, registration string
	// authenticated has the siblings that are known to have the same ACL.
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
		// The registration went with its session, and the next one has not learnt its ACL.
		if conn.session.ownACL.Load() == nil {
			return nil
		}
		return r.try(ctx, conn)
	})
	switch {
	case ctx.Err() != nil || errors.Is(err, ErrClosed):
	case err != nil:
		log.Warn("cannot restrict the group's nodes to the credentials, so some may be open to everyone; use ZooKeeper's setAcl -R", "error", err)
	case r.changed.Load() > 0:
		what := "restricted the group's open nodes to the credentials"
		if len(r.client.config.ACL) > 0 {
			what = "gave the group's nodes the identities of --acl"
		}
		log.Info(what, "path", path.Join(r.client.config.Chroot, r.root), "nodes", r.changed.Load())
	}
}

func (r *restriction) try(ctx context.Context, conn *Conn) error {
	// An operator may have set the ACL of root alone, so its children are always looked at.
	names, err := conn.Children(ctx, r.root, nil)
	outdated := false
	for _, name := range append(names, "") {
		if err == nil && !outdated {
			_, outdated, err = conn.isOutdated(ctx, path.Join(r.root, name))
		}
	}
	if err != nil {
		return ignoreMissing(err)
	} else if !outdated {
		return r.warnOfPeers(ctx, conn)
	}
	if agreed, err := r.awaitSiblings(ctx, conn); !agreed {
		return err
	}
	if err := r.widenParents(ctx, conn); err != nil {
		return err
	}
	if err := r.restrictChildren(ctx, conn, r.root); err != nil {
		return err
	}
	return r.restrict(ctx, conn, r.root)
}

// warnOfPeers does no more than that, because it is also how an operator drops an identity.
func (r *restriction) warnOfPeers(ctx context.Context, conn *Conn) error {
	if len(r.client.config.ACL) == 0 {
		return nil
	}
	acl, _, err := conn.ACL(ctx, path.Dir(r.registration))
	if peers := shutOut(acl, r.client.config.ACL); len(peers) > 0 {
		r.client.config.Logger.Warn("the group admits identities that this member's new nodes will not; give every member the same --acl", "missing", peers)
	}
	return ignoreMissing(err)
}

// widenParents lets the new identities list the groups and make more. Open parents stay so, since other groups may share them.
func (r *restriction) widenParents(ctx context.Context, conn *Conn) error {
	for name := r.root; name != "/"; {
		name = path.Dir(name)
		acl, version, err := conn.ACL(ctx, name)
		if err == nil && conn.isNarrower(acl) && conn.Abs(name) != "/" {
			err = conn.SetACL(ctx, name, conn.acl(nil), version)
		}
		if !errors.Is(err, ErrDenied) && !errors.Is(err, ErrBadVersion) && ignoreMissing(err) != nil {
			return err
		}
	}
	return nil
}

// awaitSiblings reports whether all of them have come to have the same ACL.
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
			what := "the group's nodes stay open to everyone until every member has these credentials"
			if len(r.client.config.ACL) > 0 {
				what = "the group's nodes keep their ACL until every member has this --acl"
			}
			r.client.config.Logger.Warn(what, "without", conn.Abs(parent+stranger))
		}
		if err := woken.Await(ctx, conn, nil); err != nil {
			return false, err
		}
	}
}

// findStranger returns a node that was made with other credentials or another list, or with none.
func (r *restriction) findStranger(ctx context.Context, conn *Conn, parent string, names []string) (string, error) {
	for _, name := range names {
		if r.authenticated[name] {
			continue
		}
		switch acl, _, err := conn.ACL(ctx, parent+name); {
		case errors.Is(err, ErrDenied) || err == nil && !conn.isOwn(acl):
			return name, nil
		case ignoreMissing(err) != nil:
			return "", err
		}
		r.authenticated[name] = true
	}
	return "", nil
}

// restrict does a node after its children. So a node that is not outdated has nothing left
// to do below it, and whoever follows an interrupted member need not read every task.
func (r *restriction) restrict(ctx context.Context, conn *Conn, name string) error {
	for {
		before, outdated, err := conn.isOutdated(ctx, name)
		if outdated && before.Children > 0 {
			err = r.restrictChildren(ctx, conn, name)
		}
		if err != nil || !outdated {
			return err
		}
		after, err := conn.setACL(ctx, name, conn.acl(nil), before.ACLVersion)
		if errors.Is(err, ErrBadVersion) {
			continue
		} else if err != nil {
			return ignoreMissing(err)
		}
		r.changed.Add(1)
		// Until now, others could add a child.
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

// isOutdated is false for a node that is missing or hidden, and for any other ACL that somebody chose.
func (conn *Conn) isOutdated(ctx context.Context, name string) (Stat, bool, error) {
	acl, stat, err := conn.readACL(ctx, name)
	if errors.Is(err, ErrDenied) {
		err = nil
	}
	return stat, isOpen(acl) || conn.isNarrower(acl), ignoreMissing(err)
}

func isOpen(acl []ACL) bool { return slices.Equal(acl, openACL) }

// isNarrower reports whether the operator's list has all of an ACL, and more. Replacing it locks nobody out.
func (conn *Conn) isNarrower(acl []ACL) bool {
	named := conn.session.client.config.ACL
	return len(acl) > 0 && containsAll(named, acl) && !containsAll(acl, named)
}

// isOwn reports whether a node that this client may read was made with the same identities. That it may
// read the node is not enough: the maker's list may name this client, whose own does not name the maker.
func (conn *Conn) isOwn(acl []ACL) bool {
	own := conn.acl(nil)
	if slices.Equal(own, serversChoice) {
		return !isOpen(acl)
	}
	return containsAll(own, acl) && containsAll(acl, own)
}

func containsAll(acl, entries []ACL) bool {
	return !slices.ContainsFunc(entries, func(entry ACL) bool { return !slices.Contains(acl, entry) })
}
