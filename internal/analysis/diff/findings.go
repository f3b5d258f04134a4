package diff

import (
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// launchAllowance is how many times as much as a usual launch of its operation an added launch may be found to cost.
const launchAllowance = 2

// addFindings adds the findings whose lost time changed by more than a floor to an operation's changes on the device.
func addFindings(changes []Change, p pair, hasKernelTimes bool, steady shift, floor float64) []Change {
	launches := p.shiftOf(itemsOf(p.before.work, p.after.work), countOf)
	onDevice := changes
	var found []Change
	consider := func(kind, message string, lost shift) {
		if math.Abs(lost.change()) <= lost.noise(floor) {
			return
		}
		change := Change{Kind: KindFinding, Name: kind, Finding: kind, Message: message}
		change.Before = int64(lost.before.median)
		change.After = int64(lost.after.median)
		change.Change = change.After - change.Before
		if kind == semconv.FindingLaunchBound || kind == semconv.FindingGPUBound {
			change.Change -= blameLaunches(onDevice, lost, launches)
		}
		if kind == semconv.FindingQueuedBehind && hasMoved(onDevice, lost) {
			change.rank = rankConsequence
		}
		if math.Abs(float64(change.Change)) > floor {
			found = append(found, change)
		}
	}

	for _, it := range itemsOf(p.before.findings, p.after.findings) {
		message := "Run otelgpu explain for the evidence and the remedy."
		if it.cause != "" {
			message = "The host was " + it.cause + "."
		}
		consider(it.finding, message, p.shiftOf([]item{it}, timeOf))
	}
	if !hasKernelTimes {
		consider(semconv.FindingGPUBound, "This is the GPU's own work. Profile windows time its kernels.", steady)
	}
	return append(changes, found...)
}

// hasMoved reports whether some work changed the way that a wait did. Slower work makes longer queues.
func hasMoved(onDevice []Change, wait shift) bool {
	return slices.ContainsFunc(onDevice, func(c Change) bool { return float64(c.Change)*wait.change() > 0 })
}

// blameLaunches gives the layers and kernels that launch more or less often their part of a time that grows with the
// launches. So a lost fused kernel is the cause, and not the waiting for launches that follows from it. It returns
// the time that it gave.
func blameLaunches(onDevice []Change, time, launches shift) (given int64) {
	var added float64
	for _, change := range onDevice {
		added += change.launches
	}
	if added*time.change() <= 0 {
		return 0
	}
	usual := max(time.before.median/max(launches.before.median, 1), time.after.median/max(launches.after.median, 1))
	each := min(time.change()/added, launchAllowance*usual)
	for i := range onDevice {
		part := int64(each * onDevice[i].launches)
		onDevice[i].Launching += part
		onDevice[i].Change += part
		given += part
	}
	return given
}
