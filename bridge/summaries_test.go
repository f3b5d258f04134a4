package bridge

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestRollupsByNameThenByKind(t *testing.T) {
	r := newRig(t, Config{SpansPerSummary: 7})
	b := &activity.Batch{}
	scope := r.scope(b, sampled(1, 1), "")
	for i := range int64(3) {
		r.kernel(b, scope, "long", 0, i, 1000)
	}
	for i := range int64(212) {
		r.kernel(b, scope, "short", 0, 10+i, 20+i)
	}
	for i := range 40 {
		r.kernel(b, scope, fmt.Sprint("rare", i), 0, 10, 12)
	}
	r.kernel(b, scope, "", 0, 10, 11).Kind = activity.Memset
	r.send(b, 0)
	r.Close()
	want := []string{"long", "short ×212", "long ×2", "other kernels ×39", "rare9 ×1", "memset ×1"}
	assert.Equal(t, want, childNames(r.trees[0]))
	assert.Equal(t, 255.0, r.total(semconv.MetricRecordsRolledUp))
}

func TestSingleSpansAreTheLongestOfDifferentKernels(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		r := newRig(t, Config{})
		b := &activity.Batch{}
		scope := r.scope(b, sampled(1, 1), "")
		records := between(random, 1, 400)
		longest := map[string]int64{}
		for i := range records {
			name := fmt.Sprint("k", i%50)
			length := between[int64](random, 0, 1000)
			longest[name] = max(longest[name], length)
			r.kernel(b, scope, name, 0, 0, length)
		}
		r.send(b, 0)
		r.Close()
		requireSoundSummary(t, r.trees[0])
		singles := r.trees[0].activities
		if records < 64 {
			assert.Len(t, singles, records)
			return
		}
		require.Len(t, singles, 2)
		assert.NotEqual(t, singles[0].Name, singles[1].Name)
		lengths := slices.Sorted(maps.Values(longest))
		assert.ElementsMatch(t, lengths[len(lengths)-2:], []int64{singles[0].Duration(), singles[1].Duration()})
	})
}

func TestARollupIsAsLongAsItsDeviceTimeAndTheSummaryNamesTheLargest(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	scope := r.scope(b, sampled(1, 1), "")
	for i := range int64(101) {
		r.kernel(b, scope, "sparse", 0, i*1000, i*1000+10)
		r.kernel(b, scope, "overlapping", 0, 50, 80)
	}
	r.send(b, ms)
	r.Close()
	var rollups []string
	for child := range r.trees[0].Children() {
		if has(child, semconv.RollupExtent) {
			length := child.End.Sub(child.Start)
			rollups = append(rollups, fmt.Sprint(child.Name, " ", length, " ", number(child, semconv.RollupExtent)))
		}
	}
	assert.Equal(t, []string{"overlapping ×100 30ns 30", "sparse ×100 1µs 99010"}, rollups)
	assert.Equal(t, "75% overlapping; 25% sparse", text(&r.trees[0].Summary, semconv.TopKernels))
}

func TestALongRequestGetsAFullOutlineNowAndThen(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	scope := r.scope(b, sampled(1, 1), "")
	for at := int64(0); at < 40*second; at += second {
		for i := range int64(100) {
			r.kernel(b, scope, fmt.Sprint("k", i%20), at, at, at+i)
		}
		r.send(b, at+ms)
		r.Flush()
	}
	var full []int
	for window, tree := range r.trees {
		requireSoundSummary(t, tree)
		assert.Greater(t, tree.Len(), 1)
		if tree.Len() > 5 {
			full = append(full, window)
		}
	}
	assert.Equal(t, []int{0, 30}, full)
	assert.Zero(t, r.total(semconv.MetricSummariesDegraded))
}

func TestSummariesCloseOnTime(t *testing.T) {
	r := newRig(t, Config{Window: 1500 * time.Millisecond})
	b := &activity.Batch{}
	ended := r.scope(b, sampled(1, 1), "")
	idle := r.scope(b, sampled(2, 2), "")
	busy := r.scope(b, sampled(3, 3), "")
	r.kernel(b, ended, "k", 0, 1, 2)
	r.kernel(b, idle, "k", 0, 1, 2)
	end(b, 5, ended)
	var closedAt []int64
	for now := int64(0); now <= 3100*ms; now += 100 * ms {
		r.kernel(b, busy, "k", now, now, now+1)
		r.send(b, now)
		for len(closedAt) < len(r.trees) {
			closedAt = append(closedAt, now/ms)
		}
	}
	assert.Equal(t, []int64{400, 1000, 1500, 3100}, closedAt)
}

