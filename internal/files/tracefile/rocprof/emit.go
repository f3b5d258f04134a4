package rocprof

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/apiname"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// An output gives the sink one process.
type output struct {
	*process
	id     tracefile.Process
	sink   tracefile.Sink
	budget *memoryBudget

	devices    map[reference]uint32
	lastDevice uint32

	launches idSet // the ids that work has
	traced   bool  // it has HIP calls
	byRange  bool  // some work has the id of a range
	callers  idSet // the threads whose calls and ranges it has

	catalog   map[string]activity.Counter
	functions *apiname.Cache
}

// A reference is how one part names an agent.
type reference struct {
	part  *part
	agent uint64
}

// emit gives the sink the events of all processes.
func (r *reader) emit(all []*process, sink tracefile.Sink) error {
	outputs := map[*process]*output{}
	catalog := map[string]activity.Counter{}
	functions := &apiname.Cache{}
	for i, c := range all {
		o := &output{
			process:   c,
			id:        tracefile.Process(i + 1),
			sink:      sink,
			budget:    &r.budget,
			catalog:   catalog,
			functions: functions,
			traced:    c.has(hipCall),
			devices:   map[reference]uint32{},
			launches:  idSet{},
			callers:   idSet{},
		}
		for _, p := range c.parts {
			if p.has(hipCall, otherCall, marker) {
				o.callers.join(p.threads)
			}
		}
		if err := c.describe(o.id, sink); err != nil {
			return err
		}
		outputs[c] = o
	}
	// Kernels come first, then copies, and then the rest, because each needs the ids and devices of those before.
	err := r.scan(func(p *part, e *event) error { return outputs[p.owner].kernel(p, e) }, kernel, profiled)
	if err == nil {
		err = r.scan(func(p *part, e *event) error { return outputs[p.owner].transfer(p, e) }, transfer)
	}
	if err == nil {
		err = r.scan(func(p *part, e *event) error {
			if e.kind == sample {
				return outputs[p.owner].sample(p, e)
			}
			return outputs[p.owner].callOrRange(p, e)
		}, sample, hipCall, otherCall, marker)
	}
	warn(all, outputs, sink)
	return err
}

// warn says once what any number of processes lack.
func warn(all []*process, outputs map[*process]*output, sink tracefile.Sink) {
	const addHIP = "add --hip-runtime-trace to rocprofv3"
	said := map[string]bool{}
	say := func(p *part, text string) {
		if !said[text] {
			said[text] = true
			sink.Warn(fmt.Errorf("%s: %s", p.path, text))
		}
	}
	for _, c := range all {
		o := outputs[c]
		first := c.parts[0]
		working := c.has(kernel, profiled, transfer)
		switch {
		case !working && !c.has(sample) && len(all) > 1 && !first.isWhole():
			say(first, "no file of kernels or copies has this one's threads and times, "+
				"so it is replayed as a process with no GPU work")
		case !working || o.traced || !c.has(marker):
		case o.byRange:
			say(first, "with no HIP calls in the trace, a kernel's wait counts from the start of its range; "+addHIP)
		default:
			say(first, "with no HIP calls in the trace, nothing ties the kernels to the ranges; "+addHIP)
		}
		if first.json != nil && first.json.unexplained {
			say(first, "some ids are missing from kernel_symbols, counters or strings, so their names are unknown")
		}
	}
}

// index returns the device that a part means by an agent, which it describes the first time.
func (o *output) index(p *part, agent uint64) (uint32, error) {
	index, known := o.devices[reference{p, agent}]
	if !known {
		d := o.device(p, agent)
		o.budget.spend(0)
		if err := o.sink.Device(o.id, d); err != nil {
			return 0, err
		}
		index = d.Index
		o.devices[reference{p, agent}] = d.Index
	}
	o.lastDevice = index
	return index, nil
}

func (o *output) record(k activity.Kind, e *event) activity.Record {
	r := activity.Record{
		Kind:        k,
		Stream:      e.stream,
		Correlation: o.correlation(e),
		Start:       int64(e.start),
		End:         int64(e.end),
	}
	if e.graph != 0 {
		r.Graph = e.graph
		r.Node = e.node + 1
	}
	return r
}

