//go:build linux && !gpu

package wrapped

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestLightGivesEachRequestItsHeldTimeAndItsLaunches(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("launch 3 plug -1",
		"request 1", "launch 3 a 1000 3", "launchex 3 b 500 2", "launchlibrary 3 c 2000", "launch 3 a 1000", "leave",
		"request 2", "launch 3 a 3000", "leave", followOn(3), "release", "sync 3")
	assert.Zero(t, p.number("count attached"), "CUPTI's attachments")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"-/plug": 1, "1/a": 4, "1/b": 2, "1/c": 1, "2/a": 1})
	p.expectHeld("1", 7*time.Millisecond)
	p.expectHeld("2", 3*time.Millisecond)
	for _, s := range p.summaries(levelLight)["1"] {
		assert.NotContains(t, s.Attributes, semconv.Busy)
		assert.Equal(t, "Fake GPU", s.Attributes[semconv.HWModel])
	}
	assert.Zero(t, p.c.Total(semconv.MetricBusyTime.Name), "busy time")
	assert.Zero(t, p.c.Total(semconv.MetricKernelTime.Name), "the kernels' time")
}

// The end of a run is recorded early when it repeats the last one. That guess must not cut a longer run short.
func TestLightTimesRequestsThatBeginAlikeAndDifferInLength(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("launch 3 k 1", "sync 3", "launch 3 plug -1")
	lengths := []int{3, 3, 5, 2, 2, 1, 4}
	for i, kernels := range lengths {
		p.do(fmt.Sprintf("request %d; launch 3 k 1000 %d; leave", i+1, kernels))
	}
	p.do("release", "sync 3")
	p.finishWithoutLoss()
	for i, kernels := range lengths {
		p.expectHeld(fmt.Sprint(i+1), time.Duration(kernels)*time.Millisecond)
	}
}

func TestHeldTimeLeavesOutTheHostsWorkAfterAWait(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	waits := []string{"sync 2", "synccontext"}
	// The library's thread cannot reach a per-thread stream, so only the waits can end these runs.
	p.do("on 1 launch 2 k 1", "on 1 sync 2")
	for i, wait := range waits {
		p.do("on 1 launch 2 plug -1", fmt.Sprint("on 1 request ", i+1),
			fmt.Sprint("on 1 launch 2 k 1000 ", i+1), "start 1 "+wait)
		p.awaitAnswer("count waiting", 1)
		p.do("release", "finish 1", "sleep 20", "on 1 leave")
	}
	p.finishWithoutLoss()
	for i := range waits {
		p.expectHeld(fmt.Sprint(i+1), time.Duration(i+1)*time.Millisecond)
	}
}

// On a real GPU, an event that keeps time stops other streams for as long as it waits behind a kernel.
func TestLightPutsNoEventBehindAKernelThatMayNotEnd(t *testing.T) {
	const startOnly, startAndEnd = 1, 2
	t.Parallel()
	for _, c := range []struct {
		name   string
		env    []string
		before []string
		events int
	}{
		{"a new kernel", nil, []string{"launch 3 other 1"}, startOnly},
		{"a kernel that has ended before", nil, []string{"launch 3 k 1"}, startAndEnd},
		{"more streams than queues", []string{"CUDA_DEVICE_MAX_CONNECTIONS=1"},
			[]string{"launch 4 k 1", "launch 3 k 1"}, startOnly},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			p := startLight(t, c.env...)
			p.do("request 1").do(c.before...).do("synccontext", "leave")
			require.Eventually(t, func() bool { return p.held("1") > 0 }, waitLimit, pollEvery)

			before := p.number("count records")
			p.do("request 2", "launch 3 k -1", "leave", "sleep 50", "start 1 sync 3")
			p.awaitAnswer("count waiting", 1)
			assert.Equal(t, c.events, p.number("count records")-before, "events while the kernel runs")
			p.do("release", "finish 1")
			p.finishWithoutLoss()
			assert.GreaterOrEqual(t, p.held("2"), 50*time.Millisecond)
		})
	}
}

func TestARunThatWaitsForItsEndGetsItWithNoFurtherCall(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("request 1", "launch 3 k 30000", "leave")
	p.awaitWork(levelLight, "1/k", 1)
	p.finishWithoutLoss()
	assert.GreaterOrEqual(t, p.held("1"), 30*time.Millisecond-timeTolerance)
}

