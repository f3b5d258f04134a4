package otelgpu

import (
	"cmp"
	"slices"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/hardware"
)

// A Mode says when the GPU is being traced.
type Mode uint8

const (
	// ModeAlways traces all the time.
	ModeAlways = Mode(config.ModeAlways)
	// ModeSampled traces while a scope of a sampled span is open, up to the
	// share of the time that [WithSampledShare] sets.
	ModeSampled = Mode(config.ModeSampled)
	// ModeRegion traces while a [Region] is open.
	ModeRegion = Mode(config.ModeRegion)
	// ModeLight times each scope's work as a whole, and traces kernels only in profile windows. It is the
	// mode of a process that `otelgpu run --mode light` or the variables of `otelgpu env --mode light` have
	// started, whatever the options say. In another process, [Start] refuses it with [ErrNotSupported].
	ModeLight = Mode(config.ModeLight)
)

func (m Mode) String() string { return config.Mode(m).String() }

// Detail says which spans a summary gets.
type Detail = bridge.Detail

// The levels of detail: every activity if they fit and else an outline, the
// summary alone, or every record.
const (
	DetailTop     = bridge.DetailTop
	DetailSummary = bridge.DetailSummary
	DetailAll     = bridge.DetailAll
)

// settings are those of the table in package config, and what only an option can set.
type settings struct {
	config.Settings

	tracerProvider  trace.TracerProvider
	meterProvider   metric.MeterProvider
	source          activity.Capturer
	hardwareSources []activity.Source
	switchWait      time.Duration
	viewer          Viewer // It may be nil.

	beforeOptions config.Settings // what the defaults and the variables give
	afterOptions  config.Settings // the same with the options, before Validate fills in what depends on them

	hardware hardware.Options // It follows from the rest.
}

// newSettings layers the options over the environment over the defaults.
func newSettings(options []Option) (settings, error) {
	c := settings{Settings: config.Defaults(config.SDK), switchWait: defaultSwitchWait}
	environmentErr := c.ReadEnvironment(nil)
	c.beforeOptions = c.Settings
	for _, option := range options {
		option.apply(&c)
	}
	c.afterOptions = c.Settings
	c.hardware = hardware.Options{Hardware: c.Hardware, Sources: c.hardwareSources}
	err := cmp.Or(environmentErr, c.Validate(), c.hardware.Prepare())
	if err != nil {
		return c, err
	}
	c.KernelCounters, err = hardware.KernelCounters(c.KernelCounters, c.Mode == config.ModeRegion, c.Hardware.Counters)
	return c, err
}

// An Option sets up [Start]. Options override the OTELGPU_* variables.
type Option interface{ apply(*settings) }

type option func(*settings)

func (o option) apply(c *settings) { o(c) }

// WithTracerProvider sets where spans go. The default is the global provider.
func WithTracerProvider(p trace.TracerProvider) Option {
	return option(func(c *settings) { c.tracerProvider = p })
}

// WithMeterProvider sets where metrics go. The default is the global provider.
func WithMeterProvider(p metric.MeterProvider) Option {
	return option(func(c *settings) { c.meterProvider = p })
}

// WithSource replaces the GPU, as with cupti.NewTestSource. The session closes it.
// Any scopes that it yields count as [activity.ScopePlain]. It turns device metrics
// and sampled counters off, unless later options ask for them.
func WithSource(source activity.Capturer) Option {
	return option(func(c *settings) {
		c.source = source
		c.Hardware = config.Hardware{}
	})
}

// WithHardwareSource exports the samples of whole devices that a further source
// gives, such as a sampler of package aql, as those of [WithCounters] are. The
// session reads it every 100 ms, and closes it.
func WithHardwareSource(source activity.Source) Option {
	return option(func(c *settings) { c.hardwareSources = append(c.hardwareSources, source) })
}

// WithMode sets when the GPU is traced. The default is [ModeAlways].
func WithMode(mode Mode) Option { return option(func(c *settings) { c.Mode = config.Mode(mode) }) }

// WithSampledShare bounds the share of the time that [ModeSampled] traces, over
// the long run. The default is 0.1.
func WithSampledShare(share float64) Option {
	return option(func(c *settings) { c.SampledShare = share })
}

// WithGraphNodes traces each node of a CUDA graph, which slows its launches. The
// default is one span a launch, except with CUPTI 12, which leaks memory for each such
// span; false asks for them even there. This cannot change after Start.
func WithGraphNodes(on bool) Option {
	return option(func(c *settings) { c.Graphs = config.GraphNodes(on) })
}

