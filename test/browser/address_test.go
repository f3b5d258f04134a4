//go:build browser

package browser

import (
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A place is what an address must restore.
type place struct {
	from, to  int64
	selection string
}

func (p *tab) place() place {
	p.Helper()
	from, to := p.view()
	return place{from, to, p.text("#chosen") + p.fact("#item", "Start")}
}

func (p *tab) returnsTo(want place) {
	p.Helper()
	p.until("an earlier view and selection", func() bool { return p.place() == want })
}

func (p *tab) address() string {
	p.Helper()
	return eval[string](p, `() => location.href`)
}

// changesAddress runs an action, and returns the address once the page has changed it.
func (p *tab) changesAddress(action func()) string {
	p.Helper()
	before := p.address()
	action()
	p.until("the address to change", func() bool { return p.address() != before })
	return p.address()
}

// goBy presses Back for -1, and Forward for 1.
func (p *tab) goBy(steps int) {
	p.Helper()
	eval[bool](p, `steps => { history.go(steps); return true; }`, steps)
}

// load opens an address as a new page, even if the tab has that address already.
func (p *tab) load(address string) {
	p.Helper()
	p.do(chromedp.Navigate("about:blank"))
	p.visit(address)
}

func TestTheAddressRestoresTheViewOfAFile(t *testing.T) {
	p := open(t, serveShared(t, example))
	whole := p.place()
	kernel := named(facts(t), "matvec")[0]
	p.keys("/matvec" + kb.Enter + kb.Escape)
	p.selects(kernel)
	p.until("the selection in the address", func() bool { return strings.Contains(p.address(), "item=") })
	selected := p.place()
	address := p.changesAddress(func() { p.keys("f") })
	zoomed := p.place()
	require.NotEqual(t, selected, zoomed)

	p.goBy(-1)
	p.returnsTo(selected)
	p.goBy(1)
	p.returnsTo(zoomed)
	p.goBy(1 - eval[int](p, `() => navigation.entries().length`))
	p.returnsTo(whole)
	p.gone("#matches")

	p.load(address)
	assert.Equal(t, zoomed, p.place())
	p.sees("#matches", "1 of ")

	// A request comes back with the piece of its work that was selected.
	address = p.changesAddress(func() { p.click("#request .explain") })
	p.sees("#work-position", " of ")
	position := p.text("#work-position")
	p.load(address)
	p.sees("#work-position", position)
}

func TestAnAddressOfOtherDataSaysSo(t *testing.T) {
	server := serveShared(t, example)
	p := open(t, server)
	whole := p.place()
	for fragment, complaint := range map[string]string{
		"#from=1&to=2":                   "does not hold the stretch",
		"#from=soon&to=-&sort=" + markup: "does not hold the stretch",
		"#item=1.2.3.4":                  "does not hold the selection",
		"#request=2.0&item=" + markup:    "does not hold the selection",
	} {
		p.visit(server + fragment)
		p.sees("#toast", complaint)
		p.until("the address to be corrected", func() bool { return p.address() == server })
		p.returnsTo(whole)
	}
	p.hasNoMarkup()
}

func TestTheAddressRestoresALiveView(t *testing.T) {
	s := startService(t)
	s.request("GET /first", "first_kernel")
	following := s.address + "#list=all"
	p := open(t, following)
	p.sees("#requests", "GET /first")
	address := p.changesAddress(func() { p.click("#requests button") })
	p.sees("#state", "Paused")
	paused := p.place()

	p.goBy(-1)
	p.sees("#state", "Live")
	p.gone("#chosen")
	assert.Equal(t, following, p.address())
	zoomedOut := p.changesAddress(func() { p.keys("s") })

	s.request("GET /second", "second_kernel")
	p.load(address)
	p.sees("#state", "Paused")
	p.sees("#chosen", "GET /first")
	assert.Equal(t, paused, p.place())

	p.load(zoomedOut)
	p.sees("#state", "Live")
	p.sees("#span", "10 s")
}

func TestTimesShowTheirZone(t *testing.T) {
	p := newTab(t)
	zone := emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kolkata"}
	_, err := chromedp.Call(p.ctx, emulation.SetTimezoneOverride, zone)
	require.NoError(t, err)
	address, _ := serve(t, batchRecording(t))
	p.visit(address)
	p.sees("#corner", "UTC+5:30")
	p.click("#kernels button")
	p.sees("#item", "03:43:20.000\u202f300\u202f000 UTC+5:30")
	p.click("#tab-log")
	p.sees("#log", "03:43:20.000 UTC+5:30")
}
