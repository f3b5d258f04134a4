package account

import (
	"strings"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// This file says how much longer copies took because their host memory was pageable.

const (
	// largeCopy is the size from which a copy's time depends on its rate. The driver does not hold the host to copy
	// less than this to a device.
	largeCopy = 64 << 10

	// measuredCopy is the size from which a pinned copy shows the rate of the link.
	measuredCopy = 4 << 20

	// These rates are in bytes a nanosecond. The first two are what pinned copies reach over 16 lanes of PCIe 4 and 5.
	pcie4Rate = 25.0
	pcie5Rate = 52.0

	// usualPageableRate and slowestPageableRate serve light mode, which does not time a copy by itself.
	usualPageableRate   = 10.0
	slowestPageableRate = 3.0

	// maxCopies bounds the pageable copies that a request keeps apart. Further ones are added to the last.
	maxCopies = 1 << 9

	// callSlack is how far the start of a copy's call may lie from the time of its launch.
	callSlack = int64(100 * time.Microsecond)
)

// pcie5Models are parts of the names of devices that have a link of PCIe 5, or a faster one.
var pcie5Models = []string{"H100", "H200", "H800", "H20", "B100", "B200", "B300", "Blackwell", "RTX 50", "MI3"}

// A pageableCopy is a large copy from or to pageable memory, or all those of a run.
type pageableCopy struct {
	interval.Interval                   // of the record, or of the run
	called            interval.Interval // holds the start of its call
	count, bytes      int64
	pinnedTime        int64           // that it would take from pinned memory
	code              *activity.Frame // the line that launched it, or nil
	isInRun           bool
}

// A pinnedCopy is a large copy from or to pinned memory, or all those of a run.
type pinnedCopy struct {
	interval.Interval       // of the record, or of the run
	bestTime          int64 // that it takes at the link's full rate
}

// pinnedRates has the rate of pinned copies for each device's slot, or zero until that is needed or measured.
type pinnedRates [limits.MaxDevices]struct {
	rate       float32
	isMeasured bool
}

// timeOf returns how long a pinned copy takes.
func (all *pinnedRates) timeOf(d *work.Device, bytes int64) int64 {
	known := &all[d.Slot]
	if known.rate == 0 {
		known.rate = assumedRate(d)
	}
	return int64(float32(bytes) / known.rate)
}

func assumedRate(d *work.Device) float32 {
	for _, kv := range d.Identity {
		for _, model := range pcie5Models {
			if kv.Key == semconv.HWModel && strings.Contains(kv.Value.AsString(), model) {
				return pcie5Rate
			}
		}
	}
	return pcie4Rate
}

// measure takes the rate of a pinned copy, if it is the best so far.
func (all *pinnedRates) measure(d *work.Device, rate float32) {
	known := &all[d.Slot]
	if !known.isMeasured || rate > known.rate {
		known.rate = rate
		known.isMeasured = true
	}
}

// noteCopy notes the record of a copy, and returns its traits.
func (st *Stage) noteCopy(r *request, w *join.Work) traits {
	l := r.ledger
	bytes := int64(min(w.Bytes, maxCallBytes))
	if w.HostMemory == activity.Pinned && bytes >= measuredCopy && w.Duration() > 0 {
		st.pinned.measure(w.Device, float32(bytes)/float32(w.Duration()))
		l.addPinned(w.Interval(), st.pinned.timeOf(w.Device, bytes))
	}
	if w.HostMemory != activity.Pageable || bytes < largeCopy {
		return isTransfer
	}
	pinnedTime := st.pinned.timeOf(w.Device, bytes)
	if w.Duration()-pinnedTime >= leastOverlap {
		st.slowCopies.add(use{turn{interval.New(w.Start+pinnedTime, w.End), r.id}, uint32(w.Device.Slot)})
	}
	l.addCopy(pageableCopy{
		Interval:   w.Interval(),
		called:     interval.New(w.Launched-callSlack, w.Launched+callSlack),
		code:       w.Stack.Code(),
		count:      1,
		bytes:      bytes,
		pinnedTime: pinnedTime,
	})
	return isTransfer | isPageable
}

func (st *Stage) noteCopiesOfRun(r *request, run *join.Run) {
	l := r.ledger
	c := pageableCopy{Interval: run.Interval(), called: interval.New(run.Launched-callSlack, run.End), isInRun: true}
	var pinnedBytes int64
	for i := range run.Tallies {
		t := &run.Tallies[i]
		if t.HostMemory == activity.Pinned {
			pinnedBytes += int64(min(t.Bytes, maxCallBytes))
		}
		if t.HostMemory == activity.Pageable && t.Count > 0 && t.Bytes >= largeCopy*uint64(t.Count) {
			c.count += int64(t.Count)
			c.bytes += int64(min(t.Bytes, maxCallBytes))
		}
	}
	if pinnedBytes >= measuredCopy {
		l.addPinned(run.Interval(), st.pinned.timeOf(run.Device, pinnedBytes))
	}
	if c.count > 0 {
		c.pinnedTime = st.pinned.timeOf(run.Device, c.bytes)
		l.addCopy(c)
		r.isPageable = true
	}
}

func (l *ledger) addPinned(ran interval.Interval, bestTime int64) {
	if len(l.pinned) < maxCopies {
		l.pinned = append(l.pinned, pinnedCopy{ran, bestTime})
	}
}

func (l *ledger) addCopy(c pageableCopy) {
	if len(l.copies) < maxCopies {
		l.copies = append(l.copies, c)
		return
	}
	last := &l.copies[len(l.copies)-1]
	last.called = last.called.Spanning(c.called)
	last.count += c.count
	last.bytes += c.bytes
	last.pinnedTime += c.pinnedTime
}

// copiesPageable reports whether a copy call is that of a large pageable copy. Any other only waited for the device.
func (l *ledger) copiesPageable(c *call) bool {
	if c.bytes != 0 && c.bytes < largeCopy {
		return false
	}
	for i := range l.copies {
		if l.copies[i].called.Start <= c.Start && c.Start <= l.copies[i].called.End {
			return true
		}
	}
	return false
}

// excessOfCopies returns for how much of a time pageable copies ran that pinned ones would have been done with.
func (l *ledger) excessOfCopies(during interval.Interval) (excess int64) {
	for i := range l.copies {
		c := &l.copies[i]
		excess += during.Overlap(interval.New(c.Start+c.pinnedTime, c.End))
	}
	return excess
}

// measureCopies finds how much sooner the request's work would have been done if its copies had been pinned.
func (s *sweep) measureCopies() {
	l := s.request.ledger
	if len(l.copies) == 0 {
		return
	}
	var asPinned []interval.Interval
	for _, c := range l.copies {
		took := c.Length()
		var behind int64
		if c.isInRun {
			took, behind = s.timeOfCopiesInRun(&c)
		} else {
			asPinned = append(asPinned, interval.New(c.Start, c.Start+min(took, c.pinnedTime)).Within(s.Interval))
		}
		if c.End > s.End {
			continue
		}
		s.Pageable.Count += c.count
		s.Pageable.Bytes += c.bytes
		s.Pageable.Time += took
		s.Pageable.BlameLine(c.code, took-c.pinnedTime)
		if c.isInRun {
			s.Pageable.Lost += max(took-c.pinnedTime, 0)
			s.BehindCopies += int64(float64(behind) * max(1-float64(c.pinnedTime)/float64(max(took, 1)), 0))
		}
	}
	if l.traits&isPageable != 0 {
		s.Pageable.Lost += s.timeWithout(0, nil) - s.timeWithout(isPageable, asPinned)
	}
}

// timeOfCopiesInRun estimates how long the pageable copies of a run took, and how long they waited behind those of
// other requests. Their calls last until the copies are nearly done, but may first have waited for the run's earlier
// work.
func (s *sweep) timeOfCopiesInRun(c *pageableCopy) (took, behind int64) {
	var inCalls int64
	bytes := float64(c.bytes) // of all the copies that were made during those calls
	for _, h := range s.stalls.holds {
		if h.part == diagnose.PartCopy && h.Overlap(c.Interval) > 0 {
			inCalls += h.Overlap(c.Interval)
			bytes += s.bytesOfOthersCopies(h.Within(c.Interval))
		}
	}
	if inCalls == 0 || float64(inCalls) > bytes/slowestPageableRate {
		return min(c.Length(), int64(float64(c.bytes)/usualPageableRate)), 0
	}
	took = int64(float64(inCalls) * float64(c.bytes) / bytes)
	return took, inCalls - took
}

// bytesOfOthersCopies returns the bytes of the large copies that held other requests' threads, and ended in a time.
func (s *sweep) bytesOfOthersCopies(during interval.Interval) (bytes float64) {
	for _, h := range s.stalls.foreign {
		if h.part == diagnose.PartCopy && during.Start < h.End && h.End <= during.End {
			bytes += float64(min(h.call.bytes, maxCallBytes))
		}
	}
	return bytes
}

// blameCopies finds how much of a wait for another request's turn was due to pageable copies. Any request's copy holds
// up a transfer, since both need the same link. Other work is held up only by the copies of the turn's own request.
func (s *sweep) blameCopies(t turn, device uint8, isTransferWaiting bool) {
	copies := s.stage.slowCopies
	copies = copies[copies.firstEndingAfter(t.Start):]
	var copying int64
	for _, c := range copies[:min(len(copies), maxProbes)] {
		isInTheWay := c.request == t.request || isTransferWaiting && c.request != s.request.id
		if isInTheWay && c.of == uint32(device) {
			copying += c.Overlap(t.Interval)
		}
	}
	other, isKnown := s.stage.byID.Get(t.request)
	if !isKnown || s.request.continues(other) {
		return
	}
	if other.isPageable {
		copying += s.excessOfCopiesInTurn(t, s.stage.Devices.All()[device])
	}
	s.BehindCopies += min(copying, t.Length())
}

// excessOfCopiesInTurn estimates from another request's calls how much of its turn pinned copies would have saved.
// It serves light mode.
func (s *sweep) excessOfCopiesInTurn(t turn, device *work.Device) (excess int64) {
	for _, h := range s.stalls.foreign {
		if h.part != diagnose.PartCopy || h.call.request != t.request {
			continue
		}
		bytes := int64(min(h.call.bytes, maxCallBytes))
		copying := h.Interval
		if float64(h.Length()) > float64(bytes)/slowestPageableRate {
			copying.Start = h.End - int64(float64(bytes)/usualPageableRate)
		}
		copying.Start += s.stage.pinned.timeOf(device, bytes)
		excess += copying.Overlap(t.Interval)
	}
	return excess
}

// measureSlowedCopies charges the allocations for the pinned copies that ran slowly beside them. A copy makes little
// headway while the driver maps memory.
func (s *sweep) measureSlowedCopies() {
	stall := &s.Stalls[diagnose.PartAllocation]
	if stall.Time == 0 {
		return
	}
	for _, c := range s.request.ledger.pinned {
		copying := interval.New(c.Start, min(c.End, c.Start+2*c.bestTime)).Within(s.Interval)
		var mapping int64
		for _, h := range s.stalls.holds {
			if h.call.kind == activity.CallAllocate {
				mapping += h.Overlap(copying)
			}
		}
		slowed := min(mapping, max(c.Length()-c.bestTime, 0))
		stall.Lost += slowed
		s.Slowed += slowed
	}
}
