package account

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

// This file says which other requests a request waited for.

const (
	// handOver is how soon after another request's last work a request must launch, to have waited for that one.
	handOver = int64(time.Millisecond)

	// handOverDivisor allows a longer hand-over after a long wait: the wait's length, divided by this.
	handOverDivisor = 4
)

func (s *sweep) addBehind(other uint64, time int64) {
	if s.behind == nil {
		s.behind = map[uint64]int64{}
	}
	s.behind[other] += time
	s.Account[diagnose.PartBehind] += time
}

// timeInQueue returns the part of an idle time in which the request waited on the host for its turn: in a queue, for
// a lock, or to be taken into a batch. That cannot be seen, but it shows when the request launches soon after another
// has finished. Other work that merely runs at the same time is not to blame for what the host does.
func (s *sweep) timeInQueue(idle interval.Interval) (queued interval.Interval) {
	for _, device := range s.devices() {
		turns := s.stage.history.during(device, idle)
		for i := len(turns) - 1; i >= max(len(turns)-maxProbes, 0); i-- {
			wait := interval.New(turns[0].Start, turns[i].End).Within(idle)
			if wait.Length() <= queued.Length() {
				break
			}
			if s.waitedFor(turns[i].request, wait, idle.End) {
				queued = wait
				s.queuedOn = device
			}
		}
	}
	return queued
}

// waitedFor reports whether the request, which next launched at a time, has waited for the other request whose turn
// ends a wait.
func (s *sweep) waitedFor(id uint64, wait interval.Interval, launched int64) bool {
	r := s.request
	other, isKnown := s.stage.byID.Get(id)
	switch {
	case !isKnown || other == r:
		return false
	case r.isMember && other.batch != nil || r.isStep && other.isOutside():
		return true
	default:
		return other.workEnd <= wait.End && launched-wait.End <= max(handOver, wait.Length()/handOverDivisor)
	}
}

// blameQueue gives each moment of a wait on the host to the request whose work came next, or else last.
func (s *sweep) blameQueue(wait interval.Interval) {
	cursor := wait.Start
	var last uint64
	for t := range s.stage.history.others(s.queuedOn, wait, s.request.id) {
		s.addBehind(t.request, t.End-cursor)
		cursor = t.End
		last = t.request
	}
	s.addBehind(last, wait.End-cursor)
}

// nameBlockers lists the requests that were waited for most. The earlier turns of the request's own loop are none.
func (s *sweep) nameBlockers() {
	s.blockers = s.blockers[:0]
	for id, time := range s.behind {
		other, isKnown := s.stage.byID.Get(id)
		if isKnown && s.request.continues(other) {
			continue
		}
		s.Queued += time
		if isKnown && time > 0 {
			s.blockers = append(s.blockers, blocker{other, time})
		}
	}
	slices.SortFunc(s.blockers, func(a, b blocker) int {
		return cmp.Or(cmp.Compare(b.time, a.time), cmp.Compare(a.id, b.id))
	})
	for _, b := range s.blockers[:min(len(s.blockers), diagnose.KeptBlockers)] {
		owner := b.owner
		owner.Operation = b.name()
		s.Behind = append(s.Behind, diagnose.Blocker{Request: b.id, Owner: owner, Trace: b.trace, Time: b.time})
	}
}

// A blocker is another request, with the time for which it was waited for.
type blocker struct {
	*request
	time int64
}

// shareOverlaps serves light mode. There a run holds its stream from its launch on, even while the device is busy with
// another stream. So two requests whose runs overlap are taken to have had half of that time each.
func (s *sweep) shareOverlaps() {
	if s.request.ledger.traits&isRun == 0 || s.Account[diagnose.PartOwn] < leastOverlap {
		return
	}
	// A run that the host cannot keep filled leaves the device free for others.
	available := (s.Account[diagnose.PartOwn] - s.IdleWhileHeld) / 2
	for _, work := range s.Devices {
		for _, o := range s.stage.history.tidied(uint8(work.Device.Slot)).overlaps {
			if o.first != s.request.id && o.second != s.request.id {
				continue
			}
			half := min(o.Overlap(s.Interval)/2, available)
			if half > 0 {
				available -= half
				s.Account[diagnose.PartOwn] -= half
				s.addBehind(o.first+o.second-s.request.id, half)
			}
		}
	}
}
