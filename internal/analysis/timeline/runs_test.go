package timeline

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

func (p *process) level(level activity.Level, at int64) {
	p.Levels = append(p.Levels, activity.LevelChange{Time: t0 + at, Level: level})
}

func (p *process) run(scope, stream uint64, launched, start, end int64, tallies ...activity.Tally) *activity.Run {
	p.Runs = append(p.Runs, activity.Run{
		Scope:    scope,
		Thread:   launchThread,
		Stream:   stream,
		Launched: t0 + launched,
		Start:    t0 + start,
		End:      t0 + end,
		Tallies:  tallies,
	})
	return &p.Runs[len(p.Runs)-1]
}

func kernels(name string, count uint32) activity.Tally {
	return activity.Tally{Kind: activity.Kernel, Name: name, Count: count}
}

// lightWindow holds one request, with runs on two streams and then a kernel inside a profile window.
func lightWindow(t *testing.T) *testWindow {
	w := newWindow(t, Config{})
	p := newProcess(w)
	upload := activity.Tally{Kind: activity.Memcpy, Direction: activity.HostToDevice, Count: 2, Bytes: 4096}
	p.level(activity.LevelLight, 0)
	p.scope(activity.Scope{ID: 1, Span: span(1), Operation: "predict", Thread: launchThread}, 10, 900)
	p.run(1, 7, 50, 100, 300, upload, kernels("gemm", 30), kernels("gemm", 10))
	p.run(1, 8, 150, 200, 400, activity.Tally{Kind: activity.Graph, Count: 1})
	p.level(activity.LevelFull, 500)
	p.kernel("relu", 1, 7, 590, 600, 630)
	p.level(activity.LevelLight, 700)
	p.send(1000)
	return w
}

func TestRunsHaveLanesOfTheirOwnAndWindowsAreMarked(t *testing.T) {
	w := lightWindow(t)
	frame := w.frame(view(0, 1000, 1000))
	var lanes []string
	for _, l := range frame.Groups[0].Lanes {
		block := l.Blocks[0]
		lanes = append(lanes, fmt.Sprint(l.Name, " ", l.Held, ": ", frame.Names[block.Name], ", ", block.Kind))
	}
	assert.Equal(t, []string{
		"GPU 0 stream 7 false: relu, kernel",
		"GPU 0 stream 7, held true: held by 42 launches, held time",
		"GPU 0 stream 8, held true: held by a graph, held time",
		"thread 7 false: predict, scope",
	}, lanes)
	assert.Equal(t, [][2]int64{{500, 700}}, frame.Groups[0].Profiled)
	assert.EqualValues(t, 1, w.Status().Activities)
	assert.EqualValues(t, 2, w.Status().Runs)
}

func TestARunIsFoundByItsKernelsAndListsThem(t *testing.T) {
	w := lightWindow(t)
	run := w.find("gemm")
	assert.Equal(t, []string{"40 × gemm", "2 × memcpy HtoD, 4096 bytes in all"}, run.Launches)
	assert.Empty(t, run.FullName)
	assert.EqualValues(t, 200, run.Length)
	assert.Equal(t, "42", valuesOf(run.Attributes)["gpu.launch.count"])
	assert.EqualValues(t, 50, run.Launch.Wait)
	assert.Equal(t, "predict", run.Launch.ScopeName)
	assert.Equal(t, run, w.details(run.Item))
}

func TestHeldTimeIsNeitherBusyTimeNorAKernelsTime(t *testing.T) {
	w := lightWindow(t)
	panels := w.panels(View{})
	request := panels.Requests.Rows[0]
	assert.EqualValues(t, 300, request.Held, "the streams overlap")
	assert.EqualValues(t, 43, request.Launches)
	assert.EqualValues(t, 30, request.Busy)
	assert.EqualValues(t, 1, request.Activities)
	assert.EqualValues(t, 50+10, request.QueueWait)
	require.Len(t, panels.Kernels, 1)
	assert.EqualValues(t, 30, panels.KernelTime)
}

func TestAMemberOfABatchGetsItsShareOfHeldTime(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.level(activity.LevelLight, 0)
	small := activity.Member{Span: span(1), Weight: 1}
	large := activity.Member{Span: span(2), Weight: 3}
	p.scope(batchScope(1, "step", small, large), 10, 900)
	p.run(1, 7, 50, 100, 500, kernels("gemm", 3))
	p.send(1000)
	var shares []int64
	for _, request := range w.panels(View{}).Requests.Rows {
		shares = append(shares, request.HeldShare)
		assert.EqualValues(t, 1, request.Batches)
		assert.Zero(t, request.Share)
	}
	assert.ElementsMatch(t, []int64{100, 300}, shares)
}

func TestAMemberShowsItsTokensAndTimeByPhase(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	p.level(activity.LevelLight, 0)
	p.scope(batchScope(1, "step", activity.Member{Span: span(1), Phase: activity.PhasePrefill, Tokens: 8}), 10, 900)
	p.run(1, 7, 50, 100, 500, kernels("gemm", 3))
	p.scope(batchScope(2, "step", activity.Member{Span: span(1), Phase: activity.PhaseDecode, Tokens: 1}), 910, 920)
	p.send(1000)
	request := w.panels(View{}).Requests.Rows[0]
	assert.Equal(t, PhaseShare{Tokens: 8, HeldShare: 400}, request.Prefill)
	assert.Equal(t, PhaseShare{Tokens: 1}, request.Decode)
}

func TestTheStatusGivesTheLevelOfRunningLightProcesses(t *testing.T) {
	w := newWindow(t, Config{Live: true})
	newProcess(w).send(1)
	assert.Empty(t, w.Status().Level)

	p := newProcess(w)
	for i, level := range []activity.Level{activity.LevelLight, activity.LevelFull, activity.LevelLight} {
		p.level(level, int64(i))
		p.send(int64(i))
		assert.Equal(t, level.String(), w.Status().Level)
	}
	p.Close()
	assert.Empty(t, w.Status().Level)
}

func TestAnUntimedRunSaysSoAndManyNamesAreSummed(t *testing.T) {
	w := newWindow(t, Config{})
	p := newProcess(w)
	var tallies []activity.Tally
	for i := range maxListedLaunches + 3 {
		tallies = append(tallies, kernels(fmt.Sprint("kernel", i), 2))
	}
	p.run(0, 7, 100, 100, 100, tallies...).Untimed = true
	p.send(1000)
	run := w.find("kernel0")
	assert.Equal(t, "not timed: 54 launches", run.Name)
	require.Len(t, run.Launches, maxListedLaunches+1)
	assert.Equal(t, "6 others", run.Launches[maxListedLaunches])
}

func TestRunsAreEvictedLikeRecords(t *testing.T) {
	const runs = 20_000
	w := newWindow(t, Config{Memory: LeastMemory})
	p := newProcess(w)
	for i := range int64(runs) {
		p.run(0, 7, 10*i, 10*i, 10*i+5, kernels("gemm", uint32(1+i%1000)))
		p.send(10*i + 5)
	}
	status := w.Status()
	assert.Positive(t, status.Evicted)
	assert.EqualValues(t, runs, status.Runs+status.Evicted)
	assert.LessOrEqual(t, status.Bytes, status.Limit)
}