// Left to the ticks, each of these runs would get its end after 10 ms or more.
func TestARunOfANewKernelEndsSoonAfterItsWork(t *testing.T) {
	const requests = 10
	t.Parallel()
	p := startLight(t)
	for n := 1; n <= requests; n++ {
		p.do(fmt.Sprintf("request %[1]d; launch 3 k%[1]d 50; sleep 30; leave", n))
	}
	p.finishWithoutLoss()
	shortest := time.Hour
	for n := 1; n <= requests; n++ {
		shortest = min(shortest, p.held(fmt.Sprint(n)))
	}
	assert.GreaterOrEqual(t, shortest, 50*time.Microsecond-timeTolerance)
	assert.Less(t, shortest, 9*time.Millisecond)
}

func TestLightCountsCopiesAndTheirBytes(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("request 1", "transfer 3 htod 1", "transfer 3 htod-sync 20", "transfer 3 dtoh 300",
		"transfer 3 dtoh-sync 4000", "transfer 3 dtod 50000", "transfer 3 unified 600000",
		"transfer 3 set8 7", "transfer 3 set32 80", "leave")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"1/HtoD": 3, "1/DtoH": 2, "1/DtoD": 1, "1/memset": 2})
	var copied, set int64
	for _, s := range p.summaries(levelLight)["1"] {
		copied += s.Int(semconv.MemcpyBytes)
		set += s.Int(semconv.MemsetBytes)
	}
	assert.EqualValues(t, 654321, copied)
	assert.EqualValues(t, 87, set)
	assert.EqualValues(t, 4300, p.c.Total(semconv.MetricMemcpyIO.Name, semconv.MemcpyDirection.String("DtoH")))
}

func TestLightCountsCopiesWithAShapeAndBatchesOfCopies(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"libcuda.so.1", "12080", "13000"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			p := lightSetup{arguments: []string{route}}.startCUDA(t)
			sorts := []string{"2d", "3d", "batch", "batch3d", "set2d"}
			p.do("launch 3 plug -1")
			for i, sort := range sorts {
				p.do(fmt.Sprint("request ", i+1), fmt.Sprintf("transfer 3 %s 1000000", sort), "leave")
			}
			p.do("release", "sync 3")
			p.finishWithoutLoss()
			p.expectWork(levelLight, paths{
				"-/plug": 1, "1/DtoH": 1, "2/DtoH": 1, "3/unknown": 3, "4/unknown": 2, "5/memset": 1,
			})
			for i, sort := range sorts {
				request := fmt.Sprint(i + 1)
				summary := p.summaries(levelLight)[request][0]
				assert.EqualValues(t, 1000000, summary.Int(semconv.MemcpyBytes)+summary.Int(semconv.MemsetBytes), sort)
				p.expectHeld(request, time.Millisecond)
			}
		})
	}
}

func TestLightDoesNotCountALaunchThatTheDriverRefuses(t *testing.T) {
	t.Parallel()
	const invalidValue = 1
	p := startLight(t)
	p.do("request 1")
	assert.Equal(t, invalidValue, p.number("launch 3 gridless 1 1 0"))
	p.do("launch 3 k 1", "leave", "request 2")
	assert.Equal(t, invalidValue, p.number("launch 3 gridless 1 1 0"))
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"1/k": 1})
}

func TestLightTimesEachLaunchOfAGraph(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("capture 3 0; launch 3 node 1000 2; endcapture 3 0", "capture 3 0; launch 3 node 5000; endcapture 3 1",
		"launch 3 plug -1", "request 1", "launch 3 k 1000", "replay 3 0", "replay 3 1", "launch 3 k 1000", "replay 3 0",
		"leave", followOn(3), "release", "sync 3")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"-/plug": 1, "1/k": 2, "1/graph": 3})
	p.expectHeld("1", 11*time.Millisecond)
	var milliseconds []float64
	for _, s := range p.c.forest().ofType(semconv.TypeRun) {
		milliseconds = append(milliseconds, float64(s.Int(semconv.Held))/1e6)
	}
	assert.InDeltaSlice(t, []float64{2, 5, 2}, milliseconds, 0.005)
}

func TestLightNamesAKernelThatHasTheHandleOfAnUnloadedOne(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("request 1", "launch 3 first 1; unload; launch 3 second 1 2; unload; launchlibrary 3 third 1 3; unload; "+
		"launch 3 first 1", "leave")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"1/first": 2, "1/second": 2, "1/third": 3})
}

