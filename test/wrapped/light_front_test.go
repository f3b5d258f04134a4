//go:build linux && !gpu

package wrapped

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/testutil/drivertest"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// buildScripted builds the scripted program with these flags, and returns its path.
func buildScripted(t *testing.T, flags ...string) string {
	path := filepath.Join(scratchDir(t), scriptedProgram)
	require.NoError(t, drivertest.BuildProgram(path, compilerFlags(flags...)...))
	return path
}

// useEverySortOfCall checks that a program's calls pass the front library, and are understood there.
func useEverySortOfCall(p *lightProgram) {
	p.do("future", "launch 0 plug -1", "request 1", "launch 0 plain 1000 2", "launchcooperative 0 cooperative 1000",
		"transfer 0 htod 1000000", "transfer 0 set32 1000000", "leave",
		"capture 3 0", "launch 3 node 1000 2", "endcapture 3 0", "request 2", "replay 0 0", "leave",
		followOn(0), "release", "request 3", "transfer 0 dtoh-sync 10", "synccontext", "leave",
		"context 1", "request 4", "launch 0 other 1", "sync 0", "destroycontext", "leave")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{
		"-/plug":        1,
		"1/plain":       2,
		"1/cooperative": 1,
		"1/HtoD":        1,
		"1/memset":      1,
		"2/graph":       1,
		"3/DtoH":        1,
		"4/other":       1,
	})
	p.expectHeld("1", 5*time.Millisecond)
	p.expectHeld("2", 2*time.Millisecond)
}

func TestLightSeesAProgramThatLoadsTheDriver(t *testing.T) {
	t.Parallel()
	for _, route := range []string{
		"libcuda.so.1", "libcuda.so", "libcuda.so.1 per-thread",
		"11040", "11040 per-thread", "12000", "12080 per-thread", "13000",
	} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			p := lightSetup{arguments: strings.Fields(route)}.startCUDA(t)
			assert.Equal(t, 1, p.number("fronted cuEventQuery"), "a call that is only passed on")
			isBySymbol := strings.HasPrefix(route, "libcuda")
			assert.Equal(t, isBySymbol, p.number("fronted cuCtxGetCurrent") == 1, "a query needs no stub")
			useEverySortOfCall(p)
		})
	}
}

func TestLightSeesAProgramThatIsLinkedToTheDriver(t *testing.T) {
	t.Parallel()
	for _, binding := range []string{"lazy", "now"} {
		t.Run(binding, func(t *testing.T) {
			t.Parallel()
			program := buildScripted(t, append(fakeDriver(t).Linked(), "-Wl,-z,"+binding)...)
			useEverySortOfCall(lightSetup{program: program}.startCUDA(t))
		})
	}
}

func TestLightSeesAProgramThatReportsToAnAgent(t *testing.T) {
	t.Parallel()
	p := &lightProgram{c: newCollector(t, fakeDriver(t).Environment()...), socket: socketPath(t)}
	agent := p.c.startAgent(p.socket)
	lines, _ := lightLines(t, "--socket", p.socket)
	program := filepath.Join(scriptedFolder(t), scriptedProgram)
	p.job = p.c.start(slices.Concat([]string{"env"}, lines, []string{program})...)
	p.do("init", "request 1", "launch 0 k 1 2")
	p.openWindow()
	p.do("launch 0 k 1 3", "leave").succeed()
	require.NoError(t, agent.Process.Signal(syscall.SIGTERM))
	agent.succeed()
	p.expectWork(levelLight, paths{"1/k": 2})
	p.expectWork(levelFull, paths{"1/k": 3})
}

func TestLightTakesANullStreamForTheThreadsOwnInPerThreadForms(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"libcuda.so.1", "13000"} {
		p := lightSetup{arguments: []string{route, "per-thread"}}.startCUDA(t)
		// An event on the legacy stream would wait for the other thread's endless kernel.
		p.do("on 1 launch 0 endless -1", "request 1", "launchex 0 k 1", "sync 0", "leave", "release", "on 1 sync 0")
		p.finishWithoutLoss()
		p.expectWork(levelLight, paths{"-/endless": 1, "1/k": 1})
	}
}

func TestAProgramFindsOnlyTheFunctionsThatItsDriverHas(t *testing.T) {
	t.Parallel()
	for _, route := range []string{"libcuda.so.1", "11040", "13000"} {
		p := lightSetup{arguments: []string{route}}.start(t)
		for function, want := range map[string]int{
			"cuMemAlloc_v2":    1,
			"cuFutureSum":      1,
			"cuMemcpy3D_v2":    0,
			"cuGraphUpload":    0,
			"cuNoSuchFunction": 0,
		} {
			assert.Equal(t, want, p.number("has "+function), "%s by %s", function, route)
		}
		p.succeed()
	}
}

