//go:build linux || darwin

package cli

import (
	"context"
	"fmt"
	"net/http"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/cli/dashboard"
	"github.com/baton-ha/baton/zookeeper"
)

func uiCommand() *cli.Command {
	address := stringFlag("listen", "127.0.0.1:8007", "the `ADDRESS` to serve on; the page has no login")
	address.Aliases = []string{"http"}
	return &cli.Command{
		Name:  "ui",
		Usage: "serve a read-only dashboard of all groups, and of ZooKeeper's nodes",
		Description: `Example:
   baton ui --store zk://zk1,zk2,zk3/prod`,
		Flags: slices.Concat(storeFlags(""), []cli.Flag{address,
			boolFlag("tree", "show ZooKeeper's nodes and their data even on an address that is not loopback"),
			readOnlyFlag(),
		}),
		Action: serveDashboard,
	}
}

func serveDashboard(ctx context.Context, c *cli.Command) error {
	log := warningLog()
	client, settings, err := openClient(c, log)
	if err != nil {
		return err
	}
	defer client.Close()
	listener, err := listen("listen", text(c, "listen"))
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	private := isLoopback(listener.Addr().String())
	// The tree may hold other applications' secrets.
	var tree *zookeeper.Client
	if strings.HasPrefix(client.Store(), "zk://") && (private || c.Bool("tree")) {
		if tree, err = openEnsemble(settings, log); err != nil {
			return err
		}
		defer tree.Close()
	}
	board := dashboard.New(client, tree, jobSetDifference)
	handler := board.Handler()
	if private {
		handler = onlyAsLocalhost(handler)
	}
	defer serve(listener, handler, log)()
	fmt.Printf("http://%s/\n", listener.Addr())
	board.Run(ctx)
	return nil
}

// onlyAsLocalhost keeps a web site from reading the page by pointing its own name at loopback.
func onlyAsLocalhost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopback(r.Host) {
			http.Error(w, "open this page as localhost, or have the proxy send that as the Host", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
