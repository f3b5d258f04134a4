package bridge

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func expectAttributes(t *testing.T, s *Span, want ...attribute.KeyValue) {
	t.Helper()
	for _, kv := range want {
		if got := value(s, kv.Key); got != kv.Value {
			t.Errorf("%s has %s = %v, want %v", s.Name, kv.Key, got, kv.Value)
		}
	}
}

func TestShapeOfATrace(t *testing.T) {
	r := newRig(t, Config{})
	batch := &activity.Batch{Time: t0 + ms, Devices: []activity.Device{{ID: "GPU-1", Vendor: "V", Model: "M"}}}
	span := sampled(1, 2)
	span.State = "vendor=state"
	first, second := r.scope(batch, span, "infer"), r.scope(batch, span, "infer")
	upload := r.kernel(batch, first, "", 0, 10, 30)
	upload.Kind, upload.Direction, upload.Bytes = activity.Memcpy, activity.HostToDevice, 4096
	k := r.kernel(batch, first, "_Z5saxpyifPf", 5, 20, 50) // overlaps the copy
	k.Stream, k.Grid, k.Block, k.Registers, k.SharedMemory = 3, [3]uint32{4, 5, 6}, [3]uint32{7, 8, 9}, 32, 128
	r.kernel(batch, second, "tail", 100, 96, 106) // seems to start before its launch
	r.Process(batch)
	r.Close()

	if len(r.trees) != 1 || r.trees[0].Root || r.trees[0].Host.TraceState().String() != "vendor=state" {
		t.Fatalf("got %+v, want one tree under the host span", r.trees)
	}
	tree := r.trees[0]
	checkTree(t, tree)
	expectAttributes(t, &tree.Summary, semconv.ActivityCount.Int(3), semconv.ActivityDuration.Int(60),
		semconv.Busy.Int(50), semconv.QueueWait.Int(10), semconv.Idle.Int(50), semconv.IdleGaps.Int(1),
		semconv.KernelCount.Int(2), semconv.MemcpyBytes.Int(4096), semconv.CorrectedCount.Int(1),
		semconv.HWID.String("GPU-1"), semconv.HWModel.String("M"), semconv.Operation.String("infer"))
	if got := childNames(tree); !slices.Equal(got, []string{"memcpy HtoD", "saxpy", "tail"}) {
		t.Fatalf("children are %q", got)
	}
	want := map[string][]attribute.KeyValue{
		"memcpy HtoD": {semconv.Bytes.Int(4096), semconv.MemcpyDirection.String("HtoD"), semconv.ActivityKind.String("memcpy")},
		"saxpy": {
			semconv.StreamID.Int(3), semconv.GridY.Int(5), semconv.BlockZ.Int(9), semconv.Registers.Int(32), semconv.ThreadID.Int(7),
			semconv.SharedMemory.Int(128), semconv.LaunchWait.Int(15), semconv.KernelFullName.String("saxpy(int, float, float*)"),
		},
		"tail": {semconv.LaunchWait.Int(0), semconv.Correction.Int(4), semconv.ActivityDuration.Int(10)},
	}
	for child := range tree.Children() {
		expectAttributes(t, child, want[child.Name]...)
	}
	if r.total(semconv.MetricRecordsCorrected) != 1 || r.total(semconv.MetricCorrectionTime) != 4e-9 ||
		r.total(semconv.MetricMemcpyIO, semconv.MemcpyDirection.String("HtoD")) != 4096 ||
		r.total(semconv.MetricOperationQueueWait) != 10e-9 {
		t.Errorf("wrong measurements: %v", r.measurements)
	}
}

func TestRollupsByNameThenByKind(t *testing.T) {
	r, batch := newRig(t, Config{SpansPerSummary: 7}), &activity.Batch{Time: t0}
	scope := r.scope(batch, sampled(1, 1), "")
	for i := range int64(3) {
		r.kernel(batch, scope, "long", 0, i, 1000)
	}
	for i := range int64(212) {
		r.kernel(batch, scope, "short", 0, 10+i, 20+i)
	}
	for i := range 40 {
		r.kernel(batch, scope, fmt.Sprint("rare", i), 0, 10, 12)
	}
	r.kernel(batch, scope, "", 0, 10, 11).Kind = activity.Memset
	r.Process(batch)
	r.Close()
	want := []string{"long", "long", "long", "short ×212", "other kernels ×40", "memset ×1"}
	if got := childNames(r.trees[0]); !slices.Equal(got, want) {
		t.Errorf("children are %q, want %q", got, want)
	}
	if got := r.total(semconv.MetricRecordsRolledUp); got != 253 {
		t.Errorf("%v records rolled up, want 253", got)
	}
}

