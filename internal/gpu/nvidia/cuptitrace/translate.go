package cuptitrace

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuda"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
)

const (
	// maxWaitingScopes bounds the scope ids whose calls have not come.
	maxWaitingScopes = 1 << 15

	// maxCallKinds bounds the API functions that are remembered. CUDA has about 1,400.
	maxCallKinds = 1 << 12
)

// A Translator adds CUPTI's work and calls to batches. It ties each call to its scope, and widens correlation ids.
//
// A thread's records arrive in order: the external id, the work, then the API
// call. So a scope's id waits here for its call, which is nearly always the next.
type Translator struct {
	newest uint64 // the greatest correlation id so far, widened

	// window is the number of the present profile window, shifted above CUPTI's ids. It is zero outside light mode.
	window uint64

	// The latest scope id waits in these two, and is zero once its call has come. Earlier ones wait in the map.
	latestScope       uint64
	latestCorrelation uint32
	waitingScopes     aging.Map[uint32, uint64]

	lastCall  *callKind // The next call is most often of the same function.
	callKinds map[string]*callKind

	stalls stalls
}

// NewTranslator returns a translator that has seen no record.
func NewTranslator() *Translator {
	t := &Translator{lastCall: &callKind{}, callKinds: map[string]*callKind{}}
	t.stalls.knownKernels.Limit = maxKnownKernels
	t.waitingScopes.Limit = maxWaitingScopes
	return t
}

// BeginWindow says that the records which follow are of a profile window. CUPTI's ids start anew in each window,
// so its number takes the place of their widening.
func (t *Translator) BeginWindow(number uint32) { t.window = uint64(number) << 32 }

// Widen undoes the wrap of CUPTI's 32-bit correlation ids, which a busy service reaches in
// hours. Zero stays zero: it means that there was no call.
func (t *Translator) Widen(id uint32) uint64 {
	if id == 0 {
		return 0
	}
	if t.window != 0 {
		return t.window | uint64(id)
	}
	distance := int32(id - uint32(t.newest))
	wide := t.newest + uint64(distance)
	if int64(wide) <= 0 {
		wide = uint64(id)
	}
	t.newest = max(t.newest, wide)
	return wide
}

// AddWork adds device work whose Correlation is still CUPTI's own.
func (t *Translator) AddWork(batch *activity.Batch, work *activity.Record) {
	batch.Records = append(batch.Records, *work)
	batch.Records[len(batch.Records)-1].Correlation = t.Widen(uint32(work.Correlation))
	if work.Kind == activity.Memcpy {
		t.stalls.noteBytes(uint32(work.Correlation), work.Bytes)
	}
}

// AddExternalID notes the id that was on top of a stack during a call. Other tools' stacks are ignored.
func (t *Translator) AddExternalID(stack uint32, id uint64, correlation uint32) {
	if stack != cuptiabi.ScopeStack {
		return
	}
	if t.latestScope != 0 {
		t.waitingScopes.Put(t.latestCorrelation, t.latestScope)
	}
	t.latestScope = id
	t.latestCorrelation = correlation
}

// A Call is a call of the driver or the runtime.
type Call struct {
	Name        string
	Start, End  int64
	Thread      uint32
	Correlation uint32
	Result      uint32 // zero for success
	Runtime     bool
}

// AddCall adds a call as a launch if it is one, and as an [activity.Call] if it may explain a gap. Before CUPTI 12.6
// all other calls are recorded too.
func (t *Translator) AddCall(batch *activity.Batch, call *Call) {
	scope := t.takeScope(call.Correlation)
	if call.Name != t.lastCall.name {
		t.lastCall = t.kindOf(call.Name)
	}
	kind := t.lastCall
	if kind.launches {
		batch.Launches = append(batch.Launches, activity.Launch{
			Correlation: t.Widen(call.Correlation),
			Scope:       scope,
			Time:        call.Start,
			Thread:      call.Thread,
			Many:        kind.many,
		})
	}
	// By CUPTI's headers, a call whose times could not be had has zeros for them.
	if kind.function.Matters(call.Start, call.End, call.Result != 0) && call.Start > 0 {
		t.stalls.add(batch, call, &kind.function, scope, t.Widen(call.Correlation))
	}
}

func (t *Translator) kindOf(name string) *callKind {
	kind := t.callKinds[name]
	if kind != nil {
		return kind
	}
	if len(t.callKinds) == maxCallKinds {
		clear(t.callKinds)
	}
	described := kindOfCall(name)
	t.callKinds[name] = &described
	return &described
}

// takeScope returns the scope id that waits for a call, or zero.
func (t *Translator) takeScope(correlation uint32) uint64 {
	if t.latestScope != 0 && t.latestCorrelation == correlation {
		scope := t.latestScope
		t.latestScope = 0
		return scope
	}
	scope, _ := t.waitingScopes.Take(correlation)
	return scope
}

// AddAllocation adds an allocation or a release if its CUpti_ActivityMemoryKind is a device's own memory.
func AddAllocation(batch *activity.Batch, memoryKind uint32, allocation activity.Allocation) {
	switch memoryKind {
	case cuptiabi.MemoryDevice, cuptiabi.MemoryArray, cuptiabi.MemoryDeviceStatic:
		batch.Allocations = append(batch.Allocations, allocation)
	}
}

// A Device is CUPTI's description of a GPU.
type Device struct {
	ID      uint32
	Name    string
	UUID    [16]byte
	Visible bool // to CUDA in the traced process
	MIG     bool
	MIGUUID [16]byte
}

// AddDevice adds a device if the traced process can use it.
func AddDevice(batch *activity.Batch, device Device) {
	if device.Visible {
		batch.Devices = append(batch.Devices, device.Describe())
	}
}

// Describe returns the device as a batch has it.
func (d Device) Describe() activity.Device {
	id := "GPU-" + cuda.FormatUUID(d.UUID)
	if d.MIG {
		id = "MIG-" + cuda.FormatUUID(d.MIGUUID)
	}
	return activity.Device{
		Index:  d.ID,
		ID:     id,
		Vendor: "NVIDIA",
		Model:  d.Name,
	}
}

// Direction translates a CUpti_ActivityMemcpyKind. An unknown kind gives zero.
func Direction(copyKind uint32) activity.Direction {
	switch copyKind {
	case cuptiabi.CopyHtoD, cuptiabi.CopyHtoA:
		return activity.HostToDevice
	case cuptiabi.CopyDtoH, cuptiabi.CopyAtoH:
		return activity.DeviceToHost
	case cuptiabi.CopyDtoD, cuptiabi.CopyAtoA, cuptiabi.CopyAtoD, cuptiabi.CopyDtoA:
		return activity.DeviceToDevice
	case cuptiabi.CopyHtoH:
		return activity.HostToHost
	case cuptiabi.CopyPtoP:
		return activity.PeerToPeer
	}
	return 0
}

// HostMemory translates the CUpti_ActivityMemoryKind of a copy's source and destination. Managed memory gives zero.
func HostMemory(source, destination uint32) activity.HostMemory {
	switch {
	case source == cuptiabi.MemoryPageable, destination == cuptiabi.MemoryPageable:
		return activity.Pageable
	case source == cuptiabi.MemoryPinned, destination == cuptiabi.MemoryPinned:
		return activity.Pinned
	}
	return 0
}
