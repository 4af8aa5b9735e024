package election

import (
	"cmp"
	"slices"

	"github.com/baton-ha/baton/internal/format"
)

// isFounding reports whether no term is known to have come before a record.
func isFounding(r *format.Record) bool { return r.Token == 0 && r.Clean }

// previousOf returns what the member that takes a record is told of earlier terms. A
// holder whose work never started may not have fenced the holders before it, so they
// stay on the list.
func previousOf(r format.Record) Previous {
	last, unfenced := format.Holder{ID: r.ID, Address: r.Address, Token: r.Token}, Unfenced(r, false)
	// A service that was left active on purpose is not fenced: only its own member takes the record.
	if !isFounding(&r) && !r.Policy.LeftActive && (r.State != format.Released || !r.Clean && !r.Idle) {
		unfenced = withHolders(unfenced, last)
	}
	if len(unfenced) == 0 {
		return Previous{Holder: last, Clean: !r.Policy.LeftActive, Loss: r.Loss}
	}
	return Previous{Holder: unfenced[len(unfenced)-1], Unfenced: unfenced, Loss: r.Loss}
}

// Unfenced returns the holders that may have left work running. The holder of r can be
// one of them only if its term is over.
func Unfenced(r format.Record, over bool) []format.Holder {
	if over {
		return previousOf(r).Unfenced
	}
	holders := slices.Clone(r.Unfenced)
	for i := range holders {
		// Older releases erase the token. One that is too high only voids an operator's word that the holder is fenced.
		holders[i].Token = cmp.Or(holders[i].Token, r.Token-1)
	}
	return holders
}

// withHolders adds to a list that has no bound, as any holder's work may still run. It
// grows only while no work starts, and only by a crash under a new name.
func withHolders(holders []format.Holder, more ...format.Holder) []format.Holder {
	holders = slices.Clone(holders)
	for _, added := range more {
		if i := slices.IndexFunc(holders, func(h format.Holder) bool { return h.ID == added.ID && h.Address == added.Address }); i >= 0 {
			added.Token = max(added.Token, holders[i].Token)
			holders = slices.Delete(holders, i, i+1)
		}
		holders = append(holders, added)
	}
	return holders
}
