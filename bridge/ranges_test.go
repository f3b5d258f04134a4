package bridge

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// push adds a range, and a kernel of 1 µs in it. Both start at a time.
func (r *rig) push(b *activity.Batch, parent uint64, name string, at int64) uint64 {
	id := r.begin(b, activity.Scope{Parent: parent, Kind: activity.ScopeRange, Name: name, Start: at})
	r.kernel(b, id, "k", at, at, at+1000)
	return id
}

// traceCount counts the traces that spans went to.
func (r *rig) traceCount() int {
	count := len(r.spansByTrace())
	for _, tree := range r.trees {
		if !traceOf(tree).IsValid() {
			count++
		}
	}
	return count
}

func TestTheInnermostOfTheProgramsRangesNamesTheOperation(t *testing.T) {
	r := newRig(t, Config{Unscoped: true})
	b := &activity.Batch{}
	step := r.push(b, 0, "step 1234", 0)
	forward := r.push(b, step, "trainer: forward", 1*ms)
	r.push(b, forward, "aten::mm, seq = 1, op_id = 2", 2*ms)
	backward := r.push(b, step, "backward", 3*ms)
	otherThread := r.begin(b, activity.Scope{Parent: backward})
	r.push(b, otherThread, "CCCL: cub::DeviceRadixSort", 4*ms)
	sample := r.begin(b, activity.Scope{Parent: step, Kind: activity.ScopeSample, Name: "sample 1"})
	r.push(b, sample, "in a sample", 5*ms)
	span := r.begin(b, activity.Scope{Parent: step, Span: sampled(1, 1), Name: "GET /"})
	r.push(b, span, "in a span", 6*ms)
	library := r.push(b, 0, "TensorRT: enqueue", 7*ms)
	r.push(b, library, "plug-in", 8*ms)
	r.send(b, 10*ms)
	r.Close()
	assert.Equal(t, map[string]int{
		"step *": 1, "trainer: forward": 2, "backward": 2, "sample 1": 1, "GET /": 1, "plug-in": 1,
	}, r.operations(t))
}

func TestALibrarysRangeAloneIsNoScope(t *testing.T) {
	for _, detail := range []Detail{DetailTop, DetailAll} {
		r := newRig(t, Config{Unscoped: true, Detail: detail})
		b := &activity.Batch{}
		outer := r.push(b, 0, "NCCL: ncclGroupEnd", 0)
		r.push(b, outer, "cub::DeviceScan", ms)
		r.kernel(b, r.begin(b, activity.Scope{Parent: outer}), "k", 0, 2*ms, 3*ms)
		r.push(b, 0, "aten::mm, op_id = 1", 3*ms)
		r.send(b, 10*ms)
		r.Close()
		assert.Equal(t, []string{"gpu/k", "gpu/k", "gpu/k", "gpu/k"}, r.paths())
		assert.Equal(t, map[string]int{}, r.operations(t))
		assert.Len(t, r.trees, 1)
		assert.Equal(t, 4.0, r.because(semconv.MetricRecordsUnattributed, semconv.ReasonNoScope))
	}
}

func TestALibrarysRangesTakeLittleOfATraceAndStartNone(t *testing.T) {
	r := newRig(t, Config{})
	b := &activity.Batch{}
	request := r.scope(b, sampled(1, 1), "infer")
	for i := range int64(1000) {
		at := i * 5 * ms
		id := r.push(b, request, "CCCL: cub::DeviceRadixSort", at)
		for j := range int64(20) {
			r.kernel(b, id, fmt.Sprint("k", j), at, at+1000+j*1000, at+2000+j*1000)
		}
		end(b, at+ms, id)
		r.send(b, at+ms)
	}
	r.Close()
	ofLibrary := 0
	for _, tree := range r.trees {
		if tree.Host.SpanID() != sampled(1, 1).SpanID || tree.ID.IsValid() {
			ofLibrary += tree.Len()
		}
	}
	assert.NotZero(t, ofLibrary)
	assert.LessOrEqual(t, ofLibrary, 120)
	assert.Equal(t, 1, r.traceCount())
	assert.Equal(t, map[string]int{"infer": 21_000}, r.operations(t))
}

func TestATrainerMakesAboutOneTraceASecond(t *testing.T) {
	const seconds, stepsPerSecond = 20, 50
	for _, around := range []string{"nothing", "an epoch", "TRACEPARENT"} {
		r := newRig(t, Config{Unscoped: true, SpansPerSecond: 5000})
		b := &activity.Batch{}
		var outer uint64
		switch around {
		case "an epoch":
			outer = r.push(b, 0, "epoch 1", 0)
		case "TRACEPARENT":
			outer = r.scope(b, sampled(1, 1), "")
		}
		for i := range int64(seconds * stepsPerSecond) {
			at := i*1000*ms/stepsPerSecond + ms
			step := r.push(b, outer, fmt.Sprint("step ", i), at)
			forward := r.push(b, step, "forward", at+ms)
			sort := r.push(b, forward, "CCCL: cub::DeviceRadixSort", at+2*ms)
			reduce := r.push(b, outer, "NCCL: ncclAllReduce", at+3*ms)
			end(b, at+4*ms, reduce, sort, forward, step)
			b.Logs = append(b.Logs, activity.Log{Scope: outer, Time: t0 + at, Text: "mark"})
			r.send(b, at+5*ms)
		}
		r.Close()
		traces := r.traceCount()
		assert.GreaterOrEqual(t, traces, seconds/2, "within %s", around)
		assert.LessOrEqual(t, traces, seconds+2, "within %s", around)
		for _, spans := range r.spansByTrace() {
			assert.LessOrEqual(t, spans, 1000, "within %s", around)
		}
		got := r.operations(t)
		assert.Equal(t, seconds*stepsPerSecond, got["step *"], "within %s", around)
		assert.Equal(t, 2*seconds*stepsPerSecond, got["forward"], "within %s", around)
	}
}
