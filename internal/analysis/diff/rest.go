package diff

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// Some runs have no requests, or name them differently. Their work is then compared as a whole, by GPU time alone,
// since nothing says which idle time was start-up. The launches of the kernels that both runs have say how much longer
// one run is than the other.

// Rest stands in the place of an operation's name for such work.
const Rest = "(the whole run)"

const (
	// leastRestShare is the share of each run's GPU time that must be outside the shared operations.
	leastRestShare = 0.5

	// leastCommonShare is the share of that work that must be in kernels which agree on the runs' lengths.
	leastCommonShare = 0.25

	// ratioTolerance is the share by which such kernels may disagree.
	ratioTolerance = 0.1
)

// compareRest compares the work outside the operations that the runs share, if that is most of it.
func (c *comparer) compareRest(earlier, later map[string][]*side) {
	p := pair{restOf(earlier, later), restOf(later, earlier)}
	if p.before == nil || p.after == nil {
		return
	}
	// In light mode only the work in profile windows has layers.
	if !p.isTimed() || !p.before.hasLayers() || !p.after.hasLayers() {
		p.before.forgetLayers()
		p.after.forgetLayers()
	}
	length := lengthRatio(p)
	if length == 0 {
		return
	}
	p.after.requests[0].count = length
	if length != 1 {
		dropOneTimeWork(p)
	}
	c.note("Work without shared requests or steps is compared by GPU time alone, scaled to the first run's length.")
	if p.before.level != p.after.level {
		c.note("The runs were captured at different levels. Light mode's time includes gaps, which count as a change.")
	}

	gpu := p.shift(&p.before.steady, &p.after.steady, timeOf)
	floor := spellNoise * gpu.smaller() // Held time includes short waits for the host.
	if p.isTimed() {
		gpu = p.shiftOf(itemsOf(p.before.work, p.after.work), timeOf)
		floor = deviceNoise * gpu.smaller()
	}
	operation := c.judge(Rest, p, gpu, gpu, floor)
	operation.After.Requests = 1
	c.addChanges(&operation, c.changesOnDevice(p))
	c.listKernels(Rest, p)
}

// restOf sums a run's operations that the other run does not share, as one request. It returns nil if they are the
// smaller part of the run.
func restOf(these, others map[string][]*side) *side {
	rest := newSide()
	rest.requests[0].count = 1
	var all float64
	for _, name := range slices.Sorted(maps.Keys(these)) {
		for _, s := range these[name] {
			all += s.steady.total().time
			if isShared(name, others) {
				continue
			}
			if rest.level == 0 || !(pair{s, s}).isTimed() {
				rest.level = s.level
			}
			rest.steady[0].add(s.steady.total())
			for it, row := range s.work {
				addRow(rest.work, it, &groups{row.total()})
			}
		}
	}
	if len(rest.work) == 0 || rest.steady[0].time < leastRestShare*all {
		return nil
	}
	return rest
}

// A vote is what one kernel says of the lengths of two runs.
type vote struct {
	ratio  float64 // of its launches; zero unless both runs have it
	weight shift
}

// lengthRatio returns how many times as often the later run launched its kernels. It returns zero unless much of the
// work of each run agrees on that.
func lengthRatio(p pair) float64 {
	weightOf := countOf
	if p.isTimed() {
		weightOf = timeOf
	}
	var votes []vote
	for _, items := range split(itemsOf(p.before.work, p.after.work), kernelOf) {
		if isTransfer(items[0]) {
			continue // Every program has those.
		}
		v := vote{weight: p.shiftOf(items, weightOf)}
		if launches := p.shiftOf(items, countOf); launches.smaller() > 0 {
			v.ratio = launches.after.median / launches.before.median
		}
		votes = append(votes, v)
	}
	ratio := medianRatio(votes)
	var all, agreeing shift
	for _, v := range votes {
		all.before.median += v.weight.before.median
		all.after.median += v.weight.after.median
		if math.Abs(v.ratio-ratio) < ratioTolerance*ratio {
			agreeing.before.median += v.weight.before.median
			agreeing.after.median += v.weight.after.median
		}
	}
	if agreeing.before.median < leastCommonShare*all.before.median ||
		agreeing.after.median < leastCommonShare*all.after.median {
		return 0
	}
	return ratio
}

// medianRatio returns the weighted median of the votes that have a ratio, or zero.
func medianRatio(votes []vote) float64 {
	votes = slices.DeleteFunc(slices.Clone(votes), func(v vote) bool { return v.ratio == 0 })
	slices.SortFunc(votes, func(a, b vote) int { return cmp.Compare(a.ratio, b.ratio) })
	var remaining float64
	for _, v := range votes {
		remaining += v.weight.before.median / 2
	}
	for _, v := range votes {
		remaining -= v.weight.before.median
		if remaining <= 0 {
			return v.ratio
		}
	}
	return 0
}

// dropOneTimeWork forgets the work that runs of different lengths launched equally often, such as loading weights.
func dropOneTimeWork(p pair) {
	for it, row := range p.before.work {
		if row.total().count == p.after.work[it].total().count {
			delete(p.before.work, it)
			delete(p.after.work, it)
		}
	}
}
