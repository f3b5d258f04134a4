package cost

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

const (
	// A presence keeps at least the bursts of presenceTime, or presenceBursts of them.
	presenceTime   = int64(10 * time.Second)
	presenceBursts = 1 << 13
)

// A burst is some work of one process whose gaps are too short for a switch to another.
type burst struct {
	interval.Interval
	busy    int64 // without the gaps
	records int64
}

// A presence holds when one process has lately worked on a device. The zero value is empty.
type presence struct {
	bursts  []burst // sorted and disjoint
	sorting []burst // working memory
}

// add takes usages that are mostly in order.
func (p *presence) add(usages []usage) {
	known := len(p.bursts)
	earliest := int64(math.MaxInt64)
	for _, u := range usages {
		earliest = min(earliest, u.Start)
		next := burst{Interval: u.Interval, busy: u.Length(), records: 1}
		if len(p.bursts) == known || !p.bursts[len(p.bursts)-1].absorb(next) {
			p.bursts = append(p.bursts, next)
		}
	}
	if len(usages) > 0 {
		p.mergeFrom(firstBurstAfter(p.bursts[:known], earliest-shortestSwitch))
		p.forgetOldBursts()
	}
}

// absorb joins a burst to b, and reports true, if it begins within b or soon after.
func (b *burst) absorb(next burst) bool {
	if next.Start < b.Start || next.Start-b.End >= shortestSwitch {
		return false
	}
	b.End = max(b.End, next.End)
	b.busy = min(b.busy+next.busy, b.Length())
	b.records += next.records
	return true
}

// mergeFrom sorts and joins the bursts from an index on.
func (p *presence) mergeFrom(first int) {
	tail := p.bursts[first:]
	p.sorting = interval.SortRuns(tail, func(b *burst) int64 { return b.Start }, p.sorting)
	p.bursts = p.bursts[:first+1]
	for _, next := range tail[1:] {
		if !p.bursts[len(p.bursts)-1].absorb(next) {
			p.bursts = append(p.bursts, next)
		}
	}
}

func (p *presence) forgetOldBursts() {
	n := len(p.bursts)
	if n > 2*presenceBursts || p.end()-p.bursts[0].End > 2*presenceTime {
		p.bursts = slices.Delete(p.bursts, 0, max(firstBurstAfter(p.bursts, p.end()-presenceTime), n-presenceBursts))
	}
}

// end returns the end of the last work, or zero.
func (p *presence) end() int64 {
	if len(p.bursts) == 0 {
		return 0
	}
	return p.bursts[len(p.bursts)-1].End
}

// firstBurstAfter returns the index of the first of some sorted bursts that ends after a moment.
func firstBurstAfter(bursts []burst, at int64) int {
	return sort.Search(len(bursts), func(i int) bool { return bursts[i].End > at })
}

// within returns the bursts that overlap an interval.
func (p *presence) within(during interval.Interval) []burst {
	later := p.bursts[firstBurstAfter(p.bursts, during.Start):]
	return later[:sort.Search(len(later), func(i int) bool { return later[i].Start >= during.End })]
}

// shares returns the share of an interval in which the process's work ran, and the share that the driver's
// utilisation would count for that work.
func (p *presence) shares(during interval.Interval) (busy, counted float64) {
	for _, b := range p.within(during) {
		part := float64(b.Overlap(during)) / float64(max(b.Length(), 1))
		busy += part * float64(b.busy)
		counted += part * (float64(b.busy) + float64(b.records)*launchGap)
	}
	length := float64(during.Length())
	return busy / length, counted / length
}
