package bridge

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

var (
	atLight = semconv.CaptureLevel.String("light")
	atFull  = semconv.CaptureLevel.String("full")

	oneGraph = activity.Tally{Kind: activity.Graph, Count: 1}
)

func kernels(name string, count uint32) activity.Tally {
	return activity.Tally{Kind: activity.Kernel, Name: name, Count: count}
}

// run adds a run that was launched at its start. The times count from t0.
func run(b *activity.Batch, scope uint64, start, end int64, tallies ...activity.Tally) *activity.Run {
	b.Runs = append(b.Runs, activity.Run{
		Scope:    scope,
		Thread:   7,
		Launched: t0 + start,
		Start:    t0 + start,
		End:      t0 + end,
		Tallies:  tallies,
	})
	return &b.Runs[len(b.Runs)-1]
}

// changeLevel adds a change of the capture level. The time counts from t0.
func changeLevel(b *activity.Batch, level activity.Level, at, pause int64) {
	b.Levels = append(b.Levels, activity.LevelChange{Time: t0 + at, Level: level, Pause: pause})
}

// nanoseconds is [rig.total] for a metric in seconds.
func (r *rig) nanoseconds(metric *semconv.Metric, with ...attribute.KeyValue) int64 {
	return int64(math.Round(1e9 * r.total(metric, with...)))
}

// requireSoundLightSummary holds the tree of a light summary to the rules that every such tree obeys.
func requireSoundLightSummary(t *testing.T, tree *Tree) {
	t.Helper()
	s := &tree.Summary
	held := number(s, semconv.Held)
	wait := number(s, semconv.QueueWait)
	idle := number(s, semconv.Idle)
	require.Equal(t, int64(s.End.Sub(s.Start)), held+wait+idle, "the parts of the summary's time")
	require.GreaterOrEqual(t, min(held, wait, idle), int64(0))
	requireNoDeviceTime(t, s)
	if text(s, semconv.Detail) == "summary" {
		require.Equal(t, 1, tree.Len(), "the spans of a bare summary")
		return
	}
	var launches, graphHeld, bytes int64
	for child := range tree.Children() {
		launches += number(child, semconv.LaunchCount)
		graphHeld += number(child, semconv.GraphHeld)
		bytes += number(child, semconv.Bytes)
		requireNoDeviceTime(t, child)
		require.False(t, child.Start.Before(s.Start) || child.End.After(s.End), "%v lies outside its summary", child)
		require.Equal(t, number(child, semconv.Held), int64(child.End.Sub(child.Start)), "the length of %v", child)
	}
	require.Equal(t, number(s, semconv.LaunchCount), launches, "the children's launches")
	require.Equal(t, number(s, semconv.GraphHeld), graphHeld, "the children's graphs")
	require.Equal(t, number(s, semconv.MemcpyBytes)+number(s, semconv.MemsetBytes), bytes, "the children's bytes")
}

func requireNoDeviceTime(t *testing.T, s *Span) {
	t.Helper()
	for _, key := range []attribute.Key{semconv.Busy, semconv.ActivityDuration, semconv.ShareDuration} {
		require.False(t, has(s, key), "%v has %s", s, key)
	}
}

// assertAccounted checks that each launch and record that was seen is counted or dropped.
func (r *rig) assertAccounted(t *testing.T, seen int64) {
	t.Helper()
	assert.EqualValues(t, seen, r.total(semconv.MetricRecordsSeen), "seen")
	assert.EqualValues(t, seen, r.total(semconv.MetricActivityCount)+r.total(semconv.MetricRecordsDropped))
}

