package kineto

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// This file finds the events that may explain a gap on a device, other than calls of the vendor's API.

// pythonCollection names the event of a garbage collection.
const pythonCollection = "Python GC"

// stallInRange gives the sink a call for a range in which PyTorch waits for a data loader or compiles.
func (t *trace) stallInRange(to tracefile.Process, e *event, name string, end int64) error {
	r := tracefile.Range{Name: name, Thread: e.thread(), Start: e.start, End: end}
	c, found := r.Stall()
	// Our own export has the call beside the range.
	if !found || t.own != nil {
		return nil
	}
	return t.sink.Call(to, c)
}

// stallAmongOthers gives the sink a call for an event of no known category, if that is a garbage collection or one of
// the loads that CUPTI reports as overhead. Such an event follows the other events of its process.
func (t *trace) stallAmongOthers(e *event) error {
	if t.current == nil || e.fault != nil || !e.hasStart || !e.hasLength {
		return nil
	}
	c := tracefile.Call{Start: e.start, End: e.end()}
	switch string(e.name) {
	case pythonCollection:
		if e.pid != t.current.pid {
			return nil
		}
		c.Kind = activity.CallCollect
		c.Thread = e.thread()
	case "Lazy Function Loading", "Runtime Triggered Module Loading":
		// These name no process, so in a merged file they may be any rank's.
		if len(t.hosts) > 1 {
			return nil
		}
		c.Kind = activity.CallLoad
	default:
		return nil
	}
	c.Name = t.intern(e.name)
	return t.sink.Call(t.current.process, c)
}
