package account

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

// This file says what the host's calls cost.
//
// A call costs the time for which the device idled during it. The rest of the call's time costs nothing at first,
// because the device still had work. But without the call, the host would now be further ahead by that much. That lead
// would have hidden the gaps that follow, so those count against the call too, until the lead is used up. A wait for
// the device ends all leads, since a host that came earlier would only have waited for longer.

const (
	// longestLead bounds a lead, as the device's queue does.
	longestLead = int64(time.Second)

	// slowLaunch is the length from which a launch on an idle device is taken to have loaded its kernel.
	slowLaunch = int64(time.Millisecond)

	// quickCopy is the length below which a copy call has only queued its copy.
	quickCopy = int64(100 * time.Microsecond)

	// lossLag is how long before they are counted records may have been lost.
	lossLag = int64(2 * time.Second)

	// never is later than any call.
	never = math.MaxInt64
)

// leads says how much further ahead the host would be without each cause. Its index is the cause's part of the account,
// less [diagnose.PartSync].
type leads [diagnose.PartData - diagnose.PartSync + 1]int64

// A hold is a time in which a call held the request's thread.
type hold struct {
	interval.Interval
	call *call
	part diagnose.Part // PartSync for a wait, and PartLatency for a slow launch
	idle int64         // how much of it has been given to its part
}

// stalls follows the calls during a sweep.
type stalls struct {
	sweep *sweep

	// holds are sorted by start. Those that are no wait and no launch do not overlap.
	holds []hold

	// foreign has the calls for other requests that may have kept this one from a lock, the driver's or Python's.
	foreign []hold

	// applied counts the holds that have had their effect on the leads, and passed those that ended before the present.
	applied, passed int

	// nextCall is the start of the first hold that has not been applied, or of an applied one that is not over.
	nextCall int64

	// These are the short gaps since the last hold: their idle time by part, and the launch latency around them.
	shortGaps    diagnose.Account
	shortLatency int64

	// built is the latest time in which the host made code or a graph, and gave it to the driver.
	built interval.Interval

	// isBlind says that some work is missing, so that a gap may be no gap.
	isBlind bool
}

func (st *stalls) begin(s *sweep) {
	*st = stalls{sweep: s, holds: st.holds[:0], foreign: st.foreign[:0]}
	lostAt := s.stage.lostAt
	st.isBlind = lostAt != 0 && s.Overlap(interval.New(lostAt-lossLag, lostAt)) > 0
	for c := range s.stage.calls.during(s.Interval) {
		if c.holdsUp(s.request) {
			st.holds = append(st.holds, hold{Interval: c.Interval, call: c})
		} else if c.Length() >= longGap && c.partForOthers() != diagnose.PartOwn {
			st.foreign = append(st.foreign, hold{Interval: c.Interval, call: c, part: c.partForOthers()})
		}
	}
	slices.SortStableFunc(st.holds, func(a, b hold) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(b.End, a.End))
	})
	st.classify()
	st.findNextCall()
}

// classify gives each hold its part. Of calls that lie inside each other, the outer one keeps the time.
func (st *stalls) classify() {
	s := st.sweep
	kept := st.holds[:0]
	var busyUntil, copiedUntil int64
	for _, h := range st.holds {
		h.part = s.partOf(h.call)
		if h.part == diagnose.PartSync && h.call.kind == activity.CallCopy && h.Length() < quickCopy {
			continue
		}
		// A blocking copy is an asynchronous one and a wait.
		if h.part == diagnose.PartSync && h.Start >= copiedUntil && h.Start-copiedUntil <= usualLatency {
			h.part = diagnose.PartCopy
		}
		if h.isWork() {
			h.Start = max(h.Start, busyUntil)
			busyUntil = max(busyUntil, h.End)
		}
		if h.part == diagnose.PartCopy && h.call.kind == activity.CallCopy {
			copiedUntil = h.End
		}
		if h.Length() > 0 {
			kept = append(kept, h)
			s.countCall(&h)
		}
	}
	st.holds = kept
}

