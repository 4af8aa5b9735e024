//go:build linux || darwin

package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/role/postgres/server"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

// storeTimeout is how long a read of the store may take before the member goes by what it knows.
const storeTimeout = 3 * time.Second

// Prepare does what must come before the member joins. It waits for the store. Later, leave is given any reason to exit.
func (r *Role) Prepare(ctx context.Context, store storeurl.Settings, leave context.CancelCauseFunc) error {
	r.leave = leave
	database, err := storeDatabase(store)
	if err == nil {
		err = database.checkAddress(ctx, r.config.Listen, r.member.Config().Address)
	}
	if err != nil {
		return err
	}
	if r.server.Promoted() && !r.handsOff(ctx) {
		if r.server.Running() {
			r.log.Warn("stopping a primary that an earlier process has left without a term")
		}
		if err := r.server.Demote(ctx, r.patience); err != nil {
			return err
		}
	}
	if r.server.HasData() {
		// A server that was left running must find a member again, whatever its files now say.
		if _, err := r.server.CheckSettings(); err != nil && !r.server.Running() {
			return err
		}
		history, err := r.server.History()
		if err != nil {
			return err
		}
		r.timeline.Store(history.Timeline)
	}
	waiting := time.AfterFunc(storeTimeout, func() { r.log.Warn("waiting for the store, to learn which cluster the group has") })
	defer waiting.Stop()
	status, err := r.member.Group().Status(ctx)
	if err != nil {
		return err
	}
	for _, m := range status.Members {
		if m.Metadata[cluster.MetadataKey] == "" {
			return fmt.Errorf("the group %s has the member %s, which does not run baton postgres; choose another --group", status.Group, m.ID)
		}
	}
	if err := r.readStore(ctx); err != nil {
		return err
	}
	if err := database.checkSystem(ctx, r.server.Mark(), r.newest()); err != nil {
		return err
	}
	r.server.StartChild = r.runner.StartChild
	return nil
}

// handsOff reports whether the group is paused so that this member's server must be left as it is.
func (r *Role) handsOff(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	status, err := r.member.Group().Status(ctx)
	switch {
	case err != nil:
		return r.server.Mark().HandsOff
	case r.server.Promoted():
		return status.HandsOff == r.member.ID()
	}
	return status.HandsOff != "" && r.foreign() == nil
}

// readPassword's errors do not quote the file.
func readPassword(path string) (string, error) {
	text, err := storeurl.ReadText(path)
	if err != nil {
		return "", fmt.Errorf("--password-file: %w", err)
	}
	switch text = strings.Trim(text, "\r\n"); {
	case strings.TrimSpace(text) == "":
		return "", errors.New("--password-file is empty; put the password of the user postgres in it")
	case strings.Contains(text, "\x00"):
		return "", errors.New("--password-file is not UTF-8 text; save it as UTF-8")
	case strings.ContainsAny(text, "\r\n"):
		return "", errors.New("--password-file has more than one line; keep only the password")
	}
	return text, nil
}

// foreign returns an error if the data folder is not of the group's cluster.
func (r *Role) foreign() error {
	r.mu.Lock()
	stored := r.view.State
	r.mu.Unlock()
	return foreign(r.server.Mark(), stored, r.server.Dir)
}

func foreign(mark server.Mark, stored *cluster.State, dir string) error {
	if stored == nil || mark.System == "" || mark.Unused || mark.System == stored.System {
		return nil
	}
	return baton.PublicError(fmt.Sprintf("%s is of another cluster than the group's (system identifier %s, not %s), and is left as it is; "+
		"check --group and --data-dir. If the group has the right data, move this away to have a clone made. "+
		"If this is the right data, stop the other members, run baton remove, and start this one first", dir, mark.System, stored.System))
}