func TestALightSummaryHasHeldTimeAndLaunches(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	scope := r.scope(b, sampled(1, 1), "infer")
	upload := activity.Tally{Kind: activity.Memcpy, Direction: activity.HostToDevice, Count: 2, Bytes: 4096}
	run(b, scope, 100, 500, upload, kernels("_Z4gemmv", 30), kernels("relu", 3), kernels("_Z4gemmv", 10)).Launched -= 40
	run(b, scope, 300, 700, kernels("relu", 1), kernels("", 5)).Stream = 2
	run(b, scope, 900, 1000, oneGraph).Stream = 3
	end(b, 1000, scope)
	r.send(b, ms)
	r.Close()

	require.Len(t, r.trees, 1)
	tree := r.trees[0]
	requireSoundSummary(t, tree)
	assert.Subset(t, tree.Summary.Attributes, []attribute.KeyValue{
		atLight,
		semconv.Operation.String("infer"),
		semconv.Held.Int64(700),
		semconv.QueueWait.Int64(40),
		semconv.Idle.Int64(200),
		semconv.LaunchCount.Int64(52),
		semconv.KernelCount.Int64(49),
		semconv.MemcpyCount.Int64(2),
		semconv.MemcpyBytes.Int64(4096),
		semconv.GraphCount.Int64(1),
		semconv.GraphHeld.Int64(100),
	})
	assert.False(t, has(&tree.Summary, semconv.UntimedCount))
	assert.Equal(t, []string{"graph", "gemm ×40", "kernel ×5", "relu ×4", "memcpy HtoD ×2"}, childNames(tree))

	r.assertAccounted(t, 52)
	assert.EqualValues(t, 52, r.total(semconv.MetricActivityCount, atLight))
	assert.EqualValues(t, 52, r.total(semconv.MetricOperationActivities, semconv.Operation.String("infer")))
	assert.EqualValues(t, 40, r.total(semconv.MetricKernelLaunches, semconv.KernelName.String("gemm")))
	assert.EqualValues(t, 4096, r.total(semconv.MetricMemcpyIO, atLight, semconv.MemcpyDirection.String("HtoD")))
	assert.EqualValues(t, 700, r.nanoseconds(semconv.MetricHeldTime))
	assert.EqualValues(t, 700, r.nanoseconds(semconv.MetricOperationHeldTime))
	assert.EqualValues(t, 700, r.nanoseconds(semconv.MetricCostTime, atLight))
	for _, m := range r.measurements {
		assert.NotContains(t, []*semconv.Metric{
			semconv.MetricActivityTime,
			semconv.MetricKernelTime,
			semconv.MetricKernelCount,
			semconv.MetricBusyTime,
			semconv.MetricOperationTime,
		}, m.Metric)
	}
}

func TestTheLongestGraphLaunchAndTheCommonestKernelsKeepTheirSpans(t *testing.T) {
	r := newRig(t, Config{SpansPerSummary: 9})
	b := &activity.Batch{}
	scope := r.scope(b, sampled(1, 1), "infer")
	for i := range int64(600) {
		run(b, scope, i*1000, i*1000+10, kernels(fmt.Sprint("k", i), uint32(600-i)))
		run(b, scope, i*1000+20, i*1000+21+i, oneGraph)
	}
	r.send(b, ms)
	r.Close()

	requireSoundSummary(t, r.trees[0])
	want := []string{
		"graph", "graph ×599", "other kernels ×177310", "k0 ×600", "k1 ×599", "k2 ×598", "k3 ×597", "k4 ×596",
	}
	assert.Equal(t, want, childNames(r.trees[0]))
	for child := range r.trees[0].Children() {
		if text(child, semconv.SpanType) == semconv.TypeRun {
			assert.Greater(t, number(child, semconv.Held), int64(596))
		}
	}
}

func TestARequestAcrossAProfileWindowGetsASummaryForEachPart(t *testing.T) {
	var seen journal
	r := newRig(t, Config{Observers: []Observer{&seen}})
	b := &activity.Batch{}
	changeLevel(b, activity.LevelLight, 0, 0)
	scope := r.scope(b, sampled(1, 1), "infer")
	run(b, scope, 100, 200, kernels("before", 2))
	changeLevel(b, activity.LevelFull, 300, 9*ms)
	changeLevel(b, activity.LevelFull, 350, 0)
	r.send(b, ms)
	changeLevel(b, activity.LevelLight, 600, 3*ms)
	r.kernel(b, scope, "within", 400, 400, 450)
	run(b, scope, 700, 900, kernels("after", 3))
	b.Refusals = []activity.Refusal{{Windows: 2}}
	r.send(b, 2*ms)
	r.Close()

	var got []string
	for _, tree := range r.trees {
		requireSoundSummary(t, tree)
		s := &tree.Summary
		got = append(got, fmt.Sprint(text(s, semconv.CaptureLevel), childNames(tree), s.End.Sub(s.Start)))
	}
	assert.ElementsMatch(t, []string{"light[before ×2] 100ns", "full[within] 50ns", "light[after ×3] 200ns"}, got)
	r.assertAccounted(t, 6)
	assert.EqualValues(t, 300, r.nanoseconds(semconv.MetricCostTime, atLight))
	assert.EqualValues(t, 50, r.nanoseconds(semconv.MetricCostTime, atFull))
	assert.EqualValues(t, 50, r.nanoseconds(semconv.MetricBusyTime))
	assert.EqualValues(t, 1, r.total(semconv.MetricProfileWindows))
	assert.EqualValues(t, 2, r.total(semconv.MetricProfileRefusals))
	assert.Equal(t, 9*ms, r.nanoseconds(semconv.MetricProfilePause, atFull))
	assert.Equal(t, 3*ms, r.nanoseconds(semconv.MetricProfilePause, atLight))
	assert.Equal(t, []string{
		"light at 0",
		"full at 300",
		"began 1 at 0, ended=false",
		"run of before in 1",
		"light at 600",
		"run of after in 1",
		"within in 1",
	}, seen.events[:7])
}