// isWork reports whether the host had something to do in a hold, other than to wait for the device.
func (h *hold) isWork() bool { return h.part > diagnose.PartSync }

// partsOfCalls has the part for each kind of call.
var partsOfCalls = [...]diagnose.Part{
	activity.CallWait:       diagnose.PartSync,
	activity.CallCopy:       diagnose.PartCopy,
	activity.CallAllocate:   diagnose.PartAllocation,
	activity.CallFree:       diagnose.PartAllocation,
	activity.CallLoad:       diagnose.PartCompilation,
	activity.CallGraphBuild: diagnose.PartCompilation,
	activity.CallCompile:    diagnose.PartCompilation,
	activity.CallCollect:    diagnose.PartCollection,
	activity.CallLoadData:   diagnose.PartData,
	activity.CallLaunch:     diagnose.PartLatency,
}

func (s *sweep) partOf(c *call) diagnose.Part {
	if c.kind == activity.CallCopy && !s.request.ledger.copiesPageable(c) {
		return diagnose.PartSync
	}
	return partsOfCalls[c.kind]
}

// partForOthers returns the part for the time that other threads wait for a call. It returns PartOwn for a call
// that holds no lock.
func (c *call) partForOthers() diagnose.Part {
	part := partsOfCalls[c.kind]
	if part == diagnose.PartAllocation || part == diagnose.PartCompilation ||
		part == diagnose.PartCopy && c.bytes >= largeCopy {
		return part
	}
	return diagnose.PartOwn
}

// explain charges a long gap, or its parts, to the calls that it seems to belong to. It returns the rest.
func (st *stalls) explain(gap interval.Interval) (rest interval.Interval) {
	// Only the last step of compiling is a call of the driver. The host makes the code, or captures the graph, before.
	if st.applied < len(st.holds) {
		next := &st.holds[st.applied]
		if next.Start == gap.End && next.isBuild() {
			st.charge(&hold{}, diagnose.PartCompilation, gap.Length())
			st.built = interval.New(gap.Start, next.End)
			return interval.New(gap.End, gap.End)
		}
	}
	// What it has replaced is cleared away after it.
	if st.applied > 0 && st.built.End != 0 {
		last := &st.holds[st.applied-1]
		if last.isBuild() && last.End == gap.Start && gap.Length() <= st.built.Length() {
			st.charge(&hold{}, diagnose.PartCompilation, gap.Length())
			return interval.New(gap.End, gap.End)
		}
	}
	// A gap that ends just after another thread's call was a wait for that call.
	for i := range st.foreign {
		h := &st.foreign[i]
		if h.End <= gap.End && gap.End-h.End < longGap && h.End > gap.Start {
			start := max(h.Start, gap.Start)
			st.charge(h, h.part, gap.End-start)
			return interval.New(gap.Start, start)
		}
	}
	return gap
}

// isBuild reports whether a hold hands the driver code or a graph that the host has just made.
func (h *hold) isBuild() bool {
	return h.call.kind == activity.CallLoad || h.call.kind == activity.CallGraphBuild
}

// countCall adds a call to the evidence against its cause, in the stretch in which it ends.
func (s *sweep) countCall(h *hold) {
	if h.part == diagnose.PartLatency {
		return
	}
	cause := diagnose.Cause{Name: h.call.name, Time: h.Overlap(s.Interval)}
	evidence := &s.Stalls[h.part].Evidence
	if h.End <= s.End {
		cause.Count = 1
		evidence.Bytes += int64(min(h.call.bytes, maxCallBytes))
	}
	evidence.Count += cause.Count
	evidence.Time += cause.Time
	evidence.AddCause(cause)
}

// maxCallBytes is more than any real call handles, and keeps sums of bytes from overflowing.
const maxCallBytes = 1 << 42

