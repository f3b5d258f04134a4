package bridge

import (
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/cost"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
)

// An input holds all that differs between live capture and an imported trace. [New] chooses one, and no stage knows
// which. A recording replays as live input.
type input struct {
	newJoiner func(join.Config) join.Joiner
	scopes    join.ScopesConfig

	// refinesDevices lets a description add a vendor and a model to a device whose id stays the same. A file that
	// has no id for a device gives it the one that it would get anyway.
	refinesDevices bool

	// estimatesOverhead says that otelgpu captured the work, so that the cost of a launch is known.
	estimatesOverhead bool

	// These go into [summary.Config].
	maxOpenWeight   int
	smallestFirst   bool
	rootsShareTrace bool

	// This goes into [cost.Config].
	maxBacklog int

	// These go into [cost.KernelCountersConfig].
	profiledKernels int
	samplesByStart  bool
}

// liveInput is for records that come late and in any order, so its limits leave room for them to wait.
func liveInput() input {
	return input{
		newJoiner:         join.NewLive,
		scopes:            join.ScopesConfig{ReadNames: true, GoroutineLanes: true},
		estimatesOverhead: true,
		maxOpenWeight:     1 << 20,
		rootsShareTrace:   true,
		maxBacklog:        1 << 20,
		profiledKernels:   1 << 13,
	}
}

// importedInput is for a finished trace. Its importer has named the operations, and has put the records nearly in
// order. It must fit a small machine, and has no reason to hold records back.
func importedInput() input {
	return input{
		newJoiner:       join.NewPresorted,
		refinesDevices:  true,
		maxOpenWeight:   1 << 18,
		smallestFirst:   true,
		maxBacklog:      1 << 16,
		profiledKernels: 1 << 14,
		samplesByStart:  true,
	}
}

func (in *input) summaryConfig(c Config) summary.Config {
	return summary.Config{
		Window:          int64(c.Window),
		SpansPerSummary: c.SpansPerSummary,
		SpansPerTrace:   c.SpansPerTrace,
		SpansPerStep:    c.SpansPerStep,
		SpansPerSecond:  c.SpansPerSecond,
		NoChildren:      c.Detail == DetailSummary,
		KeepAll:         c.Detail == DetailAll,
		Unscoped:        c.Unscoped,
		MaxOpenWeight:   in.maxOpenWeight,
		SmallestFirst:   in.smallestFirst,
		RootsShareTrace: in.rootsShareTrace,
	}
}

func (in *input) costConfig(c Config) cost.Config {
	return cost.Config{MaxSeries: c.MaxSeries, MaxBacklog: in.maxBacklog}
}

func (in *input) kernelCountersConfig(c Config) cost.KernelCountersConfig {
	return cost.KernelCountersConfig{MaxSeries: c.MaxSeries, Generation: in.profiledKernels, ByStart: in.samplesByStart}
}
