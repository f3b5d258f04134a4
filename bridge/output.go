package bridge

import (
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
)

// An output is where the results of a bridge or a node go.
type output struct {
	sink      Sink // may be nil
	observers []Observer
	clock     Clock // by which results get their Unix times
}

// beginBatch takes the calibrations of a batch, and shows the batch to the observers.
func (o *output) beginBatch(batch *activity.Batch) {
	o.clock = o.clock.with(batch.Clocks)
	for _, observer := range o.observers {
		observer.Batch(batch, o.clock)
	}
}

// wallTime converts a time of the batches.
func (o *output) wallTime(at int64) time.Time { return time.Unix(0, at+o.clock.Offset(at)) }

// measurementOf gives a point a time.
func (o *output) measurementOf(p meter.Point, at int64) Measurement {
	return Measurement{
		Metric:     p.Metric,
		Attributes: p.Attributes,
		Value:      p.Value,
		Time:       o.wallTime(at),
		Ended:      p.Ended,
	}
}

// spans hands a tree to the sink, and reports false if the sink had no room for it.
func (o *output) spans(tree *Tree) bool {
	return o.sink == nil || o.sink.Spans(tree)
}

// measure hands a measurement to the observers and the sink.
func (o *output) measure(m Measurement) {
	for _, observer := range o.observers {
		observer.Measure(m)
	}
	if o.sink != nil {
		o.sink.Measure(m)
	}
}

func (o *output) sample(s Sample) {
	for _, observer := range o.observers {
		observer.Sample(s)
	}
}

func (o *output) diagnosed(d *Diagnosis) {
	for _, observer := range o.observers {
		interested, isInterested := observer.(DiagnosisObserver)
		if isInterested {
			interested.Diagnosed(d)
		}
	}
}

func (o *output) renameOperation(name, pattern string) {
	for _, observer := range o.observers {
		observer.RenameOperation(name, pattern)
	}
}

func (o *output) close() {
	for _, observer := range o.observers {
		observer.Closed()
	}
}
