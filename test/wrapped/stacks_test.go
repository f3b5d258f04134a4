//go:build linux && !gpu

package wrapped

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// make test-stacks sets these variables.
const (
	// pythonsVariable names a folder with an installation of Python in each of its folders.
	pythonsVariable = "OTELGPU_TEST_PYTHONS"
	// torchVariable names a Python that has PyTorch.
	torchVariable = "OTELGPU_TEST_TORCH"
)

// maxFrames is the most frames that a stack has.
const maxFrames = 128

// An expectedStack is a line of the output of a program that uses testdata/stack_fakes.py.
type expectedStack struct {
	Grid      uint32
	Frames    []string // without those of stack_fakes.py
	Layer     string
	Backward  bool
	Operation string
	Growth    int
}

// A stackProgram is a Python program under otelgpu run, which is being recorded.
type stackProgram struct {
	*job
	collector *collector
	recording string
}

func anyPython(t *testing.T) string {
	if sanitizers() != "" {
		t.Skip("Python cannot load a library with a sanitizer")
	}
	python, err := exec.LookPath("python3")
	if err != nil {
		t.Skip(err)
	}
	return python
}

func startStackProgram(t *testing.T, flags string, command ...string) stackProgram {
	path := filepath.Join(t.TempDir(), "stacks.otelgpu")
	run := slices.Concat([]string{otelgpu, "run", "--record", path}, strings.Fields(flags), []string{"--"}, command)
	c := newCollector(t, "PYTHONDONTWRITEBYTECODE=1", "OTEL_METRIC_EXPORT_INTERVAL=100")
	return stackProgram{job: c.start(run...), collector: c, recording: path}
}

// finish returns what the program expected, and what was recorded.
func (p stackProgram) finish(t *testing.T) ([]expectedStack, recordedStacks) {
	var expected []expectedStack
	for line := range strings.Lines(p.succeed()) {
		expected = append(expected, expectedStack{})
		require.NoError(t, json.Unmarshal([]byte(line), &expected[len(expected)-1]))
	}
	return expected, readStacks(t, p.recording)
}

func (r recordedStacks) byGrid() map[uint32]*activity.Stack {
	stacks := map[uint32]*activity.Stack{}
	for _, work := range r.work {
		stacks[work.Grid[0]] = work.ofLaunch
	}
	return stacks
}

// checkFrames compares each launch's frames with what Python itself has said.
func checkFrames(t *testing.T, expected []expectedStack, got recordedStacks) {
	const ofFakes = 2
	stacks := got.byGrid()
	require.NotEmpty(t, expected)
	for _, want := range expected {
		frames := functionsAndLines(stacks[want.Grid])
		require.Greater(t, len(frames), ofFakes, "the frames of launch %d", want.Grid)
		innermost := want.Frames[max(0, len(want.Frames)+ofFakes-maxFrames):]
		require.Equal(t, innermost, frames[:len(frames)-ofFakes])
	}
}

func innermostOf(t *testing.T, stack *activity.Stack, file string) activity.Frame {
	require.NotNil(t, stack)
	for _, frame := range slices.Backward(stack.Frames) {
		if frame.File == file {
			return frame
		}
	}
	require.FailNow(t, "no frame is in "+file, "%+v", stack)
	return activity.Frame{}
}

func TestStacksAreWhatEachPythonSays(t *testing.T) {
	t.Parallel()
	pythons := []string{anyPython(t)}
	if folder := os.Getenv(pythonsVariable); folder != "" {
		pythons = glob(t, folder+"/*/bin/python3")
		require.NotEmpty(t, pythons)
	}
	for _, python := range pythons {
		version := filepath.Base(filepath.Dir(filepath.Dir(python)))
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			p := startStackProgram(t, "--stacks", python, "testdata/stack_frames.py", "shapes")
			expected, got := p.finish(t)
			if strings.HasSuffix(version, "t") {
				assert.Equal(t, 1, strings.Count(p.stderr.String(), "launches have no stacks"), "without the GIL")
				assert.NotEmpty(t, got.work)
				assert.Empty(t, got.sent)
				return
			}
			assert.NotContains(t, p.stderr.String(), "stacks")
			checkFrames(t, expected, got)

			distinct := map[string]bool{}
			files := map[string]bool{}
			for _, stack := range got.sent {
				distinct[fmt.Sprint(stack.Frames)] = true
				for _, frame := range stack.Frames {
					files[fmt.Sprint(frame.File, " ", frame.Library)] = true
				}
			}
			assert.Len(t, got.sent, len(distinct), "each stack is sent once")
			for _, file := range []string{"stack_frames.py false", "long.py false", "asyncio/events.py true"} {
				assert.Contains(t, files, file)
			}
			require.Len(t, got.calls["cuCtxSynchronize"], 1)
			assert.Equal(t, "shapes", innermostOf(t, got.calls["cuCtxSynchronize"][0], "stack_frames.py").Function)
		})
	}
}

