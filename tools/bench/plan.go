//go:build linux

package main

import "slices"

// A workload is a kind of request, and the size of its blocks. Workers get the exported fields.
type workload struct {
	Name     string // of its spans
	Step     string // deep, a function of kernels.c, a method of models.py's Model (with Torch), or a key of untuned.py
	Torch    bool   // the workload needs PyTorch
	Sampled  bool   // only one request in a hundred is sampled
	InFlight int    // requests that are open at once, if more than one
	Lead     int    // untimed requests at the start of a block
	Requests int    // timed requests in a block

	title      string // in the table
	units      int    // launches, replays or steps in a request
	minRecords int    // the fewest records that a request makes
	hasGraphs  bool   // so some versions of CUPTI give more records than there are launches
}

var (
	tiny = &workload{
		Name:       "tiny",
		Step:       "tiny",
		Lead:       1,
		Requests:   5,
		title:      "tiny launch",
		units:      1000,
		minRecords: 1000,
	}
	deep = &workload{
		Name:       "deep",
		Step:       "deep",
		Lead:       1,
		Requests:   5,
		title:      "tiny launch under 60 frames",
		units:      1000,
		minRecords: 1000,
	}
	eager = &workload{
		Name:       "eager",
		Step:       "eager",
		Torch:      true,
		Lead:       1,
		Requests:   6,
		title:      "eager step",
		units:      1,
		minRecords: 100,
	}
	graph = &workload{
		Name:       "graph",
		Step:       "graph",
		Torch:      true,
		Lead:       1,
		Requests:   2,
		title:      "graph replay",
		units:      10,
		minRecords: 10,
		hasGraphs:  true,
	}
	train = &workload{
		Name:       "train",
		Step:       "train",
		Torch:      true,
		Lead:       1,
		Requests:   1,
		title:      "training step",
		units:      1,
		minRecords: 200,
	}
	generate = &workload{
		Name:       "generate",
		Step:       "generate",
		Torch:      true,
		Lead:       1,
		Requests:   2,
		title:      "transformers' generate",
		units:      1,
		minRecords: 1000,
	}
	convolution = &workload{
		Name:       "conv",
		Step:       "conv",
		Torch:      true,
		Lead:       1,
		Requests:   8,
		title:      "convolutional net",
		units:      1,
		minRecords: 50,
	}
	jaxLoop = &workload{
		Name:       "jax",
		Step:       "jax",
		Lead:       1,
		Requests:   5,
		title:      "JAX step",
		units:      20,
		minRecords: 20,
		hasGraphs:  true,
	}
	counted = &workload{
		Name:       "counted",
		Step:       "train",
		Torch:      true,
		Lead:       1,
		Requests:   1,
		title:      "training step, device metrics and 1 kHz sampling",
		units:      1,
		minRecords: 200,
	}
	sampled1 = &workload{
		Name:       "sampled-1",
		Step:       "eager",
		Torch:      true,
		Sampled:    true,
		Lead:       1,
		Requests:   100,
		title:      "eager step, 1% sampled, 1 in flight",
		units:      1,
		minRecords: 100,
	}
	sampled64 = &workload{
		Name:       "sampled-64",
		Step:       "eager",
		Torch:      true,
		Sampled:    true,
		InFlight:   64,
		Lead:       1,
		Requests:   100,
		title:      "eager step, 1% sampled, 64 in flight",
		units:      1,
		minRecords: 100,
	}
	goTiny = &workload{
		Name:       "go-tiny",
		Step:       "tiny",
		Lead:       1,
		Requests:   5,
		title:      "tiny launch, Go",
		units:      1000,
		minRecords: 1000,
	}
	goGraph = &workload{
		Name:       "go-graph",
		Step:       "graph",
		Lead:       1,
		Requests:   2,
		title:      "graph replay, Go",
		units:      10,
		minRecords: 10,
	}
	soak = &workload{
		Name:       "soak",
		Step:       "soak",
		Requests:   1,
		minRecords: 4000,
	}
	// Light mode's work grows with requests and launches, and not with a graph's nodes.
	lightSoak = &workload{
		Name:       "soak",
		Step:       "short",
		Requests:   20,
		minRecords: 50,
	}
)

