package memstore

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// Load implements store.Driver.
func (c *Client) Load(ctx context.Context, group string, _ store.Query) (found store.Record, err error) {
	s := c.server
	err = c.call(ctx, group, func(data *groupData) error {
		found = store.Record{Data: data.record, Age: s.now() - data.written, HasAge: true, Snapshot: format.Snapshot{
			Revision: format.Revision{Version: data.version, Connection: c.connection},
			Remnant:  data.record == nil && s.groups[group] != nil, Session: c.session, Recovery: s.recovery(),
		}}
		return nil
	})
	return found, err
}

// Swap implements store.Driver.
func (c *Client) Swap(ctx context.Context, swaps []store.Swap) []store.Result {
	s, results := c.server, make([]store.Result, len(swaps))
	for i, swap := range swaps {
		results[i].Err = c.call(ctx, swap.Group, func(data *groupData) error {
			if swap.From.Version != data.version || swap.From.Connection != c.connection {
				return store.ErrConflict
			}
			data = s.data(swap.Group)
			data.record, data.version, data.written = swap.Data, s.nextUnique(), s.now()
			if results[i].Version = data.version; swap.ClearMarker || swap.Marker != nil {
				s.removeMarker(swap.Group)
			}
			if swap.Marker != nil {
				data.marker = new(c.owner())
			}
			if swap.History.Key != "" {
				data.entries[entryName{store.HistoryFolder, swap.History.Key}] = swap.History.Data
			}
			if swap.Broadcast {
				s.notify(swap.Group, store.Notification{Change: format.PolicyChanged})
			}
			s.notify(swap.Group, store.Notification{Change: format.RecordChanged})
			return nil
		})
	}
	return results
}

// List implements store.Driver.
func (c *Client) List(ctx context.Context, folder store.Folder) (names []string, err error) {
	err = c.call(ctx, folder.Group, func(data *groupData) error {
		if folder == (store.Folder{}) {
			names = slices.Collect(maps.Keys(c.server.groups))
		}
		for entry := range data.entries {
			if entry.folder == folder.Name {
				names = append(names, entry.name)
			}
		}
		return nil
	})
	return names, err
}

// Get implements store.Driver.
func (c *Client) Get(ctx context.Context, folder store.Folder, names []string) (map[string][]byte, error) {
	found := make(map[string][]byte)
	return found, c.call(ctx, folder.Group, func(data *groupData) error {
		for _, name := range names {
			if value, ok := data.entries[entryName{folder.Name, name}]; ok {
				found[name] = bytes.Clone(value)
			}
		}
		return nil
	})
}

// Put implements store.Driver.
func (c *Client) Put(ctx context.Context, folder store.Folder, entries []format.Value, fence func(store.Blob) error) error {
	return c.call(ctx, folder.Group, func(data *groupData) error {
		if fence != nil {
			if err := fence(data.record); err != nil {
				return err
			}
		}
		for _, entry := range entries {
			if stored, name := c.server.data(folder.Group).entries, (entryName{folder.Name, entry.Key}); entry.Data == nil {
				delete(stored, name)
			} else {
				stored[name] = bytes.Clone(entry.Data)
			}
		}
		return nil
	})
}

// Contents implements store.Driver.
func (c *Client) Contents(ctx context.Context, group string) (contents store.Contents, err error) {
	err = c.call(ctx, group, func(data *groupData) error {
		for entry := range data.entries {
			if !slices.Contains(contents.Folders, entry.folder) {
				contents.Folders = append(contents.Folders, entry.folder)
			}
		}
		return nil
	})
	return contents, err
}

// Remove implements store.Driver.
func (c *Client) Remove(ctx context.Context, group string, from format.Revision, keepRecord bool) error {
	return c.call(ctx, group, func(data *groupData) error {
		if from.Version != data.version || from.Connection != c.connection {
			return store.ErrConflict
		}
		if clear(data.entries); !keepRecord {
			c.server.deleteGroup(group)
		}
		return nil
	})
}

// Register implements store.Driver.
func (c *Client) Register(ctx context.Context, group string, member format.Member, replace bool) (registered format.Registered, err error) {
	s := c.server
	err = c.call(ctx, group, func(*groupData) error {
		if replace {
			s.unregister(group, func(r registration) bool { return r.Process == member.Process })
		}
		registered = format.Registered{Registration: member.Registration(s.nextUnique()), Session: c.session}
		data := s.data(group)
		data.members = append(data.members, registration{registered.Registration, member, c.owner()})
		s.notify(group, store.Notification{Change: format.MembersChanged, ListOnly: true})
		return nil
	})
	return registered, err
}

// Unregister implements store.Driver.
func (c *Client) Unregister(ctx context.Context, group string, target format.Registration) error {
	return c.call(ctx, group, func(*groupData) error {
		c.server.unregister(group, func(r registration) bool { return target.Covers(r.Registration) })
		return nil
	})
}

// Members implements store.Driver.
func (c *Client) Members(ctx context.Context, group string, query store.MemberQuery) (found store.Members, err error) {
	err = c.call(ctx, group, func(data *groupData) error {
		if found.Session = c.session; query.Describe {
			found.Described = make(map[string]format.Member)
		}
		found.Registrations = make([]format.Registration, 0, len(data.members)+1)
		for _, r := range data.members {
			if query.Only != nil && !slices.Contains(query.Only, r.Registration) {
				continue
			}
			if found.Registrations = append(found.Registrations, r.Registration); query.Describe {
				found.Described[r.Key] = r.member
			}
		}
		if data.marker != nil && slices.Contains(query.Only, store.Marker) {
			found.Registrations = append(found.Registrations, store.Marker)
		}
		return nil
	})
	return found, err
}
