package kubernetes

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	// The least is above other stores', because each heartbeat is a write of the cluster's etcd.
	minSession, maxSession = 10 * time.Second, 40 * time.Second
	beatsPerSession        = 3
)

func sessionTimeout(lease time.Duration) time.Duration {
	return min(max(lease, minSession), maxSession).Truncate(time.Second)
}

// registration is one of this client's. It lives until its Lease has gone unwritten for its timeout.
type registration struct {
	group, process, name string
	// arrival is the resourceVersion at which it was made.
	arrival string
	timeout time.Duration
	stop    context.CancelFunc
}

func (d *driver) keepAlive(r *registration) {
	ctx, stop := context.WithCancel(d.open)
	d.mu.Lock()
	defer d.mu.Unlock()
	r.stop, d.own[r.name] = stop, r
	d.heartbeats.Note(r.timeout)
	d.spawn(func() {
		for beats := 1; retry.Sleep(ctx, r.timeout/beatsPerSession); beats++ {
			err := d.beat(ctx, r, beats%beatsPerSession == 0)
			d.warnOnce("the list of members cannot be kept up", err)
			if kubeclient.IsNotFound(err) {
				d.forget(r.name)
				d.watches.Notify(r.group, store.Notification{Change: format.MembersChanged, Process: r.process})
			}
		}
	})
}

// ownByProcess returns the names of this client's registrations in a group, by their processes' labels.
func (d *driver) ownByProcess(group string) map[string][]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	names := make(map[string][]string)
	for _, r := range d.own {
		if r.group == group {
			label := digest(r.process)
			names[label] = append(names[label], r.name)
		}
	}
	return names
}

// forget ends the heartbeats of a registration, if it is this client's.
func (d *driver) forget(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.own[name]; r != nil {
		r.stop()
		delete(d.own, name)
	}
}

// beat may also look for dead members, of which no event tells.
func (d *driver) beat(ctx context.Context, r *registration, reap bool) error {
	ctx, cancel := context.WithTimeout(ctx, r.timeout/beatsPerSession)
	defer cancel()
	_, err := d.do(ctx, request{Verb: kubeclient.Patch, Resource: kubeclient.Leases, Name: r.name, MetadataOnly: true, Body: fields{
		"metadata": fields{"annotations": fields{arrivalNote: r.arrival}}, "spec": fields{"renewTime": d.now().Format(microTime)},
	}}, nil)
	if err != nil {
		return err
	} else if d.heartbeats.Note(r.timeout); !reap {
		return nil
	}
	leases, now, err := d.readMembers(ctx, r.group, nil)
	if err != nil {
		return err
	}
	return d.reap(ctx, r.group, leases, now)
}

// missedSessions counts the timeouts since a member's last heartbeat, by the server's clock.
// This client's members miss none, even if their heartbeats are late.
func (d *driver) missedSessions(lease *object, now time.Time) int {
	d.mu.Lock()
	own := d.own[lease.Metadata.Name] != nil
	d.mu.Unlock()
	if own {
		return 0
	}
	age, known := lease.serverAge(now)
	if !known {
		age = time.Since(parseTime(lease.Spec.RenewTime))
	}
	return int(age / max(time.Duration(lease.Spec.LeaseDurationSeconds)*time.Second, time.Second))
}

// reap deletes the registrations of members that have been dead for a second session.
func (d *driver) reap(ctx context.Context, group string, leases []*object, now time.Time) error {
	dead := slices.DeleteFunc(slices.Clone(leases), func(lease *object) bool { return d.missedSessions(lease, now) < 2 })
	if len(dead) == 0 || !d.heartbeats.Steady() {
		return nil
	}
	record, _, err := d.get(ctx, kubeclient.Leases, leaseName(group))
	// Without a record, they are the sign that there was one, and tell how long its lease was.
	if err != nil || record == nil {
		return err
	}
	return each(dead, func(_ int, lease *object) error {
		// A long term may outlast its holder's late heartbeats.
		if m, ok := decodeMember(lease); ok && strings.HasSuffix(record.Spec.HolderIdentity, "_"+m.Process) {
			return nil
		}
		return unlessChanged(d.deleteUnchanged(ctx, kubeclient.Leases, lease))
	})
}
