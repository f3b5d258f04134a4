// Package sinktest has a sink that keeps what a reader gives it, for tests.
package sinktest

import (
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// A Sink is a [tracefile.Sink]. The zero value is ready.
type Sink struct {
	Unix      bool
	Processes map[tracefile.Process]*Process
	Catalog   map[string]activity.Counter
	Warnings  []error
}

// A Process holds what was said of one, in the order of arrival.
type Process struct {
	Base        int64
	Resource    map[string]any
	Threads     map[uint32]string
	Devices     map[uint32]activity.Device
	Ranges      []tracefile.Range
	Calls       []tracefile.Call
	Functions   []tracefile.Function
	Links       []tracefile.Link
	Records     []activity.Record
	Collectives []activity.Collective
	Samples     []activity.CounterSample
	Lost        map[string]uint64
}

// Of returns a process with all its parts, which is empty if nothing was said of it.
func (s *Sink) Of(id tracefile.Process) *Process {
	id, _ = id.Split()
	if s.Processes == nil {
		s.Processes = map[tracefile.Process]*Process{}
	}
	if s.Processes[id] == nil {
		s.Processes[id] = &Process{
			Resource: map[string]any{},
			Threads:  map[uint32]string{},
			Devices:  map[uint32]activity.Device{},
			Lost:     map[string]uint64{},
		}
	}
	return s.Processes[id]
}

// Clock sets Unix.
func (s *Sink) Clock() { s.Unix = true }

// Base keeps the last.
func (s *Sink) Base(p tracefile.Process, unix int64) error {
	s.Of(p).Base = unix
	return nil
}

// Resource keeps the last value of each key.
func (s *Sink) Resource(p tracefile.Process, list ...activity.Attribute) error {
	for _, a := range list {
		s.Of(p).Resource[a.Key] = a.Value
	}
	return nil
}

// Thread keeps the last name of each.
func (s *Sink) Thread(p tracefile.Process, t activity.Thread) error {
	s.Of(p).Threads[t.ID] = t.Name
	return nil
}

// Device keeps the last description of each.
func (s *Sink) Device(p tracefile.Process, d activity.Device) error {
	s.Of(p).Devices[d.Index] = d
	return nil
}

// Range keeps r.
func (s *Sink) Range(p tracefile.Process, r tracefile.Range) error { return keep(&s.Of(p).Ranges, r) }

// Call keeps c.
func (s *Sink) Call(p tracefile.Process, c tracefile.Call) error { return keep(&s.Of(p).Calls, c) }

// Function keeps f.
func (s *Sink) Function(p tracefile.Process, f tracefile.Function) error {
	return keep(&s.Of(p).Functions, f)
}

// Link keeps l.
func (s *Sink) Link(p tracefile.Process, l tracefile.Link) error { return keep(&s.Of(p).Links, l) }

// Record keeps a copy of r.
func (s *Sink) Record(p tracefile.Process, r *activity.Record) error {
	return keep(&s.Of(p).Records, *r)
}

// Collective keeps a copy of c.
func (s *Sink) Collective(p tracefile.Process, c *activity.Collective) error {
	return keep(&s.Of(p).Collectives, *c)
}

// Counter keeps the last description of each.
func (s *Sink) Counter(c activity.Counter) error {
	if s.Catalog == nil {
		s.Catalog = map[string]activity.Counter{}
	}
	s.Catalog[c.Name] = c
	return nil
}

// Sample keeps a copy of sample.
func (s *Sink) Sample(p tracefile.Process, sample *activity.CounterSample) error {
	own := *sample
	own.Dimensions = slices.Clone(own.Dimensions)
	return keep(&s.Of(p).Samples, own)
}

// Assign leaves the part where it is.
func (s *Sink) Assign(_, _ tracefile.Process, _ bool) error { return nil }

// Origin keeps nothing.
func (s *Sink) Origin(tracefile.Process, string, bool) {}

// Discard forgets a process.
func (s *Sink) Discard(p tracefile.Process) { delete(s.Processes, p) }

// Lose adds to Lost.
func (s *Sink) Lose(p tracefile.Process, reason string, n uint64) { s.Of(p).Lost[reason] += n }

// Warn keeps err.
func (s *Sink) Warn(err error) { s.Warnings = append(s.Warnings, err) }

func keep[T any](list *[]T, item T) error {
	*list = append(*list, item)
	return nil
}
