//go:build linux && !gpu

package wrapped

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// These are results of the driver.
const (
	outOfMemory    = 2
	illegalAddress = 700
)

func TestLightReportsAnAllocationThatFailsForGood(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "run.otelgpu")
	p := lightSetup{flags: []string{"--record", file}}.startCUDA(t)
	p.do("allocate 12000")
	refuse := func() { assert.Equal(t, outOfMemory, p.number("allocate 5000")) }
	p.do("request 1", "launch 3 k 1")
	refuse()
	p.do("leave", "request 2")
	refuse()
	p.do("allocate 1", "leave", "request 3", "launch 3 k 1")
	refuse()
	p.do("launch 3 k 1", "leave", "sync 3")
	p.awaitWork(levelLight, "3/k", 2)
	p.do("request 4")
	refuse()
	fmt.Fprintln(p.in, "_exit", ownCode)
	p.wait()

	failed := p.c.failures()
	want := map[string]any{"1": semconv.ErrorOutOfMemory, "4": semconv.ErrorOutOfMemory}
	require.Equal(t, want, failed.types())
	event := failed.event("4")
	assert.Equal(t, int64(5000<<20), event.Int(semconv.FailureRequested))
	assert.Equal(t, int64(16<<30-12001<<20-1), event.Int(semconv.FailureFree))
	assert.Equal(t, "cuMemAlloc", event[semconv.FailureCall])
	assert.Equal(t, "GPU-fa000000-0000-0000-0000-000000000000", failed["4"].Attributes[semconv.HWID])

	replayed := newCollector(t)
	replayed.start(otelgpu, "replay", file).succeed()
	assert.Len(t, replayed.failures(), len(want), "the failures of the recording")
	explained := replayed.start(otelgpu, "explain", "--trace", failed["4"].TraceID, file).succeed()
	assert.Contains(t, explained, "Out of memory: an allocation of 5.2 GB")
}

func TestLightTellsAFaultFromTheRequestsAfterIt(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("request 1", "launch 3 fine 1; sync 3; leave; request 2; launch 3 plug -1; launch 3 fatal -2; release")
	assert.Equal(t, launchFailed, p.number("sync 3"))
	p.do("leave", "request 3")
	assert.Equal(t, launchFailed, p.number("launch 4 refused 1"))
	p.do("leave", "request 4")
	assert.Equal(t, launchFailed, p.number("stream 5"), "a call that is only passed on")
	fmt.Fprintln(p.in, "_exit", ownCode)
	p.wait()

	failed := p.c.failures()
	require.Equal(t, map[string]any{
		"2": semconv.ErrorDeviceFault,
		"3": semconv.ErrorContextLost,
		"4": semconv.ErrorContextLost,
	}, failed.types())
	assert.Equal(t, "A kernel faulted: CUDA_ERROR_LAUNCH_FAILED, with plug and fatal in flight.", failed["2"].Error)
	assert.Equal(t, semconv.TypeSummary, failed["2"].Attributes[semconv.SpanType])
	assert.Equal(t, failed["2"].TraceID, failed["3"].LinkedTrace)
	assert.Equal(t, 3, p.total(semconv.MetricFailures))
	assert.Equal(t, 1, p.messages("1. "+semconv.FindingDeviceFault), "the report leads with the failure")
}

func TestLightReportsAFaultThatTheProgramNeverAsksAbout(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("request 1", "launch 3 fatal -2", "leave")
	require.Eventually(t, func() bool { return len(p.c.failures()) > 0 }, waitLimit, pollEvery)
	p.finish()
	assert.Equal(t, map[string]any{"1": semconv.ErrorDeviceFault}, p.c.failures().types())
}

func TestFullCaptureReportsAnAllocationThatFailsForGood(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	refuse := fmt.Sprint("cupti_allocate ", outOfMemory)
	c.run().do("init", "request 1 1", refuse, "leave", "request 2 1", refuse, "launch 1 1", "leave").succeed()
	failed := c.failures()
	require.Equal(t, map[string]any{"1": semconv.ErrorOutOfMemory}, failed.types())
	assert.Equal(t, "Out of memory: an allocation failed with cudaErrorMemoryAllocation in cudaMalloc.", failed["1"].Error)
}

// The process lives on, so only a forced flush gets the records that CUPTI holds behind the kernel.
func TestFullCaptureTellsAFaultFromTheRequestsAfterIt(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	wait := fmt.Sprint("cupti_wait ", illegalAddress)
	j := c.run().do("init", "request 1 1", "launch 1 1", "leave",
		"request 2 1", fmt.Sprint("cupti_start_kernel_with_error ", illegalAddress), wait, "leave",
		"request 3 1", wait, "leave")
	require.Eventually(t, func() bool { return len(c.failures()) == 2 }, waitLimit, pollEvery)
	assert.Zero(t, j.number("cupti_unsafe_flushes"))
	j.succeed()
	failed := c.failures()
	require.Equal(t, map[string]any{"2": semconv.ErrorDeviceFault, "3": semconv.ErrorContextLost}, failed.types())
	assert.Equal(t, "fatal", failed.event("2")[semconv.FailureKernels])
	assert.Equal(t, "CUDA_ERROR_ILLEGAL_ADDRESS", failed.event("2")[semconv.FailureError])
}

func TestALongKernelIsNoFault(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	j := c.run().do("init", "request 1 1", "cupti_start_kernel_with_error 0")
	require.Eventually(t, func() bool { return j.number("cupti_context_queries") > 1 }, waitLimit, pollEvery)
	assert.Zero(t, j.number("cupti_forced"))
	j.succeed()
	assert.Empty(t, c.failures())
}
