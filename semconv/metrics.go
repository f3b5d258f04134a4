package semconv

import (
	"strings"

	"go.opentelemetry.io/otel/attribute"
)

// Instrument is the type of a metric.
type Instrument string

// The instruments in use.
const (
	Counter       Instrument = "counter"
	UpDownCounter Instrument = "updowncounter"
	Gauge         Instrument = "gauge"
	Histogram     Instrument = "histogram"
)

// A Metric describes one metric. The values of this package are read-only.
type Metric struct {
	Name        string
	Instrument  Instrument
	Unit        string // UCUM
	Integer     bool   // Its values are whole numbers.
	Device      bool   // a reading of the hardware, which a counter sample may name
	Attributes  []attribute.Key
	Description string
	Buckets     []float64 // histograms only
}

// all holds the metrics in the order of their declarations.
var all []*Metric

// Metrics returns every metric of this package.
func Metrics() []*Metric { return append([]*Metric(nil), all...) }

// define returns a new metric, and adds it to those that [Metrics] lists.
func define(name string, instrument Instrument, unit, description string, keys ...attribute.Key) *Metric {
	m := &Metric{
		Name:        name,
		Instrument:  instrument,
		Unit:        unit,
		Description: description,
		Attributes:  keys,
		Integer:     instrument != Gauge && (unit == "By" || strings.HasPrefix(unit, "{")),
	}
	if instrument == Histogram {
		m.Buckets = []float64{
			1e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10,
		}
	}
	all = append(all, m)
	return m
}

// long defines a histogram of times that may reach minutes.
func long(name, description string, keys ...attribute.Key) *Metric {
	m := define(name, Histogram, "s", description, keys...)
	m.Buckets = append(m.Buckets, 25, 50, 100, 250)
	return m
}

// device defines a metric that is a reading of the hardware.
func device(name string, instrument Instrument, unit, description string, keys ...attribute.Key) *Metric {
	m := define(name, instrument, unit, description, keys...)
	m.Device = true
	return m
}

// Metrics of the work on the devices. They count every captured record, sampled
// or not, scoped or not.
var (
	MetricActivityTime = define("gpu.activity.time", Counter, "s",
		"Summed device time of all records.", HWID, ActivityKind)
	MetricActivityCount = define("gpu.activity.count", Counter, "{record}",
		"Kernels, copies, sets and graphs that ran. Those that light mode counted have the level `light`, "+
			"and the others have no level.", HWID, ActivityKind, CaptureLevel)
	MetricLaunchWaitTime = define("gpu.launch.wait.time", Counter, "s",
		"Summed wait of all records from launch to start.", HWID, ActivityKind)
	MetricKernelTime = define("gpu.kernel.time", Counter, "s",
		"Summed device time of kernels.", HWID, KernelName)
	MetricKernelCount = define("gpu.kernel.count", Counter, "{kernel}",
		"Kernels that ran.", HWID, KernelName)
	MetricMemcpyIO = define("gpu.memcpy.io", Counter, "By",
		"Bytes copied. Those that light mode counted have the level `light`, and the others have no level.",
		HWID, MemcpyDirection, CaptureLevel)
	MetricBusyTime = define("gpu.busy.time", Counter, "s",
		"Time in which at least one of this process's records ran.", HWID)
	MetricHeldTime = define("gpu.held.time", Counter, "s",
		"Time in which at least one of this process's runs held a stream, in light mode.", HWID)
	MetricKernelLaunches = define("gpu.kernel.launches", Counter, "{kernel}",
		"Kernels that light mode counted. They are not in gpu.kernel.count, as they have no time.", HWID, KernelName)
	MetricMemoryAllocated = define("gpu.memory.allocated", UpDownCounter, "By",
		"Device memory allocated since capture began and not yet freed. Only in always mode.", HWID)
	MetricOperationTime = define("gpu.operation.time", Histogram, "s",
		"Summed device time of an operation in one summary. Carries the scope's attributes, and exemplars.", Operation)
	MetricOperationHeldTime = define("gpu.operation.held.time", Histogram, "s",
		"Held time of an operation in one light summary. Carries the scope's attributes, and exemplars.", Operation)
	MetricOperationQueueWait = define("gpu.operation.queue.wait", Histogram, "s",
		"Queue wait of one summary, under its first scope's operation and attributes. Carries exemplars.", Operation)
	MetricOperationActivities = define("gpu.operation.activities", Counter, "{record}",
		"Records of an operation, and its launches in light mode. Carries the scope's attributes.", Operation)
	MetricOperationBoundTime = define("gpu.operation.bound.time", Counter, "s",
		"Summed device time of an operation in the summaries that got a verdict. Carries the scope's attributes.",
		Operation, Bound)
	MetricFindingLostTime = define("gpu.finding.lost.time", Counter, "s",
		"Estimate of the time that requests lost to a finding. Carries the scope's attributes, and exemplars.",
		Operation, CostRemainder, Finding)
	MetricFailures = define("gpu.failures", Counter, "{request}",
		"Requests that failed on a GPU. Carries exemplars.", Operation, ErrorType)
	MetricRequestTime = define("gpu.request.time", Counter, "s",
		"Summed time of the requests that were accounted for. Time lost is a share of it. "+
			"Carries the scope's attributes.",
		Operation, CostRemainder)
	MetricCostTime = define("gpu.cost.time", Counter, "s",
		"Share of a device's busy time, or of its held time at the level `light`. "+
			"A process's work that overlaps splits it evenly, and processes get their own turns. "+
			"Carries the attributes of the scope or the batch's member.",
		HWID, Operation, CostRemainder, CaptureLevel, Phase, GenAIRequestModel)
	MetricCostInflatedTime = define("gpu.cost.inflated.time", Counter, "s",
		"The part of `gpu.cost.time` that is inflated, up to twofold for each neighbour: a process that is not traced "+
			"used the device meanwhile, and the driver did not say for how long.", HWID)
	MetricMemoryGrowth = define("gpu.memory.growth", Counter, "By",
		"Growth of a process's device memory that the finding `memory_growth` has reported.")
	MetricCostEnergy = define("gpu.cost.energy", Counter, "J",
		"Estimated share of a device's energy. Carries the same attributes.",
		HWID, Operation, CostRemainder, CaptureLevel, Phase, GenAIRequestModel)
	MetricTokenCount = define("gpu.token.count", Counter, "{token}",
		"Tokens that an engine's steps ran through the model, whether or not their work was recorded. "+
			"Carries the same attributes, but no device.",
		Operation, CaptureLevel, Phase, GenAIRequestModel)
)

