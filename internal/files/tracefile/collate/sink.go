package collate

import (
	"cmp"
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Sink is the [tracefile.Sink] of one reader, which has its own numbers for processes.
type Sink struct {
	run       *Run
	processes map[tracefile.Process]*process
	unix      bool
	err       error // the first, which all later calls return
}

// NewSink returns a sink that adds to r.
func (r *Run) NewSink() *Sink { return &Sink{run: r, processes: map[tracefile.Process]*process{}} }

// process returns the process that an id or its part stands for, and makes it if it is new.
func (s *Sink) process(id tracefile.Process) *process {
	id, _ = id.Split()
	p := s.processes[id]
	if p != nil {
		return p
	}
	p = &process{
		index:   uint64(len(s.run.processes)),
		sink:    s,
		devices: map[uint32]activity.Device{},
		threads: map[uint32]activity.Thread{},
		lost:    map[string]uint64{},
	}
	if p.index == maxProcesses {
		_ = s.fail(fmt.Errorf("more processes than the limit of %d", maxProcesses)) // the caller returns it
	} else {
		s.processes[id] = p
		s.run.processes = append(s.run.processes, p)
	}
	return p
}

// fail keeps the first error, and returns it.
func (s *Sink) fail(err error) error {
	s.err = cmp.Or(s.err, err)
	return s.err
}

// countDescriptions checks the limit on descriptions, of which there are more now.
func (s *Sink) countDescriptions(by int) error {
	s.run.described += by
	if s.run.described > maxDescriptions {
		return s.fail(fmt.Errorf("more devices, threads and counters than the limit of %d", maxDescriptions))
	}
	return s.err
}

// describe stores a description, which counts towards their limit if its key is new.
func describe[K comparable, V any](s *Sink, all map[K]V, key K, value V) error {
	before := len(all)
	all[key] = value
	return s.countDescriptions(len(all) - before)
}

func (s *Sink) Clock() { s.unix = true }

func (s *Sink) Warn(err error) { s.run.warn(err) }

func (s *Sink) Base(id tracefile.Process, unix int64) error {
	if unix < 0 || unix >= maxTime {
		return fmt.Errorf("%d is no Unix time in nanoseconds", unix)
	}
	s.process(id).base = unix
	return s.err
}

func (s *Sink) Resource(id tracefile.Process, list ...activity.Attribute) error {
	p := s.process(id)
	before := len(p.resource)
	for _, a := range list {
		if text, ok := a.Value.(string); ok {
			a.Value = clipName(text)
		}
		p.set(clipName(a.Key), a.Value)
	}
	return s.countDescriptions(len(p.resource) - before)
}

func (s *Sink) Thread(id tracefile.Process, t activity.Thread) error {
	return describe(s, s.process(id).threads, t.ID, activity.Thread{ID: t.ID, Name: clipName(t.Name)})
}

func (s *Sink) Device(id tracefile.Process, d activity.Device) error {
	d.ID = clipName(cmp.Or(d.ID, fmt.Sprint("gpu", d.Index)))
	d.Vendor = clipName(d.Vendor)
	d.Model = clipName(d.Model)
	return describe(s, s.process(id).devices, d.Index, d)
}

func (s *Sink) Counter(c activity.Counter) error {
	c.Name = clipName(c.Name)
	c.Unit = clipName(c.Unit)
	c.Block = clipName(c.Block)
	c.Description = clip.Text(c.Description, 2*maxText)
	c.Dimensions = nil
	return describe(s, s.run.catalog, c.Name, c)
}

func (s *Sink) Lose(id tracefile.Process, reason string, n uint64) {
	p := s.process(id)
	p.used = p.used || n > 0
	_ = describe(s, p.lost, reason, p.lost[reason]+n) // the next call returns it
}

// clipName cuts a name to its limit and makes it UTF-8.
func clipName(text string) string { return clip.Text(text, maxText) }

func (s *Sink) Range(id tracefile.Process, r tracefile.Range) error {
	p := s.process(id)
	if !p.noteInterval(r.Start, r.End) {
		return s.err
	}
	p.used = true
	p.ranges++
	// Of the ranges that start together, the longest is the outermost. Of equal ones, an annotation is.
	key := extsort.Key{p.index, uint64(r.Start), uint64(maxTime - r.End), oneIf(r.Operator)}
	row := pack(s.run.row[:0], s.name(clipName(r.Name)), uint64(r.Thread), oneIf(r.Delegated), oneIf(r.Detached))
	return s.add(&s.run.byTime, key, row)
}

func (s *Sink) Call(id tracefile.Process, c tracefile.Call) error {
	p := s.process(id)
	if c.Correlation == 0 && c.Kind == 0 || !p.noteInterval(c.Start, c.End) {
		return s.err
	}
	key := extsort.Key{p.index, c.Correlation, callRow, uint64(c.Start)}
	return s.add(&s.run.byLaunch, key, s.packExplanation(packCall(s.rowOf(id), &c), &c))
}

func (s *Sink) Record(id tracefile.Process, r *activity.Record) error {
	p := s.process(id)
	s.run.work++
	p.used = true
	if !r.Kind.Valid() || !p.noteInterval(r.Start, r.End) {
		p.lost[semconv.ReasonInvalid]++
		return s.err
	}
	key := extsort.Key{p.index, r.Correlation, recordRow, uint64(r.Start)}
	return s.add(&s.run.byLaunch, key, packRecord(s.rowOf(id), r, s.name(r.Name)))
}

// Sample keeps the value of a sample whose times make no sense.
func (s *Sink) Sample(id tracefile.Process, given *activity.CounterSample) error {
	p := s.process(id)
	sample := *given
	s.run.work++
	p.used = true
	if !p.noteInterval(sample.Start, sample.End) {
		sample.Start = 0
		sample.End = 0
	}
	row := packedSample{CounterSample: sample, name: s.name(clipName(sample.Name)), kernel: s.name(sample.Kernel)}
	row.dimensions = s.name(packAttributes(sample.Dimensions))
	key := extsort.Key{p.index, sample.Correlation, sampleRow, uint64(sample.Start)}
	return s.add(&s.run.byLaunch, key, row.pack(s.rowOf(id)))
}

// name returns the reference by which a row refers to a text.
func (s *Sink) name(text string) uint64 {
	ref, err := s.run.names.put(text)
	_ = s.fail(err) // add returns it
	return ref
}

func (s *Sink) add(to *extsort.Sorter, key extsort.Key, row []byte) error {
	s.run.row = row
	if s.err != nil {
		return s.err
	}
	return s.fail(to.Add(key, row))
}
