package timeline

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// NewObserver returns an observer for one bridge or one node, which adds its work to the window.
func (w *Window) NewObserver() bridge.Observer { return &feed{window: w, rank: w.ranks.Observer()} }

// A feed turns the events of one bridge or node into the items of one group. Its methods for scopes are in
// scopes.go, those for light mode in runs.go, those for counter samples in samples.go and roles.go, that for
// diagnoses in diagnosis.go, and that for collectives in ranks.go.
type feed struct {
	bridge.NopObserver
	window *Window
	group  *group // nil before the first batch, and after Closed
	rank   *ranks.Observer

	// changedBatches has the request batches with work that their members do not know of yet.
	changedBatches []*request

	// roleSums has the counter samples of the present batch, summed by role.
	roleSums map[roleKey]roleSum

	// The next record is likely to have the row and the request of the last one, so those are cached.
	lastRow     *row
	lastRequest cachedRequest
}

// A cachedRequest remembers the index that a scope's request has in one segment.
type cachedRequest struct {
	scope   uint64
	segment uint64
	index   uint32
}

// change applies a change to the window under its lock. A panic stops the window, and never the traced program.
func (f *feed) change(apply func(w *Window)) {
	w := f.window
	w.mu.Lock()
	defer func() {
		if cause := recover(); cause != nil {
			w.fault = fmt.Sprint("the viewer has stopped taking data: panic: ", cause)
		}
		w.mu.Unlock()
	}()
	if w.fault == "" {
		apply(w)
		w.finishChange()
	}
}

// Batch implements [bridge.Observer].
func (f *feed) Batch(b *activity.Batch, clock bridge.Clock) {
	f.change(func(w *Window) {
		if f.group == nil {
			f.group = w.newGroup(b.Hardware)
		}
		f.rank.Batch(b, clock)
		f.storeRoleSums()
		f.group.advance(b.Time, clock)
		w.addSwitches(f.group, b.Switches)
		w.updateDescription(f.group, b)
		f.updateMembers()
		for i := range b.HostSpans {
			w.addHostSpan(f.group, &b.HostSpans[i])
			w.finishChange()
		}
	})
}

// A recordExtra has the fields of a [bridge.Record] that its item and its lane lack.
type recordExtra struct {
	correlation   uint64
	scope         uint64
	bytes         uint64
	graph         uint64
	node          uint64
	launched      int64 // in Unix time, or zero if the launch is unknown
	correction    int64
	grid          [3]uint32
	block         [3]uint32
	registers     uint32
	sharedMemory  uint32
	thread        uint32
	site          uint32 // an index into the segment's sites
	kind          activity.Kind
	direction     activity.Direction
	inferred      bool
	communication bool
}

// Record implements [bridge.Observer]. It allocates only for a new chunk, name or request.
func (f *feed) Record(r *bridge.Record) {
	f.change(func(w *Window) {
		f.rank.Record(r)
		key := laneKey{kind: streamLane, device: r.Device, number: r.Stream}
		if f.lastRow == nil || f.lastRow.lastSegment != w.head.serial || f.lastRow.lane.laneKey != key {
			f.lastRow = w.row(w.lane(f.group, key), 0)
		}
		it := item{interval: f.group.unixInterval(r.Start, r.End), name: w.internRecordName(r)}
		extra := recordExtra{
			correlation:   r.Correlation,
			scope:         r.Owner.Scope,
			bytes:         r.Bytes,
			graph:         r.Graph,
			node:          r.Node,
			correction:    r.Correction,
			grid:          r.Grid,
			block:         r.Block,
			registers:     r.Registers,
			sharedMemory:  r.SharedMemory,
			thread:        r.Thread,
			site:          w.internSite(&r.Owner, r.Ranges, r.Stack),
			kind:          r.Kind,
			direction:     r.Direction,
			inferred:      r.Owner.Inferred,
			communication: r.Names.Communication,
		}
		if r.Launched != 0 {
			wait := r.Start - r.Launched
			extra.launched = max(it.start-wait, 1)
		}
		launched := cmp.Or(extra.launched, it.start)
		if r.Owner.Scope != 0 {
			it.request = f.requestIndex(&r.Owner, launched)
			f.noteWork(w.head.requests[it.request], it.end)
		}

		c := appendItem(w, f.lastRow, it, &extra)
		// In another tool's trace, a record may seem to start before its launch.
		c.firstLaunch = min(c.firstLaunch, launched, it.start)
		w.head.arrivals.extend(it.interval)
		w.head.records++
	})
}

