//go:build linux || darwin

package cli

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"
)

func TestNoFlagOfAnyCommandDropsAValue(t *testing.T) {
	checked := 0
	var walk func(command *cli.Command, path []string)
	walk = func(command *cli.Command, path []string) {
		for _, flag := range command.Flags {
			app, name, kept := root(), flag.Names()[0], []string(nil)
			leaf := app
			for _, word := range path[1:] {
				leaf = leaf.Command(word)
			}
			_, isList := flag.(*cli.StringSliceFlag)
			values := []string{"false", "true"}
			if isList {
				values = []string{"a=1,2", "b=3"}
				leaf.Action = func(_ context.Context, c *cli.Command) error { kept = c.StringSlice(name); return nil }
			}
			err := app.Run(t.Context(), append(slices.Clone(path), "--"+name+"="+values[0], "--"+name+"="+values[1]))
			if checked++; isList && !slices.Equal(kept, values) || !isList && (err == nil || !strings.Contains(err.Error(), "--"+name+" is given twice")) {
				t.Fatalf("%s --%s kept %q, with the error %v", path, name, kept, err)
			}
		}
		for _, sub := range command.Commands {
			walk(sub, append(slices.Clone(path), sub.Name))
		}
	}
	if walk(root(), []string{"baton"}); checked < 300 {
		t.Errorf("only %d flags were found", checked)
	}
}

// Without a check, a mistyped length of time would be read as zero.
func TestEveryLengthOfTimeIsChecked(t *testing.T) {
	checked := 0
	var walk func(command *cli.Command, path []string)
	walk = func(command *cli.Command, path []string) {
		for _, flag := range command.Flags {
			// Package crontab reads a job's settings, and --from is a date.
			flag, ok := flag.(*cli.StringFlag)
			if !ok || !strings.Contains(flag.Usage, "`TIME`") || flag.Category == "Job" || flag.Name == "from" {
				continue
			}
			err := root().Run(t.Context(), append(slices.Clone(path), "--"+flag.Name+"=soon"))
			if checked++; err == nil || !strings.Contains(err.Error(), "--"+flag.Name+` "soon" is not a length of time`) {
				t.Errorf("%s --%s=soon returned %v", path, flag.Name, err)
			}
		}
		for _, sub := range command.Commands {
			walk(sub, append(slices.Clone(path), sub.Name))
		}
	}
	if walk(root(), []string{"baton"}); checked < 40 {
		t.Errorf("only %d flags were found", checked)
	}
}
