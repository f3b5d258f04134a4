package rocprofiler

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/apiname"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/ring"
)

const (
	recordsPerRead = 1 << 14 // bounds the records of one batch
	maxAgents      = 256     // bounds the GPUs that a ring can declare
	maxAllocations = 1 << 18 // bounds the live allocations; further ones are not followed

	// vendorLossKind is the kind under which the ring counts what the library itself dropped.
	vendorLossKind = 0
)

// These are the values of enum otelgpu_rocm_work, which the frame of a call has as its detail.
const (
	callForMany = 1 // any number of records may follow the call
	callForNone = 2 // the call is no launch
)

// A frame is a struct otelgpu_rocm_frame, with which each entry of the ring begins.
type frame struct {
	kind   uint32
	detail uint32 // a kernel's registers, an operation or a status, by the kind
	offset int64  // moves the library's times to the timeline of activity.Now
}

// time converts a timestamp of the library. It leaves alone a zero, which stands for no time.
func (f frame) time(timestamp uint64) int64 {
	if timestamp == 0 {
		return 0
	}
	return int64(timestamp) + f.offset
}

// A markerRecord is what rocm_threads.c writes for a ROCTx call.
type markerRecord struct {
	_      uint64
	id     uint64
	parent uint64
	thread uint64
	time   uint64
}

// A decoder turns the ring's records into vendor-neutral ones. It needs no library, and trusts
// nothing in the ring, which may be another process's.
type decoder struct {
	ring         *ring.Ring
	gpus         map[AgentID]*gpu
	firstVisible *gpu                           // gets the copies that touch no GPU
	allocations  map[uint64]activity.Allocation // by address, which is all that a free gives
	counters     kernelCounters
	functions    apiname.Cache

	unknown uint64 // records of an unknown kind, in this read
	invalid uint64 // records of an unknown GPU, in this read
}

// A gpu is an agent that the ring has declared.
type gpu struct {
	Agent
	described bool // A batch has had its activity.Device.
}

// NewDecoder returns the decoder of a ring that the ROCm capture code fills, in any process.
func NewDecoder(r *ring.Ring) ring.Decoder { return newDecoder(r).read }

func newDecoder(r *ring.Ring) *decoder {
	return &decoder{
		ring:        r,
		gpus:        map[AgentID]*gpu{},
		allocations: map[uint64]activity.Allocation{},
	}
}

// read is a [ring.Decoder].
func (d *decoder) read(batch *activity.Batch) (more bool, err error) {
	ended := d.ring.Ended()
	taken := 0
	readErr := d.ring.Read(recordsPerRead, func(data []byte, first, second string) {
		taken++
		var f frame
		frameSize := fill(&f, data)
		d.add(batch, f, data[frameSize:], first, second)
	})
	more = taken == recordsPerRead
	lossErr := d.addLosses(batch)
	countersErr := d.finishCounters(batch, ended && !more)
	return more, errors.Join(readErr, lossErr, countersErr)
}

// add decodes one entry of the ring. The meaning of its two texts depends on its kind.
func (d *decoder) add(batch *activity.Batch, f frame, data []byte, first, second string) {
	switch f.kind {
	case capture.ROCmKindAgent:
		d.addAgent(batch, decodeAgent(data, first, second))
	case capture.ROCmKindCall:
		d.addCall(batch, f, data, first)
	case capture.ROCmKindDispatch:
		d.addKernel(batch, f, data, first)
	case capture.ROCmKindCopy:
		d.addCopy(batch, f, data)
	case capture.ROCmKindAllocation:
		d.addAllocation(batch, f, data)
	case capture.ROCmKindMarker:
		addMarker(batch, f, data, first)
	case capture.ROCmKindMeasured:
		d.counters.waiting.expect(overlay[measuredRecord](data).dispatch)
	case capture.ROCmKindCounted:
		d.addCounted(batch, f, data, first, second)
	case capture.ROCmKindUncounted:
		d.counters.addUncounted(Status(f.detail), first, second)
	default:
		d.unknown++
	}
}

func (d *decoder) addAgent(batch *activity.Batch, agent Agent) {
	if !agent.GPU || len(d.gpus) == maxAgents {
		return
	}
	added := &gpu{Agent: agent}
	d.gpus[agent.ID] = added
	// A GPU that is hidden from HIP is described only once something else has used it.
	if agent.Visible {
		d.firstVisible = cmp.Or(d.firstVisible, added)
		added.describeOnce(batch)
	}
}

func (g *gpu) describeOnce(batch *activity.Batch) {
	if !g.described {
		batch.Devices = append(batch.Devices, g.device())
		g.described = true
	}
}

// addCall adds a HIP call as a launch if it is one, and as an [activity.Call] if it may explain a gap. The library's
// record tells neither a call's result nor its bytes. A launch that no traced call made has no name.
func (d *decoder) addCall(batch *activity.Batch, f frame, data []byte, name string) {
	record := overlay[callRecord](data)
	launch := activity.Launch{
		Scope:  record.correlation_id.external,
		Time:   f.time(record.start_timestamp),
		Thread: uint32(record.thread_id),
		Many:   f.detail == callForMany,
	}
	if f.detail != callForNone {
		launch.Correlation = record.correlation_id.internal
		batch.Launches = append(batch.Launches, launch)
	}
	function := d.functions.Describe(name)
	end := f.time(record.end_timestamp)
	if launch.Time != 0 && function.Matters(launch.Time, end, false) {
		batch.Calls = append(batch.Calls, activity.Call{
			Kind:        function.Kind,
			Thread:      launch.Thread,
			Scope:       launch.Scope,
			Name:        function.Name,
			Start:       launch.Time,
			End:         end,
			Correlation: launch.Correlation,
		})
	}
}

