//go:build linux || darwin

package server

import (
	"context"
	"errors"

	"github.com/baton-ha/baton/internal/role/postgres/cluster"
)

// slot is one of baton's replication slots.
type slot struct {
	active bool
	// lost is set once the server has removed log that it needed.
	lost bool
	// holdsRows is set if a standby's feedback holds back vacuuming.
	holdsRows bool
	keeps     cluster.LSN
}

func (s *Session) slots(ctx context.Context) (map[string]slot, error) {
	all := make(map[string]slot)
	var name string
	var one slot
	err := s.each(ctx, "SELECT slot_name::text, active, coalesce(wal_status, 'lost') = 'lost', xmin IS NOT NULL OR catalog_xmin IS NOT NULL, "+number("restart_lsn")+
		" FROM pg_replication_slots WHERE slot_type = 'physical' AND slot_name ~ '^"+cluster.SlotPrefix+"[0-9a-f]{8}_'",
		nil, []any{&name, &one.active, &one.lost, &one.holdsRows, &one.keeps}, func() { all[name] = one })
	return all, err
}

func (s *Session) createSlot(ctx context.Context, name string) error {
	const duplicate, full = "42710", "53400"
	switch err := s.do(ctx, "SELECT pg_create_physical_replication_slot($1, true)::text", name); sqlState(err) {
	case duplicate:
		return nil
	case full:
		return Refusal("all replication slots are in use; raise max_replication_slots")
	default:
		return err
	}
}

func (s *Session) dropSlot(ctx context.Context, name string) error {
	return s.do(ctx, "SELECT pg_drop_replication_slot($1)::text", name)
}

// KeepSlots makes the server's slots those that are wanted. On a standby nothing streams from them, so each
// is moved on to the given position. Then the log that the others need is there when the standby is promoted.
func (s *Session) KeepSlots(ctx context.Context, wanted map[string]cluster.LSN, standby bool) error {
	present, err := s.slots(ctx)
	if err != nil {
		return err
	}
	for name, slot := range present {
		switch position, keep := wanted[name]; {
		case slot.active:
		case !keep, standby && (slot.lost || slot.holdsRows):
			err = errors.Join(err, s.dropSlot(ctx, name))
		case standby && position > slot.keeps:
			err = errors.Join(err, s.do(ctx, "SELECT pg_replication_slot_advance($1, $2::text::pg_lsn)::text", name, position.String()))
		}
	}
	for name := range wanted {
		if _, found := present[name]; !found {
			err = errors.Join(err, s.createSlot(ctx, name))
		}
	}
	return err
}

// SlotLost reports whether a primary has removed log that a slot was to keep.
func (s *Session) SlotLost(ctx context.Context, name string) (bool, error) {
	present, err := s.slots(ctx)
	return present[name].lost, err
}

// ClaimSlot readies a member's slot on the primary. Whatever still streams from it is left over from a crash of that member.
func (s *Session) ClaimSlot(ctx context.Context, name string) error {
	return Poll(ctx, callTimeout, "its replication slot stays in use; see whether another member has the same ID", func() (bool, error) {
		present, err := s.slots(ctx)
		switch slot, found := present[name]; {
		case err != nil:
			return false, err
		case !found:
			return true, s.createSlot(ctx, name)
		case slot.active:
			return false, s.do(ctx, "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1", name)
		case slot.lost:
			return false, s.dropSlot(ctx, name)
		}
		return true, nil
	})
}