// outsideCalls accounts for the parts of a time in which the host worked in a call, and yields the other parts.
// If next is not nil, that piece had been launched, so only the calls that are a part of its launch count.
func (st *stalls) outsideCalls(when interval.Interval, next *piece) iter.Seq[interval.Interval] {
	return func(yield func(interval.Interval) bool) {
		for st.passed < len(st.holds) && st.holds[st.passed].End <= when.Start {
			st.passed++
		}
		cursor := when.Start
		for i := st.passed; i < len(st.holds) && st.holds[i].Start < when.End; i++ {
			h := &st.holds[i]
			part := h.partOfIdleTime(next)
			covered := h.Within(interval.New(cursor, when.End))
			if part == diagnose.PartOwn || covered.Length() == 0 {
				continue
			}
			if covered.Start > cursor && !yield(interval.New(cursor, covered.Start)) {
				return
			}
			st.applyUntil(h.Start)
			st.charge(h, part, covered.Length())
			cursor = covered.End
		}
		if cursor < when.End {
			yield(interval.New(cursor, when.End))
		}
	}
}

// partOfIdleTime returns the part that gets the time for which the device idled in a hold. It returns PartOwn if the
// hold does not explain that. If next is not nil, that piece had been launched.
func (h *hold) partOfIdleTime(next *piece) diagnose.Part {
	switch {
	case next == nil && h.isWork():
		return h.part
	case next == nil || h.Start < next.launched-usualLatency:
		return diagnose.PartOwn
	case h.part == diagnose.PartCopy && next.traits&(isPageable|isRun) != 0:
		return h.part
	case h.End > next.start+usualLatency:
		// The work started during the call, so the call did not hold it back.
		return diagnose.PartOwn
	case h.call.kind == activity.CallLoad:
		return h.part
	case h.part == diagnose.PartLatency && h.Length() >= slowLaunch && next.traits == 0:
		return diagnose.PartCompilation
	default:
		return diagnose.PartOwn
	}
}

// charge gives a part some time for which the device idled in a hold.
func (st *stalls) charge(h *hold, part diagnose.Part, idle int64) {
	s := st.sweep
	s.Account[part] += idle
	s.Stalls[part].Lost += idle
	if h.part == diagnose.PartLatency && h.idle == 0 {
		asLoad := *h
		asLoad.part = part
		s.countCall(&asLoad)
	}
	h.idle += idle

	// The work that a lead would have queued runs out meanwhile. A loader is meant to work behind that queue, so its
	// time also counts against the wait that drained it.
	if part == diagnose.PartData {
		s.Stalls[diagnose.PartSync].Lost += min(idle, s.request.leads[0])
	}
	for i, lead := range s.request.leads {
		if diagnose.PartSync+diagnose.Part(i) != part {
			s.request.leads[i] = max(lead-idle, 0)
		}
	}
}

// addShortGap accounts for idle time that is too short to be looked at by itself.
func (st *stalls) addShortGap(part diagnose.Part, idle int64) { st.shortGaps[part] += idle }

// addLatency accounts for the time that a launch took to reach a device that was waiting for it.
func (st *stalls) addLatency(latency int64) { st.shortLatency += latency }

// addSlowStart notes the further time that some work took to reach an idle device, as a graph does, or any work
// after memory has been freed. Queued work would have hidden it, but fewer launches would not.
func (st *stalls) addSlowStart(latency int64) {
	if latency > 0 {
		st.settleShortGaps()
		st.hide(latency)
	}
}

