package semconv

// Values of gpu.span.type.
const (
	// The work of one host span on one device in one window, from its first launch to its last end.
	TypeSummary = "summary"
	// One record, with the device's own times. Named after the kernel, or `memcpy HtoD`, `memset`, `graph`.
	TypeActivity = "activity"
	// Records that did not fit the budget. Named `name ×212`, or `other kernels ×40`. It starts with the first of
	// them, and is as long as their device time, or as `gpu.rollup.extent_ns` if that is less.
	TypeRollup = "rollup"
	// Launches of one name under a light summary, named like a rollup. It has no length, as their own times are
	// not known. It lies at the start of the first run that has any of them.
	TypeLaunches = "launches"
	// Named `graph`: one launch of a graph under a light summary, with the time for which it held its stream.
	TypeRun = "run"
	// A named CPU sample, or its repeats under one parent in one window.
	TypeSample = "sample"
	// A range of an annotation library, such as NVTX. One that is named `name ×212` sums ranges that passed the
	// budget, and has `gpu.sample.count` and `gpu.sample.duration_ns`.
	TypeRange = "range"
	// Named `step`: a training step that otelgpu has found by itself. It is the root of a trace, and its parts are
	// ranges. In a distributed job it is one rank's share of the step, and is named like `rank 3`.
	TypeStep = "step"
	// The root of a step that the ranks of a distributed job share. Rank 0 sends it, with its own times.
	TypeJobStep = "job_step"
	// One step that serves many requests. It links to those that are sampled.
	TypeBatch = "batch"
	// Named `batch members`: a child of a batch with its next 128 links, as SDKs keep no more on a span.
	TypeMembers = "members"
	// Named `gpu share`: one request's part of the batches on one device in one window. It links to the first 32 of
	// them that have a span.
	TypeShare = "share"
	// Named `log`, and of no length: it carries, as events, text that was logged under a span which cannot take them.
	// An event's name is its text.
	TypeLog = "log"
	// Named `gpu`, and of no length: the failure of a request that has no open summary to carry it.
	TypeFailure = "failure"
	// Named `gpu hang`, with the status Error: a collective that has not ended, from when it began to wait until that
	// was found. It is sent while the job is still stuck.
	TypeHang = "hang"
)

// Values of error.type on a span and on gpu.failures.
const (
	// An allocation failed for good.
	ErrorOutOfMemory = "out_of_memory"
	// A kernel faulted, and the request had work in flight or was the first to get the error.
	ErrorDeviceFault = "device_fault"
	// The request failed because the work of another had faulted.
	ErrorContextLost = "context_lost"
)

// Values of gpu.finding.
const (
	// The host launches small kernels more slowly than the GPU runs them.
	FindingLaunchBound = "launch_bound"
	// The GPU idles in long gaps. The message names what the host did, where that is known.
	FindingHostBound = "host_bound"
	// A blocking call drained the queue, and the GPU idled after it.
	FindingSyncStall = "sync_stall"
	// Copies from or to memory that is not pinned.
	FindingPageableCopy = "pageable_copy"
	// The host waited in allocating or freeing device memory.
	FindingAllocationStall = "allocation_stall"
	// Loading or compiling kernels, or building a graph.
	FindingCompilation = "compilation"
	// Other requests' work ran first.
	FindingQueuedBehind = "queued_behind"
	// Another process had the GPU.
	FindingNoisyNeighbour = "noisy_neighbour"
	// Clocks were held down.
	FindingThrottled = "throttled"
	// The GPU was the limit, and its arithmetic more than its memory.
	FindingComputeBound = "compute_bound"
	// The GPU was the limit, and its memory more than its arithmetic.
	FindingMemoryBound = "memory_bound"
	// The GPU was the limit, and no counters say more.
	FindingGPUBound = "gpu_bound"
	// Time in collectives that no compute overlapped.
	FindingCommunication = "communication"
	// A rank that the others of its job waited for. It takes several ranks to tell, so no span or metric has it.
	FindingStraggler = "straggler"
	// Device memory keeps growing.
	FindingMemoryGrowth = "memory_growth"
	// An allocation failed for good.
	FindingOutOfMemory = "out_of_memory"
	// A kernel faulted.
	FindingDeviceFault = "device_fault"
)

// Values of gpu.neighbour.
const (
	// The same run or agent traced the other process, so its turns are known.
	NeighbourTraced = "traced"
	// Only the driver's readings show the other process, so what it took is an estimate.
	NeighbourUntraced = "untraced"
)

