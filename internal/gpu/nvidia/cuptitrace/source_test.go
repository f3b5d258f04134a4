package cuptitrace

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/cuptitest"
)

func newSource(t *testing.T, options Options) *Source {
	s, err := NewSource(options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

// capturingSource returns a source that began before CUDA, with capture on.
func capturingSource(t *testing.T) (*Source, cuptitest.Fake) {
	f := cuptitest.Load(t)
	s := newSource(t, Options{})
	f.StartCUDA()
	require.NoError(t, s.SetCapture(true))
	return s, f
}

func TestEachThreadsKernelsGetItsScope(t *testing.T) {
	const threads, kernels = 16, 1500
	f := cuptitest.Load(t)
	f.Call("reset", math.MaxUint32-30_000)
	s := newSource(t, Options{})
	f.StartCUDA() // while capture is off
	require.NoError(t, s.SetCapture(true))
	var all sync.WaitGroup
	want := map[uint32][]uint64{0: {0}}
	for scope := 1; scope <= threads; scope++ {
		want[uint32(scope)] = slices.Repeat([]uint64{uint64(scope)}, kernels)
		all.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			assert.NoError(t, s.Push(uint64(scope)))
			for range kernels {
				f.Launch(scope)
			}
			assert.NoError(t, s.Pop())
		})
	}
	all.Wait()
	f.Launch(0)
	assert.Equal(t, want, cuptitest.ScopesByGrid(t, s))
}

// CUPTI may record a call of the runtime, such as cudaLaunchKernel, in place of the driver's call within it.
func TestLaunchesThroughTheRuntimeAreSwitchedWithCapture(t *testing.T) {
	for name, late := range map[string]bool{"early": false, "late": true} {
		t.Run(name, func(t *testing.T) {
			cuptitest.InEachStrategy(t, func(t *testing.T, f cuptitest.Fake) {
				if late {
					f.StartCUDA()
				}
				s := newSource(t, Options{})
				f.StartCUDA()
				for scope := uint64(1); scope <= 5; scope++ {
					require.NoError(t, s.SetCapture(scope%2 == 0))
					require.NoError(t, s.Push(scope))
					f.Call("launch_by_runtime", uintptr(unsafe.Pointer(cuptitest.KernelName)), 1)
					require.NoError(t, s.Pop())
				}
				var launched []uint64
				for _, launch := range cuptitest.ReadAll(t, s).Launches {
					launched = append(launched, launch.Scope)
				}
				assert.Equal(t, []uint64{2, 4}, launched)
			})
		})
	}
}

func TestWholeGraphsAreTracedOnlyFromBeforeCUDAStarts(t *testing.T) {
	f := cuptitest.Load(t)
	early := newSource(t, Options{WholeGraphs: true})
	require.NoError(t, early.SetCapture(true))
	require.NoError(t, early.SetCapture(false))
	assert.True(t, f.Enabled(cuptiabi.KindGraph), "an early source keeps tracing whole graphs")
	assert.NoError(t, early.GraphsWarning())
	require.NoError(t, early.Close())

	f.StartCUDA()
	late := newSource(t, Options{WholeGraphs: true})
	require.NoError(t, late.SetCapture(true))
	assert.False(t, f.Enabled(cuptiabi.KindGraph), "whole graphs in a late source crash CUPTI")
	assert.ErrorContains(t, late.GraphsWarning(), "CUDA started before otelgpu did")
}

func TestADriverWithoutTheProfilerCalls(t *testing.T) {
	cuptitest.Load(t)
	assert.ErrorIs(t, newSource(t, Options{}).SetProfiler(true), activity.ErrNotSupported)
}

func TestReadingAllocatesNothingPerRecord(t *testing.T) {
	s, f := capturingSource(t)
	for range 60_000 {
		f.Launch(1)
	}
	var b activity.Batch
	perRead := testing.AllocsPerRun(5, func() {
		b.Reset()
		require.NoError(t, s.Read(&b))
	})
	assert.LessOrEqual(t, perRead, 10.0)
	assert.Len(t, b.Records, recordsPerRead/2)
}

func TestAReadIsEmptyOnlyWhenTheRingIs(t *testing.T) {
	f := cuptitest.Load(t)
	s := newSource(t, Options{})
	require.NoError(t, s.SetCapture(true))
	for range 3 * recordsPerRead {
		f.Call("poll")
	}
	f.Launch(1)
	var b activity.Batch
	require.NoError(t, s.Flush())
	require.NoError(t, s.Read(&b))
	assert.Len(t, b.Records, 1)
}

func TestARingThatIsEmptiedStartsOverAndKeepsItsRoom(t *testing.T) {
	const size, perRound = 4 << 20, 500
	f := cuptitest.Load(t)
	s := newSource(t, Options{RingSize: size})
	require.NoError(t, s.SetCapture(true))
	var launched, seen atomic.Uint32 // Each kernel's grid is its number.
	launch := func(n int) {
		for range n {
			f.Launch(int(launched.Add(1)))
		}
		assert.NoError(t, s.buffers.Flush())
	}
	read := func() {
		for {
			var b activity.Batch
			require.NoError(t, s.Read(&b))
			for _, r := range b.Records {
				require.Equal(t, seen.Add(1), r.Grid[0])
			}
			if b.Len() == 0 {
				return
			}
		}
	}
	memory := s.buffers.Ring.Memory()
	for range 40 {
		launch(perRound)
		read()
	}
	assert.Zero(t, slices.Max(memory[size/4:]), "pages were touched that no backlog needed")

	// These take most of the ring, and begin with a rewind.
	launch(3 * perRound)
	read()
	launch(20 * perRound)
	read()
	require.NotZero(t, slices.Max(memory[size/2:]))
	require.Equal(t, launched.Load(), seen.Load(), "the kernels that came from a backlog")

	// The writer rewinds while the reader looks.
	last := seen.Load() + 40*perRound
	var writer sync.WaitGroup
	defer writer.Wait()
	defer seen.Store(last) // This frees the writer if the test fails.
	writer.Go(func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for launched.Load() < last {
			launch(perRound / 10)
			for seen.Load()+perRound < launched.Load() {
				runtime.Gosched()
			}
		}
	})
	deadline := time.Now().Add(time.Minute)
	for seen.Load() < last {
		read()
		require.True(t, time.Now().Before(deadline), "%d of %d kernels came", seen.Load(), last)
	}
}

func TestFlushingGetsTheRecordsThatADeadContextHoldsBack(t *testing.T) {
	const illegalAddress = 700
	s, f := capturingSource(t)
	f.Call("start_kernel_with_error", illegalAddress)
	var batch activity.Batch
	require.Eventually(t, func() bool {
		assert.NoError(t, s.Flush())
		assert.NoError(t, s.Read(&batch))
		return len(batch.Records) > 0
	}, time.Minute, 50*time.Millisecond)
	assert.Zero(t, batch.Records[0].End)
	want := activity.Failure{Kind: activity.DeviceFault, HasDevice: true, Error: "CUDA_ERROR_ILLEGAL_ADDRESS"}
	assert.Equal(t, []activity.Failure{want}, batch.Failures)
}
