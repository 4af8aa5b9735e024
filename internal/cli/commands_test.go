//go:build linux || darwin

package cli

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"
)

func listFlags(name string, c *cli.Command) []string {
	words := []string{name + ":"}
	for _, flag := range c.Flags {
		words = append(words, "--"+flag.Names()[0])
	}
	slices.Sort(words[1:])
	lines := []string{strings.Join(words, " ")}
	for _, sub := range c.Commands {
		lines = append(lines, listFlags(name+" "+sub.Name, sub)...)
	}
	return lines
}

func TestCommandsAndFlagsAreThoseOfTheSnapshot(t *testing.T) {
	snapshot, err := os.ReadFile("../../api/commands.txt")
	if got := strings.Join(listFlags("baton", root()), "\n") + "\n"; err != nil || got != string(snapshot) {
		t.Errorf("api/commands.txt differs (%v). Add to it, but remove nothing. The commands are:\n%s", err, got)
	}
}
