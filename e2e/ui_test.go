//go:build linux && browser

package e2e

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
	"github.com/baton-ha/baton/tasks"
)

var screenshot = flag.String("screenshot", "", "save the README's picture of the dashboard in this file")

const (
	markup = `<img src=x onerror="document.title='run'"><b>`

	groupsShown = `[...document.querySelectorAll(".overview a")].map(a => a.textContent)`
	// greenShown counts what has the colour that the style sheet gives to all that is well.
	greenShown = `[...document.querySelectorAll("main *")].filter(e => {
		const {color, backgroundColor} = getComputedStyle(e);
		return !e.closest(".legend") && [color, backgroundColor].includes("rgb(23, 114, 69)");
	}).length`
)

func onPlace(t *testing.T, kind string, lease time.Duration) (*cluster.Cluster, testenv.Place) {
	t.Parallel()
	place := testenv.NewPlace(t, kind)
	return cluster.New(t, program(t), place.URL(), lease), place
}

func (b browser) assertNoMarkup() {
	b.t.Helper()
	assertEqual(b.t, "the injected elements", b.evaluate(`document.querySelectorAll("img, b").length`), "0")
	assertEqual(b.t, "the outside requests", b.evaluate(`performance.getEntriesByType("resource").filter(r => !r.name.startsWith(location.origin)).length`), "0")
}

func (b browser) assertBannerInView() {
	b.t.Helper()
	b.evaluate("scrollTo(0, 1e6)")
	assertEqual(b.t, "that the banner is in view at the page's end", b.evaluate(`(box => scrollY > 100 && box.top >= 0 && box.height > 0)(trouble.getBoundingClientRect())`), "true")
	b.evaluate("scrollTo(0, 0)")
}

func TestBrowserFollowsAGroupAndKeepsNamesAsText(t *testing.T) {
	t.Parallel()
	c := onZooKeeper(t, endless)
	page, server := openDashboard(t, c.Cluster)
	page.await("No groups.")
	c.Join("a")
	c.Launch(markup, c.MemberCommand(markup, []string{"sleep", "600"}, "--metadata", markup+"="+markup, "--advertise", markup)).AwaitLog("joined")
	joinSidecar(t, c.Cluster, "sick", "--group=reports", "--health-cmd=exit 7")
	page.await("a is active", "no active member", "1 failing")
	page.awaitValue(groupsShown, "reports,billing")
	page.follow("reports")
	page.awaitThat("the member's reason", `document.querySelector("[data-heading=Health]")?.innerText`, func(got string) bool {
		return strings.Contains(got, "7") && strings.Contains(got, "since")
	})
	page.checkLayout("down")

	page.follow("All groups")
	c.Members["a"].Kill()
	c.AwaitMembers(markup)
	page.await(markup + " is active")
	c.MustOperate("pause")
	c.MustOperate("cordon", "--force", "--reason", markup, "a")
	page.await(markup+" is active", "Moved from a to "+markup, "ago: the member was killed")
	page.assertNoMarkup()
	page.checkLayout("overview")
	page.follow("billing")
	page.await(markup+"="+markup, "unclean: the member was killed", "Failover was paused by", "a is absent, and was cordoned by", "ago: "+markup, "present term")
	assertEqual(t, "the bars", page.evaluate(`[...document.querySelectorAll(".term")].filter(e => e.offsetWidth).map(e => e.className).sort()`), "term present,term unclean")
	page.do(chromedp.Click(".term.unclean"))
	page.await("Ended unclean: the member was killed")
	page.assertNoMarkup()
	page.checkLayout("group")

	status, _ := testenv.Fetch("POST", page.home+"state.json", "")
	assertEqual(t, "the status of a POST", status, http.StatusMethodNotAllowed)
	c.unregister(t, markup)
	page.await("not registered", markup+" is active")
	server.Kill()
	page.await("This may be out of date: baton ui does not answer. It is up to", markup+" was last known to be active")
	assertEqual(t, "the green elements", page.evaluate(greenShown), "0")
}

func TestBrowserShowsEachUseOfAFreeLock(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	page, _ := openDashboard(t, c)
	for _, id := range []string{"first", "second"} {
		assertEqual(t, "the lock's code", c.Operate("lock", "--id", id, "--", "true").ExitCode(), 0)
		page.await(id+" left the role", "billing free", "1 fine")
	}
}

