package semconv

// Metrics of the devices themselves, whoever uses them. Each also has hw.id,
// hw.vendor and hw.model. What a device does not support is left out.
var (
	MetricUtilization = device("hw.gpu.utilization", Gauge, "1",
		"Share of the time in which the device ran kernels, or its encoder or decoder worked.", HWGPUTask)
	MetricMemoryUsage = device("hw.gpu.memory.usage", UpDownCounter, "By",
		"Device memory in use.")
	MetricMemoryLimit = device("hw.gpu.memory.limit", UpDownCounter, "By",
		"Size of the device memory.")
	MetricMemoryUtilization = device("hw.gpu.memory.utilization", Gauge, "1",
		"Share of the device memory that is in use.")
	MetricIO = device("hw.gpu.io", Counter, "By",
		"Bytes that the device received and sent.", NetworkIODirection, Link)
	MetricPower = device("hw.power", Gauge, "W",
		"Power that the device draws.", HWType)
	MetricEnergy = device("hw.energy", Counter, "J",
		"Energy that the device used.", HWType)
	MetricTemperature = device("hw.temperature", Gauge, "Cel",
		"Temperature of the chip or its memory.", HWSensorLocation)
	MetricErrors = device("hw.errors", Counter, "{error}",
		"ECC errors.", HWType, ErrorType)
	MetricStatus = device("hw.status", UpDownCounter, "1",
		"1 for the device's state, and 0 for the others. It is `degraded` with an uncorrected error, or while heat "+
			"or its power supply slows it, and `failed` while it does not answer.",
		HWType, HWState, HWName, HWDriverVersion)
	MetricCardShare = device("gpu.card.share", Gauge, "1",
		"Share of its card that a die or a partition of an AMD GPU is.", HWParent)
	MetricXidErrors = device("gpu.xid.errors", Counter, "{error}",
		"Xid errors by their code.", Xid)
	MetricPowerLimit = device("gpu.power.limit", Gauge, "W",
		"Power at which the device slows down.")
	MetricClock = device("gpu.clock.frequency", Gauge, "Hz",
		"Frequency of a clock.", ClockDomain)
	MetricThrottled = device("gpu.throttled", Gauge, "1",
		"Share of the time in which the clocks were held down for a reason.", ThrottleReason)
	MetricProcessCount = device("gpu.process.count", Gauge, "{process}",
		"Processes that compute on the device.")
	MetricProcessMemory = device("gpu.process.memory.usage", Gauge, "By",
		"Device memory that a process uses.", ProcessPID, K8sNamespaceName, K8sPodName, K8sContainerName)
	MetricProcessUtilization = device("gpu.process.utilization", Gauge, "1",
		"Share of the time in which the device ran a process's kernels, by the driver's samples.",
		ProcessPID, K8sNamespaceName, K8sPodName, K8sContainerName)
	MetricSMActivity = device("gpu.sm.activity", Gauge, "1",
		"Share of the time in which a multiprocessor had work, averaged over all.", CounterSource)
	MetricSMOccupancy = device("gpu.sm.occupancy", Gauge, "1",
		"Resident warps as a share of the most that fit.", CounterSource)
	MetricTensorActivity = device("gpu.tensor.activity", Gauge, "1",
		"Share of the time in which the tensor cores worked.", CounterSource)
	MetricFPActivity = device("gpu.fp.activity", Gauge, "1",
		"Share of the time in which the other floating-point units worked.", CounterSource, Precision)
	MetricDRAMActivity = device("gpu.dram.activity", Gauge, "1",
		"Share of the device memory's bandwidth that was used.", CounterSource)
	MetricIssueActivity = device("gpu.issue.activity", Gauge, "1",
		"Share of the slots for issuing instructions that were used. Only from sampled counters.", CounterSource)
)
