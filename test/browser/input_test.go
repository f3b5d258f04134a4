//go:build browser

package browser

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (p *tab) doubleClick(x, y float64) {
	p.Helper()
	for count := 1; count <= 2; count++ {
		p.do(chromedp.MouseEvent(chromedp.MousePressed, x, y, chromedp.ButtonLeft, chromedp.ClickCount(count)),
			chromedp.MouseEvent(chromedp.MouseReleased, x, y, chromedp.ButtonLeft, chromedp.ClickCount(count)))
	}
}

// replayExport runs an action that downloads an export, and returns the report of its replay.
func (p *tab) replayExport(action func()) string {
	p.Helper()
	folder := p.TempDir()
	_, err := chromedp.CallBrowser(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior:         "allow",
		BrowserContextID: chromedp.FromContext(p.ctx).BrowserContextID,
		DownloadPath:     folder,
	})
	require.NoError(p, err)
	action()
	var files []string
	p.until("the download", func() bool {
		files, _ = filepath.Glob(filepath.Join(folder, "*.json"))
		if len(files) == 0 {
			return false
		}
		info, err := os.Stat(files[0])
		return err == nil && info.Size() > 0
	})
	replay := exec.Command(program, "replay", files[0], "--report", "--output", filepath.Join(p.TempDir(), "spans"))
	report, err := replay.CombinedOutput()
	require.NoError(p, err, "%s", report)
	downloads, err := os.ReadDir(folder)
	require.NoError(p, err)
	assert.Len(p, downloads, 1)
	return string(report)
}

// The scope of "right" has ended long before its kernel does.
func TestADoubleClickExportsTheRequestsInView(t *testing.T) {
	p := open(t, serveShared(t, counters))
	p.pickRequest("right")
	p.keys("www")
	p.settle()
	export := p.box("#export", "")
	report := p.replayExport(func() { p.doubleClick(export.X+10, export.Y+10) })
	assert.Regexp(t, `(?m)^ +[\d.]+ ms +[\d.]+% +1 +[\d.]+ ms +right$`, report)
	assert.NotContains(t, report, "outside any scope")
}

func TestADoubleClickOverASlowLinkZoomsToItsKernel(t *testing.T) {
	p := open(t, serveShared(t, example))
	kernels := named(facts(t), "matvec")
	p.click("#kernels button")
	p.sees("#item", "Duration")
	p.keys("0")
	kernel := kernels[300]
	x, y := p.zoomTo(kernel)
	eval[bool](p, `() => {
		const send = WebSocket.prototype.send;
		WebSocket.prototype.send = function (text) { setTimeout(() => send.call(this, text), 200); };
		return true;
	}`)
	p.doubleClick(x, y)
	p.selects(kernel)
	from, to := p.view()
	assert.InDelta(t, 0, (kernel.Start-from)-(to-kernel.End), 2, "how far the kernel is from the middle")
	assert.InDelta(t, 2*(kernel.End-kernel.Start), to-from, 2)
}

func TestANarrowWindowBreaksNoNumber(t *testing.T) {
	p := newTab(t)
	p.do(chromedp.EmulateViewport(800, 700))
	p.visit(serveShared(t, counters))
	const brokenNumbers = `() => $$("#details *, #side *").flatMap(element => [...element.childNodes])
		.filter(node => node.nodeType === Node.TEXT_NODE && !node.parentElement.closest(".clipped, .code, code"))
		.flatMap(node => [...node.data.matchAll(/\d[\d,.:\u202f]*\d/g)].filter(number => {
			const range = new Range();
			range.setStart(node, number.index);
			range.setEnd(node, number.index + number[0].length);
			return new Set([...range.getClientRects()].map(box => box.y)).size > 1;
		}).map(number => number[0])).join("; ")`
	p.click("#kernels button")
	p.until("a time to the nanosecond", func() bool { return strings.Contains(p.fact("#item", "Start"), "\u202f") })
	assert.Empty(t, eval[string](p, brokenNumbers))
	p.click("#requests button")
	p.sees("#findings", "FINDINGS")
	assert.Empty(t, eval[string](p, brokenNumbers))
	assert.True(t, eval[bool](p, `() => document.documentElement.scrollWidth <= innerWidth`), "the page fits")
}
