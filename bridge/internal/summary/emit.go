package summary

import (
	"cmp"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Summary is the finished work of one parent span, device and window.
type Summary struct {
	*Totals
	Timing
	Place
	Device   *work.Device
	Inferred bool

	// Level is light for a summary of runs. Its Busy is then held time, its Activities are graph launches, and its
	// other Rollups have no duration.
	Level activity.Level

	// Degraded says that a budget gave it fewer spans than it wanted.
	Degraded bool

	// Traced says that the summary gets a span. Otherwise it serves only the metrics, and has no children.
	Traced bool

	// Labels are those of its first record. They are nil for a summary of unscoped work.
	Labels *naming.Labels

	// Failure is that of its request, if this summary is to carry it.
	Failure *work.Failure

	// Request is the [Scope.Request] of its last record. It is nil for a summary of unscoped work.
	Request any

	// Partial says that capture was off during one of its scopes.
	Partial bool

	// Activities are the records that get spans of their own, by start. Rollups sum the rest, largest first.
	// Both are empty if the summary gets no children.
	Activities []work.Item
	Rollups    []Rollup

	// TopNames and TopLayers are what took most of the device time, largest first. Either may be empty.
	TopNames  []NamedTime
	TopLayers []NamedTime

	times *interval.Packed
}

// AppendIntervals appends the interval of each record, in the order in which the records came.
func (s *Summary) AppendIntervals(list []interval.Interval) []interval.Interval {
	for ran := range s.times.All() {
		list = append(list, ran)
	}
	return list
}

// A Timing splits the time from a summary's first launch to its last end.
type Timing struct {
	interval.Interval
	Busy      int64 // Some of its work ran.
	QueueWait int64 // Some had been launched, and none ran.
	IdleGaps  int   // the number of times that none was outstanding
}

// Idle returns the time in which none of the work was outstanding.
func (t Timing) Idle() int64 { return t.Length() - t.Busy - t.QueueWait }

// A timer finds the timing of summaries, and keeps its working memory from one to the next.
type timer struct {
	running     []interval.Interval // from the start of a record to its end
	outstanding []interval.Interval // from the launch of a record to its end
	merger      interval.Merger
}

func (t *timer) timingOf(s *openSummary) Timing {
	running := t.running[:0]
	outstanding := t.outstanding[:0]
	for ran, launched := range s.times.All() {
		running = append(running, ran)
		// Most work is launched while earlier work is outstanding. Merging it here leaves little to sort.
		last := len(outstanding) - 1
		if last >= 0 && outstanding[last].Start <= launched && launched <= outstanding[last].End {
			outstanding[last].End = max(outstanding[last].End, ran.End)
		} else {
			outstanding = append(outstanding, interval.New(launched, ran.End))
		}
	}
	t.running = running
	t.outstanding = outstanding

	_, busy := t.merger.Merge(running)
	merged, outstandingTime := t.merger.Merge(outstanding)
	return Timing{
		Interval:  interval.New(merged[0].Start, merged[len(merged)-1].End),
		Busy:      busy,
		QueueWait: outstandingTime - busy,
		IdleGaps:  len(merged) - 1,
	}
}

// emit hands closed summaries to the output. With a limited rate the smallest go first, so that what they leave of
// their share of it passes to the rest.
func (w *windows) emit(closed []*openSummary) {
	tracedLeft := 0
	for _, s := range closed {
		if s.parent.traced {
			tracedLeft++
		}
	}
	if w.config.SpansPerSecond > 0 || w.config.SmallestFirst {
		slices.SortStableFunc(closed, func(a, b *openSummary) int {
			return cmp.Compare(w.budget.wantedSpans(a), w.budget.wantedSpans(b))
		})
	}
	for _, s := range closed {
		w.finished = Summary{
			Totals:   &s.totals,
			Timing:   w.timer.timingOf(s),
			Place:    Place{Parent: s.parent.span, Unscoped: !s.parent.decided},
			Device:   s.device,
			Inferred: s.inferred,
			Level:    s.level,
			Traced:   s.parent.traced,
			Failure:  s.failure,
			times:    &s.times,
		}
		if s.level == activity.LevelLight {
			s.totals.shareOutHeld(w.finished.Busy)
		}
		// Folded ranges with nothing above them are mixed with all other unscoped work, so they give it no labels.
		if s.firstScope != nil && s.parent != &w.unscoped {
			w.finished.Labels = s.firstScope.Labels
			w.finished.Request = s.lastScope.Request
			w.finished.Partial = w.isPartial(s)
		}
		if s.parent.traced {
			tracedLeft--
			w.fit(s, &w.finished, tracedLeft)
		}
		w.out.Summary(&w.finished)
		if len(w.spareTimes) < maxSpareTimes && s.times.Size() <= maxSpareSize {
			w.spareTimes = append(w.spareTimes, s.times.Emptied())
		}
	}
	w.finished = Summary{}
}

// isPartial reports whether capture was off during a scope that has ended, or during the summary's last scope so far.
func (w *windows) isPartial(s *openSummary) bool {
	return s.parent.partial || !s.lastScope.Ended && w.timeline.OffWithin(s.lastScope.Start, w.timeline.Now)
}

// fit gives a summary the trace and the children that the budgets allow. It shares the rate with some others.
func (w *windows) fit(s *openSummary, finished *Summary, others int) {
	g := w.budget.grantSummary(s, others, w.timeline.Now)
	finished.Continuation = g.continuation
	finished.Root = g.continuation.IsValid() || !s.parent.span.Valid()
	if g.sharedTrace.IsValid() {
		finished.ID = activity.SpanContext{TraceID: g.sharedTrace, SpanID: newSpanID(), Sampled: true}
	}
	finished.TopLayers = topOf(s.layers.list)
	if s.level == activity.LevelFull {
		finished.TopNames = s.children.topNames()
	}
	if g.spans > 1 {
		finished.Activities, finished.Rollups = s.children.fit(g.spans-1, s.totals.kindCount())
	}
	w.budget.spend(g, 1+len(finished.Activities)+len(finished.Rollups))

	if s.level == activity.LevelFull {
		w.meter.Add(w.rolledUp, s.totals.Count-int64(len(finished.Activities)))
	}
	finished.Degraded = g.degraded != ""
	if finished.Degraded {
		w.meter.Count(semconv.MetricSummariesDegraded, g.degraded, 1)
	}
}
