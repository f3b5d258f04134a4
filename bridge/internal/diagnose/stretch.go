package diagnose

import (
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/cost"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

// A Stretch is what the rules know about some of a request's time. Package account fills it in.
type Stretch struct {
	interval.Interval
	Trace    [16]byte
	Level    activity.Level
	Account  Account
	Launches int64

	// IsBackground says that this is work outside any scope which ran beside requests. Nobody is known to have waited
	// for it, so its idle time is no loss.
	IsBackground bool

	// Devices has the request's work on each device that it used.
	Devices []DeviceWork

	// Stalls has what the cause behind each idle part of the account cost, which may be more than that part. The
	// evidence counts the calls by name, or else the long gaps.
	Stalls [partCount]Loss

	// Pageable is how much longer the copies from or to pageable memory ran than pinned ones would have, while no
	// other work did. The evidence has their number, time and bytes.
	Pageable Loss

	// Communication is the time in which collectives ran and no other kernel did. The evidence has their number and
	// their whole time.
	Communication Loss

	// Queued is the time behind other requests, without that behind the earlier turns of the request's own loop.
	// Behind has up to [KeptBlockers] of those requests, longest first.
	Queued int64
	Behind []Blocker

	// BehindCopies is the part of Queued that other requests' pageable copies took beyond a pinned copy's time.
	// In light mode it is estimated apart from Queued.
	BehindCopies int64

	// Blocked is the part of Queued in which other requests kept the request's thread, as on a blocked event loop.
	Blocked int64

	// BetweenKernels is the part of the launch latency that the device took to get from one kernel to the next.
	BetweenKernels int64

	// Slowed is the part of the own work's time that the stalls are to blame for.
	Slowed int64

	// Launching is the time in which the host made one launch soon after another, whatever the device did meanwhile.
	Launching int64

	// IdleWhileHeld estimates the part of the held time in which the device waited for the host.
	IdleWhileHeld int64

	neighbours []cost.Neighbour // Examiner.timeOfNeighbours sets them.
	counters   cost.Tallies     // Examiner.Examine sets them.
}

// A Loss is the time that removing one cause would save, with the evidence.
type Loss struct {
	Lost int64
	Evidence
}

// DeviceWork is a request's work on one device. Both lists are sorted, and none of their intervals overlap.
type DeviceWork struct {
	Device *work.Device

	// Ran is when its work ran, or held a stream.
	Ran []interval.Interval

	// Waited is when its work had been launched, and no work of this process ran. It lacks the short waits that
	// every launch has.
	Waited []interval.Interval
}

// Reset empties a stretch for another time, and keeps its memory.
func (s *Stretch) Reset(during interval.Interval) {
	*s = Stretch{Interval: during, Devices: s.Devices[:0], Behind: s.Behind[:0]}
}

// WorkOn returns the work on a device, which it adds if that is new. The result lasts until the next call.
func (s *Stretch) WorkOn(device *work.Device) *DeviceWork {
	for i := range s.Devices {
		if s.Devices[i].Device == device {
			return &s.Devices[i]
		}
	}
	s.Devices = slices.Grow(s.Devices, 1)[:len(s.Devices)+1]
	added := &s.Devices[len(s.Devices)-1]
	*added = DeviceWork{Device: device, Ran: added.Ran[:0], Waited: added.Waited[:0]}
	return added
}

// Examine applies the rules to a stretch. The result has every finding, however small, and lasts until the next call.
func (e *Examiner) Examine(s *Stretch) *Sum {
	ofRunning, ofWaiting := e.timeOfNeighbours(s)
	ofRunning = min(ofRunning, s.Account[PartOwn])
	ofWaiting = min(ofWaiting, s.Account[PartLatency])
	s.Account[PartOwn] -= ofRunning
	s.Account[PartLatency] -= ofWaiting
	s.Account[PartNeighbour] += ofRunning + ofWaiting
	if s.IsBackground {
		s.forgetIdleTime()
	}
	s.counters = e.countersOf(s)

	sum := &e.examined
	*sum = Sum{Launches: s.Launches, Account: s.Account, behind: s.Behind, findings: sum.findings[:0]}
	for _, r := range rules {
		f := &e.found
		*f = Finding{Kind: r.kind}
		if r.find == nil || !r.find(e, s, f) {
			continue
		}
		f.Lost = min(f.Lost, s.Length())
		f.Evidence.Wall = s.Length()
		if r != queuedRule {
			f.blame(Blame{s.Trace, f.Lost})
		}
		sum.findings = append(sum.findings, *f)
	}
	return sum
}

func (s *Stretch) forgetIdleTime() {
	for part := range s.Stalls {
		s.Stalls[part].Lost = 0
	}
	s.Queued = 0
	s.BehindCopies = 0
	s.Blocked = 0
	s.Behind = nil
}

// take sets a finding to a loss, and reports whether that has cost any time.
func (f *Finding) take(loss *Loss) bool {
	f.Lost = loss.Lost
	f.Evidence = loss.Evidence
	return f.Lost > 0
}
