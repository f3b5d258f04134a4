package semconv

import "go.opentelemetry.io/otel/attribute"

// Attributes of summaries, activities and rollups.
const (
	// On every span that otelgpu makes; the values are listed below.
	SpanType = attribute.Key("gpu.span.type")
	// How many records the span stands for.
	ActivityCount = attribute.Key("gpu.activity.count")
	// Their summed device time.
	ActivityDuration = attribute.Key("gpu.activity.duration_ns")
	// The device: `GPU-<uuid>`, or `MIG-<uuid>` for a MIG instance.
	HWID = attribute.Key("hw.id")
)

// Attributes of a summary.
const (
	// The device's maker.
	HWVendor = attribute.Key("hw.vendor")
	// The device's name.
	HWModel = attribute.Key("hw.model")
	// The operation of the first scope. On metrics, that of each scope.
	Operation = attribute.Key("gpu.operation")
	// `summary`, `top` or `all`: the detail that this summary got. With `summary` it has no children.
	Detail = attribute.Key("gpu.detail")
	// Time in which at least one of the records ran.
	Busy = attribute.Key("gpu.busy_ns")
	// Time in which some of the work was launched and none of it ran. That includes the latency of every launch.
	// The time behind other requests is `gpu.account.behind_ns`.
	QueueWait = attribute.Key("gpu.queue.wait_ns")
	// Time in which none was launched or running. Busy, queue wait and idle add up to the span's length.
	Idle = attribute.Key("gpu.idle_ns")
	// How many stretches the idle time is made of.
	IdleGaps = attribute.Key("gpu.idle.gaps")
	// The three kernels or other names with most device time, as in `41% gemm; 9% softmax; 3% memcpy HtoD`. Only on a
	// summary that has more records than its budget has spans.
	TopKernels = attribute.Key("gpu.top.kernels")
	// The same for the values of `gpu.layer`, on a summary whose work has from 1 to 64 of them.
	TopLayers = attribute.Key("gpu.top.layers")
	// Kernels among the records. Left out when zero, like the next six.
	KernelCount = attribute.Key("gpu.kernel.count")
	// Copies among the records.
	MemcpyCount = attribute.Key("gpu.memcpy.count")
	// Sets among the records.
	MemsetCount = attribute.Key("gpu.memset.count")
	// Whole graph launches among the records.
	GraphCount = attribute.Key("gpu.graph.count")
	// Bytes copied.
	MemcpyBytes = attribute.Key("gpu.memcpy.bytes")
	// Bytes set.
	MemsetBytes = attribute.Key("gpu.memset.bytes")
	// Records, or runs, that were moved so as not to start before their launch.
	CorrectedCount = attribute.Key("gpu.corrected.count")
	// True if capture was off for part of a scope, so that work may be missing.
	Partial = attribute.Key("gpu.capture.partial")
	// True if the host span's trace had spent its budget. The summary, share, sample, range or batch is then a root in
	// a further trace, and links to the span that would have been its parent.
	Continued = attribute.Key("gpu.trace.continued")
	// True if the program did not name the span above as the cause of this work, which was deduced. Also on samples,
	// ranges and batches.
	Inferred = attribute.Key("gpu.parent.inferred")
	// Summed device time of the kernels that have `gpu.kernel.communication`. Left out when zero.
	CommunicationDuration = attribute.Key("gpu.communication.duration_ns")
	// Another process used the device meanwhile, so the times of this summary or share, and of its kernels, are
	// inflated by that process's turns. The values are listed below.
	Neighbour = attribute.Key("gpu.neighbour")
)

