package cuptitrace

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/dl"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuda"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/cuptitest"
)

// describeCalls gives a line for each call, with its kind, name, scope, length and error.
func describeCalls(calls []activity.Call) (lines []string) {
	for _, c := range calls {
		lines = append(lines, fmt.Sprintf("%v %s %d %d %s", c.Kind, c.Name, c.Scope, c.End-c.Start, c.Error))
	}
	return lines
}

func TestWaitsAndAllocationsAreRecordedWhileCaptureIsOn(t *testing.T) {
	cuptitest.InEachStrategy(t, func(t *testing.T, f cuptitest.Fake) {
		s := newSource(t, Options{})
		f.StartCUDA()
		f.Call("wait", 0)
		require.NoError(t, s.SetCapture(true))
		require.NoError(t, s.Push(7))
		f.Call("wait", 700)
		f.Call("allocate", 2)
		require.NoError(t, s.Pop())
		f.Call("allocate", 0)
		require.NoError(t, s.SetCapture(false))
		f.Call("allocate", 0)

		batch := cuptitest.ReadAll(t, s)
		assert.Equal(t, []string{
			"wait cuCtxSynchronize 7 5 CUDA_ERROR_ILLEGAL_ADDRESS",
			"allocate cudaMalloc 7 5 cudaErrorMemoryAllocation",
			"allocate cudaMalloc 0 5 ",
		}, describeCalls(batch.Calls))
		assert.Empty(t, batch.Launches)
	})
}

func TestALongLaunchIsALoadOnlyIfItsKernelIsNew(t *testing.T) {
	s, f := capturingSource(t)
	second := dl.CString("second")
	f.Launch(1)
	f.Call("set_call_length", 500_000)
	f.Launch(1)
	f.LaunchNamed(second, 1)
	f.LaunchNamed(second, 1)

	batch := cuptitest.ReadAll(t, s)
	require.Equal(t, []string{
		"launch cuLaunchKernel 0 500000 ",
		"load cuLaunchKernel 0 500000 ",
		"launch cuLaunchKernel 0 500000 ",
	}, describeCalls(batch.Calls))
	assert.Equal(t, batch.Records[2].Correlation, batch.Calls[1].Correlation)
}

func TestACopyCallHasItsBytesAndIsReportedOnce(t *testing.T) {
	const correlation = 9
	pageableToDevice := uint32(cuptiabi.CopyHtoD | cuptiabi.MemoryPageable<<8 | cuptiabi.MemoryDevice<<16)
	deviceToPinned := uint32(cuptiabi.CopyDtoH | cuptiabi.MemoryDevice<<8 | cuptiabi.MemoryPinned<<16)
	copyOf := func(kinds, id uint32) []byte {
		return rawRecord(cuptiabi.KindMemcpy, kinds, 4096, 0, 0, 0, 0, 0, 0, 0, 0, id)
	}
	callOf := func(kind, start, end, id uint32) []byte { return rawRecord(kind, 0, start, 0, end, 0, 0, 3, id) }

	reader := newRingReader(nil)
	var b activity.Batch
	reader.add(&b, copyOf(pageableToDevice, correlation), "", "")
	reader.add(&b, copyOf(pageableToDevice, correlation), "", "")
	reader.add(&b, callOf(cuptiabi.KindDriverAPI, 2000, 90_000, correlation), "cuMemcpyHtoDAsync_v2", "")
	reader.add(&b, callOf(cuptiabi.KindRuntimeAPI, 1000, 91_000, correlation), "cudaMemcpyAsync_v3020", "")
	reader.add(&b, copyOf(deviceToPinned, correlation+1), "", "")
	reader.add(&b, callOf(cuptiabi.KindRuntimeAPI, 95_000, 99_000, correlation+1), "cudaMemcpyAsync_v3020", "")

	assert.Equal(t, []activity.Call{{
		Kind: activity.CallCopy, Thread: 3, Name: "cudaMemcpyAsync", Start: 1000, End: 91_000,
		Correlation: correlation, Bytes: 8192,
	}}, b.Calls)
	assert.Equal(t, activity.Pageable, b.Records[0].HostMemory)
	assert.Equal(t, activity.Pinned, b.Records[2].HostMemory)
}

func TestLayoutOfTheCallsThatGoAndCChoose(t *testing.T) {
	library := rulesInC(t)
	cuptitest.EachRelease(t, func(t *testing.T, r cuptitest.Release) {
		ids := cuptitest.ReadFile(t, r.Include+"/cupti_driver_cbid.h") +
			cuptitest.ReadFile(t, r.Include+"/cupti_runtime_cbid.h")
		names := regexp.MustCompile(`_TRACE_CBID_(\w+)`).FindAllStringSubmatch(ids, -1)
		require.Greater(t, len(names), 1000)
		for _, name := range names {
			kind := kindOfCall(name[1])
			inC := library.Func("can_stall").Call(uintptr(unsafe.Pointer(dl.CString(name[1]))))
			assert.Equal(t, kind.function.Kind != 0 && !kind.launches, inC != 0, name[1])
		}
	})
}

func TestLayoutOfTheNamesOfErrors(t *testing.T) {
	cuptitest.EachRelease(t, func(t *testing.T, r cuptitest.Release) {
		for header, ofRuntime := range map[string]bool{"/cuda.h": false, "/driver_types.h": true} {
			text := cuptitest.ReadFile(t, r.Include+header)
			definition := regexp.MustCompile(`(?m)^\s*((?:CUDA_ERROR_|cudaError)\w+)\s*=\s*(\d+)`)
			results := definition.FindAllStringSubmatch(text, -1)
			require.NotEmpty(t, results)
			for _, result := range results {
				number, err := strconv.Atoi(result[2])
				require.NoError(t, err)
				got := cuda.ErrorName(uint32(number), ofRuntime)
				assert.Contains(t, []string{result[1], "CUDA error " + result[2]}, got)
			}
		}
	})
}
