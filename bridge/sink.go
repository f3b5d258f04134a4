package bridge

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Sink receives what a [Bridge] makes, on the goroutine that drives it.
//
// A sink should give a span the ids in [Tree.ID] where that is valid. One that cannot choose its spans' ids, such as
// an OpenTelemetry tracer, is sound only for a bridge whose scopes are all of the kind activity.ScopePlain. The other
// kinds become spans of their own, and the work under them names those ids as its parent.
type Sink interface {
	// Spans takes over a tree, and reports false if it has no room for it.
	Spans(*Tree) bool

	// Measure takes one measurement. The metric of a hardware counter is not among
	// those of [semconv.Metrics].
	Measure(Measurement)
}

// A Measurement is an increment of a counter, a value of a gauge, or one
// observation of a histogram.
type Measurement struct {
	Metric     *semconv.Metric
	Attributes attribute.Set
	Value      float64 // in the metric's unit
	Time       time.Time

	// Span is the parent span behind a histogram's observation or a counter's increment, for exemplars.
	Span trace.SpanContext

	// Unscoped says that Span is one that the bridge makes, in a trace whose trees have [Tree.Unscoped].
	Unscoped bool

	// Ended says that a level is no longer known, as when its process has gone.
	// The series is to be left out until it has a new measurement.
	Ended bool
}

// A Span is a finished span that lacks only its ids.
type Span struct {
	Name       string
	Start, End time.Time
	Attributes []attribute.KeyValue
	Links      []trace.Link
	Events     []Event

	// Error describes why the span has failed, and gives it the status Error. It is empty for any other span.
	Error string
}

// An Event is text that was logged during a span, or a failure.
type Event struct {
	Name       string
	Time       time.Time
	Attributes []attribute.KeyValue
}
