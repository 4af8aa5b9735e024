package kubernetes

import (
	"context"
	"errors"
	"io"
	"net/url"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// minWatch paces a client whose watches end as soon as they begin.
const minWatch = 250 * time.Millisecond

// stream is a watch that has missed no event. Once it cannot go on, the next call that needs it starts
// another, so the election's pauses between calls pace that too.
type stream struct {
	alive context.Context
	stop  context.CancelFunc
	// ready is closed once it has begun, or has failed to with err.
	ready chan struct{}
	err   error
}

func (s *stream) running() bool { return s != nil && s.alive.Err() == nil }

func (s *stream) await(ctx context.Context) error {
	select {
	case <-s.ready:
		return s.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *driver) Watch(group string, notify func(store.Notification)) (stop func()) {
	remove := d.watches.Add(group, notify)
	return func() {
		remove()
		d.mu.Lock()
		defer d.mu.Unlock()
		if g := d.connection.groups[group]; g != nil {
			for _, s := range []*stream{g.record, g.members} {
				if s != nil {
					s.stop()
				}
			}
			delete(d.connection.groups, group)
		}
	}
}

// watchRecord selects the Lease by name, because one that another program has made has no labels.
func (d *driver) watchRecord(c *connection, group string) *stream {
	d.mu.Lock()
	defer d.mu.Unlock()
	g := c.group(group)
	if g.record.running() {
		return g.record
	}
	var broadcast string
	var wasForeign bool
	handle := func(event string, lease *object) {
		change := format.RecordChanged
		// The holder watches only the policy, and must learn at once that another program has taken its place.
		_, foreign := blobOf(lease).(store.Foreign)
		if event != kubeclient.Modified || lease.note(broadcastNote) != broadcast || foreign && !wasForeign {
			change |= format.PolicyChanged
		}
		broadcast, wasForeign = lease.note(broadcastNote), foreign
		d.mu.Lock()
		if event == kubeclient.Deleted {
			g.event = nil
		} else if lease.revision() > g.newest {
			g.newest, g.event = lease.revision(), lease
		}
		d.mu.Unlock()
		d.watches.Notify(group, store.Notification{Change: change})
	}
	query := url.Values{"fieldSelector": {"metadata.name=" + leaseName(group)}}
	g.record = d.startStream(c, d.records, query, handle, func(cause error) { d.breakConnection(c, false, cause) })
	return g.record
}

func (d *driver) watchMembers(c *connection, group string) *stream {
	d.mu.Lock()
	defer d.mu.Unlock()
	g := c.group(group)
	if g.members.running() {
		return g.members
	}
	notify := func(process string) {
		d.watches.Notify(group, store.Notification{Change: format.MembersChanged, Process: process})
	}
	handle := func(event string, lease *object) {
		// The rest are heartbeats.
		if event != kubeclient.Modified {
			member, _ := decodeMember(lease)
			notify(member.Process)
		}
	}
	g.members = d.startStream(c, d.others, url.Values{"labelSelector": {ofGroup(memberKind, group)}}, handle, func(error) { notify("") })
	return g.members
}

// startStream calls gap if the stream had begun and may have missed an event, as after a 410. It needs d.mu.
func (d *driver) startStream(c *connection, client *kubeclient.Client, query url.Values, handle func(string, *object), gap func(cause error)) *stream {
	s := &stream{ready: make(chan struct{})}
	s.alive, s.stop = context.WithCancel(c.alive)
	if d.open.Err() != nil {
		s.err = store.ErrClosed
		close(s.ready)
	}
	r := request{Resource: kubeclient.Leases, Namespace: d.namespace, Query: query}
	start := d.nextWatch
	d.spawn(func() {
		retry.Sleep(s.alive, time.Until(start))
		events, err := begin(s.alive, client, r)
		if d.open.Err() != nil && err != nil {
			err = store.ErrClosed
		} else if s.alive.Err() != nil && err != nil {
			err = errBroken
		}
		if s.err = err; err != nil {
			s.stop()
			close(s.ready)
			return
		}
		close(s.ready)
		for err == nil {
			began := time.Now()
			err = follow(events, query, handle)
			start = began.Add(minWatch)
			// The server ends every watch after a while. Going on from the last event leaves no gap.
			if errors.Is(err, io.EOF) && retry.Sleep(s.alive, time.Until(start)) {
				events, err = client.Watch(s.alive, r)
			}
		}
		if s.running() {
			d.mu.Lock()
			d.nextWatch = start
			d.mu.Unlock()
			s.stop()
			gap(err)
		}
	})
	return s
}

// begin watches from where the server's cache is, which costs etcd nothing. A watch that named
// no revision would be refused by a new server over an old etcd.
func begin(ctx context.Context, client *kubeclient.Client, r request) (*kubeclient.Stream, error) {
	var list object
	r.Verb, r.MetadataOnly = kubeclient.List, true
	r.Query.Set("resourceVersion", "0")
	if _, err := client.Do(ctx, r, &list); err != nil {
		return nil, err
	}
	r.MetadataOnly = false
	r.Query.Set("resourceVersion", list.Metadata.ResourceVersion)
	return client.Watch(ctx, r)
}

// follow handles events until the watch ends, and notes in query where the next must begin.
func follow(events *kubeclient.Stream, query url.Values, handle func(string, *object)) error {
	defer events.Close()
	for {
		lease := new(object)
		event, err := events.Next(lease)
		if err != nil {
			return err
		}
		if query.Set("resourceVersion", lease.Metadata.ResourceVersion); event != kubeclient.Bookmark {
			handle(event, lease)
		}
	}
}
