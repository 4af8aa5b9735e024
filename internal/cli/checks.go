//go:build linux || darwin

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/format"
)

// checkFlags runs each flag's Validator on its value, wherever that was set. It also keeps
// a flag from dropping a value, as the parser does with all but the last. Call the result once
// the flags are set. The parser is not told of errors, because it would quote the value, which may be a secret.
func checkFlags(command *cli.Command) (result func() error) {
	// A comma may be part of a list's value.
	command.DisableSliceFlagSeparator = true
	var repeated, invalid error
	for _, flag := range command.Flags {
		name := flag.Names()[0]
		refuse := func() {
			repeated = usagef("--%s is given twice, with different values, but takes one; keep the one that you mean", name)
		}
		switch flag := flag.(type) {
		case *cli.BoolFlag:
			flag.Validator = onChange[bool](refuse)
		case *cli.StringFlag:
			check, track := flag.Validator, onChange[string](refuse)
			flag.Validator = func(value string) error {
				if check != nil && invalid == nil {
					if err := check(strings.TrimSpace(value)); err != nil {
						invalid = usagef("--%s %w", name, err)
					}
				}
				return track(value)
			}
		}
	}
	return func() error { return cmp.Or(repeated, invalid) }
}

func onChange[T comparable](changed func()) func(T) error {
	var last *T
	return func(value T) error {
		if last != nil && *last != value {
			changed()
		}
		last = &value
		return nil
	}
}

// optional lets a flag be empty, as if it were not given.
func optional(check func(string) error) func(string) error {
	return func(value string) error {
		if value == "" {
			return nil
		}
		return check(value)
	}
}

// maxDuration keeps a deadline from overflowing.
const maxDuration = 20 * 365 * 24 * time.Hour

func parseDuration(value string) (time.Duration, error) {
	length, err := time.ParseDuration(strings.ToLower(value))
	if err != nil || length < 0 || length > maxDuration {
		return 0, fmt.Errorf("%q is not a length of time; write a number and a unit, as in 500ms, 10s or 2m", value)
	}
	return length, nil
}

func anyDuration(value string) error {
	_, err := parseDuration(value)
	return err
}

func positiveDuration(value string) error {
	length, err := parseDuration(value)
	if err == nil && length == 0 {
		return errors.New("is zero; give a length of time, as in 500ms or 10s")
	}
	return err
}

func leaseDuration(value string) error {
	switch lease, err := parseDuration(value); {
	case err != nil:
		return err
	case lease < format.MinLease:
		return fmt.Errorf("%v is under the minimum; use %v or more", lease, format.MinLease)
	case lease > format.MaxLease:
		return fmt.Errorf("%v is over the maximum; use 1h or less", lease)
	}
	return nil
}

func count(value string) error {
	if n, err := strconv.Atoi(value); err != nil || n < 1 {
		return fmt.Errorf("%q is not a count; write a whole number from 1 up", value)
	}
	return nil
}

// oneOf takes the words in any case.
func oneOf(words ...string) func(string) error {
	return func(value string) error {
		if word, last := strings.ToLower(value), len(words)-1; !slices.Contains(words, word) {
			return fmt.Errorf("%q is unknown; use %s or %s", word, strings.Join(words[:last], ", "), words[last])
		}
		return nil
	}
}

// argumentFix is the key of a command's Metadata that says what to write in an argument's place.
const argumentFix = "argument fix"

// checkArguments goes by the command's usage. A command with any other usage checks its own.
func checkArguments(c *cli.Command) error {
	one := c.NArg() == 1 && argument(c) != ""
	switch usage := c.ArgsUsage; {
	case usage == "" && c.NArg() > 0 && len(c.Commands) == 0:
		fix, _ := c.Metadata[argumentFix].(string)
		return usagef("%s takes flags only; %s", c.FullName(), cmp.Or(fix, "see "+c.FullName()+" --help"))
	case usage == "ID" && !one:
		return usagef("%s takes one member's ID, as in: %[1]s --group billing host-a", c.FullName())
	case usage == "TASK" && !one:
		return usagef("%s takes one task's ID, as baton task submit printed it", c.FullName())
	case usage == "PATH" && c.NArg() != 1, usage == "[PATH]" && c.NArg() > 1:
		return usagef("%s takes one path, as in: %[1]s /services", c.FullName())
	}
	return nil
}
