//go:build browser

package browser

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
)

// A fact is a record of the example, joined to its launch and scope without the bridge.
type fact struct {
	activity.Record
	launch activity.Launch
	scope  activity.Scope
}

func (f fact) lane() string { return fmt.Sprint("stream ", f.Stream) }

// facts returns the example's records by their starts, in Unix time.
func facts(t testing.TB) (list []fact) {
	t.Helper()
	reader, err := recording.Open(example)
	require.NoError(t, err)
	defer reader.Close()
	launches := map[uint64]activity.Launch{}
	scopes := map[uint64]activity.Scope{}
	var offset int64
	for {
		var b activity.Batch
		err := reader.Read(&b)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		for _, clock := range b.Clocks {
			offset = clock.Unix - clock.Time
		}
		for _, launch := range b.Launches {
			launches[launch.Correlation] = launch
		}
		for _, scope := range b.Scopes {
			scopes[scope.ID] = scope
		}
		for _, r := range b.Records {
			r.Start += offset
			r.End += offset
			list = append(list, fact{Record: r})
		}
	}
	for i := range list {
		f := &list[i]
		f.launch = launches[f.Correlation]
		f.launch.Time += offset
		f.scope = scopes[f.launch.Scope]
	}
	slices.SortStableFunc(list, func(a, b fact) int { return int(a.Start - b.Start) })
	return list
}

func named(list []fact, name string) []fact {
	return slices.DeleteFunc(slices.Clone(list), func(f fact) bool { return !strings.Contains(f.Name, name) })
}

// nanoseconds reads the exact figure of "1.2 µs (1,216 ns)" or "800 ns".
func nanoseconds(text string) string {
	return strings.NewReplacer(",", "", " ns", "", ")", "").Replace(text[strings.Index(text, "(")+1:])
}

func (p *tab) selects(f fact) {
	p.Helper()
	fraction := fmt.Sprintf(".%09d", f.Start%1e9)
	p.until("the selection to start at "+fraction, func() bool {
		return strings.Contains(strings.ReplaceAll(p.fact("#item", "Start"), "\u202f", ""), fraction)
	})
	p.settle()
}

// zoomTo turns the wheel over a record until it takes a twentieth of the view.
func (p *tab) zoomTo(f fact) (x, y float64) {
	p.Helper()
	for {
		x, y = p.at(f.lane(), f.Start+(f.End-f.Start)/2)
		from, to := p.view()
		if to-from < 20*(f.End-f.Start) {
			return x, y
		}
		p.wheel(x, y, 0, -360)
		p.until("the wheel to zoom", func() bool {
			left, right := p.view()
			return right-left < to-from
		})
	}
}

func TestSelectingAKernelShowsItsValues(t *testing.T) {
	address, _ := serve(t, example, "--view-trace-link", "http://jaeger.invalid/trace/{trace_id}")
	p := open(t, address)
	all := facts(t)
	p.sees("#state", "File")
	p.sees("#title", filepath.Base(example))
	p.sees("#holding", fmt.Sprint(len(all), " activities"))

	kernel := named(all, "softsign")[100]
	x, y := p.zoomTo(kernel)
	p.hover(x, y)
	p.sees("#tooltip", "softsign")
	assert.Equal(t, 255, p.pixel(x, y-9)[3], "the opacity of the kernel")
	p.do(chromedp.MouseClickXY(x, y))
	p.selects(kernel)
	p.sees("#chosen", "softsign")

	size := func(s [3]uint32) string { return fmt.Sprintf("%d×%d×%d", s[0], s[1], s[2]) }
	trace := hex.EncodeToString(kernel.scope.Span.TraceID[:])
	for _, c := range []struct {
		what, got string
		want      any
	}{
		{"duration", nanoseconds(p.fact("#item", "Duration")), kernel.End - kernel.Start},
		{"grid", p.fact("#attributes", "gpu.kernel.grid"), size(kernel.Grid)},
		{"block", p.fact("#attributes", "gpu.kernel.block"), size(kernel.Block)},
		{"registers", p.fact("#attributes", "gpu.kernel.registers"), kernel.Registers},
		{"wait", nanoseconds(p.fact("#launch", "Waited")), kernel.Start - kernel.launch.Time},
		{"thread", p.fact("#launch", "Thread"), fmt.Sprint("thread ", kernel.launch.Thread)},
		{"request", p.fact("#request", "Name"), "POST /infer"},
		{"trace", p.fact("#request", "Trace"), trace},
		{"link", eval[string](p, `() => $("#request a").href`), "http://jaeger.invalid/trace/" + trace},
	} {
		assert.Equal(t, fmt.Sprint(c.want), c.got, c.what)
	}

	// The work of other requests fades, until the selection is cleared.
	other := all[slices.IndexFunc(all, func(f fact) bool { return f.Kind == activity.Graph })]
	p.keys("0")
	x, y = p.zoomTo(other)
	faded := p.pixel(x, y-9)
	p.keys(kb.Escape)
	p.sees("#hint", "Select a kernel")
	p.settle()
	assert.LessOrEqual(t, faded[3], 128, "the opacity of another request's graph")
	assert.Equal(t, 255, p.pixel(x, y-9)[3], "its opacity with no selection")
}

