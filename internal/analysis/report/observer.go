package report

import (
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/calltree"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// Observer returns an observer that adds a bridge's records and measurements to the report.
func (r *Report) Observer() bridge.Observer {
	return &observer{report: r, explainer: r.run.Observer(), rank: r.ranks.Observer()}
}

type observer struct {
	bridge.NopObserver
	report    *Report
	explainer *explain.Observer
	rank      *ranks.Observer
	threads   threadNames

	now   int64                // the time of the latest batch
	level activity.LevelChange // the last one; zero unless the process is in light mode

	hasNVIDIA bool // the process has a device that CUPTI traces
	bypassed  bool // the process was meant to be in light mode, even if it has no level
}

// Batch implements [bridge.Observer].
func (o *observer) Batch(b *activity.Batch, clock bridge.Clock) {
	o.explainer.Batch(b, clock)
	o.rank.Batch(b, clock)
	o.now = max(o.now, b.Time)
	o.threads.add(b.Threads)
	for _, device := range b.Devices {
		o.hasNVIDIA = o.hasNVIDIA || device.Vendor == cuptiVendor
	}
	for _, interruption := range b.Interruptions {
		o.bypassed = o.bypassed || interruption.Reason == semconv.ReasonBypassed
	}
}

// LevelChanged implements [bridge.LightObserver].
func (o *observer) LevelChanged(change activity.LevelChange) {
	o.rank.LevelChanged(change)
	r := o.report
	r.light.used = true
	r.windows.longestPause = max(r.windows.longestPause, change.Pause)
	o.endWindow(change.Time)
	o.level = change
}

// Closed implements [bridge.Observer].
func (o *observer) Closed() {
	o.explainer.Closed()
	o.rank.Closed()
	o.endWindow(o.now)
}

// Diagnosed implements [bridge.DiagnosisObserver].
func (o *observer) Diagnosed(d *bridge.Diagnosis) {
	o.explainer.Diagnosed(d)
	o.rank.Diagnosed(d)
}

// Collective implements [bridge.CollectiveObserver].
func (o *observer) Collective(c *bridge.Collective) { o.rank.Collective(c) }

// endWindow counts the length of the profile window that is open, if one is.
func (o *observer) endWindow(at int64) {
	if o.level.Level == activity.LevelFull {
		o.report.windows.nanoseconds += max(at-o.level.Time, 0)
	}
}

// Run implements [bridge.LightObserver].
func (o *observer) Run(run *bridge.Run) {
	o.explainer.Run(run)
	o.rank.Run(run)
	o.report.light.addRun(run)
	o.countByThread(&run.Owner, run.Thread, run.End-run.Start)
}

// Record implements [bridge.Observer].
func (o *observer) Record(record *bridge.Record) {
	o.explainer.Record(record)
	o.rank.Record(record)
	r := o.report
	w := work{count: 1, nanoseconds: record.End - record.Start}
	r.total.add(w)
	o.countByThread(&record.Owner, record.Thread, w.nanoseconds)
	if record.Kind == activity.Graph {
		r.graphs.add(w)
	}
	if o.level.Level.Valid() {
		r.windows.records++
	}
	r.operations.add(operationLabel(&record.Owner), record.Names.Short, w)
}

func operationLabel(owner *bridge.Owner) string {
	return clip.Text(calltree.OperationOf(owner), maxLabel)
}

// RenameOperation implements [bridge.Observer].
func (o *observer) RenameOperation(name, pattern string) {
	o.explainer.RenameOperation(name, pattern)
	o.rank.RenameOperation(name, pattern)
	o.report.operations.rename(name, pattern)
	o.report.light.operations.rename(name, pattern)
}

// Measure implements [bridge.Observer].
func (o *observer) Measure(m bridge.Measurement) {
	o.explainer.Measure(m)
	r := o.report
	switch m.Metric {
	case semconv.MetricCostTime:
		r.costOf(m).seconds += m.Value
		r.phases.measure(m, phaseCost{seconds: m.Value})
	case semconv.MetricCostInflatedTime:
		r.inflatedSeconds += m.Value
	case semconv.MetricCostEnergy:
		r.costOf(m).joules += m.Value
		r.phases.measure(m, phaseCost{joules: m.Value})
	case semconv.MetricTokenCount:
		r.phases.measure(m, phaseCost{tokens: m.Value})
	case semconv.MetricOperationBoundTime:
		r.costOf(m).boundSeconds.add(textAttribute(m, semconv.Bound), m.Value)
	case semconv.MetricBusyTime:
		r.busySeconds += m.Value
	case semconv.MetricHeldTime:
		r.light.heldSeconds += m.Value
	case semconv.MetricLaunchesUntimed:
		r.light.untimed += m.Value
	case semconv.MetricProfileWindows:
		r.windows.opened += m.Value
	case semconv.MetricProfileRefusals:
		r.windows.refused += m.Value
	case semconv.MetricRecordsCorrected:
		r.corrected += m.Value
	case semconv.MetricCorrectionTime:
		r.correctionSeconds += m.Value
	case semconv.MetricRecordsDropped:
		r.dropped.add(textAttribute(m, semconv.Reason), m.Value)
	case semconv.MetricRecordsUnattributed:
		r.unattributed.add(textAttribute(m, semconv.Reason), m.Value)
	case semconv.MetricScopesSkipped:
		r.skipped.add(textAttribute(m, semconv.Reason), m.Value)
	case semconv.MetricScopesFolded:
		r.folded.add(textAttribute(m, semconv.Reason), m.Value)
	case semconv.MetricCaptureInterruptions:
		r.interruptions.add(textAttribute(m, semconv.Reason), m.Value)
	case semconv.MetricCaptureTime:
		o.addCaptureTime(m)
	case semconv.MetricOverheadEstimate:
		r.overhead.addedSeconds += m.Value
	case semconv.MetricOverheadWorkTime:
		r.overhead.workSeconds += m.Value
	default:
		name, isKernelCounter := strings.CutPrefix(m.Metric.Name, semconv.KernelCounterPrefix)
		if isKernelCounter && m.Metric.Instrument == semconv.Counter {
			r.counters.add(name, m.Value)
		}
	}
}

func (o *observer) addCaptureTime(m bridge.Measurement) {
	r := o.report
	if textAttribute(m, semconv.CaptureState) == "on" {
		r.captureOnSeconds += m.Value
		return
	}
	r.captureOffSeconds += m.Value
	if o.hasNVIDIA && !o.level.Level.Valid() && !o.bypassed {
		r.overhead.offSeconds += m.Value
	}
}

// textAttribute returns an attribute of a measurement, or "" if the measurement lacks it.
func textAttribute(m bridge.Measurement, key attribute.Key) string {
	value, _ := m.Attributes.Value(key)
	return value.AsString()
}

// costOf returns the cost that a measurement adds to.
func (r *Report) costOf(m bridge.Measurement) *cost {
	if textAttribute(m, semconv.CaptureLevel) == activity.LevelLight.String() {
		return r.light.costs.cost(costLabel(m))
	}
	return r.costs.cost(costLabel(m))
}

// costLabel returns the operation that a measurement of cost is about.
func costLabel(m bridge.Measurement) string {
	switch {
	case m.Attributes.HasValue(semconv.Operation):
		return textAttribute(m, semconv.Operation)
	case textAttribute(m, semconv.CostRemainder) == semconv.RemainderStopped:
		return stoppedLabel
	case m.Attributes.HasValue(semconv.CostRemainder):
		return unscopedLabel
	default:
		return othersLabel
	}
}
