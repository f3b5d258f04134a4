package account

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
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

// timeInWait returns the part of an idle time in which the request waited for the device, and so for the work of other
// requests. That happens in a wait for the whole device, or for a stream that others use too.
func (s *sweep) timeInWait(idle interval.Interval) (queued interval.Interval) {
	for _, h := range s.stalls.holdsFrom(idle.Start) {
		if h.Start >= idle.End {
			break
		}
		if h.part != diagnose.PartSync || h.Overlap(idle) < max(longGap, queued.Length()) {
			continue
		}
		waiting := h.Within(idle)
		for _, device := range s.devices() {
			turns := s.stage.history.during(device, waiting)
			if len(turns) > 0 {
				queued = interval.New(turns[0].Start, turns[len(turns)-1].End).Within(waiting)
				s.queuedOn = device
			}
		}
	}
	return queued
}

// timeInQueue returns the part of an idle time in which the request waited on the host for its turn: in a queue, for
// a lock, or to be taken into a batch. That cannot be seen, but it shows when the request launches soon after another
// has finished. Other work that merely runs at the same time is not to blame for what the host does.
func (s *sweep) timeInQueue(idle interval.Interval) (queued interval.Interval) {
	for _, device := range s.devices() {
		turns := s.stage.history.during(device, idle)
		isQueue := followClosely(turns[max(len(turns)-maxProbes, 0):])
		for i := len(turns) - 1; i >= max(len(turns)-maxProbes, 0); i-- {
			wait := interval.New(turns[0].Start, turns[i].End).Within(idle)
			if wait.Length() <= queued.Length() {
				break
			}
			if s.waitedFor(turns[i].request, wait, idle.End, isQueue) {
				queued = wait
				s.queuedOn = device
			}
		}
	}
	return queued
}

// followClosely reports whether the requests of some turns came one after another, as from a queue. If the device
// idled between them for most of the time, they only ran while the host was busy with something else.
func followClosely(turns []turn) bool {
	var between int64
	for i := 1; i < len(turns); i++ {
		if turns[i].request != turns[i-1].request {
			between += turns[i].Start - turns[i-1].End
		}
	}
	return between == 0 || 2*between <= turns[len(turns)-1].End-turns[0].Start
}

// waitedFor reports whether the request, which next launched at a time, has waited for the other request whose turn
// ends a wait. isQueue says that the turns of the wait follow closely.
func (s *sweep) waitedFor(id uint64, wait interval.Interval, launched int64, isQueue bool) bool {
	r := s.request
	other, isKnown := s.stage.byID.Get(id)
	switch {
	case !isKnown || other == r:
		return false
	case r.isMember && other.batch != nil || r.isStep && other.isOutside():
		return true
	default:
		isSoon := launched-wait.End <= max(handOver, wait.Length()/handOverDivisor)
		return isQueue && isSoon && other.workEnd <= wait.End
	}
}

// blameQueue gives each moment of a wait on the host to the request whose work came next, or else last.
func (s *sweep) blameQueue(wait interval.Interval) {
	cursor := wait.Start
	var last uint64
	for t := range s.stage.history.others(s.queuedOn, wait, s.request.id) {
		s.addBehind(t.request, t.End-cursor)
		s.blameCopies(t, s.queuedOn, false)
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

// A workload tells apart the requests that should take about the same time on a device.
type workload struct {
	operation *meter.Operation
	launches  int64
	level     activity.Level
}

// shareOverlaps moves from a request's own time what other requests took of it, by running on other streams.
//
// That is how much longer the work ran than the same workload did when it last had the device to itself. If there has
// been none, overlapping kernels are taken to have cost nothing. But a run holds its stream even while its kernels
// wait for another stream's, so overlapping runs are taken to have had half of the time each.
func (s *sweep) shareOverlaps() {
	r := s.request
	own := s.Account[diagnose.PartOwn]
	if own < leastOverlap || r.isStep || r.batch != nil {
		return
	}
	s.overlaps = s.overlaps[:0]
	var overlapped int64
	for _, work := range s.Devices {
		for _, o := range s.stage.history.tidied(uint8(work.Device.Slot)).overlaps {
			if (o.first == r.id || o.second == r.id) && o.Overlap(s.Interval) > 0 {
				s.overlaps = append(s.overlaps, o)
				overlapped += o.Overlap(s.Interval)
			}
		}
	}
	key := workload{r.labels.Operation, s.Launches, s.Level}
	if overlapped == 0 {
		s.stage.timesAlone.Put(key, own)
		return
	}
	var taken int64
	alone, isKnown := s.stage.timesAlone.Get(key)
	if isKnown {
		taken = min(max(own-alone, 0), overlapped)
	} else if s.Level == activity.LevelLight {
		taken = min(overlapped, own) / 2
	}
	// A run that the host cannot keep filled leaves the device free for others.
	taken = min(taken, max(own-2*s.IdleWhileHeld, 0))
	rest := taken
	for _, o := range s.overlaps {
		part := min(int64(float64(taken)*float64(o.Overlap(s.Interval))/float64(overlapped)), rest)
		rest -= part
		s.Account[diagnose.PartOwn] -= part
		s.addBehind(o.first+o.second-r.id, part)
	}
}
