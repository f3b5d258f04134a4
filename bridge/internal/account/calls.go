package account

import (
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

const (
	// maxShortCalls and maxLongCalls bound the calls that are kept. Past either, the older half are forgotten.
	maxShortCalls = 1 << 16
	maxLongCalls  = 1 << 10

	// longCall is the length from which a call is kept apart, so that a search need not look far back for the rest.
	longCall = int64(20 * time.Millisecond)
)

// A call is something that a host thread did.
type call struct {
	interval.Interval
	request uint64 // zero outside any scope
	bytes   uint64
	name    string
	code    *activity.Frame // the line that made it, or nil
	thread  uint32
	kind    activity.CallKind
}

// A callLog holds the latest calls of a process.
type callLog struct {
	// short is sorted by start up to the index sorted. The rest are as they came, until someone asks.
	short   []call
	sorted  int
	long    []call
	scratch []call
}

func (log *callLog) add(c call) {
	c.name = clip.Text(c.name, limits.MaxText)
	if c.Length() >= longCall {
		if len(log.long) == maxLongCalls {
			log.long = slices.Delete(log.long, 0, maxLongCalls/2)
		}
		log.long = append(log.long, c)
		return
	}
	if len(log.short) == maxShortCalls {
		log.short = slices.Delete(log.short, 0, maxShortCalls/2)
		log.sorted = max(log.sorted-maxShortCalls/2, 0)
	}
	log.short = append(log.short, c)
}

// during yields the calls that overlap a time: first the long ones, and then the others by start.
func (log *callLog) during(when interval.Interval) iter.Seq[*call] {
	return func(yield func(*call) bool) {
		for i := range log.long {
			if log.long[i].Overlap(when) > 0 && !yield(&log.long[i]) {
				return
			}
		}
		log.sort()
		for i := firstStartingAfter(log.short, when.Start-longCall); i < len(log.short); i++ {
			c := &log.short[i]
			if c.Start >= when.End || c.End > when.Start && !yield(c) {
				return
			}
		}
	}
}

func (log *callLog) sort() {
	if log.sorted == len(log.short) {
		return
	}
	earliest := log.short[log.sorted].Start
	for i := range log.short[log.sorted:] {
		earliest = min(earliest, log.short[log.sorted+i].Start)
	}
	unsorted := log.short[firstStartingAfter(log.short[:log.sorted], earliest):]
	log.scratch = interval.SortRuns(unsorted, func(c *call) int64 { return c.Start }, log.scratch)
	log.sorted = len(log.short)
}

func firstStartingAfter(calls []call, at int64) int {
	return sort.Search(len(calls), func(i int) bool { return calls[i].Start > at })
}

// holdsUp reports whether a call kept the host from working for a request.
func (c *call) holdsUp(r *request) bool {
	switch {
	case c.kind == activity.CallCollect || c.request == r.id:
		return true
	case c.request == 0:
		return r.isOutside() || c.thread == r.thread
	default:
		return c.request == r.ledger.previousID
	}
}

// prepareFor reports whether a thread spent most of the time before a request in getting ready for it, by waiting for
// data or by compiling. That time is then the request's, although its scope began later.
func (log *callLog) prepareFor(r *request, before interval.Interval) bool {
	var preparing int64
	for c := range log.during(before) {
		if c.holdsUp(r) && (c.kind == activity.CallLoadData || c.kind == activity.CallCompile) {
			preparing += c.Overlap(before)
		}
	}
	return 2*preparing > before.Length()
}
