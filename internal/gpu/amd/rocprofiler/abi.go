package rocprofiler

import (
	"encoding/binary"
	"unsafe"
)

// This file declares what Go reads of rocprofiler-sdk's structs, under their C names. Blank
// fields stand for those that are not read. The layout tests compare all of it with AMD's headers.

// sizeFieldBytes is the length of the field with which most of the structs begin: their own size.
const sizeFieldBytes = 8

// overlay reads a struct that begins with its size. Later versions add fields at the end, so the
// fields that the data lacks read as zero, and those that T lacks are passed over.
func overlay[T any](data []byte) T {
	var value T
	if len(data) >= sizeFieldBytes {
		size := min(uint64(len(data)), binary.NativeEndian.Uint64(data))
		fill(&value, data[:size])
	}
	return value
}

// fill copies bytes over a struct that holds no pointers, and returns how many it copied.
func fill[T any](value *T, data []byte) int {
	return copy(unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value)), data)
}

const (
	agentTypeGPU = 2      // ROCPROFILER_AGENT_TYPE_GPU
	visibleToHIP = 1 << 1 // a bit of an agent's runtime_visibility
)

// These are the operations of a copy.
const (
	copyHostToHost     = 1
	copyHostToDevice   = 2
	copyDeviceToHost   = 3
	copyDeviceToDevice = 4
)

// These are the operations of an allocation's record that free memory.
const (
	memoryFree        = 3
	memoryVirtualFree = 4
)

// These are the kinds of a callbackRecord.
const (
	callbackHSA        = 1
	callbackHIP        = 5
	callbackCodeObject = 10
	callbackDispatch   = 12
	callbackCopy       = 13
	callbackAllocation = 16
)

const (
	phaseEnter       = 1 // the phase before a call, or of a code object's load
	phaseExit        = 2 // the phase after a call, or of a code object's unload
	dispatchComplete = 2 // the operation of a kernel that has ended
)

// A call's result follows its arguments, whose size differs between versions. So the result is
// found from the end of the payload, where it takes this many bytes.
const (
	hsaResultSize = 8
	hipResultSize = 24
)

// agentRecord is a rocprofiler_agent_v0_t.
type agentRecord struct {
	_                       uint64
	id                      AgentID
	type_                   uint32
	_                       [8]uint32
	lds_size_in_kb          uint32
	_                       [2]uint32
	wave_front_size         uint32
	num_xcc                 uint32
	cu_count                uint32
	_                       uint32
	num_shader_banks        uint32
	simd_arrays_per_engine  uint32
	_                       uint32
	simd_per_cu             uint32
	_                       uint32
	gfx_target_version      uint32
	_                       uint32
	location_id             uint32
	domain                  uint32
	_                       [5]uint32
	max_engine_clk_ccompute uint32
	max_engine_clk_fcompute uint32
	_                       [4]uint32
	max_waves_per_cu        uint32
	_                       uint32
	workgroup_max_size      uint32
	_                       [27]uint32
	node_id                 uint32
	_                       uint32
	logical_node_type_id    uint32
	runtime_visibility      uint32
	uuid                    uint64 // Later versions pad it to 16 bytes.
}

// agentDriver is the part of a rocprofiler_agent_v0_t that has the kernel driver's id of the GPU.
type agentDriver struct {
	_      [24]uint64
	gpu_id uint64
}

// dispatchInfo is a rocprofiler_kernel_dispatch_info_t.
type dispatchInfo struct {
	_                  uint64
	agent_id           AgentID
	queue_id           uint64
	kernel_id          uint64
	dispatch_id        uint64
	_                  uint32
	group_segment_size uint32
	workgroup_size     [3]uint32
	grid_size          [3]uint32
}

// workgroups returns the grid in workgroups, of which the last may be partial. The library counts
// a grid in work-items.
func (d *dispatchInfo) workgroups() [3]uint32 {
	var grid [3]uint32
	for i, size := range d.workgroup_size {
		if size != 0 {
			grid[i] = uint32((uint64(d.grid_size[i]) + uint64(size) - 1) / uint64(size))
		}
	}
	return grid
}

// correlationID has the library's id of a call, and the id that the capture code gave it.
type correlationID struct {
	internal uint64
	external uint64
}

// dispatchRecord is a rocprofiler_buffer_tracing_kernel_dispatch_record_t.
type dispatchRecord struct {
	_               [2]uint64
	correlation_id  correlationID
	_               uint64
	start_timestamp uint64
	end_timestamp   uint64
	dispatch_info   dispatchInfo
}

// copyRecord is a rocprofiler_buffer_tracing_memory_copy_record_t.
type copyRecord struct {
	_               uint64
	_               uint32
	operation       uint32
	correlation_id  correlationID
	_               uint64
	start_timestamp uint64
	end_timestamp   uint64
	dst_agent_id    AgentID
	src_agent_id    AgentID
	bytes           uint64
}

// callRecord is a rocprofiler_buffer_tracing_hip_api_record_t.
type callRecord struct {
	_               [2]uint64
	correlation_id  correlationID
	_               uint64
	start_timestamp uint64
	end_timestamp   uint64
	thread_id       uint64
}

// allocationData is a rocprofiler_callback_tracing_memory_allocation_data_t.
type allocationData struct {
	_               [2]uint64
	end_timestamp   uint64
	agent_id        AgentID
	address         uint64
	allocation_size uint64
}

// dispatchData is a rocprofiler_callback_tracing_kernel_dispatch_data_t.
type dispatchData struct {
	_               uint64
	start_timestamp uint64
	end_timestamp   uint64
	dispatch_info   dispatchInfo
}

// copyData is a rocprofiler_callback_tracing_memory_copy_data_t.
type copyData struct {
	_               uint64
	start_timestamp uint64
	end_timestamp   uint64
	dst_agent_id    AgentID
	src_agent_id    AgentID
	bytes           uint64
}

// The structs from here on hold pointers, so they are read in place and never through overlay.

// callbackRecord is a rocprofiler_callback_tracing_record_t.
type callbackRecord struct {
	_              uint64
	thread_id      uint64
	correlation_id correlationID
	_              uint64
	kind           uint32
	operation      uint32
	phase          uint32
	payload        unsafe.Pointer
}

// payloadBytes returns the payload, which begins with its size.
func (r *callbackRecord) payloadBytes() []byte {
	return unsafe.Slice((*byte)(r.payload), *(*uint64)(r.payload))
}

// arguments returns the arguments of a HIP or HSA call, which follow the payload's size.
func (r *callbackRecord) arguments() unsafe.Pointer { return unsafe.Add(r.payload, sizeFieldBytes) }

// succeeded reports whether the result of a HIP or HSA call is zero.
func (r *callbackRecord) succeeded(resultSize int) bool {
	data := r.payloadBytes()
	return len(data) > resultSize && binary.NativeEndian.Uint32(data[len(data)-resultSize:]) == 0
}

// codeObjectData is a rocprofiler_callback_tracing_code_object_load_data_t.
type codeObjectData struct {
	size           uint64
	code_object_id uint64
	agent_id       AgentID
	_              uint64
	uri            *byte
	load_base      uint64
	load_size      uint64
}

// hsaQueue is an hsa_queue_t.
type hsaQueue struct {
	_    [3]uint64
	size uint32
	_    uint32
	id   uint64
}

// queueCreateArgs holds the arguments of hsa_queue_create.
type queueCreateArgs struct {
	_     [5]uint64
	queue **hsaQueue
}
