//go:build browser

package browser

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

//go:embed testdata/probe.js
var probe string

// chromium is the one browser that all tests share.
var chromium context.Context

func TestMain(m *testing.M) {
	code, err := withChromium(m.Run)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func withChromium(run func() int) (int, error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return 0, err
	}
	// The defaults turn background networking off, and the sandbox only for root.
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true))...)
	defer stop()
	chromium, stop = chromedp.NewContext(allocator)
	defer stop()
	if err := chromedp.Do(chromium); err != nil {
		return 0, err
	}
	return run(), nil
}

// A tab has cookies of its own. An exception, or a breach of the content security policy, fails its test.
type tab struct {
	t    testing.TB
	ctx  context.Context
	base string
}

func newTab(t testing.TB, base string) *tab {
	t.Helper()
	return openTab(t, chromium, base, chromedp.WithNewBrowserContext())
}

// sibling opens another tab with the same cookies.
func (p *tab) sibling() *tab {
	p.t.Helper()
	return openTab(p.t, p.ctx, p.base)
}

// front shows the tab. One that is hidden loads nothing.
func (p *tab) front() {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, page.BringToFront, cdp.Empty{})
	p.check(err)
}

func openTab(t testing.TB, parent context.Context, base string, options ...chromedp.ContextOption) *tab {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(parent, options...)
	messages := chromedp.Console(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			// Refusals are logged as network errors, and tests cause those on purpose.
			if m.IsException() || m.Type == chromedp.ConsoleError && m.Source != "network" {
				t.Errorf("the browser reported, at %s:%d: %s", m.URL, m.Line+1, m)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		watching.Wait()
	})
	p := &tab{t, ctx, base}
	p.do(chromedp.EmulateViewport(1366, 900))
	if strings.HasPrefix(base, "https:") { // the test has made the certificate itself
		_, err := chromedp.Call(ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
		p.check(err)
	}
	p.do(chromedp.Navigate(base + "/"))
	return p
}

// asGuest returns a tab that has logged in.
func asGuest(t testing.TB, base string) *tab {
	t.Helper()
	p := newTab(t, base)
	p.logIn("guest", "guest")
	p.has("nav")
	return p
}

func (p *tab) logIn(user, password string) {
	p.t.Helper()
	p.fill("User", user)
	p.fill("Password", password)
	p.press(kb.Enter)
}

func (p *tab) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	p.check(chromedp.Do(p.ctx, steps...))
}

// eval runs a function's source in the page, with the probe as its first argument.
func eval[T any](p *tab, function string, args ...string) T {
	p.t.Helper()
	list, _ := json.Marshal(append([]string{}, args...))
	result, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](fmt.Sprintf("(%s)(%s, ...%s)", function, probe, list), chromedp.EvalAwaitPromise))
	p.check(err)
	return result
}

// link makes a page's address from names and values.
func link(page string, params ...string) string {
	query := url.Values{}
	for i := 0; i < len(params); i += 2 {
		query.Set(params[i], params[i+1])
	}
	return strings.TrimSuffix("#/"+page+"?"+query.Encode(), "?")
}

// visit goes to a page, and returns once all of it has loaded.
func (p *tab) visit(page string, params ...string) {
	p.t.Helper()
	eval[bool](p, `async (probe, hash) => {
		history.pushState(null, "", hash);
		dispatchEvent(new HashChangeEvent("hashchange"));
		return probe.until("the page did not load", () => !document.querySelector("[aria-busy]"));
	}`, link(page, params...))
}

func (p *tab) sees(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		eval[bool](p, `(probe, text) => probe.sees(text)`, text)
	}
}

func (p *tab) misses(text string) {
	p.t.Helper()
	eval[bool](p, `(probe, text) => probe.misses(text)`, text)
}

func (p *tab) has(selector string) {
	p.t.Helper()
	eval[bool](p, `(probe, selector) => probe.has(selector)`, selector)
}

// texts returns the text of each element that a selector finds now.
func (p *tab) texts(selector string) []string {
	p.t.Helper()
	return eval[[]string](p, `(_, selector) => [...document.querySelectorAll(selector)].map((element) => element.textContent)`, selector)
}

// click uses the mouse, so it fails to reach a control that something covers.
func (p *tab) click(labels ...string) {
	p.t.Helper()
	for _, label := range labels {
		at := eval[[2]float64](p, `(probe, label) => probe.place(label)`, label)
		p.do(chromedp.MouseClickXY(at[0], at[1]))
	}
}

func (p *tab) fill(label, text string) {
	p.t.Helper()
	eval[bool](p, `(probe, label) => probe.focus(label)`, label)
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text})
	p.check(err)
}

func (p *tab) choose(label, value string) {
	p.t.Helper()
	eval[bool](p, `(probe, label, value) => probe.choose(label, value)`, label, value)
}

func (p *tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// upload chooses a file with the content, and returns its path.
func (p *tab) upload(content []byte) string {
	p.t.Helper()
	path := filepath.Join(p.t.TempDir(), "upload.json")
	p.check(os.WriteFile(path, content, 0o600))
	p.do(chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{path}))
	return path
}

// download returns the file that the browser saves when start is called.
func (p *tab) download(start func()) []byte {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
	defer cancel()
	dir := p.t.TempDir()
	events := chromedp.BrowserEvents(ctx, cdpbrowser.DownloadProgress)
	_, err := chromedp.CallBrowser(ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllowAndName, BrowserContextID: chromedp.FromContext(ctx).BrowserContextID,
		DownloadPath: dir, EventsEnabled: new(true),
	})
	p.check(err)
	start()
	for event, err := range events {
		p.check(err)
		if event.State == cdpbrowser.DownloadProgressStateCompleted {
			content, err := os.ReadFile(filepath.Join(dir, event.GUID))
			p.check(err)
			return content
		}
	}
	p.t.Fatal("no download ended")
	return nil
}
