package collate

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// This file has the way of the calls that may explain a gap, which become [activity.Call] values. They go through
// the sort by launch like all calls, since only the join knows their process and the calls that enclose them.

// packExplanation appends to a call's row what only such a call has. That takes one byte for any other call.
func (s *Sink) packExplanation(row []byte, c *tracefile.Call) []byte {
	row = pack(row, uint64(c.Kind))
	if c.Kind == 0 {
		return row
	}
	return pack(row, s.name(clipName(c.Name)), s.name(clipName(c.Error)), c.Bytes)
}

// joinCall notes a call as the possible launch of later work, and moves it to the sort by time if it explains a gap.
func (r *Run) joinCall(l *launch, row fields) error {
	c := row.call()
	explanation := row
	kind := activity.CallKind(row.next())
	isInner := l.encloses(&c)
	if l.correlation != 0 {
		l.add(c)
	}
	if kind == 0 || isInner || l.untimed(c.Start) {
		return nil
	}
	var correlation uint64
	if kind == activity.CallCopy || kind == activity.CallLaunch {
		correlation = l.correlation
	}
	r.row = packTimes(r.row[:0], c.Start, c.End)
	r.row = pack(r.row, uint64(c.Thread), correlation)
	r.row = append(r.row, explanation...)

	// This time is inside the call's operator even where times were rounded, and keeps outer calls before inner ones.
	time := c.Start + min((c.End-c.Start)/2, maxRounding)
	return r.byTime.Add(extsort.Key{l.index, uint64(time), workMark, callRow}, r.row)
}

// encloses reports whether a call began inside the last one, as the driver's call does inside the runtime's.
func (l *launch) encloses(c *tracefile.Call) bool {
	if len(l.calls) == 0 {
		return false
	}
	last := &l.calls[len(l.calls)-1]
	return last.Thread == c.Thread && c.Start < last.End
}

// takeCall adds the call of a row that joinCall made.
func (s *Source) takeCall(row fields) {
	var call activity.Call
	call.Start, call.End = row.times()
	call.Start += timelineShift
	call.End += timelineShift
	call.Thread = row.next32()
	call.Correlation = row.next()
	call.Kind = activity.CallKind(row.next())
	call.Name = s.run.names.get(row.next())
	call.Error = s.run.names.get(row.next())
	call.Bytes = row.next()

	// Kineto names no thread for a load. It happens inside a launch, which it makes long.
	outer := &s.longLaunch
	if call.Thread == 0 && call.Kind == activity.CallLoad && outer.Start <= call.Start && call.End <= outer.End {
		call.Thread = outer.Thread
	}
	call.Scope = openScope(s.nesting.at(call.Thread, s.next()))
	call.Stack = s.stackAt(call.Thread)
	if call.Kind == activity.CallLaunch {
		s.longLaunch = call
	}
	s.batch.Calls = append(s.batch.Calls, call)
}

// openScope returns the innermost scope that a frame or those around it have by now. A call opens none, because an
// operator that launches nothing should get neither a span nor an operation.
func openScope(f *frame) uint64 {
	for ; f != nil; f = f.parent {
		if f.scope != 0 {
			return f.scope
		}
	}
	return 0
}
