package perfetto

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
)

// maxDevices is the number of devices that the header of one process lists.
const maxDevices = 1 << 12

// NewObserver returns an observer for one bridge or node, which adds its work to t.
func (t *Trace) NewObserver() bridge.Observer {
	return &feed{
		process:    t.newProcess(),
		devices:    map[uint32]activity.Device{},
		openScopes: map[uint64]*timeline.Scope{},
	}
}

// A feed moves the events of one bridge or node to Unix time, and adds them to a process. An event is moved by the
// clock's offset at its start, as spans are, so it keeps its length even if the wall clock steps meanwhile.
type feed struct {
	bridge.NopObserver
	process *process

	described bool
	resource  []activity.Attribute
	devices   map[uint32]activity.Device

	now   int64 // the time of the latest batch
	clock bridge.Clock

	// openScopes waits for the ends of scopes, which are on the batches' timeline until then.
	// The bridge bounds their number, and ends each one.
	openScopes map[uint64]*timeline.Scope
}

// Batch implements [bridge.Observer].
func (f *feed) Batch(b *activity.Batch, clock bridge.Clock) {
	f.now = max(f.now, b.Time)
	f.clock = clock
	f.updateHeader(b)
	for _, thread := range b.Threads {
		f.process.nameThread(thread)
	}
	for _, call := range b.Calls {
		offset := clock.Offset(call.Start)
		call.Start += offset
		call.End += offset
		f.process.addCall(&call)
	}
}

// updateHeader describes the process at its first batch, and again whenever its resource or its devices change.
func (f *feed) updateHeader(b *activity.Batch) {
	changed := !f.described
	if len(b.Resource) > 0 {
		f.resource = slices.Clone(b.Resource)
		changed = true
	}
	for _, device := range b.Devices {
		old, known := f.devices[device.Index]
		if old != device && (known || len(f.devices) < maxDevices) {
			f.devices[device.Index] = device
			changed = true
		}
	}
	if !changed {
		return
	}
	devices := slices.SortedFunc(maps.Values(f.devices), func(a, b activity.Device) int {
		return cmp.Compare(a.Index, b.Index)
	})
	f.process.describe(timeline.ProcessName(f.resource, b.Hardware), b.Hardware, f.resource, devices)
	f.described = true
}

func exportOwner(owner *bridge.Owner) timeline.Owner {
	return timeline.Owner{Name: owner.Operation, Span: owner.Span}
}

// ScopeBegan implements [bridge.Observer].
func (f *feed) ScopeBegan(s *bridge.Scope) {
	f.openScopes[s.ID] = &timeline.Scope{
		Parent:    s.Parent,
		Kind:      s.Kind,
		Name:      cmp.Or(s.Name, s.Owner.Operation, "scope"),
		Operation: s.Owner.Operation,
		Start:     s.Start,
		Thread:    s.Thread,
		Owner:     exportOwner(&s.Owner),
	}
}

// ScopeEnded implements [bridge.Observer].
func (f *feed) ScopeEnded(end bridge.ScopeEnd) {
	s := f.openScopes[end.ID]
	delete(f.openScopes, end.ID)
	offset := f.clock.Offset(s.Start)
	s.Start += offset
	s.End = end.Time + offset
	s.Open = end.Unfinished
	f.process.addScope(s)
}

// Record implements [bridge.Observer].
func (f *feed) Record(r *bridge.Record) {
	record := timeline.Record{
		Record: r.Record,
		Short:  r.Names.Short,
		Full:   r.Names.Full,
		Thread: r.Thread,
		Owner:  exportOwner(&r.Owner),
	}
	offset := f.clock.Offset(r.Start)
	record.Start += offset
	record.End += offset
	if r.Launched != 0 {
		record.Launched = r.Launched + offset
	}
	f.process.addRecord(&record)
}

// Run implements [bridge.LightObserver].
func (f *feed) Run(r *bridge.Run) {
	run := timeline.NewRun(r)
	run.Owner = exportOwner(&r.Owner)
	offset := f.clock.Offset(r.Start)
	run.Start += offset
	run.End += offset
	run.Launched += offset
	f.process.addRun(&run)
}

// Sample implements [bridge.Observer]. A sample with no time of its own gets that of its batch.
func (f *feed) Sample(s bridge.Sample) {
	sample := timeline.Sample{
		CounterSample: *s.CounterSample,
		Label:         string(timeline.AppendLabel(nil, s.CounterSample)),
		Unit:          s.Metric.Unit,
	}
	start := cmp.Or(s.Start, f.now)
	sample.Start = start + f.clock.Offset(start)
	f.process.addSample(&sample)
}

// Log implements [bridge.Observer].
func (f *feed) Log(l activity.Log, _ bridge.Owner) {
	l.Time += f.clock.Offset(l.Time)
	f.process.addLog(l)
}
