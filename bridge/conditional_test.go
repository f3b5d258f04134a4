package bridge

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestWorkInAConditionalNodeGetsItsGraphsParentOnlyIfThatIsCertain(t *testing.T) {
	r := newRig(t, Config{Unscoped: true})
	b := &activity.Batch{}
	launch := func(scope uint64, at int64) uint64 {
		r.lastID++
		b.Launches = append(b.Launches, activity.Launch{Correlation: r.lastID, Scope: scope, Time: t0 + at, Many: true})
		return r.lastID
	}
	node := func(name string, graph, correlation uint64, at int64) {
		b.Records = append(b.Records, activity.Record{
			Kind: activity.Kernel, Name: name, Graph: graph, Node: 1, Correlation: correlation,
			Start: t0 + at, End: t0 + at + 5,
		})
	}

	// The work of the loops comes first, as CUPTI has it in a buffer of its own.
	node("only a loop", 7, 0, 20)
	node("between the first's nodes", 3, 0, 210)
	node("between two launches", 3, 0, 250)
	node("between the second's nodes", 3, 0, 310)
	node("after the last", 3, 0, 350)
	node("a loop of either", 7, 0, 520)
	node("a loop after a wait", 7, 0, 720)
	r.send(b, ms)

	one := r.scope(b, sampled(1, 1), "")
	two := r.scope(b, sampled(2, 2), "")
	launch(one, 10)
	first := launch(one, 100)
	second := launch(two, 110)
	launch(two, 500)
	b.Calls = []activity.Call{{Kind: activity.CallWait, Name: "cudaDeviceSynchronize", Start: t0 + 510, End: t0 + 600}}
	launch(one, 700)
	node("n", 3, first, 200)
	node("n", 3, first, 220)
	node("n", 3, second, 300)
	node("n", 3, second, 320)
	r.send(b, 100*ms)
	r.send(b, 400*ms)
	r.Flush()
	assert.ElementsMatch(t, []string{
		"1/gpu/n", "1/gpu/n", "2/gpu/n", "2/gpu/n",
		"1/gpu/only a loop",
		"1/gpu/a loop after a wait",
		"1/gpu/between the first's nodes",
		"2/gpu/between the second's nodes",
		"2/gpu/after the last",
		"gpu/between two launches",
		"gpu/a loop of either",
	}, r.paths())
	assert.Equal(t, 1.0, r.because(semconv.MetricCaptureInterruptions, semconv.ReasonConditionalNode),
		"CUPTI may have left out turns of the loops")
}
