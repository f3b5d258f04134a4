//go:build linux && !gpu

package wrapped

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// launchFailed is the driver's error in a context that a kernel has killed.
const launchFailed = 719

// withAndWithoutReuse runs a test over a driver that aborts at a stale handle, and over one that hands it out again.
func withAndWithoutReuse(t *testing.T, test func(*lightProgram)) {
	t.Parallel()
	for name, env := range map[string][]string{"stale handles": nil, "reused handles": {"FAKE_DRIVER_REUSE=1"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(startLight(t, env...))
		})
	}
}

func TestLightTimesAStreamThatIsDestroyedUnderAnOpenScope(t *testing.T) {
	withAndWithoutReuse(t, func(p *lightProgram) {
		p.do("launch 3 plug -1", "on 1 request 1", "on 1 launch 3 k 2000; destroystream 3",
			"device 1", "stream 3", "launch 3 plug -1", "request 2", "launch 3 k 3000; destroystream 3",
			"on 1 leave", "leave", "release", "synccontext")
		p.finishWithoutLoss()
		p.expectHeld("1", 2*time.Millisecond)
		p.expectHeld("2", 3*time.Millisecond)
	})
}

func TestLightCountsWorkInAContextThatEndsUnderAnOpenScope(t *testing.T) {
	withAndWithoutReuse(t, func(p *lightProgram) {
		want := paths{}
		for i, life := range []struct{ begin, end string }{
			{"context 1", "destroycontext"},
			{"context 0", "destroycontext"},
			{"device 1", "releasecontext 1"},
			{"device 1", "reset 1"},
			{"device 1", "reset 1"},
		} {
			p.do(fmt.Sprint("request ", i+1), life.begin, "stream 5", "launch 0 ended 1", "sync 0",
				"launch 5 running -1; launch 2 own 1; "+life.end, "sleep 30", "leave")
			for _, name := range []string{"ended", "running", "own"} {
				want[fmt.Sprint(i+1, "/", name)] = 1
			}
		}
		p.do("device 1", "launch 0 plug -1", "request 9", "launch 0 k 2000", "leave", followOn(0),
			"release", "sync 0")
		want["-/plug"] = 1
		want["9/k"] = 1
		p.finish()
		p.expectWork(levelLight, want)
		p.expectUntimed(5)
		p.expectHeld("9", 2*time.Millisecond)
	})
}

func TestAPrimaryContextOutlivesTheReleaseOfOneUser(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("device 0", "launch 3 plug -1", "request 1", "launch 3 k 1000", "releasecontext 0", "launch 3 k 1000", "leave",
		followOn(3), "release", "sync 3")
	p.finishWithoutLoss()
	p.expectHeld("1", 2*time.Millisecond)
}

func TestLightTimesGreenContextsThatComeAndGo(t *testing.T) {
	withAndWithoutReuse(t, func(p *lightProgram) {
		for _, request := range []string{"1", "2"} {
			p.do("greenstream 5 1", "launch 5 plug -1", "request "+request, "launch 5 k 2000", "leave", followOn(5),
				"release", "sync 5; destroygreen")
		}
		p.finishWithoutLoss()
		p.expectWork(levelLight, paths{"-/plug": 2, "1/k": 1, "2/k": 1})
		p.expectHeld("1", 2*time.Millisecond)
		p.expectHeld("2", 2*time.Millisecond)
	})
}

func TestAPrimaryContextMayEndWithAGreenContextThatIsItsLastUser(t *testing.T) {
	withAndWithoutReuse(t, func(p *lightProgram) {
		p.do("request 1", "2:device 1; greenstream 5 1; launch 0 k 1; sync 0; releasecontext 1; destroygreen", "leave")
		p.finishWithoutLoss()
		p.expectWork(levelLight, paths{"1/k": 2})
	})
}

// The run is on a per-thread stream, so the thread that destroys its context cannot close it.
func TestAScopeThatEndsWhileItsContextIsDestroyedLeavesThatContextAlone(t *testing.T) {
	t.Parallel()
	p := startLight(t, "FAKE_DRIVER_SLOW=cuCtxDestroy_v2")
	p.do("request 1", "context 1", "keepcontext", "launch 2 k 1", "device 0", "start 1 keptcontext, destroycontext")
	p.do("sleep 100; leave", "finish 1")
	p.finish()
	p.expectWork(levelLight, paths{"1/k": 1})
}

