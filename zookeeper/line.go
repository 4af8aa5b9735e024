package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/zk"
)

// line is Curator's queue of ephemeral sequential nodes, whose first holds.
type line struct {
	client *Client
	path   string
	// kind is what Curator puts before the sequence number.
	kind    string
	payload []byte
	// eager contenders wake one turn early, so that their own turn needs no listing.
	eager bool
}

const (
	latchKind, lockKind = "latch-", "lock-"
	// lastSequence is where the server's counter sticks.
	lastSequence = "2147483647"
)

var errPlaceLost = errors.New("the place in the line is lost")

func (l line) rank(name string) string {
	if i := strings.LastIndex(name, l.kind); i >= 0 {
		return name[i+len(l.kind):]
	}
	return name
}

// list sorts as Curator does, which takes every child for a contender.
func (l line) list(ctx context.Context, link *zk.Conn) ([]string, error) {
	names, err := link.Children(ctx, l.path, nil)
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(l.rank(a), l.rank(b)) })
	return names, ignore(err, ErrNoNode)
}

// acquire goes to the back of the line, as often as it loses its place, until it is first.
func (l line) acquire(ctx context.Context, wait bool) (*Hold, error) {
	if err := checkPath(l.path); err != nil {
		return nil, err
	}
	for {
		p, err := l.join(ctx)
		if err != nil {
			return nil, err
		}
		err = l.client.repeat(ctx, func(ctx context.Context, link *zk.Conn) error { return p.await(ctx, link, wait) })
		if err == nil {
			return newHold(p), nil
		}
		// A process that exits right after must not leave its node in the line.
		leaving, cancel := context.WithTimeout(context.Background(), leavePatience)
		_ = p.leave(leaving)
		cancel()
		if !errors.Is(err, errPlaceLost) {
			return nil, err
		}
	}
}

// leavePatience is how long a wait that has failed stays for its node's deletion.
const leavePatience = 250 * time.Millisecond

// place is one node in a line.
type place struct {
	line
	node string
	// link is one of the session that owns the node.
	link  *zk.Conn
	token int64

	// watcher follows the node, and the one ahead of it.
	watcher *zk.Watcher
	woken   signal
	// touched is set when the node's watch is spent, and deleted when it has gone.
	touched, deleted atomic.Bool
	// gone is the last other node that was deleted.
	gone atomic.Pointer[string]
}

func (l line) join(ctx context.Context) (*place, error) {
	node, link, err := l.client.createProtected(ctx, path.Join(l.path, l.kind), l.payload, CreateOptions{Mode: EphemeralSequential, ContainerParents: true})
	if err != nil {
		return nil, err
	}
	l.client.contenders.Add(1)
	p := &place{line: l, node: node, link: link, woken: newSignal()}
	own := link.Abs(node)
	p.touched.Store(true)
	p.watcher = &zk.Watcher{Tell: func(change zk.Change) {
		switch {
		case change.Path == own && change.Deleted:
			p.deleted.Store(true)
		case change.Path == own:
			p.touched.Store(true)
		case change.Deleted:
			p.gone.Store(&change.Path)
		}
		p.woken.send()
	}}
	return p, nil
}

func (p *place) leave(ctx context.Context) error {
	p.client.contenders.Add(-1)
	return p.client.tidy(ctx, remove(p.node))
}

// watchOwn makes sure that the node exists, and that its deletion will be told.
func (p *place) watchOwn(ctx context.Context, link *zk.Conn) error {
	// After an outage the server may still show the node of a session that this client has given up.
	if link.Session != p.link.Session || p.deleted.Load() {
		return errPlaceLost
	}
	if !p.touched.Swap(false) {
		return nil
	}
	node, err := link.Get(ctx, p.node, p.watcher)
	switch {
	case errors.Is(err, ErrNoNode) || err == nil && node.Owner != link.Owner:
		return errPlaceLost
	case err != nil:
		p.touched.Store(true)
	case p.token == 0:
		p.token = node.CreatedZxid
	}
	return err
}

