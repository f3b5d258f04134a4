package cost

import (
	"maps"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// maxListedProcesses bounds the processes of a device whose readings are kept.
const maxListedProcesses = 128

// A listedProcess is what the driver says of one process on a device.
type listedProcess struct {
	memory   point // the latest reading, in bytes
	shares   sampleHistory
	listedAt int64
}

// processReadings holds the processes that the driver has lately listed, by its process ids. In a container those
// are often the host's, and then match no traced process.
type processReadings map[int64]*listedProcess

// add keeps a sample of a process's memory or utilisation.
func (all *processReadings) add(metric *semconv.Metric, p point, dimensions []activity.Attribute) {
	if *all == nil {
		*all = processReadings{}
	}
	pid := numberIn(dimensions, semconv.ProcessPID)
	listed := (*all)[pid]
	if listed == nil {
		maps.DeleteFunc(*all, func(_ int64, old *listedProcess) bool { return p.End-old.listedAt > presenceTime })
		if pid == 0 || len(*all) == maxListedProcesses {
			return
		}
		listed = &listedProcess{}
		(*all)[pid] = listed
	}
	listed.listedAt = p.End
	if metric == semconv.MetricProcessMemory {
		listed.memory = p
	} else {
		listed.shares.add(point{p.Interval, clampShare(p.value)})
	}
}

// sharesIn returns the share of a reading's time that each process took. It is empty if the driver does not say.
func (all processReadings) sharesIn(reading interval.Interval) map[int64]float64 {
	shares := map[int64]float64{}
	for pid, listed := range all {
		share, known := listed.shares.mean(reading)
		if known {
			shares[pid] = share
		}
	}
	return shares
}
