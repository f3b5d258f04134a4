//go:build browser

package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const (
	markup = `<img src=x onerror=document.body.hidden=true>`
	epoch  = int64(1_700_000_000e9)
)

// hostileRecording has markup wherever a program chooses the text.
func hostileRecording(t testing.TB) string {
	return record(t, func(write func(*activity.Batch)) {
		write(&activity.Batch{
			Time:     epoch + 1e6,
			Resource: []activity.Attribute{{Key: "service.name", Value: "process " + markup}},
			Devices:  []activity.Device{{ID: "test-0", Model: "model " + markup}},
			Threads:  []activity.Thread{{ID: 1, Name: "thread " + markup}},
			Scopes: []activity.Scope{{
				ID:        1,
				Start:     epoch,
				Thread:    1,
				Kind:      activity.ScopeRange,
				Name:      "range " + markup,
				Operation: "request " + markup,
				Span:      activity.SpanContext{TraceID: [16]byte{1}, SpanID: [8]byte{1}, Sampled: true},
			}},
			ScopeEnds: []activity.ScopeEnd{{ID: 1, Time: epoch + 1e6}},
			Launches:  []activity.Launch{{Correlation: 1, Scope: 1, Thread: 1, Time: epoch + 1e5}},
			Records: []activity.Record{{
				Kind:        activity.Kernel,
				Name:        markup,
				Stream:      7,
				Correlation: 1,
				Start:       epoch + 2e5,
				End:         epoch + 8e5,
			}},
			Logs: []activity.Log{{Scope: 1, Thread: 1, Time: epoch + 1e5, Text: "log " + markup}},
			Lost: []activity.Count{{Reason: "ring_full", N: 1234}},
		})
	})
}

func (p *tab) hasNoMarkup() {
	p.Helper()
	assert.Zero(p, eval[int](p, `() => $$("img, [onerror]").length`), "text became elements")
}

func TestNamesStayText(t *testing.T) {
	address, _ := serve(t, hostileRecording(t))
	p := open(t, address)
	p.sees("#labels", "process "+markup)
	p.sees("#labels", "thread "+markup)
	p.sees("#kernels", markup)
	p.sees("#requests", markup)

	x, y := p.at("stream 7", epoch+5e5)
	p.hover(x, y)
	p.sees("#tooltip", markup)
	p.do(chromedp.MouseClickXY(x, y))
	p.sees("#chosen", markup)
	p.sees("#attributes", "model "+markup)
	p.sees("#launch", "range "+markup)
	p.hasNoMarkup()

	p.click("#tab-log")
	p.sees("#log", "log "+markup)
	p.sees("#dropped-count", "1,234")
	p.click("#tab-losses")
	p.sees("#losses", "ring_full")
	p.hasNoMarkup()
}

// batchRecording has one step that serves two requests, which weigh 1 and 3.
func batchRecording(t testing.TB) string {
	span := func(n byte) activity.SpanContext {
		return activity.SpanContext{TraceID: [16]byte{n}, SpanID: [8]byte{n}, Sampled: true}
	}
	return record(t, func(write func(*activity.Batch)) {
		write(&activity.Batch{
			Time: epoch + 1e6,
			Scopes: []activity.Scope{
				{ID: 1, Span: span(1), Start: epoch, Thread: 1, Operation: "light"},
				{ID: 2, Span: span(2), Start: epoch, Thread: 2, Operation: "heavy"},
				{
					ID:      3,
					Kind:    activity.ScopeBatch,
					Name:    "step",
					Start:   epoch + 1e5,
					Thread:  3,
					Members: []activity.Member{{Span: span(1), Weight: 1}, {Span: span(2), Weight: 3}},
				},
			},
			ScopeEnds: []activity.ScopeEnd{
				{ID: 1, Time: epoch + 1e6},
				{ID: 2, Time: epoch + 1e6},
				{ID: 3, Time: epoch + 9e5},
			},
			Launches: []activity.Launch{{Correlation: 1, Scope: 3, Thread: 3, Time: epoch + 2e5}},
			Records: []activity.Record{{
				Kind:        activity.Kernel,
				Name:        "decode",
				Stream:      7,
				Correlation: 1,
				Start:       epoch + 3e5,
				End:         epoch + 7e5,
			}},
			Logs: []activity.Log{{Scope: 1, Thread: 1, Time: epoch + 5e4, Text: "queued"}},
		})
	})
}

