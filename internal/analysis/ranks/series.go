package ranks

import (
	"slices"
	"sort"
)

// A period is the time from a start to an end.
type period struct{ start, end int64 }

func (p period) length() int64 { return p.end - p.start }

func (p period) shifted(by int64) period { return period{p.start + by, p.end + by} }

// including returns the period that covers both. The zero value covers nothing.
func (p period) including(other period) period {
	if p == (period{}) {
		return other
	}
	return period{min(p.start, other.start), max(p.end, other.end)}
}

func (p period) overlap(other period) int64 {
	return max(min(p.end, other.end)-max(p.start, other.start), 0)
}

// An entry is an amount of something that is spread evenly over a period.
type entry struct {
	period
	amount int64
}

// shareIn returns the share of a period that lies in another, which it touches. A moment lies in it wholly.
func (p period) shareIn(other period) float64 {
	if p.length() == 0 {
		return 1
	}
	return float64(p.overlap(other)) / float64(p.length())
}

// A series says when amounts of something arose. When it is full it merges neighbours, so a long run loses detail
// but nothing of its sum. The zero value is empty.
type series struct {
	entries []entry // in the order of their starts
	grain   int64   // the length up to which neighbours are merged
	total   int64
}

// add adds an entry, and keeps the series within a limit.
func (s *series) add(e entry, limit int) {
	s.total += e.amount
	i := len(s.entries)
	for i > 0 && s.entries[i-1].start > e.start {
		i--
	}
	if i > 0 && s.absorb(&s.entries[i-1], e) {
		return
	}
	s.entries = slices.Insert(s.entries, i, e)
	if len(s.entries) < limit {
		return
	}
	for len(s.entries) > limit*3/4 {
		s.coarsen()
	}
}

// absorb merges an entry into an earlier one, if the two fit in the grain.
func (s *series) absorb(earlier *entry, later entry) bool {
	end := max(earlier.end, later.end)
	if end-earlier.start > s.grain {
		return false
	}
	earlier.end = end
	earlier.amount += later.amount
	return true
}

func (s *series) coarsen() {
	s.grain += s.grain/2 + 1000
	kept := s.entries[:1]
	for _, e := range s.entries[1:] {
		if !s.absorb(&kept[len(kept)-1], e) {
			kept = append(kept, e)
		}
	}
	s.entries = kept
}

// extent returns the period from the first entry to the last. The series must not be empty.
func (s *series) extent() period { return period{s.entries[0].start, s.entries[len(s.entries)-1].end} }

// within returns the amount in each of some periods, which follow each other.
func (s *series) within(periods []period) []float64 {
	amounts := make([]float64, len(periods))
	for _, e := range s.entries {
		first := sort.Search(len(periods), func(i int) bool { return periods[i].end > e.start })
		for i := first; i < len(periods) && periods[i].start < e.end; i++ {
			amounts[i] += float64(e.amount) * e.shareIn(periods[i])
		}
	}
	return amounts
}

func (s *series) clone() series {
	clone := *s
	clone.entries = slices.Clone(s.entries)
	return clone
}
