package kubernetes

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
)

// storedMember is a registration as its Lease has it.
type storedMember struct {
	format.Member
	Key string `json:"key"`
}

func memberName(group, key string) string {
	// The key would only make the name longer.
	return derivedName(memberKind, group) + "-" + digest(key)[:16]
}

func decodeMember(lease *object) (m storedMember, ok bool) {
	return m, format.Decode(lease.Metadata.Name, []byte(lease.note(memberNote)), &m) == nil
}

// arrival is the revision at which a registration was made. Its first heartbeat notes that down.
func arrival(lease *object) uint64 {
	noted, _ := strconv.ParseUint(lease.note(arrivalNote), 10, 64)
	return cmp.Or(noted, lease.revision())
}

func (d *driver) Register(ctx context.Context, group string, member format.Member, replace bool) (format.Registered, error) {
	key := member.Process + "-" + strings.ToLower(rand.Text()[:12])
	r := &registration{group: group, process: member.Process, name: memberName(group, key), timeout: sessionTimeout(member.Lease.Duration())}
	var made object
	_, err := d.do(ctx, request{Verb: kubeclient.Create, Resource: kubeclient.Leases, MetadataOnly: true, Body: fields{
		"metadata": fields{
			"name":        r.name,
			"labels":      fields{kindLabel: memberKind, groupLabel: digest(group), processLabel: digest(member.Process)},
			"annotations": fields{groupNote: group, memberNote: string(format.Encode(storedMember{member, key}))},
		},
		// It names no holder, so that kubectl shows just one for each group.
		"spec": fields{"leaseDurationSeconds": r.timeout / time.Second, "renewTime": d.now().Format(microTime)},
	}}, &made)
	if err != nil {
		return format.Registered{}, err
	}
	r.arrival = made.Metadata.ResourceVersion
	d.keepAlive(r)
	if replace {
		err = d.unregisterProcess(ctx, group, member.Process, r.name)
	}
	return format.Registered{Registration: member.Registration(key), Session: onlySession}, err
}

func (d *driver) Unregister(ctx context.Context, group string, target format.Registration) error {
	if target.Key == "" {
		return d.unregisterProcess(ctx, group, target.Process, "")
	}
	return d.unregister(ctx, memberName(group, target.Key))
}

func (d *driver) unregisterProcess(ctx context.Context, group, process, spared string) error {
	leases, _, err := d.list(ctx, kubeclient.Leases, ofGroup(memberKind, group)+","+processLabel+"="+digest(process), false)
	names := d.ownByProcess(group)[digest(process)]
	for _, lease := range leases {
		names = append(names, lease.Metadata.Name)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if err == nil && name != spared {
			err = d.unregister(ctx, name)
		}
	}
	return err
}

// unregister needs no condition, because no name is used twice.
func (d *driver) unregister(ctx context.Context, name string) error {
	_, err := d.do(ctx, request{Verb: kubeclient.Delete, Resource: kubeclient.Leases, Name: name}, nil)
	if err = unlessChanged(err); err == nil {
		d.forget(name)
	}
	return err
}

func (d *driver) Members(ctx context.Context, group string, query store.MemberQuery) (store.Members, error) {
	if query.Watch {
		// The watches come first, or a change just after the read would be missed.
		c := d.current()
		record, members := d.watchRecord(c, group), d.watchMembers(c, group)
		if err := cmp.Or(record.await(ctx), members.await(ctx)); err != nil {
			return store.Members{}, err
		}
	}
	leases, now, err := d.readMembers(ctx, group, query.Only)
	if err != nil {
		return store.Members{}, err
	}
	answer := store.Members{Session: onlySession, Described: make(map[string]format.Member)}
	// A new registration is made before the one that it replaces is deleted.
	listed := make(map[string]bool)
	slices.SortFunc(leases, func(a, b *object) int { return cmp.Compare(arrival(b), arrival(a)) })
	for _, lease := range leases {
		m, ok := decodeMember(lease)
		if !ok || d.missedSessions(lease, now) > 0 || query.Only == nil && listed[m.Process] {
			continue
		}
		listed[m.Process], answer.Registrations = true, append(answer.Registrations, m.Registration(m.Key))
		if query.Describe {
			answer.Described[m.Key] = m.Member
		}
	}
	slices.Reverse(answer.Registrations)
	if slices.Contains(query.Only, store.Marker) {
		answer.Registrations = append(answer.Registrations, store.Marker)
	}
	// There is no marker to remove here, so a holder's registration has gone by a loss, and not by a handover.
	if len(answer.Registrations) < len(query.Only) {
		answer.Session++
	}
	if query.Spare != nil {
		// The list is right without it.
		_ = d.reap(ctx, group, leases, now)
	}
	return answer, nil
}

// readMembers returns the Leases of some registrations or, for nil, of all, and the server's time.
func (d *driver) readMembers(ctx context.Context, group string, only []format.Registration) ([]*object, time.Time, error) {
	if only == nil {
		return d.listMembers(ctx, group)
	}
	leases, times := make([]*object, len(only)), make([]time.Time, len(only)+1)
	err := each(only, func(i int, wanted format.Registration) (err error) {
		if wanted != store.Marker {
			leases[i], times[i], err = d.get(ctx, kubeclient.Leases, memberName(group, wanted.Key))
		}
		return err
	})
	return slices.DeleteFunc(leases, func(lease *object) bool { return lease == nil }), slices.MaxFunc(times, time.Time.Compare), err
}

// listMembers reads again whatever the list has wrong about this client's members. After a restore, the
// server may list from an outdated cache, and a member that does not find itself registers without end.
func (d *driver) listMembers(ctx context.Context, group string) ([]*object, time.Time, error) {
	own := d.ownByProcess(group)
	leases, now, err := d.list(ctx, kubeclient.Leases, ofGroup(memberKind, group), true)
	if err != nil {
		return nil, now, err
	}
	doubtful := make(map[string]bool)
	for _, names := range own {
		for _, name := range names {
			doubtful[name] = true
		}
	}
	leases = slices.DeleteFunc(leases, func(lease *object) bool {
		name := lease.Metadata.Name
		doubtful[name] = !doubtful[name] && own[lease.Metadata.Labels[processLabel]] != nil
		return doubtful[name]
	})
	for name, reread := range doubtful {
		if !reread {
			continue
		}
		lease, _, err := d.get(ctx, kubeclient.Leases, name)
		if err != nil {
			return nil, now, err
		} else if lease != nil {
			leases = append(leases, lease)
		}
	}
	return leases, now, nil
}
