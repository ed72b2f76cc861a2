//go:build integration

package web_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/tests/harness"
)

// browser is Chromium, worked by its keyboard alone.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T, address string) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(tool(t, "chromium")), chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(harness.Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, end := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(end)
	ctx, end = chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		end()
		listening.Wait()
	})
	require.NoError(t, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			// A refusal's status is logged too, and is no fault.
			if err == nil && (message.Type == chromedp.ConsoleException || strings.Contains(message.Text, "Content Security Policy")) {
				t.Errorf("the browser complains: %s", message.Text)
			}
		}
	})
	b := &browser{t, ctx}
	b.do(chromedp.EmulateViewport(wide, 900))
	b.open(address)
	return b
}

// The widths of a laptop's window and a phone's.
const wide, narrow = 1200, 375

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

func (b *browser) open(address string) { b.do(chromedp.Navigate(address)) }

// ask calls a JavaScript function. It fails while a page is being loaded.
func ask[T any](b *browser, function string, args ...any) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	list, _ := json.Marshal(append([]any{}, args...))
	return chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(`if (document.readyState !== "complete") throw "loading"; (%s)(...%s)`, function, list)))
}

// await waits until a JavaScript function returns true.
func (b *browser) await(function string, args ...any) {
	b.t.Helper()
	harness.Eventually(b.t, fmt.Sprint(function, args), func() error {
		if holds, err := ask[bool](b, function, args...); err != nil || holds {
			return err
		}
		text, _ := ask[string](b, "() => document.body.innerText")
		return errors.New("the page says:\n" + text)
	})
}

// see waits until the page shows all the texts, whatever their case and spacing.
func (b *browser) see(texts ...string) {
	b.t.Helper()
	b.await(`(texts) => texts.every((text) => document.body.innerText.replace(/\s+/g, " ").toLowerCase().includes(text.toLowerCase()))`, texts)
}

// tabTo presses Tab from the top of the page until it is on the first control of that name.
func (b *browser) tabTo(name string) {
	b.t.Helper()
	const named = `(e, name) => (e.ariaLabel ?? (e.labels?.[0] ?? e).innerText).trim() === name`
	b.await(`(name) => [...document.querySelectorAll("a, button, input, textarea, summary")].some((e) => (`+named+`)(e, name))`, name)
	b.await(`() => (document.querySelector(".skip").focus(), true)`)
	for range 100 {
		b.do(chromedp.KeyEvent(kb.Tab))
		there, err := ask[bool](b, `(name) => (`+named+`)(document.activeElement, name)`, name)
		if require.NoError(b.t, err); there {
			return
		}
	}
	b.t.Fatalf("Tab does not reach %q", name)
}

// press presses a button that stays on the page.
func (b *browser) press(name string) {
	b.t.Helper()
	b.tabTo(name)
	b.do(chromedp.KeyEvent(kb.Enter))
}

// follow presses a link or a button that leads to a new page, and waits for that.
func (b *browser) follow(name string) {
	b.t.Helper()
	b.await("() => (window.left = true)")
	b.press(name)
	b.await("() => !window.left")
}

func (b *browser) tick(name string) {
	b.t.Helper()
	b.tabTo(name)
	b.do(chromedp.KeyEvent(" "))
}

// fill replaces a field's text, as pasting does.
func (b *browser) fill(name, text string) {
	b.t.Helper()
	b.tabTo(name)
	b.await(`(text) => (document.activeElement.select(), document.execCommand("insertText", false, text))`, text)
}

// inspect holds the page against what is true of all: it fits a window of either width, has no
// password in it, and has loaded nothing from elsewhere. DM_TEST_SHOTS names a directory for pictures.
func (b *browser) inspect(name string) {
	b.t.Helper()
	b.await(`(password) => !document.documentElement.outerHTML.includes(password)`, password)
	b.await(`() => performance.getEntriesByType("resource").every((loaded) => loaded.name.startsWith(location.origin + "/"))`)
	for _, width := range []int64{narrow, wide} {
		b.do(chromedp.EmulateViewport(width, 600))
		b.await(`(width) => innerWidth === width && document.documentElement.scrollWidth <= width`, width)
		if dir := os.Getenv("DM_TEST_SHOTS"); dir != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			require.NoError(b.t, errors.Join(err, os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o644)))
		}
	}
}
