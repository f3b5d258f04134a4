// Package gpu is the boundary between otelgpu and the makers of GPUs. Code outside a vendor's own folder
// reaches the vendor's libraries through a [Backend], which package vendors picks.
//
// A vendor implements two interfaces. [Backend] has what a running service needs. [Tools] adds what only
// the command needs, and lives in a package of its own so that no service links its dependencies.
// The C code in the vendors' callbacks is in the folder capture. To add a vendor, follow the steps in
// docs/dev/architecture.md.
package gpu

import (
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/counters"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/reading"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/ring"
)

// A Backend captures and measures the GPUs of one vendor. It has no state, and is safe for concurrent use.
type Backend interface {
	// Name is the vendor's value of OTELGPU_VENDOR.
	Name() string

	// Present reports whether the machine has the vendor's driver or GPUs.
	Present() bool

	// OpenCapture starts the vendor's tracer in this process, with capture off.
	OpenCapture(CaptureOptions) (activity.Capturer, error)

	// CheckLightMode returns an [activity.UnsupportedError] if the vendor has no light mode. It needs no GPU.
	CheckLightMode() error

	// SetProfiler does what that of an [activity.Capturer] does, for light mode, in which a service has none.
	SetProfiler(on bool) error

	// RingVendor is the number by which a ring says that it holds this vendor's records.
	// It is a value of enum otelgpu_vendor in capture/ring.h.
	RingVendor() uint32

	// NewDecoder reads the ring of another process. It needs none of the vendor's libraries.
	NewDecoder(*ring.Ring) ring.Decoder

	// OpenMetrics opens the source of the devices' own metrics, such as power and memory.
	OpenMetrics() (reading.Source, error)

	// Presets returns the words that stand for sets of counters.
	Presets() []string

	// ExpandCounters checks the syntax of a list of counters, and returns it without presets. It needs no GPU.
	ExpandCounters(list []string, use counters.Use) ([]string, error)

	// CheckSampleInterval checks the time between samples of counters. Zero stands for the default.
	CheckSampleInterval(time.Duration) error

	// OpenSampler starts sampling hardware counters.
	OpenSampler(SamplerOptions) (activity.Source, error)

	// SamplerReadInterval returns how often to read a sampler that has this time between samples.
	SamplerReadInterval(sampleInterval time.Duration) time.Duration
}

// CaptureOptions says what a [Backend] captures. A vendor ignores what it does not have.
type CaptureOptions struct {
	// GraphNodes and WholeGraphs say how graphs are traced. With neither, the backend chooses.
	GraphNodes  bool
	WholeGraphs bool

	// Memory reports allocations, also while capture is off.
	Memory bool

	// Stacks gives each launch the stack of the goroutine that made it.
	Stacks bool

	// RingSize bounds the bytes of records that wait to be read. Zero stands for the default.
	RingSize int

	// KernelCounters are measured for each kernel that is launched while capture is on.
	KernelCounters []string

	// SampledCounters are those that a sampler will be opened with, since a tracer may have to reserve them.
	SampledCounters []string

	// Warn is told if capture works, but not in the way that was asked for.
	Warn func(error)
}

// SamplerOptions says which hardware counters a [Backend] samples.
type SamplerOptions struct {
	// Counters has names and presets.
	Counters []string

	// Interval is the time between samples. Zero stands for the vendor's default.
	Interval time.Duration

	// Warn is told of what does not stop the sampler.
	Warn func(error)
}
