package bridge

import (
	"fmt"
	"testing"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const kernelsPerRequest = 1000

type discard struct{}

func (discard) Spans(t *Tree) bool {
	for child := range t.Children() {
		_ = child
	}
	return true
}

func (discard) Measure(Measurement) {}

// requests returns a function that sends one more request through a bridge.
func requests(t failer) func() {
	b, err := New(discard{}, Config{})
	if err != nil {
		t.Fatalf("%v", err)
	}
	names := make([]string, 20)
	for i := range names {
		names[i] = fmt.Sprintf("_ZN2at6native29vectorized_elementwise_kernelILi%dENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_", i)
	}
	r, batch, now := &rig{}, &activity.Batch{}, int64(0)
	return func() {
		batch.Reset()
		scope := r.scope(batch, sampled(r.lastID+1, 1), "infer")
		for i := range int64(kernelsPerRequest) {
			now += 5000
			r.kernel(batch, scope, names[i%20], now, now+1000, now+2000+i*7919%3000)
		}
		batch.Time = t0 + now
		batch.ScopeEnds = append(batch.ScopeEnds, activity.ScopeEnd{ID: scope, Time: batch.Time})
		b.Process(batch)
	}
}

func TestNoAllocationPerRecord(t *testing.T) {
	if perRequest := testing.AllocsPerRun(500, requests(t)); perRequest > kernelsPerRequest/8 {
		t.Errorf("%v allocations for a request of %d kernels", perRequest, kernelsPerRequest)
	}
}

func BenchmarkRequests(b *testing.B) {
	request := requests(b)
	b.ReportAllocs()
	for b.Loop() {
		request()
	}
	b.ReportMetric(float64(b.N*kernelsPerRequest)/b.Elapsed().Seconds(), "records/s")
}
