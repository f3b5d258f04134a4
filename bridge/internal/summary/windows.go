package summary

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

const (
	// lingerEnded is how long a summary stays open without a record, once all scopes of its parent have ended.
	lingerEnded = int64(400 * time.Millisecond)

	// lingerOpen is how long a share stays open without a record, and a summary whose parent has an open scope.
	lingerOpen = int64(time.Second)

	// counterLag is how much later than a record its counters, and the records that overlap it, may come.
	counterLag = int64(300 * time.Millisecond)

	// maxOpenSummaries bounds the open summaries. Past it, or past Config.MaxOpenWeight, the older half close early.
	maxOpenSummaries = 1 << 14

	// maxSpareTimes bounds the lists of times that are kept for later summaries, and maxSpareSize the bytes of each.
	maxSpareTimes = 64
	maxSpareSize  = 16 << 10

	// childWeight is the memory of a child, as a multiple of what any record takes.
	childWeight = 8
)

// Totals are the sums over the records of a summary. In a light summary the counts are of launches, except for
// Corrected, and the durations are held time.
type Totals struct {
	Count         int64
	Duration      int64
	Corrected     int64 // the number of records that were moved
	Communication int64 // the duration of the communication kernels
	ByKind        [limits.Kinds]KindTotals

	// Only a light summary has these.
	Untimed   int64 // the number of launches in runs that have no time
	GraphHeld int64 // the summed held time of the graph launches

	// Operations are in the order of their first records.
	Operations []OperationTime
}

// KindTotals are the sums over the records of one kind.
type KindTotals struct {
	Count, Bytes int64
}

// An OperationTime is the part of a summary's device time that one operation caused.
type OperationTime struct {
	Operation *meter.Operation
	Duration  int64
}

func (t *Totals) add(item *work.Item) {
	t.Count++
	t.Duration += item.Duration()
	t.ByKind[item.Kind].Count++
	t.ByKind[item.Kind].Bytes += int64(item.Bytes)
	if item.Correction != 0 {
		t.Corrected++
	}
	if item.Names.Communication {
		t.Communication += item.Duration()
	}
}

func (t *Totals) addOperationTime(o *meter.Operation, duration int64) {
	for i := range t.Operations {
		if t.Operations[i].Operation == o {
			t.Operations[i].Duration += duration
			return
		}
	}
	t.Operations = append(t.Operations, OperationTime{o, duration})
}

// kindCount returns how many kinds of work there are.
func (t *Totals) kindCount() (n int) {
	for _, kind := range t.ByKind {
		if kind.Count > 0 {
			n++
		}
	}
	return n
}

// A summaryKey tells apart the summaries that one parent has open.
type summaryKey struct {
	device   *work.Device
	inferred bool
	level    activity.Level

	// levelSince keeps the work before a profile window apart from that after it. One summary of both would count
	// the window as idle time.
	levelSince int64
}

// An openSummary collects the records, or the runs, of one parent, device and window.
type openSummary struct {
	summaryKey
	parent     *parent
	firstScope *Scope // of its first record; nil if that has none
	lastScope  *Scope
	opened     int64
	lastRecord int64
	workEnd    int64
	weight     int
	reservedIn *traceBudget // the trace that has kept a place for it, or nil

	totals   Totals
	times    interval.Packed // of each record; the number is the time of its launch, or else of its start
	children children
	layers   layerTimes
	failure  *work.Failure // of its request, or nil
}

// windows holds the summaries until they are due.
type windows struct {
	*shared
	open    []*openSummary // oldest first
	waiting []*openSummary // closed to further records, and waiting for counters or for the driver's readings
	weight  int            // of both lists

	rolledUp *meter.Series

	// These fields are reused from one summary to the next.
	finished   Summary
	timer      timer
	spareTimes []interval.Packed
}

// add puts a record into the summary that it belongs to. Its scope may be nil.
func (w *windows) add(item *work.Item, d *work.Device, p *parent, scope *Scope) {
	launched := cmp.Or(item.Launched, item.Start)
	s := w.findOrOpen(p, d, scope, activity.LevelFull, launched)
	s.totals.add(item)
	if p.traced {
		s.layers.add(item)
	}
	newChildren := 0
	if w.keepsChildren(p) {
		newChildren = s.children.add(item, w.maxActivities())
	}
	w.noteWork(s, item.Interval(), launched, scope, newChildren)
}

