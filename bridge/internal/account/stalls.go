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

	// lossLag is how long before they are counted records may have been lost.
	lossLag = int64(2 * time.Second)

	// exposedWeight says that the host is to blame for all of a gap if a lead would have left a third of it.
	exposedWeight = 3

	// never is later than any call.
	never = math.MaxInt64
)

// leads says how much further ahead the host would be without each cause. Its index is the cause's part of the account,
// less [diagnose.PartSync].
type leads [diagnose.PartData - diagnose.PartSync + 1]int64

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

	// restarting is the part of the call that the next launch has followed at once, or else PartOwn.
	restarting diagnose.Part

	// leadLines has the line of the last call that gave each lead, or nil.
	leadLines [len(leads{})]*activity.Frame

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

// holdsFrom returns the holds without those that have been over for a while at a time. The times must not go back.
func (st *stalls) holdsFrom(at int64) []hold {
	for st.passed < len(st.holds) && st.holds[st.passed].End <= at {
		st.passed++
	}
	return st.holds[st.passed:]
}

// outsideCalls accounts for the parts of a time in which the host worked in a call, and yields the other parts.
// If next is not nil, that piece had been launched, so only the calls that are a part of its launch count.
func (st *stalls) outsideCalls(when interval.Interval, next *piece) iter.Seq[interval.Interval] {
	return func(yield func(interval.Interval) bool) {
		cursor := when.Start
		holds := st.holdsFrom(when.Start)
		for i := 0; i < len(holds) && holds[i].Start < when.End; i++ {
			h := &holds[i]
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

// code returns the line that made the hold's call, or nil if that is not known.
func (h *hold) code() *activity.Frame {
	if h.call == nil {
		return nil
	}
	return h.call.code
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
	s.Stalls[part].Charge(h.code(), idle)
	if h.part == diagnose.PartLatency && h.idle == 0 {
		asLoad := *h
		asLoad.part = part
		s.countCall(&asLoad)
	}
	h.idle += idle

	// The work that the lead of another cause would have queued runs out meanwhile.
	for i, lead := range s.request.leads {
		if diagnose.PartSync+diagnose.Part(i) != part {
			s.request.leads[i] = max(lead-idle, 0)
		}
	}
}

// addShortGap accounts for idle time that is too short to be looked at by itself.
func (st *stalls) addShortGap(part diagnose.Part, idle int64) { st.shortGaps[part] += idle }

// addLatency accounts for the time that a launch took to reach a device that was waiting for it.
func (st *stalls) addLatency(latency int64) {
	if st.restarting == diagnose.PartOwn {
		st.shortLatency += latency
		return
	}
	st.chargeRestart(diagnose.PartLatency, latency)
	st.restarting = diagnose.PartOwn
}

// chargeRestart charges a call that has drained the queue for some of the time that it takes the host to get work to
// the device again. The time goes to a part of the account.
func (st *stalls) chargeRestart(part diagnose.Part, time int64) {
	s := st.sweep
	s.Account[part] += time
	s.Stalls[st.restarting].Charge(st.leadLines[st.restarting-diagnose.PartSync], time)
	lead := &s.request.leads[st.restarting-diagnose.PartSync]
	*lead = max(*lead-time, 0)
}

// drainedBy returns the part of the wait or the allocation that ended in a gap, or else PartOwn.
func (st *stalls) drainedBy(gap interval.Interval) diagnose.Part {
	if st.applied == 0 {
		return diagnose.PartOwn
	}
	last := &st.holds[st.applied-1]
	canDrain := last.part == diagnose.PartSync || last.part == diagnose.PartAllocation
	if canDrain && last.End >= gap.Start && last.End <= gap.End {
		return last.part
	}
	return diagnose.PartOwn
}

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
		if part != diagnose.PartHost {
			st.addShortGap(part, gap.Length())
			return
		}
		st.restarting = st.drainedBy(gap)
		if st.restarting == diagnose.PartOwn {
			st.addShortGap(diagnose.PartLaunching, gap.Length())
		} else {
			st.chargeRestart(st.restarting, gap.Length())
		}
		return
	}
	st.restarting = diagnose.PartOwn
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
// and how much the host's own work in the gap is. Less of that work would also have helped, so it is cleared of blame
// only as far as a lead would have hidden nearly all of it.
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
		s.Stalls[part].Charge(st.leadLines[i], hidden)
		if part == diagnose.PartSync {
			afterWait = hidden
		}
		lost = min(lost, (gap-hidden)*exposedWeight)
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
	if h.waitsForDevice() && hidden > usualLatency {
		*all = leads{}
	}
	all[index] = min(lead, longestLead)
	st.leadLines[index] = h.code()
}

func (st *stalls) end() {
	st.applyUntil(never)
	st.settleShortGaps()
	s := st.sweep
	if st.isBlind {
		s.Stalls[diagnose.PartLaunching].Lost = 0
	}
}
