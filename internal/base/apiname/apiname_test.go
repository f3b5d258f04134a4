package apiname

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

func TestANameTellsTheKind(t *testing.T) {
	for kind, names := range map[activity.CallKind][]string{
		activity.CallWait:       {"cudaStreamSynchronize_ptsz_v7000", "cuCtxSynchronize_v2", "hipEventSynchronize"},
		activity.CallCopy:       {"cudaMemcpyAsync_v3020", "cuMemcpyHtoD_v2", "hipMemcpyWithStream"},
		activity.CallAllocate:   {"cudaMalloc_v3020", "cuMemCreate", "hipHostMalloc", "cuMemAllocAsync"},
		activity.CallFree:       {"cudaFree", "cuMemFreeHost", "cuMemUnmap", "hipHostFree"},
		activity.CallLoad:       {"cuModuleLoadDataEx", "cuLibraryLoadData", "cuLinkComplete", "hipModuleLoad"},
		activity.CallGraphBuild: {"cudaGraphInstantiateWithFlags_v11040", "hipStreamEndCapture"},
		activity.CallLaunch:     {"cudaLaunchKernel", "cuGraphLaunch", "hipExtModuleLaunchKernel", "cuMemsetD8Async"},
		0: {
			"", "cudaEventQuery", "cudaStreamWaitEvent", "cudaFreeAsync", "cuGraphAddMemAllocNode",
			"cudaLaunchHostFunc",
			"cuKernelGetFunction", "cuMemGetAllocationGranularity", "__cudaRegisterFunction", "cublasFree", "Malloc",
		},
	} {
		for _, name := range names {
			assert.Equal(t, kind, Describe(name).Kind, name)
		}
	}
	assert.Equal(t, "cudaStreamSynchronize", Describe("cudaStreamSynchronize_ptsz_v7000").Name)
}

func TestShortCallsMatterOnlyIfTheyBlockOrAllocateOrFail(t *testing.T) {
	for name, want := range map[string]bool{
		"cudaStreamSynchronize": true,
		"cudaMemcpy":            true,
		"cudaMallocAsync":       true,
		"cudaMemcpyAsync":       false,
		"cudaLaunchKernel":      false,
		"cudaFree":              false,
	} {
		function := Describe(name)
		assert.Equal(t, want, function.Matters(0, 5000, false), name)
		assert.True(t, function.Matters(0, 5000, true), "%s that failed", name)
		assert.True(t, function.Matters(0, 500_000, false), "%s that was long", name)
		assert.False(t, function.Matters(5000, 0, true), "%s that ended before it began", name)
	}
}
