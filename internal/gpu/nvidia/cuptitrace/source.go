// Package cuptitrace turns CUPTI's records into vendor-neutral batches. [Source] captures in this process,
// and [NewDecoder] reads the ring of another process.
//
// A record goes from the ring through decode.go, which picks out its fields, to the [Translator], which
// adds it to a batch. Exact counters come between the two, in counters.go.
package cuptitrace

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/counters"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuda"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptilib"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/nvcounters"
)

// Options sets up a [Source]. The public cupti.SourceOptions has the same fields, and explains them.
type Options struct {
	GraphNodes     bool
	WholeGraphs    bool
	Memory         bool
	RingSize       int
	KernelCounters []string
	Stacks         bool
}

// A Source is the [activity.Capturer] for NVIDIA GPUs. capture/cupti_strategy.c decides what it records.
type Source struct {
	library *cuptilib.Library
	buffers *cuptilib.Buffers
	reader  *ringReader
	notes   *scopeNotes

	// wantsWholeGraphs is what the options come to with this CUPTI, had CUDA not started.
	wantsWholeGraphs bool

	mu      sync.Mutex
	stopped bool
	closed  bool // Only the goroutine that reads uses this.
}

var _ activity.Capturer = (*Source)(nil)

// NewSource takes CUPTI's activity buffers, with capture off.
func NewSource(options Options) (*Source, error) {
	counterNames, err := nvcounters.Expand(options.KernelCounters, counters.PerKernel)
	if err != nil {
		return nil, fmt.Errorf("cupti: kernel counters: %w", err)
	}
	library, err := cuptilib.Open()
	if err != nil {
		return nil, err
	}
	if err := capture.FollowGoroutines(); err != nil {
		return nil, err
	}
	if options.Stacks {
		if err := capture.FollowGoroutineStacks(); err != nil {
			return nil, err
		}
	}
	if err := capture.CheckMPS(); err != nil {
		return nil, err
	}
	version := library.Version()
	if version.Has(cuptiabi.SoundThreadBuffers) {
		// This is the default, which an earlier client may have changed. Without it one long kernel
		// holds back the records of every thread. The call fails after a first source.
		_ = library.SetAttribute(cuptiabi.AttributeThreadBuffers, 1, 1)
	}
	buffers, err := library.OpenBuffers(cuptilib.BufferOptions{RingSize: options.RingSize})
	if err != nil {
		return nil, explain(library, err)
	}
	library.NoteKindsLeftOn()
	s := &Source{
		library:          library,
		buffers:          buffers,
		reader:           newRingReader(buffers.Ring),
		notes:            newScopeNotes(),
		wantsWholeGraphs: !options.GraphNodes && (options.WholeGraphs || version.Has(cuptiabi.SoundWholeGraphs)),
	}
	early := !cuda.Started()
	if len(counterNames) > 0 {
		library.OpenCounters(strings.Join(counterNames, ","))
	}
	result := capture.Begin(early, early && s.wantsWholeGraphs, options.Memory)
	if err := library.Check("enabling activity records", result); err != nil {
		library.CloseCounters()
		return nil, errors.Join(explain(library, err), buffers.Close())
	}
	capture.WantScopeNotes(true, options.Stacks)
	return s, nil
}

// explain adds the likely cause to the errors that CUPTI gives when it cannot work with the driver.
func explain(library *cuptilib.Library, err error) error {
	result := cuptilib.ResultOf(err)
	if result != cuptilib.ResultUnknown && result != cuptilib.ResultNotInitialized {
		return err
	}
	return &activity.UnsupportedError{
		Feature: "GPU capture",
		Cause:   fmt.Sprintf("CUPTI %v at %s cannot use the driver (%v)", library.Version(), library.Path(), err),
		Remedy:  "check that nvidia-smi shows a GPU, and that the driver is no older than CUPTI",
	}
}

// GraphsWarning returns what to tell the user if graphs are not traced in the way that the options ask for.
func (s *Source) GraphsWarning() error {
	whole := capture.WholeGraphs()
	switch {
	case s.wantsWholeGraphs && !whole:
		return errors.New("otelgpu: CUDA started before otelgpu did, so graphs are traced node by node, " +
			"which slows them; call otelgpu.Start before the first CUDA call")
	case whole && !s.wantsWholeGraphs:
		return errors.New("otelgpu: graphs are traced whole, as in the session before, " +
			"since this CUPTI cannot safely stop that; " +
			"ask for graph nodes in the first session, or use CUPTI 13.0 Update 1 or later")
	}
	return nil
}

// SetCapture implements [activity.Capturer].
func (s *Source) SetCapture(on bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return cuptilib.ErrClosed
	}
	return s.library.Check("switching capture", capture.Switch(on))
}

// SetProfiler implements [activity.Capturer].
func (s *Source) SetProfiler(on bool) error { return cuda.SetProfiler(on) }

// Push makes scope that of the calling thread's launches, until Pop.
func (s *Source) Push(scope uint64) error {
	return s.library.Check("cuptiActivityPushExternalCorrelationId", capture.Push(scope))
}

// Pop undoes Push.
func (s *Source) Pop() error {
	return s.library.Check("cuptiActivityPopExternalCorrelationId", capture.Pop())
}

// Flush implements [activity.Capturer].
func (s *Source) Flush() error {
	if s.closed {
		return cuptilib.ErrClosed
	}
	err := s.buffers.Flush()
	capture.CheckForFaults()
	return err
}

// Read implements [activity.Source].
func (s *Source) Read(batch *activity.Batch) error {
	if s.closed {
		return cuptilib.ErrClosed
	}
	// A whole read may hold nothing of use, such as polling calls, and an empty batch must mean an empty ring.
	more, readErr := s.reader.read(batch)
	for readErr == nil && more && batch.Len() == 0 {
		more, readErr = s.reader.read(batch)
	}
	dropped, droppedErr := s.buffers.TakeDropped()
	lossErr := s.reader.addLosses(batch, dropped)
	notices := s.reader.finish(batch, s.library.Version())

	s.notes.fetch()
	batch.Stacks = s.notes.appendNewStacks(batch.Stacks)
	s.notes.fillCalls(batch.Calls)
	s.notes.fill(batch.Launches)
	return errors.Join(readErr, droppedErr, lossErr, notices)
}

// Stop implements [activity.Capturer]. Work that is still running after 200 ms gets records with zero times.
func (s *Source) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil
	}
	s.stopped = true
	capture.End(!cuda.Started())
	defer s.library.CloseCounters()
	return s.library.Check("cuptiActivityFlushAll", capture.DrainBuffers())
}

// Close implements [activity.Source]. Closing twice is harmless.
func (s *Source) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	err := s.Stop()
	capture.WantScopeNotes(false, false)
	return errors.Join(err, s.buffers.Close())
}
