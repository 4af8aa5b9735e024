//go:build linux || darwin

package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v3"
	"golang.org/x/term"

	"github.com/baton-ha/baton/internal/cli/znodejson"
	"github.com/baton-ha/baton/internal/zk"
	"github.com/baton-ha/baton/zookeeper"
)

// previewLength is how much of a node's data a line shows.
const previewLength = 200

func getNode(ctx context.Context, client *zookeeper.Client, path string) (zookeeper.Node, error) {
	return ask(ctx, func(ctx context.Context) (zookeeper.Node, error) { return client.Get(ctx, path) })
}

func preview(node zookeeper.Node) string {
	view := znodejson.Of(node, previewLength)
	text := fmt.Sprintf("0x%x", view.Binary)
	if view.Data != nil {
		text = *view.Data
	}
	if len(node.Data) > previewLength {
		text += fmt.Sprintf("… (%d bytes)", len(node.Data))
	}
	return text
}

func zkGetCommand() *cli.Command {
	return nodeCommand(&cli.Command{
		Name:      "get",
		Usage:     "print a node's data",
		ArgsUsage: "PATH",
		Description: `A pipe or a file gets the bytes as they are. --json adds the node's state.

Example:
   baton zk get --store zk1,zk2,zk3/prod /baton/billing/active`,
	}, func(ctx context.Context, c *cli.Command, client *zookeeper.Client, path string) error {
		node, err := getNode(ctx, client, path)
		warnIfStale(err == nil && node.Stale)
		switch {
		case err != nil:
		case c.Bool("json"):
			err = printJSON(znodejson.Of(node, math.MaxInt))
		case !term.IsTerminal(int(os.Stdout.Fd())):
			_, err = os.Stdout.Write(node.Data)
		case znodejson.IsText(node.Data):
			_, err = fmt.Println(strings.TrimSuffix(string(node.Data), "\n"))
		default:
			_, err = fmt.Printf("0x%x\n", node.Data)
		}
		return err
	})
}

func zkTreeCommand() *cli.Command {
	return nodeCommand(&cli.Command{
		Name:      "tree",
		Usage:     "list a node and all below it",
		ArgsUsage: "[PATH]",
		Description: `Example:
   baton zk tree --store zk1,zk2,zk3 --depth 2 --data /services`,
		Flags: []cli.Flag{checkedFlag("depth", optional(count), "", "go down only this `NUMBER` of levels"), boolFlag("data", "show the start of each node's data; with --json, all of it")},
	}, zkTree)
}

// listed is a node of a tree. Denied is set for one that an ACL hides.
type listed struct {
	znodejson.Node
	Denied bool `json:"denied,omitempty"`

	line string
}

func zkTree(ctx context.Context, c *cli.Command, client *zookeeper.Client, root string) error {
	walk := treeWalk{client: client, depth: cmp.Or(number(c, "depth"), math.MaxInt), data: c.Bool("data")}
	if _, err := getNode(ctx, client, root); err != nil {
		return err
	}
	if err := walk.visit(ctx, []string{root}, 0); err != nil {
		return err
	}
	warnIfStale(slices.ContainsFunc(walk.nodes, func(node listed) bool { return node.Stale }))
	return show(c, walk.nodes, func(out *table) {
		for _, node := range walk.nodes {
			out.line("%s", node.line)
		}
	})
}

type treeWalk struct {
	client *zookeeper.Client
	depth  int
	data   bool
	nodes  []listed
}

// visit reads siblings together, and then goes below each.
func (w *treeWalk) visit(ctx context.Context, paths []string, level int) error {
	found := make([]*listed, len(paths))
	err := zk.Each(64, paths, func(i int, path string) (err error) {
		found[i], err = w.read(ctx, path, level)
		return err
	})
	if err != nil {
		return err
	}
	for _, node := range found {
		if node == nil {
			continue
		}
		if w.nodes = append(w.nodes, *node); node.Children == 0 || level == w.depth {
			continue
		}
		children, err := ask(ctx, func(ctx context.Context) ([]string, error) { return w.client.Children(ctx, node.Path) })
		znodejson.Sort(children)
		for i, name := range children {
			children[i] = path.Join(node.Path, name)
		}
		if err == nil {
			err = w.visit(ctx, children, level+1)
		}
		if err != nil && !errors.Is(err, zookeeper.ErrNoNode) {
			return err
		}
	}
	return nil
}

// read returns nil for a node that has gone.
func (w *treeWalk) read(ctx context.Context, name string, level int) (*listed, error) {
	node, err := getNode(ctx, w.client, name)
	entry := &listed{Node: znodejson.Of(node, math.MaxInt), Denied: errors.Is(err, zookeeper.ErrDenied), line: name}
	if errors.Is(err, zookeeper.ErrNoNode) {
		return nil, nil
	} else if err != nil && !entry.Denied {
		return nil, err
	}
	if level > 0 {
		entry.line = strings.Repeat("  ", level) + path.Base(name)
	}
	switch {
	case entry.Denied:
		entry.line += " (no permission)"
	case node.Owner != 0:
		entry.line += " (ephemeral)"
	case level == w.depth && node.Children > 0:
		entry.line += fmt.Sprintf(" (%d below)", node.Children)
	}
	if !w.data || entry.Denied {
		entry.Data, entry.Binary = nil, nil
	} else if len(node.Data) > 0 {
		entry.line += " = " + preview(node)
	}
	return entry, nil
}

func zkWatchCommand() *cli.Command {
	return nodeCommand(&cli.Command{
		Name:      "watch",
		Usage:     "print a node and all below it, and then each change",
		ArgsUsage: "PATH",
		Description: `The events are added, updated and removed; synced once it has caught up, and stale
while it is cut off. Changes in quick succession may show as one. With --json, each
event is one line.

Example:
   baton zk watch --store zk1,zk2,zk3 /services`,
	}, zkWatch)
}

func zkWatch(ctx context.Context, c *cli.Command, client *zookeeper.Client, root string) error {
	if _, err := getNode(ctx, client, root); err != nil && !errors.Is(err, zookeeper.ErrNoNode) {
		return err
	}
	cache, err := client.TreeCache(root)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	go func() {
		for state := range client.States(ctx) {
			warnIfStale(state == zookeeper.ReadOnly)
		}
	}()
	for event := range cache.Events(ctx) {
		line := struct {
			Time  time.Time           `json:"time"`
			Event zookeeper.EventKind `json:"event"`
			*znodejson.Node
		}{Time: time.Now(), Event: event.Kind}
		words := []string{timestamp(line.Time), string(event.Kind)}
		if event.Node.Path != "" {
			line.Node, words = new(znodejson.Of(event.Node, math.MaxInt)), append(words, event.Node.Path)
		}
		if len(event.Node.Data) > 0 && event.Kind != zookeeper.Removed {
			words = append(words, "=", preview(event.Node))
		}
		if c.Bool("json") {
			err = json.NewEncoder(os.Stdout).Encode(line)
		} else {
			_, err = fmt.Println(printable(strings.Join(words, " ")))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
