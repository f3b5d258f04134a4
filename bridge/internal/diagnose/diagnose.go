// Package diagnose says why a request was slow, and what limited a piece of work.
//
// Package account measures a [Stretch] of a request's time, and [Examiner.Examine] applies the rules to it. Each rule
// has a file of its own, and a line in rules.go. A [Sum] adds stretches up and decides which findings matter. The
// bridge's observers get the result as a [Diagnosis], and may add those up in a [Digest].
//
// The [Examiner] also takes a [Reading] of the hardware counters for a summary or a kernel (verdict.go).
package diagnose

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/cost"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// overlapShare is the share of some work's time for which other work must run beside it to count as overlapping.
const overlapShare = 0.05

// A Reading is what the hardware counters say about some work. The zero value says nothing.
type Reading struct {
	// Verdict is a value of gpu.bound, or empty.
	Verdict string

	counters   cost.Tallies // the sampled ones
	overlapped bool         // The counters may hold other work too.
}

// AppendAttributes appends the span attributes of the reading. It appends none if no counters were sampled.
func (r *Reading) AppendAttributes(list []attribute.KeyValue) []attribute.KeyValue {
	if len(r.counters) == 0 {
		return list
	}
	list = append(list, semconv.CounterSamples.Int(r.counters.Samples()))
	if r.overlapped {
		list = append(list, semconv.CountersOverlapped.Bool(true))
	}
	if r.Verdict != "" {
		list = append(list, semconv.Bound.String(r.Verdict))
	}
	list = r.counters.AppendShares(list)
	return r.counters.AppendValues(list)
}

// An Examiner examines the work of one process. It is not safe for concurrent use.
type Examiner struct {
	process *cost.Process
	kernels *cost.KernelCounters

	// These fields are working memory.
	records  []interval.Interval
	found    Finding
	examined Sum
}

// NewExaminer returns an examiner that reads the sampled counters through process, and the exact ones in kernels.
func NewExaminer(process *cost.Process, kernels *cost.KernelCounters) *Examiner {
	return &Examiner{process: process, kernels: kernels}
}

// HasCounters reports whether hardware counters of either sort have come for the process's work.
func (e *Examiner) HasCounters() bool { return e.process.Sampled() || e.kernels.Used() }

// Summary examines the work of a summary as a whole. The rules need to know when kernels ran, so a light summary
// gets no reading.
func (e *Examiner) Summary(s *summary.Summary) Reading {
	if !e.HasCounters() || s.Level == activity.LevelLight {
		return Reading{}
	}
	e.records = s.AppendIntervals(e.records[:0])
	return e.examine(s.Device, e.records)
}

// ActivityAttributes returns what counters add to the span of one record: its exact counters if it was profiled,
// and otherwise a reading from the sampled ones.
func (e *Examiner) ActivityAttributes(d *work.Device, item *work.Item) []attribute.KeyValue {
	if item.Kind != activity.Kernel {
		return nil
	}
	exact := e.kernels.Of(&item.Record)
	if exact != nil {
		return exact.AppendValues([]attribute.KeyValue{semconv.Profiled.Bool(true)})
	}
	if item.Duration() < cost.ShortestSampledWork {
		return nil
	}
	reading := e.examine(d, []interval.Interval{item.Interval()})
	return reading.AppendAttributes(nil)
}

func (e *Examiner) examine(d *work.Device, records []interval.Interval) Reading {
	survey := e.process.Survey(d, records)
	if len(survey.Counters) == 0 {
		return Reading{}
	}
	overlapped := isOverlapped(&survey)
	reading := Reading{counters: survey.Counters, overlapped: overlapped || survey.Neighbours}
	// A verdict that rests on another request's kernels would mislead.
	if !overlapped {
		reading.Verdict = verdict(&survey)
	}
	return reading
}

// isOverlapped reports whether other work ran for a notable part of the surveyed time.
func isOverlapped(s *cost.Survey) bool { return float64(s.Others) > overlapShare*float64(s.Compared) }