func TestLightPassesOnTheFunctionsOfANewerDriver(t *testing.T) {
	t.Parallel()
	for _, unknownLaunch := range []string{"launchfuture", "launchfutureform"} {
		p := lightSetup{env: []string{"FAKE_DRIVER_VERSION=99000"}, arguments: []string{"99000"}}.startCUDA(t)
		assert.Equal(t, 1, p.number("fronted cuFutureSum"))
		p.do("future", "request 1", "launchex 3 known 1", "2:"+unknownLaunch+" 3 unknown 1", "leave")
		assert.Equal(t, 3, p.number("count work"))
		p.finish()
		p.expectWork(levelLight, paths{"1/known": 1})
		assert.Equal(t, 1, p.messages("light mode does not know"), unknownLaunch)
		assert.Equal(t, 1, p.c.totalByReason(semconv.MetricCaptureInterruptions, semconv.ReasonBypassed))
	}
}

// A launch that passes no stub is out of light mode's sight. CUPTI sees it.
func TestAWindowNoticesANewerLaunchFunctionThatIsReachedByItsSymbol(t *testing.T) {
	t.Parallel()
	p := startLight(t)
	assert.Zero(t, p.number("fronted cuLaunchFuture"))
	p.openWindow()
	p.do("request 1", "launch 3 known 1", "2:launchfuture 3 unknown 1", "leave")
	p.finish()
	p.expectWork(levelFull, paths{"1/known": 1, "1/unknown": 2})
	assert.Equal(t, 1, p.messages("light mode does not know"))
	assert.Equal(t, 1, p.c.totalByReason(semconv.MetricCaptureInterruptions, semconv.ReasonBypassed))
}

func TestWithNoDriverAProgramInLightModeFindsNone(t *testing.T) {
	t.Parallel()
	if runTool("sh", "-c", "PATH=$PATH:/sbin ldconfig -p | grep -q 'libcuda[.]so'") == nil {
		t.Skip("this machine has a driver")
	}
	for _, library := range []string{"libcuda.so.1", "libcuda.so"} {
		p := lightSetup{env: []string{"LD_LIBRARY_PATH="}, arguments: []string{library}}.start(t)
		assert.Equal(t, -1, p.number("init"), library)
		p.do("request 1", "leave").succeed()
	}
}

func TestABypassedFrontLibraryIsNotTakenForAnIdleGPU(t *testing.T) {
	t.Parallel()
	driver := fakeDriver(t)
	rpath := []string{"-Wl,--disable-new-dtags", "-Wl,-rpath," + string(driver)}
	for way, setup := range map[string]lightSetup{
		"DT_RPATH":   {program: buildScripted(t, slices.Concat(driver.Linked(), rpath)...)},
		"whole path": {arguments: []string{driver.Driver()}},
	} {
		p := setup.startCUDA(t)
		p.do("request 1", "launch 3 k 1 3", "sync 3", "leave")
		assert.Contains(t, p.refusal(), "bypassed", way)
		p.finish()
		assert.Equal(t, 1, p.messages("without passing light mode's front library"), way)
		assert.Equal(t, 1, p.c.totalByReason(semconv.MetricCaptureInterruptions, semconv.ReasonBypassed), way)
		assert.NotContains(t, strings.ToLower(p.stderr.String()), "no gpu work", way)
	}
}

func TestAChildThatIsForkedBeforeCUDAStartsIsInLightMode(t *testing.T) {
	t.Parallel()
	p := lightSetup{}.start(t)
	assert.Equal(t, 1, p.number("has cuInit"))
	p.do("fork", "init", "request 1", "launch 0 child 1 2", "leave", "exit 0")
	p.do("init", "request 2", "launch 0 parent 1 3", "leave")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"1/child": 2, "2/parent": 3})
}

func TestAChildThatIsForkedAfterCUDAStartedGetsTheDriversError(t *testing.T) {
	t.Parallel()
	const notInitialized = 3
	p := startLight(t)
	forkAndEndBy := func(exit string) {
		p.do("fork")
		assert.Equal(t, notInitialized, p.number("sync 3"))
		p.do("leave", "request 3", exit+" 0")
	}
	p.do("request 1", "launch 3 parent -1")
	forkAndEndBy("exit")

	// A thread is inside the driver at this fork. The leak checker would miss that thread's memory at an exit.
	p.do("on 1 launch 4 other 1", "start 1 sync 3")
	p.awaitAnswer("count waiting", 1)
	// GCC 12's sanitizers can leave their allocator locked in a child that is forked while the library reports a run.
	p.awaitWork(levelLight, "-/other", 1)
	forkAndEndBy("_exit")
	p.do("release", "finish 1", "leave")
	p.finishWithoutLoss()
	p.expectWork(levelLight, paths{"1/parent": 1, "-/other": 1})
}
