package cuptiabi

// The values of CUpti_ActivityKind that otelgpu knows.
const (
	KindMemcpy              = 1
	KindMemset              = 2
	KindSerialKernel        = 3
	KindDriverAPI           = 4
	KindRuntimeAPI          = 5
	KindDevice              = 8
	KindContext             = 9
	KindKernel              = 10
	KindName                = 11
	KindMarker              = 12
	KindOverhead            = 17
	KindPeerMemcpy          = 22
	KindEvent               = 36
	KindStream              = 37
	KindSynchronization     = 38
	KindExternalCorrelation = 39
	KindMemory              = 49
	KindMemoryPool          = 50
	KindGraph               = 51
	KindDeviceGraph         = 53
)

// The values of CUpti_ActivityMemcpyKind. "A" is a CUDA array.
const (
	CopyHtoD = iota + 1
	CopyDtoH
	CopyHtoA
	CopyAtoH
	CopyAtoA
	CopyAtoD
	CopyDtoA
	CopyDtoD
	CopyHtoH
	CopyPtoP
)

// The values of CUpti_ActivityMemoryKind that are the host's memory.
const (
	MemoryPageable = 1
	MemoryPinned   = 2
)

// The values of CUpti_ActivityMemoryKind that are a device's own memory.
const (
	MemoryDevice       = 3
	MemoryArray        = 4
	MemoryDeviceStatic = 6
)

const (
	// MemoryReleased is the CUpti_ActivityMemoryOperationType of a release.
	MemoryReleased = 2

	// ScopeStack is the CUpti_ExternalCorrelationKind on which otelgpu keeps its scope ids.
	ScopeStack = 5

	// AttributeThreadBuffers is the CUpti_ActivityAttribute that gives each thread a buffer of its own.
	AttributeThreadBuffers = 9

	// FlushForced is the flag that makes a flush deliver the buffers of running work too.
	FlushForced = 1
)
