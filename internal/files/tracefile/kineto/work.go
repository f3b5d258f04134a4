package kineto

import (
	"cmp"
	"math"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/nvcounters"
)

// call gives the sink a call of the vendor's API.
func (t *trace) call(to tracefile.Process, e *event, name string, end int64) error {
	c := tracefile.Call{
		Name:        name,
		Thread:      e.thread(),
		Correlation: e.number[correlation],
		Start:       e.start,
		End:         end,
		Grid:        e.grid,
		Block:       e.block,
	}
	// On ROCm a kernel's shape is copied from its call, or is only there. These two
	// calls count the grid in work-items.
	if name == "hipExtModuleLaunchKernel" || name == "hipHccModuleLaunchKernel" {
		for i, items := range c.Grid {
			block := uint64(max(c.Block[i], 1))
			c.Grid[i] = uint32((uint64(items) + block - 1) / block)
		}
	}
	if e.callKind == 0 {
		c.Classify(&t.functions)
	} else {
		// Our own export has an event of its own for the launch.
		c.Correlation = 0
		c.Kind = e.callKind
		c.Bytes = e.number[size]
		c.Error = e.callError
	}
	return t.sink.Call(to, c)
}

// or returns a number among the arguments, or else what the event's track says.
func (a *args) or(i int, otherwise uint64) uint64 {
	if a.has[i] {
		return a.number[i]
	}
	return otherwise
}

func (e *event) device() uint32 { return uint32(e.or(device, e.plainPID)) }

// work gives the sink a kernel, a copy, a set or a graph.
func (t *trace) work(to tracefile.Process, e *event, name string, end int64) error {
	r := &t.record
	*r = activity.Record{
		Device:      e.device(),
		Stream:      e.or(stream, e.tid),
		Correlation: e.number[correlation],
		Start:       e.start,
		End:         end,
		Graph:       e.number[graph],
		Node:        e.number[node],
	}
	switch e.category {
	case memcpy:
		r.Kind = activity.Memcpy
		r.Bytes = e.number[size]
		r.Direction = direction(name)
		r.HostMemory = hostMemory(name)
	case memset:
		r.Kind = activity.Memset
		r.Bytes = e.number[size]
	case wholeGraph:
		r.Kind = activity.Graph
	default:
		r.Kind = activity.Kernel
		r.Name = cmp.Or(e.symbol, name)
		r.Grid = e.grid
		r.Block = e.block
		r.Registers = uint32(min(e.number[registers], math.MaxUint32))
		r.SharedMemory = uint32(min(e.number[sharedMemory], math.MaxUint32))
		err := t.collective(to, e)
		if err != nil {
			return err
		}
	}
	return t.sink.Record(to, r)
}

// directions has CUDA's words, in which A is an array on the device, and those of old ROCm.
var directions = map[string]activity.Direction{
	"HtoD":               activity.HostToDevice,
	"HtoA":               activity.HostToDevice,
	"CopyHostToDevice":   activity.HostToDevice,
	"DtoH":               activity.DeviceToHost,
	"AtoH":               activity.DeviceToHost,
	"CopyDeviceToHost":   activity.DeviceToHost,
	"DtoD":               activity.DeviceToDevice,
	"AtoA":               activity.DeviceToDevice,
	"AtoD":               activity.DeviceToDevice,
	"DtoA":               activity.DeviceToDevice,
	"CopyDeviceToDevice": activity.DeviceToDevice,
	"HtoH":               activity.HostToHost,
	"PtoP":               activity.PeerToPeer,
}

// direction reads a name such as "Memcpy DtoH (Device -> Pinned)".
func direction(name string) activity.Direction {
	word, _, _ := strings.Cut(strings.TrimPrefix(name, "Memcpy "), " ")
	return directions[word]
}

// hostMemory reads such a name too.
func hostMemory(name string) activity.HostMemory {
	switch {
	case strings.Contains(name, "Pageable"):
		return activity.Pageable
	case strings.Contains(name, "Pinned"):
		return activity.Pinned
	}
	return 0
}

// ranges counts the launches that a kernel's counters cover.
var ranges = activity.Counter{
	Name:        "ranges",
	Unit:        "{range}",
	Description: "Ranges in which Kineto measured the counters.",
	Summable:    true,
}

// counterRange makes no record, since Kineto spreads the ranges evenly over the
// run: their times are not the kernels'.
func (t *trace) counterRange(to tracefile.Process, e *event, name string, end int64) error {
	if name == "" {
		name = "unnamed"
	}
	sample := activity.CounterSample{
		Device:      e.device(),
		Kernel:      name,
		Correlation: e.number[correlation],
		Start:       e.start,
		End:         end,
	}
	for _, v := range append(e.values, value{ranges.Name, 1}) {
		if !t.counters[v.name] {
			if err := t.sink.Counter(describe(v.name)); err != nil {
				return err
			}
			if len(t.counters) < maxValues {
				t.counters[v.name] = true
			}
		}
		sample.Name = v.name
		sample.Value = v.value
		if err := t.sink.Sample(to, &sample); err != nil {
			return err
		}
	}
	return nil
}

func describe(name string) activity.Counter {
	if name == ranges.Name {
		return ranges
	}
	return nvcounters.DescribeAll([]string{name})[0]
}
