//go:build cgo && linux && (amd64 || arm64)

package capture

/*
#include "cupti_scope_notes.h"
#include "goroutine_stacks.h"
#include "goroutines.h"

static uintptr_t goroutine_scope_address(void) { return (uintptr_t)otelgpu_goroutine_scope; }
*/
import "C"

import (
	"runtime"
	"sync"
	"unsafe"

	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/goroutine"
)

// These compile only while Go and C agree.
var (
	_ [C.sizeof_struct_otelgpu_goroutine_layout]bool = [unsafe.Sizeof(goroutine.Layout{})]bool{}
	_ [C.sizeof_struct_otelgpu_scope_note]bool       = [unsafe.Sizeof(ScopeNote{})]bool{}
	_ [C.OTELGPU_GOROUTINE_BUCKET_BITS]bool          = [goroutine.BucketBits]bool{}
	_ [C.OTELGPU_GOROUTINE_MAX_PULL_DEPTH]bool       = [goroutine.MaxPullDepth]bool{}
	_ [C.OTELGPU_SCOPE_NOTE_LIFE / 1e6]bool          = [ScopeNoteLife / 1e6]bool{}
)

// FollowGoroutines lets the vendors' callbacks see the scopes of package goroutine.
func FollowGoroutines() error { return followGoroutinesOnce() }

var followGoroutinesOnce = sync.OnceValue(func() error {
	layout, err := goroutine.FindLayout()
	if err != nil {
		return goroutinesUnsupported(err.Error())
	}
	// A thread that is locked, or in a callback from C, points to its goroutine in further
	// places. A new goroutine is neither.
	attached := make(chan bool)
	go func() {
		asC := (*C.struct_otelgpu_goroutine_layout)(unsafe.Pointer(layout))
		attached <- bool(C.otelgpu_goroutines_attach(asC, C.uintptr_t(goroutine.Running())))
	}()
	if !<-attached {
		return goroutinesUnsupported("the threads of " + runtime.Version() + " are not laid out as expected")
	}
	return nil
})

// FollowGoroutineStacks lets CUPTI's clock read the stacks of goroutines. [FollowGoroutines] must have succeeded.
func FollowGoroutineStacks() error { return followGoroutineStacksOnce() }

var followGoroutineStacksOnce = sync.OnceValue(func() error {
	// A new goroutine has nothing else that points into its stack.
	attached := make(chan bool)
	go func() { attached <- attachStacks() }()
	if !<-attached {
		return goroutinesUnsupported("the stacks of " + runtime.Version() + " are not laid out as expected")
	}
	return nil
})

// attachStacks has C search for the frame pointer that leads to this function's caller.
//
//go:noinline
func attachStacks() bool {
	var returnAddress [1]uintptr
	runtime.Callers(2, returnAddress[:])
	return bool(C.otelgpu_goroutine_stacks_attach(C.uintptr_t(returnAddress[0])))
}

// GoroutineStack returns the return addresses of the stack with an id, the innermost first. Ids count from 1, and
// the result is empty for one that has not been given out.
func GoroutineStack(id uint32) []uintptr {
	addresses := make([]uintptr, C.OTELGPU_GOROUTINE_MAX_FRAMES)
	depth := C.otelgpu_goroutine_stack_frames(C.uint32_t(id), (*C.uintptr_t)(unsafe.Pointer(&addresses[0])))
	return addresses[:depth]
}

// GoroutineScopeAddress returns the C function that gives the scope of the goroutine which is calling C on its
// thread. That gives zero until [FollowGoroutines] has succeeded.
func GoroutineScopeAddress() uintptr { return uintptr(C.goroutine_scope_address()) }

// WantScopeNotes says whether CUPTI's clock writes notes and whether they have stacks, and forgets those that wait.
func WantScopeNotes(on, stacks bool) { C.otelgpu_scope_notes_want(C.bool(on), C.bool(stacks)) }

// TakeScopeNotes moves the oldest notes into a buffer, and returns how many there were.
func TakeScopeNotes(buffer []ScopeNote) int {
	notes := (*C.struct_otelgpu_scope_note)(unsafe.Pointer(&buffer[0]))
	return int(C.otelgpu_scope_notes_take(notes, C.size_t(len(buffer))))
}