// Metrics of training steps. They count every step, with a trace or not.
var (
	MetricStepDuration = long("gpu.step.duration",
		"Host time of a training step. Carries exemplars.")
	MetricStepPartDuration = long("gpu.step.part.duration",
		"Host time of one part in a training step. The parts add up to the step. Carries exemplars.", StepPart)
)

// Metrics of collectives. A kernel that is only known by its name has no communicator and no bytes.
var (
	MetricCollectiveCount = define("gpu.collective.count", Counter, "{collective}",
		"Collectives that ended.", CollectiveCommunicator, CollectiveRank, CollectiveOperation, CaptureLevel)
	MetricCollectiveTime = define("gpu.collective.time", Counter, "s",
		"Their summed device time, or held time at the level `light`. It includes the wait for other ranks.",
		CollectiveCommunicator, CollectiveRank, CollectiveOperation, CaptureLevel)
	MetricCollectiveExposedTime = define("gpu.collective.exposed.time", Counter, "s",
		"The part of that time which none of the process's compute overlapped. A lower bound at the level `light`.",
		CollectiveCommunicator, CollectiveRank, CollectiveOperation, CaptureLevel)
	MetricCollectiveIO = define("gpu.collective.io", Counter, "By",
		"The summed sizes of their messages.",
		CollectiveCommunicator, CollectiveRank, CollectiveOperation, CaptureLevel)
	MetricCollectiveBusIO = define("gpu.collective.bus.io", Counter, "By",
		"Bytes that they sent over the rank's link, where known. Divided by their time, that is the bus bandwidth.",
		CollectiveCommunicator, CollectiveRank, CollectiveOperation, CaptureLevel)
	MetricCollectiveEntered = define("gpu.collective.entered", Gauge, "{collective}",
		"The highest sequence number that the process has entered, whether or not capture was on.",
		CollectiveCommunicator, CollectiveRank)
	MetricCollectiveFinished = define("gpu.collective.finished", Gauge, "{collective}",
		"The highest sequence number that was seen to end. It lags while capture is off.",
		CollectiveCommunicator, CollectiveRank)
	MetricCollectiveWaitingTime = define("gpu.collective.waiting.time", Gauge, "s",
		"How long the communicator's oldest collective has not ended. It is zero for less than about a second.",
		CollectiveCommunicator, CollectiveRank)
	MetricCollectiveHung = define("gpu.collective.hung", Gauge, "{communicator}",
		"1 while that time is longer than the setting `hang-after`, and otherwise 0.",
		CollectiveCommunicator, CollectiveRank)
)