// addGap accounts for idle time that no call and no other request explains. It goes to a part, unless it is short.
func (st *stalls) addGap(part diagnose.Part, gap interval.Interval) {
	s := st.sweep
	if gap.Length() == 0 {
		return
	}
	st.applyUntil(gap.End)
	if gap.Length() >= longGap {
		gap = st.explain(gap)
	}
	isFinal := part == diagnose.PartAfter && !s.request.isStep
	if isFinal {
		// No launch follows that a wait could have held back.
		st.settleShortGaps()
		s.request.leads[0] = 0
	}
	if gap.Length() < longGap {
		if part == diagnose.PartHost {
			part = diagnose.PartLaunching
		}
		st.addShortGap(part, gap.Length())
		return
	}
	st.settleShortGaps()
	timeline := s.stage.Timeline
	if st.isBlind || timeline.OffWithin(gap.Start, gap.End) || timeline.Levels.Since(gap.End) > gap.Start {
		s.Account[part] += gap.Length()
		return
	}
	afterWait, lost := st.hide(gap.Length())
	s.Account[diagnose.PartSync] += afterWait
	s.Account[part] += gap.Length() - afterWait
	if lost > 0 {
		s.Stalls[part].Lost += lost
		s.Stalls[part].Count++
	}
}

// settleShortGaps accounts for the short gaps so far, as one.
func (st *stalls) settleShortGaps() {
	s := st.sweep
	idle := st.shortGaps.Idle()
	if idle+st.shortLatency == 0 {
		return
	}
	afterWait, lost := st.hide(idle + st.shortLatency)
	afterWait = min(afterWait, st.shortGaps[diagnose.PartLaunching])
	st.shortGaps[diagnose.PartLaunching] -= afterWait
	st.shortGaps[diagnose.PartSync] = afterWait
	st.shortGaps[diagnose.PartLatency] = st.shortLatency
	s.Account.Add(&st.shortGaps)
	s.Stalls[diagnose.PartLaunching].Lost += lost
	st.shortGaps = diagnose.Account{}
	st.shortLatency = 0
}

// hide charges a gap to the causes whose leads would have hidden it. It returns how much of it a wait is to blame for,
// and how much the host's own work in the gap is. A gap that a lead would have hidden only in part counts against the
// host's work in full, because less of that work would also have helped.
func (st *stalls) hide(gap int64) (afterWait, lost int64) {
	s := st.sweep
	lost = gap
	for i := range s.request.leads {
		hidden := min(gap, s.request.leads[i])
		if hidden == 0 {
			continue
		}
		part := diagnose.PartSync + diagnose.Part(i)
		s.request.leads[i] -= hidden
		s.Stalls[part].Lost += hidden
		if part == diagnose.PartSync {
			afterWait = hidden
		}
		if hidden == gap {
			lost = 0
		}
	}
	return afterWait, lost
}

// applyUntil lets the holds that began before a time have their effect on the leads.
func (st *stalls) applyUntil(at int64) {
	for st.applied < len(st.holds) && st.holds[st.applied].Start < at {
		st.settleShortGaps()
		st.apply(&st.holds[st.applied])
		st.applied++
	}
	st.findNextCall()
}

func (st *stalls) findNextCall() {
	st.nextCall = never
	if st.applied < len(st.holds) {
		st.nextCall = st.holds[st.applied].Start
	}
}

func (st *stalls) apply(h *hold) {
	s := st.sweep
	all := &s.request.leads
	if h.part == diagnose.PartLatency {
		if h.idle == 0 && h.Length() >= slowLaunch {
			*all = leads{} // The device's queue was full.
		}
		return
	}
	index := h.part - diagnose.PartSync
	lead := all[index]
	hidden := h.Overlap(s.Interval) - h.idle
	if h.part == diagnose.PartCopy {
		hidden = max(hidden-s.request.ledger.excessOfCopies(h.Interval), 0)
	}
	if h.part == diagnose.PartSync {
		lead = max(lead, h.Length())
	} else {
		lead += hidden
	}
	waitsForDevice := h.part == diagnose.PartSync || h.part == diagnose.PartCopy || h.call.kind == activity.CallFree
	if waitsForDevice && (hidden > usualLatency || h.part == diagnose.PartSync) {
		*all = leads{}
	}
	all[index] = min(lead, longestLead)
}

func (st *stalls) end() {
	st.applyUntil(never)
	st.settleShortGaps()
	s := st.sweep
	if st.isBlind {
		s.Stalls[diagnose.PartLaunching].Lost = 0
	}
}
