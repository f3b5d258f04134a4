package replay_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/export"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/perfetto"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/replay"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/publicdata"
)

// hostCalls gathers the calls and the copies of all processes.
type hostCalls struct {
	bridge.NopObserver
	scopes map[uint64]string
	lines  []string
	byName map[string]int
	copies map[activity.HostMemory]int
}

func (h *hostCalls) Batch(b *activity.Batch, _ bridge.Clock) {
	for _, s := range b.Scopes {
		h.scopes[s.ID] = s.Name
	}
	for _, c := range b.Calls {
		line := fmt.Sprintf("%v %s, %d µs, thread %d, in %q",
			c.Kind, c.Name, (c.End-c.Start)/1000, c.Thread, h.scopes[c.Scope])
		h.lines = append(h.lines, line)
		h.byName[c.Name]++
	}
	for _, r := range b.Records {
		if r.Kind == activity.Memcpy {
			h.copies[r.HostMemory]++
		}
	}
}

// importCalls also returns the path of an export for Perfetto.
func importCalls(t *testing.T, paths ...string) (*hostCalls, string) {
	t.Helper()
	got := &hostCalls{scopes: map[uint64]string{}, byName: map[string]int{}, copies: map[activity.HostMemory]int{}}
	var trace perfetto.Trace
	defer trace.Close()
	options := replay.Options{
		Bridge:    bridge.Config{Detail: bridge.DetailSummary},
		To:        export.Discard{},
		Warn:      func(err error) { t.Log(err) },
		Observers: []func() bridge.Observer{func() bridge.Observer { return got }, trace.NewObserver},
	}
	in, err := replay.Open(t.Context(), paths, nil, options)
	require.NoError(t, err)
	defer in.Close()
	_, err = in.Import(t.Context(), options)
	require.NoError(t, err)

	exported, err := os.Create(filepath.Join(t.TempDir(), "exported.json"))
	require.NoError(t, err)
	require.NoError(t, trace.Write(exported))
	require.NoError(t, exported.Close())
	return got, exported.Name()
}

func TestKinetosCallsAreImportedAndSurviveAnExport(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.json")
	require.NoError(t, os.WriteFile(path, []byte(`{"traceEvents":[
{"ph":"X","cat":"user_annotation","name":"step","pid":9,"tid":9,"ts":100,"dur":9000},
{"ph":"X","cat":"user_annotation","name":"enumerate(DataLoader)#_Iter.__next__","pid":9,"tid":9,"ts":110,"dur":800},
{"ph":"X","cat":"user_annotation","name":"_compile.compile_inner (dynamo_timed)","pid":9,"tid":9,"ts":1000,"dur":900},
{"ph":"X","cat":"python_function","name":"Python GC","pid":9,"tid":9,"ts":2000,"dur":700},
{"ph":"X","cat":"cuda_runtime","name":"cudaMalloc","pid":9,"tid":9,"ts":3000,"dur":300,"args":{"correlation":1}},
{"ph":"X","cat":"cuda_runtime","name":"cudaMemcpyAsync","pid":9,"tid":9,"ts":4000,"dur":500,"args":{"correlation":2}},
{"ph":"X","cat":"cuda_driver","name":"cuMemcpyHtoDAsync","pid":9,"tid":9,"ts":4010,"dur":400,"args":{"correlation":2}},
{"ph":"X","cat":"gpu_memcpy","name":"Memcpy HtoD (Pageable -> Device)","ts":4100,"dur":380,"args":{"correlation":2}},
{"ph":"X","cat":"overhead","name":"Lazy Function Loading","pid":-1,"tid":0,"ts":5010,"dur":200},
{"ph":"X","cat":"overhead","name":"Buffer Flush","pid":-1,"tid":0,"ts":5500,"dur":200},
{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":9,"tid":9,"ts":5000,"dur":250,"args":{"correlation":3}},
{"ph":"X","cat":"kernel","name":"k","ts":5260,"dur":2,"args":{"correlation":3}},
{"ph":"X","cat":"cuda_runtime","name":"cudaLaunchKernel","pid":9,"tid":9,"ts":6000,"dur":5,"args":{"correlation":4}},
{"ph":"X","cat":"cuda_runtime","name":"cudaEventQuery","pid":9,"tid":9,"ts":7000,"dur":500,"args":{"correlation":5}},
{"ph":"X","cat":"cuda_runtime","name":"cudaDeviceSynchronize","pid":9,"tid":9,"ts":9500,"dur":7,
  "args":{"correlation":6}}
]}`), 0o600))
	want := []string{
		`load_data DataLoader.__next__, 800 µs, thread 9, in "enumerate(DataLoader)#_Iter.__next__"`,
		`compile torch.compile, 900 µs, thread 9, in "_compile.compile_inner (dynamo_timed)"`,
		`collect Python GC, 700 µs, thread 9, in "step"`,
		`allocate cudaMalloc, 300 µs, thread 9, in "step"`,
		`copy cudaMemcpyAsync, 500 µs, thread 9, in "step"`,
		`launch cudaLaunchKernel, 250 µs, thread 9, in "step"`,
		`load Lazy Function Loading, 200 µs, thread 9, in "step"`,
		`wait cudaDeviceSynchronize, 7 µs, thread 9, in ""`,
	}
	got, exported := importCalls(t, path)
	assert.Equal(t, want, got.lines)
	assert.Equal(t, map[activity.HostMemory]int{activity.Pageable: 1}, got.copies)

	again, _ := importCalls(t, exported)
	assert.Equal(t, want, again.lines, "from the export")
	assert.Equal(t, got.copies, again.copies, "from the export")
}

func TestCallsOfPublicTraces(t *testing.T) {
	t.Run("Kineto", func(t *testing.T) {
		got, _ := importCalls(t, publicdata.Path(t, "nv_h100_kineto_bert.json.gz"))
		assert.Equal(t, map[string]int{"cudaDeviceSynchronize": 2, "cudaStreamSynchronize": 1}, got.byName)
		assert.Equal(t, map[activity.HostMemory]int{activity.Pinned: 1}, got.copies)
	})
	t.Run("rocprofv3", func(t *testing.T) {
		got, _ := importCalls(t,
			publicdata.Path(t, "amd_gfx1151_rocprofv3_kernel_trace.csv.gz"),
			publicdata.Path(t, "amd_gfx1151_rocprofv3_hip_api_trace.csv"))
		assert.Equal(t, map[string]int{"hipGraphLaunch": 3}, got.byName)
	})
}
