// Package report sums a run into a table of operations and their top kernels.
package report

import (
	"cmp"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	maxOperations = 256
	maxRows       = 1 << 15 // over all operations
	maxName       = 256

	unscoped = "(outside any scope)"
	others   = "(others)"
)

type row struct {
	name            string
	count, duration int64
}

func (r *row) add(count, duration int64) {
	r.count += count
	r.duration += duration
}

type operation struct {
	row
	activities map[string]*row
}

// A Report counts every record, sampled or not. The zero value is empty.
type Report struct {
	total, graphs row
	operations    map[string]*operation
	rows          int

	busy, on, off                  float64 // seconds
	corrected, correctionTime      float64
	dropped, skipped, unattributed map[string]float64 // by reason
}

// Add counts a record. It is a [bridge.Config.Tap].
func (r *Report) Add(record *activity.Record, name string, scope *activity.Scope) {
	duration := record.End - record.Start
	r.total.add(1, duration)
	if record.Kind == activity.Graph {
		r.graphs.add(1, duration)
	}
	label := unscoped
	if scope != nil {
		label = clip.Text(cmp.Or(scope.Operation, semconv.UnnamedOperation), maxName)
	}
	if r.operations[label] == nil && len(r.operations) >= maxOperations {
		label = others
	}
	o := r.operations[label]
	if o == nil {
		if r.operations == nil {
			r.operations = map[string]*operation{}
		}
		o = &operation{row{name: label}, map[string]*row{}}
		r.operations[label] = o
	}
	o.add(1, duration)
	// Past the limit, a new name shows only in its operation's remainder.
	if o.activities[name] == nil && r.rows < maxRows {
		o.activities[name] = &row{name: name}
		r.rows++
	}
	if a := o.activities[name]; a != nil {
		a.add(1, duration)
	}
}

// Watch returns a sink that passes everything to next and notes the
// measurements that the report shows.
func (r *Report) Watch(next bridge.Sink) bridge.Sink { return watcher{next, r} }

type watcher struct {
	bridge.Sink
	report *Report
}

func (w watcher) Measure(m bridge.Measurement) {
	byReason := func(counts *map[string]float64) {
		if *counts == nil {
			*counts = map[string]float64{}
		}
		reason, _ := m.Attributes.Value(semconv.Reason)
		(*counts)[reason.AsString()] += m.Value
	}
	switch r := w.report; m.Metric {
	case semconv.MetricBusyTime:
		r.busy += m.Value
	case semconv.MetricRecordsCorrected:
		r.corrected += m.Value
	case semconv.MetricCorrectionTime:
		r.correctionTime += m.Value
	case semconv.MetricRecordsDropped:
		byReason(&r.dropped)
	case semconv.MetricRecordsUnattributed:
		byReason(&r.unattributed)
	case semconv.MetricScopesSkipped:
		byReason(&r.skipped)
	case semconv.MetricCaptureTime:
		if state, _ := m.Attributes.Value(semconv.CaptureState); state.AsString() == "on" {
			r.on += m.Value
		} else {
			r.off += m.Value
		}
	}
	w.Sink.Measure(m)
}