func TestSummariesCloseOnTime(t *testing.T) {
	r, batch := newRig(t, Config{Window: 1500 * time.Millisecond}), &activity.Batch{}
	ended, idle, busy := r.scope(batch, sampled(1, 1), ""), r.scope(batch, sampled(2, 2), ""), r.scope(batch, sampled(3, 3), "")
	r.kernel(batch, ended, "k", 0, 1, 2)
	r.kernel(batch, idle, "k", 0, 1, 2)
	batch.ScopeEnds = []activity.ScopeEnd{{ID: ended, Time: t0 + 5}}
	var closedAt []int64
	for now := int64(0); now <= 3100*ms; now += 100 * ms {
		r.kernel(batch, busy, "k", now, now, now+1)
		batch.Time = t0 + now
		r.Process(batch)
		batch.Reset()
		for len(closedAt) < len(r.trees) {
			closedAt = append(closedAt, now/ms)
		}
	}
	if want := []int64{400, 1000, 1500, 3100}; !slices.Equal(closedAt, want) {
		t.Errorf("summaries closed at %v ms, want %v", closedAt, want)
	}
}

func TestALongJobContinuesInLinkedTraces(t *testing.T) {
	r, batch := newRig(t, Config{}), &activity.Batch{}
	scope := r.scope(batch, sampled(1, 1), "")
	for window := range int64(100) {
		for i := range int64(100) {
			r.kernel(batch, scope, "k", window*ms, window*ms, window*ms+i)
		}
		batch.Time = t0 + window*ms
		r.Process(batch)
		r.Flush()
		batch.Reset()
	}
	inTrace, continued, continuations := 0, 0, map[[16]byte]int{}
	for _, tree := range r.trees {
		checkTree(t, tree)
		continuations[tree.Continuation]++
		if !tree.Root {
			inTrace += tree.Len()
		} else if continued++; !tree.Host.IsValid() || !value(&tree.Summary, semconv.Continued).AsBool() || tree.Len() != 64 {
			t.Fatalf("%+v is no full summary that links back", tree)
		}
	}
	if want := 1 + (continued+14)/15; len(continuations) != want { // 15 full summaries fit a trace
		t.Errorf("%d traces, want %d", len(continuations), want)
	}
	if inTrace < 990 || inTrace > 1000 || continued == 0 || r.because(semconv.MetricSummariesDegraded, semconv.ReasonTraceBudget) == 0 {
		t.Errorf("%d spans in the trace and %d continued", inTrace, continued)
	}
}

func TestTheRateIsSharedFairly(t *testing.T) {
	for requests, want := range map[uint64]int{50: 64, 500: 10, 6000: 1} {
		r, batch := newRig(t, Config{SpansPerSecond: 5000}), &activity.Batch{Time: t0}
		for id := range requests {
			scope := r.scope(batch, sampled(id+1, 1), "")
			for i := range min(int64(5*want), 70) {
				r.kernel(batch, scope, "k", 0, 0, i)
			}
			r.Process(batch)
			batch.Reset()
		}
		r.Close()
		for _, tree := range r.trees[:requests/2] {
			if checkTree(t, tree); tree.Len() != want {
				t.Fatalf("with %d requests, one has %d spans, want %d", requests, tree.Len(), want)
			}
		}
		if degraded := r.because(semconv.MetricSummariesDegraded, semconv.ReasonRate); (degraded > 0) != (want < 64) || len(r.trees) != int(requests) {
			t.Errorf("with %d requests, %v of %d summaries are degraded", requests, degraded, len(r.trees))
		}
	}
}

