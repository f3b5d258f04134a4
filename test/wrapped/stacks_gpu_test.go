//go:build linux && gpu

package wrapped

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const (
	// layerTolerance is how far a layer's device time may be from torch.profiler's, as a share of the latter.
	layerTolerance = 0.02
	// smallLayer is the share of a step below which a layer is held to the tolerance of one of that size. Such a
	// layer's kernels take a few microseconds, and differ by more than the tolerance from run to run.
	smallLayer = 0.02
)

// llamaSteps is an answer of testdata/stack_llama.py.
type llamaSteps struct {
	Start, End   int64
	Result       float64
	Compilations int
	Breaks       int
	Work         []struct {
		Layer string
		NS    int64
	}
}

// A layerTotal is the work of one layer, with repeated layers folded.
type layerTotal struct {
	count int
	ns    int64
}

type layerTotals map[string]layerTotal

var layerNumber = regexp.MustCompile(`\.\d+`)

func (totals layerTotals) add(layer string, ns int64) {
	layer = layerNumber.ReplaceAllString(layer, ".*")
	totals[layer] = layerTotal{totals[layer].count + 1, totals[layer].ns + ns}
}

// during returns the work that ran during some steps.
func (r recordedStacks) during(steps llamaSteps) []stackedRecord {
	return slices.DeleteFunc(slices.Clone(r.work), func(w stackedRecord) bool {
		return w.Start < steps.Start || w.Start > steps.End
	})
}

func layerOf(work stackedRecord) string {
	stack := cmp.Or(work.ofNode, work.ofLaunch)
	switch {
	case stack == nil:
		return "no stack"
	case stack.Backward:
		return "backward " + stack.Layer
	}
	return stack.Layer
}

// compareLayers compares the device time of each layer with what torch.profiler has found.
func compareLayers(t *testing.T, profiled llamaSteps, work []stackedRecord) {
	want := layerTotals{}
	got := layerTotals{}
	var whole int64
	for _, one := range profiled.Work {
		want.add(one.Layer, one.NS)
		whole += one.NS
	}
	for _, one := range work {
		got.add(layerOf(one), one.End-one.Start)
	}
	require.Greater(t, len(want), 10, "layers by torch.profiler")
	all := maps.Clone(want)
	maps.Copy(all, got)
	var worst float64
	for _, layer := range slices.Sorted(maps.Keys(all)) {
		assert.Equal(t, want[layer].count, got[layer].count, "the records of %q", layer)
		scale := max(float64(want[layer].ns), smallLayer*float64(whole))
		difference := float64(got[layer].ns-want[layer].ns) / scale
		worst = max(worst, math.Abs(difference))
		t.Logf("%-58q %4d in %9d ns; torch.profiler %4d in %9d ns; %+.2f%%",
			layer, got[layer].count, got[layer].ns, want[layer].count, want[layer].ns, 100*difference)
	}
	t.Logf("FIGURES: %s: %d layers, at most %.2f%% from torch.profiler", t.Name(), len(want), 100*worst)
	assert.LessOrEqual(t, worst, layerTolerance)
}

// logSamples logs a few of the records, with all that is known of them.
func logSamples(t *testing.T, work []stackedRecord) {
	for i := 0; i < len(work); i += len(work)/3 + 1 {
		one := work[i]
		t.Logf("%.40s, correlation %#x, node %#x, layer %q\n  launch %v\n  node %v", one.Name, one.Correlation,
			one.Node, layerOf(one), functionsAndLines(one.ofLaunch), functionsAndLines(one.ofNode))
	}
}

