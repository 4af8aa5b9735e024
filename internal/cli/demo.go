//go:build linux || darwin

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/cli/demo"
	"github.com/baton-ha/baton/internal/store/filestore"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name:  "demo",
		Usage: "watch three real members fail over",
		Description: `Starts three "baton run" processes, then kills, freezes and stops whichever is
active, and measures each gap. On a store of yours it uses the group "` + demo.Group + `".

Examples:
   baton demo
   baton demo --store zk://localhost:2181`,
		Flags:  storeFlags("a temporary folder"),
		Action: runDemo,
	}
}

func runDemo(ctx context.Context, c *cli.Command) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	if !c.IsSet("store") {
		folder, err := os.MkdirTemp("", "baton-demo-")
		if err != nil {
			return fmt.Errorf("%w; set TMPDIR or --store", err)
		}
		defer os.RemoveAll(folder)
		if err := c.Set("store", filestore.URL(folder)); err != nil {
			return err
		}
	}
	client, settings, err := openClient(c, warningLog())
	if err != nil {
		return err
	}
	defer client.Close()
	status, err := ask(ctx, client.Group(demo.Group).Status)
	if err != nil {
		return err
	}
	if status.Active != nil {
		return errors.New("another demo is running on this store; wait until it ends")
	}
	return demo.Run(ctx, os.Stdout, client, storeVariables(c, settings))
}