func TestAWindowThatIsRestatedToANewReaderIsNotCountedAgain(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	changeLevel(b, activity.LevelFull, 0, 0)
	changeLevel(b, 9, 1, ms)
	changeLevel(b, activity.LevelLight, 2, math.MinInt64)
	r.send(b, ms)
	r.Close()
	assert.Zero(t, r.total(semconv.MetricProfileWindows))
	assert.Zero(t, r.total(semconv.MetricProfilePause))
}

func TestAnObserverThatKnowsNoRunsStillWorks(t *testing.T) {
	var seen journal
	r := newRig(t, Config{Observers: []Observer{struct{ Observer }{&seen}}})
	b := &activity.Batch{}
	changeLevel(b, activity.LevelLight, 0, 0)
	run(b, 0, 1, 2, oneGraph)
	r.send(b, ms)
	r.Close()
	assert.Equal(t, []string{"closed"}, seen.events)
}

func TestRunsWithNoUsableTimesKeepTheirCounts(t *testing.T) {
	for name, spoil := range map[string]func(*activity.Run){
		"untimed":                func(r *activity.Run) { r.Untimed = true },
		"ends before its start":  func(r *activity.Run) { r.End = r.Start - 1 },
		"ends in the far future": func(r *activity.Run) { r.End = math.MaxInt64 },
		"long before its launch": func(r *activity.Run) { r.Start -= 2 * limits.FarthestAhead },
		"no times at all":        func(r *activity.Run) { *r = activity.Run{Scope: r.Scope, Tallies: r.Tallies} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Config{})
			b := &activity.Batch{}
			scope := r.scope(b, sampled(1, 1), "infer")
			spoil(run(b, scope, 100, 200, kernels("k", 4)))
			spoil(run(b, scope, 300, 400, oneGraph))
			r.send(b, ms)
			r.Close()

			require.Len(t, r.trees, 1)
			requireSoundSummary(t, r.trees[0])
			assert.EqualValues(t, 5, number(&r.trees[0].Summary, semconv.UntimedCount))
			assert.Zero(t, number(&r.trees[0].Summary, semconv.Held))
			assert.Equal(t, []string{"k ×4", "graph ×1"}, childNames(r.trees[0]))
			assert.EqualValues(t, 5, r.total(semconv.MetricLaunchesUntimed))
			r.assertAccounted(t, 5)
			for _, m := range r.measurements {
				assert.NotEqual(t, semconv.MetricOperationHeldTime, m.Metric, "an unknown time is no observation")
			}
		})
	}
}

func TestARunGetsNoParentThatIsInDoubt(t *testing.T) {
	r := newRig(t, Config{Unscoped: true})
	b := &activity.Batch{}
	ended := r.scope(b, sampled(1, 1), "ended")
	end(b, ms, ended)
	const late, never = 2, 3
	run(b, ended, ms-1, 3*ms, kernels("outlasts its scope", 1))
	run(b, ended, 2*ms, 3*ms, kernels("k", 2))
	run(b, 0, 2*ms, 3*ms, kernels("k", 4))
	run(b, never, 2*ms, 3*ms, kernels("k", 8))
	run(b, late, 2*ms, 3*ms, kernels("precedes its scope", 16))
	run(b, ended, 0, 1, activity.Tally{Kind: 9, Count: 30}, kernels("k", 2))
	b.Lost = []activity.Count{{Reason: semconv.ReasonRingFull, N: 64}}
	r.send(b, 4*ms)
	require.EqualValues(t, late, r.scope(b, sampled(2, 2), "late"))
	r.send(b, 5*ms)
	r.send(b, second)
	r.send(b, 2*second)
	r.send(b, 2*limits.LaunchPatience)
	r.Flush()

	want := []string{"1/gpu/outlasts its scope ×1", "2/gpu/precedes its scope ×16", "gpu/k ×6", "gpu/k ×8"}
	assert.ElementsMatch(t, want, r.paths())
	assert.EqualValues(t, 2, r.because(semconv.MetricRecordsUnattributed, semconv.ReasonScopeEnded))
	assert.EqualValues(t, 4, r.because(semconv.MetricRecordsUnattributed, semconv.ReasonNoScope))
	assert.EqualValues(t, 8, r.because(semconv.MetricRecordsUnattributed, semconv.ReasonUnknownScope))
	assert.EqualValues(t, 32, r.because(semconv.MetricRecordsDropped, semconv.ReasonInvalid))
	r.assertAccounted(t, 127)
}

