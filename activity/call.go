package activity

// A CallKind says what a host thread did in a [Call].
type CallKind uint8

// The kinds of call. Recordings and the injected library's events store these numbers.
const (
	// CallWait is a synchronisation with a device, a stream or an event.
	CallWait CallKind = iota + 1
	// CallCopy is a copy call that held its thread.
	CallCopy
	// CallAllocate allocates device memory or pinned memory.
	CallAllocate
	// CallFree frees device memory or pinned memory.
	CallFree
	// CallLoad loads or links a module, a library or a kernel, which may have the driver compile it.
	CallLoad
	// CallGraphBuild makes a graph ready to be launched.
	CallGraphBuild
	// CallCompile is a compilation by a framework, such as torch.compile.
	CallCompile
	// CallCollect is a garbage collection of Python. It stops all the Python threads of the process.
	CallCollect
	// CallLoadData waits for a data loader's next batch.
	CallLoadData
	// CallLaunch is a launch that held its thread for unusually long. Either the device's queue was full, or the
	// driver loaded the kernel first. In the second case a [CallLoad] lies inside it, if the source can tell.
	CallLaunch
)

var callKindNames = [...]string{
	"unknown", "wait", "copy", "allocate", "free", "load", "graph_build", "compile", "collect", "load_data", "launch",
}

// Valid reports whether k is one of the kinds above.
func (k CallKind) Valid() bool { return k > 0 && int(k) < len(callKindNames) }

// String returns the kind's name, such as graph_build.
func (k CallKind) String() string {
	if !k.Valid() {
		return callKindNames[0]
	}
	return callKindNames[k]
}

// A Call is something that a host thread did, which may explain a gap on a device. It is reported after it has ended,
// in no particular order, and may come in an earlier or later batch than its scope and the work around it.
//
// Calls of one thread may lie inside each other, as an allocation does inside a compilation. A source may leave out
// a call that succeeded and was too short to matter.
type Call struct {
	Kind   CallKind
	Thread uint32
	Scope  uint64 // the innermost [Scope] of the thread, or zero

	// Name is a function's name, such as cudaStreamSynchronize, or a short description, such as "generation 2".
	Name string

	Start, End int64

	// Correlation is that of the call's [Launch] and records, for a copy or a launch. Another call may have an id that
	// nothing else has. It is zero if unknown.
	Correlation uint64

	Stack uint32 // a [Stack.ID], or zero

	Bytes uint64 // of a copy or an allocation; zero if unknown
	Error string // the vendor's name for a result other than success, or empty
}
