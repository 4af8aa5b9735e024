package group

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// stored is a record on its way to or from a driver.
type stored format.StoredRecord

func (s *stored) Bytes() []byte { return format.Encode(s) }

func decode(place string, data store.Blob) (*stored, error) {
	if record, ok := data.(*stored); ok || data == nil {
		return record, nil
	}
	if foreign, ok := data.(store.Foreign); ok {
		return decodeForeign(place, foreign)
	}
	record := new(format.StoredRecord)
	if err := format.Decode(place, data.Bytes(), record); err != nil {
		return nil, err
	}
	return (*stored)(record), nil
}

// decodeForeign believes another program's claim, and keeps the rest of baton's last record. A seal stays one.
func decodeForeign(place string, foreign store.Foreign) (*stored, error) {
	last, err := decode(place, foreign.Last)
	if err != nil {
		return nil, err
	} else if last == nil {
		last = &stored{Epoch: foreign.Epoch}
	}
	record, err := last.DisplacedBy(foreign.Claim, foreign.Write)
	if err != nil {
		return nil, fmt.Errorf("%s is %w: %w; give that program a shorter one", place, format.ErrUnreadable, err)
	}
	return &stored{Epoch: last.Epoch, Record: record}, nil
}

// marker is the public sign of who is active.
type marker struct {
	ID      string    `json:"id"`
	Token   int64     `json:"token"`
	Address string    `json:"address"`
	Since   time.Time `json:"since"`
}

func (h *Handle) load(ctx context.Context, query store.Query) (store.Record, error) {
	found, err := h.driver.Load(ctx, h.name, query)
	if err != nil {
		return store.Record{}, err
	}
	record, err := decode(found.Place, found.Data)
	if err = h.rememberSeal(record, err); err != nil {
		return store.Record{}, err
	}
	if record != nil {
		found.Record, found.Revision.Epoch = &record.Record, record.Epoch
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !store.IsStale(ctx) {
		h.cache.checkAgainst(found.Snapshot)
	}
	return found, nil
}

// Read returns the record. With watch set, the next change to a record that exists is notified.
func (h *Handle) Read(ctx context.Context, watch bool) (format.Snapshot, error) {
	if watch {
		h.watch(format.RecordChanged)
	}
	h.mu.Lock()
	query := store.Query{Lease: h.options.Lease, Holder: h.holding, Watch: watch}
	h.mu.Unlock()
	found, err := h.load(ctx, query)
	return found.Snapshot, err
}

// Swap replaces the record if it still has the revision that was read, and returns once the
// store has committed the change. A takeover adds the term that it retires to the history.
func (h *Handle) Swap(ctx context.Context, swap format.Swap) (format.Revision, error) {
	write, queue := h.plan(swap), &h.client.otherSwaps
	if swap.Renews() {
		queue = &h.client.renewals
	}
	result, err := queue.Do(ctx, write)
	if err != nil {
		return format.Revision{}, fmt.Errorf("the store has not answered: %w", err)
	} else if result.Err != nil {
		return format.Revision{}, result.Err
	}
	if write.EndsPuts {
		h.mu.Lock()
		h.holding = swap.Takes()
		h.mu.Unlock()
	}
	return format.Revision{Epoch: write.Epoch, Version: result.Version, Connection: write.From.Connection}, nil
}

// plan works out what a swap means for a store.
func (h *Handle) plan(swap format.Swap) store.Swap {
	write := store.Swap{
		Group: h.name, From: swap.From.Revision, Epoch: swap.From.Revision.Epoch,
		EndsPuts: !swap.Renews() && !swap.UpdatesPolicy(), ClearMarker: swap.Releases(), Broadcast: swap.UpdatesPolicy(),
	}
	if write.Epoch == "" {
		write.Epoch = rand.Text()
	}
	write.Data, write.Claim = &stored{Epoch: write.Epoch, Record: swap.To}, new(swap.To.Claim())
	if from := swap.From.Record; swap.To.Foreign() && from != nil && swap.To.SameSwap(*from) {
		// The other program's claim stays, and the policy goes into the record beneath it.
		beneath := *swap.To.Displaced
		if beneath.State == "" {
			beneath = format.Record{State: format.Released, Clean: true, Lease: swap.To.Lease}
		}
		beneath.Policy = swap.To.Policy
		write.Data, write.Claim = &stored{Epoch: write.Epoch, Record: beneath}, nil
	}
	if from, to := swap.From.Record, swap.To; swap.Takes() {
		write.Marker = format.Encode(marker{ID: to.ID, Token: to.Token, Address: to.Address, Since: to.Since})
		write.ClearMarker = from != nil && from.State != format.Released
	}
	if entry, retires := swap.Retires(); retires {
		write.History = format.Value{Key: entry.Slot(), Data: format.Encode(entry)}
		write.HistoryExpected = int(min(entry.Number-1, format.HistoryLength))
	}
	return write
}

// commit makes a batch of swaps. Two members of one group may race within it, so the later one goes second.
func (c *Client) commit(ctx context.Context, swaps []store.Swap) []store.Result {
	seen := make(map[string]bool, len(swaps))
	for i, swap := range swaps {
		if seen[swap.Group] {
			return append(c.driver.Swap(ctx, swaps[:i]), c.commit(ctx, swaps[i:])...)
		}
		seen[swap.Group] = true
	}
	return c.driver.Swap(ctx, swaps)
}

// InspectRecord returns the record with its age. Its cost does not grow with the number of members.
func (h *Handle) InspectRecord(ctx context.Context) (format.Inspection, error) {
	found, err := h.load(ctx, store.Query{})
	// The age may cost a write, and matters only for a term that may be valid.
	if err == nil && !found.HasAge && found.Record != nil && found.Record.State == format.Held {
		found, err = h.load(ctx, store.Query{Age: true})
	}
	return format.Inspection{Snapshot: found.Snapshot, Age: found.Age}, err
}

// Inspect is InspectRecord with the members. It may be slow.
func (h *Handle) Inspect(ctx context.Context) (format.Inspection, error) {
	// The record comes last, so that its age is as fresh as can be.
	members, err := h.driver.Members(ctx, h.name, store.MemberQuery{Describe: true})
	if err != nil {
		return format.Inspection{}, err
	}
	inspection, err := h.InspectRecord(ctx)
	for _, r := range members.Registrations {
		if member, present := members.Described[r.Key]; present {
			inspection.Members = append(inspection.Members, member)
		}
	}
	return inspection, err
}

// History returns the retired terms in any order, without damaged ones.
func (h *Handle) History(ctx context.Context) (history []format.HistoryEntry, err error) {
	slots, err := h.Keys(ctx, store.HistoryFolder)
	if err != nil {
		return nil, err
	}
	found, err := h.Get(ctx, store.HistoryFolder, slots)
	for slot, data := range found {
		var entry format.HistoryEntry
		if format.Decode(slot, data, &entry) == nil {
			history = append(history, entry)
		}
	}
	return history, err
}
