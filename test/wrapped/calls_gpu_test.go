//go:build linux && gpu

package wrapped

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/recording"
)

// recordedCalls is what a recording says of a program's calls and copies.
type recordedCalls struct {
	calls  map[string][]activity.Call // by "scope: kind name"
	copied map[activity.HostMemory]uint64
}

// recordCalls runs a command in mode always, and logs its calls.
func recordCalls(t *testing.T, command ...string) recordedCalls {
	path := filepath.Join(t.TempDir(), "calls.otelgpu")
	startUntraced(t, slices.Concat([]string{otelgpu, "run", "--record", path, "--"}, command)...).finish()
	reader, err := recording.Open(path)
	require.NoError(t, err)
	defer reader.Close()
	var all activity.Batch
	for {
		var batch activity.Batch
		err := reader.Read(&batch)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		all.Scopes = append(all.Scopes, batch.Scopes...)
		all.Calls = append(all.Calls, batch.Calls...)
		all.Records = append(all.Records, batch.Records...)
	}

	got := recordedCalls{calls: map[string][]activity.Call{}, copied: map[activity.HostMemory]uint64{}}
	scopes := map[uint64]string{}
	for _, scope := range all.Scopes {
		scopes[scope.ID] = scope.Name
	}
	for _, call := range all.Calls {
		key := fmt.Sprintf("%s: %v %s", scopes[call.Scope], call.Kind, call.Name)
		got.calls[key] = append(got.calls[key], call)
	}
	for _, record := range all.Records {
		if record.Kind == activity.Memcpy {
			got.copied[record.HostMemory] += record.Bytes
		}
	}
	for _, key := range slices.Sorted(maps.Keys(got.calls)) {
		longest := slices.MaxFunc(got.calls[key], func(a, b activity.Call) int {
			return int(lengthOf(a) - lengthOf(b))
		})
		t.Logf("FIGURES: %s: %d calls, the longest %v with %d bytes %s",
			key, len(got.calls[key]), lengthOf(longest), longest.Bytes, longest.Error)
	}
	return got
}

func lengthOf(call activity.Call) time.Duration { return time.Duration(call.End - call.Start) }

// only returns the one call with a key.
func (r recordedCalls) only(t *testing.T, key string) activity.Call {
	t.Helper()
	if !assert.Len(t, r.calls[key], 1, key) {
		return activity.Call{}
	}
	return r.calls[key][0]
}

func TestEachKindOfCUDACallIsRecorded(t *testing.T) {
	t.Parallel()
	const bytes uint64 = 64 << 20
	program := filepath.Join(t.TempDir(), "calls")
	build(t, "nvcc", "-arch=native", "-o", program, filepath.Join(testdata, "calls.cu"), "-lcuda")
	got := recordCalls(t, program)

	assert.Greater(t, lengthOf(got.only(t, "wait: wait cudaStreamSynchronize")), 10*time.Millisecond)
	assert.Equal(t, bytes, got.only(t, "allocate: allocate cudaMalloc").Bytes)
	assert.Equal(t, "cudaErrorMemoryAllocation", got.only(t, "out of memory: allocate cudaMalloc").Error)
	for _, key := range []string{
		"first launch: load cudaLaunchKernel",
		"allocate: allocate cudaMallocHost",
		"driver: load cuModuleLoadData",
		"driver: wait cuStreamSynchronize",
		"graph: graph_build cudaGraphInstantiateWithFlags",
		"free: free cudaFree",
	} {
		assert.Empty(t, got.only(t, key).Error, key)
	}
	assert.NotEmpty(t, got.calls["full queue: launch cudaLaunchKernel"])
	assert.Empty(t, got.calls["full queue: load cudaLaunchKernel"])
	assert.Empty(t, got.calls["wait: wait cuStreamSynchronize"], "the driver's call inside the runtime's")

	assert.Equal(t, map[activity.HostMemory]uint64{activity.Pageable: bytes, activity.Pinned: bytes}, got.copied)
	copies := got.calls["copy: copy cudaMemcpyAsync"]
	require.NotEmpty(t, copies)
	assert.Equal(t, bytes, copies[0].Bytes)
}

func TestPyTorchsCallsAreRecorded(t *testing.T) {
	t.Parallel()
	got := recordCalls(t, pythonScript("calls.py", "cuda")...)
	for _, key := range []string{
		"collect: collect generation 2",
		"load data: load_data DataLoader.__next__",
		"load data: allocate cudaMalloc",
		"load data: copy cudaMemcpyAsync",
		"compile: compile torch.compile",
		"item: wait cudaStreamSynchronize",
	} {
		assert.NotEmpty(t, got.calls[key], key)
	}
	assert.Positive(t, got.copied[activity.Pageable])
}
