package rocprofiler

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/osthread"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/dl"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/goroutine"
	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/rocmtest"
)

func TestAKernelComesWithItsLaunchAndItsDevice(t *testing.T) {
	s, fake := capturing(t, SourceOptions{})
	require.NoError(t, s.Push(41))
	before := activity.Now()
	fake.Launch("_Z4workv", 3)
	after := activity.Now()
	require.NoError(t, s.Pop())

	b := drain(t, s)
	assert.Equal(t, []activity.Device{
		{Index: 0, ID: "GPU-fa4e0000000000a0", Vendor: "AMD", Model: "Fake Instinct"},
		{Index: 1, ID: "GPU-0001:11:00.0", Vendor: "AMD", Model: "Fake Instinct"},
	}, b.Devices)
	require.Len(t, b.Records, 1)
	require.Len(t, b.Launches, 1)
	r := b.Records[0]
	l := b.Launches[0]
	assert.Equal(t, activity.Record{
		Kind:         activity.Kernel,
		Stream:       7,
		Correlation:  l.Correlation,
		Start:        r.Start,
		End:          r.Start + 1000,
		Name:         "_Z4workv",
		Grid:         [3]uint32{3, 1, 1},
		Block:        [3]uint32{64, 1, 1},
		Registers:    32,
		SharedMemory: 512,
	}, r)
	assert.Equal(t, activity.Launch{
		Correlation: r.Correlation,
		Scope:       41,
		Time:        l.Time,
		Thread:      uint32(osthread.ID()),
	}, l)
	assert.LessOrEqual(t, l.Time, r.Start)
	assertBetween(t, l.Time, before, after)
	assertBetween(t, r.Start, before, after)
}

// scopes returns the scope of each record's launch, by the record's grid, as the bridge
// would: it goes by the first launch with an id, and that is for one record unless it says so.
func scopes(t *testing.T, b *activity.Batch) map[uint32][]uint64 {
	t.Helper()
	launches := map[uint64]activity.Launch{}
	used := map[uint64]bool{}
	found := map[uint32][]uint64{}
	for _, l := range slices.Backward(b.Launches) {
		launches[l.Correlation] = l
	}
	for _, r := range b.Records {
		l, known := launches[r.Correlation]
		require.True(t, known && (l.Many || !used[r.Correlation]), "no launch accounts for %+v", r)
		used[r.Correlation] = true
		found[r.Grid[0]] = append(found[r.Grid[0]], l.Scope)
	}
	return found
}

func TestAllWorkHasALaunchAndOnlyCallsThatMatterAreRecorded(t *testing.T) {
	s, fake := capturing(t, SourceOptions{})
	require.NoError(t, s.Push(5))
	fake.Queue("hipGraphLaunch", "node", 1, 3, 0)
	fake.Queue("hipMemsetAsync", "__amd_rocclr_fillBufferAligned", 2, 2, 0)
	fake.Queue("hipLaunchKernel", "with_a_helper", 3, 3, 0)
	fake.Queue("", "of_openmp", 4, 1, 0)
	fake.Queue("hipMalloc", "__amd_rocclr_initHeap", 5, 1, 0)
	fake.Queue("hipLaunchKernel_spt", "plain", 6, 1, 0)
	fake.Queue("hipExtModuleLaunchKernel", "plain", 6, 1, 0)
	fake.Sync()
	b := drain(t, s)
	want := map[uint32][]uint64{1: {5, 5, 5}, 2: {5, 5}, 3: {5, 5, 5}, 4: {5}, 5: {5}, 6: {5, 5}}
	assert.Equal(t, want, scopes(t, b))
	assert.Len(t, b.Launches, 8)

	others := []string{"hipGetDevice", "hipGraphAddMemcpyNode", "hipLaunchHostFunc"}
	for _, call := range others {
		fake.Queue(call, "none", 0, 0, 0)
	}
	assert.Equal(t, 0, drain(t, s).Len())

	fake.Queue("hipStreamSynchronize", "none", 0, 0, 0)
	fake.Queue("hipMalloc", "none", 0, 0, 0)
	b = drain(t, s)
	assert.Empty(t, b.Launches)
	require.Len(t, b.Calls, 2)
	for i, kind := range []activity.CallKind{activity.CallWait, activity.CallAllocate} {
		assert.Equal(t, kind, b.Calls[i].Kind, b.Calls[i].Name)
		assert.EqualValues(t, 5, b.Calls[i].Scope, b.Calls[i].Name)
	}
	require.NoError(t, s.Pop())
}