func TestBatchesAndLogsLeadToRequests(t *testing.T) {
	address, _ := serve(t, batchRecording(t))
	p := open(t, address)
	p.click("#kernels button")
	p.sees("#request", "2 served")
	p.click(".members button:last-child")
	p.sees("#chosen", "heavy")
	p.sees("#request", "300 µs of 1 batch")
	p.sees("#account", "the batches that served it")
	p.sees("#work-list", "decode")

	p.click("#tab-log")
	p.click("#log button")
	p.sees("#chosen", "light")
	p.sees("#request", "100 µs of 1 batch")
}

func TestManyLanesScrollAndFold(t *testing.T) {
	const streams = 100
	address, _ := serve(t, record(t, func(write func(*activity.Batch)) {
		b := &activity.Batch{Time: epoch + 1e6}
		for i := range uint64(streams) {
			b.Records = append(b.Records, activity.Record{
				Kind:   activity.Kernel,
				Name:   fmt.Sprintf("kernel_%03d", i),
				Stream: i,
				Start:  epoch,
				End:    epoch + 1e6,
			})
		}
		write(b)
	}))
	p := open(t, address)
	p.keys(strings.Repeat(kb.PageDown, 10))
	x, y := p.at(fmt.Sprint("stream ", streams-1), epoch+5e5)
	p.do(chromedp.MouseClickXY(x, y))
	p.sees("#chosen", "kernel_099")

	// A match is brought into sight even from a group that is folded.
	p.keys(strings.Repeat(kb.PageUp, 10))
	p.click(".fold")
	p.gone(".lane")
	p.keys("/kernel_050" + kb.Enter)
	p.sees("#chosen", "kernel_050")
	p.until("its lane to be in sight", func() bool {
		lanes, lane := p.box("#lanes", ""), p.box(".lane", "stream 50")
		return lane.Y >= lanes.Y && lane.Y+lane.Height <= lanes.Y+lanes.Height
	})
}

func TestCounterTracksShareTheAxis(t *testing.T) {
	address, _ := serve(t, record(t, func(write func(*activity.Batch)) {
		b := &activity.Batch{Time: epoch + 2e6, Hardware: true, Devices: []activity.Device{{ID: "test-0"}}}
		b.Catalog = []activity.Counter{{Name: "active", Unit: "%"}}
		for i, value := range []float64{10, 90} {
			start := epoch + int64(i)*1e6
			b.Counters = append(b.Counters, activity.CounterSample{
				Name:  "active",
				Start: start,
				End:   start + 1e6,
				Value: value,
			})
		}
		write(b)
		write(&activity.Batch{
			Time:    epoch + 2e6,
			Process: 1,
			Records: []activity.Record{{
				Kind:   activity.Kernel,
				Name:   "k",
				Stream: 7,
				Start:  epoch + 1e6,
				End:    epoch + 2e6,
			}},
		})
	}))
	p := open(t, address)
	for _, c := range []struct {
		at    int64
		value string
		high  bool
	}{{epoch + 9e5, "10%", false}, {epoch + 11e5, "90%", true}} {
		x, y := p.at("active", c.at)
		p.hover(x, y)
		p.sees("#tooltip", c.value)
		assert.Equal(t, c.high, p.pixel(x, y)[3] > 0, "whether the track is painted half way up at %s", c.value)
	}
	p.sees(".reading", "mean 50%, peak 90%")
	p.visit(fmt.Sprintf("%s#from=%d&to=%d", address, epoch+1e5, epoch+9e5))
	p.until("the reading of a flat track", func() bool { return p.text(".reading") == "10%" })
}

func TestReadingAndWritingShareOneTrackOfDRAM(t *testing.T) {
	p := open(t, serveShared(t, counters))
	const titles = `() => $$(".track").map(track => track.textContent).filter(title => title.includes("DRAM"))`
	dram := eval[[]string](p, titles)
	require.Len(t, dram, 1)
	assert.Contains(t, dram[0], "peak 90.7%")
	p.click(".group .link")
	p.sees("#labels", "dram__write_throughput")
	assert.Len(t, eval[[]string](p, titles), 1)
}

func TestThemesAndDensity(t *testing.T) {
	address := serveShared(t, example)
	p := newTab(t)
	system := func(scheme string) {
		_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		require.NoError(t, err)
	}
	dark := func() bool {
		return eval[bool](p, `() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`)
	}
	system("dark")
	p.do(chromedp.EmulateViewport(1100, 700, chromedp.EmulateScale(2)))
	p.visit(address)
	assert.Equal(t, 2.0, eval[float64](p, `() => $("#plot").width / $("#plot").clientWidth`))
	p.until("the system's dark theme", dark)
	system("light")
	p.until("the system's light theme", func() bool { return !dark() })
	p.click("#theme")
	p.until("the chosen theme", dark)
	p.visit(address)
	assert.True(t, dark(), "the choice of theme is remembered")
}
