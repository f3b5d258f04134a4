package timeline

import (
	"iter"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// A Process is one part of an export. All its times are Unix times. Its sequences are in no order, and reuse the
// value that they yield a pointer to.
type Process struct {
	ID       uint64
	Name     string
	Hardware bool // whether it stands for the machine's devices, which have nothing but samples
	Resource []activity.Attribute
	Devices  []activity.Device
	Threads  []activity.Thread

	Records iter.Seq[*Record]
	Runs    iter.Seq[*Run]
	Scopes  iter.Seq[*Scope]
	Logs    iter.Seq[activity.Log]
	Samples iter.Seq[*Sample]
}

// A Record is a device record with what it was joined to. Its Name is the symbol.
type Record struct {
	activity.Record
	Short string
	Full  string

	Launched int64 // zero if the launch is unknown
	Thread   uint32
	Scope    uint64 // the innermost scope around the launch, or zero
	Owner    Owner
}

// An Owner is the request that an item belongs to. The zero value stands for none.
type Owner struct {
	ID   uint64
	Name string
	Span activity.SpanContext // may be invalid
}

// A Scope is a scope of any kind.
type Scope struct {
	ID        uint64
	Parent    uint64
	Kind      activity.ScopeKind
	Name      string // never empty
	Operation string
	Start     int64
	End       int64 // the present, if the scope is open
	Open      bool
	Thread    uint32
	Depth     int // Scopes of one thread and depth do not overlap, except at the deepest of 64 depths.
	Owner     Owner
}

// A Sample is a value of a track. If it has a Kernel or a Correlation, it is an exact counter of a kernel.
type Sample struct {
	activity.CounterSample        // without its dimensions, and with the value as it came
	Label                  string // the name with its dimensions
	Unit                   string
}

// Processes yields each process, and the machine's devices, with the items that overlap the time between from and
// to, and with the earlier scopes that launched that work. If both are zero, it yields all items.
func (s *Snapshot) Processes(from, to Time) iter.Seq[*Process] {
	during := interval{int64(from), int64(to)}
	if during == (interval{}) {
		during = allTime
	}
	return func(yield func(*Process) bool) {
		for _, g := range s.groups {
			if len(g.lanes) > 0 && !yield(exportProcess(g, during)) {
				return
			}
		}
	}
}

func exportProcess(g *groupView, during interval) *Process {
	return &Process{
		ID:       g.id,
		Name:     g.name,
		Hardware: g.hardware,
		Resource: g.resource,
		Devices:  lastOfEach(g.devices, func(d activity.Device) uint32 { return d.Index }),
		Threads:  lastOfEach(g.threads, func(t activity.Thread) uint32 { return t.ID }),
		Records:  exportItems(exportRecord, during, g, streamLane),
		Runs:     exportItems(exportRun, during, g, runLane),
		Scopes:   exportScopes(g, during),
		Samples:  exportItems(exportSample, during, g, trackLane, kernelCounterLane),
		Logs: func(yield func(activity.Log) bool) {
			for ref := range itemsOf(logLane, during, g) {
				if !yield(exportLog(ref)) {
					return
				}
			}
		},
	}
}

// exportScopes yields the scopes that overlap an interval. A reader gives work to a request through the scope around
// its launch, so it also yields the earlier scopes of the requests that have work in the interval, back to the first
// launch of that work.
func exportScopes(g *groupView, during interval) iter.Seq[*Scope] {
	return func(yield func(*Scope) bool) {
		working := map[*request]bool{}
		sinceLaunches := during
		for _, kind := range workKinds {
			for ref := range itemsOf(kind, during, g) {
				if ref.request() != nil && ref.launched() != 0 {
					working[ref.request()] = true
					sinceLaunches.start = min(sinceLaunches.start, ref.launched()-launchTolerance)
				}
			}
		}
		var reused Scope
		for ref := range itemsOf(threadLane, sinceLaunches, g) {
			if !ref.item().overlaps(during) && !working[ref.request()] {
				continue
			}
			reused = exportScope(ref)
			if !yield(&reused) {
				return
			}
		}
	}
}

// launched returns the time of the launch of a record, or the first of a run. It is zero if that is unknown.
func (r itemRef) launched() int64 {
	if r.row.lane.kind == runLane {
		return r.run().launched
	}
	return r.record().launched
}

// lastOfEach returns the last value with each key, in the order in which the keys first appear.
func lastOfEach[T any](list []T, key func(T) uint32) []T {
	var result []T
	positions := map[uint32]int{}
	for _, value := range list {
		if position, seen := positions[key(value)]; seen {
			result[position] = value
			continue
		}
		positions[key(value)] = len(result)
		result = append(result, value)
	}
	return result
}

// exportItems converts the items of some kinds of lane, one at a time.
func exportItems[T any](convert func(itemRef) T, during interval, g *groupView, kinds ...laneKind) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		var reused T
		for _, kind := range kinds {
			for ref := range itemsOf(kind, during, g) {
				if ref.row.lane.isRoleTotal {
					continue // The export has the counters that this is the sum of.
				}
				reused = convert(ref)
				if !yield(&reused) {
					return
				}
			}
		}
	}
}

func (r itemRef) owner() Owner {
	request := r.request()
	if request == nil {
		return Owner{}
	}
	return Owner{ID: request.id, Name: *request.name.Load(), Span: request.context}
}

func exportRecord(ref itemRef) Record {
	extra := ref.record()
	return Record{
		Record: activity.Record{
			Kind:         extra.kind,
			Direction:    extra.direction,
			Device:       ref.row.lane.device,
			Stream:       ref.row.lane.number,
			Correlation:  extra.correlation,
			Start:        ref.item().start,
			End:          ref.item().end,
			Name:         ref.name().symbol,
			Grid:         extra.grid,
			Block:        extra.block,
			Registers:    extra.registers,
			SharedMemory: extra.sharedMemory,
			Bytes:        extra.bytes,
			Graph:        extra.graph,
			Node:         extra.node,
		},
		Short:    ref.name().short,
		Full:     ref.name().full,
		Launched: extra.launched,
		Thread:   extra.thread,
		Scope:    extra.scope,
		Owner:    ref.owner(),
	}
}

func exportScope(ref itemRef) Scope {
	extra := ref.scope()
	return Scope{
		ID:        extra.id,
		Parent:    extra.parent,
		Kind:      extra.kind,
		Name:      ref.name().short,
		Operation: ref.text(extra.operation),
		Start:     ref.item().start,
		End:       ref.item().end,
		Open:      ref.open,
		Thread:    uint32(ref.row.lane.number),
		Depth:     ref.row.depth,
		Owner:     ref.owner(),
	}
}

func exportLog(ref itemRef) activity.Log {
	extra := ref.log()
	return activity.Log{
		Scope:  extra.scope,
		Time:   ref.item().start,
		Thread: extra.thread,
		Text:   extra.text,
	}
}

func exportSample(ref itemRef) Sample {
	sample := activity.CounterSample{Start: ref.item().start, End: ref.item().end}
	l := ref.row.lane
	if l.kind == trackLane {
		sample.Name = l.counter
		sample.Device = l.device
		sample.Value = ref.extras.([]float64)[ref.index]
		return Sample{CounterSample: sample, Label: l.label, Unit: l.unit}
	}
	extra := &ref.extras.([]kernelCounterExtra)[ref.index]
	sample.Name = ref.name().short
	sample.Device = extra.device
	sample.Value = extra.value
	sample.Kernel = ref.text(extra.kernel)
	sample.Correlation = extra.correlation
	return Sample{CounterSample: sample, Label: ref.text(extra.label), Unit: ref.text(extra.unit)}
}