func (d *decoder) addKernel(batch *activity.Batch, f frame, data []byte, symbol string) {
	dispatch := overlay[dispatchRecord](data)
	info := &dispatch.dispatch_info
	device := d.gpus[info.agent_id]
	if device == nil {
		d.invalid++
		return
	}
	device.describeOnce(batch)
	batch.Records = append(batch.Records, activity.Record{
		Kind:         activity.Kernel,
		Device:       device.Index,
		Stream:       info.queue_id,
		Correlation:  dispatch.correlation_id.internal,
		Start:        f.time(dispatch.start_timestamp),
		End:          f.time(dispatch.end_timestamp),
		Name:         kernelName(symbol),
		Grid:         info.workgroups(),
		Block:        info.workgroup_size,
		Registers:    f.detail,
		SharedMemory: info.group_segment_size,
	})
	d.counters.waiting.holdLast(batch, info.dispatch_id)
}

// kernelName returns the name of a kernel from the symbol of its descriptor.
func kernelName(symbol string) string { return strings.TrimSuffix(symbol, ".kd") }

func (d *decoder) addCopy(batch *activity.Batch, f frame, data []byte) {
	record := overlay[copyRecord](data)
	device := cmp.Or(d.gpus[record.src_agent_id], d.gpus[record.dst_agent_id], d.firstVisible)
	if device == nil {
		d.invalid++
		return
	}
	device.describeOnce(batch)
	batch.Records = append(batch.Records, activity.Record{
		Kind:        activity.Memcpy,
		Device:      device.Index,
		Direction:   direction(record.operation, record.src_agent_id, record.dst_agent_id),
		Correlation: record.correlation_id.internal,
		Start:       f.time(record.start_timestamp),
		End:         f.time(record.end_timestamp),
		Bytes:       record.bytes,
	})
}

// direction returns the direction of a copy, or zero for an unknown operation.
func direction(operation uint32, from, to AgentID) activity.Direction {
	switch operation {
	case copyHostToHost:
		return activity.HostToHost
	case copyHostToDevice:
		return activity.HostToDevice
	case copyDeviceToHost:
		return activity.DeviceToHost
	case copyDeviceToDevice:
		if from != to {
			return activity.PeerToPeer
		}
		return activity.DeviceToDevice
	}
	return 0
}

func isFree(operation uint32) bool { return operation == memoryFree || operation == memoryVirtualFree }

// addAllocation reports the allocations of GPUs and their frees. It passes over the CPU's memory
// and failed allocations, which have no address.
func (d *decoder) addAllocation(batch *activity.Batch, f frame, data []byte) {
	record := overlay[allocationData](data)
	allocation, live := d.allocations[record.address]
	if isFree(f.detail) {
		if !live {
			return
		}
		delete(d.allocations, record.address)
		allocation.Freed = true
	} else {
		device := d.gpus[record.agent_id]
		if device == nil || record.address == 0 || len(d.allocations) >= maxAllocations {
			return
		}
		device.describeOnce(batch)
		allocation = activity.Allocation{Device: device.Index, Address: record.address, Bytes: record.allocation_size}
		d.allocations[record.address] = allocation
	}
	allocation.Time = f.time(record.end_timestamp)
	batch.Allocations = append(batch.Allocations, allocation)
}

func addMarker(batch *activity.Batch, f frame, data []byte, text string) {
	marker := overlay[markerRecord](data)
	time := f.time(marker.time)
	thread := uint32(marker.thread)
	switch f.detail {
	case capture.ROCmRangeStart:
		batch.Scopes = append(batch.Scopes, activity.Scope{
			ID:     marker.id,
			Parent: marker.parent,
			Kind:   activity.ScopeRange,
			Name:   cmp.Or(text, "range"),
			Start:  time,
			Thread: thread,
		})
	case capture.ROCmRangeStop:
		batch.ScopeEnds = append(batch.ScopeEnds, activity.ScopeEnd{ID: marker.id, Time: time})
	case capture.ROCmMark:
		batch.Logs = append(batch.Logs, activity.Log{
			Scope:  marker.parent,
			Time:   time,
			Thread: thread,
			Text:   text,
		})
	case capture.ROCmThreadName:
		batch.Threads = append(batch.Threads, activity.Thread{ID: thread, Name: text})
	}
}

// addLosses counts the kernels and copies that were lost. A lost launch shows as work that is
// unattributed. The batch has no count for the other losses, so they give an error.
func (d *decoder) addLosses(batch *activity.Batch) error {
	r := d.ring
	losses := [...]activity.Count{
		{Reason: "ring_full", N: r.TakeLost(capture.ROCmKindDispatch) + r.TakeLost(capture.ROCmKindCopy)},
		{Reason: "reader_restart", N: r.TakeSkipped(capture.ROCmKindDispatch) + r.TakeSkipped(capture.ROCmKindCopy)},
		{Reason: "invalid", N: d.invalid + r.TakeLost(capture.ROCmKindUnfinished)},
		{Reason: "vendor", N: r.TakeLost(vendorLossKind)},
		{Reason: "unknown_kind", N: d.unknown},
	}
	for _, loss := range losses {
		if loss.N > 0 {
			batch.Lost = append(batch.Lost, loss)
		}
	}
	d.unknown = 0
	d.invalid = 0

	others := r.TakeLost(capture.ROCmKindAllocation) +
		r.TakeLost(capture.ROCmKindAgent) +
		r.TakeLost(capture.ROCmKindMarker)
	if others > 0 {
		return fmt.Errorf("a full ring lost %d records of memory, devices or ranges, "+
			"so those may be wrong; raise the ring size", others)
	}
	return nil
}