// Attributes of a request's account, on one of its summaries or shares. The parts are left out when zero.
const (
	// The stretch of the request's time that this span accounts for. The other `gpu.account.*` add up to it exactly.
	AccountTotal = attribute.Key("gpu.account.total_ns")
	// Its own work ran, or held a stream at the level `light`.
	AccountOwn = attribute.Key("gpu.account.own_ns")
	// It waited while the work of the process's other requests ran. The span links to those that mattered most.
	AccountBehind = attribute.Key("gpu.account.behind_ns")
	// Another process had the device.
	AccountNeighbour = attribute.Key("gpu.account.neighbour_ns")
	// Its work had been launched, and no work of the process ran.
	AccountLatency = attribute.Key("gpu.account.latency_ns")
	// The device idled in short gaps between one launch and the next.
	AccountLaunching = attribute.Key("gpu.account.idle.launching_ns")
	// The device idled after a blocking call, for as long as the work that the call waited for would have hidden.
	AccountSync = attribute.Key("gpu.account.idle.sync_ns")
	// The device idled while a copy held the host.
	AccountCopy = attribute.Key("gpu.account.idle.copy_ns")
	// The device idled while the host allocated or freed memory.
	AccountAllocation = attribute.Key("gpu.account.idle.allocation_ns")
	// The device idled while the host loaded or compiled kernels, or built a graph.
	AccountCompilation = attribute.Key("gpu.account.idle.compilation_ns")
	// The device idled while Python collected garbage.
	AccountCollection = attribute.Key("gpu.account.idle.gc_ns")
	// The device idled while the host waited for a data loader.
	AccountData = attribute.Key("gpu.account.idle.data_ns")
	// The device idled in long gaps between launches, for no known cause.
	AccountHost = attribute.Key("gpu.account.idle.host_ns")
	// The device idled before the request's first launch, for no known cause.
	AccountBefore = attribute.Key("gpu.account.idle.before_ns")
	// The device idled after the request's last work, for no known cause.
	AccountAfter = attribute.Key("gpu.account.idle.after_ns")
	// On a link to a request that this one waited behind: for how long.
	BehindTime = attribute.Key("gpu.behind_ns")
)

// Attributes of a finding, on a summary or a share.
const (
	// The worst finding of the request; the values are listed below.
	Finding = attribute.Key("gpu.finding")
	// One sentence with the evidence.
	FindingMessage = attribute.Key("gpu.finding.message")
	// What to try.
	FindingAdvice = attribute.Key("gpu.finding.advice")
	// An estimate of the time that removing the cause would save. Where the GPU is the limit, the time of its work.
	FindingLost = attribute.Key("gpu.finding.lost_ns")
)

// Attributes of the event `gpu.failure`. Each is left out if it is not known.
const (
	// The vendor's or the framework's name for the error, such as `cudaErrorAssert`.
	FailureError = attribute.Key("gpu.failure.error")
	// The function that returned the error.
	FailureCall = attribute.Key("gpu.failure.call")
	// The size of the allocation.
	FailureRequested = attribute.Key("gpu.failure.requested_bytes")
	// The device's free memory at the time.
	FailureFree = attribute.Key("gpu.failure.free_bytes")
	// The device's whole memory.
	FailureTotal = attribute.Key("gpu.failure.total_bytes")
	// The first 32 names of the kernels that were in flight at a fault, in the order of their launches, with commas.
	FailureKernels = attribute.Key("gpu.failure.kernels")
	// The codes of the Xid errors that NVIDIA's driver reported for the device at the time of a fault.
	FailureXids = attribute.Key("gpu.failure.xids")
	// How many requests had work in flight at a fault. Any of them may have caused it.
	FailureRequests = attribute.Key("gpu.failure.requests")
)

// Attributes of light mode.
const (
	// `light` or `full`, on a summary, a share and cost. With `light` the times rest on held time, and the span has
	// neither `gpu.busy_ns` nor `gpu.activity.count` nor `gpu.activity.duration_ns`.
	CaptureLevel = attribute.Key("gpu.capture.level")
	// On a light summary and on a run: the time in which its work held a stream, with the gaps between kernels.
	// Streams that overlap count once. Held time, queue wait and idle time add up to a summary's length.
	Held = attribute.Key("gpu.held_ns")
	// On a light summary and its children: the kernels, copies, sets and graphs that were launched.
	LaunchCount = attribute.Key("gpu.launch.count")
	// Launches of a light summary whose time is missing from its held time. Left out when zero.
	UntimedCount = attribute.Key("gpu.untimed.count")
	// On a light summary and its children: the summed held time of the graph launches. Left out when zero.
	GraphHeld = attribute.Key("gpu.graph.held_ns")
	// On a light share, in place of `gpu.share.duration_ns`: the request's part of the batches' held time.
	ShareHeld = attribute.Key("gpu.share.held_ns")
)

