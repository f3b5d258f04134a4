package account

import (
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

// This file says which part of the account each call belongs to.

// quickCopy is the length below which a copy call has only queued its copy.
const quickCopy = int64(100 * time.Microsecond)

// A hold is a time in which a call held the request's thread.
type hold struct {
	interval.Interval
	call *call
	part diagnose.Part // PartSync for a wait, and PartLatency for a slow launch
	idle int64         // how much of it has been given to its part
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

// waitsForDevice reports whether a hold's call first lets the device finish what has been launched.
func (h *hold) waitsForDevice() bool {
	return h.part == diagnose.PartSync || h.part == diagnose.PartCopy || h.call.kind == activity.CallFree
}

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
