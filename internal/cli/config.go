//go:build linux || darwin

package cli

import (
	"context"
	"os"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/configfile"
)

// commandKey is the one key of a config file that is not a flag.
const commandKey = "command"

type fileCommand struct{}

// configKeys are the settings of a member and a dashboard. The flags of an
// operator's one action, such as --force, do not belong in a file.
func configKeys() map[string]configfile.Kind {
	keys := map[string]configfile.Kind{commandKey: configfile.Words}
	for _, flag := range slices.Concat(runCommand().Flags, uiCommand().Flags) {
		switch name := flag.Names()[0]; flag.(type) {
		case *cli.BoolFlag:
			keys[name] = configfile.Switch
		case *cli.StringSliceFlag:
			keys[name] = configfile.List
		default:
			keys[name] = configfile.Text
		}
	}
	delete(keys, "config")
	return keys
}

// applyConfig sets the flags that neither the command line nor the environment has.
func applyConfig(ctx context.Context, c *cli.Command) (context.Context, error) {
	if !c.IsSet("config") {
		return ctx, nil
	}
	if text(c, "config") == "" {
		return ctx, usagef("--config or %s is empty; name a file, or unset it", variable("config"))
	}
	settings, err := configfile.Read(text(c, "config"), configKeys())
	if err != nil {
		return ctx, badUsage(err)
	}
	for _, flag := range c.Flags {
		name := flag.Names()[0]
		// The secret in the environment stands for a flag too.
		_, secret := os.LookupEnv(authVariable)
		if c.IsSet(name) || name == "auth-file" && secret {
			continue
		}
		for _, value := range settings[name] {
			if err := c.Set(name, value); err != nil {
				return ctx, usagef("%s: bad %s: %w", text(c, "config"), name, err)
			}
		}
	}
	return context.WithValue(ctx, fileCommand{}, settings[commandKey]), nil
}

// commandOf returns the command after --, or else that of the config file.
func commandOf(ctx context.Context, c *cli.Command) []string {
	if c.Args().Present() {
		return c.Args().Slice()
	}
	words, _ := ctx.Value(fileCommand{}).([]string)
	return words
}