func TestRunsThatWaitForTheirScopeAreBounded(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	for range 100_000 {
		run(b, 99, 1, 2, oneGraph)
	}
	r.send(b, ms)
	r.Flush()
	assert.EqualValues(t, 100_000-1<<16, r.total(semconv.MetricActivityCount))
	r.Close()
	r.assertAccounted(t, 100_000)
}

func TestRunsGoUnderRangesAndSamples(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	request := r.scope(b, sampled(1, 1), "infer")
	sample := r.begin(b, activity.Scope{Parent: request, Kind: activity.ScopeSample, Name: "prepare"})
	layer := r.begin(b, activity.Scope{Parent: sample, Kind: activity.ScopeRange, Name: "layer"})
	run(b, sample, 1, 2, kernels("a", 1))
	run(b, layer, 3, 4, kernels("b", 2))
	end(b, 5, layer, sample, request)
	r.send(b, ms)
	r.Close()
	assert.ElementsMatch(t, []string{"1/prepare/gpu/a ×1", "1/prepare/layer/gpu/b ×2"}, r.paths())
}

func TestTheMembersOfABatchShareItsHeldTime(t *testing.T) {
	tenant := func(name string) []activity.Attribute { return []activity.Attribute{{Key: "tenant", Value: name}} }
	r := newRig(t, Config{})
	b := &activity.Batch{}
	step := r.begin(b, activity.Scope{Kind: activity.ScopeBatch, Name: "decode", Members: []activity.Member{
		{Span: sampled(1, 1), Weight: 1, Attributes: tenant("a")},
		{Span: sampled(2, 2), Weight: 2, Attributes: tenant("b")},
	}})
	run(b, step, 0, 600, kernels("k", 10))
	r.send(b, 50*ms)
	run(b, step, 300, 900, kernels("k", 10)).Stream = 2
	run(b, step, 950, 960, kernels("k", 3)).Untimed = true
	r.kernel(b, step, "k", 1000, 1000, 1030)
	end(b, 2000, step)
	r.send(b, 100*ms)
	r.Close()

	var got []string
	for _, tree := range r.ofType(semconv.TypeShare) {
		s := &tree.Summary
		got = append(got, fmt.Sprintf("%d %s: held %d, device %d, untimed %d, batches %d", spanNumber(tree.Host),
			text(s, semconv.CaptureLevel), number(s, semconv.ShareHeld), number(s, semconv.ShareDuration),
			number(s, semconv.UntimedCount), number(s, semconv.BatchCount)))
	}
	assert.ElementsMatch(t, []string{
		"1 light: held 300, device 0, untimed 3, batches 1",
		"2 light: held 600, device 0, untimed 3, batches 1",
		"1 full: held 0, device 10, untimed 0, batches 1",
		"2 full: held 0, device 20, untimed 0, batches 1",
	}, got)
	assert.EqualValues(t, 600, r.nanoseconds(semconv.MetricCostTime, atLight, attribute.String("tenant", "b")))
	assert.EqualValues(t, 20, r.nanoseconds(semconv.MetricCostTime, atFull, attribute.String("tenant", "b")))
}

func TestRunsThatOverlapSplitTimeAndEnergyWhetherSampledOrNot(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	q := m.process(Config{})
	unsampled := sampled(9, 9)
	unsampled.Sampled = false
	m.add(p, m.begin(p, activity.Scope{Operation: "a"}), 3000*ms, 3400*ms, use{}).isRun = true
	m.add(p, m.begin(p, activity.Scope{Operation: "b", Span: unsampled}), 3200*ms, 3500*ms, use{}).isRun = true
	m.add(p, 0, 3900*ms, 4100*ms, use{}).isRun = true
	m.add(q, m.begin(q, activity.Scope{Operation: "a"}), 4000*ms, 4100*ms, use{})
	m.runUntil(8 * second)
	m.assertCost(0.3, 0.3*busyWatts, atLight, semconv.Operation.String("a"))
	m.assertCost(0.2, 0.2*busyWatts, atLight, semconv.Operation.String("b"))
	m.assertCost(0.15, 0.15*busyWatts, atLight, semconv.CostRemainder.String("unscoped"))
	m.assertCost(0.05, 0.05*busyWatts, atFull)
	m.close()
	m.assertCost(0.7, m.total(semconv.MetricEnergy))
	assert.Len(t, p.trees, 1)
}

func TestALightSummaryGetsNoVerdict(t *testing.T) {
	m := newMachine(t)
	m.sampled = true
	p := m.process(Config{})
	m.add(p, m.begin(p, activity.Scope{Operation: "a"}), 3000*ms, 3400*ms, use{sm: 90, tensor: 90}).isRun = true
	m.runUntil(6 * second)
	require.Len(t, p.trees, 1)
	assert.False(t, has(&p.trees[0].Summary, semconv.Bound))
	assert.Zero(t, p.total(semconv.MetricOperationBoundTime))
}
