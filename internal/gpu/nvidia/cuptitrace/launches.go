package cuptitrace

import (
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/apiname"
)

// A callKind is what the name of an API function tells of its calls.
type callKind struct {
	name string

	// launches says that a call puts work on a device.
	launches bool

	// many says that any number of records may follow a call, and not just one.
	many bool

	// function says which calls may explain a gap.
	function apiname.Function
}

// kindOfCall goes by name, which covers the Ex, cooperative, batched and per-thread-stream forms of any version.
// capture/cupti_launches.h has the same rule in C, and one table of cases tests both.
func kindOfCall(name string) callKind {
	has := func(part string) bool { return strings.Contains(name, part) }
	// A host function runs on the CPU, and a function with Node in its name only builds a graph.
	excluded := has("HostFunc") || has("Node")
	return callKind{
		name:     name,
		launches: !excluded && (has("Launch") || has("Memcpy") || has("Memset")),
		many:     !has("Launch") || has("Graph") || has("MultiDevice"),
		function: apiname.Describe(name),
	}
}