func TestAWrongParentIsNeverGuessed(t *testing.T) {
	r, batch := newRig(t, Config{}), &activity.Batch{Time: t0 + 10*ms}
	scope := r.scope(batch, sampled(1, 1), "")
	batch.ScopeEnds = []activity.ScopeEnd{{ID: scope, Time: t0 + ms}}
	r.kernel(batch, scope, "k", 2*ms, 2*ms, 3*ms)
	r.kernel(batch, 0, "k", 0, 1, 2)
	r.kernel(batch, 999, "k", 0, 1, 2)
	r.kernel(batch, scope, "k", 0, 1, 2).Correlation = 999
	used := r.kernel(batch, r.scope(batch, activity.SpanContext{}, ""), "k", 0, 1, 2).Correlation
	r.kernel(batch, scope, "k", 0, 3, 4).Correlation = used // a second kernel under one launch
	r.Process(batch)
	r.Process(&activity.Batch{Time: t0 + int64(time.Minute)})
	for reason, want := range map[string]float64{
		semconv.ReasonScopeEnded: 1, semconv.ReasonNoScope: 1, semconv.ReasonUnknownScope: 1, semconv.ReasonNoLaunch: 2,
	} {
		if got := r.because(semconv.MetricRecordsUnattributed, reason); got != want {
			t.Errorf("%v records for %s, want %v", got, reason, want)
		}
	}
	if r.Close(); len(r.trees) != 0 || r.total(semconv.MetricKernelCount) != 6 {
		t.Errorf("got %d trees and %v kernels, want 0 and 6", len(r.trees), r.total(semconv.MetricKernelCount))
	}
}

func TestARecordLongBeforeItsLaunchIsGarbageAndNotCorrected(t *testing.T) {
	r, batch := newRig(t, Config{}), &activity.Batch{Time: t0}
	r.kernel(batch, r.scope(batch, sampled(1, 1), ""), "k", 0, -int64(time.Hour), 5-int64(time.Hour))
	r.Process(batch)
	if r.Close(); len(r.trees) != 0 || r.because(semconv.MetricRecordsDropped, semconv.ReasonInvalid) != 1 {
		t.Errorf("got %d trees and %v", len(r.trees), r.measurements)
	}
}

func TestAQueuedGraphFindsItsScopeMuchLater(t *testing.T) {
	r, batch := newRig(t, Config{}), &activity.Batch{Time: t0}
	node := *r.kernel(batch, r.scope(batch, sampled(1, 1), ""), "node", 0, 1, 2)
	batch.Records, batch.Launches[0].Many = nil, true
	for second := range int64(300) {
		for range 1000 {
			r.kernel(batch, 0, "other", 0, 1, 2)
		}
		batch.Time = t0 + second*1000*ms
		r.Process(batch)
		batch.Reset()
	}
	r.Process(&activity.Batch{Records: []activity.Record{node}})
	if r.Close(); len(r.trees) != 1 {
		t.Errorf("got %d trees, want the graph's", len(r.trees))
	}
}

func TestSeriesAreCappedAndTotalsKept(t *testing.T) {
	r, batch := newRig(t, Config{MaxSeries: 10}), &activity.Batch{Time: t0}
	for i := range 1000 {
		scope := r.scope(batch, activity.SpanContext{}, "op")
		batch.Scopes[i].Attributes = []activity.Attribute{{Key: "tenant", Value: int64(i)}}
		r.kernel(batch, scope, fmt.Sprint("k", i), 0, 0, 1)
	}
	r.Process(batch)
	r.Close()
	for _, metric := range []*semconv.Metric{semconv.MetricKernelCount, semconv.MetricOperationActivities} {
		if all, over := r.total(metric), r.total(metric, semconv.Overflow.Bool(true)); all != 1000 || over != 990 {
			t.Errorf("%s totals %v with %v in overflow, want 1000 and 990", metric.Name, all, over)
		}
	}
	if got := r.total(semconv.MetricOperationActivities, attribute.Int("tenant", 3)); got != 1 {
		t.Errorf("tenant 3 has %v records, want 1", got)
	}
}

