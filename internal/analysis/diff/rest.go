package diff

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Some runs have no requests, or name them differently. Their work is then compared as a whole, by GPU time alone,
// since nothing says which idle time was start-up. The launches of the kernels that both runs have say how much longer
// one run is than the other.

// Rest stands in the place of an operation's name for such work.
const Rest = "(the whole run)"

const (
	// leastRestShare is the share of each run's GPU time that must be outside the shared operations.
	leastRestShare = 0.5

	// leastCommonShare is the share of that work that must be in kernels which both runs have.
	leastCommonShare = 0.2
)

// compareRest compares the work outside the operations that the runs share, if that is most of it.
func (c *comparer) compareRest(earlier, later map[string][]*side) {
	p := pair{restOf(earlier, later), restOf(later, earlier)}
	if p.before == nil || p.after == nil {
		return
	}
	if !p.before.hasLayers() || !p.after.hasLayers() {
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

// lengthRatio returns how many times as often the later run launched the kernels of both: the median, weighted by the
// kernels' time. It returns zero if the runs have too few kernels in common.
func lengthRatio(p pair) float64 {
	weightOf := countOf
	if p.isTimed() {
		weightOf = timeOf
	}
	type vote struct{ ratio, weight float64 }
	var votes []vote
	var all, common float64
	for _, items := range split(itemsOf(p.before.work, p.after.work), kernelOf) {
		if strings.HasPrefix(items[0].kernel, "memcpy") || strings.HasPrefix(items[0].kernel, "memset") {
			continue // Every program has those.
		}
		launches := p.shiftOf(items, countOf)
		weight := p.shiftOf(items, weightOf).before.median
		all += weight
		if launches.smaller() > 0 {
			common += weight
			votes = append(votes, vote{launches.after.median / launches.before.median, weight})
		}
	}
	if common < leastCommonShare*all {
		return 0
	}
	slices.SortFunc(votes, func(a, b vote) int { return cmp.Compare(a.ratio, b.ratio) })
	remaining := common / 2
	for _, v := range votes {
		remaining -= v.weight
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
