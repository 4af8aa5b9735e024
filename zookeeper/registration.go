package zookeeper

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

// Registration is an ephemeral node that is put back after it is deleted or changed, and
// after its session has expired.
type Registration struct {
	client *Client
	path   string
	woken  zk.Signal
	stop   context.CancelFunc
	done   chan struct{}
	closed atomic.Bool

	mu   sync.Mutex
	data []byte
	// The waiting channels get a result once the node has been brought up to date, or cannot be.
	waiting []chan error
	// foreign is set while the node is another session's.
	foreign bool
}

// Register returns once the node exists. Missing parents are made as containers. If another
// session has the path, such as that of this process before a restart, Register waits for that session to end.
func (c *Client) Register(ctx context.Context, path string, data []byte) (*Registration, error) {
	if err := cmp.Or(Ephemeral.check(path), checkRegistration(path, data)); err != nil {
		return nil, err
	}
	if _, taken := c.registered.LoadOrStore(path, true); taken {
		return nil, fmt.Errorf("register %s: this client has done so; use that registration's Set (%w)", path, ErrNodeExists)
	}
	r := &Registration{client: c, path: path, woken: zk.NewSignal(), done: make(chan struct{})}
	var keeping context.Context
	keeping, r.stop = context.WithCancel(c.life)
	stored := r.setData(data)
	c.spawn(func() { r.maintain(keeping) })
	if err := r.await(ctx, stored); err != nil {
		leaveBriefly(r.Close)
		return nil, err
	}
	return r, nil
}

// Set changes the node's data, and waits until that is stored. If ctx is done first, the registration goes on trying.
func (r *Registration) Set(ctx context.Context, data []byte) error {
	if err := checkRegistration(r.path, data); err != nil {
		return err
	}
	return r.await(ctx, r.setData(data))
}

// checkRegistration comes first, since data that can never be stored would keep the node from coming back.
func checkRegistration(path string, data []byte) error {
	if limit := zk.MaxRequest - 4<<10 - len(path); len(data) > limit {
		return fmt.Errorf("register %s: %w, at %d bytes; keep it within %d", path, ErrTooLarge, len(data), limit)
	}
	return nil
}

func (r *Registration) setData(data []byte) chan error {
	r.mu.Lock()
	defer r.mu.Unlock()
	stored := make(chan error, 1)
	r.data, r.waiting = bytes.Clone(data), append(r.waiting, stored)
	r.woken.Send()
	return stored
}

func (r *Registration) await(ctx context.Context, stored chan error) error {
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.waiting = slices.DeleteFunc(r.waiting, func(c chan error) bool { return c == stored })
	}()
	select {
	case err := <-stored:
		return err
	case <-r.done:
		return ErrClosed
	case <-ctx.Done():
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.foreign {
		return fmt.Errorf("register %s: another session has it; give each process its own path (%w, %w)", r.path, ErrNodeExists, ctx.Err())
	}
	return fmt.Errorf("register %s: %s has not answered: %w", r.path, r.client.name, ctx.Err())
}

func (r *Registration) maintain(ctx context.Context) {
	defer close(r.done)
	watcher := &zk.Watcher{Fire: r.woken.Send}
	defer r.client.session.Forget(watcher)
	failing := false
	for backoff := reloadBackoff; ctx.Err() == nil; retry.Sleep(ctx, backoff.Next()) {
		err := r.client.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error {
			var err error
			for err == nil && ctx.Err() == nil {
				if err = r.restore(conn, watcher); err == nil {
					failing, err = false, r.woken.Await(ctx, conn, nil)
				}
			}
			return err
		})
		if ctx.Err() == nil && !failing {
			r.client.log.Error("cannot keep a registration; trying on", "path", r.path, "error", err)
			failing = true
		}
	}
}

// restore takes one step towards the wanted node. It is never cut short, or Close could
// overtake a create.
func (r *Registration) restore(conn *zk.Conn, watcher *zk.Watcher) error {
	ctx := r.client.life
	r.mu.Lock()
	data, waiting := r.data, slices.Clone(r.waiting)
	r.mu.Unlock()
	var node zk.Node
	_, exists, err := conn.Exists(ctx, r.path, watcher)
	if exists {
		node, err = conn.Get(ctx, r.path, nil)
	}
	foreign := exists && err == nil && node.Owner != conn.Owner
	switch {
	case err != nil:
	case !exists:
		_, err = createOn(ctx, conn, r.path, data, CreateOptions{Mode: Ephemeral, ContainerParents: true})
	case node.Owner == 0:
		err = fmt.Errorf("register %s: it is a persistent node; delete it, or choose another path", r.path)
	case !foreign && !bytes.Equal(node.Data, data):
		_, err = conn.Commit(ctx, zk.Set(r.path, data, node.Version))
	}
	// Another client changed the node in between. That has fired the watch, so another step follows.
	if errors.Is(err, ErrNoNode) || errors.Is(err, ErrNodeExists) || errors.Is(err, ErrBadVersion) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.foreign = foreign; !zk.Passing(err) && (err != nil || !foreign) {
		for _, stored := range waiting {
			select {
			case stored <- err:
			default:
			}
		}
	}
	return err
}

// Close deletes the node. If ctx is done first, the client goes on trying.
func (r *Registration) Close(ctx context.Context) error {
	// A second call must not delete the node of a later registration.
	if r.closed.Swap(true) {
		return nil
	}
	r.stop()
	return r.client.cleanUp(ctx, func(ctx context.Context, conn *zk.Conn) error {
		<-r.done
		stat, exists, err := conn.Exists(ctx, r.path, nil)
		if exists && stat.Owner == conn.Owner {
			err = remove(r.path)(ctx, conn)
		}
		if !zk.Passing(err) {
			r.client.registered.Delete(r.path)
		}
		return err
	})
}