func TestTheMouseMovesTheView(t *testing.T) {
	p := open(t, serveShared(t, example))
	kernel := named(facts(t), "matvec")[300]
	plot := p.box("#plot", "")
	near := func(what string, got, want, span int64) {
		t.Helper()
		assert.InDelta(t, 0, got-want, 2*float64(span)/plot.Width, what)
	}

	from, to := p.view()
	x, y := p.at(kernel.lane(), kernel.Start)
	p.hover(x, y)
	p.sees("#tooltip", "Click to zoom in")
	p.do(chromedp.MouseClickXY(x, y))
	p.until("a click on merged work to zoom", func() bool {
		f, t := p.view()
		return t-f < (to-from)/4
	})

	from, to = p.view()
	p.drag(plot.X+plot.Width/2, y, -plot.Width/4)
	p.until("a drag to pan", func() bool {
		f, _ := p.view()
		return f != from
	})
	panned, _ := p.view()
	near("pan", panned, from+(to-from)/4, to-from)

	p.drag(plot.X+plot.Width/2, y, plot.Width/4, chromedp.ButtonModifiers(chromedp.ModifierShift))
	p.until("a range to zoom", func() bool {
		f, _ := p.view()
		return f != panned
	})
	left, right := p.view()
	near("range's start", left, panned+(to-from)/2, to-from)
	near("range's end", right, panned+(to-from)*3/4, to-from)

	p.click("#list-all")
	p.sees("#listed", "in all")
	p.click("#requests button")
	p.sees("#request", "POST /")
	trace := p.fact("#request", "Trace")
	from, to = p.view()
	work := slices.DeleteFunc(facts(t), func(f fact) bool {
		return hex.EncodeToString(f.scope.Span.TraceID[:]) != trace
	})
	require.NotEmpty(t, work)
	assert.LessOrEqual(t, from, work[0].Start)
	assert.GreaterOrEqual(t, to, work[len(work)-1].End)
	p.sees("#request", fmt.Sprintf("in %d activities", len(work)))
}

func TestKeyboardAndSearch(t *testing.T) {
	p := open(t, serveShared(t, example))
	all := facts(t)

	matches := named(all, "accumulate")
	p.keys("/ACCUM")
	p.sees("#matches", strconv.Itoa(len(matches))+" in view")
	p.keys(kb.Enter)
	p.selects(matches[0])
	p.keys(kb.Escape + "nn")
	p.selects(matches[2])
	p.keys("ppp")
	p.selects(matches[len(matches)-1])
	p.click("#next")
	p.selects(matches[0])

	stream := slices.DeleteFunc(all, func(f fact) bool { return f.Stream != matches[0].Stream })
	at := slices.IndexFunc(stream, func(f fact) bool { return f.Record == matches[0].Record })
	p.keys(kb.ArrowLeft + kb.ArrowLeft)
	p.selects(stream[at-2])
	p.keys(kb.ArrowRight)
	p.selects(stream[at-1])
	p.keys("f")
	selected := stream[at-1]
	from, to := p.view()
	assert.LessOrEqual(t, to-from, 3*(selected.End-selected.Start))
	assert.LessOrEqual(t, from, selected.Start)
	assert.GreaterOrEqual(t, to, selected.End)
	p.keys(strings.Repeat("w", 16))
	from, to = p.view()
	assert.LessOrEqual(t, to-from, int64(11), "the closest view")
	p.keys("r" + kb.ArrowDown)
	p.until("another lane", func() bool { return !strings.HasSuffix(p.fact("#item", "On"), stream[0].lane()) })

	p.keys(kb.Escape + kb.Escape)
	p.gone("#matches")
	p.keys("/no such kernel" + kb.Enter)
	p.sees("#matches", "No match")
	p.keys(kb.Escape + "?")
	p.sees("#help", "Next and previous match")
	p.keys(kb.Escape)
	p.gone("#help")
}

func TestExportReplays(t *testing.T) {
	address, _ := serve(t, example, "--view-token", "a-secret-of-this-test")
	p := open(t, strings.Replace(address, "TOKEN", "a-secret-of-this-test", 1))
	p.keys("w")
	from, to := p.view()
	inView := slices.DeleteFunc(facts(t), func(f fact) bool { return f.End < from || f.Start > to })
	report := p.replayExport(func() { p.click("#export") })
	assert.Contains(t, report, fmt.Sprintf("\n%d records took", len(inView)))
}