func TestSpansFollowAClockStepAndKeepTheirLength(t *testing.T) {
	r, hour := newRig(t, Config{}), int64(time.Hour)
	batch := &activity.Batch{Time: t0 + 20*ms, Clocks: []activity.Clock{{Time: t0, Unix: t0}, {Time: t0 + 5*ms, Unix: t0 + 5*ms - hour}}}
	r.kernel(batch, r.scope(batch, sampled(1, 1), ""), "across", 0, 0, 10*ms)
	r.kernel(batch, r.scope(batch, sampled(2, 2), ""), "after", 10*ms, 10*ms, 20*ms)
	r.Process(batch)
	r.Close()
	for i, want := range []int64{t0, t0 + 10*ms - hour} {
		if s := r.trees[i].Summary; s.Start.UnixNano() != want || s.End.Sub(s.Start) != 10*time.Millisecond {
			t.Errorf("summary %d runs from %v to %v", i, s.Start, s.End)
		}
	}
}

func TestCoverageAndPartialScopes(t *testing.T) {
	r := newRig(t, Config{})
	batch := &activity.Batch{Time: t0 + 100*ms, Switches: []activity.Switch{{Time: t0}, {Time: t0 + 10*ms, On: true}, {Time: t0 + 35*ms}}}
	early, inside := r.scope(batch, sampled(1, 1), ""), r.scope(batch, sampled(2, 2), "")
	batch.Scopes[1].Start = t0 + 10*ms
	batch.ScopeEnds = []activity.ScopeEnd{{ID: early, Time: t0 + 20*ms}, {ID: inside, Time: t0 + 35*ms}}
	r.kernel(batch, early, "k", 11*ms, 11*ms, 12*ms)
	r.kernel(batch, inside, "k", 11*ms, 11*ms, 12*ms)
	batch.Records = append(batch.Records, activity.Record{Kind: activity.Graph, Correlation: 99, Start: t0 + 50*ms, End: t0 + 51*ms})
	r.Process(batch)
	if got := r.total(semconv.MetricCaptureCoverage); got != 0.25 {
		t.Errorf("coverage is %v, want 0.25", got)
	}
	r.Close()
	if !value(&r.trees[0].Summary, semconv.Partial).AsBool() || value(&r.trees[1].Summary, semconv.Partial).AsBool() {
		t.Error("only the scope that began before capture should be partial")
	}
	if r.total(semconv.MetricCaptureTime, semconv.CaptureState.String("off")) != 0.075 ||
		r.because(semconv.MetricRecordsDropped, semconv.ReasonOutsideCapture) != 1 {
		t.Errorf("wrong measurements: %v", r.measurements)
	}
}

func TestAKernelWithNoLaunchIsLeftOutOnlyIfItStartedWithCaptureOff(t *testing.T) {
	r := newRig(t, Config{})
	batch := &activity.Batch{Time: t0 + 100*ms, Switches: []activity.Switch{{Time: t0 + 10*ms, On: true}, {Time: t0 + 35*ms}}}
	r.kernel(batch, r.scope(batch, sampled(1, 1), ""), "launched in time", 34*ms, 40*ms, 41*ms)
	repeated := batch.Records[0]
	repeated.Start, repeated.End = t0+42*ms, t0+43*ms
	batch.Records = append(batch.Records, repeated, activity.Record{Kind: activity.Kernel, Start: t0 + 44*ms, End: t0 + 45*ms})
	for i, start := range []int64{-5, 5, 10, 34, 35, 50} {
		batch.Records = append(batch.Records, activity.Record{Kind: activity.Kernel, Correlation: uint64(100 + i), Start: t0 + start*ms, End: t0 + start*ms + 1})
	}
	r.Process(batch)
	r.Close()
	outside, orphans := r.because(semconv.MetricRecordsDropped, semconv.ReasonOutsideCapture), r.because(semconv.MetricRecordsUnattributed, semconv.ReasonNoLaunch)
	if counted := r.total(semconv.MetricKernelCount); outside != 4 || orphans != 4 || counted != 5 {
		t.Errorf("%v kernels outside capture, %v with no launch and %v counted; want 4, 4 and 5", outside, orphans, counted)
	}
}

