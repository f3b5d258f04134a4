package bridge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	refused = "cudaErrorMemoryAllocation"
	faulted = "cudaErrorAssert"
)

// A failureRig is a rig that also keeps the diagnoses of failures.
type failureRig struct {
	*rig
	batch    activity.Batch
	failures *failureObserver
}

type failureObserver struct {
	NopObserver
	diagnoses []*Diagnosis
}

func (o *failureObserver) Diagnosed(d *Diagnosis) {
	if d.Failure != nil {
		o.diagnoses = append(o.diagnoses, d.Clone())
	}
}

func newFailureRig(t *testing.T) *failureRig {
	observer := &failureObserver{}
	return &failureRig{rig: newRig(t, Config{Observers: []Observer{observer}}), failures: observer}
}

// request begins a scope whose trace and span have a number.
func (r *failureRig) request(number uint64) uint64 {
	return r.scope(&r.batch, sampled(number, number), "infer")
}

// call adds a call of no length on the thread of the rig's launches. The time counts from t0.
func (r *failureRig) call(kind activity.CallKind, scope uint64, at int64, errorName string) *activity.Call {
	names := map[activity.CallKind]string{
		activity.CallAllocate: "cudaMalloc",
		activity.CallWait:     "cudaStreamSynchronize",
	}
	call := activity.Call{Kind: kind, Name: names[kind], Scope: scope, Thread: 7, Error: errorName}
	call.Start = t0 + at
	call.End = t0 + at
	r.batch.Calls = append(r.batch.Calls, call)
	return &r.batch.Calls[len(r.batch.Calls)-1]
}

// unfinished adds a kernel whose record has no times.
func (r *failureRig) unfinished(scope uint64, name string, launch int64) {
	record := r.kernel(&r.batch, scope, name, launch, 0, 0)
	record.Start = 0
	record.End = 0
}

// runFor sends a batch every 50 ms between two times, as a live source does.
func (r *failureRig) runFor(from, until int64) {
	for at := from; at <= until; at += 50 * ms {
		r.send(&r.batch, at)
	}
}

// failed returns the spans that have an error, by the number of their parent. No parent may have two.
func (r *failureRig) failed(t *testing.T) map[uint64]*Span {
	spans := map[uint64]*Span{}
	for _, tree := range r.trees {
		if tree.Summary.Error != "" {
			require.NotContains(t, spans, spanNumber(tree.Host))
			spans[spanNumber(tree.Host)] = &tree.Summary
		}
	}
	return spans
}

// errorTypes returns the error.type of each span that has failed.
func (r *failureRig) errorTypes(t *testing.T) map[uint64]string {
	types := map[uint64]string{}
	for number, span := range r.failed(t) {
		types[number] = text(span, semconv.ErrorType)
	}
	return types
}

// findings returns those of all the failures together.
func (r *failureRig) findings() []Finding {
	var digest Digest
	for _, d := range r.failures.diagnoses {
		digest.Add(d)
	}
	return digest.Findings()
}

// eventOf returns the attributes of a span's only event, as those of a span.
func eventOf(t *testing.T, span *Span) *Span {
	require.NotNil(t, span)
	require.Len(t, span.Events, 1)
	require.Equal(t, semconv.FailureEventName, span.Events[0].Name)
	return &Span{Attributes: span.Events[0].Attributes}
}

func TestAnAllocationThatFailsForGoodFailsItsSummary(t *testing.T) {
	r := newFailureRig(t)
	scope := r.request(1)
	r.kernel(&r.batch, scope, "k", 1*ms, 2*ms, 3*ms)
	r.call(activity.CallAllocate, scope, 4*ms, refused)
	r.batch.Failures = []activity.Failure{{
		Kind: activity.OutOfMemory, Scope: scope, Thread: 7, Time: t0 + 4*ms,
		Error: refused, Call: "cudaMalloc", Bytes: 20e9, Free: 3e9, Total: 80e9,
	}}
	end(&r.batch, 5*ms, scope)
	// The thread's next request says nothing of this one.
	next := r.request(2)
	r.call(activity.CallAllocate, next, 6*ms, "")
	r.kernel(&r.batch, next, "k", 7*ms, 8*ms, 9*ms)
	r.runFor(50*ms, 2*second)

	require.Equal(t, map[uint64]string{1: semconv.ErrorOutOfMemory}, r.errorTypes(t))
	span := r.failed(t)[1]
	assert.Equal(t, semconv.TypeSummary, text(span, semconv.SpanType))
	assert.Equal(t, semconv.FindingOutOfMemory, text(span, semconv.Finding))
	assert.Equal(t, "Out of memory: an allocation of 20 GB failed with cudaErrorMemoryAllocation in cudaMalloc "+
		"while 3.0 GB of 80 GB were free.", span.Error)
	event := eventOf(t, span)
	assert.EqualValues(t, 20e9, number(event, semconv.FailureRequested))
	assert.EqualValues(t, 3e9, number(event, semconv.FailureFree))

	r.Close()
	assert.Equal(t, 1.0, r.total(semconv.MetricFailures, semconv.ErrorType.String(semconv.ErrorOutOfMemory)))
	require.Len(t, r.failures.diagnoses, 1)
	assert.Equal(t, sampled(1, 1).TraceID, r.failures.diagnoses[0].Trace)
	assert.NotZero(t, r.failures.diagnoses[0].Request)
}

