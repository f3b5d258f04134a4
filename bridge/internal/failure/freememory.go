package failure

import (
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

// This file estimates the free memory at a refused allocation whose error does not give it. The driver is read only
// once a second, and a program can fill a device in far less. So what the program has allocated since is added.

// maxAllocations bounds the allocations and releases that are kept. At the bound, the older half are forgotten.
const maxAllocations = 1 << 12

// An allocationLog holds the latest allocations and releases of a process.
type allocationLog struct {
	latest      []activity.Allocation
	forgottenAt int64 // the latest time of those that have been forgotten
}

func (log *allocationLog) add(allocations []activity.Allocation) {
	for _, a := range allocations {
		if len(log.latest) == maxAllocations {
			for _, old := range log.latest[:maxAllocations/2] {
				log.forgottenAt = max(log.forgottenAt, old.Time)
			}
			log.latest = slices.Delete(log.latest, 0, maxAllocations/2)
		}
		log.latest = append(log.latest, a)
	}
}

// estimateFreeMemory completes the failure of an allocation on a device, if the driver's readings allow that.
func (j *Judge) estimateFreeMemory(failure *work.Failure, device *work.Device) {
	isOfHost := strings.Contains(failure.Call, "Host")
	if failure.Total > 0 || device == nil || isOfHost {
		return
	}
	reading, isKnown := j.MemoryBefore(device, failure.Time)
	if !isKnown || reading.Time < j.allocations.forgottenAt {
		return
	}
	used := float64(reading.Used)
	for _, a := range j.allocations.latest {
		switch {
		case a.Time <= reading.Time || a.Time > failure.Time || j.Devices.Find(a.Device) != device:
		case a.Freed:
			used -= float64(a.Bytes)
		default:
			used += float64(a.Bytes)
		}
	}
	failure.Total = reading.Total
	failure.Free = reading.Total - int64(min(max(used, 0), float64(reading.Total)))
	failure.FreeIsEstimate = true
}