func (w *windows) keepsChildren(p *parent) bool { return p.traced && !w.config.NoChildren }

// noteWork notes the times of a record or a run that a summary has taken, whose scope may be nil. It closes
// summaries if they hold too much.
func (w *windows) noteWork(s *openSummary, ran interval.Interval, launched int64, scope *Scope, newChildren int) {
	s.lastRecord = w.timeline.Now
	s.workEnd = max(s.workEnd, ran.End)
	if scope != nil {
		s.lastScope = scope
		s.totals.addOperationTime(scope.Labels.Operation, ran.Length())
	}
	s.times.Add(ran, launched)

	weight := 1 + childWeight*newChildren
	s.weight += weight
	w.weight += weight
	if w.weight > w.config.MaxOpenWeight || len(w.open) > maxOpenSummaries {
		w.closeOldest((len(w.open) + 1) / 2)
	}
}

// maxActivities returns how many records a summary keeps as they are.
func (w *windows) maxActivities() int {
	if w.config.KeepAll {
		return math.MaxInt
	}
	return w.config.SpansPerSummary - 1
}

func (w *windows) findOrOpen(
	p *parent, d *work.Device, scope *Scope, level activity.Level, launched int64,
) *openSummary {
	key := summaryKey{
		device:     d,
		inferred:   scope != nil && scope.Inferred,
		level:      level,
		levelSince: w.timeline.Levels.Since(launched),
	}
	for _, s := range p.summaries {
		if s.summaryKey == key {
			return s
		}
	}
	s := &openSummary{
		summaryKey: key,
		parent:     p,
		firstScope: scope,
		opened:     w.timeline.Now,
		reservedIn: w.budget.takeReservation(p),
	}
	if len(w.spareTimes) > 0 {
		s.times = w.spareTimes[len(w.spareTimes)-1]
		w.spareTimes = slices.Delete(w.spareTimes, len(w.spareTimes)-1, len(w.spareTimes))
	}
	p.summaries = append(p.summaries, s)
	p.hasChildren = true
	w.open = append(w.open, s)
	return s
}

// closeDue closes the summaries that have had no record for a while, and those whose window has ended.
// The wait for counters comes out of the window, so that spans are no later for it.
func (w *windows) closeDue(awaitCounters bool) {
	var delay int64
	if awaitCounters {
		delay = counterLag
	}
	now := w.timeline.Now
	window := max(w.config.Window-delay, w.config.Window/2)
	w.open = slices.DeleteFunc(w.open, func(s *openSummary) bool {
		linger := lingerEnded
		if s.parent.openScopes > 0 {
			linger = lingerOpen
		}
		isDue := now-s.lastRecord >= linger || now-s.opened >= window
		isDue = isDue && now >= s.parent.heldUntil
		if isDue {
			w.close(s)
		}
		return isDue
	})
	w.emitWaiting(func(s *openSummary) bool {
		return now-s.lastRecord < delay || w.timeline.AwaitsAssessment(min(s.workEnd, s.lastRecord))
	})
}

// closeOldest emits the n oldest open summaries, and those that wait for counters.
func (w *windows) closeOldest(n int) {
	for _, s := range w.open[:n] {
		w.close(s)
	}
	w.open = slices.Delete(w.open, 0, n)
	w.emitWaiting(func(*openSummary) bool { return false })
}

// close lets a summary take no more records. The caller removes it from the open ones.
func (w *windows) close(s *openSummary) {
	s.parent.summaries = slices.DeleteFunc(s.parent.summaries, func(other *openSummary) bool { return other == s })
	w.waiting = append(w.waiting, s)
}

// emitWaiting emits the closed summaries that need not wait any longer.
func (w *windows) emitWaiting(mustWait func(*openSummary) bool) {
	var ready []*openSummary
	w.waiting = slices.DeleteFunc(w.waiting, func(s *openSummary) bool {
		if mustWait(s) {
			return false
		}
		w.weight -= s.weight
		ready = append(ready, s)
		return true
	})
	w.emit(ready)
}