// correlation drops the id of work from a thread that made none of the calls: in a
// table that was merged from several processes, a call with that id is another's.
func (o *output) correlation(e *event) uint64 {
	if o.traced && e.thread != 0 && !o.callers.has(e.thread) {
		return 0
	}
	return e.correlation
}

func clamp32(n uint64) uint32 { return uint32(min(n, math.MaxUint32)) }

func (o *output) kernel(p *part, e *event) (err error) {
	r := o.record(activity.Kernel, e)
	r.Name = e.text
	r.Registers = clamp32(e.registers)
	r.SharedMemory = clamp32(e.lds)
	for i := range r.Grid {
		if e.block[0] != 0 && e.grid[0] != 0 {
			// The file counts the grid in work-items, and a record in blocks.
			block := uint64(max(clamp32(e.block[i]), 1))
			items := max(e.grid[i], 1)
			r.Block[i] = uint32(block)
			r.Grid[i] = clamp32((items-1)/block + 1)
		}
	}
	r.Device, err = o.index(p, e.agent)
	if err != nil {
		return err
	}
	o.launches.add(r.Correlation, o.budget)
	return cmp.Or(o.budget.err(), o.sink.Record(o.id, &r))
}

var directions = map[string]activity.Direction{
	"HOST_TO_DEVICE":   activity.HostToDevice,
	"DEVICE_TO_HOST":   activity.DeviceToHost,
	"DEVICE_TO_DEVICE": activity.DeviceToDevice,
	"HOST_TO_HOST":     activity.HostToHost,
}

func (o *output) transfer(p *part, e *event) (err error) {
	r := o.record(activity.Memcpy, e)
	r.Bytes = e.bytes
	r.Direction = directions[strings.TrimPrefix(strings.ToUpper(e.text), "MEMORY_COPY_")]
	switch r.Direction {
	case activity.HostToDevice:
		r.Device, err = o.index(p, e.peer)
	case activity.DeviceToHost, activity.DeviceToDevice:
		r.Device, err = o.index(p, e.agent)
	default:
		r.Device = o.lastDevice // it names no GPU, and a record needs one
	}
	if r.Direction == activity.DeviceToDevice && e.agent != e.peer {
		r.Direction = activity.PeerToPeer
	}
	if err != nil {
		return err
	}
	o.launches.add(r.Correlation, o.budget)
	return cmp.Or(o.budget.err(), o.sink.Record(o.id, &r))
}

// callOrRange gives the sink a range, or a call that work has the id of. Since ROCm 7.0, work
// that no traced call launched has the id of its range, which then stands for the call.
func (o *output) callOrRange(p *part, e *event) error {
	start := int64(e.start)
	end := int64(e.end)
	if e.kind == marker {
		marked := tracefile.Range{
			Name:   e.text,
			Thread: clamp32(e.thread),
			Start:  start,
			End:    end,
		}
		if err := o.sink.Range(o.id, marked); err != nil {
			return err
		}
	}
	if e.kind != hipCall && (!o.launches.has(e.correlation) || !o.sharesIDsWithWork(p)) {
		return nil
	}
	o.byRange = o.byRange || e.kind == marker
	call := tracefile.Call{
		Name:        e.text,
		Thread:      clamp32(e.thread),
		Correlation: e.correlation,
		Start:       start,
		End:         end,
	}
	if e.kind == hipCall {
		call.Classify(o.functions)
	}
	return o.sink.Call(o.id, call)
}

// sharesIDsWithWork reports whether a part's ids are surely those that the process's work has.
// Ranges and other calls join a process on less than HIP calls do.
func (o *output) sharesIDsWithWork(p *part) bool {
	for _, work := range o.parts {
		if !work.has(kernel, profiled, transfer) || p.window().apart(work.window(), maxCallGap) {
			continue
		}
		if len(work.threads) == 0 || work.threads.intersects(p.threads) {
			return true
		}
	}
	return false
}
