package interval

import (
	"cmp"
	"slices"
	"sort"
)

// maxSegments bounds the memory of a union.
const maxSegments = 1 << 16

// A Union measures the union of intervals that come in any order, for ever, in bounded memory.
// The zero value is empty.
//
// To stay within its bound it merges old intervals with the gaps between them. The result is still exact, unless
// a late interval begins or ends inside such a segment, whose busy time is then taken to be spread evenly.
type Union struct {
	// Limit is the number of segments that the union keeps, at least 4. Zero stands for maxSegments.
	Limit int

	segments []segment // They are sorted and disjoint.
	scratch  []segment
}

// A segment is an interval of which busy nanoseconds belong to the union.
type segment struct {
	Interval
	busy int64
}

// Add takes intervals that are sorted and disjoint, and returns by how much the union grew.
// If gains is not nil, Add appends to it the growth by each interval that is not empty.
func (u *Union) Add(intervals []Interval, gains *[]int64) (grown int64) {
	if len(intervals) == 0 {
		return 0
	}
	first := sort.Search(len(u.segments), func(i int) bool { return u.segments[i].End > intervals[0].Start })
	u.scratch = append(u.scratch[:0], u.segments[first:]...)
	old := u.scratch
	out := u.segments[:first]
	for _, next := range intervals {
		if next.Start == next.End {
			continue
		}
		// The old segments before next stay. Those inside it are replaced, and their busy time is no gain.
		gain := next.Length()
		for len(old) > 0 && old[0].Start < next.End {
			isBefore := old[0].Start < next.Start
			limit := next.End
			if isBefore {
				limit = next.Start
			}
			part := old[0]
			if part.End > limit {
				part = old[0].cut(limit)
			} else {
				old = old[1:]
			}
			if isBefore {
				out = append(out, part)
			} else {
				gain -= part.busy
			}
		}
		grown += gain
		if gains != nil {
			*gains = append(*gains, gain)
		}
		out = append(out, segment{next, next.Length()})
	}
	u.segments = append(out, old...)
	for len(u.segments) > cmp.Or(u.Limit, maxSegments) {
		u.coarsen()
	}
	return grown
}

// Within returns the nanoseconds of an interval that belong to the union.
func (u *Union) Within(i Interval) (busy int64) {
	first := sort.Search(len(u.segments), func(n int) bool { return u.segments[n].End > i.Start })
	for _, s := range u.segments[first:] {
		if s.Start >= i.End {
			break
		}
		if s.Start < i.Start {
			s.cut(i.Start)
		}
		if s.End > i.End {
			s = s.cut(i.End)
		}
		busy += s.busy
	}
	return busy
}

// Len returns the number of segments that the union keeps.
func (u *Union) Len() int { return len(u.segments) }

// End returns the latest time in the union, or zero if the union is empty.
func (u *Union) End() int64 {
	if len(u.segments) == 0 {
		return 0
	}
	return u.segments[len(u.segments)-1].End
}

// coarsen merges the older half of the segments in pairs.
func (u *Union) coarsen() {
	pairs := len(u.segments) / 4
	for i := range pairs {
		a, b := u.segments[2*i], u.segments[2*i+1]
		u.segments[i] = segment{Interval{a.Start, b.End}, a.busy + b.busy}
	}
	u.segments = slices.Delete(u.segments, pairs, 2*pairs)
}

// cut removes and returns the part of the segment before a moment, with its share of the busy time.
func (s *segment) cut(at int64) segment {
	head := segment{Interval{s.Start, at}, at - s.Start}
	if s.busy < s.Length() {
		head.busy = int64(float64(s.busy) * float64(head.busy) / float64(s.Length()))
		// Rounding must not leave either part with more busy time than its length.
		head.busy = min(max(head.busy, s.busy-(s.End-at)), head.Length())
	}
	s.Start = at
	s.busy -= head.busy
	return head
}