func TestBrowserShowsNodes(t *testing.T) {
	t.Parallel()
	c, name := onZooKeeper(t, endless), markup+"#?&%"
	admin := c.server.Admin(t)
	admin.Put(c.chroot+"/app/"+name, "first")
	page, _ := openDashboard(t, c.Cluster)
	page.follow("Nodes")
	for _, link := range []string{"app", name} {
		page.await(link)
		page.evaluate(fmt.Sprintf(`[...document.querySelectorAll("li a")].find(a => a.textContent === %q).click()`, link))
	}
	page.await("first")
	admin.Put(c.chroot+"/app/"+name, "now "+markup)
	page.await("now " + markup)
	page.assertNoMarkup()
	page.checkLayout("node")
	status, _ := testenv.Fetch("GET", page.home+"node.json?path=/../..", "")
	assertEqual(t, "the answer for a path above the chroot", status, 400)
	page.open("?group=absent")
	page.await(`The store has no group "absent".`)
}

func TestBrowserShowsWhyTasksFail(t *testing.T) {
	t.Parallel()
	c := onZooKeeper(t, endless)
	lines := filepath.Join(t.TempDir(), "lines")
	testenv.Must(t, os.WriteFile(lines, []byte(strings.Repeat(markup+"\n", 30)), 0o600))
	task(c.Cluster, "submit", "--lines", lines)
	unwanted := strings.TrimSpace(task(c.Cluster, "submit", "x").Stdout())
	page, _ := openDashboard(t, c.Cluster)
	page.await("31 tasks wait, and no worker takes any")
	task(c.Cluster, "cancel", unwanted)
	page.await("30 tasks wait, and no worker takes any")

	joinWorker(c.Cluster, "w", shell("cat >&2; exit 3"), "--concurrency=4")
	page.await("30 of 30 tasks failed", "1 failing", "w is active")
	task(c.Cluster, "submit", "--retries=1", "--backoff=1h", "later")
	page.follow("billing")
	page.await("0 waiting 1 waiting to retry 0 running 0 done 30 failed 1 cancelled", "Latest failures", markup, "Retries that wait", "in 60 min", "later", "w 0 4")
	page.assertNoMarkup()
	page.checkLayout("tasks")
}

func TestBrowserShowsJobsAndAnOutageOnPostgres(t *testing.T) {
	c, place := onPlace(t, "postgres", endless)
	joinCron(c, "a", shell("exit 7"), everySecond, "--name=backup")
	joinCron(c, "b", shell("exit 7"), "--schedule=@daily", "--name=backup")
	for range 2 {
		joinSidecar(t, c, "twin", "--group=twins")
	}
	joinSidecar(t, c, "gone", "--group=old")
	assertEqual(t, "the move's code", c.Baton("move", "--group=old", "--to", testenv.NewPlace(t, "postgres").URL()).ExitCode(), 0)
	relay := testenv.NewRelay(t, place.Address)
	c.Store = place.Via(relay.Address)
	page, _ := openDashboard(t, c)
	page.await("job backup: failed, code 7", "differ in their jobs", "moved to postgres://", "1 failing 1 with a warning 1 fine")
	assertEqual(t, "the order", page.evaluate(groupsShown), "billing,twins,old")
	page.checkLayout("postgres")
	page.follow("twins")
	page.await("shares its ID")
	page.open("?group=billing")
	page.await("* * * * * ?", "failed, code 7")
	page.awaitValue(`document.querySelectorAll(".run.bad").length > 2`, "true")

	// Runs go on arriving, and must take neither the focus nor the selection.
	const kept = `[document.activeElement.className, getSelection()]`
	page.evaluate(`document.querySelector(".term").focus() || getSelection().selectAllChildren(document.querySelector("[data-heading='Last outcome'] .bad"))`)
	const lastRun = `[...document.querySelectorAll(".run")].at(-1).ariaLabel`
	before := page.evaluate(lastRun)
	page.awaitThat("another run", lastRun, func(got string) bool { return got != before })
	assertEqual(t, "the focus and the selection", page.evaluate(kept), "term present,failed, code 7")
	page.evaluate(`document.activeElement.blur() || getSelection().empty()`)
	page.checkLayout("jobs")

	relay.BlackHole()
	page.await("may be out of date", " s old.", "a was last known to be active")
	page.awaitValue(greenShown, "0")
	page.awaitValue(`(([term, unknown]) => unknown?.width > 20 && Math.abs(term.right - unknown.left) < 1)([...document.querySelectorAll(".term")].map(e => e.getBoundingClientRect()))`, "true")
	page.checkLayout("outage")
	relay.Heal()
	page.await("a is active")
	page.awaitValue("trouble.hidden", "true")
}

// holdGroups makes groups, each with an active member, and returns their client.
func holdGroups(t *testing.T, store string, count int) *baton.Client {
	client, err := baton.Open(store, baton.WithLogger(slog.New(slog.DiscardHandler)))
	testenv.Must(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() { running.Wait(); _ = client.Close() })
	active := make(chan struct{}, count)
	for i := range count {
		member, err := client.Group(fmt.Sprintf("shard-%03d", i)).NewMember(baton.Config{ID: "host" + strconv.Itoa(i), Lease: endless})
		testenv.Must(t, err)
		running.Go(func() {
			_ = member.Run(t.Context(), func(ctx context.Context, _ *baton.Term) error {
				active <- struct{}{}
				<-ctx.Done()
				return nil
			})
		})
	}
	for range count {
		testenv.Receive(t, "an active member", active)
	}
	return client
}

