package nsys

import (
	"cmp"
	"math"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// graphShift is where the id of a node has the id of its graph.
const graphShift = 32

// onHost is the device of a graph whose first node runs on the host.
const onHost = math.MaxInt32

func (e *export) readWork() {
	e.readKernels()
	e.readCopies()
	e.readSets()
	// This table has the graphs whose nodes were not traced, as is Nsight's default.
	e.readRecords(e.db.Table("CUPTI_ACTIVITY_KIND_GRAPH_TRACE"), activity.Graph, func(*activity.Record) {})
}

// readRecords reads what all work has in common, and lets complete add what only its kind has.
func (e *export) readRecords(t *sqlite.Table, kind activity.Kind, complete func(*activity.Record)) {
	period := periodOf(t)
	globalID := t.Find("globalPid")
	device := t.Need("deviceId")
	stream := t.Find("streamId")
	correlation := t.Find("correlationId")
	graph := t.Find("graphId")
	node := t.Find("graphNodeId")
	var r activity.Record
	for t.Next() {
		p := e.process(globalID.Uint())
		start, end, known := e.times(period)
		if !known {
			e.sink.Lose(p.id, semconv.ReasonInvalid, 1)
			continue
		}
		r = activity.Record{
			Kind:        kind,
			Device:      e.useDevice(p, device.Uint32()),
			Stream:      stream.Uint(),
			Correlation: correlation.Uint(),
			Start:       start,
			End:         end,
			Graph:       graph.Uint(),
			Node:        node.Uint(),
		}
		r.Graph = cmp.Or(r.Graph, r.Node>>graphShift)
		complete(&r)
		e.db.Fail(e.sink.Record(p.id, &r))
	}
}

// useDevice notes that a device has work of a process, and returns its index.
func (e *export) useDevice(p *process, index uint32) uint32 {
	if index == onHost {
		index = p.lastDevice
	}
	if !p.devices[index] {
		put(e, p.devices, index, true)
	}
	p.lastDevice = index
	return index
}

func (e *export) readKernels() {
	t := e.db.Table("CUPTI_ACTIVITY_KIND_KERNEL")
	names := [...]sqlite.Column{t.Find("mangledName"), t.Find("demangledName"), t.Find("shortName")}
	grid := [...]sqlite.Column{t.Find("gridX"), t.Find("gridY"), t.Find("gridZ")}
	block := [...]sqlite.Column{t.Find("blockX"), t.Find("blockY"), t.Find("blockZ")}
	registers := t.Find("registersPerThread")
	staticMemory := t.Find("staticSharedMemory")
	dynamicMemory := t.Find("dynamicSharedMemory")
	e.readRecords(t, activity.Kernel, func(r *activity.Record) {
		for _, name := range names {
			if r.Name == "" {
				r.Name = e.strings.Of(name)
			}
		}
		for axis := range grid {
			r.Grid[axis] = grid[axis].Uint32()
			r.Block[axis] = block[axis].Uint32()
		}
		r.Registers = registers.Uint32()
		r.SharedMemory = staticMemory.Uint32() + dynamicMemory.Uint32()
	})
}

// directions has the values of ENUM_CUDA_MEMCPY_OPER. An array is on the device.
var directions = map[int64]activity.Direction{
	1:  activity.HostToDevice,
	2:  activity.DeviceToHost,
	3:  activity.HostToDevice,   // to an array
	4:  activity.DeviceToHost,   // from an array
	5:  activity.DeviceToDevice, // between arrays
	6:  activity.DeviceToDevice, // from an array
	7:  activity.DeviceToDevice, // to an array
	8:  activity.DeviceToDevice,
	9:  activity.HostToHost,
	10: activity.PeerToPeer,
	11: activity.HostToDevice,   // of unified memory
	12: activity.DeviceToHost,   // of unified memory
	13: activity.DeviceToDevice, // of unified memory
}

// The values of ENUM_CUDA_MEM_KIND for the host's memory. They are not CUPTI's.
const (
	pageableMemory = 0
	pinnedMemory   = 1
)

func (e *export) readCopies() {
	t := e.db.Table("CUPTI_ACTIVITY_KIND_MEMCPY")
	bytes := t.Find("bytes")
	direction := t.Find("copyKind")
	source := t.Find("srcKind")
	destination := t.Find("dstKind")
	e.readRecords(t, activity.Memcpy, func(r *activity.Record) {
		r.Bytes = bytes.Uint()
		r.Direction = directions[direction.Int()]
		switch r.Direction {
		case activity.HostToDevice:
			r.HostMemory = hostMemory(source)
		case activity.DeviceToHost:
			r.HostMemory = hostMemory(destination)
		case activity.HostToHost:
			r.HostMemory = max(hostMemory(source), hostMemory(destination)) // pageable, if either is
		}
	})
}

func hostMemory(kind sqlite.Column) activity.HostMemory {
	switch {
	case kind.Int() == pageableMemory && kind.IsNumber():
		return activity.Pageable
	case kind.Int() == pinnedMemory:
		return activity.Pinned
	}
	return 0
}

func (e *export) readSets() {
	t := e.db.Table("CUPTI_ACTIVITY_KIND_MEMSET")
	bytes := t.Find("bytes")
	e.readRecords(t, activity.Memset, func(r *activity.Record) { r.Bytes = bytes.Uint() })
}
