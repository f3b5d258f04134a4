package bridge

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const kernelsPerRequest = 1000

// discard is a sink that builds each child span, and keeps nothing.
type discard struct{}

func (discard) Spans(t *Tree) bool {
	for child := range t.Children() {
		_ = child
	}
	return true
}

func (discard) Measure(Measurement) {}

// requests returns a function that sends one more request through a bridge.
func requests(t testing.TB) func() {
	b, err := New(discard{}, Config{})
	require.NoError(t, err)
	const symbol = "_ZN2at6native29vectorized_elementwise_kernel" +
		"ILi%dENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_"
	names := make([]string, 20)
	for i := range names {
		names[i] = fmt.Sprintf(symbol, i)
	}
	r := &rig{Bridge: b}
	// With this vendor, each record also goes into the estimate of overhead.
	batch := &activity.Batch{Devices: []activity.Device{{ID: "GPU-0", Vendor: "NVIDIA"}}}
	var now int64
	return func() {
		scope := r.scope(batch, sampled(r.lastID+1, 1), "infer")
		for i := range int64(kernelsPerRequest) {
			now += 5000
			r.kernel(batch, scope, names[i%20], now, now+1000, now+2000+i*7919%3000)
		}
		end(batch, now, scope)
		r.send(batch, now)
	}
}

func TestNoAllocationPerRecord(t *testing.T) {
	assert.LessOrEqual(t, testing.AllocsPerRun(500, requests(t)), float64(kernelsPerRequest/6))
}

func BenchmarkRequests(b *testing.B) {
	request := requests(b)
	b.ReportAllocs()
	for b.Loop() {
		request()
	}
	b.ReportMetric(float64(b.N*kernelsPerRequest)/b.Elapsed().Seconds(), "records/s")
}

func BenchmarkRanges(b *testing.B) {
	bridge, err := New(discard{}, Config{SpansPerSecond: 5000})
	require.NoError(b, err)
	r := &rig{Bridge: bridge}
	batch := &activity.Batch{}
	job := r.scope(batch, sampled(1, 1), "train")
	var now int64
	b.ReportAllocs()
	for b.Loop() {
		now += 10_000
		id := r.begin(batch, activity.Scope{Parent: job, Kind: activity.ScopeRange, Name: "aten::mm", Start: now})
		r.kernel(batch, id, "gemm", now, now, now+1000)
		end(batch, now+1, id)
		if len(batch.Scopes) == 5000 {
			r.send(batch, now)
		}
	}
}

const runsPerRead = 5000

// sharedStream returns a function that sends one more read through a bridge. In it, 8 requests take turns on
// a stream, so that each run has one launch.
func sharedStream(t testing.TB) func() {
	b, err := New(discard{}, Config{})
	require.NoError(t, err)
	tallies := make([][]activity.Tally, 20)
	for i := range tallies {
		tallies[i] = []activity.Tally{kernels(fmt.Sprintf("_Z6kernelILi%dEEvv", i), 1)}
	}
	r := &rig{Bridge: b}
	batch := &activity.Batch{}
	var scopes [8]uint64
	var now int64
	return func() {
		for i := range scopes {
			scopes[i] = r.scope(batch, sampled(r.lastID+1, 1), "infer")
		}
		for i := range runsPerRead {
			now += 10_000
			run(batch, scopes[i%len(scopes)], now, now+8000, tallies[i%len(tallies)]...)
		}
		end(batch, now, scopes[:]...)
		r.send(batch, now)
	}
}

func TestNoAllocationPerRun(t *testing.T) {
	assert.LessOrEqual(t, testing.AllocsPerRun(100, sharedStream(t)), float64(runsPerRead/4))
}

func BenchmarkRuns(b *testing.B) {
	read := sharedStream(b)
	b.ReportAllocs()
	for b.Loop() {
		read()
	}
	b.ReportMetric(float64(b.N*runsPerRead)/b.Elapsed().Seconds(), "runs/s")
}
