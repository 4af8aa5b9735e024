package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
)

var errBroken = errors.New("the connection to the API server was lost")

// connection is a stretch of time without any sign of a restore. A socket cannot stand for
// that, since an API server outlives a restore of its etcd. The signs are a request for a
// record that gets no proper answer, a gap in the watch of one, and a record that goes back.
type connection struct {
	number      uint64
	alive       context.Context
	end         context.CancelCauseFunc
	afterOutage bool

	// driver.mu guards the rest. born is the time of the first answer.
	born time.Time
	// hasMembers is set once a term may depend on the connection.
	hasMembers bool
	groups     map[string]*groupState
}

// groupState is what a connection knows of one group.
type groupState struct {
	// newest is the highest revision of the record that a reply or an event has shown.
	newest uint64
	// event is the record as the watch last showed it, until a Load takes it.
	event           *object
	record, members *stream
}

func newConnection(open context.Context, number uint64, afterOutage bool) *connection {
	c := &connection{number: number, afterOutage: afterOutage, groups: make(map[string]*groupState)}
	c.alive, c.end = context.WithCancelCause(open)
	return c
}

// group needs driver.mu.
func (c *connection) group(name string) *groupState {
	if c.groups[name] == nil {
		c.groups[name] = new(groupState)
	}
	return c.groups[name]
}

func (d *driver) current() *connection {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.connection
}

// breakConnection begins the next connection, unless c has ended already.
func (d *driver) breakConnection(c *connection, outage bool, cause error) {
	d.mu.Lock()
	if c.alive.Err() != nil {
		d.mu.Unlock()
		return
	}
	c.end(fmt.Errorf("%w: %s", errBroken, cause.Error()))
	// The next try may reach another server behind the same address.
	d.records.Disconnect()
	d.connection = newConnection(d.open, c.number+1, outage)
	answered := !c.born.IsZero()
	d.mu.Unlock()
	// During an outage each call fails, and a notification of each would bring the next at once.
	if answered {
		d.watches.NotifyAll(store.Notification{Change: format.Reconnected})
	}
}

// isOutage reports whether an error leaves it open what has become of the data.
func isOutage(err error) bool {
	code := kubeclient.Code(err)
	return code >= http.StatusInternalServerError || err != nil && code == 0 && !errors.Is(err, context.Canceled)
}

// onRecord reads or writes a group's record over a connection. An observer's read keeps out of the members' way.
func (d *driver) onRecord(ctx context.Context, c *connection, group string, r request, observer bool) (*object, time.Time, error) {
	if err := ctx.Err(); err != nil {
		return nil, time.Time{}, err
	}
	d.mu.Lock()
	// A reply may be overtaken by news of a later write, so only what came before the request counts.
	floor, aside := c.group(group).newest, observer && c.hasMembers
	d.mu.Unlock()
	lease, client := new(object), d.records
	if aside {
		client = d.others
	}
	r.Resource = kubeclient.Leases
	now, err := d.send(ctx, c.alive, client, r, lease)
	if isOutage(err) {
		if !aside {
			d.breakConnection(c, true, err)
		}
		return nil, now, err
	} else if err == nil && lease.revision() < floor {
		d.breakConnection(c, false, errors.New("the Lease has gone back to an older version"))
		return nil, now, errBroken
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.born.IsZero() {
		c.born = time.Now()
	}
	if err != nil {
		return nil, now, err
	}
	g := c.group(group)
	g.newest, g.event = max(g.newest, lease.revision()), nil
	return lease, now, nil
}
