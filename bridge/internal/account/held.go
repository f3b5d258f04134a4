package account

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

// This file estimates for how long the device idled inside the runs of light mode, whose gaps are not recorded.
//
// It rests on the backlog: how long the device went on with a run after the host had launched the last of it. A device
// that is the limit ends with a long backlog. A run that ends right after its last launch was as slow as the host.

const (
	// leastKernel is the time that a device spends on the smallest kernel, with the gap after it.
	leastKernel = int64(2200 * time.Nanosecond)

	// smallLaunch is the held time for each launch below which a run is taken for launch-bound, even if it is not
	// known when its last launch was.
	smallLaunch = int64(40 * time.Microsecond)

	// severalLaunches is the number from which it is no chance that a run ends when its host stops launching.
	severalLaunches = 8

	// manyLaunches is the same for quick launches, whose ends lie closer together.
	manyLaunches = 16

	// keptUpDivisor says how short the backlog of such a run is: the time for one launch, divided by this.
	keptUpDivisor = 3

	// slowestFirstLaunch is the most that the first launch of a run is taken to need, to reach an idle device.
	slowestFirstLaunch = int64(10 * time.Microsecond)
)

// An idleRun is a run in which the device waited for launches, with the time of those short gaps.
type idleRun struct{ start, idle int64 }

// lookIntoRuns adds the idle time inside the request's runs to the stalls.
func (s *sweep) lookIntoRuns() {
	pieces := s.request.ledger.pieces
	if s.request.ledger.isUnordered {
		s.scratch = interval.SortRuns(pieces, func(p *piece) int64 { return p.launched }, s.scratch)
	}
	var drained int64 // when the earlier pieces were done
	for i := range pieces {
		p := &pieces[i]
		isFirstInQueue := drained <= p.launched && p.start-p.launched <= usualLatency
		drained = max(drained, p.end)
		if p.traits != isRun || p.ran().Overlap(s.Interval) == 0 {
			continue
		}
		// The host had launched the last of the run when it began the next, left the request or waited for the device.
		leftAt := int64(never)
		if i+1 < len(pieces) {
			leftAt = pieces[i+1].launched
		} else if s.request.openScopes == 0 && s.request.hostEnd > p.launched {
			leftAt = s.request.hostEnd
		}
		s.lookIntoRun(p, leftAt, isFirstInQueue)
	}
	slices.SortFunc(s.idleRuns, func(a, b idleRun) int { return cmp.Compare(b.start, a.start) })
}

// enterRun charges the short gaps inside a run that the walk has reached. Like recorded gaps, they count against
// a wait whose lead would have hidden them. Other calls have been charged for their time inside the runs already.
func (s *sweep) enterRun(p *piece) {
	if p.traits&isUntimed != 0 {
		s.stalls.isBlind = true
	}
	for n := len(s.idleRuns); n > 0 && s.idleRuns[n-1].start <= p.start; n-- {
		idle := s.idleRuns[n-1].idle
		s.stalls.settleShortGaps()
		hidden := min(idle, s.request.leads[0])
		s.request.leads[0] -= hidden
		s.Stalls[diagnose.PartSync].Charge(s.stalls.leadLines[0], hidden)
		s.Stalls[diagnose.PartLaunching].Lost += min(idle, (idle-hidden)*exposedWeight)
		s.idleRuns = s.idleRuns[:n-1]
	}
}

func (s *sweep) lookIntoRun(p *piece, leftAt int64, isFirstInQueue bool) {
	holds := s.stalls.holds
	first := sort.Search(len(holds), func(i int) bool { return holds[i].Start >= p.launched-usualLatency })
	var inCalls diagnose.Account
	for _, h := range holds[first:] {
		if h.Start >= min(leftAt, p.end+longGap) {
			break
		}
		if h.waitsForDevice() && h.part != diagnose.PartCopy && h.Start > p.launched && h.End >= p.end-usualLatency {
			leftAt = h.Start
		} else if h.isWork() {
			inCalls[h.part] += h.Overlap(interval.New(p.start, min(leftAt, p.end)))
		}
	}
	fed := interval.New(p.start, min(leftAt, p.end)) // the time in which the device may have caught up with the host
	if fed.Length() <= 0 {
		return
	}
	backlog := p.end - fed.End
	share := max(1-float64(backlog)/float64(fed.Length()), 0)
	share *= float64(fed.Overlap(s.Interval)) / float64(fed.Length())
	charge := func(part diagnose.Part, time int64) {
		idle := int64(share * float64(max(time, 0)))
		s.Stalls[part].Lost += idle
		s.IdleWhileHeld += idle
	}

	// The kernels that left the backlog are taken to have filled as much of the time before.
	rest := fed.Length() - inCalls.Total() - backlog
	for _, c := range s.request.ledger.pinned {
		if c.Interval == p.ran() {
			rest -= c.bestTime
		}
	}
	launches := int64(p.launches)
	pace := (fed.End - p.launched - inCalls.Total()) / launches
	keptUp := leftAt-p.end < usualLatency+pace && backlog < pace/keptUpDivisor && launches >= severalLaunches
	for part, time := range inCalls {
		if diagnose.Part(part) != diagnose.PartCopy {
			charge(diagnose.Part(part), time)
		}
	}
	var launching int64
	switch {
	case pace <= smallLaunch || keptUp && pace < longGap && launches >= manyLaunches:
		launching = int64(share * float64(rest-launches*leastKernel))
	case keptUp && pace >= longGap:
		charge(diagnose.PartHost, rest-launches*max(backlog, leastKernel))
		s.Stalls[diagnose.PartHost].Count += launches
	}
	// A run's start is marked before its first launch, so an idle device waits for that launch whatever the backlog.
	if isFirstInQueue && p.start >= s.Start {
		launching = max(launching, min(pace, slowestFirstLaunch, fed.Length()-leastKernel))
	}
	if launching > 0 {
		s.IdleWhileHeld += launching
		s.idleRuns = append(s.idleRuns, idleRun{p.start, launching})
	}
}