func TestGoroutinesThatShareThreadsKeepTheirScopes(t *testing.T) {
	s, fake := capturing(t, SourceOptions{})
	want := map[uint32][]uint64{}
	var all sync.WaitGroup
	for scope := range uint64(50) { // the first has none
		want[uint32(scope+1)] = slices.Repeat([]uint64{scope}, 50)
		all.Go(func() {
			if scope > 0 {
				defer goroutine.Enter(scope).Leave()
			}
			for range 50 {
				fake.Queue("hipLaunchKernel", "k", int(scope+1), 1, 0)
				runtime.Gosched()
			}
		})
	}
	all.Wait()
	fake.Sync()
	assert.Equal(t, want, scopes(t, drain(t, s)))
}

func TestEachThreadHasItsOwnScopes(t *testing.T) {
	s, fake := capturing(t, SourceOptions{})
	require.NoError(t, s.Push(99)) // the SDK's own stacks would hand this to the threads with none
	want := map[uint32][]uint64{}
	var threads sync.WaitGroup
	for n := range uint64(8) {
		want[uint32(n+1)] = slices.Repeat([]uint64{n}, 500)
		threads.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			if n > 0 && s.lib.PushExternalID(n) == nil {
				defer s.lib.PopExternalID()
			}
			for range 500 {
				fake.Queue("hipLaunchKernel", "k", int(n+1), 1, 0)
			}
		})
	}
	threads.Wait()
	fake.Sync()
	assert.Equal(t, want, scopes(t, drain(t, s)))
	require.NoError(t, s.Pop())
}

func TestPastTheDeepestScopeWorkHasNone(t *testing.T) {
	s, fake := capturing(t, SourceOptions{})
	for id := range uint64(256) {
		require.NoError(t, s.Push(id+1))
	}
	assert.Equal(t, errTooDeep, s.Push(257))
	fake.Launch("k", 1)
	require.NoError(t, s.Pop())
	fake.Launch("k", 2)
	for range 256 {
		require.NoError(t, s.Pop())
	}
	assert.Equal(t, errUnbalanced, s.lib.PopExternalID())
	assert.Equal(t, map[uint32][]uint64{1: {0}, 2: {256}}, scopes(t, drain(t, s)))
}

func TestCopiesAndMemory(t *testing.T) {
	s, fake := capturing(t, SourceOptions{Memory: true})
	const host = rocmtest.Host
	for i, ends := range [][2]int{{host, 1}, {1, host}, {1, 1}, {2, 0}, {host, host}} {
		fake.Copy(ends[0], ends[1], 100+i)
	}
	fake.Sync()
	require.NoError(t, s.SetCapture(false))
	fake.Memory(1, 0x1000, 64)
	fake.Memory(host, 0x2000, 32)
	fake.Memory(1, 0, 1<<40) // it failed
	for _, address := range []int{0x2000, 0x1000, 0x3000} {
		fake.Memory(0, address, 0)
	}
	b := drain(t, s)
	var got []string
	for _, r := range b.Records {
		got = append(got, fmt.Sprint(r.Kind, " ", r.Direction, " ", r.Device, r.Bytes, r.End-r.Start))
	}
	for _, a := range b.Allocations {
		got = append(got, fmt.Sprint(a.Device, a.Address, a.Bytes, a.Freed, a.Time > 0))
	}
	assert.Equal(t, []string{
		"memcpy HtoD 1 100 1000",
		"memcpy DtoH 1 101 1000",
		"memcpy DtoD 1 102 1000",
		"memcpy PtoP 2 103 1000",
		"memcpy HtoH 0 104 1000",
		"1 4096 64 false true",
		"1 4096 64 true true",
	}, got)
	assert.Len(t, b.Devices, 3, "devices, with the hidden one once it is used")
	assert.Len(t, scopes(t, b)[0], 5, "copies with a launch")
}

