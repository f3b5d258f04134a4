package account

import (
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

const (
	// maxTurns bounds the history of all devices. Past it, the older half of each is forgotten.
	maxTurns = 1 << 18

	// maxOverlaps bounds the overlaps of one device in the same way.
	maxOverlaps = 1 << 11

	// maxProbes is the number of turns that are looked at for one wait.
	maxProbes = 64

	// kernelGap is the longest time that a device takes between two kernels that are both waiting in its queue.
	kernelGap = int64(4 * time.Microsecond)

	// leastOverlap is the length from which two requests' work is noted as having run at the same time.
	leastOverlap = int64(100 * time.Microsecond)
)

// A turn is a time in which one request had a device.
type turn struct {
	interval.Interval
	request uint64
}

// An overlap is a time in which the work of two requests ran, or held a stream each.
type overlap struct {
	interval.Interval
	first, second uint64 // in the order in which they started
}

// A history knows which request had each device when.
type history struct {
	devices []deviceHistory // by slot
	turns   int
	scratch []turn
}

type deviceHistory struct {
	// turns are sorted and disjoint up to the index tidy. The rest are as they came, until someone asks.
	turns    []turn
	tidy     int
	overlaps []overlap
}

// add notes a piece of a request's work.
func (h *history) add(p *piece, request uint64) {
	for int(p.device) >= len(h.devices) {
		h.devices = append(h.devices, deviceHistory{})
	}
	d := &h.devices[p.device]
	if len(d.turns) > 0 {
		last := &d.turns[len(d.turns)-1]
		if last.request == request && last.Start <= p.start && p.start <= last.End+kernelGap {
			last.End = max(last.End, p.end)
			return
		}
	}
	d.turns = append(interval.Grow(d.turns, 1), turn{p.ran(), request})
	h.turns++
	if h.turns == maxTurns {
		h.forgetOlderHalf()
	}
}

func (h *history) forgetOlderHalf() {
	for i := range h.devices {
		d := &h.devices[i]
		forgotten := len(d.turns) / 2
		d.turns = slices.Delete(d.turns, 0, forgotten)
		if cap(d.turns) > 4*len(d.turns) {
			d.turns = slices.Clone(d.turns)
		}
		d.tidy = max(d.tidy-forgotten, 0)
		h.turns -= forgotten
	}
}

// tidied returns the history of a device with all its turns in order. Where turns overlap, the earlier keeps the time.
func (h *history) tidied(device uint8) *deviceHistory {
	d := &h.devices[device]
	if d.tidy == len(d.turns) {
		return d
	}
	earliest := d.turns[d.tidy].Start
	for _, t := range d.turns[d.tidy:] {
		earliest = min(earliest, t.Start)
	}
	first := firstEndingAfter(d.turns[:d.tidy], earliest)
	untidy := d.turns[first:]
	h.scratch = interval.SortRuns(untidy, func(t *turn) int64 { return t.Start }, h.scratch)
	kept := d.turns[:first]
	for _, t := range untidy {
		if len(kept) > first {
			last := kept[len(kept)-1]
			d.noteOverlap(last, t)
			t.Start = max(t.Start, last.End)
		}
		if t.Start < t.End {
			kept = append(kept, t)
		}
	}
	h.turns -= len(d.turns) - len(kept)
	d.turns = kept
	d.tidy = len(kept)
	return d
}

func (d *deviceHistory) noteOverlap(earlier, later turn) {
	both := interval.New(max(earlier.Start, later.Start), min(earlier.End, later.End))
	if earlier.request == later.request || both.Length() < leastOverlap {
		return
	}
	if len(d.overlaps) == maxOverlaps {
		d.overlaps = slices.Delete(d.overlaps, 0, maxOverlaps/2)
	}
	d.overlaps = append(d.overlaps, overlap{both, earlier.request, later.request})
}

func firstEndingAfter(turns []turn, at int64) int {
	return sort.Search(len(turns), func(i int) bool { return turns[i].End > at })
}

// during returns the turns on a device that overlap a time, in order.
func (h *history) during(device uint8, when interval.Interval) []turn {
	turns := h.tidied(device).turns
	turns = turns[firstEndingAfter(turns, when.Start):]
	return turns[:sort.Search(len(turns), func(i int) bool { return turns[i].Start >= when.End })]
}

// others yields the turns that requests other than one had on a device during a time, in order and cut to that time.
//
// So that a long queue does not take quadratic time, it yields no more than maxProbes. If there are more, it cuts the
// time into that many slices, and gives each to the request that had the device in its middle, or else next.
func (h *history) others(device uint8, when interval.Interval, except uint64) iter.Seq[turn] {
	return func(yield func(turn) bool) {
		turns := h.during(device, when)
		if len(turns) <= maxProbes {
			for _, t := range turns {
				if t.request != except && !yield(turn{t.Within(when), t.request}) {
					return
				}
			}
			return
		}
		all := interval.New(turns[0].Start, turns[len(turns)-1].End).Within(when)
		for i := range int64(maxProbes) {
			slice := interval.New(all.Start+all.Length()*i/maxProbes, all.Start+all.Length()*(i+1)/maxProbes)
			turns = turns[firstEndingAfter(turns, slice.Start+slice.Length()/2):]
			if turns[0].request != except && turns[0].Start < slice.End && !yield(turn{slice, turns[0].request}) {
				return
			}
		}
	}
}