// The tracers, as BENCH_TRACER names them to a worker.
const (
	byNothing  = "none"
	byFloor    = "floor"    // CUPTI alone, with workers/floor.c
	byProfiler = "profiler" // torch.profiler
	byRun      = "run"      // otelgpu run
	bySDK      = "sdk"      // otelgpu's Go SDK
)

// An arm is a way to trace. It has one worker process at a time.
type arm struct {
	name   string
	group  string // as -arms names it; empty for an untraced base, which runs wherever it is needed
	tracer string
	inGo   bool     // the worker is this program, and not worker.py
	env    []string // further variables for the worker
	off    bool     // capture is off in its blocks
	wasOn  bool     // and was on before them

	light     bool // it runs in light mode
	hadWindow bool // and a profile window has closed before its blocks
}

// exports reports whether the arm's tracer is otelgpu, whose output reaches the worker's sink.
func (a *arm) exports() bool { return a.tracer == byRun || a.tracer == bySDK }

// A region that is never opened keeps capture off.
var inRegions = []string{"OTELGPU_MODE=region"}

var inLightMode = []string{"OTELGPU_MODE=light"}

var (
	none     = &arm{name: "no tracer", tracer: byNothing}
	control  = &arm{name: "no tracer (control)", group: "control", tracer: byNothing}
	floor    = &arm{name: "floor", group: "floor", tracer: byFloor}
	profiler = &arm{name: "torch.profiler", group: "profiler", tracer: byProfiler}
	run      = &arm{name: "run", group: "always", tracer: byRun}
	earlier  = &arm{name: "run, earlier build", group: "always", tracer: byRun}
	runOff   = &arm{
		name:   "run, never on",
		group:  "off",
		tracer: byRun,
		env:    inRegions,
		off:    true,
	}
	runAfter = &arm{
		name:   "run, off again",
		group:  "off",
		tracer: byRun,
		env:    inRegions,
		off:    true,
		wasOn:  true,
	}
	runOne = &arm{
		name:   "run, sampled",
		group:  "sampled",
		tracer: byRun,
		env:    []string{"OTELGPU_MODE=sampled", "OTEL_METRIC_EXPORT_INTERVAL=500"},
	}
	// Credit also accrues while a worker waits for its turn, so at the default share it would never run out.
	runMany = &arm{
		name:   "run, sampled, share 0.01",
		group:  "sampled",
		tracer: byRun,
		env:    slices.Concat(runOne.env, []string{"OTELGPU_SAMPLED_SHARE=0.01"}),
	}
	light = &arm{
		name:   "light",
		group:  "light",
		tracer: byRun,
		env:    inLightMode,
		light:  true,
	}
	lightAfter = &arm{
		name:      "light, after a window",
		group:     "after",
		tracer:    byRun,
		env:       inLightMode,
		light:     true,
		hadWindow: true,
	}

	runStacks = &arm{
		name:   "run, stacks",
		group:  "stacks",
		tracer: byRun,
		env:    []string{"OTELGPU_STACKS=true"},
	}
	profilerStacks = &arm{
		name:   "torch.profiler, stacks",
		group:  "stacks",
		tracer: byProfiler,
		env:    []string{"BENCH_STACKS=1"},
	}

	goNone    = &arm{name: "Go, no tracer", tracer: byNothing, inGo: true}
	goControl = &arm{name: "Go, no tracer (control)", group: "go", tracer: byNothing, inGo: true}
	goFloor   = &arm{name: "Go, floor", group: "go", tracer: byFloor, inGo: true}
	sdk       = &arm{name: "SDK", group: "go", tracer: bySDK, inGo: true}
	sdkOff    = &arm{
		name:   "SDK, never on",
		group:  "go",
		tracer: bySDK,
		inGo:   true,
		env:    inRegions,
		off:    true,
	}
	sdkAfter = &arm{
		name:   "SDK, off again",
		group:  "go",
		tracer: bySDK,
		inGo:   true,
		env:    inRegions,
		off:    true,
		wasOn:  true,
	}
)

// A comparison is a line of the table: the time of arm over that of base.
type comparison struct {
	row      string // as -rows names it
	workload *workload
	arm      *arm
	base     *arm
	target   float64 // the highest ratio that is acceptable, or zero for none
}

