package podlabel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/support/retry"
)

var errNotHeld = errors.New("the term is over")

// converge makes this pod the only one with the label. It returns the resourceVersion of
// the list in which it saw that, and whether it had to write.
func (r *Role) converge(ctx context.Context, term *baton.Term) (version string, wrote bool, err error) {
	// One pass claims, one activates, and one sees the result.
	for range 3 {
		list, err := r.pods.labelled(ctx)
		if err != nil {
			return "", wrote, err
		}
		at := slices.IndexFunc(list.Items, r.pods.isOwn)
		claimed := at >= 0 && r.pods.token(list.Items[at]) == term.Token()
		if claimed && len(list.Items) == 1 && list.Items[at].Metadata.Labels[r.pods.label] == active {
			return list.Metadata.ResourceVersion, wrote, nil
		}
		if claimed {
			err = r.activate(ctx, term, list.Items, at)
		} else {
			err = r.claim(ctx, term)
		}
		if err != nil {
			return "", wrote, err
		}
		wrote = true
	}
	return "", wrote, errors.New("something else keeps changing the label; see whether a controller or an admission policy does")
}

func (r *Role) claim(ctx context.Context, term *baton.Term) error {
	own, err := r.pods.own(ctx)
	if err == nil {
		err = held(term)
	}
	if err != nil {
		return err
	}
	return r.pods.mark(ctx, own, starting, term.Token())
}

// activate takes the label off the pods of a list, and then makes the one at an index active.
func (r *Role) activate(ctx context.Context, term *baton.Term, labelled []pod, own int) error {
	// After the list, so that the list is older than any claim of a successor's.
	if err := held(term); err != nil {
		return err
	}
	for i, other := range labelled {
		if i == own {
			continue
		}
		if err := r.pods.unlabel(ctx, other); err != nil {
			return err
		}
		r.log.Info("took the label off another pod", "pod", other.Metadata.Name)
	}
	return r.pods.mark(ctx, labelled[own], active, term.Token())
}

func held(term *baton.Term) error {
	if err := term.Check(); err != nil {
		return fmt.Errorf("%w: %w", errNotHeld, err)
	}
	return nil
}

// repair undoes others' changes to the label, from a resourceVersion on, until ctx is done.
// It keeps the role through an outage of the API server, which a successor would need too.
func (r *Role) repair(ctx context.Context, term *baton.Term, version string) {
	backoff := retry.Backoff{First: repairPause, Max: 5 * time.Second}
	for failing := false; ; {
		var err error
		if version != "" {
			err = r.pods.awaitChange(ctx, version)
		}
		if !retry.Sleep(ctx, backoff.Next()) {
			return
		}
		var wrote bool
		err = errors.Join(err, insist(ctx, func(ctx context.Context) (err error) {
			var now bool
			version, now, err = r.converge(ctx, term)
			wrote = wrote || now
			return err
		}))
		switch {
		case ctx.Err() != nil || errors.Is(err, errNotHeld):
			return
		case errors.Is(err, errNoPod):
			r.log.Warn("this member's pod has been deleted, so resigning", "pod", r.pods.name)
			term.Resign(baton.PublicError("the pod has been deleted"))
			return
		case wrote && version != "":
			r.log.Warn("the label had been changed; put it right", "pod", r.pods.name)
		case err != nil && !failing:
			r.log.Warn("cannot watch over the label; trying again", "error", err)
		}
		if failing = err != nil; !failing {
			backoff.Reset()
		}
	}
}
