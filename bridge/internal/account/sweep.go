package account

import (
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
)

const (
	// usualLatency is the longest that work takes from its launch to its start on an idle device.
	usualLatency = int64(50 * time.Microsecond)

	// slowStart is the same for a graph, which the driver has to upload, or while the device is mapping memory.
	slowStart = int64(time.Millisecond)

	// longGap is the length from which the time between two launches is more than it takes to prepare a launch.
	longGap = int64(300 * time.Microsecond)
)

// A sweep walks through a stretch of one request's time, and gives each moment to one part of the account.
// It keeps its working memory from one stretch to the next.
//
// At each moment some of the request's work runs, or else some has been launched and waits, or else the request is
// idle. The host's calls, and the work of other requests, say why it waits or is idle.
type sweep struct {
	stage   *Stage
	request *request
	diagnose.Stretch

	queuedOn uint8 // the device of the latest result of timeInQueue
	stalls   stalls
	behind   map[uint64]int64 // the time for which it waited for each other request
	idleRuns []idleRun        // those that the walk has not reached, latest first
	scratch  []piece
	blockers []blocker
	overlaps []overlap
	ran      []interval.Interval
	merger   interval.Merger
}

// run accounts for a time. The result lasts until the next call.
func (s *sweep) run(r *request, during interval.Interval) *diagnose.Stretch {
	s.request = r
	s.Reset(during)
	s.Trace = r.trace
	clear(s.behind)
	s.idleRuns = s.idleRuns[:0]
	l := r.ledger
	s.Level = s.stage.Timeline.Levels.At(during.Start)
	if len(l.pieces) > 0 {
		s.Level = activity.LevelFull
	}
	s.stalls.begin(s)
	s.IsBackground = r.isOutside() && s.meetsOthers()
	if l.traits&isRun != 0 {
		s.Level = activity.LevelLight
		s.lookIntoRuns()
	}
	s.walk()
	s.stalls.end()
	s.measureCopies()
	s.measureSlowedCopies()
	s.measureCommunication()
	s.shareOverlaps()
	s.nameBlockers()
	s.request = nil
	return &s.Stretch
}

// walk goes through the pieces in the order of their starts, and through the holes between them.
func (s *sweep) walk() {
	pieces := s.request.ledger.pieces
	if s.request.ledger.isUnordered {
		s.orderByStart(pieces)
	}
	cursor := s.Start
	var device *diagnose.DeviceWork
	for i := range pieces {
		p := &pieces[i]
		if device == nil || device.Device.Slot != int(p.device) {
			device = s.workOn(p.device)
		}
		if p.end <= s.End {
			s.Launches += int64(p.launches)
		}
		if i > 0 && p.launched-pieces[i-1].launched < longGap {
			s.Launching += s.Overlap(interval.New(pieces[i-1].launched, p.launched))
		}
		ran := p.ran().Within(s.Interval)
		if ran.Start > cursor {
			s.fillHole(interval.New(cursor, ran.Start), p, device)
			cursor = ran.Start
		}
		if p.start > s.End {
			return
		}
		if p.traits&isRun != 0 {
			s.enterRun(p)
		}
		device.Ran = interval.AppendJoined(device.Ran, ran)
		if ran.End > cursor {
			s.Account[diagnose.PartOwn] += ran.End - cursor
			cursor = ran.End
		}
	}
	if cursor < s.End {
		s.fillIdle(interval.New(cursor, s.End))
	}
}

// orderByStart sorts pieces, and sets the launch of each to the earliest among it and the later ones. From then on,
// some work was waiting.
func (s *sweep) orderByStart(pieces []piece) {
	s.scratch = interval.SortRuns(pieces, func(p *piece) int64 { return p.start }, s.scratch)
	for i := len(pieces) - 2; i >= 0; i-- {
		pieces[i].launched = min(pieces[i].launched, pieces[i+1].launched)
	}
}

func (s *sweep) workOn(slot uint8) *diagnose.DeviceWork {
	return s.WorkOn(s.stage.Devices.All()[slot])
}

// fillHole accounts for a time in which none of the request's work ran, and at whose end a piece was next.
func (s *sweep) fillHole(hole interval.Interval, next *piece, device *diagnose.DeviceWork) {
	launched := min(max(next.launched, hole.Start), hole.End)
	idle := interval.New(hole.Start, launched)
	wait := interval.New(launched, hole.End)
	switch {
	case idle.Length() == 0:
	case idle.Length() < longGap && idle.End <= s.stalls.nextCall && idle.Start > s.Start:
		s.stalls.addShortGap(diagnose.PartLaunching, idle.Length())
	default:
		s.fillIdle(idle)
	}
	switch {
	case next.start-next.launched <= usualLatency:
		// The device was ready before the host was.
		s.stalls.addLatency(wait.Length())
	case wait.Length() <= kernelGap:
		s.Account[diagnose.PartLatency] += wait.Length()
		s.BetweenKernels += wait.Length()
	default:
		s.fillWait(wait, next, device)
	}
}

