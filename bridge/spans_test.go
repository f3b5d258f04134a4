package bridge

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestRangesLieBetweenTheProgramsSpanAndItsWork(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{Threads: []activity.Thread{{ID: 7, Name: "worker"}}}
	request := r.scope(b, sampled(1, 1), "infer")
	forward := activity.Scope{Parent: request, Kind: activity.ScopeRange, Name: "forward", Thread: 7, Start: 10}
	outer := r.begin(b, forward)
	inner := r.begin(b, activity.Scope{Parent: outer, Kind: activity.ScopeSample, Name: "layer", Start: 20})
	other := r.begin(b, activity.Scope{Parent: inner, Span: sampled(1, 2)})
	for scope, name := range map[uint64]string{request: "a", outer: "b", inner: "c", other: "d"} {
		r.kernel(b, scope, name, 30, 40, 50)
	}
	end(b, 100, inner, other, request)
	b.Logs = []activity.Log{
		{Scope: inner, Time: t0 + 25, Text: "on time"},
		{Scope: request, Time: t0 + 5, Text: "in the program's"},
	}
	r.send(b, ms)
	b.Logs = []activity.Log{{Scope: inner, Time: t0 + 26, Text: "late"}, {Text: "nowhere"}}
	r.send(b, 2*ms)
	r.Close()

	assert.ElementsMatch(t, []string{
		"1/gpu/a", "1/forward/gpu/b", "1/forward/layer/gpu/c", "2/gpu/d",
		"1/forward/layer: on time", "1/forward/layer/log: late", "1/log: in the program's",
	}, r.paths())

	neverEnded := &r.ofType(semconv.TypeRange)[0].Summary
	assert.True(t, flag(neverEnded, semconv.Unfinished))
	assert.Equal(t, t0+2*ms, neverEnded.End.UnixNano())
	assert.Equal(t, "worker", text(neverEnded, semconv.ThreadName))
	assert.EqualValues(t, 7, number(neverEnded, semconv.ThreadID))

	layer := &r.ofType(semconv.TypeSample)[0].Summary
	assert.Equal(t, t0+20, layer.Start.UnixNano())
	assert.Equal(t, t0+100, layer.End.UnixNano())
	assert.False(t, flag(layer, semconv.Unfinished))

	assert.Equal(t, 4.0, r.total(semconv.MetricOperationActivities, semconv.Operation.String("infer")))
	assert.Equal(t, 1.0, r.because(semconv.MetricLogsDropped, semconv.ReasonNoScope))
}

func TestSamplingAndUnscopedDecideForRanges(t *testing.T) {
	for unscoped, want := range map[bool][]string{false: nil, true: {"step/gpu/k", "log: text"}} {
		r := newRig(t, Config{Unscoped: unscoped})
		b := &activity.Batch{Logs: []activity.Log{{Text: "text"}}}
		unsampled := sampled(1, 1)
		unsampled.Sampled = false
		hidden := r.begin(b, activity.Scope{Span: unsampled, Kind: activity.ScopeRange, Name: "hidden"})
		r.kernel(b, hidden, "k", 0, 1, 2)
		root := r.begin(b, activity.Scope{Parent: 999, Kind: activity.ScopeSample, Name: "step"})
		r.kernel(b, root, "k", 0, 1, 2)
		r.send(b, ms)
		r.Close()
		assert.ElementsMatch(t, want, r.paths())
		assert.Equal(t, 1.0, r.total(semconv.MetricOperationActivities, semconv.Operation.String("step")))
	}
}

func TestRepeatsShareOneSpanAWindow(t *testing.T) {
	r := newRig(t, Config{Detail: DetailSummary})
	b := &activity.Batch{}
	request := r.scope(b, sampled(1, 1), "")
	for i := range int64(150) {
		at := i * 10 * ms
		outer := r.begin(b, activity.Scope{Parent: request, Kind: activity.ScopeAggregate, Name: "tick", Start: at})
		inner := r.begin(b, activity.Scope{Parent: outer, Kind: activity.ScopeAggregate, Name: "part", Start: at})
		r.kernel(b, inner, "k", at, at, at+1)
		end(b, at+5, inner, outer)
		r.send(b, at+ms)
	}
	r.Close()
	var got []string
	for _, tree := range r.ofType(semconv.TypeSample) {
		s := &tree.Summary
		count := number(s, semconv.SampleCount)
		got = append(got, fmt.Sprint(s.Name, " ", count, number(s, semconv.SampleDuration), s.End.Sub(s.Start)))
	}
	assert.Equal(t, []string{
		"tick 101 505 1.000000005s", "part 101 505 1.000000005s",
		"tick 49 245 480.000005ms", "part 49 245 480.000005ms",
	}, got)
	assert.Len(t, r.ofType(semconv.TypeSummary), 2)
}

