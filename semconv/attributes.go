// Package semconv holds the names of otelgpu's spans, attributes and metrics.
// docs/semconv.md is generated from it.
package semconv

import "go.opentelemetry.io/otel/attribute"

//go:generate go run ../internal/semconvdoc . ../docs/semconv.md

// ScopeName is the instrumentation scope of all spans and metrics.
const ScopeName = "github.com/otelgpu/opentelemetry-gpu"

// SummaryName is the name of a summary span.
const SummaryName = "gpu"

// UnnamedOperation is the operation of a scope that was given none.
const UnnamedOperation = "unnamed"

// Attributes of every span.
const (
	SpanType         = attribute.Key("gpu.span.type")            // `summary`, `activity` or `rollup`.
	ActivityCount    = attribute.Key("gpu.activity.count")       // How many records the span stands for.
	ActivityDuration = attribute.Key("gpu.activity.duration_ns") // Their summed device time.
	HWID             = attribute.Key("hw.id")                    // The device: `GPU-<uuid>`, or `MIG-<uuid>` for a MIG instance.
)

// Attributes of a summary.
const (
	HWVendor       = attribute.Key("hw.vendor")           // The device's maker.
	HWModel        = attribute.Key("hw.model")            // The device's name.
	Operation      = attribute.Key("gpu.operation")       // The operation of the first scope. On metrics, that of each scope.
	Detail         = attribute.Key("gpu.detail")          // `summary`, `top` or `all`: the detail that this summary got. With `summary` it has no children.
	Busy           = attribute.Key("gpu.busy_ns")         // Time in which at least one of the records ran.
	QueueWait      = attribute.Key("gpu.queue.wait_ns")   // Time in which some of the work was launched and none of it ran.
	Idle           = attribute.Key("gpu.idle_ns")         // Time in which none was launched or running. Busy, queue wait and idle add up to the span's length.
	IdleGaps       = attribute.Key("gpu.idle.gaps")       // How many stretches the idle time is made of.
	KernelCount    = attribute.Key("gpu.kernel.count")    // Kernels among the records. Left out when zero, like the next six.
	MemcpyCount    = attribute.Key("gpu.memcpy.count")    // Copies among the records.
	MemsetCount    = attribute.Key("gpu.memset.count")    // Sets among the records.
	GraphCount     = attribute.Key("gpu.graph.count")     // Whole graph launches among the records.
	MemcpyBytes    = attribute.Key("gpu.memcpy.bytes")    // Bytes copied.
	MemsetBytes    = attribute.Key("gpu.memset.bytes")    // Bytes set.
	CorrectedCount = attribute.Key("gpu.corrected.count") // Records that were moved so as not to start before their launch.
	Partial        = attribute.Key("gpu.capture.partial") // True if capture was off for part of a scope, so that work may be missing.
	Continued      = attribute.Key("gpu.trace.continued") // True if the host span's trace had spent its budget. The summary is then a root in a further trace, and links to the host span.
)

// Attributes of activities and rollups.
const (
	ActivityKind    = attribute.Key("gpu.activity.kind")    // `kernel`, `memcpy`, `memset` or `graph`.
	KernelName      = attribute.Key("gpu.kernel.name")      // The short name. It ends in `#` and a hash if it was cut, if it held a lambda, or if an overload that the process saw earlier has it.
	KernelFullName  = attribute.Key("gpu.kernel.full_name") // The demangled name, cut at 2,048 bytes. Left out when it equals the short one.
	MemcpyDirection = attribute.Key("gpu.memcpy.direction") // `HtoD`, `DtoH`, `DtoD`, `HtoH` or `PtoP`.
	Bytes           = attribute.Key("gpu.activity.bytes")   // Bytes copied or set.
)