func TestLightCountsARunWithManyKernelNames(t *testing.T) {
	t.Parallel()
	const names = 700
	p := startLight(t)
	p.do("request 1")
	for i := range names {
		p.do(fmt.Sprintf("launch 3 k%d 1 2", i))
	}
	p.finishWithoutLoss()
	assert.Equal(t, 2*names, p.total(semconv.MetricKernelLaunches))
}

func TestStreamsThatOverlapCountOnceInHeldTime(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("launch 3 plug -1", "launch 4 plug -1", "request 1", "launch 3 a 30000", "launch 4 b 20000", "leave",
		followOn(3), followOn(4), "release", "synccontext")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"-/plug": 2, "1/a": 1, "1/b": 1})
	// The two runs are put on the host's clock one after the other, and that clock may be corrected between them.
	assert.GreaterOrEqual(t, p.held("1"), 30*time.Millisecond-timeTolerance)
	assert.Less(t, p.held("1"), 50*time.Millisecond)
}

func TestLightTimesEachDeviceAndContext(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("device 1", "stream 5", "context 1", "stream 6", "device 0")
	// A stream may be of another context than the current one.
	for stream := 4; stream <= 6; stream++ {
		p.do(fmt.Sprintf("launch %[1]d plug -1; request %[1]d; launch %[1]d k %[1]d000; leave", stream))
		p.do(followOn(stream))
	}
	p.do("release", "sync 4", "sync 5", "sync 6")
	p.finishWithoutLoss()
	for request, device := range map[int]int{4: 0, 5: 1, 6: 1} {
		path := fmt.Sprint(request)
		p.expectHeld(path, time.Duration(request)*time.Millisecond)
		summaries := p.summaries(levelLight)[path]
		require.Len(t, summaries, 1)
		assert.Equal(t, fmt.Sprintf("GPU-fa000000-0000-0000-0000-%012d", device), summaries[0].Attributes[semconv.HWID])
	}
}

func TestTheLegacyStreamAddsNoWaitToABlockingStreamsRequest(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("blockingstream 5", "launch 0 plug -1", "on 1 request 1", "on 2 request 2", "on 3 request 3",
		"on 1 launch 0 a 1000", "on 2 launch 5 b 2000", "on 3 launch 0 c 4000",
		"on 1 leave", "on 2 leave", "on 3 leave", followOn(0), "release", "synccontext")
	p.finishWithoutLoss()
	p.expectHeld("1", time.Millisecond)
	p.expectHeld("2", 2*time.Millisecond)
	p.expectHeld("3", 4*time.Millisecond)
}

func TestThreadsThatTakeTurnsOnAStreamHoldItForTheirOwnWork(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("launch 3 plug -1", "on 1 request 1", "on 2 request 2", "5:on 1 launch 3 a 1000; on 2 launch 3 b 2000",
		"on 1 leave", "on 2 leave", followOn(3), "release", "sync 3")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"-/plug": 1, "1/a": 5, "2/b": 5})
	p.expectHeld("1", 5*time.Millisecond)
	p.expectHeld("2", 10*time.Millisecond)
}

func TestEachLaunchOf32ThreadsOnOneStreamIsUnderItsOwnRequest(t *testing.T) {
	t.Parallel()
	const threads = 32
	p := busySetup.startCUDA(t)
	p.do(fmt.Sprint("busy ", threads, " 3"), "sleep 300", "rest")
	p.expectBusyWork(threads)
}

func TestLightsEventsComeFromABoundedPool(t *testing.T) {
	t.Parallel()
	const poolSize = 8192
	p := startLight(t)
	p.do("launch 3 plug -1", "10000:unsampled 1; launch 3 k 1; leave", "release", "sync 3")
	assert.LessOrEqual(t, p.number("count peakevents"), poolSize)
	// Once their runs have been read, the events serve again.
	p.awaitWork(levelLight, "-/plug", 1)
	p.do("launch 3 plug -1", "request 2", "launch 3 k 2000", "leave", followOn(3), "release", "sync 3")
	assert.LessOrEqual(t, p.number("count peakevents"), poolSize)
	p.finish()
	p.expectHeld("2", 2*time.Millisecond)
	assert.Equal(t, 10003, p.total(semconv.MetricKernelLaunches))
	assert.GreaterOrEqual(t, p.total(semconv.MetricLaunchesUntimed), 10000-poolSize)
}

func TestLightCountsLaunchesOnMoreStreamsThanItCanTime(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("request 1", "600:stream 5; launch 5 k 1", "leave")
	p.finish()
	p.expectWork(levelLight, paths{"1/k": 600})
}