func TestAFailureIsReportedWithNoLaunchAndWhenTheProcessDies(t *testing.T) {
	r := newFailureRig(t)
	r.call(activity.CallAllocate, r.request(1), ms, refused)
	r.send(&r.batch, 50*ms)
	r.Close()
	require.Equal(t, map[uint64]string{1: semconv.ErrorOutOfMemory}, r.errorTypes(t))
	span := r.failed(t)[1]
	assert.Equal(t, semconv.TypeFailure, text(span, semconv.SpanType))
	assert.False(t, has(eventOf(t, span), semconv.FailureFree), "free memory that is not known")
}

func TestARetryIsNoFailureUnlessTheAllocatorHasGivenUp(t *testing.T) {
	const at = 2 * second
	for name, goOn := range map[string]func(r *failureRig, scope uint64){
		"allocation": func(r *failureRig, scope uint64) { r.call(activity.CallAllocate, scope, at, "") },
		"launch":     func(r *failureRig, scope uint64) { r.kernel(&r.batch, scope, "k", at, at, at+ms) },
		"run":        func(r *failureRig, scope uint64) { run(&r.batch, scope, at, at+ms, kernels("k", 1)) },
	} {
		for _, final := range []bool{false, true} {
			r := newFailureRig(t)
			scope := r.request(1)
			r.call(activity.CallAllocate, scope, ms, refused)
			r.call(activity.CallAllocate, scope, 2*ms, refused)
			want := map[uint64]string{}
			if final {
				r.batch.Failures = []activity.Failure{
					{Kind: activity.OutOfMemory, Scope: scope, Thread: 8, Time: t0 + 3*ms, Final: true},
				}
				want[1] = semconv.ErrorOutOfMemory
			}
			r.runFor(50*ms, at)
			goOn(r, scope)
			r.runFor(at+50*ms, 7*second)
			r.Close()
			assert.Equal(t, want, r.errorTypes(t), "a retry by a %s", name)
		}
	}
}

func TestAnotherThreadsWorkForgivesNoAllocation(t *testing.T) {
	r := newFailureRig(t)
	scope := r.request(1)
	r.call(activity.CallAllocate, scope, ms, refused).Thread = 8
	r.kernel(&r.batch, scope, "k", 2*ms, 3*ms, 4*ms)
	r.runFor(50*ms, 6*second)
	assert.Equal(t, map[uint64]string{1: semconv.ErrorOutOfMemory}, r.errorTypes(t))
}

func TestAFaultFailsItsRequestAndThenTheLaterOnes(t *testing.T) {
	r := newFailureRig(t)
	// The first request's kernel had ended, though its times died with the context.
	done := r.request(1)
	r.unfinished(done, "done", ms)
	r.call(activity.CallWait, done, 2*ms, "")
	cause := r.request(2)
	r.unfinished(cause, "gather", 3*ms)
	r.unfinished(cause, "softmax", 4*ms)
	r.call(activity.CallWait, cause, 5*ms, faulted)
	r.call(activity.CallAllocate, cause, 6*ms, faulted)
	r.call(activity.CallAllocate, r.request(3), 7*ms, faulted)
	r.runFor(50*ms, 2*second)
	late := r.request(4)
	r.call(activity.CallAllocate, late, 2*second, faulted)
	r.call(activity.CallWait, late, 2*second, faulted)
	r.runFor(2*second, 2*second)

	require.Equal(t, map[uint64]string{
		2: semconv.ErrorDeviceFault,
		3: semconv.ErrorContextLost,
		4: semconv.ErrorContextLost,
	}, r.errorTypes(t))
	failed := r.failed(t)
	assert.Equal(t, "A kernel faulted: cudaErrorAssert, with gather and softmax in flight.", failed[2].Error)
	assert.Equal(t, "gather, softmax", text(eventOf(t, failed[2]), semconv.FailureKernels))
	assert.Contains(t, failed[4].Error, "already dead")
	require.Len(t, failed[4].Links, 1)
	assert.EqualValues(t, 2, spanNumber(failed[4].Links[0].SpanContext))

	findings := r.findings()
	require.Len(t, findings, 1)
	assert.Equal(t, "A kernel faulted: cudaErrorAssert, with gather and softmax in flight; "+
		"2 other requests then failed on the dead context.", findings[0].Message())
	require.Len(t, findings[0].Traces, 1)
	assert.Equal(t, sampled(2, 2).TraceID, findings[0].Traces[0].Trace)
}