// Values of gpu.cost.remainder.
const (
	// Work outside any scope.
	RemainderUnscoped = "unscoped"
	// Time in which the process's work seemed to run, but was stopped: the GPU switched between processes, or served
	// one that is not traced. It has no energy.
	RemainderStopped = "stopped"
	// The energy of idle time, and of work that was not captured.
	RemainderUntraced = "untraced"
)

// Values of gpu.step.part, which are also the names of the parts' spans.
const (
	// The wait for a `DataLoader`.
	PartData = "data"
	// The time between two other parts in which autograd recorded operations.
	PartForward = "forward"
	// The backward pass.
	PartBackward = "backward"
	// The step of an optimizer or of a gradient scaler, without the time of its closure.
	PartOptimizer = "optimizer"
	// The replay of a CUDA graph that holds an optimizer's step.
	PartGraph = "graph"
	// The rest of the step, such as the clipping of gradients and logging.
	PartOther = "other"
)

// Reasons of otelgpu.records.dropped.
const (
	// The times were zero or made no sense, or the kind was unknown. Work that is still running at shutdown ends here.
	ReasonInvalid = "invalid"
	// The same record had just been seen.
	ReasonDuplicate = "duplicate"
	// The reader fell behind. Raise the ring size.
	ReasonRingFull = "ring_full"
	// The vendor's tracer dropped it. This count includes launch records, of which a kernel has up to two.
	ReasonVendor = "vendor"
	// Another user of the vendor's tracer enabled a kind that is not decoded.
	ReasonUnknownKind = "unknown_kind"
	// A graph or a peer copy was launched while capture was off, or other work with no launch started then. Expected
	// in `sampled` and `region` mode, and from threads that launch while the process exits.
	ReasonOutsideCapture = "outside_capture"
	// It was unread when the reader died. Also a reason of `otelgpu.capture.interruptions`.
	ReasonReaderRestart = "reader_restart"
)

// Reasons of otelgpu.capture.interruptions.
const (
	// A process's ring made no sense, and was skipped.
	ReasonCorrupt = "corrupt"
	// A thread was inside CUDA when another profiler started or stopped, and CUPTI has lost track of it. Its work is
	// missing, or counts as `no_launch`. Counted once a process.
	ReasonCorrelationLost = "correlation_lost"
	// otelgpu stepped aside for another profiler, such as torch.profiler.
	ReasonOtherProfiler = "other_profiler"
	// A kernel in a region ran without the exact counters that were asked for.
	ReasonNotProfiled = "not_profiled"
	// A process ended, or the reader stopped, while the vendor's library may still have held records: after a signal
	// or a crash, for example. Their number is unknown.
	ReasonUnflushed = "unflushed"
	// A process had to wait, as the reader was serving 512 others. Some that waited may never have been served.
	ReasonProcessLimit = "process_limit"
	// In light mode, the program reached the driver past the front library, or launched through a function that the
	// library does not know. That work is missing, and its amount is unknown.
	ReasonBypassed = "bypassed"
	// A process ran a graph with a conditional node, and that graph was traced node by node. CUPTI leaves out some
	// turns of a fast loop without saying so. This is counted once for a process.
	ReasonConditionalNode = "conditional_node"
)

// Reasons of otelgpu.counter.samples.dropped, besides `invalid`, `vendor` and `queue_full`.
const (
	// There were too many counters, or too many series of a ratio, which cannot be summed into an overflow series.
	ReasonSeriesLimit = "series_limit"
)

// Reasons of otelgpu.records.unattributed.
const (
	// It was launched outside any scope.
	ReasonNoScope = "no_scope"
	// Its launch was never reported.
	ReasonNoLaunch = "no_launch"
	// Its scope was never reported, or is long forgotten.
	ReasonUnknownScope = "unknown_scope"
	// It was launched under the id of a scope that had ended.
	ReasonScopeEnded = "scope_ended"
)

// Reasons of the other health metrics.
const (
	// `sampled` mode had spent its share of the time, so the scope got no spans.
	ReasonShare = "share"
	// The queue of scopes or of spans was full, or the provider was too slow for it.
	ReasonQueueFull = "queue_full"
	// The limit on spans per second was reached.
	ReasonRate = "rate"
	// The limit on spans per trace was near.
	ReasonTraceBudget = "trace_budget"
	// Shutdown ran out of time.
	ReasonShutdown = "shutdown"
	// The provider's sampler or processor panicked.
	ReasonPanic = "panic"
	// The provider's sampler refused a span whose parent was sampled, or the root of unscoped work.
	ReasonNotSampled = "not_sampled"
	// The collector could not be reached, or refused the spans.
	ReasonExportFailed = "export_failed"
	// Too many members were held, or too many scopes were open.
	ReasonMemoryLimit = "memory_limit"
)
