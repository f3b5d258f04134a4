package join

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// This file finds the launch of the work inside a graph's conditional nodes. The device starts that work itself, so
// its records name their graph and no launch. Launches of one graph never overlap, so the graph's other nodes show
// which launch was running.

const (
	// maxGraphLaunches is the number of recent launches among which that of conditional work is sought.
	maxGraphLaunches = 1 << 10

	// conditionalDelay is how long conditional work waits for the records of its graph's other nodes.
	conditionalDelay = int64(300 * time.Millisecond)
)

// nodesSeen is what the records of a launch have shown so far.
type nodesSeen struct {
	graph       uint64 // zero if they are no graph's
	first, last int64  // the first start and the last end, or zero if no record has come
}

func (n *nodesSeen) add(r *activity.Record) {
	n.graph = r.Graph
	n.first = min(cmp.Or(n.first, r.Start), r.Start)
	n.last = max(n.last, r.End)
}

func (n *nodesSeen) surround(r *activity.Record) bool {
	return n.graph == r.Graph && n.first <= r.Start && r.End <= n.last
}

func isConditional(r *activity.Record) bool { return r.Correlation == 0 && r.Node != 0 && r.Graph != 0 }

// conditionalWork holds what the search needs.
type conditionalWork struct {
	isSeen  bool            // the process has had such work, so its records may be incomplete
	waiting []pendingRecord // oldest first

	// launches is a ring of the correlation ids of the latest launches that may have many records.
	launches [maxGraphLaunches]uint64
	count    uint64
	lostAt   int64 // the time of the latest launch that has left the ring

	// drains is a ring of the latest calls that waited for all the work of a device.
	drains     [maxGraphLaunches]drain
	drainCount uint64

	lastFound uint64 // a correlation id
}

// A drain is a call after which all the earlier launches of its thread are over.
type drain struct {
	start, end int64
	thread     uint32
}

// noteDrains remembers the calls that waited for a whole device. They do not say for which, if there are several.
func (j *live) noteDrains(calls []activity.Call) {
	c := &j.conditional
	for i := range calls {
		call := &calls[i]
		isDrain := call.Name == "cudaDeviceSynchronize" || call.Name == "cuCtxSynchronize"
		if isDrain && call.Error == "" && len(j.Devices.All()) == 1 {
			c.drains[c.drainCount%maxGraphLaunches] = drain{call.Start, call.End, call.Thread}
			c.drainCount++
		}
	}
}

// lastDrainBefore returns the last drain that ended before a time, or the zero value.
func (c *conditionalWork) lastDrainBefore(at int64) (last drain) {
	for _, d := range c.drains[:min(c.drainCount, maxGraphLaunches)] {
		if d.end <= at && d.start > last.start {
			last = d
		}
	}
	return last
}

// noteGraphLaunch remembers a launch that may be of a graph.
func (j *live) noteGraphLaunch(l *activity.Launch) {
	c := &j.conditional
	place := &c.launches[c.count%maxGraphLaunches]
	if *place != 0 {
		// A launch that had records is no loss, unless they were of a graph.
		old := j.launches.find(*place)
		if old != nil && (old.nodes.first == 0 || old.nodes.graph != 0) {
			c.lostAt = max(c.lostAt, old.Time)
		}
	}
	*place = l.Correlation
	c.count++
}

// holdConditional keeps a conditional node's record until the records of its graph's other nodes have had time to come.
func (j *live) holdConditional(r *activity.Record, stack *work.Stack) {
	c := &j.conditional
	if !c.isSeen {
		c.isSeen = true
		j.Meter.Count(semconv.MetricCaptureInterruptions, semconv.ReasonConditionalNode, 1)
	}
	if len(c.waiting) == maxPending {
		j.joinConditional(math.MaxInt64)
	}
	c.waiting = append(c.waiting, pendingRecord{*r, stack, j.Timeline.Now})
}

// joinConditional delivers the conditional work that came before a time.
func (j *live) joinConditional(before int64) {
	c := &j.conditional
	n := 0
	for ; n < len(c.waiting) && c.waiting[n].since < before; n++ {
		r := &c.waiting[n]
		l := j.launchOfConditional(&r.Record)
		if l == nil {
			j.joinWithoutLaunch(&r.Record, r.stack, nil)
			continue
		}
		scope := l.scope
		if scope == nil && l.Scope != 0 {
			scope = j.Scopes.Find(l.Scope)
		}
		j.deliver(&r.Record, &l.Launch, j.attribute(l.Scope, scope, l.Time, 1), cmp.Or(r.stack, l.stack))
	}
	c.waiting = slices.Delete(c.waiting, 0, n)
}

// launchOfConditional returns the launch of a conditional node's record. If several launches are possible, it returns
// the latest, provided that they all have one scope. Otherwise it returns nil.
func (j *live) launchOfConditional(r *activity.Record) *launch {
	c := &j.conditional
	if c.lastFound != 0 {
		l := j.launches.find(c.lastFound)
		if l != nil && !l.ambiguous && l.nodes.surround(r) {
			return l
		}
	}
	begun := j.lastBegun(r)
	if begun != nil && !begun.ambiguous && begun.nodes.surround(r) {
		c.lastFound = begun.Correlation
		return begun
	}

	// The record lies before or after the other nodes of its launch, or its graph has no others.
	since := r.Start - limits.LaunchPatience
	if begun != nil {
		since = begun.Time
	}
	if c.lostAt != 0 && c.lostAt >= since || j.Timeline.OffWithin(since, r.Start) {
		return nil
	}
	drained := c.lastDrainBefore(r.Start)
	var found *launch
	for l := range j.graphLaunches {
		isOfOtherWork := l.nodes.first != 0 && l.nodes.graph != r.Graph
		isOver := l.Time < since || l.Thread == drained.thread && l.Time < drained.start
		if isOver || isOfOtherWork || l.Time > r.Start {
			continue
		}
		if l.ambiguous || found != nil && found.Scope != l.Scope {
			return nil
		}
		if found == nil || l.Time > found.Time {
			found = l
		}
	}
	return found
}

// lastBegun returns the launch of a record's graph whose nodes began last before the record, or nil.
func (j *live) lastBegun(r *activity.Record) (begun *launch) {
	for l := range j.graphLaunches {
		if l.nodes.graph == r.Graph && l.nodes.first <= r.Start && (begun == nil || l.nodes.first > begun.nodes.first) {
			begun = l
		}
	}
	return begun
}

// graphLaunches yields the recent launches that may be of a graph, in no order.
func (j *live) graphLaunches(yield func(*launch) bool) {
	c := &j.conditional
	for _, correlation := range c.launches[:min(c.count, maxGraphLaunches)] {
		l := j.launches.find(correlation)
		if l != nil && !yield(l) {
			return
		}
	}
}