func TestALongJobContinuesInLinkedTraces(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	scope := r.scope(b, sampled(1, 1), "")
	for window := range int64(100) {
		for i := range int64(63) {
			r.kernel(b, scope, fmt.Sprint("k", i), window*ms, window*ms, window*ms+i)
		}
		r.send(b, window*ms)
		r.Flush()
	}
	var inTrace, continued int
	traces := map[trace.TraceID]bool{}
	for _, tree := range r.trees {
		requireSoundSummary(t, tree)
		traces[tree.Continuation] = true
		if !tree.Root {
			inTrace += tree.Len()
			continue
		}
		continued++
		require.True(t, tree.Host.IsValid(), "a continued summary links back")
		require.True(t, flag(&tree.Summary, semconv.Continued))
		require.Equal(t, 64, tree.Len())
	}
	assert.Len(t, traces, 1+(continued+14)/15, "15 full summaries fit a trace")
	assert.InDelta(t, 995, inTrace, 5)
	assert.NotZero(t, continued)
	assert.NotZero(t, r.because(semconv.MetricSummariesDegraded, semconv.ReasonTraceBudget))
}

func TestTheRateIsSharedFairly(t *testing.T) {
	for requests, want := range map[int]int{50: 64, 500: 10, 6000: 1} {
		r := newRig(t, Config{SpansPerSecond: 5000})
		b := &activity.Batch{}
		for id := range uint64(requests) {
			scope := r.scope(b, sampled(id+1, 1), "")
			for i := range min(int64(5*want), 63) {
				r.kernel(b, scope, fmt.Sprint("k", i), 0, 0, i)
			}
			r.send(b, 0)
		}
		r.Close()
		require.Len(t, r.trees, requests)
		for _, tree := range r.trees[:requests/2] {
			requireSoundSummary(t, tree)
			require.Equal(t, want, tree.Len(), "with %d requests", requests)
		}
		degraded := r.because(semconv.MetricSummariesDegraded, semconv.ReasonRate)
		assert.Equal(t, want < 64, degraded > 0, "whether summaries are degraded with %d requests", requests)
	}
}

func TestInferredWorkHasItsOwnSummary(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	certain := r.scope(b, sampled(1, 1), "")
	inferred := r.begin(b, activity.Scope{Parent: certain, Inferred: true})
	r.kernel(b, certain, "k", 0, 0, 1)
	r.kernel(b, inferred, "k", 0, 0, 10)
	r.kernel(b, r.begin(b, activity.Scope{Parent: inferred}), "k", 0, 0, 100)
	r.kernel(b, r.begin(b, activity.Scope{Parent: inferred, Span: sampled(1, 1)}), "k", 0, 0, 1000)
	r.send(b, ms)
	r.Close()
	durations := map[bool]int64{}
	for _, tree := range r.trees {
		durations[flag(&tree.Summary, semconv.Inferred)] += number(&tree.Summary, semconv.ActivityDuration)
	}
	assert.Len(t, r.trees, 2)
	assert.Equal(t, map[bool]int64{true: 110, false: 1001}, durations)
}

func TestCommunicationIsMarked(t *testing.T) {
	r := newRig(t, Config{SpansPerSummary: 5})
	b := &activity.Batch{Interruptions: []activity.Count{{Reason: semconv.ReasonOtherProfiler, N: 2}}}
	scope := r.scope(b, sampled(1, 1), "")
	for i := range int64(10) {
		r.kernel(b, scope, "ncclDevKernel_SendRecv", 0, 0, 100+i)
	}
	r.kernel(b, scope, "gemm", 0, 0, 500)
	r.send(b, ms)
	r.Close()
	for child := range r.trees[0].Children() {
		assert.Equal(t, strings.HasPrefix(child.Name, "nccl"), flag(child, semconv.Communication), child.Name)
	}
	assert.EqualValues(t, 1045, number(&r.trees[0].Summary, semconv.CommunicationDuration))
	assert.Equal(t, 2.0, r.because(semconv.MetricCaptureInterruptions, semconv.ReasonOtherProfiler))
}
