package activity

// A FailureKind says what went wrong in a [Failure].
type FailureKind uint8

// The kinds of failure. Recordings and the injected library's events store these numbers.
const (
	// OutOfMemory is an allocation that was refused.
	OutOfMemory FailureKind = iota + 1
	// DeviceFault is an error that has ended a context, such as a kernel's illegal address. Each later call in that
	// context gets the same error.
	DeviceFault
)

// Valid reports whether k is one of the kinds above.
func (k FailureKind) Valid() bool { return k == OutOfMemory || k == DeviceFault }

// A Failure is an error that a source has seen. A [Call] with such an error counts as one too, so a source adds a
// Failure only if it has no call, or knows more.
//
// The same error may be reported more than once. The bridge decides whether an allocation has failed for good, and
// which request has caused a fault.
type Failure struct {
	Kind  FailureKind
	Time  int64
	Scope uint64 // the innermost [Scope] of the thread, or zero

	// Thread is the one that got the error. It is zero if otelgpu has found the error by itself.
	Thread uint32

	Device    uint32 // a [Device.Index]
	HasDevice bool

	Error string // the vendor's or the framework's name for it
	Call  string // the function that returned it; empty if unknown

	// Final says that the program's allocator has given up, so that no retry will follow.
	Final bool

	// Bytes is the size of the allocation, or zero if that is unknown.
	Bytes uint64

	// Free and Total are the bytes of the device's memory at the time. Total is zero if both are unknown.
	Free, Total uint64
}
