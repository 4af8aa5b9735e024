package kvstore

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// A recheck stands in for notifications that were lost, and for deaths, which have none.
const minRecheck, maxRecheck = time.Second, 5 * time.Second

// The kinds of notification, as they are sent and stored.
const (
	ofRecord  = "record"
	ofPolicy  = "policy"
	ofMembers = "seats"
)

var (
	changeOf = map[string]format.Change{
		ofRecord: format.RecordChanged, ofPolicy: format.RecordChanged | format.PolicyChanged, ofMembers: format.MembersChanged,
	}
	reconnected = store.Notification{Change: format.Reconnected}
	anyChange   = store.Notification{Change: format.RecordChanged | format.PolicyChanged | format.MembersChanged}
)

// notification tells of a change. One of members names no process if it may concern any.
type notification struct{ group, kind, process string }

// key names the entry that changes in its place where the server is polled.
func (n notification) key() Key {
	if n.kind == ofRecord {
		return recordKey(n.group)
	}
	return Key{marks, n.group + ":" + n.kind}
}

// notifying adds a notification to a write.
func (c *connection) notifying(write Write, n notification) Write {
	if _, listens := c.Conn.(Listener); listens {
		write.Notification = n.group + ":" + n.kind + ":" + n.process
	} else if n.kind != ofRecord {
		write.Edits = append(write.Edits, Edit{Key: n.key(), Data: mark()})
	}
	return write
}

func (d *driver) Watch(group string, notify func(store.Notification)) (stop func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.polled[group] = make(map[string]string)
	remove := d.watches.Add(group, notify)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		remove()
		delete(d.polled, group)
		delete(d.recordWatches, group)
		delete(d.pendingSwaps, group)
		delete(d.pendingPuts, group)
	}
}

func (d *driver) notify(n notification) {
	// A later release may send other kinds.
	d.watches.Notify(n.group, store.Notification{Change: cmp.Or(changeOf[n.kind], format.RecordChanged), Process: n.process})
}

// startFollowing starts the notifications on first use. It needs d.mu.
func (d *driver) startFollowing() {
	if d.following {
		return
	}
	d.following = true
	d.spawn(func() {
		for retry.Sleep(d.open, min(max(d.lease(), minRecheck), maxRecheck)) {
			d.watches.NotifyAll(store.Notification{Recheck: true})
		}
	})
	if c := d.first.current; c != nil {
		d.follow(c)
	}
}

// follow needs d.mu. Its notifications end with the first connection, because the next may lead to another server.
func (d *driver) follow(first *connection) {
	if !d.following {
		return
	}
	d.spawn(func() {
		if listener, listens := first.Conn.(Listener); listens {
			d.listen(first.alive, listener)
		} else {
			d.poll(first.alive)
		}
		// Only a call dials again.
		d.watches.NotifyAll(anyChange)
	})
}

func (d *driver) listen(ctx context.Context, listener Listener) {
	// Whatever the error, the recheck stands in meanwhile.
	_ = retry.Do(ctx, retry.Backoff{First: firstPause, Max: maxRecheck}, func(error) bool { return false }, func() error {
		listened := false
		err := listener.Listen(ctx, func() {
			// Whatever has changed until now was missed.
			listened = true
			d.watches.NotifyAll(anyChange)
		}, func(text string) {
			if parts := strings.SplitN(text, ":", 3); len(parts) == 3 {
				d.notify(notification{parts[0], parts[1], parts[2]})
			}
		})
		if listened && ctx.Err() == nil {
			// The server may have gone, and only a call would show it.
			d.watches.NotifyAll(anyChange)
		}
		return err
	})
}