// At a context's first launch, light mode retains the device's primary context for a moment.
func TestTheEndOfAPrimaryContextIsSeenBesideAnotherContextsFirstLaunch(t *testing.T) {
	t.Parallel()
	p := startLight(t, "FAKE_DRIVER_SLOW=cuDevicePrimaryCtxRetain")
	p.do("request 1", "device 1", "launch 0 k 1", "sync 0", "on 1 context 1", "start 1 launch 0 other 1")
	p.do("sleep 100; releasecontext 1", "finish 1", "device 1", "launch 0 k 1", "sync 0", "leave")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"1/k": 2, "-/other": 1})
}

func TestLightOutlastsMoreContextsAndStreamsThanItKeepsAtOnce(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("request 1", "600:stream 5; launch 5 k 1; destroystream 5",
		"150:context 1; launch 0 k 1; sync 0; destroycontext")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"1/k": 750})
}

func TestADeadContextGivesTheProgramItsErrorAndLightModeGoesOn(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("request 1", "launch 3 plug -1", "launch 3 fatal -2", "launch 3 never 1", "release")
	assert.Equal(t, launchFailed, p.number("sync 3"))
	assert.Equal(t, launchFailed, p.number("launch 4 refused 1"))
	assert.Equal(t, launchFailed, p.number("transfer 3 htod 1"))
	p.do("leave", "device 1", "launch 0 plug -1", "request 2", "launch 0 k 2000", "leave", followOn(0),
		"release", "sync 0", "reset 0", "device 0", "request 3", "launch 0 k 1", "leave")
	p.finish()
	p.expectWork(levelLight, paths{"1/plug": 1, "1/fatal": 1, "1/never": 1, "-/plug": 1, "2/k": 1, "3/k": 1})
	p.expectUntimed(3)
	p.expectHeld("2", 2*time.Millisecond)
}

func TestAnExitInLightModeReportsOpenRunsAndDoesNotWaitForAnEndlessKernel(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("on 1 request 1", "on 1 launch 4 endless -1", "start 1 sync 4", "request 2")
	fmt.Fprintln(p.in, "launch 3 last 1000; exit", ownCode)
	_, code := p.wait()
	assert.Equal(t, ownCode, code)
	p.expectWork(levelLight, paths{"1/endless": 1, "2/last": 1})
	p.expectUntimed(1)
	assert.GreaterOrEqual(t, p.held("2"), time.Millisecond-timeTolerance)
}

func TestAProgramInLightModeCanExitWhileItsThreadsLaunch(t *testing.T) {
	t.Parallel()
	p := lightSetup{env: []string{"FAKE_DRIVER_LINGER=1"}, flags: busySetup.flags}.startCUDA(t)
	p.do("busy 8", "sleep 100")
	p.finish()
}

func TestANewReaderLearnsTheNamesAndDevicesOfLightMode(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("request 1", "launch 3 k 1", "leave")
	p.awaitWork(levelLight, "1/k", 1)
	p.replaceReader()
	p.c.mustControl(p.socket, "status")
	p.do("request 2", "launch 3 k 1 2", "leave").succeed()
	p.expectWork(levelLight, paths{"1/k": 1, "2/k": 2})
	for _, s := range p.summaries(levelLight)["2"] {
		assert.Equal(t, "Fake GPU", s.Attributes[semconv.HWModel])
	}
}

func TestLaunchesThatFindTheRingFullAreCountedAsDropped(t *testing.T) {
	t.Parallel()
	const graphs = 30000
	p := lightSetup{flags: []string{"--ring-size=1048576"}}.startCUDA(t)
	p.do("capture 3 0; launch 3 node 1; endcapture 3 0", "unsampled 1")
	p.c.mustControl(p.socket, "status")
	reader := p.reader(0)
	require.NoError(t, syscall.Kill(reader, syscall.SIGSTOP))
	p.do(fmt.Sprint(graphs, ":replay 3 0"), "sync 3", "sleep 100")
	require.NoError(t, syscall.Kill(reader, syscall.SIGCONT))
	p.finish()
	assert.Equal(t, graphs, p.total(semconv.MetricRecordsSeen))
	assert.Positive(t, p.c.totalByReason(semconv.MetricRecordsDropped, semconv.ReasonRingFull))
}

func TestControlOffStopsLightModesEvents(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	p.do("request 1", "launch 3 k 1", "leave")
	p.c.mustControl(p.socket, "off")
	records := p.number("count records")
	p.do("request 2", "launch 3 k 1 2", "transfer 3 htod 1", "leave")
	assert.Equal(t, records, p.number("count records"), "events recorded")
	assert.Contains(t, p.refusal(), "off")
	p.c.mustControl(p.socket, "on")
	p.do("request 3", "launch 3 k 1 3", "leave")
	p.finish()
	p.expectWork(levelLight, paths{"1/k": 1, "3/k": 3})
}
