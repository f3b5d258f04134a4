//go:build linux

package main

import (
	"fmt"
	"io"
)

const (
	// maxStackMicros is the most that stacks may add to a launch under 60 frames.
	maxStackMicros = 1
	// maxStackShare is the most extra time that an eager step may take with stacks, as a share of the extra time that
	// it takes under torch.profiler with stacks.
	maxStackShare = 0.5
)

// added returns the median of the seconds that an arm adds to its base, and whether both were measured soundly.
func (r *results) added(w *workload, a, base *arm) (float64, bool) {
	l := r.line(comparison{workload: w, arm: a, base: base})
	if len(l.times) == 0 || l.failed {
		return 0, false
	}
	differences := make([]float64, len(l.times))
	for i := range differences {
		differences[i] = l.times[i] - l.baseTimes[i]
	}
	return median(differences), true
}

// printStacks prints what stacks cost, if that was measured.
func (r *results) printStacks(to io.Writer) {
	ofLaunch, measured := r.added(deep, runStacks, run)
	if measured {
		fmt.Fprintf(to, "\nStacks add %s µs to a launch under 60 frames; the target is under %d.\n",
			micros(ofLaunch), maxStackMicros)
	}
	ours, measured := r.added(eager, runStacks, none)
	theirs, theirsMeasured := r.added(eager, profilerStacks, none)
	if measured && theirsMeasured {
		fmt.Fprintf(to, "\nWith stacks, otelgpu adds %s µs to an eager step, and torch.profiler %s µs. "+
			"That is a share of %.2f; the target is at most %.1f.\n",
			micros(ours), micros(theirs), ours/theirs, maxStackShare)
	}
}