// Attributes of activities and rollups.
const (
	// `kernel`, `memcpy`, `memset` or `graph`.
	ActivityKind = attribute.Key("gpu.activity.kind")
	// The short name. It ends in `#` and a hash if it was cut, if it held a lambda, or if an overload that the process
	// saw earlier has it.
	KernelName = attribute.Key("gpu.kernel.name")
	// The demangled name, cut at 2,048 bytes. Left out when it equals the short one.
	KernelFullName = attribute.Key("gpu.kernel.full_name")
	// True on kernels whose name shows that they exchange data with other devices, such as NCCL's, DeepEP's or vLLM's
	// all-reduce, and on their rollups by name.
	Communication = attribute.Key("gpu.kernel.communication")
	// `HtoD`, `DtoH`, `DtoD`, `HtoH` or `PtoP`.
	MemcpyDirection = attribute.Key("gpu.memcpy.direction")
	// `pinned` or `pageable`: the host's memory in a copy. Left out when unknown, and on a rollup of both sorts.
	MemcpyHostMemory = attribute.Key("gpu.memcpy.host_memory")
	// Bytes copied a second, while the copies ran on the device. Light mode does not time copies, and leaves it out.
	MemcpyRate = attribute.Key("gpu.memcpy.rate")
	// Bytes copied or set.
	Bytes = attribute.Key("gpu.activity.bytes")
	// On a rollup: the time from its first record's start to its last record's end.
	RollupExtent = attribute.Key("gpu.rollup.extent_ns")
)

// Attributes of a collective, on its kernel and on a hang. Each is left out if it is not known.
const (
	// The communicator's id in 16 hexadecimal digits, which is the same on all its ranks.
	CollectiveCommunicator = attribute.Key("gpu.collective.communicator")
	// `all_reduce`, `all_gather`, `reduce_scatter`, `all_to_all`, `broadcast`, `reduce`, `gather`, `scatter`, `send` or
	// `recv`. A group of unlike calls is `send_recv` or `group`. A kernel whose name does not tell is `unknown`.
	// The hang of a graph has `graph`.
	CollectiveOperation = attribute.Key("gpu.collective.operation")
	// Counts the communicator's collectives from 1, alike on all its ranks. Sends and receives have none.
	CollectiveSequence = attribute.Key("gpu.collective.sequence")
	// The size of the message, or of one rank's part where each has its own.
	CollectiveBytes = attribute.Key("gpu.collective.bytes")
	// The process's rank in the communicator, which may differ from `gpu.process.rank`.
	CollectiveRank = attribute.Key("gpu.collective.rank")
	// How many ranks the communicator has.
	CollectiveRanks = attribute.Key("gpu.collective.ranks")
	// Bytes a second over each rank's link, as nccl-tests reckons them. The time includes the wait for other ranks.
	CollectiveBusBandwidth = attribute.Key("gpu.collective.bus_bandwidth")
)

// Attributes that stacks add to activities and rollups. Each is left out if it is not known.
const (
	// The path of the model's module that launched the work, with repeated layers folded, such as
	// `model.layers.*.mlp.down_proj`. A rollup has the innermost layer that has all its records in it.
	Layer = attribute.Key("gpu.layer")
	// On an activity: the path as the model has it. Left out when it equals the folded one.
	ExactLayer = attribute.Key("gpu.layer.exact")
	// On an activity: the framework's operator, such as `aten::addmm`.
	Operator = attribute.Key("gpu.operator")
	// True on an activity of a backward pass. Its layer and its line are then those of the forward call.
	Backward = attribute.Key("gpu.backward")
	// The innermost function of the program's own on the launch's stack, or else the innermost of all. A rollup has it
	// and the next two if all its records agree. A summary or a share has those of the line that its finding points to.
	CodeFunction = attribute.Key("code.function.name")
	// That function's file, relative to its package or to the script.
	CodeFile = attribute.Key("code.file.path")
	// The line in that file.
	CodeLine = attribute.Key("code.line.number")
)

// Attributes of an activity alone.
const (
	// The stream, as the vendor's tracer numbers it.
	StreamID = attribute.Key("gpu.stream.id")
	// The launch. All nodes of one graph launch share it.
	Correlation = attribute.Key("gpu.correlation.id")
	// From the start of the launch call to the start on the device.
	LaunchWait = attribute.Key("gpu.launch.wait_ns")
	// The OS thread that launched. Also on samples, ranges, batches and log events.
	ThreadID = attribute.Key("thread.id")
	// How far the record was moved so as not to start before its launch. Its length is unchanged.
	Correction = attribute.Key("gpu.correction_ns")
	// The graph, on a graph and on its nodes.
	GraphID = attribute.Key("gpu.graph.id")
	// Blocks in the grid's first dimension.
	GridX = attribute.Key("gpu.kernel.grid.x")
	// Blocks in its second.
	GridY = attribute.Key("gpu.kernel.grid.y")
	// Blocks in its third.
	GridZ = attribute.Key("gpu.kernel.grid.z")
	// Threads in a block's first dimension.
	BlockX = attribute.Key("gpu.kernel.block.x")
	// Threads in its second.
	BlockY = attribute.Key("gpu.kernel.block.y")
	// Threads in its third.
	BlockZ = attribute.Key("gpu.kernel.block.z")
	// Registers per thread.
	Registers = attribute.Key("gpu.kernel.registers")
	// Bytes of shared memory per block, static and dynamic.
	SharedMemory = attribute.Key("gpu.kernel.shared_memory")
)