// await returns nil once the node is first, and the quorum has vouched for its session.
func (p *place) await(ctx context.Context, link *zk.Conn, wait bool) error {
	if rank := p.rank(p.node); rank >= lastSequence || rank < "0" {
		return fmt.Errorf("the sequence numbers of %s are used up; stop its users, and delete it", p.path)
	}
	p.touched.Store(true)
	ahead, err := p.look(ctx, link)
	for err == nil && len(ahead) > 0 {
		if !wait {
			return ErrLocked
		}
		watched := len(ahead) - 1
		if p.eager {
			watched = max(watched-1, 0)
		}
		var deleted bool
		switch deleted, err = p.awaitChange(ctx, link, path.Join(p.path, ahead[watched])); {
		case err != nil:
		case deleted && watched == 0:
			// Nobody can have joined ahead, so there is no need to look again.
			ahead = ahead[1:]
		default:
			ahead, err = p.look(ctx, link)
		}
	}
	if err != nil {
		return err
	}
	return p.confirm(ctx, link)
}

// look returns the names ahead in the line.
func (p *place) look(ctx context.Context, link *zk.Conn) ([]string, error) {
	var own errgroup.Group
	own.Go(func() error { return p.watchOwn(ctx, link) })
	names, err := p.list(ctx, link)
	if err := cmp.Or(own.Wait(), err); err != nil {
		return nil, err
	}
	i := slices.Index(names, path.Base(p.node))
	if i < 0 {
		return nil, errPlaceLost
	}
	// Curator sorts the other kind's nodes last, so each kind would have its own holder.
	other := map[string]string{latchKind: lockKind, lockKind: latchKind}[p.kind]
	for _, name := range names {
		if _, number, found := strings.Cut(name, "-"+other); found && number < p.rank(p.node) {
			return nil, fmt.Errorf("%s has the node %s, and latches do not exclude selectors or mutexes; use the recipe that the others do", p.path, name)
		}
	}
	return names[:i], nil
}

// awaitChange waits for news of the node ahead or of this one, and reports whether the former has gone.
func (p *place) awaitChange(ctx context.Context, link *zk.Conn, ahead string) (deleted bool, err error) {
	_, err = link.Get(ctx, ahead, p.watcher)
	if err != nil {
		return errors.Is(err, ErrNoNode), ignore(err, ErrNoNode)
	}
	// Its signal may have been taken while another node was being watched.
	if p.deleted.Load() {
		return false, errPlaceLost
	}
	select {
	case <-p.woken:
	case <-link.Dead():
	case <-ctx.Done():
	}
	if gone := p.gone.Load(); gone != nil && *gone == link.Abs(ahead) {
		// On a new connection, the node's own deletion may be told later than this one.
		return link.Alive(), nil
	}
	link.Unwatch(ahead, p.watcher)
	return false, nil
}

// confirm waits until the hold would last beyond the next beat. After a freeze or an
// outage that takes commits; otherwise the beats have done it.
func (p *place) confirm(ctx context.Context, link *zk.Conn) error {
	for tried := false; ; tried = true {
		if err := p.watchOwn(ctx, link); err != nil {
			return err
		}
		if p.stopAt()-clock.Now() > link.Timeout/5 {
			return nil
		}
		if tried {
			select {
			case <-time.After(link.Timeout / 16):
			case <-ctx.Done():
			}
		}
		if err := link.Touch(ctx); err != nil {
			return err
		}
	}
}

// stopAt and expireAt are when a hold's work is told to stop, and must have, on the lease clock.
func (p *place) stopAt() time.Duration   { return p.link.SafeUntil() - p.link.Timeout/4 }
func (p *place) expireAt() time.Duration { return p.link.SafeUntil() - p.link.Timeout/10 }
