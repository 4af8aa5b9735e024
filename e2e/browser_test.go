//go:build linux && (browser || interop)

package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

var pictures = flag.String("pictures", "", "save a picture of each page whose layout is checked in this folder")

const desktopWidth, phoneWidth, windowHeight = 1100, 390, 800

type browser struct {
	t   *testing.T
	ctx context.Context
	// home is the overview's address.
	home string
}

// openDashboard starts baton ui, and opens it in Chromium.
func openDashboard(t *testing.T, c *cluster.Cluster, flags ...string) (browser, *testenv.Process) {
	server := testenv.Start(t, cluster.Command(c.Binary, append([]string{"ui", "--store", c.Store, "--listen", "127.0.0.1:0"}, flags...)...))
	awaitOutput(t, server, "/\n")
	// chromedp passes --no-sandbox by itself, and only as root.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.WindowSize(desktopWidth, windowHeight), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx, strings.TrimSpace(server.Stdout())}
	b.do(chromedp.EmulateViewport(desktopWidth, windowHeight))
	b.open("")
	return b, server
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	testenv.Must(b.t, chromedp.Do(b.ctx, actions...))
}

func (b browser) open(address string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.home + address))
}

// follow opens the link with a text.
func (b browser) follow(text string) {
	b.t.Helper()
	link := fmt.Sprintf(`[...document.links].find(a => a.textContent === %q && a.checkVisibility())`, text)
	b.awaitValue(link+" !== undefined", "true")
	b.do(chromedp.Navigate(b.evaluate(link + ".href")))
}

func (b browser) evaluate(script string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	testenv.Must(b.t, err)
	return result
}

// awaitThat waits until a script's result passes a test, and shows the last one if none does.
func (b browser) awaitThat(what, script string, passes func(string) bool) {
	b.t.Helper()
	var got string
	defer func() {
		if !passes(got) {
			b.t.Logf("%s is:\n%s", script, got)
		}
	}()
	testenv.Wait(b.t, what, func() bool {
		got = b.evaluate(script)
		return passes(got)
	})
}

func (b browser) awaitValue(script, want string) {
	b.t.Helper()
	b.awaitThat(want, script, func(got string) bool { return got == want })
}

// await waits for texts that a reader can see, whatever space is between their words.
func (b browser) await(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.awaitThat(text+" on the page", `document.body.innerText.replace(/\s+/g, " ")`, func(got string) bool { return strings.Contains(got, text) })
	}
}

// brokenWords lists the words of ordinary length that a line ends in the middle of.
const brokenWords = `(() => {
	const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
	while (texts.nextNode()) {
		for (const word of texts.currentNode.data.matchAll(/(?<!\S)\w{2,16}(?!\S)/g)) {
			range.setStart(texts.currentNode, word.index);
			range.setEnd(texts.currentNode, word.index + word[0].length);
			if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) broken.push(word[0]);
		}
	}
	return broken;
})()`

// checkLayout looks at the page on a phone and on a desktop.
func (b browser) checkLayout(name string) {
	b.t.Helper()
	for _, width := range []int64{phoneWidth, desktopWidth} {
		b.do(chromedp.EmulateViewport(width, windowHeight))
		where := fmt.Sprintf("%s-%d", name, width)
		assertEqual(b.t, "the sideways scroll of "+where, b.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth"), "0")
		assertEqual(b.t, "the broken words of "+where, b.evaluate(brokenWords), "")
		if *pictures != "" {
			b.savePicture(filepath.Join(*pictures, where+".png"))
		}
	}
}

func (b browser) savePicture(file string) {
	b.t.Helper()
	picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	testenv.Must(b.t, err)
	testenv.Must(b.t, os.WriteFile(file, picture, 0o600))
}