func TestROCTxRangesAreScopes(t *testing.T) {
	s, fake := capturing(t, SourceOptions{Ranges: true})
	fake.ROCTx("roctxNameOsThread", "worker")
	fake.ROCTx("roctxRangePop", "") // of nothing
	require.NoError(t, s.Push(7))
	fake.ROCTx("roctxRangePushA", "outer")
	started := fake.ROCTx("roctxRangeStartA", "")
	fake.ROCTx("roctxRangePushA", "inner")
	fake.ROCTx("roctxMarkA", "here")
	fake.Launch("k", 1)
	fake.ROCTx("roctxRangePop", "")
	fake.Call("fake_roctx", uintptr(unsafe.Pointer(dl.CString("roctxRangeStop"))), uintptr(started))
	fake.Launch("k", 2)
	require.NoError(t, s.Pop()) // with outer open
	fake.Launch("k", 3)

	b := drain(t, s)
	names := map[uint64]string{7: "pushed"}
	var got []string
	for _, r := range b.Scopes {
		got = append(got, r.Name+" in "+names[r.Parent])
		names[r.ID] = r.Name
		assert.Equal(t, activity.ScopeRange, r.Kind)
	}
	for _, end := range b.ScopeEnds {
		got = append(got, "end of "+names[end.ID])
	}
	for _, log := range b.Logs {
		got = append(got, log.Text+" in "+names[log.Scope])
	}
	assert.Equal(t, []string{
		"outer in pushed", "range in outer", "inner in outer",
		"end of inner", "end of range", "end of outer",
		"here in inner",
	}, got)
	assert.Equal(t, []activity.Thread{{ID: uint32(osthread.ID()), Name: "worker"}}, b.Threads)
	assert.Equal(t, map[uint32][]uint64{1: {b.Scopes[2].ID}, 2: {b.Scopes[0].ID}, 3: {0}}, scopes(t, b))
}

func TestRangesLeaveNothingOnTheirThread(t *testing.T) {
	first, fake := capturing(t, SourceOptions{Ranges: true})
	depth := fake.ROCTx("roctxRangePushA", "outlasts its source")
	require.NoError(t, first.Close())
	assert.Equal(t, depth+1, fake.ROCTx("roctxRangePushA", ""), "ROCTx's own result is passed on")
	assert.Equal(t, depth+1, fake.ROCTx("roctxRangePop", ""))
	fake.ROCTx("roctxRangePop", "")

	s, _ := capturing(t, SourceOptions{Ranges: true})
	fake.Launch("k", 1)
	require.NoError(t, s.Push(7))
	for range 300 {
		fake.ROCTx("roctxRangePushA", "never popped")
	}
	require.NoError(t, s.Pop())
	fake.Launch("k", 2)
	require.NoError(t, s.Push(8))
	fake.Launch("k", 3)
	require.NoError(t, s.Pop())
	b := drain(t, s)
	assert.Equal(t, map[uint32][]uint64{1: {0}, 2: {0}, 3: {8}}, scopes(t, b))
	assert.Len(t, b.Scopes, 255)
	assert.Len(t, b.ScopeEnds, 255)
}

func TestWorkIsReportedIfItWasLaunchedWithCaptureOn(t *testing.T) {
	s, fake := capturing(t, SourceOptions{})
	fake.ROCTx("roctxRangePushA", "not asked for")
	fake.Memory(0, 0x1000, 64)
	fake.Call("fake_hold", 1)
	fake.Queue("hipLaunchKernel", "unloaded", 1, 1, 0)
	require.NoError(t, s.SetCapture(false))
	require.NoError(t, s.SetCapture(false))
	fake.Queue("hipLaunchKernel", "off", 2, 1, 0)
	fake.Call("fake_unload")
	fake.Call("fake_hold", 0)
	fake.Sync()
	b := drain(t, s)
	assert.Equal(t, map[uint32][]uint64{1: {0}}, scopes(t, b))
	assert.Equal(t, "unloaded", b.Records[0].Name)
	assert.Equal(t, 0, len(b.Scopes)+len(b.Allocations), "ranges and allocations")
}

