package bridge

import (
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/attrs"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// trialLength is how long the measurements of a new operation wait for its name to prove a one-off name or not.
	trialLength = int64(15 * time.Second)

	// maxHeldMeasurements is how many measurements may wait. Past it, all trials end early.
	maxHeldMeasurements = 1 << 16
)

// A measurer makes the measurements of one process. It holds back those of an operation whose name is on trial.
type measurer struct {
	out      *output
	timeline *work.Timeline
	meter    *meter.Meter
	namer    *naming.Namer
	held     []Measurement
	losses   losses

	// These count the time for which capture was on and off, as far as it has been measured.
	onTime, offTime         *meter.Series
	measuredOn, measuredOff int64
}

func newMeasurer(out *output, timeline *work.Timeline, m *meter.Meter, namer *naming.Namer) *measurer {
	return &measurer{
		out:      out,
		timeline: timeline,
		meter:    m,
		namer:    namer,
		onTime:   meter.NewSeries(semconv.MetricCaptureTime, semconv.CaptureState.String("on")),
		offTime:  meter.NewSeries(semconv.MetricCaptureTime, semconv.CaptureState.String("off")),
	}
}

// measureCounters emits what the meter's counters have gained, and the share of the time that was captured.
func (m *measurer) measureCounters() {
	now := m.timeline.Now
	on := m.timeline.OnTime
	off := m.timeline.OffTime
	m.meter.Add(m.onTime, on-m.measuredOn)
	m.meter.Add(m.offTime, off-m.measuredOff)
	m.measuredOn = on
	m.measuredOff = off
	if on+off > 0 {
		coverage := meter.Point{
			Metric:     semconv.MetricCaptureCoverage,
			Attributes: *attribute.EmptySet(),
			Value:      float64(on) / float64(on+off),
		}
		m.out.measure(m.out.measurementOf(coverage, now))
	}
	m.measureLosses()
	m.meter.Collect(func(p meter.Point) { m.send(m.out.measurementOf(p, now)) })
}

// measureSummary adds a summary to the histograms of its operations. The first operation gets the queue wait.
func (m *measurer) measureSummary(s *summary.Summary, reading *diagnose.Reading) {
	if s.Untimed == s.Count {
		return // Its time is unknown, and not zero.
	}
	timeMetric := semconv.MetricOperationTime
	if s.Level == activity.LevelLight {
		timeMetric = semconv.MetricOperationHeldTime
	}
	observation := Measurement{
		Time:     m.out.wallTime(m.timeline.Now),
		Span:     attrs.SpanToOTel(s.Parent),
		Unscoped: s.Unscoped,
	}
	for i, part := range s.Operations {
		observation.Attributes = *part.Operation.Attributes()
		observation.Metric = timeMetric
		observation.Value = interval.Seconds(part.Duration)
		m.send(observation)
		if i == 0 {
			observation.Metric = semconv.MetricOperationQueueWait
			observation.Value = interval.Seconds(s.QueueWait)
			m.send(observation)
		}
		if reading.Verdict != "" {
			m.meter.Add(part.Operation.BoundTime(reading.Verdict), part.Duration)
		}
	}
}

// send emits a measurement that may have an operation, or holds it while the operation's name is on trial.
func (m *measurer) send(measurement Measurement) {
	operation, hasOperation := measurement.Attributes.Value(semconv.Operation)
	if !hasOperation {
		m.out.measure(measurement)
		return
	}
	label, settled := m.namer.Label(operation.AsString())
	if !settled {
		m.held = append(m.held, measurement)
		return
	}
	if label != operation.AsString() {
		// Of two values for one key, a set keeps the last.
		relabelled := append(measurement.Attributes.ToSlice(), semconv.Operation.String(label))
		measurement.Attributes = attribute.NewSet(relabelled...)
	}
	m.out.measure(measurement)
}

// endTrials settles the names that were first used no later than a time, and emits the measurements that need
// wait no longer.
func (m *measurer) endTrials(latest int64) {
	if len(m.held) > maxHeldMeasurements {
		latest = m.timeline.Now
	}
	m.namer.EndTrials(latest, m.out.renameOperation)
	held := m.held
	m.held = nil
	now := m.out.wallTime(m.timeline.Now)
	for _, measurement := range held {
		measurement.Time = now
		m.send(measurement)
	}
}