// WithMaxThreads makes scopes pin their goroutines to OS threads, up to n at once. It is for
// a program that sets CUDA's or HIP's current device in one call and counts on it in the next,
// without [runtime.LockOSThread]. Go ends a program that pulls an [iter.Pull] iterator across
// the edge of such a pin. Tracing needs no pin, and the default is 0.
func WithMaxThreads(n int) Option { return option(func(c *settings) { c.MaxThreads = n }) }

// WithRingSize sets the bytes for records that wait to be read. The default is 32 MiB.
func WithRingSize(bytes int) Option { return option(func(c *settings) { c.RingSize = bytes }) }

// WithRecording also writes all that is captured to a file, for otelgpu replay.
// It replaces a file that is there.
func WithRecording(path string) Option { return option(func(c *settings) { c.Record = path }) }

// WithRecordingLimit ends the recording once it holds about this many bytes.
// Tracing goes on. The default is 1 GiB.
func WithRecordingLimit(bytes int64) Option {
	return option(func(c *settings) { c.RecordLimit = bytes })
}

// WithStacks gives each launch on an NVIDIA GPU the stack of its goroutine, so that spans and findings name the line.
// It has no effect in [ModeLight]. The default is false.
func WithStacks(on bool) Option { return option(func(c *settings) { c.Stacks = config.Choose(on) }) }

// WithDetail sets which spans a summary gets. The default is [DetailTop].
func WithDetail(detail Detail) Option { return option(func(c *settings) { c.Bridge.Detail = detail }) }

// WithWindow sets the longest that a summary collects records. The default is 1 s.
func WithWindow(window time.Duration) Option {
	return option(func(c *settings) { c.Bridge.Window = window })
}

// WithSpansPerSummary bounds a summary with its children. The default is 64.
func WithSpansPerSummary(n int) Option {
	return option(func(c *settings) { c.Bridge.SpansPerSummary = n })
}

// WithSpansPerTrace bounds the GPU spans in a trace. The default is 1,000.
func WithSpansPerTrace(n int) Option { return option(func(c *settings) { c.Bridge.SpansPerTrace = n }) }

// WithSpansPerSecond sets the rate past which detail degrades toward summaries;
// a negative one means no limit. The default is 5,000, and none with [DetailAll].
func WithSpansPerSecond(n int) Option {
	return option(func(c *settings) { c.Bridge.SpansPerSecond = n })
}

// WithMaxSeries bounds the series of each metric by kernel or by operation. The
// default is 1,000.
func WithMaxSeries(n int) Option { return option(func(c *settings) { c.Bridge.MaxSeries = n }) }

// WithUnscoped gives periodic root traces to work outside any span. By default
// such work shows in metrics alone.
func WithUnscoped(on bool) Option { return option(func(c *settings) { c.Bridge.Unscoped = on }) }

// WithDeviceMetrics exports the utilisation, memory, power, clocks and errors of
// the machine's GPUs. The default is true. Without them, cost has no joules.
func WithDeviceMetrics(on bool) Option {
	return option(func(c *settings) { c.Hardware.DeviceMetrics = on })
}

// WithCounters samples hardware counters, and gives spans their values and a
// verdict. It takes the presets compute, memory and cache, and the names that
// `otelgpu counters` lists. No other program can read counters meanwhile. If they
// cannot be had, otel.Handle hears why and tracing goes on.
func WithCounters(names ...string) Option {
	return option(func(c *settings) { c.Hardware.Counters = slices.Clone(names) })
}

// WithCounterInterval sets the time between the samples of [WithCounters], from
// 100 µs to 100 ms. The default is 1 ms. On AMD GPUs the least is 10 ms, and the
// default 100 ms.
func WithCounterInterval(interval time.Duration) Option {
	return option(func(c *settings) { c.Hardware.Interval = interval })
}

// WithKernelCounters counts exactly for each kernel that is launched in a [Region].
// Those kernels run one at a time and may be replayed, which is many times slower.
// On AMD GPUs all kernels run one at a time from then on, in a region or not.
// It takes names as [WithCounters] does, needs [ModeRegion], and excludes that option.
func WithKernelCounters(names ...string) Option {
	return option(func(c *settings) { c.KernelCounters = slices.Clone(names) })
}
