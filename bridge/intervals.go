package bridge

import (
	"slices"
	"sort"
)

type interval struct{ start, end int64 }

func (i interval) moved(by int64) interval { return interval{i.start + by, i.end + by} }

func (i interval) overlap(other interval) int64 {
	return max(min(i.end, other.end)-max(i.start, other.start), 0)
}

// union sorts and merges intervals in place. It returns them and their length.
func (b *Bridge) union(intervals []interval) ([]interval, int64) {
	b.scratch.sorting = sortRuns(intervals, func(i *interval) int64 { return i.start }, b.scratch.sorting)
	merged, length := intervals[:0], int64(0)
	for _, next := range intervals {
		if n := len(merged) - 1; n >= 0 && next.start <= merged[n].end {
			length += max(next.end-merged[n].end, 0)
			merged[n].end = max(merged[n].end, next.end)
		} else {
			length += next.end - next.start
			merged = append(merged, next)
		}
	}
	return merged, length
}

// maxStretches bounds a cover.
const maxStretches = 1 << 16

// A stretch is an interval of which busy nanoseconds are known to be covered.
type stretch struct {
	interval
	busy int64
}

// A cover measures the union of intervals that come in any order, for ever, in
// bounded memory. Old stretches are merged with the gaps between them. That is
// exact unless a late interval begins or ends inside such a stretch, whose busy
// time is then taken to be spread evenly.
type cover struct {
	stretches, scratch []stretch
}

// add takes intervals that are sorted and disjoint, and returns by how much the
// union grew. To gains, if given, it appends the growth by each that is not empty.
func (c *cover) add(intervals []interval, gains *[]int64) (grown int64) {
	if len(intervals) == 0 {
		return 0
	}
	first := sort.Search(len(c.stretches), func(i int) bool { return c.stretches[i].end > intervals[0].start })
	c.scratch = append(c.scratch[:0], c.stretches[first:]...)
	old, out := c.scratch, c.stretches[:first]
	for _, next := range intervals {
		if next.start == next.end {
			continue
		}
		gain := next.end - next.start
		for len(old) > 0 && old[0].start < next.end {
			before := old[0].start < next.start
			limit := next.end
			if before {
				limit = next.start
			}
			part := old[0]
			if part.end > limit {
				part = old[0].cut(limit)
			} else {
				old = old[1:]
			}
			if before {
				out = append(out, part)
			} else {
				gain -= part.busy
			}
		}
		if grown += gain; gains != nil {
			*gains = append(*gains, gain)
		}
		out = append(out, stretch{next, next.end - next.start})
	}
	out = append(out, old...)
	c.stretches = out
	for len(c.stretches) > maxStretches {
		c.coarsen()
	}
	return grown
}

func (c *cover) end() int64 {
	if len(c.stretches) == 0 {
		return 0
	}
	return c.stretches[len(c.stretches)-1].end
}

// cut removes and returns the part of s before at.
func (s *stretch) cut(at int64) stretch {
	head := stretch{interval{s.start, at}, at - s.start}
	if length := s.end - s.start; s.busy < length {
		head.busy = int64(float64(s.busy) * float64(head.busy) / float64(length))
		head.busy = min(max(head.busy, s.busy-(s.end-at)), at-s.start)
	}
	s.start, s.busy = at, s.busy-head.busy
	return head
}

// coarsen merges the older half of the stretches in pairs.
func (c *cover) coarsen() {
	pairs := len(c.stretches) / 4
	for i := range pairs {
		a, b := c.stretches[2*i], c.stretches[2*i+1]
		c.stretches[i] = stretch{interval{a.start, b.end}, a.busy + b.busy}
	}
	c.stretches = slices.Delete(c.stretches, pairs, 2*pairs)
}
