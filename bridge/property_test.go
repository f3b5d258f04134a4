package bridge

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A world is a run with known answers, as items that may arrive in any order.
type world struct {
	items               []func(*activity.Batch)
	count, duration     map[uint64]int64 // by span id; zero is unscoped
	byOperation         map[string]int64
	busy                [2][]interval
	valid               int
	invalid, duplicates int
}

func drawWorld(t *rapid.T) *world {
	w := &world{count: map[uint64]int64{}, duration: map[uint64]int64{}, byOperation: map[string]int64{}}
	correlation := uint64(0)
	for id := range uint64(rapid.IntRange(1, 10).Draw(t, "scopes")) {
		scope := activity.Scope{ID: id, Start: t0}
		span := uint64(0)
		if id != 0 {
			span = rapid.Uint64Range(1, 5).Draw(t, "span")
			scope.Span, scope.Operation = sampled(1+span%2, span), fmt.Sprint("op", id%3)
			scope.Span.Sampled = span != 5
			w.items = append(w.items,
				func(b *activity.Batch) { b.Scopes = append(b.Scopes, scope) },
				func(b *activity.Batch) { b.ScopeEnds = append(b.ScopeEnds, activity.ScopeEnd{ID: id, Time: t0 + ms}) })
		}
		for range rapid.IntRange(0, 25).Draw(t, "launches") {
			// Some strides land on a launch's slot in the table of recent ones.
			correlation += rapid.SampledFrom([]uint64{1, 1, 3, recentLaunches}).Draw(t, "stride")
			nodes := rapid.SampledFrom([]int{1, 1, 1, 0, 6}).Draw(t, "nodes")
			launch := activity.Launch{
				Correlation: correlation, Scope: id, Many: nodes > 1, Time: t0 + rapid.Int64Range(0, 5000).Draw(t, "launched"),
			}
			w.items = append(w.items, func(b *activity.Batch) { b.Launches = append(b.Launches, launch) })
			for node := range nodes {
				w.drawRecord(t, launch, uint64(node), span, scope.Operation)
			}
		}
	}
	return w
}

func (w *world) drawRecord(t *rapid.T, launch activity.Launch, node, span uint64, operation string) {
	r := activity.Record{
		Kind:        activity.Kind(rapid.IntRange(1, 4).Draw(t, "kind")),
		Direction:   activity.Direction(rapid.IntRange(0, 7).Draw(t, "direction")),
		Name:        fmt.Sprint("k", rapid.IntRange(0, 40).Draw(t, "name")),
		Device:      rapid.Uint32Range(0, 1).Draw(t, "device"),
		Start:       launch.Time + rapid.Int64Range(-50, 5000).Draw(t, "wait"),
		Correlation: launch.Correlation, Node: node,
		Stream: span, // so that a span shows whose it should be
	}
	length := rapid.Int64Range(0, 300).Draw(t, "length")
	r.End = r.Start + length
	add := func(r activity.Record) {
		w.items = append(w.items, func(b *activity.Batch) { b.Records = append(b.Records, r) })
	}
	add(r)
	w.valid++
	w.count[span]++
	w.duration[span] += length
	w.byOperation[operation]++
	start := max(r.Start, launch.Time)
	w.busy[r.Device] = append(w.busy[r.Device], interval{start, start + length})

	switch fault := rapid.IntRange(0, 20).Draw(t, "fault"); {
	case fault == 1:
		w.duplicates++
		add(r)
	case fault >= 2 && fault <= 7:
		w.invalid++
		[]func(){
			func() { r.Start, r.End = 0, 0 }, func() { r.End = r.Start - 1 }, func() { r.Kind = 99 },
			func() { r.End = math.MaxInt64 }, func() { r.Start = math.MinInt64 },
			func() { r.Start, r.End = 1000, 2000 },
		}[fault-2]()
		add(r)
	}
}

// covered measures a union the slow way.
func covered(intervals []interval) (n int64) {
	points := map[int64]bool{}
	for _, i := range intervals {
		for p := i.start; p < i.end; p++ {
			points[p] = true
		}
	}
	return int64(len(points))
}

func TestConservationAndParentageInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := Config{
			Detail:          Detail(rapid.IntRange(0, 2).Draw(t, "detail")),
			SpansPerSummary: rapid.IntRange(leastSpans, 70).Draw(t, "per summary"),
			SpansPerTrace:   rapid.IntRange(leastSpans, 200).Draw(t, "per trace"),
			SpansPerSecond:  rapid.SampledFrom([]int{0, 10, 100}).Draw(t, "per second"),
			MaxSeries:       rapid.IntRange(3, 50).Draw(t, "series"),
			Unscoped:        true,
		}
		w, r := drawWorld(t), newRig(t, config)
		batch, now := &activity.Batch{}, t0+ms
		for _, item := range rapid.Permutation(w.items).Draw(t, "order") {
			item(batch)
			// Pauses outlast lingers and windows, so records come late, but
			// the whole run stays within the patience for a launch.
			if pause := rapid.SampledFrom([]int64{-1, -1, -1, -1, 0, 30, 1100}).Draw(t, "pause"); pause >= 0 {
				now = min(now+pause*ms, t0+launchPatience)
				batch.Time = now
				r.Process(batch)
				batch.Reset()
			}
		}
		batch.Time = now
		r.Process(batch)
		r.Close()
		w.checkSpans(t, r, config)
		w.checkMetrics(t, r)
	})
}

func (w *world) checkSpans(t *rapid.T, r *rig, config Config) {
	count, duration, perTrace := map[uint64]int64{}, map[uint64]int64{}, map[string]int{}
	for _, tree := range r.trees {
		checkTree(t, tree)
		id := tree.Host.SpanID()
		span := binary.BigEndian.Uint64(id[:])
		count[span] += number(&tree.Summary, semconv.ActivityCount)
		duration[span] += number(&tree.Summary, semconv.ActivityDuration)
		for child := range tree.Children() {
			if value(child, semconv.SpanType).AsString() == semconv.TypeActivity && number(child, semconv.StreamID) != int64(span) {
				t.Fatalf("%v is under span %d", child, span)
			}
		}
		in := tree.Continuation
		if !tree.Root {
			in = tree.Host.TraceID()
		}
		perTrace[in.String()] += tree.Len()
		if config.Detail != DetailAll && (tree.Len() > min(config.SpansPerSummary, config.SpansPerTrace) ||
			in.IsValid() && perTrace[in.String()] > config.SpansPerTrace) {
			t.Fatalf("past the budget: %d spans in a summary, %v by trace", tree.Len(), perTrace)
		}
	}
	for span := range uint64(5) {
		if count[span] != w.count[span] || duration[span] != w.duration[span] {
			t.Fatalf("span %d has %d records and %d ns, want %d and %d", span, count[span], duration[span], w.count[span], w.duration[span])
		}
	}
	if count[5] != 0 {
		t.Fatalf("the span that was not sampled has children")
	}
}

func (w *world) checkMetrics(t *rapid.T, r *rig) {
	expect := func(what string, got float64, want int64) {
		if int64(math.Round(got)) != want {
			t.Fatalf("%s is %v, want %d", what, got, want)
		}
	}
	expect("seen", r.total(semconv.MetricRecordsSeen), int64(w.valid+w.invalid+w.duplicates))
	expect("counted", r.total(semconv.MetricActivityCount), int64(w.valid))
	expect("invalid", r.because(semconv.MetricRecordsDropped, semconv.ReasonInvalid), int64(w.invalid))
	expect("duplicates", r.because(semconv.MetricRecordsDropped, semconv.ReasonDuplicate), int64(w.duplicates))
	expect("unattributed", r.total(semconv.MetricRecordsUnattributed), w.count[0])
	expect("kernels by name", r.total(semconv.MetricKernelCount),
		int64(r.total(semconv.MetricActivityCount, semconv.ActivityKind.String("kernel"))))
	expect("busy", 1e9*r.total(semconv.MetricBusyTime), covered(w.busy[0])+covered(w.busy[1]))
	scoped := int64(0)
	for span := uint64(1); span <= 5; span++ {
		scoped += w.duration[span]
	}
	expect("time by operation", 1e9*r.total(semconv.MetricOperationTime), scoped)
	for _, operation := range []string{"op0", "op1", "op2"} {
		expect(operation, r.total(semconv.MetricOperationActivities, semconv.Operation.String(operation)), w.byOperation[operation])
	}
}

func TestTheLongestActivitiesAreKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lengths := rapid.SliceOfN(rapid.Int64Range(0, 1000), 1, 400).Draw(t, "lengths")
		r, batch := newRig(t, Config{}), &activity.Batch{Time: t0}
		scope := r.scope(batch, sampled(1, 1), "")
		for i, length := range lengths {
			r.kernel(batch, scope, fmt.Sprint("k", i%50), 0, 0, length)
		}
		r.Process(batch)
		r.Close()
		var kept []int64
		for _, e := range r.trees[0].activities {
			kept = append(kept, e.duration())
		}
		slices.Sort(kept)
		slices.Sort(lengths)
		if len(kept) < min(len(lengths), 32) || !slices.Equal(kept, lengths[len(lengths)-len(kept):]) {
			t.Fatalf("kept %v of %v", kept, lengths)
		}
	})
}