func TestTheRequestThatGetsTheErrorFirstNeedNotHaveCausedIt(t *testing.T) {
	r := newFailureRig(t)
	cause := r.request(1)
	run(&r.batch, cause, ms, ms, kernels("fatal", 1)).Untimed = true
	end(&r.batch, 2*ms, cause)
	r.call(activity.CallWait, r.request(2), 20*ms, faulted)
	r.runFor(50*ms, 2*second)
	assert.Equal(t, map[uint64]string{1: semconv.ErrorDeviceFault, 2: semconv.ErrorContextLost}, r.errorTypes(t))
	assert.Equal(t, semconv.TypeSummary, text(r.failed(t)[1], semconv.SpanType))
}

func TestAFaultWithSeveralRequestsInFlightBlamesNoneAlone(t *testing.T) {
	r := newFailureRig(t)
	r.unfinished(r.request(1), "a", ms)
	r.unfinished(r.request(2), "b", 2*ms)
	r.batch.Failures = []activity.Failure{{Kind: activity.DeviceFault, Error: faulted}}
	r.runFor(50*ms, 2*second)
	require.Equal(t, map[uint64]string{1: semconv.ErrorDeviceFault, 2: semconv.ErrorDeviceFault}, r.errorTypes(t))
	assert.Contains(t, r.failed(t)[1].Error, "any of 2 requests may have caused it")
}

func TestALaunchWithoutARecordIsBlamedOnlyIfNoneHasOne(t *testing.T) {
	for _, hasRecord := range []bool{false, true} {
		r := newFailureRig(t)
		r.kernel(&r.batch, r.request(1), "captured or lost", ms, 0, 0)
		r.batch.Records = nil
		witness := r.request(2)
		want := map[uint64]string{1: semconv.ErrorDeviceFault, 2: semconv.ErrorContextLost}
		if hasRecord {
			r.unfinished(witness, "fatal", 2*ms)
			want = map[uint64]string{2: semconv.ErrorDeviceFault}
		}
		r.call(activity.CallWait, witness, 3*ms, faulted)
		r.send(&r.batch, 50*ms)
		r.Close()
		assert.Equal(t, want, r.errorTypes(t))
	}
}

// A process that aborts takes its last records with it, which leaves only the launches of a capture without any.
func TestTheCaptureOfAGraphIsNotBlamedOnceLaterWorkHasRun(t *testing.T) {
	r := newFailureRig(t)
	setUp := r.request(1)
	r.kernel(&r.batch, setUp, "captured", ms, 0, 0)
	r.batch.Records = nil
	r.kernel(&r.batch, setUp, "ran", 2*ms, 2*ms, 3*ms)
	r.call(activity.CallWait, r.request(2), 20*ms, faulted)
	r.send(&r.batch, 50*ms)
	r.Close()
	assert.Equal(t, map[uint64]string{2: semconv.ErrorDeviceFault}, r.errorTypes(t))
}

func TestAFaultOfANewContextIsANewFault(t *testing.T) {
	r := newFailureRig(t)
	r.call(activity.CallWait, r.request(1), ms, faulted)
	r.kernel(&r.batch, r.request(2), "k", 2*ms, 3*ms, 4*ms)
	r.call(activity.CallWait, r.request(3), 5*ms, faulted)
	r.runFor(50*ms, 2*second)
	assert.Equal(t, map[uint64]string{1: semconv.ErrorDeviceFault, 3: semconv.ErrorDeviceFault}, r.errorTypes(t))
}

func TestTheMembersOfABatchFailWithIt(t *testing.T) {
	r := newFailureRig(t)
	unsampled := sampled(3, 3)
	unsampled.Sampled = false
	members := []activity.Member{{Span: sampled(1, 1)}, {Span: sampled(2, 2)}, {Span: unsampled}}
	step := r.begin(&r.batch, activity.Scope{Kind: activity.ScopeBatch, Name: "step", Members: members})
	r.call(activity.CallAllocate, step, ms, refused)
	r.send(&r.batch, 50*ms)
	r.Close()
	types := r.errorTypes(t)
	assert.Len(t, types, 3, "the batch and its sampled members")
	assert.Equal(t, semconv.ErrorOutOfMemory, types[1])
	assert.Equal(t, semconv.ErrorOutOfMemory, types[2])
	assert.Equal(t, 3.0, r.total(semconv.MetricFailures))
	assert.Contains(t, r.findings()[0].Message(), "Out of memory 3 times")
}

func TestOtherErrorsFailNoRequest(t *testing.T) {
	r := newFailureRig(t)
	r.call(activity.CallAllocate, r.request(1), ms, "cudaErrorInvalidValue")
	r.batch.Failures = []activity.Failure{{Kind: 99}}
	r.send(&r.batch, 50*ms)
	r.Close()
	assert.Empty(t, r.failures.diagnoses)
}

func TestARefusalOfUnknownSizeOnAnEmptyDeviceWasALargeOne(t *testing.T) {
	r := newFailureRig(t)
	r.batch.Failures = []activity.Failure{
		{Kind: activity.OutOfMemory, Scope: r.request(1), Thread: 7, Error: refused, Free: 79e9, Total: 80e9},
	}
	r.send(&r.batch, 50*ms)
	r.Close()
	assert.Contains(t, r.failed(t)[1].Error, "79 GB of 80 GB were free, so it was probably a very large one.")
}