func TestAWrongLayoutGivesNoStacksAndOneMessage(t *testing.T) {
	t.Parallel()
	// Each field in turn is wrong by a little and by a lot. The program then starts again with one that is wrong.
	const program = `
import sys
from otelgpu import _layouts, _library, _stacks
version = sys.version_info[:2]
right = _layouts.LAYOUTS[version]
assert _layouts.find(_library.load())
for field in set(right._fields) - {"version", "frame_owner"}:
    for error in -8, 8, 1 << 20, 1 << 30:
        _layouts.LAYOUTS[version] = right._replace(**{field: getattr(right, field) + error})
        assert getattr(right, field) < 0 or not _layouts.find(_library.load()), (field, error)
_layouts.LAYOUTS[version] = right._replace(frame_previous=16)
assert not _stacks.start() and not _stacks.start()
sys.path.append("testdata")
import stack_fakes
stack_fakes.start()
stack_fakes.launch()`
	p := startStackProgram(t, "", anyPython(t), "-c", program)
	_, got := p.finish(t)
	assert.Equal(t, 1, strings.Count(p.stderr.String(), "launches have no stacks"))
	assert.Len(t, got.work, 1)
	assert.Empty(t, got.sent)
}

func TestWithoutTheFlagThereAreNoStacksAndTheSlotIsFree(t *testing.T) {
	t.Parallel()
	const program = `
import sys
sys.path.append("testdata")
import stack_fakes
stack_fakes.start()
stack_fakes.launch()
assert stack_fakes.fake.fake_profiler(1) == 1, "nobody has subscribed"`
	_, got := startStackProgram(t, "", anyPython(t), "-c", program).finish(t)
	assert.Len(t, got.work, 1)
	assert.Empty(t, got.sent)
}

func TestAnotherProfilerGetsTheSlotFromStacks(t *testing.T) {
	t.Parallel()
	// The first profiler leaves the slot free. The second keeps it, as torch.profiler does.
	const program = `
import ctypes, sys
sys.path.append("testdata")
import stack_fakes
from otelgpu import _library
stack_fakes.start()
for keeps_slot in False, True, False:
    _library.load().lend(True)
    if keeps_slot:
        assert stack_fakes.fake.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), stack_fakes.fake.fake_dropped) == 0
    _library.load().reclaim()
    stack_fakes.launch()`
	p := startStackProgram(t, "--stacks", anyPython(t), "-c", program)
	_, got := p.finish(t)
	require.Len(t, got.work, 3)
	assert.NotNil(t, got.work[0].ofLaunch)
	assert.Nil(t, got.work[1].ofLaunch)
	assert.Equal(t, 1, strings.Count(p.stderr.String(), "launches have no stacks"))
}

func TestNodesKeepTheStackOfTheirCapture(t *testing.T) {
	t.Parallel()
	const flags = "--stacks --graph-nodes --mode=region"
	_, got := startStackProgram(t, flags, anyPython(t), "testdata/stack_frames.py", "graph").finish(t)
	require.Len(t, got.work, 2)
	for i, function := range []string{"first_node", "second_node"} {
		assert.Equal(t, function, innermostOf(t, got.work[i].ofNode, "stack_frames.py").Function)
		assert.Equal(t, "graph", innermostOf(t, got.work[i].ofLaunch, "stack_frames.py").Function)
	}
}

