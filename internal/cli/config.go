//go:build linux || darwin

package cli

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/cli/configfile"
)

// These are the keys of a config file that are not flags.
const commandKey, modeKey = "command", "mode"

// configSettings is where a command's Metadata has its config file's values.
const configSettings = "config settings"

func configOf(c *cli.Command) map[string][]string {
	settings, _ := c.Metadata[configSettings].(map[string][]string)
	return settings
}

// configKeys are the settings of a member and a dashboard. The flags of an
// operator's one action, such as --force, do not belong in a file.
func configKeys() map[string]configfile.Kind {
	keys := map[string]configfile.Kind{commandKey: configfile.Words, modeKey: configfile.Text}
	for _, flag := range slices.Concat(runCommand().Flags, postgresCommand().Flags, cronRunCommand().Flags, zkLatchCommand().Flags, taskWorkerCommand().Flags, uiCommand().Flags) {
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

// applyConfig sets the flags that neither the command line nor the environment has, and returns their names.
func applyConfig(c *cli.Command) (applied []string, err error) {
	if !c.IsSet("config") {
		return nil, nil
	}
	if text(c, "config") == "" {
		return nil, usagef("--config or %s is empty; name a file, or unset it", variable("config"))
	}
	settings, err := configfile.Read(text(c, "config"), configKeys())
	if err != nil {
		return nil, badUsage(err)
	}
	// These exclude each other, so any one of them overrides all.
	if checks := append(slices.Clone(probeFlags), "no-health"); slices.ContainsFunc(checks, c.IsSet) {
		maps.DeleteFunc(settings, func(key string, _ []string) bool { return slices.Contains(checks, key) })
	}
	c.Metadata[configSettings] = settings
	if err := checkMode(c); err != nil {
		return nil, err
	}
	for _, flag := range c.Flags {
		name := flag.Names()[0]
		// The secret in the environment stands for a flag too.
		_, secret := os.LookupEnv(authVariable)
		if c.IsSet(name) || name == "auth-file" && secret {
			continue
		}
		for _, value := range settings[name] {
			applied = append(applied, name)
			if err := c.Set(name, value); err != nil {
				return nil, usagef("%s: bad %s: %w", text(c, "config"), name, err)
			}
		}
	}
	return applied, nil
}

// blameConfig adds the file to a complaint about a flag that was set there.
func blameConfig(c *cli.Command, applied []string, err error) error {
	usage, ok := errors.AsType[exit](err)
	if !ok || usage.code != exitUsage || usage.cause == nil {
		return err
	}
	for word := range strings.FieldsSeq(usage.Error()) {
		if name, isFlag := strings.CutPrefix(strings.TrimRight(word, ":;,"), "--"); isFlag && slices.Contains(applied, name) {
			return usagef("%s, key %s: %w", text(c, "config"), name, usage.cause)
		}
	}
	return err
}

// commandOf returns the command after --, or else that of the config file.
func commandOf(c *cli.Command) []string {
	if c.Args().Present() {
		return c.Args().Slice()
	}
	return configOf(c)[commandKey]
}
