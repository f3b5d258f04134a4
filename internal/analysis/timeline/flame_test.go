package timeline

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

func (w *testWindow) flame(q FlameQuery) *Flame {
	q.Width = max(q.Width, 1000)
	flame, err := w.Snapshot().Flame(q)
	require.NoError(w.t, err)
	return flame
}

// outlineOf writes each box below the root as its name, its start and its time, indented by its depth.
func outlineOf(flame *Flame) []string {
	var lines []string
	for _, box := range flame.Boxes[1:] {
		indent := strings.Repeat(" ", box.Depth-1)
		lines = append(lines, fmt.Sprintf("%s%s %d+%d", indent, box.Name, box.Start, box.Time))
	}
	return lines
}

// kernelFrom is process.kernel for a launch with a stack.
func (p *process) kernelFrom(stack uint32, name string, scope uint64, start, end int64) {
	p.kernel(name, scope, 1, start, start, end)
	p.Launches[len(p.Launches)-1].Stack = stack
}

// flameWindow has two requests, each with work of its own, and a batch of which the first has a quarter.
func flameWindow(t *testing.T) *testWindow {
	w := newWindow(t, Config{})
	p := newProcess(w)
	frames := []activity.Frame{{Function: "run", File: "a.py", Line: 1}, {Function: "mm", File: "b.py", Library: true}}
	p.Stacks = []activity.Stack{{ID: 1, Layer: "net.0", Frames: frames}, {ID: 2, Frames: frames}}
	p.scope(activity.Scope{ID: 1, Span: span(1), Operation: "chat"}, 0, 1000)
	p.scope(activity.Scope{ID: 2, Span: span(2), Operation: "embed"}, 0, 1000)
	members := []activity.Member{{Span: span(1), Weight: 1}, {Span: span(2), Weight: 3}}
	p.scope(batchScope(3, "step", members...), 0, 1000)
	p.kernelFrom(1, "gemm", 1, 0, 300)
	p.kernelFrom(2, "argmax", 1, 300, 320)
	p.kernelFrom(0, "pool", 2, 400, 450)
	p.kernelFrom(1, "gemm", 3, 500, 900)
	p.send(1000)
	return w
}

func TestAFlameGraphHasTheTimeInViewOrTheShareOfARequest(t *testing.T) {
	w := flameWindow(t)
	inView := w.flame(FlameQuery{View: view(200, 420, 0)})
	assert.Equal(t, []string{
		"chat 0+120", " net.* 0+100", "  gemm 0+100", " run 100+20", "  argmax 100+20",
		"embed 120+20", " pool 120+20",
	}, outlineOf(inView))
	assert.Equal(t, w.panels(view(200, 420, 1)).KernelTime, inView.DeviceTime)

	ofRequest := FlameQuery{View: view(200, 420, 0), By: "code"}
	ofRequest.Request = w.find("argmax").Request.ID
	assert.Equal(t, []string{
		"chat 0+320", " run 0+320", "  mm 0+320", "   gemm 0+300", "   argmax 300+20",
		"step 320+100", " run 320+100", "  mm 320+100", "   gemm 320+100",
	}, outlineOf(w.flame(ofRequest)))

	_, err := w.Snapshot().Flame(FlameQuery{By: "colour"})
	assert.ErrorContains(t, err, "by layer, own or code")
}

func TestAKernelsDetailsHaveItsLayerAndLine(t *testing.T) {
	assert.Subset(t, valuesOf(flameWindow(t).find("gemm").Attributes), map[string]string{
		"gpu.layer":          "net.*",
		"gpu.layer.exact":    "net.0",
		"code.function.name": "run",
		"code.file.path":     "a.py",
		"code.line.number":   "1",
	})
}

func TestAFlameGraphIsZoomedAndSearched(t *testing.T) {
	w := flameWindow(t)
	q := FlameQuery{Zoom: "no such box"}
	q.Search = "GEMM"
	whole := w.flame(q)
	assert.Zero(t, whole.Zoomed)
	assert.EqualValues(t, 700, whole.MatchedTime)

	q.Zoom = whole.Boxes[2].ID
	zoomed := w.flame(q)
	assert.Equal(t, []string{"step 0+400", " net.* 0+400", "  gemm 0+400"}, outlineOf(zoomed))
	assert.Equal(t, q.Zoom, zoomed.Boxes[zoomed.Zoomed].ID)
	assert.True(t, zoomed.Boxes[3].Match)
}

func TestManyStacksFitTheWindowAndOneAnswer(t *testing.T) {
	const stacks = 100_000
	before := liveHeap()
	w := newWindow(t, Config{Memory: 40 << 20})
	p := newProcess(w)
	for i := range int64(stacks) {
		id := uint32(1 + i%1000)
		frames := []activity.Frame{{Function: fmt.Sprint("outer", i%50)}, {Function: fmt.Sprint("inner", i)}}
		p.Stacks = append(p.Stacks, activity.Stack{ID: id, Frames: frames})
		p.kernelFrom(id, "k", 0, 10*i, 10*i+7)
		if id == 1000 {
			p.send(10*i + 10)
		}
	}
	p.Close()
	assert.Less(t, liveHeap()-before, w.budget)

	flame := w.flame(FlameQuery{By: "code", View: View{Width: 1 << 30}})
	assert.LessOrEqual(t, len(flame.Boxes), maxFlameBoxes+1)
	assert.Equal(t, 7*w.Status().Activities, flame.Boxes[0].Time)
	assert.Positive(t, w.Status().Evicted)
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // What a sync.Pool holds outlasts one collection.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
