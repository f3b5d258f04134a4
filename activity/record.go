package activity

// Kind says what a device did.
type Kind uint8

// The kinds of device work. Recordings store these numbers.
const (
	Kernel Kind = iota + 1
	Memcpy
	Memset
	// Graph is one launch of a whole graph whose nodes were not traced.
	Graph
)

var kindNames = [...]string{"unknown", "kernel", "memcpy", "memset", "graph"}

// Valid reports whether k is one of the kinds above.
func (k Kind) Valid() bool { return k > 0 && int(k) < len(kindNames) }

// String returns the value of the gpu.activity.kind attribute.
func (k Kind) String() string {
	if !k.Valid() {
		return kindNames[0]
	}
	return kindNames[k]
}

// Direction says between which memories a copy moved its bytes.
type Direction uint8

// The directions of a copy. Recordings store these numbers.
const (
	HostToDevice Direction = iota + 1
	DeviceToHost
	DeviceToDevice
	HostToHost
	PeerToPeer
)

var directionNames = [...]string{"unknown", "HtoD", "DtoH", "DtoD", "HtoH", "PtoP"}

// String returns the value of the gpu.memcpy.direction attribute.
func (d Direction) String() string {
	if int(d) >= len(directionNames) {
		return directionNames[0]
	}
	return directionNames[d]
}

// HostMemory says what sort of host memory a copy read or wrote. It is zero if that is unknown, and for a copy that
// touches no host memory.
type HostMemory uint8

// The sorts of host memory. Recordings store these numbers.
const (
	// Pinned memory is locked in place, so a device copies it directly.
	Pinned HostMemory = iota + 1
	// Pageable memory is copied through a buffer of the driver, which is slower and holds the calling thread.
	Pageable
)

var hostMemoryNames = [...]string{"unknown", "pinned", "pageable"}

// String returns "pinned", "pageable" or "unknown".
func (m HostMemory) String() string {
	if int(m) >= len(hostMemoryNames) {
		return hostMemoryNames[0]
	}
	return hostMemoryNames[m]
}

// A Record is one piece of work that ran on a device.
type Record struct {
	Kind       Kind
	Direction  Direction  // copies only
	HostMemory HostMemory // copies only
	Device     uint32     // a [Device.Index]
	Stream     uint64

	// Correlation names the [Launch] that caused the work. Zero means that
	// there is none to wait for.
	Correlation uint64

	Start, End int64

	// Name is a kernel's symbol, mangled or not.
	Name         string
	Grid, Block  [3]uint32
	Registers    uint32 // per thread
	SharedMemory uint32 // bytes per block, static and dynamic

	Bytes uint64 // copies and sets

	// Graph is non-zero for a graph and for its nodes, Node only for nodes.
	Graph, Node uint64

	// Stack is the [Stack.ID] of the call that was captured as this node. It takes the place of the launch's stack.
	// It is zero for other work, and for a node whose capture was not seen.
	Stack uint32
}

// A Launch is the call on the CPU that put work on a device.
type Launch struct {
	Correlation uint64
	Scope       uint64 // the innermost [Scope] of the calling thread, or zero
	Time        int64
	Thread      uint32
	Stack       uint32 // a [Stack.ID], or zero

	// Many is set when any number of records may follow, as for a graph or a
	// copy that is staged. Otherwise the launch accounts for one.
	Many bool
}

// A Device describes the GPU that records refer to by Index.
type Device struct {
	Index  uint32
	ID     string // such as GPU-<uuid>
	Vendor string
	Model  string
}

// An Allocation reports device memory being allocated or freed.
type Allocation struct {
	Device  uint32
	Address uint64
	Bytes   uint64
	Time    int64
	Freed   bool
}