// Metrics of otelgpu's own health.
var (
	MetricRecordsSeen = define("otelgpu.records.seen", Counter, "{record}",
		"Records known of, and launches in light mode. "+
			"Each ends up in gpu.activity.count or in otelgpu.records.dropped.")
	MetricRecordsDropped = define("otelgpu.records.dropped", Counter, "{record}",
		"Records that are in no span and no other metric.", Reason)
	MetricRecordsUnattributed = define("otelgpu.records.unattributed", Counter, "{record}",
		"Records that belong to no scope. The device metrics count them.", Reason)
	MetricRecordsRolledUp = define("otelgpu.records.rolled_up", Counter, "{record}",
		"Records of sampled spans that went into a rollup or a bare summary, not into a span of their own.")
	MetricRecordsCorrected = define("otelgpu.records.corrected", Counter, "{record}",
		"Records, and runs, that were moved so as not to start before their launch.")
	MetricLaunchesUntimed = define("otelgpu.launches.untimed", Counter, "{launch}",
		"Launches that light mode counted and could not time. Held time and cost lack them.")
	MetricCorrectionTime = define("otelgpu.correction.time", Counter, "s",
		"Summed distance that those records were moved.")
	MetricSpansEmitted = define("otelgpu.spans.emitted", Counter, "{span}",
		"Spans made.")
	MetricSpansDropped = define("otelgpu.spans.dropped", Counter, "{span}",
		"Spans made and not handed on. The metrics still count their records.", Reason)
	MetricSummariesDegraded = define("otelgpu.summaries.degraded", Counter, "{summary}",
		"Summaries that got fewer spans than their detail allows.", Reason)
	MetricScopesSkipped = define("otelgpu.scopes.skipped", Counter, "{scope}",
		"Scopes whose work got no spans.", Reason)
	MetricScopesFolded = define("otelgpu.scopes.folded", Counter, "{scope}",
		"Samples, ranges, batches and steps that got no span of their own. Their work is under a sum of such "+
			"ranges, or under the nearest span above.", Reason)
	MetricMembersDropped = define("otelgpu.members.dropped", Counter, "{member}",
		"Members that lost their link from a batch, or their share of its later work.", Reason)
	MetricLogsDropped = define("otelgpu.logs.dropped", Counter, "{log}",
		"Logged texts that are on no span. Those of spans that are not sampled do not count.", Reason)
	MetricCounterSamplesDropped = define("otelgpu.counter.samples.dropped", Counter, "{sample}",
		"Values of counters and readings of devices that are in no metric.", Reason)
	MetricCaptureInterruptions = define("otelgpu.capture.interruptions", Counter, "{interruption}",
		"Times that capture was disturbed from outside.", Reason)
	MetricCaptureTime = define("otelgpu.capture.time", Counter, "s",
		"Time with capture on and off. Their rates give the coverage of any interval.", CaptureState)
	MetricProfileWindows = define("otelgpu.profile.windows", Counter, "{window}",
		"Profile windows that were opened.")
	MetricProfileRefusals = define("otelgpu.profile.refusals", Counter, "{window}",
		"Profile windows that were refused or given up. The reply, or a message, has the cause.")
	MetricProfilePause = define("otelgpu.profile.pause", Histogram, "s",
		"Time for which the program was held to open a profile window (to the level `full`) or to close one.",
		CaptureLevel)
	MetricOverheadEstimate = define("otelgpu.overhead.estimate", Counter, "s",
		"Estimate, from the launch rate, of the time that CUPTI added to the captured work. Not in light mode.")
	MetricOverheadWorkTime = define("otelgpu.overhead.work.time", Counter, "s",
		"Time in which that work was under way, from its launches to its ends. The estimate is a part of this time.")
	MetricCaptureCoverage = define("otelgpu.capture.coverage", Gauge, "1",
		"Share of the time since the start that the other metrics cover.")
)
