package main

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/jobtest"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// ranksByTrace replays the ranks of a job, and returns how many of them each trace of a step has.
func ranksByTrace(t *testing.T, args ...string) map[string]int {
	store, _ := replayed(t, args...)
	ranks := map[string]int{}
	for _, span := range store.Spans() {
		if span.Attributes[semconv.SpanType] == semconv.TypeStep {
			ranks[span.TraceID]++
		}
	}
	return ranks
}

func TestAJobThatIsMovedToNowGetsNewTraces(t *testing.T) {
	for _, resource := range []map[string]string{nil, {string(semconv.JobID): "named"}} {
		paths := jobtest.Job{Ranks: 3, Steps: 2, Resource: resource}.Simulate().WriteRecordings(t, t.TempDir())
		original := ranksByTrace(t, paths...)
		assert.Equal(t, original, ranksByTrace(t, paths...))
		moved := ranksByTrace(t, append(paths, "--now")...)
		assert.Equal(t, []int{3, 3}, slices.Collect(maps.Values(moved)))
		for id := range moved {
			assert.NotContains(t, original, id)
		}
	}
}

func TestTheSpansPerTraceThatAUserGivesBoundAStepOfAllRanks(t *testing.T) {
	paths := jobtest.Job{Ranks: 40, Steps: 1, Tensor: 2}.Simulate().WriteRecordings(t, t.TempDir())
	largest := func(flags ...string) int {
		store, _ := replayed(t, slices.Concat(paths, flags)...)
		spans := map[string]int{}
		for _, span := range store.Spans() {
			spans[span.TraceID]++
		}
		return slices.Max(slices.Collect(maps.Values(spans)))
	}
	assert.Greater(t, largest(), 120)
	assert.LessOrEqual(t, largest("--spans-per-trace=120"), 120)
	assert.LessOrEqual(t, largest("--spans-per-trace=10"), 10)
	assert.Greater(t, largest("--spans-per-trace=120", "--spans-per-step=5000"), 120)
}

func TestASamplerKeepsAStepWithAllItsRanksOrNone(t *testing.T) {
	const steps = 100
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.25")
	kept := ranksByTrace(t, jobtest.Job{Ranks: 3, Steps: steps}.Simulate().WriteRecordings(t, t.TempDir())...)
	assert.InDelta(t, steps/4, len(kept), steps/8)
	for _, ranks := range kept {
		assert.Equal(t, 3, ranks)
	}
}