// Attributes that counters add to summaries and kernels.
const (
	// What limited the work: `compute`, `memory` or, on a summary, `launch`. Left out if none fits.
	Bound = attribute.Key("gpu.bound")
	// As the metric, over the samples that lie within the work, like the next three.
	SMActivity = attribute.Key("gpu.sm.activity")
	// The tensor cores' activity.
	TensorActivity = attribute.Key("gpu.tensor.activity")
	// The use of the memory's bandwidth.
	DRAMActivity = attribute.Key("gpu.dram.activity")
	// The use of the slots for instructions.
	IssueActivity = attribute.Key("gpu.issue.activity")
	// How many samples lie within the work. Each sampled counter is there as `gpu.counter.NAME`: their sum or their
	// mean.
	CounterSamples = attribute.Key("gpu.counters.samples")
	// True if other work ran meanwhile, or a process that is not traced uses the device. The values include that work.
	CountersOverlapped = attribute.Key("gpu.counters.overlapped")
	// True on a kernel with exact counters, each as `gpu.kernel.counter.NAME`. It ran alone and perhaps several times,
	// so its times are not those of a normal run.
	Profiled = attribute.Key("gpu.kernel.profiled")
)

// Attributes of a thread trace's span.
const (
	// The paths of the files that hold its raw bytes, on the machine that made it.
	ThreadTraceFiles = attribute.Key("gpu.thread_trace.files")
)

// Values of gpu.bound.
const (
	// The tensor cores or the slots for instructions were at least half used, and more so than the memory.
	BoundCompute = "compute"
	// At least half of the memory's bandwidth was used, and no larger share of those.
	BoundMemory = "memory"
	// Neither, and the device mostly waited between short kernels.
	BoundLaunch = "launch"
)

// Attributes of samples, ranges and batches.
const (
	// The name that the program gave the thread, or else the system's.
	ThreadName = attribute.Key("thread.name")
	// How many repeats an aggregated sample, or a sum of ranges, stands for.
	SampleCount = attribute.Key("gpu.sample.count")
	// Their summed host time.
	SampleDuration = attribute.Key("gpu.sample.duration_ns")
	// True if the program never ended it. It ends when otelgpu stopped waiting.
	Unfinished = attribute.Key("gpu.span.unfinished")
	// How many members a batch has, sampled or not.
	BatchSize = attribute.Key("gpu.batch.size")
	// On a batch's link to a member: the part of the device time that is the member's, from 0 to 1.
	BatchFraction = attribute.Key("gpu.batch.fraction")
)

// Attributes of a training step.
const (
	// Counts the steps of a training loop from 1, in this process.
	StepNumber = attribute.Key("gpu.step.number")
	// On the root of a distributed job's step: how many ranks have a span under it, if none is lost.
	StepRanks = attribute.Key("gpu.step.ranks")
	// True if a gradient scaler left out an optimizer's step.
	StepSkipped = attribute.Key("gpu.step.skipped")
	// On a metric: the part of the step.
	StepPart = attribute.Key("gpu.step.part")
)

// Attributes of a share.
const (
	// The request's part of the batches' summed device time. A share also has `gpu.operation`, and `hw.id` unless
	// it has only the tokens of steps whose work is missing.
	ShareDuration = attribute.Key("gpu.share.duration_ns")
	// How many batches the time comes from. One whose work straddles two windows counts in the first.
	BatchCount = attribute.Key("gpu.batch.count")
)

// Attributes of a language model's steps.
const (
	// `prefill` or `decode`, on cost and tokens.
	Phase = attribute.Key("gpu.phase")
	// The model that an engine serves, on the metrics of its steps.
	GenAIRequestModel = attribute.Key("gen_ai.request.model")
	// On a share: the request's tokens that the steps ran through the model in prefill. Like the following, it is left
	// out when zero.
	SharePrefillTokens = attribute.Key("gpu.share.prefill.tokens")
	// The same for decode.
	ShareDecodeTokens = attribute.Key("gpu.share.decode.tokens")
	// The part of `gpu.share.duration_ns` that was prefill.
	SharePrefillDuration = attribute.Key("gpu.share.prefill.duration_ns")
	// The part of `gpu.share.duration_ns` that was decode.
	ShareDecodeDuration = attribute.Key("gpu.share.decode.duration_ns")
	// The part of `gpu.share.held_ns` that was prefill.
	SharePrefillHeld = attribute.Key("gpu.share.prefill.held_ns")
	// The part of `gpu.share.held_ns` that was decode.
	ShareDecodeHeld = attribute.Key("gpu.share.decode.held_ns")
)

