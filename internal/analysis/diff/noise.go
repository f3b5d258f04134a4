package diff

import (
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// The requests of one process are no independent samples. The host's speed differs from one process to the next, and
// falls in spells within one. So noise has a floor that no number of requests lowers, and a run is judged by the
// median of its groups, which a spell in less than half of it does not move.

const (
	// hostNoise is the share by which time that the host limits may differ between two runs of one program.
	// On the shared hosts of H100s, the same requests have taken up to 1.44 times as long at one time as at another.
	hostNoise = 0.5

	// leastHostNoise takes its place if more or fewer launches, or a finding, account for a change of this share.
	leastHostNoise = 0.05

	// spellNoise is the share by which a slow spell within one run is taken to slow its requests.
	spellNoise = 0.2

	// deviceNoise is the same for the time of all the GPU's work, and kernelNoise for one layer or kernel.
	deviceNoise = 0.02
	kernelNoise = 0.05

	// leastGroups is the number of groups from which their spread says something.
	leastGroups = 4

	// hostReach is how many times the idle time of a request is taken to depend on the host. A host that falls
	// behind the GPU also decides when the kernels between the gaps run.
	hostReach = 3
)

// An estimate is what one request usually takes.
type estimate struct {
	median float64

	// spread is how far below the median the quiet groups are. It covers both chance, which goes either way, and a
	// slow spell that is long enough to raise the median. It leaves out what neither explains, as when a fault begins
	// after a few healthy requests.
	spread float64
}

// estimateOf takes the mean of each group, of which there must be one.
func estimateOf(means []float64) estimate {
	slices.Sort(means)
	n := len(means)
	median := (means[(n-1)/2] + means[n/2]) / 2
	if n >= 2*leastGroups {
		means = means[1 : n-1] // One odd group, such as that with the last step of a loop, is passed over.
	}
	below := median - means[0]
	above := means[len(means)-1] - median
	if n < leastGroups {
		return estimate{median: median, spread: below}
	}
	return estimate{median: median, spread: min(below, max(above, spellNoise*median))}
}

// A shift is an estimate in both runs.
type shift struct{ before, after estimate }

func (s shift) change() float64  { return s.after.median - s.before.median }
func (s shift) larger() float64  { return max(s.before.median, s.after.median) }
func (s shift) smaller() float64 { return min(s.before.median, s.after.median) }

// noise returns the change that two runs of one program may show, which is no less than a floor.
func (s shift) noise(floor float64) float64 {
	return max(floor, math.Hypot(s.before.spread, s.after.spread))
}

// hostFloor returns the least noise of the part of a request's time that the host decides.
func hostFloor(p pair, wall, steady shift) float64 {
	hostTime := func(wall, steady estimate) float64 {
		return min(wall.median, hostReach*max(wall.median-steady.median, 0))
	}
	time := min(hostTime(wall.before, steady.before), hostTime(wall.after, steady.after))
	known := knownChange(p, time)
	if known*wall.change() > 0 && math.Abs(known) >= leastHostNoise*time {
		return leastHostNoise * time
	}
	return hostNoise * time
}

// knownChange returns the change in the host's time that its speed cannot have caused: that of more or fewer launches,
// and what each finding lost or gained beyond a share of its own size.
func knownChange(p pair, hostTime float64) float64 {
	launches := p.shiftOf(itemsOf(p.before.work, p.after.work), countOf)
	known := hostTime * beyond(launches, launches.noise(0)) / max(launches.before.median, 1)
	for _, it := range itemsOf(p.before.findings, p.after.findings) {
		if it.finding != semconv.FindingLaunchBound {
			lost := p.shiftOf([]item{it}, timeOf)
			known += beyond(lost, lost.noise(hostNoise*lost.smaller()))
		}
	}
	return known
}

// beyond returns the part of a change that exceeds some noise.
func beyond(s shift, noise float64) float64 {
	return math.Copysign(max(math.Abs(s.change())-noise, 0), s.change())
}