// requestIndex is [Window.internOwner] behind the feed's cache.
func (f *feed) requestIndex(owner *bridge.Owner, at int64) uint32 {
	w := f.window
	if f.lastRequest.scope != owner.Scope || f.lastRequest.segment != w.head.serial {
		index := w.internOwner(f.group, owner, at)
		f.lastRequest = cachedRequest{scope: owner.Scope, segment: w.head.serial, index: index}
	}
	return f.lastRequest.index
}

// noteWork tells a request of a record that ends at end. The members of a request batch are told later, by
// updateMembers, because there may be thousands.
func (f *feed) noteWork(r *request, end int64) {
	r.noteWork(end, f.window.head.serial, f.window.version)
	if r.isBatch() && !r.membersOutdated {
		r.membersOutdated = true
		f.changedBatches = append(f.changedBatches, r)
	}
}

// updateMembers passes the new work of request batches on to their members.
func (f *feed) updateMembers() {
	for _, batch := range f.changedBatches {
		batch.membersOutdated = false
		for _, m := range batch.members {
			m.noteWork(batch.workEnd.Load(), batch.firstWorkSegment.Load(), f.window.version)
		}
	}
	f.changedBatches = nil
}

// A logExtra has the fields of an [activity.Log] that its item lacks.
type logExtra struct {
	text   string
	scope  uint64
	thread uint32
}

// Log implements [bridge.Observer].
func (f *feed) Log(l activity.Log, owner bridge.Owner) {
	f.change(func(w *Window) {
		it := item{interval: instant(f.group.unixTime(l.Time))}
		it.request = w.internOwner(f.group, &owner, it.start)
		extra := logExtra{text: strings.Clone(l.Text), scope: l.Scope, thread: l.Thread}
		w.chargeHead(textBytes(l.Text))
		logs := w.lane(f.group, laneKey{kind: logLane})
		appendItem(w, w.row(logs, 0), it, &extra)
	})
}

// These name the losses that take no work from the page.
const (
	lossOfRequest = "records with no request"
	lossOfExport  = "spans not exported"
)

// lossNames has the metrics that count losses, with the words that the page shows for each.
var lossNames = map[*semconv.Metric]string{
	semconv.MetricRecordsDropped:        "records dropped",
	semconv.MetricRecordsUnattributed:   lossOfRequest,
	semconv.MetricScopesSkipped:         "scopes skipped",
	semconv.MetricSpansDropped:          lossOfExport,
	semconv.MetricCounterSamplesDropped: "counter samples dropped",
	semconv.MetricCaptureInterruptions:  "interruptions of capture",
}

// Measure implements [bridge.Observer].
func (f *feed) Measure(m bridge.Measurement) {
	what, isLoss := lossNames[m.Metric]
	if !isLoss || m.Value <= 0 {
		return
	}
	reason, _ := m.Attributes.Value(semconv.Reason)
	f.change(func(w *Window) {
		w.countLoss(what, reason.AsString(), int64(m.Value))
		if m.Metric == semconv.MetricRecordsDropped {
			w.dropped += int64(m.Value)
		}
		w.bypassed = w.bypassed || reason.AsString() == semconv.ReasonBypassed
	})
}

// Closed implements [bridge.Observer].
func (f *feed) Closed() {
	f.change(func(w *Window) {
		if f.group == nil {
			return
		}
		f.rank.Closed()
		f.storeRoleSums()
		f.updateMembers()
		f.group.ended = true
		f.group.clock = bridge.Clock{} // The group may outlast the bridge, and must not keep its memory alive.
		f.group = nil
		f.lastRow = nil
		f.lastRequest = cachedRequest{}
		w.dropEndedGroups()
	})
}