// Attributes of the resource.
const (
	// The process's rank in a distributed job.
	ProcessRank = attribute.Key("gpu.process.rank")
	// Its rank on the node.
	ProcessLocalRank = attribute.Key("gpu.process.local_rank")
	// How many ranks the job has.
	ProcessWorldSize = attribute.Key("gpu.process.world_size")
	// Tells one start of a distributed job from any other. It comes from `--job-id`, or from torchrun on one host.
	JobID = attribute.Key("gpu.job.id")
	// The value of `NCCL_COMM_ID`, if it is set. NCCL then gives a communicator the same id at each start.
	JobFixedAddress = attribute.Key("gpu.job.fixed_address")
)

// Attributes of metrics alone.
const (
	// Why; the values are listed below.
	Reason = attribute.Key("otelgpu.reason")
	// `on` or `off`.
	CaptureState = attribute.Key("otelgpu.capture.state")
	// True on the one series that sums all those past the cap.
	Overflow = attribute.Key("otel.metric.overflow")
)

// Attributes of device metrics and of cost.
const (
	// `gpu`.
	HWType = attribute.Key("hw.type")
	// The device's file in /dev, such as `nvidia0` or `renderD128`. It is on every `hw.*` metric.
	HWName = attribute.Key("hw.name")
	// The kernel driver's version. It is on every `hw.*` metric.
	HWDriverVersion = attribute.Key("hw.driver_version")
	// `ok`, `degraded` or `failed`.
	HWState = attribute.Key("hw.state")
	// The `hw.id` under which the whole card's energy is. Absent if the rest of the card is out of sight.
	HWParent = attribute.Key("hw.parent")
	// `general`, `encoder` or `decoder`.
	HWGPUTask = attribute.Key("hw.gpu.task")
	// `core` or `memory`.
	HWSensorLocation = attribute.Key("hw.sensor_location")
	// `receive` or `transmit`.
	NetworkIODirection = attribute.Key("network.io.direction")
	// On `hw.errors`, `corrected` or `uncorrected`. On a span and on `gpu.failures`, one of the values listed below.
	ErrorType = attribute.Key("error.type")
	// As the driver numbers the process, which in a container may be the host's number.
	ProcessPID = attribute.Key("process.pid")
	// The namespace of a traced process's pod, under an agent that has the host's process ids.
	K8sNamespaceName = attribute.Key("k8s.namespace.name")
	// The name of that pod.
	K8sPodName = attribute.Key("k8s.pod.name")
	// The process's container in that pod.
	K8sContainerName = attribute.Key("k8s.container.name")
	// `pcie`, `nvlink`, `c2c` or `xgmi`.
	Link = attribute.Key("gpu.link")
	// NVIDIA's code of the error; -1 for codes past a device's first 64.
	Xid = attribute.Key("gpu.xid")
	// `sm` or `memory`.
	ClockDomain = attribute.Key("gpu.clock.domain")
	// `power_cap`, `power_brake`, `thermal_software`, `thermal_hardware`, `hardware`, `sync_boost`, `clock_setting` or
	// `idle`.
	ThrottleReason = attribute.Key("gpu.throttle.reason")
	// `fp16`, `fp32` or `fp64`.
	Precision = attribute.Key("gpu.fp.precision")
	// `driver` for NVML's GPM and amdgpu, or `sampling` for sampled counters.
	CounterSource = attribute.Key("gpu.counter.source")
	// On a sum that was counted in one of so many passes that take turns. It is not scaled up.
	CounterPasses = attribute.Key("gpu.counters.passes")
	// In place of an operation, for what no operation pays; the values are listed below.
	CostRemainder = attribute.Key("gpu.cost.remainder")
)

// Attributes that a replay adds.
const (
	// True on the resource of all that comes from a recording.
	Replayed = attribute.Key("otelgpu.replayed")
	// True on a span that stands in for one of the program's own.
	StandIn = attribute.Key("otelgpu.stand_in")
)
