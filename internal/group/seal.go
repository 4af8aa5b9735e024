package group

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// copyBatch bounds the memory of a copy, whose values may be large.
const copyBatch = 100

// ErrSealChanged means that a write was refused, because another command has replaced the seal that it was under.
var ErrSealChanged = fmt.Errorf("the write was %w, as another baton move or baton remove has changed the group; see the status", store.ErrRefused)

// Slot is what stands in the place of a group's record: a record, a seal or nothing.
type Slot struct {
	format.Snapshot
	Seal *format.Seal
}

// ReadSlot is Read for the commands that work on sealed groups.
func (h *Handle) ReadSlot(ctx context.Context) (Slot, error) {
	found, err := h.driver.Load(ctx, h.name, store.Query{})
	if err != nil {
		return Slot{}, err
	}
	slot := Slot{Snapshot: found.Snapshot}
	record, err := decode(found.Place, found.Data)
	if sealed, ok := errors.AsType[*format.SealedError](err); ok {
		slot.Seal, slot.Revision.Epoch = sealed.Seal, sealed.Epoch
		return slot, nil
	} else if record != nil {
		slot.Record, slot.Revision.Epoch = &record.Record, record.Epoch
	}
	return slot, err
}

// Seal replaces whatever has a revision by a seal. No term's write lands after it.
func (h *Handle) Seal(ctx context.Context, from format.Revision, seal format.Seal) error {
	epoch := cmp.Or(from.Epoch, rand.Text())
	return h.replace(ctx, from, epoch, store.Bytes(format.EncodeSeal(epoch, seal)), format.SealClaim)
}

// Unseal replaces the seal that has a revision by a record.
func (h *Handle) Unseal(ctx context.Context, from format.Revision, record format.Record) error {
	return h.replace(ctx, from, from.Epoch, &stored{Epoch: from.Epoch, Record: record}, record.Claim())
}

func (h *Handle) replace(ctx context.Context, from format.Revision, epoch string, data store.Blob, claim format.Claim) error {
	return h.driver.Swap(ctx, []store.Swap{{
		Group: h.name, From: from, Epoch: epoch, Data: data, Claim: &claim,
		Seals: true, EndsPuts: true, ClearMarker: true, Broadcast: from.Epoch != "",
	}})[0].Err
}

// Contents says what the group has beside its record and its members.
func (h *Handle) Contents(ctx context.Context) (store.Contents, error) {
	contents, err := h.driver.Contents(ctx, h.name)
	contents.Folders = slices.DeleteFunc(contents.Folders, func(name string) bool { return !store.IsFolder(name) })
	return contents, err
}

// MemberIDs returns the IDs of those that are registered. It works under a seal too.
func (h *Handle) MemberIDs(ctx context.Context) (ids []string, err error) {
	members, err := h.driver.Members(ctx, h.name, store.MemberQuery{})
	for _, r := range members.Registrations {
		ids = append(ids, r.ID)
	}
	return ids, err
}

// Remove deletes the group, if its slot still has the revision. With keepSeal set, it deletes all else.
func (h *Handle) Remove(ctx context.Context, from format.Revision, keepSeal bool) error {
	return h.driver.Remove(ctx, h.name, from, keepSeal)
}

// PutSealed is Put under the seal of a move into this store.
func (h *Handle) PutSealed(ctx context.Context, move string, space format.Space, values []format.Value) error {
	return h.driver.Put(ctx, h.folder(space), values, func(data store.Blob) error {
		_, err := decode("", data)
		if sealed, ok := errors.AsType[*format.SealedError](err); !ok || sealed.Seal.From == "" || sealed.Seal.Move != move {
			return ErrSealChanged
		}
		return nil
	})
}

// CopyFrom makes the group's folders those of another store's, under the seal of a move. It deletes
// only what the source lacks, so two runs of one move do not undo each other.
func (h *Handle) CopyFrom(ctx context.Context, source *Handle, move string) error {
	theirs, err := Retry(ctx, source.client, func() (store.Contents, error) { return source.Contents(ctx) })
	if err != nil {
		return err
	}
	ours, err := Retry(ctx, h.client, func() (store.Contents, error) { return h.Contents(ctx) })
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(theirs.Folders, ours.Folders...)))) {
		if err == nil {
			err = h.copyFolder(ctx, source, move, format.Space(name))
		}
	}
	return err
}

func (h *Handle) copyFolder(ctx context.Context, source *Handle, move string, space format.Space) error {
	var keys []string
	for _, side := range []*Handle{source, h} {
		listed, err := Retry(ctx, side.client, func() ([]string, error) { return side.Keys(ctx, space) })
		if err != nil {
			return err
		}
		keys = append(keys, listed...)
	}
	for some := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(keys))), copyBatch) {
		found, err := Retry(ctx, source.client, func() (map[string][]byte, error) { return source.Get(ctx, space, some) })
		if err != nil {
			return err
		}
		values := make([]format.Value, len(some))
		for i, key := range some {
			values[i].Key = key
			if data, exists := found[key]; exists {
				// Nil would delete an empty value.
				values[i].Data = append([]byte{}, data...)
			}
		}
		if _, err := Retry(ctx, h.client, func() (any, error) { return nil, h.PutSealed(ctx, move, space, values) }); err != nil {
			return err
		}
	}
	return nil
}

// rememberSeal keeps a member that has seen its group leave from making it anew, should this store lose the seal.
// It passes on the result of decode.
func (h *Handle) rememberSeal(record *stored, err error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if sealed, ok := errors.AsType[*format.SealedError](err); ok && sealed.Seal.To != "" {
		h.left = sealed
	} else if err == nil && h.left != nil {
		if record == nil || record.State == format.Lost || record.OlderThan(*h.left.Seal.Record) {
			return h.left
		}
		// The group has been moved back.
		h.left = nil
	}
	return err
}
