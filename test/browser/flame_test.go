//go:build browser

package browser

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const flameBoxes = "#flame-boxes button"

// stacksRecording has a request "chat" with 60 ms and 20 ms in two layers, and then a request "embed" with 20 ms.
func stacksRecording(t *testing.T) string {
	frames := []activity.Frame{
		{Function: markup, File: "app/serve.py", Line: 12},
		{Function: "linear", File: "torch/linear.py", Line: 9, Library: true},
	}
	b := &activity.Batch{Time: afterStart(200), Stacks: []activity.Stack{
		{ID: 1, Layer: "model.layers.3.mlp", Frames: frames},
		{ID: 2, Layer: "model.norm", Frames: frames},
	}}
	addRequest(b, 1, 1, "chat", 0, 90)
	addRequest(b, 2, 2, "embed", 170, 200)
	addKernel(b, 1, "gemm", 1, 1, 61)
	addKernel(b, 1, "rms", 2, 61, 81)
	addKernel(b, 2, "pool", 175, 175, 195)
	b.Launches[0].Stack = 1
	b.Launches[1].Stack = 2
	return record(t, func(write func(*activity.Batch)) { write(b) })
}

// flameShare returns the part of the flame graph's width that a box takes.
func (p *tab) flameShare(label string) float64 {
	p.Helper()
	return p.box(flameBoxes, label).Width / p.box("#flame-boxes", "").Width
}

func (p *tab) focusIsOn(label string) {
	p.Helper()
	p.until("the focus on "+label, func() bool {
		return eval[string](p, `() => document.activeElement.textContent`) == label
	})
}

func TestTheFlameGraphFollowsTheViewAndTheRequest(t *testing.T) {
	address, _ := serve(t, stacksRecording(t))
	p := open(t, address)
	p.click("#tab-flame")
	p.sees("#flame-summary", "100 ms of device time in view")
	assert.InDelta(t, 0.6, p.flameShare("mlp"), 0.01)
	gemm := p.box(flameBoxes, "gemm")
	p.hover(gemm.X+5, gemm.Y+5)
	p.sees("#tooltip", "60 ms, 60% of the device time")

	p.clickText("[data-by]", "Your code")
	p.sees("#flame-boxes", markup+" serve.py:12")
	assert.NotContains(t, p.text("#flame-boxes"), "linear")
	p.clickText("[data-by]", "All code")
	p.sees("#flame-boxes", "linear linear.py:9")
	assert.Zero(t, eval[int](p, `() => $$("img").length`))

	p.keys("/linear.PY")
	p.sees("#flame-summary", "80 ms (80%) matches")
	assert.Equal(t, "linear linear.py:9", p.text("#flame-boxes .match"))
	p.keys(kb.Escape + kb.Escape + "ww")
	p.until("the later request to leave the graph", func() bool {
		return !eval[bool](p, `() => $("#flame-boxes").textContent.includes("pool")`)
	})

	p.click("#list-all")
	p.clickText("#requests button .clipped", "embed")
	p.sees("#flame-summary", "20 ms of device time for embed")
	p.sees("#flame-note", "Run with --stacks")
}

func TestTheFlameGraphIsZoomedByKeysAndKeptInTheAddress(t *testing.T) {
	address, _ := serve(t, stacksRecording(t))
	p := open(t, address)
	p.changesAddress(func() { p.keys("g") })
	p.focusIsOn("all")
	p.keys(kb.ArrowDown + kb.ArrowDown + kb.ArrowDown + kb.ArrowRight)
	p.focusIsOn("norm")
	p.sees("#tooltip", "model.norm")
	zoomed := p.changesAddress(func() { p.keys(kb.Enter) })
	p.sees("#flame-reset", "Zoom out")
	assert.InDelta(t, 1, p.flameShare("rms"), 0.01)
	p.focusIsOn("norm")

	p.changesAddress(func() { p.keys(kb.Escape) })
	p.gone("#flame-reset")
	p.goBy(-1)
	p.sees("#flame-reset", "Zoom out")

	other := open(t, zoomed)
	assert.InDelta(t, 1, other.flameShare("rms"), 0.01)
	other.clickText(flameBoxes, "chat")
	assert.InDelta(t, 0.75, other.flameShare("gemm"), 0.01)
}

func TestTheFlameGraphKeepsHeldTimeApart(t *testing.T) {
	address, _ := serve(t, lightRecording(t))
	p := open(t, address+"#flame=layer")
	p.sees("#flame-summary", "17 ms of device time")
	p.click("#flame-held")
	p.sees("#flame-summary", "30 ms of held time")
	assert.NotContains(t, p.text("#flame-boxes"), "relu")
}

func TestALiveFlameGraphGrows(t *testing.T) {
	s := startService(t)
	p := open(t, s.address+"#flame=layer&view=all")
	p.sees("#flame-summary", "No GPU work in view")
	for _, kernel := range []string{"first_kernel", "second_kernel"} {
		s.request("predict", kernel)
		p.sees("#flame-boxes", kernel)
	}
}