func TestBrowserShowsAThousandGroupsBehindASlowLink(t *testing.T) {
	for _, kind := range []string{"zookeeper", "redis"} {
		t.Run(kind, func(t *testing.T) {
			place := testenv.NewPlace(t, kind)
			client := holdGroups(t, place.URL(), 1000)
			relay := testenv.NewRelay(t, place.Address)
			relay.Delay(12 * time.Millisecond)
			began := time.Now()
			page, _ := openDashboard(t, cluster.New(t, testenv.Build(t, "cmd/baton"), place.Via(relay.Address), endless))
			page.await("1,000 groups")
			testenv.Wait(t, "all groups to be read", func() bool {
				_, state := testenv.Fetch("GET", page.home+"state.json", "")
				return strings.Count(state, `"level":"good"`) == 1000
			})
			t.Logf("all were read after %v", time.Since(began))
			page.awaitValue(groupsShown+"[30]", "shard-030")

			// A row that others pass keeps its focus and selection, and so does one that passes others.
			page.evaluate(`(a => a.focus() || getSelection().selectAllChildren(a))(document.querySelector("[data-key=shard-030] a"))`)
			for _, name := range []string{"shard-999", "shard-030"} {
				testenv.Must(t, client.Group(name).Pause(testenv.Context(t)))
				page.awaitValue(groupsShown+"[0]", name)
				assertEqual(t, "the focus and the selection", page.evaluate(`[document.activeElement.textContent, getSelection()]`), "shard-030,shard-030")
			}
			if kind == "zookeeper" {
				queue, err := tasks.Open(client.Group("shard-998"))
				testenv.Must(t, err)
				defer queue.Close()
				for _, want := range []string{"2 tasks wait", "4 tasks wait"} {
					_, err = queue.SubmitAll(testenv.Context(t), make([]tasks.Spec, 2))
					testenv.Must(t, err)
					page.await(want)
				}
			}
			t.Logf("the oldest figure was %s", page.evaluate("age.textContent"))
			assertEqual(t, "that the page is short", page.evaluate("document.body.scrollHeight < 4000"), "true")
			page.checkLayout("thousand-" + kind)
			page.evaluate(`document.querySelector("[data-page='2']").click()`)
			page.await("51 to 100 of 1,000")
			page.evaluate("filter.focus()")
			page.do(chromedp.KeyEvent("HOST777"))
			page.awaitValue(groupsShown, "shard-777")
			page.do(chromedp.Reload())
			page.awaitValue(groupsShown, "shard-777")

			page.open("")
			page.await("is active")
			relay.BlackHole()
			page.await("This may be out of date", " s old.")
			assertEqual(t, "the green elements", page.evaluate(greenShown), "0")
			page.assertBannerInView()
			relay.Heal()
			page.awaitValue(greenShown+" > 0", "true")
		})
	}
}

func TestScreenshot(t *testing.T) {
	if *screenshot == "" {
		t.Skip("make screenshot runs this")
	}
	c := onZooKeeper(t, sturdy)
	c.Store = "zk://" + c.server.Address + "/prod"
	for _, id := range []string{"app1", "app2", "app3"} {
		c.Join(id)
	}
	for _, id := range []string{"1", "2"} {
		joinSidecar(t, c.Cluster, "db"+id, "--group=postgres")
		joinCron(c.Cluster, "cron"+id, shell("exit 2"), "--group=nightly", "--name=backup", "--schedule=*/5 * * * * ?")
		joinWorker(c.Cluster, "worker"+id, shell("sleep 600"), "--group=thumbnails")
	}
	joinSidecar(t, c.Cluster, "report1", "--group=reports", "--health-tcp="+testenv.FreeAddress(t))
	joinSidecar(t, c.Cluster, "lb1", "--group=gateway")
	joinSidecar(t, c.Cluster, "lb2", "--group=gateway", "--health-cmd=exit 1")
	for range 9 {
		c.Baton("task", "submit", "--group=thumbnails", "x")
	}
	c.Baton("handover", "--group=postgres")
	c.KillHost("app1")
	page, _ := openDashboard(t, c.Cluster)
	page.do(chromedp.EmulateViewport(desktopWidth, 400))
	page.await("app2 is active", "db2 is active", "job backup", "2 members, 7 tasks wait", "2 failing 1 with a warning 3 fine")
	page.savePicture(*screenshot)
}
