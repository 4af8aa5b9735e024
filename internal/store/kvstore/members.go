package kvstore

import (
	"cmp"
	"context"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// registration is stored under its process, so that a new one replaces the old.
type registration struct {
	format.Member
	Key     string `json:"seat"`
	Session string `json:"session"`
	// entry is what was read.
	entry Entry
}

func membersOf(group string) string { return bucketOf(group, "members") }

func decodeRegistration(entry Entry) (registration, bool) {
	r := registration{entry: entry}
	return r, format.Decode(entry.Name, entry.Data, &r) == nil && r.Process == entry.Name
}

// removal spares a registration that has been made since r was read.
func (r registration) removal() Edit { return Edit{Key: r.entry.Key, Was: r.entry.Data} }

// memberChange stores a registration's data or, without any, removes those that it covers.
type memberChange struct {
	group        string
	registration format.Registration
	data         []byte
}

func (m memberChange) key() Key { return Key{membersOf(m.group), m.registration.Process} }

func (d *driver) Register(ctx context.Context, group string, member format.Member, _ bool) (format.Registered, error) {
	key := member.Process + "-" + newID()
	data := format.Encode(registration{Member: member, Key: key, Session: d.session})
	_, err := d.changeMember(ctx, memberChange{group, member.Registration(key), data})
	return format.Registered{Registration: member.Registration(key), Session: onlySession}, err
}

func (d *driver) Unregister(ctx context.Context, group string, target format.Registration) error {
	_, err := d.changeMember(ctx, memberChange{group: group, registration: target})
	return err
}

func (d *driver) changeAllMembers(ctx context.Context, c *connection, changes []memberChange) ([]struct{}, error) {
	var leaving []Key
	for _, change := range changes {
		if change.data == nil {
			leaving = append(leaving, change.key())
		}
	}
	stored, err := c.get(ctx, leaving...)
	if err != nil {
		return nil, err
	}
	var writes []Write
	var beat []Edit
	changed := make(map[Key]bool)
	// Of several changes to one entry, the last counts.
	for _, change := range slices.Backward(changes) {
		e := Edit{Key: change.key(), Data: change.data}
		if change.data != nil {
			beat = []Edit{d.heartbeat(change.registration.Lease)}
		} else if r, ok := decodeRegistration(stored[e.Key]); ok && change.registration.Covers(r.Registration(r.Key)) {
			e = r.removal()
		} else {
			continue
		}
		write := c.notifying(Write{Edits: []Edit{e}}, notification{change.group, ofMembers, e.Name})
		write.Edits = slices.DeleteFunc(write.Edits, func(e Edit) bool { return changed[e.Key] })
		for _, e := range write.Edits {
			changed[e.Key] = true
		}
		writes = append(writes, write)
	}
	// A registration must not be seen before its session.
	if beat != nil {
		writes = append(writes, Write{Edits: beat})
	}
	slices.Reverse(writes)
	return make([]struct{}, len(changes)), c.commitAll(ctx, writes)
}

type membersRequest struct {
	group string
	store.MemberQuery
}

func (d *driver) Members(ctx context.Context, group string, query store.MemberQuery) (store.Members, error) {
	if query.Watch {
		d.mu.Lock()
		d.startFollowing()
		d.mu.Unlock()
	}
	// The request may outlast this call.
	query.Only = slices.Clone(query.Only)
	return d.listMembers(ctx, membersRequest{group, query})
}

func (d *driver) listAllMembers(ctx context.Context, c *connection, requests []membersRequest) ([]store.Members, error) {
	lists, err := c.readRegistrations(ctx, requests)
	if err != nil {
		return nil, err
	}
	alive, err := d.liveSessions(ctx, c, slices.Concat(lists...))
	if err != nil {
		return nil, err
	}
	answers, dead := make([]store.Members, len(requests)), make(map[string]deadMembers)
	for i, request := range requests {
		answer := store.Members{Session: onlySession, Described: make(map[string]format.Member)}
		var gone []registration
		for _, r := range lists[i] {
			if !alive[r.Session] {
				gone = append(gone, r)
			} else if answer.Registrations = append(answer.Registrations, r.Registration(r.Key)); request.Describe {
				answer.Described[r.Key] = r.Member
			}
		}
		if len(gone) > 0 && request.Spare != nil && d.heartbeats.Steady() {
			dead[request.group] = deadMembers{gone, request.Spare}
		}
		if slices.Contains(request.Only, store.Marker) {
			answer.Registrations = append(answer.Registrations, store.Marker)
		}
		// There is no marker to remove here, so a holder's registration has gone with the store's data, and not by a handover.
		if len(answer.Registrations) < len(request.Only) {
			answer.Session++
		}
		answers[i] = answer
	}
	return answers, c.reap(ctx, dead)
}

// readRegistrations returns those that each request asks for, living or dead, in order of arrival.
func (c *connection) readRegistrations(ctx context.Context, requests []membersRequest) ([][]registration, error) {
	var buckets []string
	var keys []Key
	for _, request := range requests {
		if request.Only == nil {
			buckets = append(buckets, membersOf(request.group))
		}
		for _, wanted := range request.Only {
			if wanted != store.Marker {
				keys = append(keys, Key{membersOf(request.group), wanted.Process})
			}
		}
	}
	named, err := c.get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	listed, err := c.list(ctx, buckets, true)
	lists := make([][]registration, len(requests))
	for i, request := range requests {
		bucket := membersOf(request.group)
		for _, wanted := range request.Only {
			if r, ok := decodeRegistration(named[Key{bucket, wanted.Process}]); ok && r.Key == wanted.Key {
				lists[i] = append(lists[i], r)
			}
		}
		if request.Only != nil {
			continue
		}
		slices.SortFunc(listed[bucket], func(a, b Entry) int {
			return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(b.Age, a.Age), cmp.Compare(a.Name, b.Name))
		})
		for _, entry := range listed[bucket] {
			if r, ok := decodeRegistration(entry); ok {
				lists[i] = append(lists[i], r)
			}
		}
	}
	return lists, err
}

// deadMembers are a group's registrations whose sessions have ended.
type deadMembers struct {
	registrations []registration
	spare         func(store.Blob) (process string, ok bool)
}

// reap removes the registrations of dead sessions, by group, as far as one request for each allows.
func (c *connection) reap(ctx context.Context, dead map[string]deadMembers) error {
	var keys []Key
	for group := range dead {
		keys = append(keys, recordKey(group))
	}
	records, err := c.get(ctx, keys...)
	if err != nil {
		return err
	}
	var writes []Write
	for key, record := range records {
		spared, ok := dead[key.Name].spare(store.Bytes(record.Data))
		var edits []Edit
		for _, r := range dead[key.Name].registrations {
			if ok && r.Process != spared {
				edits = append(edits, r.removal())
			}
		}
		for some := range chunks(edits) {
			n := notification{group: key.Name, kind: ofMembers}
			if len(some) == 1 {
				n.process = some[0].Name
			}
			// One of them may take over before the removal lands.
			writes = append(writes, c.notifying(Write{Group: key.Name, Is: record.Data, Edits: some}, n))
			break
		}
	}
	return c.commitAll(ctx, writes)
}