// The workloads run in the order in which they first appear.
var comparisons = []comparison{
	{"tiny", tiny, control, none, 0},
	{"tiny", tiny, floor, none, 0},
	{"tiny", tiny, profiler, none, 0},
	{"tiny", tiny, run, none, 0},
	{"tiny", tiny, run, earlier, 1.02},
	{"tiny", tiny, run, floor, 1.05},
	{"tiny", tiny, run, profiler, 1},
	{"tiny", tiny, light, none, 1.02},
	{"tiny", tiny, lightAfter, none, 1.02},
	{"tiny", tiny, lightAfter, light, 0},
	{"off", tiny, runOff, none, 1.01},
	{"off", tiny, runAfter, none, 1.01},

	{"tiny", goTiny, goControl, goNone, 0},
	{"tiny", goTiny, goFloor, goNone, 0},
	{"tiny", goTiny, sdk, goNone, 0},
	{"tiny", goTiny, sdk, goFloor, 1.05},
	{"off", goTiny, sdkOff, goNone, 1.01},
	{"off", goTiny, sdkAfter, goNone, 1.01},

	{"eager", eager, control, none, 0},
	{"eager", eager, floor, none, 0},
	{"eager", eager, profiler, none, 0},
	{"eager", eager, run, none, 0},
	{"eager", eager, run, earlier, 1.02},
	{"eager", eager, run, floor, 1.05},
	{"eager", eager, run, profiler, 1},
	{"eager", eager, light, none, 1.02},
	{"eager", eager, lightAfter, none, 1.02},
	{"eager", eager, lightAfter, light, 0},
	{"off", eager, runOff, none, 1.01},
	{"off", eager, runAfter, none, 1.01},

	// stacks.go has the targets of these, which are not ratios of times.
	{"stacks", deep, runStacks, run, 0},
	{"stacks", eager, runStacks, run, 0},
	{"stacks", eager, runStacks, none, 0},
	{"stacks", eager, profilerStacks, none, 0},

	{"graph", graph, control, none, 0},
	{"graph", graph, floor, none, 0},
	{"graph", graph, profiler, none, 0},
	{"graph", graph, run, none, 1.01},
	{"graph", graph, light, none, 1.01},
	{"graph", graph, lightAfter, none, 1.01},
	{"graph", graph, lightAfter, light, 0},
	{"graph", goGraph, goFloor, goNone, 0},
	{"graph", goGraph, sdk, goNone, 1.01},

	{"generate", generate, control, none, 0},
	{"generate", generate, profiler, none, 0},
	{"generate", generate, run, none, 0},
	{"generate", generate, run, earlier, 1.02},
	{"generate", generate, light, none, 1.02},

	{"conv", convolution, control, none, 0},
	{"conv", convolution, profiler, none, 0},
	{"conv", convolution, run, none, 0},
	{"conv", convolution, run, earlier, 1.02},
	{"conv", convolution, light, none, 1.02},

	{"jax", jaxLoop, control, none, 0},
	{"jax", jaxLoop, profiler, none, 0},
	{"jax", jaxLoop, run, none, 0},
	{"jax", jaxLoop, light, none, 1.02},

	{"sampled", sampled1, runOne, none, 1.02},
	{"sampled", sampled64, runMany, none, 1.02},

	{"train", train, control, none, 0},
	{"train", train, floor, none, 0},
	{"train", train, profiler, none, 0},
	{"train", train, run, none, 1.01},
	{"train", train, light, none, 1.005},

	{"counters", counted, run, none, 1.02},
}

// soaks compare the memory and CPU of a long run with those of an untraced program.
var soaks = []comparison{
	{row: "soak-run", workload: soak, arm: run, base: none},
	{row: "soak-sdk", workload: soak, arm: sdk, base: goNone},
	{row: "soak-light", workload: lightSoak, arm: light, base: none},
}

// A plan is the comparisons that were asked for.
type plan []comparison

func (p plan) workloads() (list []*workload) {
	for _, c := range p {
		list = appendUnique(list, c.workload)
	}
	return list
}

// arms returns the arms of one workload, or of all workloads if w is nil.
func (p plan) arms(w *workload) (list []*arm) {
	for _, c := range p {
		if w == nil || c.workload == w {
			list = appendUnique(list, c.base)
			list = appendUnique(list, c.arm)
		}
	}
	return list
}

func (c comparison) needsTorch() bool {
	return c.workload.Torch || c.arm == profiler || c.base == profiler
}

func appendUnique[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