func TestAHundredThousandStacksAreRightInBoundedMemory(t *testing.T) {
	t.Parallel()
	const count = 100_000
	p := startStackProgram(t, "--stacks --ring-size=33554432", anyPython(t), "testdata/stack_frames.py", "many")
	var progress expectedStack
	for progress.Grid < count {
		require.NoError(t, json.Unmarshal([]byte(p.line()), &progress))
		p.awaitRecords(t, progress.Grid)
		fmt.Fprintln(p.in)
	}
	assert.Less(t, progress.Growth, 32<<20, "bytes that the program grew by, which include its rings")
	_, got := p.finish(t)
	require.Len(t, got.work, count)
	for _, work := range got.work {
		require.Equal(t, work.Grid[0], innermostOf(t, work.ofLaunch, "stack_frames.py").Line)
		require.LessOrEqual(t, work.ofLaunch.ID, uint32(activity.MaxStackID))
	}
}

// awaitRecords waits until a reader has counted some records.
func (p stackProgram) awaitRecords(t *testing.T, count uint32) {
	counted := func() bool { return p.collector.Total(semconv.MetricRecordsSeen.Name) >= float64(count) }
	require.Eventually(t, counted, waitLimit, pollEvery)
}

func TestANewReaderIsToldTheStacksAgain(t *testing.T) {
	t.Parallel()
	p := startStackProgram(t, "--stacks", anyPython(t), "testdata/stack_frames.py", "on_request")
	p.ask("")
	p.awaitRecords(t, 1)
	p.replaceReader()
	p.recording += ".1"
	restarted := func() bool { return p.collector.Total(semconv.MetricCaptureInterruptions.Name) > 0 }
	require.Eventually(t, restarted, waitLimit, pollEvery)
	fmt.Fprintln(p.in)
	expected, got := p.finish(t)
	checkFrames(t, expected, got)
}

func TestOnlyAWindowOfLightModeHasStacks(t *testing.T) {
	t.Parallel()
	// A program of PyTorch, JAX or OpenTelemetry gets stacks by its imports.
	const program = `
import runpy, sys
sys.path.append("testdata")
open(sys.argv.pop() + "/cupy.py", "w").close()
import cupy
runpy.run_path("testdata/stack_frames.py")`
	for _, flag := range []string{"", "--stacks=false"} {
		t.Run(cmp.Or(flag, "default"), func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			path := filepath.Join(folder, "stacks.otelgpu")
			p := lightSetup{
				program:   anyPython(t),
				arguments: []string{"-B", "-c", program, "on_request", folder},
				flags:     append(strings.Fields(flag), "--record", path),
				env:       []string{"PYTHONPATH=" + folder},
			}.start(t)
			var expected []expectedStack
			for window := range 2 {
				p.ask("")
				p.openWindow()
				expected = append(expected, expectedStack{})
				require.NoError(t, json.Unmarshal([]byte(p.ask("")), &expected[window]))
				p.c.mustControl(p.socket, "off")
				p.awaitStatus(fmt.Sprint(window+1, " profile window"))
				p.c.mustControl(p.socket, "on")
			}
			p.succeed()
			got := readStacks(t, path)
			require.Len(t, got.work, len(expected))
			if flag == "" {
				checkFrames(t, expected, got)
			} else {
				assert.Empty(t, got.sent)
			}
		})
	}
}

func TestLaunchesOfPyTorchNameTheirLayers(t *testing.T) {
	t.Parallel()
	python := os.Getenv(torchVariable)
	if python == "" {
		t.Skip("make test-stacks runs it")
	}
	p := startStackProgram(t, "--stacks", python, "testdata/stack_layers.py")
	expected, got := p.finish(t)
	assert.NotContains(t, p.stderr.String(), "will lack")
	require.Greater(t, len(expected), 200)
	stacks := got.byGrid()
	for _, want := range expected {
		stack := stacks[want.Grid]
		require.NotNil(t, stack, "%+v", want)
		assert.Equal(t, want.Layer, stack.Layer, "%+v", want)
		assert.Equal(t, want.Backward, stack.Backward, "%+v", want)
		if want.Operation == "aten.mm.default" {
			assert.Equal(t, "Linear.forward", innermostOf(t, stack, "torch/nn/modules/linear.py").Function)
		}
	}
}
