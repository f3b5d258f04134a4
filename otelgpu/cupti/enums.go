package cupti

import "github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"

// A CopyKind is a CUpti_ActivityMemcpyKind. "A" is a CUDA array.
type CopyKind uint32

// The kinds of copy.
const (
	CopyHtoD CopyKind = cuptiabi.CopyHtoD
	CopyDtoH CopyKind = cuptiabi.CopyDtoH
	CopyHtoA CopyKind = cuptiabi.CopyHtoA
	CopyAtoH CopyKind = cuptiabi.CopyAtoH
	CopyAtoA CopyKind = cuptiabi.CopyAtoA
	CopyAtoD CopyKind = cuptiabi.CopyAtoD
	CopyDtoA CopyKind = cuptiabi.CopyDtoA
	CopyDtoD CopyKind = cuptiabi.CopyDtoD
	CopyHtoH CopyKind = cuptiabi.CopyHtoH
	CopyPtoP CopyKind = cuptiabi.CopyPtoP
)

func (k CopyKind) String() string {
	return nameOf(map[CopyKind]string{
		CopyHtoD: "HtoD",
		CopyDtoH: "DtoH",
		CopyHtoA: "HtoA",
		CopyAtoH: "AtoH",
		CopyAtoA: "AtoA",
		CopyAtoD: "AtoD",
		CopyDtoA: "DtoA",
		CopyDtoD: "DtoD",
		CopyHtoH: "HtoH",
		CopyPtoP: "PtoP",
	}, k)
}

// A MemoryKind is a CUpti_ActivityMemoryKind.
type MemoryKind uint32

// The kinds of memory.
const (
	MemoryPageable      MemoryKind = cuptiabi.MemoryPageable
	MemoryPinned        MemoryKind = cuptiabi.MemoryPinned
	MemoryDevice        MemoryKind = cuptiabi.MemoryDevice
	MemoryArray         MemoryKind = cuptiabi.MemoryArray
	MemoryManaged       MemoryKind = 5
	MemoryDeviceStatic  MemoryKind = cuptiabi.MemoryDeviceStatic
	MemoryManagedStatic MemoryKind = 7
)

func (k MemoryKind) String() string {
	return nameOf(map[MemoryKind]string{
		MemoryPageable:      "pageable",
		MemoryPinned:        "pinned",
		MemoryDevice:        "device",
		MemoryArray:         "array",
		MemoryManaged:       "managed",
		MemoryDeviceStatic:  "device-static",
		MemoryManagedStatic: "managed-static",
	}, k)
}

// A MemoryOperation is a CUpti_ActivityMemoryOperationType.
type MemoryOperation uint32

// What can happen to a block of memory.
const (
	MemoryAllocated MemoryOperation = 1
	MemoryReleased  MemoryOperation = cuptiabi.MemoryReleased
)

func (o MemoryOperation) String() string {
	return nameOf(map[MemoryOperation]string{MemoryAllocated: "allocated", MemoryReleased: "released"}, o)
}

// A PoolOperation is a CUpti_ActivityMemoryPoolOperationType.
type PoolOperation uint32

// What can happen to a memory pool.
const (
	PoolCreated PoolOperation = iota + 1
	PoolDestroyed
	PoolTrimmed
)

func (o PoolOperation) String() string {
	return nameOf(map[PoolOperation]string{
		PoolCreated:   "created",
		PoolDestroyed: "destroyed",
		PoolTrimmed:   "trimmed",
	}, o)
}

// A SyncType is a CUpti_ActivitySynchronizationType.
type SyncType uint32

// The ways of waiting. Queries count as the wait that they stand in for.
const (
	SyncEvent SyncType = iota + 1
	SyncStreamWaitEvent
	SyncStream
	SyncContext
)

func (t SyncType) String() string {
	return nameOf(map[SyncType]string{
		SyncEvent:           "event",
		SyncStreamWaitEvent: "stream-wait-event",
		SyncStream:          "stream",
		SyncContext:         "context",
	}, t)
}

// A StreamType is a CUpti_ActivityStreamFlag.
type StreamType uint32

// The types of stream.
const (
	StreamDefault StreamType = iota + 1
	StreamNonBlocking
	StreamNull
)

func (t StreamType) String() string {
	return nameOf(map[StreamType]string{
		StreamDefault:     "default",
		StreamNonBlocking: "non-blocking",
		StreamNull:        "null",
	}, t)
}

// An ObjectKind is a CUpti_ActivityObjectKind.
type ObjectKind uint32

// The kinds of object.
const (
	ObjectProcess ObjectKind = iota + 1
	ObjectThread
	ObjectDevice
	ObjectContext
	ObjectStream
)

func (k ObjectKind) String() string {
	return nameOf(map[ObjectKind]string{
		ObjectProcess: "process",
		ObjectThread:  "thread",
		ObjectDevice:  "device",
		ObjectContext: "context",
		ObjectStream:  "stream",
	}, k)
}

// A MarkerType says which part of an NVTX annotation a [Marker] is.
type MarkerType uint32

// The types of marker.
const (
	MarkerInstant MarkerType = 1 << iota
	MarkerStart
	MarkerEnd
)

func (t MarkerType) String() string {
	return nameOf(map[MarkerType]string{
		MarkerInstant: "instant",
		MarkerStart:   "start",
		MarkerEnd:     "end",
	}, t)
}

// An OverheadCause is a CUpti_ActivityOverheadKind.
type OverheadCause uint32

// The causes of overhead.
const (
	OverheadCompiler          OverheadCause = 1
	OverheadBufferFlush       OverheadCause = 1 << 16
	OverheadInstrumentation   OverheadCause = 2 << 16
	OverheadResource          OverheadCause = 3 << 16
	OverheadModuleLoading     OverheadCause = 4 << 16
	OverheadFunctionLoading   OverheadCause = 5 << 16
	OverheadCommandBufferFull OverheadCause = 6 << 16
	OverheadBufferRequest     OverheadCause = 7 << 16
)

func (c OverheadCause) String() string {
	return nameOf(map[OverheadCause]string{
		OverheadCompiler:          "compiler",
		OverheadBufferFlush:       "buffer-flush",
		OverheadInstrumentation:   "instrumentation",
		OverheadResource:          "resource",
		OverheadModuleLoading:     "module-loading",
		OverheadFunctionLoading:   "function-loading",
		OverheadCommandBufferFull: "command-buffer-full",
		OverheadBufferRequest:     "buffer-request",
	}, c)
}