// fillWait accounts for a time in which launched work waited for longer than it takes to reach the device.
func (s *sweep) fillWait(wait interval.Interval, next *piece, device *diagnose.DeviceWork) {
	cursor := wait.Start
	for t := range s.stage.history.others(next.device, wait, s.request.id) {
		// The time that the device takes to get to a turn is a part of that turn.
		if t.Start-cursor > usualLatency {
			s.fillLatency(interval.New(cursor, t.Start), next, device)
			cursor = t.Start
		}
		s.addBehind(t.request, t.End-cursor)
		s.blameCopies(t, next.device, next.traits&isTransfer != 0)
		cursor = t.End
	}
	if cursor < wait.End {
		s.fillLatency(interval.New(cursor, wait.End), next, device)
	}
}

// fillLatency accounts for a time in which launched work waited, and no work of the process ran.
func (s *sweep) fillLatency(wait interval.Interval, next *piece, device *diagnose.DeviceWork) {
	launching := interval.New(next.launched, next.launched+usualLatency)
	starting := interval.New(launching.End, next.launched+slowStart)
	for rest := range s.stalls.outsideCalls(wait, next) {
		s.stalls.addLatency(rest.Overlap(launching))
		s.stalls.addSlowStart(rest.Overlap(starting))
		s.Account[diagnose.PartLatency] += rest.Length() - rest.Overlap(launching)
		device.Waited = append(device.Waited, rest)
	}
}

// fillIdle accounts for a time in which none of the request's work was launched or running.
func (s *sweep) fillIdle(idle interval.Interval) {
	r := s.request
	part := diagnose.PartHost
	isLast := idle.Start >= r.workEnd
	switch {
	case isLast:
		part = diagnose.PartAfter
	case idle.Start == s.Start && !r.isReported && r.ledger.sum.Account.Total() == 0:
		part = diagnose.PartBefore
	}
	var queued interval.Interval
	if idle.Length() >= longGap {
		for _, t := range s.blockingTurns(idle) {
			s.fillHostTime(part, interval.New(idle.Start, t.Start), interval.Interval{})
			s.fillBlocked(t)
			idle.Start = t.End
		}
		queued = s.timeInWait(idle)
		if queued.Length() == 0 && (!isLast || r.isStep) {
			queued = s.timeInQueue(idle)
		}
	}
	s.fillHostTime(part, idle, queued)
}

// fillHostTime gives an idle time to a part, except for the host's calls and for a time in a queue.
func (s *sweep) fillHostTime(part diagnose.Part, idle, queued interval.Interval) {
	for rest := range s.stalls.outsideCalls(idle, nil) {
		if rest.Overlap(queued) == 0 {
			s.stalls.addGap(part, rest)
			continue
		}
		s.stalls.addGap(part, interval.New(rest.Start, max(rest.Start, queued.Start)))
		s.blameQueue(rest.Within(queued))
		s.stalls.addGap(part, interval.New(min(queued.End, rest.End), rest.End))
	}
}

// measureCommunication finds the time in which collectives ran and no other kernel did.
func (s *sweep) measureCommunication() {
	l := s.request.ledger
	if l.traits&isCommunication == 0 {
		return
	}
	s.Communication.Lost = s.timeWithout(isTransfer, nil) - s.timeWithout(isTransfer|isCommunication, nil)
	for i := range l.pieces {
		p := &l.pieces[i]
		if p.traits&isCommunication != 0 && p.end <= s.End {
			s.Communication.Count += int64(p.launches)
			s.Communication.Time += p.end - p.start
		}
	}
}

// timeWithout returns for how long work would have run without the pieces that have any of some traits, and with
// some other intervals.
func (s *sweep) timeWithout(left traits, added []interval.Interval) int64 {
	s.ran = append(s.ran[:0], added...)
	for _, p := range s.request.ledger.pieces {
		if p.traits&left == 0 {
			s.ran = append(s.ran, p.ran().Within(s.Interval))
		}
	}
	_, length := s.merger.Merge(s.ran)
	return length
}

// meetsOthers reports whether other requests had work during the stretch.
func (s *sweep) meetsOthers() bool {
	return slices.ContainsFunc(s.devices(), func(device uint8) bool {
		turns := s.stage.history.during(device, s.Interval)
		return slices.ContainsFunc(turns, func(t turn) bool { return t.request != s.request.id })
	})
}

// devices returns the slots of all devices that have had work.
func (s *sweep) devices() []uint8 { return allSlots[:len(s.stage.history.devices)] }

var allSlots = func() (slots [limits.MaxDevices]uint8) {
	for i := range slots {
		slots[i] = uint8(i)
	}
	return slots
}()
