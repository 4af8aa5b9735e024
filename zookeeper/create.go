package zookeeper

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

// Mode is a kind of node.
type Mode int32

// The kinds of node.
const (
	Persistent Mode = iota
	// Ephemeral nodes go with their session.
	Ephemeral
	// Sequential nodes get ten digits added to their name.
	Sequential
	EphemeralSequential
	// Container nodes are deleted by the server, some time after their last child.
	Container
)

func (m Mode) ephemeral() bool { return m == Ephemeral || m == EphemeralSequential }

func (m Mode) check(path string) error {
	switch {
	case m < Persistent || m > Container:
		return fmt.Errorf("there is no mode %d; use one of the constants", m)
	case m == Sequential || m == EphemeralSequential:
		return checkPath(path + "0")
	case path == "/":
		return fmt.Errorf("%w: the root cannot be created; name a node below it", ErrBadPath)
	}
	return checkPath(path)
}

func (m Mode) checkTTL(ttl time.Duration) error {
	switch {
	case ttl == 0:
	case m != Persistent && m != Sequential:
		return errors.New("only a persistent or a sequential node can have a TTL; leave it out, or change the mode")
	case ttl < time.Millisecond || ttl > zk.MaxTTL:
		return fmt.Errorf("a TTL of %v is out of range; choose one from 1ms to 34 years", ttl)
	}
	return nil
}

// CreateOptions describe a new node. The zero value is a persistent one.
type CreateOptions struct {
	Mode Mode
	// ACL defaults to all permissions for the client's credentials or, without any, for anyone.
	ACL []ACL
	// Parents creates those that are missing, with the default ACL. ContainerParents
	// does so too, but makes them containers.
	Parents, ContainerParents bool
	// Protected puts "_c_UUID-" before the name, as Curator does. After a lost reply
	// the client finds the node by that prefix, so it makes only one, unless another client
	// has deleted the first. If the context ends first, the outcome is unknown, and the client
	// deletes the node if it stays open for long enough.
	Protected bool
	// TTL, unless it is zero, lets the server delete a [Persistent] or [Sequential] node that has no children and has
	// not been written for so long. A server without extendedTypesEnabled=true answers [ErrUnsupported].
	TTL time.Duration
}

func (o CreateOptions) op(path string, data []byte) Op {
	return CreateOp(path, data, o.Mode, o.ACL...).WithTTL(o.TTL)
}

// Create makes a node, and returns its path.
func (c *Client) Create(ctx context.Context, path string, data []byte, options CreateOptions) (created string, err error) {
	if err := options.op(path, data).fault; err != nil {
		return "", err
	}
	if options.Protected {
		if err := ctx.Err(); err != nil {
			return "", err
		}
		created, _, err = c.createProtected(ctx, path, data, options)
		if err != nil && !errors.Is(err, ErrOutcomeUnknown) && (errors.Is(err, ErrClosed) || errors.Is(err, ctx.Err())) {
			err = unknown(err)
		}
		return created, err
	}
	err = c.write(ctx, func(ctx context.Context, conn *zk.Conn) (err error) {
		created, err = createOn(ctx, conn, path, data, options)
		return err
	})
	return created, err
}

func createOn(ctx context.Context, conn *zk.Conn, name string, data []byte, options CreateOptions) (string, error) {
	parent := path.Dir(name)
	if len(options.ACL) == 0 {
		if err := conn.CheckSharing(ctx, parent); err != nil {
			return "", beforeWrite{err}
		}
	}
	for {
		results, err := commitOn(ctx, conn, options.op(name, data))
		// This goes round again if the server has reaped a container meanwhile.
		switch {
		case err == nil:
			return results[0].Path, nil
		case errors.Is(err, ErrNoNode) && options.ContainerParents:
			err = conn.MakeContainers(ctx, parent)
		case errors.Is(err, ErrNoNode) && (options.Parents || parent == "/"):
			err = ignore(conn.MakePath(ctx, parent), ErrNoNode)
		default:
			return "", err
		}
		if err != nil {
			return "", beforeWrite{err}
		}
	}
}

// createProtected also returns the connection on which the node was made or found.
func (c *Client) createProtected(ctx context.Context, name string, data []byte, options CreateOptions) (string, *zk.Conn, error) {
	if err := ctx.Err(); err != nil {
		return "", nil, err
	}
	id := make([]byte, 16)
	_, _ = rand.Read(id) // It never fails.
	parent, base := path.Split(name)
	prefix := fmt.Sprintf("_c_%x-%x-%x-%x-%x-", id[:4], id[4:6], id[6:8], id[8:10], id[10:])

	var created string
	var on *zk.Conn
	sent, done := false, make(chan error)
	// This is never cut short, or a clean-up could overtake the create.
	try := func(life context.Context, conn *zk.Conn) (err error) {
		if on, created = conn, ""; sent {
			created, err = findProtected(life, conn, path.Clean(parent), prefix, options.Mode)
			if err != nil && !zk.Passing(err) && life.Err() == nil {
				err = unknown(err)
			}
		}
		if err == nil && created == "" && ctx.Err() == nil {
			sent = true
			created, err = createOn(life, conn, parent+prefix+base, data, options)
		}
		return err
	}
	c.spawn(func() {
		err := c.repeat(ctx, func(_ context.Context, conn *zk.Conn) error { return try(c.life, conn) })
		if err != nil && sent && ctx.Err() != nil {
			err = c.repeat(context.Background(), try)
		}
		if ctx.Err() == nil {
			select {
			case done <- err:
				return
			case <-ctx.Done():
			}
		}
		if created != "" {
			_ = c.cleanUp(context.Background(), remove(created)) // It logs a failure.
		}
	})
	select {
	case err := <-done:
		return created, on, err
	case <-ctx.Done():
		return "", nil, fmt.Errorf("create %s: stopped waiting on %s: %w", name, c.name, ctx.Err())
	}
}

// findProtected returns the node that a create with a lost reply has made, if any.
func findProtected(ctx context.Context, conn *zk.Conn, parent, prefix string, mode Mode) (string, error) {
	names, err := conn.Children(ctx, parent, nil)
	i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix) })
	if i < 0 {
		return "", ignore(err, ErrNoNode)
	}
	found := path.Join(parent, names[i])
	if !mode.ephemeral() {
		return found, nil
	}
	stat, _, err := conn.Exists(ctx, found, nil)
	switch {
	case err != nil:
		return "", err
	case stat.Owner != conn.Owner:
		// It belongs to a session that this client has given up, and will go without warning.
		return "", remove(found)(ctx, conn)
	}
	return found, nil
}
