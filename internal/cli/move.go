//go:build linux || darwin

package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

func moveCommand() *cli.Command {
	command := &cli.Command{
		Name:  "move",
		Usage: "carry a group to another store",
		Description: `The active member drains, and no member on the old store becomes active again. The
token, the policy, checkpoints, cron's state and the history are then copied. Afterwards,
restart the members with the new URL. If a move is cut short, run it again.

The flags and variables of the store are for the old one only.

Example:
   baton move --store redis://cache1 --group billing --to zk://zk1,zk2,zk3/prod`,
		Flags: []cli.Flag{
			stringFlag("to", "", "the `URL` of the new store"),
			stringFlag("to-config", "", "a config `FILE` with the new store's credentials and TLS settings, and its URL unless --to is given"),
			checkedFlag("timeout", positiveDuration, "10m", "the longest `TIME` to wait for it to happen"),
		},
		Metadata: map[string]any{argumentFix: "name the new store with --to URL"},
	}
	return groupCommand(command, func(ctx context.Context, c *cli.Command, group *baton.Group) error {
		to, err := openDestination(c)
		if err != nil {
			return err
		}
		defer to.Close()
		if err := requireSealedOrGroup(ctx, group); err != nil {
			return err
		}
		if err := requireSealedOrGroup(ctx, to.Group(group.Name())); err != nil && !isNoGroup(err) {
			return err
		}
		ctx, cancel := untilInterrupted(ctx, duration(c, "timeout"))
		defer cancel()
		if err := group.MoveTo(ctx, to); err != nil {
			return err
		}
		_, err = fmt.Println(printable(fmt.Sprintf("%s has moved to %s. Restart its members with that store; until then none is active.", group.Name(), to.Store())))
		return err
	})
}

// openDestination reads the new store's settings as a member reads its own. The old store must be open already.
func openDestination(c *cli.Command) (client *baton.Client, err error) {
	args := []string{c.FullName()}
	if url := text(c, "to"); url != "" {
		args = append(args, "--store="+url)
	}
	if file := text(c, "to-config"); file != "" {
		args = append(args, "--config="+file)
	}
	if len(args) == 1 {
		return nil, usagef("no new store is named; give --to URL")
	}
	_, hasSecret := os.LookupEnv(authVariable)
	guarded := hasSecret || c.IsSet("auth-file") || c.IsSet("sasl") || c.IsSet("tls-cert") || storeurl.WithoutSecrets(c.String("store")) != c.String("store")
	// The old store's password must not reach the new one.
	destination := &cli.Command{Name: c.Name, Flags: storeFlags("")}
	_ = os.Unsetenv(authVariable)
	for _, flag := range destination.Flags {
		_ = os.Unsetenv(variable(flag.Names()[0]))
	}
	destination.ExitErrHandler = func(context.Context, *cli.Command, error) {}
	destination.Action = func(_ context.Context, d *cli.Command) (err error) {
		if _, err = applyConfig(d); err == nil && !d.IsSet("store") {
			err = usagef("%s names no store; add one, or give --to URL", text(c, "to-config"))
		}
		if err == nil {
			client, _, err = openClient(d, warningLog())
		}
		return err
	}
	// With the caller's context, it would inherit the caller's flags.
	if err := destination.Run(context.Background(), args); err != nil {
		return nil, usagef("the new store: %w", err)
	}
	if guarded && !c.IsSet("to-config") && strings.HasPrefix(client.Store(), "zk://") {
		_ = client.Close()
		return nil, usagef("the old store needs credentials, but any client could read the group in %s; give --to-config FILE, with the settings that the members will have there", client.Store())
	}
	return client, nil
}
