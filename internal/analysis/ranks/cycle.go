package ranks

import (
	"cmp"
	"math"
	"slices"
)

// A program need not mark its steps. This file then infers them from the rhythm of its collectives.

const (
	// leastCycles is how often a cycle must fit into the latest collectives.
	leastCycles = 3

	// longGap is the quantile from which a gap between collectives is long.
	longGap = 0.9

	// A cycle is as good as the best if its misfit is at most cycleFactor times the best's, plus cycleMargin.
	// Each multiple of the true cycle fits about as well as that does.
	cycleFactor = 2
	cycleMargin = 0.005
)

// inferStepping takes a cycle of collectives for a step, in the member that was captured for longest.
func (j *job) inferStepping() stepping {
	captured := func(m *member) int64 { return m.device.extent.length() - m.process.gaps.total }
	m := slices.MaxFunc(j.members, func(a, b *member) int { return cmp.Compare(captured(a), captured(b)) })
	cycle := cycleOf(slices.Sorted(slices.Values(slices.Concat(m.device.collectiveEnds, m.device.transferEnds))))

	// The count starts at the end, so that the collectives of the start-up do not shift it.
	all := &m.device.ends
	perRound := int64(cycle) * (1 + all.total/int64(cycle*maxRounds))
	next := 1 + (all.total-1)%perRound
	var count int64
	var ends []entry
	for _, e := range all.entries {
		count += e.amount
		if count >= next {
			rounds := 1 + (count-next)/perRound
			ends = append(ends, entry{e.period, rounds * perRound / int64(cycle)})
			next += rounds * perRound
		}
	}
	if len(ends) > 2 {
		ends = ends[1:] // The first may be of the start-up, and not where a step ends.
	}
	return stepping{collectives: cycle, rounds: m.roundsBetween(ends)}
}

// cycleOf returns after how many of some ends the gaps between them repeat.
func cycleOf(ends []int64) int {
	ends = ends[min(maxWarmUpRounds, len(ends)/4):]
	gaps := recentEnds(ends).gaps()
	if len(gaps) < leastCycles {
		return 1
	}
	// Short gaps count for less, since they jitter most. No pair counts for more than a long one, so that a single
	// stall does not decide.
	long := 2 * slices.Sorted(slices.Values(gaps))[int(longGap*float64(len(gaps)))]
	var misfits []float64 // by the cycle's length, from one
	for cycle := 1; cycle*leastCycles <= len(gaps); cycle++ {
		var sum, weights float64
		for i, later := range gaps[cycle:] {
			both := max(later+gaps[i], 1)
			weight := min(both, long)
			sum += weight * math.Abs(later-gaps[i]) / both
			weights += weight
		}
		misfits = append(misfits, sum/max(weights, 1))
	}
	enough := cycleFactor*slices.Min(misfits) + cycleMargin
	return 1 + slices.IndexFunc(misfits, func(misfit float64) bool { return misfit <= enough })
}
