//go:build linux

package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

var screenshot = flag.String("screenshot", "", "save the README's picture of the dashboard in this file")

type browser struct {
	t   *testing.T
	ctx context.Context
}

// openDashboard starts baton ui, and opens it in Chromium.
func openDashboard(t *testing.T, c *cluster.Cluster, flags ...string) (browser, *testenv.Process) {
	server := testenv.Start(t, cluster.Command(c.Binary, append([]string{"ui", "--store", c.Store, "--listen", "127.0.0.1:0"}, flags...)...))
	awaitOutput(t, server, "/\n")
	// chromedp passes --no-sandbox by itself, and only as root.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.WindowSize(1000, 400), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	testenv.Must(t, chromedp.Do(ctx, chromedp.Navigate(strings.TrimSpace(server.Stdout()))))
	return browser{t, ctx}, server
}

func (b browser) evaluate(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	testenv.Must(b.t, err)
	return result
}

func (b browser) await(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		testenv.Wait(b.t, text+" on the page", func() bool { return strings.Contains(b.evaluate("document.body.textContent"), text) })
	}
}

// browseNodes follows links down to a node, and returns to the groups.
func browseNodes(page browser, c zooCluster, url, markup string) {
	t, name := page.t, markup+"#?&%"
	admin := c.server.Admin(t)
	admin.Put(c.chroot+"/app/"+name, "first")
	testenv.Must(t, chromedp.Do(page.ctx, chromedp.Navigate(page.evaluate(`document.querySelector("#nodes:not([hidden])").href`))))
	for _, link := range []string{"app", name} {
		page.await(link)
		page.evaluate(fmt.Sprintf(`[...document.querySelectorAll("li a")].find(a => a.textContent === %q).click()`, link))
	}
	page.await("first")
	admin.Put(c.chroot+"/app/"+name, "now "+markup)
	page.await("now " + markup)
	assertEqual(t, "the injected elements", page.evaluate(`document.querySelectorAll("img, b").length`), "0")
	status, _ := testenv.Fetch("GET", url+"node.json?path=/../..", "")
	assertEqual(t, "the answer for a path above the chroot", status, 400)
	testenv.Must(t, chromedp.Do(page.ctx, chromedp.Navigate(url)))
	page.await("failover paused")
}

func TestTheDashboardIsLiveAndKeepsNamesAsText(t *testing.T) {
	c := onZooKeeper(t, endless)
	page, server := openDashboard(t, c.Cluster)
	page.await("No groups.")
	const markup = `<img src=x onerror="document.title='run'"><b>`
	c.Join("a")
	c.Launch(markup, c.MemberCommand(markup, []string{"sleep", "600"}, "--metadata", markup+"="+markup, "--advertise", markup))
	joinSidecar(t, c.Cluster, "sick", "--group=reports", "--health-cmd=false")
	page.await("a is active", markup+"="+markup, "reports", "no active member", "unhealthy")

	c.Baton("task", "submit", "--group=thumbs", "x")
	page.await("Tasks waiting: 1. Workers: 0.")
	joinWorker(c.Cluster, "w", []string{"sleep", "600"}, "--group=thumbs", "--concurrency=37")
	page.await("Tasks waiting: 0. Workers: 1.", "w137")
	c.Members["w"].Kill()

	c.Members["a"].Kill()
	c.MustOperate("pause")
	page.await(markup+" is active", "unclean: the member was killed", "failover paused")
	assertEqual(t, "the bars", page.evaluate(`[...document.querySelector("section").querySelectorAll(".term")].filter(e => e.offsetWidth).map(e => e.className).sort()`), "term present,term unclean")
	assertEqual(t, "the injected elements", page.evaluate(`document.querySelectorAll("img, b").length + document.title`), "0baton")
	assertEqual(t, "the outside requests", page.evaluate(`performance.getEntriesByType("resource").filter(r => !r.name.startsWith(location.origin)).length`), "0")

	url := strings.TrimSpace(server.Stdout())
	browseNodes(page, c, url, markup)
	status, _ := testenv.Fetch("POST", url+"state.json", "")
	assertEqual(t, "the status of a POST", status, http.StatusMethodNotAllowed)
	c.unregister(t, markup)
	page.await("not registered", markup+" is active")
	server.Kill()
	page.await("This may be out of date")
}

func TestScreenshot(t *testing.T) {
	if *screenshot == "" {
		t.Skip("make screenshot runs this")
	}
	c := onZooKeeper(t, sturdy)
	c.Store = "zk://" + c.server.Address + "/prod"
	for i, id := range []string{"app1", "app2", "app3"} {
		c.Launch(id, c.MemberCommand(id, []string{"sleep", "600"}, "--advertise", id+":8080", "--metadata", "zone="+"abc"[i:i+1])).AwaitLog("joined")
	}
	joinSidecar(t, c.Cluster, "worker1", "--group=reports")
	joinSidecar(t, c.Cluster, "worker2", "--group=reports", "--health-cmd=false")
	page, _ := openDashboard(t, c.Cluster)
	for _, step := range []func(){
		func() { c.MustOperate("cordon", "app1") },
		func() { c.KillHost("app2") },
		func() {
			c.Launch("app2", c.MemberCommand("app2", []string{"sleep", "600"}, "--advertise", "app2:8080", "--metadata", "zone=b"))
		},
	} {
		step()
		time.Sleep(6 * time.Second)
	}
	page.evaluate(`document.querySelector("details").open = true`)
	picture, err := chromedp.Run(page.ctx, chromedp.FullScreenshot(100))
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(*screenshot, picture, 0o600))
}
