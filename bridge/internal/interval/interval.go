// Package interval does arithmetic on intervals of time, in nanoseconds.
//
// A [Merger] finds the union of a list, a [Union] measures that of an endless stream, and a [Packed] list stores
// many intervals in little memory.
package interval

// An Interval is the time from Start up to End.
type Interval struct {
	Start, End int64
}

// New returns the interval from start up to end.
func New(start, end int64) Interval { return Interval{start, end} }

// Length returns the nanoseconds from the start to the end.
func (i Interval) Length() int64 { return i.End - i.Start }

// Moved returns the interval that is later by some nanoseconds.
func (i Interval) Moved(by int64) Interval { return Interval{i.Start + by, i.End + by} }

// Overlap returns the nanoseconds that two intervals have in common.
func (i Interval) Overlap(other Interval) int64 {
	return max(min(i.End, other.End)-max(i.Start, other.Start), 0)
}

// Within returns the part of an interval that lies in another. If there is none, the result is empty, and lies at the
// nearer end of the other.
func (i Interval) Within(other Interval) Interval {
	start := min(max(i.Start, other.Start), other.End)
	return Interval{start, max(min(i.End, other.End), start)}
}

// AppendJoined appends an interval to a sorted and disjoint list, none of whose intervals starts later. It joins the
// interval to the last one if they touch, and leaves it out if it is empty.
func AppendJoined(list []Interval, next Interval) []Interval {
	last := len(list) - 1
	if last >= 0 && next.Start <= list[last].End {
		list[last].End = max(list[last].End, next.End)
	} else if next.End > next.Start {
		list = append(list, next)
	}
	return list
}

// Spanning returns the shortest interval that contains both.
func (i Interval) Spanning(other Interval) Interval {
	return Interval{min(i.Start, other.Start), max(i.End, other.End)}
}

// Seconds converts nanoseconds.
func Seconds(nanoseconds int64) float64 { return float64(nanoseconds) / 1e9 }

// A Merger merges lists of intervals, and keeps its working memory from one list to the next.
// The zero value is ready for use.
type Merger struct {
	scratch []Interval
}

// Merge sorts a list and joins the intervals that touch, in place. It returns the result and its total length.
func (m *Merger) Merge(list []Interval) (merged []Interval, length int64) {
	for i := 1; i < len(list); i++ {
		// Most lists are in order, which this loop finds out much sooner than the sort would.
		if list[i].Start < list[i-1].Start {
			m.scratch = SortRuns(list, func(i *Interval) int64 { return i.Start }, m.scratch)
			break
		}
	}
	merged = list[:0]
	for _, next := range list {
		last := len(merged) - 1
		if last >= 0 && next.Start <= merged[last].End {
			length += max(next.End-merged[last].End, 0)
			merged[last].End = max(merged[last].End, next.End)
		} else {
			length += next.Length()
			merged = append(merged, next)
		}
	}
	return merged, length
}