func TestMemoryIsRightInAnyOrderAndNeverNegative(t *testing.T) {
	r := newRig(t, Config{})
	r.Process(&activity.Batch{Time: t0, Allocations: []activity.Allocation{
		{Address: 1, Bytes: 1000, Time: 1, Freed: true}, // from before capture
		{Address: 2, Bytes: 200, Time: 2, Freed: true}, {Address: 2, Bytes: 200, Time: 1},
		{Address: 3, Bytes: 30, Time: 1}, {Address: 3, Bytes: 30, Time: 3}, {Address: 3, Bytes: 30, Time: 2, Freed: true},
		{Address: 4, Bytes: 4, Time: 1, Freed: true}, {Address: 4, Bytes: 4, Time: 2}, // from before capture, then used again
	}})
	if got := r.total(semconv.MetricMemoryAllocated); got != 34 {
		t.Errorf("%v bytes allocated, want 34", got)
	}
}

func TestLossesAreCounted(t *testing.T) {
	r := newRig(t, Config{})
	r.full = true
	batch := &activity.Batch{Time: t0, Lost: []activity.Count{{Reason: "ring_full", N: 5}}, Skipped: []activity.Count{{Reason: "share", N: 3}}}
	r.kernel(batch, r.scope(batch, sampled(1, 1), ""), "k", 0, 0, 1)
	r.Process(batch)
	r.Close()
	if r.total(semconv.MetricRecordsSeen) != 6 || r.because(semconv.MetricRecordsDropped, "ring_full") != 5 ||
		r.because(semconv.MetricScopesSkipped, "share") != 3 || r.because(semconv.MetricSpansDropped, "queue_full") != 2 {
		t.Errorf("wrong measurements: %v", r.measurements)
	}
}

func TestStateStaysBoundedAndTotalsExact(t *testing.T) {
	const n = 400_000
	r, batch := newRig(t, Config{Detail: DetailAll}), &activity.Batch{}
	for i := range int64(n) {
		// Scopes that never end, new names, launches that never come, no time passing.
		k := r.kernel(batch, r.scope(batch, sampled(uint64(i/4+1), 1), ""), fmt.Sprint("k", i), 10*i, 10*i, 10*i+4)
		if i%8 == 0 {
			k.Correlation += 1 << 40
		}
		if batch.Time = t0; i%20_000 == 19_999 {
			r.Process(batch)
			batch.Reset()
		}
	}
	if r.scopes.plain.Len() > 2*generationSize || r.hosts.Len() > 2*generationSize || len(r.pending) > maxPending ||
		len(r.open.list) > maxOpenSummaries || len(r.devices[0].cover.stretches) > maxStretches {
		t.Errorf("unbounded: %d scopes, %d pending, %d summaries", r.scopes.plain.Len(), len(r.pending), len(r.open.list))
	}
	// A late record that spans them all makes the union known exactly.
	r.Process(&activity.Batch{Records: []activity.Record{{Kind: activity.Kernel, Start: t0, End: t0 + 10*n}}})
	r.Close()
	if count, busy := r.total(semconv.MetricKernelCount), math.Round(1e9*r.total(semconv.MetricBusyTime)); count != n+1 || busy != 10*n {
		t.Errorf("%v kernels and %v ns busy, want %d and %d", count, busy, n+1, 10*n)
	}
}

func TestBadConfig(t *testing.T) {
	for _, config := range []Config{{Detail: 9}, {Window: -1}, {SpansPerSummary: 4}, {SpansPerTrace: -1}, {MaxSeries: -1}} {
		if _, err := New(nil, config); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
}

func TestAnIDThatComesForTwoScopesGivesNeitherItsWork(t *testing.T) {
	r, b := newRig(t, Config{}), &activity.Batch{Time: t0 + 1000}
	first, second := r.scope(b, sampled(1, 1), "first"), r.scope(b, sampled(2, 2), "second")
	id := r.kernel(b, first, "k", 0, 10, 20).Correlation
	r.kernel(b, second, "k", 30, 40, 50).Correlation = id
	b.Launches[0].Many, b.Launches[1].Correlation = true, id
	r.Process(b)
	r.Close()
	if n := r.because(semconv.MetricRecordsUnattributed, semconv.ReasonNoLaunch); n != 2 || len(r.trees) != 0 {
		t.Errorf("%v records are unattributed, and there are %d trees", n, len(r.trees))
	}
}
