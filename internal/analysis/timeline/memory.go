package timeline

import (
	"maps"
	"reflect"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

// residentPerLive is the resident memory that one byte of live heap costs a process. Go's collector lets the heap
// double, and the runtime keeps some more.
const residentPerLive = 2.5

// Each of these divides the budget to give the limit of one part of the window.
const (
	segmentDivisor     = 32 // one segment
	openScopeDivisor   = 8  // all scopes that have not ended
	descriptionDivisor = 8  // the resources, devices and thread names of all groups
)

// These are the bytes of heap that are charged for one thing, apart from its text. They include the spare capacity
// of the slice or map that holds the thing. BenchmarkHeap checks that they are enough.
const (
	windowBytes    = 32 << 10 // the window itself, with its losses
	groupBytes     = 4096     // a group
	entryBytes     = 96       // a resource attribute, a device or a thread in a group's description
	laneBytes      = 384      // a lane
	rowBytes       = 96       // a row
	segmentBytes   = 1024     // an empty segment
	chunkBytes     = 256      // a chunk without its items
	nameBytes      = 112      // a name in a segment
	nameIndexBytes = 64       // a name's entry in the head's index
	siteBytes      = 128      // a site in a segment
	sitePartBytes  = 160      // a range, a stack or a frame that a site refers to
	requestBytes   = 720      // a request, with its entries in a segment and its last measurement
	openScopeBytes = 320      // a scope that has not ended
	diagnosisBytes = 640      // a diagnosis without its findings and blockers
)

// maxText is the length in bytes to which a name or a value from the traced program is cut.
const maxText = 256

// textBytes returns the heap that a string takes, with the allocator's rounding.
func textBytes(s string) int64 { return int64(len(s) + len(s)/6 + 16) }

// sliceBytes returns the heap that a slice takes. It is exact if the allocator chose the capacity.
func sliceBytes[T any](s []T) int64 { return int64(cap(s)) * int64(reflect.TypeFor[T]().Size()) }

// shortCopy returns a copy of the traced program's text that is short and keeps no larger buffer alive.
func shortCopy(s string) string { return strings.Clone(clip.Text(s, maxText)) }

// deleteAndShrink deletes a key from a map. A Go map never frees memory, so it also replaces a map that has become
// far smaller than its peak. The caller keeps the peak between calls.
func deleteAndShrink[K comparable, V any](m *map[K]V, peak *int, key K) {
	*peak = max(*peak, len(*m))
	delete(*m, key)
	if *peak > 8+2*len(*m) {
		*m = maps.Collect(maps.All(*m))
		*peak = 0
	}
}