// Attributes of an activity alone.
const (
	StreamID     = attribute.Key("gpu.stream.id")            // The stream, as the vendor's tracer numbers it.
	Correlation  = attribute.Key("gpu.correlation.id")       // The launch. All nodes of one graph launch share it.
	LaunchWait   = attribute.Key("gpu.launch.wait_ns")       // From the start of the launch call to the start on the device.
	ThreadID     = attribute.Key("thread.id")                // The OS thread that launched.
	Correction   = attribute.Key("gpu.correction_ns")        // How far the record was moved so as not to start before its launch. Its length is unchanged.
	GraphID      = attribute.Key("gpu.graph.id")             // The graph, on a graph and on its nodes.
	GridX        = attribute.Key("gpu.kernel.grid.x")        // Blocks in the grid's first dimension.
	GridY        = attribute.Key("gpu.kernel.grid.y")        // Blocks in its second.
	GridZ        = attribute.Key("gpu.kernel.grid.z")        // Blocks in its third.
	BlockX       = attribute.Key("gpu.kernel.block.x")       // Threads in a block's first dimension.
	BlockY       = attribute.Key("gpu.kernel.block.y")       // Threads in its second.
	BlockZ       = attribute.Key("gpu.kernel.block.z")       // Threads in its third.
	Registers    = attribute.Key("gpu.kernel.registers")     // Registers per thread.
	SharedMemory = attribute.Key("gpu.kernel.shared_memory") // Bytes of shared memory per block, static and dynamic.
)

// Attributes of metrics alone.
const (
	Reason       = attribute.Key("otelgpu.reason")        // Why; the values are listed below.
	CaptureState = attribute.Key("otelgpu.capture.state") // `on` or `off`.
	Overflow     = attribute.Key("otel.metric.overflow")  // True on the one series that sums all those past the cap.
)

// Attributes that a replay adds.
const (
	Replayed = attribute.Key("otelgpu.replayed") // True on the resource of all that comes from a recording.
	StandIn  = attribute.Key("otelgpu.stand_in") // True on a span that stands in for one of the program's own.
)

// Values of gpu.span.type.
const (
	TypeSummary  = "summary"  // The work of one host span on one device in one window, from its first launch to its last end.
	TypeActivity = "activity" // One record, with the device's own times. Named after the kernel, or `memcpy HtoD`, `memset`, `graph`.
	TypeRollup   = "rollup"   // Records that did not fit the budget, from their first start to their last end. Named `name ×212`, or `other kernels ×40`.
)

// Reasons of otelgpu.records.dropped.
const (
	ReasonInvalid        = "invalid"         // The times were zero or made no sense, or the kind was unknown. Work that is still running at shutdown ends here.
	ReasonDuplicate      = "duplicate"       // The same record had just been seen.
	ReasonRingFull       = "ring_full"       // The reader fell behind. Raise the ring size.
	ReasonVendor         = "vendor"          // The vendor's tracer dropped it. This count includes launch records, of which a kernel has up to two.
	ReasonUnknownKind    = "unknown_kind"    // Another user of the vendor's tracer enabled a kind that is not decoded.
	ReasonOutsideCapture = "outside_capture" // A graph or a peer copy was launched while capture was off. Expected in `sampled` and `region` mode.
)

// Reasons of otelgpu.records.unattributed.
const (
	ReasonNoScope      = "no_scope"      // It was launched outside any scope.
	ReasonNoLaunch     = "no_launch"     // Its launch was never reported.
	ReasonUnknownScope = "unknown_scope" // Its scope was never reported, or is long forgotten.
	ReasonScopeEnded   = "scope_ended"   // It was launched under the id of a scope that had ended.
)

// Reasons of otelgpu.scopes.skipped, otelgpu.summaries.degraded and otelgpu.spans.dropped.
const (
	ReasonThreadLimit = "thread_limit" // Too many threads were pinned, so the scope's work ran unscoped.
	ReasonShare       = "share"        // `sampled` mode had spent its share of the time, so the scope got no spans.
	ReasonQueueFull   = "queue_full"   // The queue of scopes or of spans was full.
	ReasonRate        = "rate"         // The limit on spans per second was reached.
	ReasonTraceBudget = "trace_budget" // The limit on spans per trace was near.
	ReasonShutdown    = "shutdown"     // Shutdown ran out of time.
	ReasonPanic       = "panic"        // The provider's sampler or processor panicked.
	ReasonNotSampled  = "not_sampled"  // The provider's sampler refused a span whose parent was sampled, or the root of unscoped work.
)
