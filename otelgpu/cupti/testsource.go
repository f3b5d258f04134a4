package cupti

import (
	"sync"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/osthread"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/goroutine"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptitrace"
)

// A TestSource stands in for a GPU in tests, on any platform. Give it to
// otelgpu.WithSource, and call Launch where the code under test would call CUDA.
// Its device 0 is named as a test source, never as hardware. It is safe for
// concurrent use.
type TestSource struct {
	mu         sync.Mutex
	on         bool
	last       uint32 // the correlation id of the last launch
	translator *cuptitrace.Translator
	ready      activity.Batch
	fed        []Record
}

var _ activity.Capturer = (*TestSource)(nil)

// NewTestSource returns a source with no records and capture off.
func NewTestSource() *TestSource {
	s := &TestSource{translator: cuptitrace.NewTranslator()}
	s.ready.Devices = []activity.Device{{ID: "test-0", Vendor: "none", Model: "otelgpu test source"}}
	return s
}

// Feed delivers records as they are, whether capture is on or not.
func (s *TestSource) Feed(records ...Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fed = append(s.fed, records...)
	for _, r := range records {
		s.add(r)
	}
}

// Records returns what was fed since the last call, as [Session.Records] would,
// for code that reads a session through an interface.
func (s *TestSource) Records() ([]Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fed := s.fed
	s.fed = nil
	return fed, nil
}

// Launch acts out one launch call under the calling goroutine's
// scope, that causes the given kernels, copies, sets or graphs. Their Start and
// End count from the call, so End alone gives a duration. Like a GPU, it
// reports nothing while capture is off.
func (s *TestSource) Launch(work ...Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.on {
		return
	}
	now := activity.Now()
	s.last++
	scope := goroutine.Scope()
	if scope != 0 {
		s.translator.AddExternalID(cuptiabi.ScopeStack, scope, s.last)
	}
	first := len(s.ready.Records)
	for _, r := range work {
		s.add(r)
	}
	call := cuptitrace.Call{
		Name:        "cuLaunchKernel",
		Start:       now,
		Thread:      uint32(osthread.ID()),
		Correlation: s.last,
	}
	for i := range s.ready.Records[first:] {
		r := &s.ready.Records[first+i]
		r.Correlation = s.translator.Widen(s.last)
		r.Start += now
		r.End += now
		// Only a graph gives several records for one call.
		if len(work) > 1 {
			call.Name = "cuGraphLaunch"
			r.Node = uint64(i + 1)
		}
	}
	s.translator.AddCall(&s.ready, &call)
}

// add gives a record to the translator that a real source has, with the fields that such a source decodes.
func (s *TestSource) add(record Record) {
	switch r := record.(type) {
	case *ExternalCorrelation:
		s.translator.AddExternalID(uint32(r.Stack), r.ID, uint32(r.Correlation))
	case *API:
		s.translator.AddCall(&s.ready, &cuptitrace.Call{
			Name:        r.Name,
			Start:       r.Start,
			End:         r.End,
			Thread:      r.Thread,
			Correlation: uint32(r.Correlation),
			Result:      r.Result,
			Runtime:     r.Runtime,
		})
	case *Kernel:
		s.addWork(&r.Work, activity.Record{
			Kind:         activity.Kernel,
			Name:         r.Name,
			Grid:         r.Grid,
			Block:        r.Block,
			Registers:    r.Registers,
			SharedMemory: r.StaticSharedMemory + r.DynamicSharedMemory,
		})
	case *Memcpy:
		s.addWork(&r.Work, activity.Record{
			Kind:       activity.Memcpy,
			Direction:  cuptitrace.Direction(uint32(r.Copy)),
			HostMemory: cuptitrace.HostMemory(uint32(r.Source), uint32(r.Destination)),
			Bytes:      r.Bytes,
		})
	case *PeerMemcpy:
		s.addWork(&r.Work, activity.Record{Kind: activity.Memcpy, Direction: activity.PeerToPeer, Bytes: r.Bytes})
	case *Memset:
		s.addWork(&r.Work, activity.Record{Kind: activity.Memset, Bytes: r.Bytes})
	case *Graph:
		s.addWork(&r.Work, activity.Record{Kind: activity.Graph})
	case *Memory:
		cuptitrace.AddAllocation(&s.ready, uint32(r.Memory), activity.Allocation{
			Device:  uint32(r.Device),
			Address: r.Address,
			Bytes:   r.Bytes,
			Time:    r.Time,
			Freed:   r.Operation == MemoryReleased,
		})
	case *Device:
		cuptitrace.AddDevice(&s.ready, cuptitrace.Device{
			ID:      uint32(r.ID),
			Name:    r.Name,
			UUID:    r.UUID,
			Visible: r.Visible,
			MIG:     r.MIG,
			MIGUUID: r.MIGUUID,
		})
	}
}

// addWork completes a record with the fields that all device work has, and adds it.
func (s *TestSource) addWork(work *Work, record activity.Record) {
	record.Device = uint32(work.Device)
	record.Stream = uint64(work.Stream)
	record.Correlation = uint64(work.Correlation)
	record.Start = work.Start
	record.End = work.End
	record.Graph = uint64(work.Graph)
	record.Node = work.GraphNode
	s.translator.AddWork(&s.ready, &record)
}

// Capturing reports whether capture is on.
func (s *TestSource) Capturing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.on
}

// SetCapture implements [activity.Capturer].
func (s *TestSource) SetCapture(on bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.on = on
	return nil
}

// Read implements [activity.Source].
func (s *TestSource) Read(b *activity.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	*b, s.ready = s.ready, *b
	return nil
}

// SetProfiler does nothing: there is no profiler to tell.
func (s *TestSource) SetProfiler(bool) error { return nil }

// Flush does nothing: records are ready at once.
func (s *TestSource) Flush() error { return nil }

// Stop turns capture off.
func (s *TestSource) Stop() error { return s.SetCapture(false) }

// Close turns capture off.
func (s *TestSource) Close() error { return s.Stop() }
