//go:build linux || darwin

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/support/retry"
)

func acceptLossCommand() *cli.Command {
	return operatorCommand(&cli.Command{
		Name:      "accept-loss",
		Usage:     "promote a PostgreSQL server that may lack acknowledged commits",
		ArgsUsage: "ID",
		Description: `Use this only if the servers that have every commit will not come back, and make sure
first that the old primary is not running. baton status prints the whole command. It
is refused if the group has changed since then. A data folder that comes back with
commits that the new primary lacks is kept aside.

Example:
   baton accept-loss --store zk://zk1/prod --group db --state 1767225600000.4 host-b`,
		Flags: []cli.Flag{&cli.StringFlag{Name: "state", Usage: "the `VERSION` of the group's state, as baton status has printed it (required)"}},
	}, acceptLoss)
}

func acceptLoss(ctx context.Context, c *cli.Command, group *baton.Group) (string, error) {
	version, ok := cluster.ParseVersion(text(c, "state"))
	if !ok {
		return "", usagef("--state is missing or is no version; copy the command that baton status prints")
	}
	id, space := argument(c), group.Space(cluster.SpaceName)
	status, err := ask(ctx, group.Status)
	if err != nil {
		return "", err
	}
	stored, err := cluster.Read(ctx, space)
	if err != nil {
		return "", err
	}
	consent, err := consentFor(id, version, status, stored.State)
	if err != nil {
		return "", err
	}
	ctx, stop := untilInterrupted(ctx, duration(c, "timeout"))
	defer stop()
	for err = cluster.GiveConsent(ctx, space, consent); err == nil; retry.Sleep(ctx, 100*time.Millisecond) {
		if status, err = group.Status(ctx); err == nil && status.Active != nil && !status.Active.Starting {
			if status.Active.ID != id {
				return "", fmt.Errorf("%s has become the primary in the meantime, so %s was not promoted", status.Active.ID, id)
			}
			return fmt.Sprintf("%s is the primary, with token %d.", id, status.Active.Token), nil
		}
		err = errors.Join(err, ctx.Err())
	}
	// It must not take effect hours later, when nobody expects it.
	_, withdrawal := ask(context.WithoutCancel(ctx), func(ctx context.Context) (any, error) { return nil, cluster.GiveConsent(ctx, space, nil) })
	if withdrawal != nil {
		return "", fmt.Errorf("%s has not been promoted yet, but still may be: %w; see baton status", id, withdrawal)
	}
	return "", fmt.Errorf("%s was not promoted in time, and the consent is withdrawn: %w; see baton status", id, err)
}

func consentFor(id string, version cluster.Version, status baton.Status, state *cluster.State) (*cluster.Consent, error) {
	peers := cluster.Peers(status)
	newest := cluster.NewestVersion(state, peers)
	// A member that has just restarted is listed twice, and its last entry counts.
	slices.Reverse(peers)
	i := slices.IndexFunc(peers, func(p cluster.Peer) bool { return p.ID == id })
	switch {
	case status.Active != nil && !status.Active.Starting:
		return nil, fmt.Errorf("%s is active, so there is no loss to accept; to move the role, use baton handover", status.Active.ID)
	case i < 0:
		return nil, fmt.Errorf("%s has no member %s that runs PostgreSQL; see baton status", status.Group, id)
	case peers[i].System == "":
		return nil, fmt.Errorf("%s has no data; choose a member that has", id)
	case version != newest:
		return nil, fmt.Errorf("the group has changed since its state was %v; see baton status again", version)
	case status.Paused:
		return nil, errors.New("failover is paused; run baton resume first")
	case slices.Contains(status.Cordoned, id):
		return nil, fmt.Errorf("%s is cordoned; run baton uncordon first", id)
	}
	note, err := baton.NewNote("")
	return &cluster.Consent{Server: peers[i].Server(), Version: version, Note: note}, err
}
