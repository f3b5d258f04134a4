package cupti

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptitrace"
)

// SourceOptions sets up a [Source]. The zero value is usable.
type SourceOptions struct {
	// GraphNodes reports each node of a graph in place of one record a launch. It is implied if CUDA
	// has started: CUPTI crashes when it traces, as a whole, a graph that was instantiated earlier.
	// Before CUPTI 13.0 Update 1, once CUDA has run under a source with whole graphs, later sources
	// have whole graphs too. The same holds for Memory.
	GraphNodes bool

	// WholeGraphs reports one record a launch also with CUPTI 12, which leaks memory for
	// each launch or can crash. Without it, GraphNodes is implied there.
	WholeGraphs bool

	// Memory reports allocations, also while capture is off.
	Memory bool

	// RingSize is as in [SessionOptions].
	RingSize int

	// KernelCounters names CUPTI metrics, or presets of them, to measure for each
	// kernel that is launched while capture is on. Such kernels run one at a time,
	// and several times over if the counters need several passes. It takes the
	// subscriber slot, and needs CUPTI 12.6. If the counters cannot be had, Read
	// says why, once, and tracing goes on.
	KernelCounters []string

	// Stacks gives each launch the stack of the goroutine that made it.
	Stacks bool
}

// A Source is the [activity.Capturer] for NVIDIA GPUs. It records device work
// and the calls that launch it, and leaves the subscriber slot free unless it
// has kernel counters. Some work that is launched while capture is off is recorded
// too, without its launch.
type Source struct{ source *cuptitrace.Source }

var _ activity.Capturer = (*Source)(nil)

// NewSource takes CUPTI's activity buffers, with capture off. It gives
// [ErrNotSupported] without a driver or CUPTI, or under MPS on a GPU before Hopper,
// and [ErrInUse] while another Source or [Session] is open.
func NewSource(options SourceOptions) (*Source, error) {
	source, err := cuptitrace.NewSource(cuptitrace.Options(options))
	if err != nil {
		return nil, err
	}
	return &Source{source}, nil
}

// SetCapture implements [activity.Capturer].
func (s *Source) SetCapture(on bool) error { return s.source.SetCapture(on) }

// SetProfiler calls cuProfilerStart or cuProfilerStop, for the thread's context or else
// for each active primary context. A driver without them gives [ErrNotSupported].
func (s *Source) SetProfiler(on bool) error { return s.source.SetProfiler(on) }

// Push makes scope that of the calling thread's launches, until Pop. Keep the goroutine on its thread
// in between. It is for a source that is used alone: the scopes of an otelgpu session need no Push.
func (s *Source) Push(scope uint64) error { return s.source.Push(scope) }

// Pop undoes [Source.Push].
func (s *Source) Pop() error { return s.source.Pop() }

// Flush implements [activity.Capturer].
func (s *Source) Flush() error { return s.source.Flush() }

// Read implements [activity.Source].
func (s *Source) Read(batch *activity.Batch) error { return s.source.Read(batch) }

// Stop implements [activity.Capturer]. Work that is still running after 200 ms
// gets records with zero times.
func (s *Source) Stop() error { return s.source.Stop() }

// Close implements [activity.Source]. Closing twice is harmless.
func (s *Source) Close() error { return s.source.Close() }
