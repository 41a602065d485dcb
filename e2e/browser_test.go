//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/deputy/deputy/internal/want"
)

const patience = 20 * time.Second

// browser is a tab of headless Chromium. Any console error, which a refusal by the
// Content-Security-Policy is too, fails the test.
type browser struct {
	t   testing.TB
	ctx context.Context
	// expectRefusals excuses failed requests, while a test has stopped the server or is not signed in.
	// They are also excused once the test has ended, and its servers with it.
	expectRefusals atomic.Bool
}

func newBrowser(t testing.TB) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.WindowSize(1440, 900), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stop := chromedp.NewContext(allocator)
	want.NoError(t, chromedp.Do(ctx))
	b, messages, read := &browser{t: t, ctx: ctx}, chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range messages {
			if err != nil {
				return
			}
			excused := message.Source == "network" && (b.expectRefusals.Load() || t.Context().Err() != nil)
			if (message.Type == chromedp.ConsoleError || message.IsException()) && !excused {
				t.Errorf("browser console: %s (%s)", message, message.URL)
			}
		}
	}()
	t.Cleanup(func() {
		stop()
		stopAllocator()
		<-read
	})
	return b
}

func inBrowser[T any](b *browser, what string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("%s: %v", what, err)
	}
	return result
}

func (b *browser) open(url string) {
	b.t.Helper()
	inBrowser(b, "open "+url, chromedp.Navigate(url))
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.see(selector, "")
	inBrowser(b, "click "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// press types into an element. "\r" is Enter.
func (b *browser) press(selector, keys string) {
	b.t.Helper()
	b.see(selector, "")
	inBrowser(b, "focus "+selector, chromedp.Focus(chromedp.CSS(selector)))
	inBrowser(b, "type", chromedp.KeyEvent(keys))
}

// eval returns the value of a JavaScript expression as text.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	return inBrowser(b, expression, chromedp.Evaluate[string]("String("+expression+")"))
}

// await waits, across navigations too, until the value of a JavaScript expression holds text.
func (b *browser) await(expression, text string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	var last string
	for poll := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-poll {
		if value, err := chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")")); err == nil {
			if last = value; strings.Contains(value, text) {
				return
			}
		}
	}
	b.t.Fatalf("%s never held %q. It was %.2000q on a page that said:\n%.3000s", expression, text, last, b.eval("document.body.innerText"))
}

// see waits until an element exists and holds text.
func (b *browser) see(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`document.readyState == "complete" && document.querySelector(%q).textContent`, selector), text)
}

// watch opens a page of the dashboard and waits until it is live. The page is marked, for [browser.notReloaded].
func (b *browser) watch(url string) {
	b.t.Helper()
	b.open(url)
	b.see("#connection", "Live")
	b.eval("window.marked = true")
}

func (b *browser) notReloaded() {
	b.t.Helper()
	want.Equal(b.t, "the mark on the page", b.eval("window.marked"), "true")
}