// The test is not parallel, since other work on the device would change the kernels' times. Its three programs start
// together, and then take turns. OUT names a folder that keeps the recordings.
func TestDeviceTimeByLayerIsThatOfTorchProfiler(t *testing.T) {
	folder := cmp.Or(os.Getenv("OUT"), t.TempDir())
	recordingOf := func(mode string) string { return filepath.Join(folder, "stacks-"+mode+".otelgpu") }
	script := pythonScript("stack_llama.py")
	programs := map[string]*gpuProgram{
		"profiler": startUntraced(t, append(script, "profile")...),
		"always":   startTraced(t, "--stacks --graph-nodes --record "+recordingOf("always"), script...),
		"window":   startInLightMode(t, "--record "+recordingOf("window"), script...),
	}
	for _, p := range programs {
		p.send("warm_up", "capture")
	}
	for _, p := range programs {
		p.receive(nil)
		p.receive(nil)
	}

	answers := map[string]llamaSteps{}
	measure := func(mode, command, name string) {
		var steps llamaSteps
		programs[mode].call(command, &steps)
		answers[mode+" "+name] = steps
	}
	programs["window"].mustOpenWindow(time.Minute)
	measure("window", "replay", "older graph")
	programs["window"].call("capture", nil)
	for _, command := range []string{"eager", "train", "replay", "run_compiled"} {
		for _, mode := range []string{"profiler", "always", "window"} {
			measure(mode, command, command)
		}
	}
	for _, p := range programs {
		_ = p.in.Close()
	}
	for _, p := range programs {
		p.finish()
	}

	for _, mode := range []string{"always", "window"} {
		got := readStacks(t, recordingOf(mode))
		t.Logf("FIGURES: %s: %d stacks for %d records", mode, len(got.sent), len(got.work))
		assert.NotContains(t, programs[mode].stderr.String(), "will lack")
		for _, command := range []string{"eager", "train", "replay", "run_compiled"} {
			t.Run(mode+" "+command, func(t *testing.T) {
				want := answers["profiler "+command]
				steps := answers[mode+" "+command]
				work := got.during(steps)
				logSamples(t, work)
				assert.Equal(t, want.Result, steps.Result, "the result")
				assert.Equal(t, want.Compilations, steps.Compilations, "compilations")
				assert.Equal(t, want.Breaks, steps.Breaks, "graph breaks")
				if command != "run_compiled" {
					compareLayers(t, want, work)
				} else if mode == "always" {
					checkCompiledNodes(t, work)
				}
			})
		}
		t.Run(mode+" waits", func(t *testing.T) { checkWaits(t, got) })
		if mode == "window" {
			t.Run("older graph", func(t *testing.T) { checkOlderGraph(t, got.during(answers["window older graph"])) })
		}
	}
}

func hasFunction(stack *activity.Stack, function string) bool {
	isWanted := func(frame activity.Frame) bool { return frame.Function == function }
	return stack != nil && slices.ContainsFunc(stack.Frames, isWanted)
}

// checkCompiledNodes checks the graph that torch.compile has captured, whose nodes are launched by generated code.
func checkCompiledNodes(t *testing.T, work []stackedRecord) {
	nodes := slices.DeleteFunc(work, func(w stackedRecord) bool { return w.Node == 0 })
	require.NotEmpty(t, nodes)
	for _, node := range nodes {
		require.True(t, hasFunction(node.ofNode, "warm_up"), "%s has %v", node.Name, functionsAndLines(node.ofNode))
		assert.Equal(t, "Sequential", node.ofNode.Layer)
	}
}

// checkOlderGraph checks a graph that was captured before the window, whose nodes have only the stack of the replay.
func checkOlderGraph(t *testing.T, work []stackedRecord) {
	require.NotEmpty(t, work)
	for _, one := range work {
		require.Nil(t, one.ofNode)
		require.True(t, hasFunction(one.ofLaunch, "replay"), "%s has %v", one.Name, functionsAndLines(one.ofLaunch))
	}
}

func checkWaits(t *testing.T, got recordedStacks) {
	counts := map[string]int{}
	inWait := 0
	for name, stacks := range got.calls {
		for _, stack := range stacks {
			counts[fmt.Sprint(name, " with a stack: ", stack != nil)]++
			if strings.Contains(name, "Synchronize") && hasFunction(stack, "wait") {
				inWait++
			}
		}
	}
	t.Log(counts)
	assert.GreaterOrEqual(t, inWait, 20, "synchronisations that name the program's line")
}