func TestLossesAreCounted(t *testing.T) {
	s, fake := capturing(t, SourceOptions{RingSize: 64 << 10})
	fake.Call("fake_drop", 3)
	fake.Queue("hipGraphLaunch", "k", 1, 2000, 0)
	fake.Sync()
	b := drain(t, s)
	assert.Equal(t, []activity.Count{
		{Reason: "ring_full", N: uint64(2000 - len(b.Records))},
		{Reason: "vendor", N: 3},
	}, b.Lost)

	fake.Queue("hipLaunchKernel", "on no GPU", 1, 1, 7)
	fake.Sync()
	assert.Equal(t, []activity.Count{{Reason: "invalid", N: 1}}, drain(t, s).Lost)
}

func TestASecondSourceGetsNothingOfTheFirst(t *testing.T) {
	first, fake := capturing(t, SourceOptions{Memory: true, Ranges: true})
	_, err := NewSource(SourceOptions{})
	assert.ErrorIs(t, err, activity.ErrInUse)
	fake.Launch("early", 1)
	fake.Call("fake_hold", 1)
	fake.Queue("hipLaunchKernel", "running", 2, 1, 0)
	require.NoError(t, first.Stop())
	b := drain(t, first)
	assert.Len(t, b.Records, 1)
	assert.Equal(t, []activity.Count{{Reason: "invalid", N: 1}}, b.Lost)
	require.NoError(t, first.Close())
	require.NoError(t, first.SetProfiler(true))
	require.NoError(t, first.Push(1))
	require.NoError(t, first.Pop())
	assert.Equal(t, ErrClosed, first.SetCapture(true))
	assert.Equal(t, ErrClosed, first.Flush())
	assert.Equal(t, ErrClosed, first.Read(b))
	assert.Equal(t, 1, fake.Call("fake_active_contexts"), "contexts that stay on, for names")

	second, _ := capturing(t, SourceOptions{})
	fake.Call("fake_hold", 0)
	fake.Launch("early", 3)
	require.NoError(t, second.Stop())
	b = drain(t, second)
	assert.Equal(t, map[uint32][]uint64{3: {0}}, scopes(t, b))
	assert.Equal(t, "early", b.Records[0].Name)
	assert.Len(t, b.Devices, 2)
	assert.Empty(t, b.Lost)
}

func TestTimesLeaveOutASuspend(t *testing.T) {
	s, fake := capturing(t, SourceOptions{})
	start := activity.Now()
	early := s.lib.Timestamp()
	fake.Launch("before", 1) // Its record is delivered after the suspend.
	fake.Call("fake_suspend", uintptr(time.Hour))
	fake.Launch("after", 2)
	late := s.lib.Timestamp()
	end := activity.Now()

	b := drain(t, s)
	assertBetween(t, s.lib.Time(early), start, end)
	for i := range 2 {
		assertBetween(t, b.Records[i].Start, start, end)
		assertBetween(t, b.Launches[i].Time, start, end)
	}
	assertBetween(t, s.lib.Time(late), start, end)
}

func TestTheMI350XRecording(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads a large recording")
	}
	s, fake := capturing(t, SourceOptions{})
	require.Zero(t, fake.Call("fake_replay", uintptr(unsafe.Pointer(dl.CString(rocmtest.MI350X(t))))))
	b := drain(t, s)
	var nanoseconds int64
	names := map[string]bool{}
	queues := map[uint64]bool{}
	for _, r := range b.Records {
		nanoseconds += r.End - r.Start
		names[r.Name] = true
		queues[r.Stream] = true
	}
	require.Equal(t, 43915, len(b.Records))
	assert.Equal(t, int64(4441741378), nanoseconds)
	assert.Len(t, names, 80)
	assert.Len(t, queues, 5)
	assert.Empty(t, b.Lost)
	assert.Equal(t, [3]uint32{1, 1, 1}, b.Records[0].Grid, "a grid of 512 work-items")
	assert.Equal(t, [3]uint32{512, 1, 1}, b.Records[0].Block)
	scopes(t, b)
}

func BenchmarkDecode(b *testing.B) {
	s, fake := capturing(b, SourceOptions{})
	var batch activity.Batch
	b.ReportAllocs()
	for b.Loop() {
		b.StopTimer()
		fake.Queue("hipGraphLaunch", "k", 1, 10000, 0)
		fake.Sync()
		require.NoError(b, s.Flush())
		batch.Reset()
		b.StartTimer()
		require.NoError(b, s.Read(&batch))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/10000, "ns/kernel")
}
