package cuptitrace

import (
	"encoding/binary"
	"math"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/dl"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/nvcounters"
)

// rawRecord returns a record of 80 bytes that begins with these words.
func rawRecord(words ...uint32) []byte {
	record := make([]byte, 80)
	for i, word := range words {
		binary.NativeEndian.PutUint32(record[4*i:], word)
	}
	return record
}

func TestCorrelationIDsKeepCountingPastTheirWrap(t *testing.T) {
	translator := NewTranslator()
	var got []uint64
	for _, id := range []uint32{math.MaxUint32 - 1, 2, math.MaxUint32, 0, 1 << 30, 3} {
		got = append(got, translator.Widen(id))
	}
	assert.Equal(t, []uint64{1<<32 - 2, 1<<32 + 2, 1<<32 - 1, 0, 1<<32 + 1<<30, 1<<32 + 3}, got)
}

func TestTheLeakOfWholeGraphsIsToldOnceItMatters(t *testing.T) {
	graph := rawRecord(cuptiabi.KindGraph)
	for version, want := range map[cuptiabi.Version][]int{
		cuptiabi.V12_2:     nil,
		cuptiabi.V12_4:     {2},
		cuptiabi.V12_9 + 1: {2},
		cuptiabi.V13_0:     nil,
	} {
		reader := newRingReader(nil)
		var toldAt []int
		for read := 1; read <= 4; read++ {
			var b activity.Batch
			for range leakyGraphs / 2 {
				reader.add(&b, graph, "", "")
				b.Reset()
			}
			if reader.finish(&b, version) != nil {
				toldAt = append(toldAt, read)
			}
		}
		assert.Equal(t, want, toldAt, "CUPTI %v", version)
	}
}

// launchCases says of API functions whether they put work on a device.
var launchCases = map[string]bool{
	"cuLaunchKernel":                      true,
	"cuLaunchKernelEx_ptsz":               true,
	"cuLaunchCooperativeKernel":           true,
	"cudaLaunchKernel_v7000":              true,
	"cuGraphLaunch":                       true,
	"cuMemcpyHtoD_v2":                     true,
	"cudaMemcpyBatchAsync_v12080":         true,
	"cuMemsetD8Async":                     true,
	"cuLaunchHostFunc":                    false,
	"cudaLaunchHostFunc_ptsz_v10000":      false,
	"cuGraphAddMemcpyNode":                false,
	"cudaGraphMemsetNodeSetParams_v10000": false,
	"cuMemAlloc_v2":                       false,
	"cuStreamSynchronize":                 false,
	"":                                    false,
}

// rulesInC compiles and loads the rules by which the C code chooses calls.
func rulesInC(t *testing.T) *dl.Library {
	if err := dl.Supported(); err != nil {
		t.Skip(err)
	}
	path := filepath.Join(t.TempDir(), "launches.so")
	compile := exec.Command("cc", "-x", "c", "-shared", "-fPIC", "-I../../capture", "-o", path, "-")
	compile.Stdin = strings.NewReader(`
		#include "cupti_launches.h"
		#include "stalls.h"
		int can_stall(const char *name) { return otelgpu_can_stall(name); }
		int is_launch(const char *name) { return otelgpu_is_launch(name); }
		int has_many(const char *name) { return otelgpu_has_many_records(name); }`)
	output, err := compile.CombinedOutput()
	require.NoError(t, err, "%s", output)
	library, err := dl.Open(path, false)
	require.NoError(t, err)
	return library
}

// The C code decides which calls CUPTI records, and the Go code which recorded calls are launches.
func TestGoAndCAgreeOnWhatALaunchIs(t *testing.T) {
	for name, want := range launchCases {
		assert.Equal(t, want, kindOfCall(name).launches, "in Go: %q", name)
	}

	library := rulesInC(t)
	for name, want := range launchCases {
		got := library.Func("is_launch").Call(uintptr(unsafe.Pointer(dl.CString(name))))
		assert.Equal(t, want, got != 0, "in C: %q", name)
		many := library.Func("has_many").Call(uintptr(unsafe.Pointer(dl.CString(name))))
		assert.Equal(t, kindOfCall(name).many, many != 0, "whether many records may follow %q", name)
	}
}

func TestGoAndCAllowAsManyCounters(t *testing.T) {
	assert.Equal(t, capture.MaxCounters, nvcounters.MaxCounters)
}
