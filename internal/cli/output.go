//go:build linux || darwin

package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v3"
)

// table is lines and aligned rows, with control characters escaped so that stored text cannot control the terminal.
type table struct{ lines []string }

func (t *table) line(format string, args ...any) {
	t.lines = append(t.lines, printable(fmt.Sprintf(format, args...)))
}

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = cmp.Or(printable(cell), "-")
	}
	t.lines = append(t.lines, strings.Join(cells, "\t"))
}

// show prints value if --json is given, and otherwise the table that fill makes.
func show(c *cli.Command, value any, fill func(*table)) error {
	if c.Bool("json") {
		return printJSON(value)
	}
	var t table
	fill(&t)
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(out, strings.Join(t.lines, "\n")); err != nil {
		return err
	}
	return out.Flush()
}

// printable escapes control characters.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

const staleNotice = "the ZooKeeper server has no quorum, so this data may be stale"

func warnIfStale(stale bool) {
	if stale {
		warn(staleNotice)
	}
}

func timestamp(t time.Time) string { return t.Local().Format(time.RFC3339) }

// optionalTimestamp is empty for the zero time.
func optionalTimestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return timestamp(t)
}

// milliseconds is empty for a length of time that is not known.
func milliseconds(count *int64) string {
	if count == nil {
		return ""
	}
	return (time.Duration(*count) * time.Millisecond).String()
}

func pairs(metadata map[string]string) string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		all = append(all, key+"="+metadata[key])
	}
	return strings.Join(all, " ")
}
