package capture

import (
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// A ScopeNote says that a thread's launch calls are for a scope from Time on, for at most
// [ScopeNoteLife] and until the thread's next note. It holds only for calls whose start is odd.
type ScopeNote struct {
	Time   int64
	Scope  uint64
	Thread uint32
	Stack  uint32 // an id for [GoroutineStack], or zero
}

// ScopeNoteLife is how long a [ScopeNote] holds. A thread that stays in its scope writes another.
const ScopeNoteLife = int64(time.Second)

func goroutinesUnsupported(cause string) error {
	return &activity.UnsupportedError{
		Feature: "tying GPU work to goroutines",
		Cause:   cause,
		Remedy:  "update otelgpu, or build with the release of Go that its go.mod names",
	}
}