func TestAFloodOfRangesKeepsARequestInOneTrace(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	request := r.scope(b, sampled(1, 1), "")
	for i := range int64(5000) {
		name := fmt.Sprint("op ", max(i-331, 1))
		id := r.begin(b, activity.Scope{Parent: request, Kind: activity.ScopeRange, Name: name, Start: i})
		r.kernel(b, id, "k", i, i, i+1)
		end(b, i+1, id)
	}
	r.send(b, ms)
	r.Close()
	ranges := map[trace.SpanID]*Span{}
	for _, tree := range r.ofType(semconv.TypeRange) {
		ranges[tree.ID.SpanID()] = &tree.Summary
	}
	records := map[string]int64{} // by the name of their range
	for _, tree := range r.ofType(semconv.TypeSummary) {
		above := ranges[tree.Host.SpanID()]
		records[above.Name] += number(&tree.Summary, semconv.ActivityCount)
		if has(above, semconv.SampleCount) {
			assert.EqualValues(t, 4667, number(above, semconv.SampleDuration))
		}
	}
	assert.Len(t, ranges, 334)
	assert.Equal(t, map[string]int64{"op 1": 333, "op * ×4667": 4667}, records)
	assert.Equal(t, 4667.0, r.because(semconv.MetricScopesFolded, semconv.ReasonTraceBudget))
	spans := r.spansByTrace()
	assert.Len(t, spans, 1)
	assert.LessOrEqual(t, spans[sampled(1, 1).TraceID], 1000)
}

func TestALongJobsStepsOutliveTheBudgetsAndTheFlood(t *testing.T) {
	const steps, rate = 50, 5000
	r := newRig(t, Config{SpansPerSecond: rate})
	b := &activity.Batch{}
	job := r.scope(b, sampled(1, 1), "")
	for i := range int64(steps) {
		at := (i + 11) * 100 * ms
		step := r.begin(b, activity.Scope{Parent: job, Kind: activity.ScopeRange, Name: "step", Start: at})
		for range 2000 {
			end(b, at, r.begin(b, activity.Scope{Parent: step, Kind: activity.ScopeRange, Name: "op", Start: at}))
		}
		end(b, at+1, step)
		r.send(b, at+1)
	}
	r.Close()
	ranges := r.ofType(semconv.TypeRange)
	var summed int64
	for _, tree := range ranges {
		summed += number(&tree.Summary, semconv.SampleCount)
	}
	assert.EqualValues(t, r.total(semconv.MetricScopesFolded), summed)
	ranges = slices.DeleteFunc(ranges, func(tree *Tree) bool { return has(&tree.Summary, semconv.SampleCount) })
	assert.LessOrEqual(t, len(ranges), 6*rate/3)
	assert.Equal(t, steps*2001, len(ranges)+int(r.total(semconv.MetricScopesFolded)))
	continued := slices.DeleteFunc(ranges, func(tree *Tree) bool { return !flag(&tree.Summary, semconv.Continued) })
	require.Len(t, continued, steps-1)
	for _, tree := range continued {
		require.Equal(t, "step", tree.Summary.Name)
		require.True(t, tree.Root)
		require.EqualValues(t, 1, spanNumber(tree.Host))
		require.NotEqual(t, tree.Host.TraceID(), tree.ID.TraceID())
		require.EqualValues(t, 1, tree.ID.TraceID()[15], "the low half of the trace's id stays")
	}
}

func TestLogsAreBounded(t *testing.T) {
	r := newRig(t, Config{SpansPerTrace: 30})
	b := &activity.Batch{}
	id := r.begin(b, activity.Scope{Span: sampled(1, 1), Kind: activity.ScopeSample, Name: "s"})
	b.Logs = slices.Repeat([]activity.Log{{Scope: id, Text: strings.Repeat("\xffx", 5000)}}, 200)
	end(b, 1, id)
	r.send(b, ms)
	r.Close()
	events := r.ofType(semconv.TypeSample)[0].Summary.Events
	require.Len(t, events, 128)
	assert.LessOrEqual(t, len(events[0].Name), 1024)
	assert.Len(t, r.ofType(semconv.TypeLog), 10)
	assert.Equal(t, 62.0, r.because(semconv.MetricLogsDropped, semconv.ReasonTraceBudget))
}
