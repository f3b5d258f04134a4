//go:build browser

package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

// A tab has the page open. At the end of the test it fails on any error in the
// console, and on any request to another server.
type tab struct {
	testing.TB
	ctx context.Context

	mu     sync.Mutex
	host   string
	faults []string
	outage bool // the test takes the server away, so WebSockets fail
}

func newTab(t testing.TB) *tab {
	t.Helper()
	ctx, stop := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext())
	p := &tab{TB: t, ctx: ctx}
	t.Cleanup(func() {
		stop()
		p.mu.Lock()
		defer p.mu.Unlock()
		assert.Empty(t, p.faults)
	})
	require.NoError(t, chromedp.Listen(ctx, p.observe))
	p.do(chromedp.EmulateViewport(1440, 900))
	return p
}

func open(t testing.TB, address string) *tab {
	t.Helper()
	p := newTab(t)
	p.visit(address)
	return p
}

func (p *tab) visit(address string) {
	p.Helper()
	parsed, err := url.Parse(address)
	require.NoError(p, err)
	p.mu.Lock()
	p.host = parsed.Host
	p.mu.Unlock()
	p.do(chromedp.Navigate(address))
	p.settle()
}

func (p *tab) expectOutage() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outage = true
}

func (p *tab) observe(event any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	requested := func(address string) {
		if parsed, err := url.Parse(address); err != nil || parsed.Host != p.host {
			p.faults = append(p.faults, "a request went to "+address)
		}
	}
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		requested(e.Request.URL)
	case *network.EventWebSocketCreated:
		requested(e.URL)
	case *runtime.EventExceptionThrown:
		p.faults = append(p.faults, "exception: "+e.ExceptionDetails.Exception.Description)
	case *runtime.EventConsoleAPICalled:
		p.faults = append(p.faults, fmt.Sprint("the page called console.", e.Type))
	case *log.EventEntryAdded:
		// Chromium asks for the icon again at each change of the address.
		needsServer := strings.HasPrefix(e.Entry.Text, "WebSocket") || strings.HasSuffix(e.Entry.URL, "/icon.svg")
		if e.Entry.Level == "error" && (!p.outage || !needsServer) {
			p.faults = append(p.faults, "console: "+e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	require.NoError(p, chromedp.Do(ctx, steps...))
}

// eval calls a JavaScript function, in which $ finds an element and $$ all of them.
func eval[T any](p *tab, function string, arguments ...any) T {
	p.Helper()
	list, err := json.Marshal(append([]any{}, arguments...))
	require.NoError(p, err)
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	const helpers = `const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)];`
	script := fmt.Sprintf(`{ %s (%s)(...%s) }`, helpers, function, list)
	value, err := chromedp.Run(ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	require.NoError(p, err)
	return value
}

// until waits for a condition on the test's own goroutine, and fails with the text of the page.
func (p *tab) until(what string, condition func() bool) {
	p.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			text := strings.ReplaceAll(p.text("body"), "\n", " | ")
			p.Fatalf("waited in vain for %s. The page says:\n%s", what, clip.Text(text, 4000))
		}
	}
}

// settle waits until the picture answers the present view.
func (p *tab) settle() {
	p.Helper()
	p.until("a fresh picture", func() bool { return eval[bool](p, `() => $("#timeline").ariaBusy === "false"`) })
}

// text returns what the user can read of an element: nothing if it is hidden.
func (p *tab) text(selector string) string {
	p.Helper()
	return eval[string](p, `s => $(s)?.checkVisibility() ? $(s).innerText : ""`, selector)
}

func (p *tab) sees(selector, text string) {
	p.Helper()
	p.until(fmt.Sprintf("%q in %s", text, selector), func() bool { return strings.Contains(p.text(selector), text) })
}

func (p *tab) gone(selector string) {
	p.Helper()
	p.until(selector+" to go", func() bool { return p.text(selector) == "" })
}

// fact returns a value from a section of the selection's details.
func (p *tab) fact(section, key string) string {
	p.Helper()
	const script = `(s, key) => $$(s + " dt").find(dt => dt.textContent === key)?.nextSibling.textContent ?? ""`
	return eval[string](p, script, section, key)
}

// view returns the times at the edges of the picture.
func (p *tab) view() (from, to int64) {
	p.Helper()
	p.settle()
	edges := eval[[2]string](p, `() => [$("#timeline").dataset.from, $("#timeline").dataset.to]`)
	from, err := strconv.ParseInt(edges[0], 10, 64)
	require.NoError(p, err)
	to, err = strconv.ParseInt(edges[1], 10, 64)
	require.NoError(p, err)
	return from, to
}

type box struct {
	X      float64 `json:"x"`
	Y      float64 `json:"y"`
	Width  float64 `json:"width"`
	Height float64 `json:"height"`
}

// box returns the place of the first visible element whose text, without a track's reading, ends in the given text.
func (p *tab) box(selector, text string) (found box) {
	p.Helper()
	p.until(selector+" "+text, func() bool {
		found = eval[box](p, `(s, text) => {
			const endsInText = e => e.textContent.endsWith(text + (e.querySelector(".reading")?.textContent ?? ""));
			const element = $$(s).find(e => e.checkVisibility() && endsInText(e));
			return element?.getBoundingClientRect().toJSON() ?? {};
		}`, selector, text)
		return found.Width > 0
	})
	return found
}

// at returns the point on the screen of a time in the middle of a lane or a track.
func (p *tab) at(lane string, time int64) (x, y float64) {
	p.Helper()
	from, to := p.view()
	plot := p.box("#plot", "")
	row := p.box(".lane, .track", lane)
	return plot.X + plot.Width*float64(time-from)/float64(to-from), row.Y + row.Height/2
}

func (p *tab) click(selector string) {
	p.Helper()
	p.clickText(selector, "")
}

// clickText clicks the first element that ends in a text.
func (p *tab) clickText(selector, text string) {
	p.Helper()
	b := p.box(selector, text)
	p.do(chromedp.MouseClickXY(b.X+b.Width/2, b.Y+b.Height/2))
}

func (p *tab) hover(x, y float64) {
	p.Helper()
	p.do(chromedp.MouseEvent(chromedp.MouseMoved, x, y))
}

// wheel turns the wheel. The page gets the event only with the browser's next frame.
func (p *tab) wheel(x, y, dx, dy float64) {
	p.Helper()
	const none = 1e-9 // a zero would be left out of the message, which needs both
	p.do(chromedp.MouseEvent(chromedp.MouseWheel, x, y, func(e *input.DispatchMouseEventParams) {
		e.DeltaX, e.DeltaY = cmp.Or(dx, none), cmp.Or(dy, none)
	}))
}

func (p *tab) drag(x, y, dx float64, options ...chromedp.MouseOption) {
	p.Helper()
	options = append(options, chromedp.ButtonLeft, chromedp.ClickCount(1))
	p.do(chromedp.MouseEvent(chromedp.MousePressed, x, y, options...),
		chromedp.MouseEvent(chromedp.MouseMoved, x+dx, y, options...),
		chromedp.MouseEvent(chromedp.MouseReleased, x+dx, y, options...))
}

// keys types as a keyboard does. chromedp.KeyEvent would insert the character even of
// a key that the page has taken.
func (p *tab) keys(keys string) {
	p.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		if len(events) == 3 {
			events[0].Text = events[1].Text
			events = slices.Delete(events, 1, 2)
		}
		for _, event := range events {
			_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, *event)
			require.NoError(p, err)
		}
	}
}

// pixel returns the red, green, blue and alpha of the plot at a point on the screen.
func (p *tab) pixel(x, y float64) [4]int {
	p.Helper()
	return eval[[4]int](p, `(x, y) => {
		const plot = $("#plot");
		const box = plot.getBoundingClientRect();
		const left = (x - box.x) * devicePixelRatio;
		const top = (y - box.y) * devicePixelRatio;
		return [...plot.getContext("2d").getImageData(left, top, 1, 1).data];
	}`, x, y)
}
