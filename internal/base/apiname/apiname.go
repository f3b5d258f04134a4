// Package apiname tells from the name of a function of CUDA or HIP what its calls do, and which of them may explain
// a gap on a device. Live capture and the importers share it, so that they report the same calls.
package apiname

import (
	"strings"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const (
	// shortestStall is the length from which a call that need not block has held its thread. Such a call takes
	// up to about 10 µs under a tracer.
	shortestStall = int64(20 * time.Microsecond)

	// shortestLongLaunch is the same for a launch. It is higher, since launches are by far the most frequent calls.
	shortestLongLaunch = int64(100 * time.Microsecond)
)

// A Function is what a name tells of a function's calls.
type Function struct {
	// Name lacks the suffixes for a version and for the per-thread stream.
	Name string

	// Kind is zero if the calls explain nothing.
	Kind activity.CallKind

	// Shortest is the length in nanoseconds below which a call that succeeded is not worth reporting.
	Shortest int64
}

// Matters reports whether a call of the function is worth reporting.
func (f *Function) Matters(start, end int64, failed bool) bool {
	return f.Kind != 0 && start <= end && (failed || end-start >= f.Shortest)
}

// beginnings says how the functions of each kind begin, after their library's prefix.
// internal/gpu/capture/stalls.h has them in C, and a test compares the two on NVIDIA's names.
var beginnings = map[activity.CallKind][]string{
	activity.CallAllocate: {
		"Malloc", "MemAlloc", "MemCreate", "MemMap", "MemSetAccess", "MemHostAlloc", "MemHostRegister",
		"HostAlloc", "HostRegister", "HostMalloc", "ExtMalloc",
	},
	activity.CallFree: {
		"Free", "MemFree", "MemRelease", "MemUnmap", "MemPoolTrim", "MemHostUnregister", "HostUnregister", "HostFree",
	},
	activity.CallLoad: {
		"ModuleLoad", "ModuleGetFunction", "LibraryLoad", "LibraryGetModule", "FuncLoad", "LinkAdd", "LinkComplete",
	},
	activity.CallGraphBuild: {"GraphInstantiate", "GraphExecUpdate", "GraphUpload", "StreamEndCapture"},
}

// Describe returns what a function's name tells, such as that of cudaStreamSynchronize_ptsz_v7000.
func Describe(name string) Function {
	name, _, _ = strings.Cut(name, "_")
	function := Function{Name: name, Kind: kindOf(withoutLibrary(name))}
	switch function.Kind {
	case activity.CallLaunch:
		function.Shortest = shortestLongLaunch
	case activity.CallLoad, activity.CallFree, activity.CallGraphBuild:
		function.Shortest = shortestStall
	case activity.CallCopy:
		if strings.Contains(name, "Async") {
			function.Shortest = shortestStall
		}
	default:
		// Even a short wait keeps the host from running ahead of the device. Even a short allocation shows that
		// an earlier one has not failed for good.
	}
	return function
}

// withoutLibrary returns what follows the prefix of CUDA's runtime or driver or of HIP, and else nothing.
func withoutLibrary(name string) string {
	for _, prefix := range [...]string{"cuda", "cu", "hip"} {
		if rest, found := strings.CutPrefix(name, prefix); found {
			return rest
		}
	}
	return ""
}

func kindOf(name string) activity.CallKind {
	has := func(part string) bool { return strings.Contains(name, part) }
	switch {
	case has("HostFunc"), has("Node"), has("FreeAsync"):
		// These only queue a function or a release, or add to a graph.
		return 0
	case strings.HasSuffix(name, "Synchronize"):
		return activity.CallWait
	case has("Memcpy"):
		return activity.CallCopy
	case has("Launch"), has("Memset"):
		return activity.CallLaunch
	}
	for kind, list := range beginnings {
		for _, beginning := range list {
			if strings.HasPrefix(name, beginning) {
				return kind
			}
		}
	}
	return 0
}

const (
	// maxCached bounds the functions of a [Cache]. CUDA has about 1,400.
	maxCached = 1 << 12

	// maxName is more bytes than any function's name has.
	maxName = 128
)

// A Cache describes each name only once. The zero value is empty. It is not safe for concurrent use.
type Cache struct {
	functions map[string]*Function
}

// Describe is like the function [Describe]. The result must not be changed.
func (c *Cache) Describe(name string) *Function {
	function := c.functions[name]
	if function != nil {
		return function
	}
	if c.functions == nil || len(c.functions) == maxCached {
		c.functions = map[string]*Function{}
	}
	name = strings.Clone(name[:min(len(name), maxName)])
	described := Describe(name)
	c.functions[name] = &described
	return &described
}
