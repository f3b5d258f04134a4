package otelgpu

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

type measureFunc func(context.Context, float64, metric.MeasurementOption)

// instruments holds an instrument of the service's meter for each metric.
type instruments map[*semconv.Metric]measureFunc

func newInstruments(meter metric.Meter) (all instruments, err error) {
	all = instruments{}
	for _, m := range semconv.Metrics() {
		measure, cause := newInstrument(meter, m)
		all[m], err = measure, errors.Join(err, cause)
	}
	return all, err
}

func newInstrument(meter metric.Meter, m *semconv.Metric) (measureFunc, error) {
	unit, description := metric.WithUnit(m.Unit), metric.WithDescription(m.Description)
	switch {
	case m.Instrument == semconv.Histogram:
		i, err := meter.Float64Histogram(m.Name, unit, description, metric.WithExplicitBucketBoundaries(m.Buckets...))
		return func(ctx context.Context, v float64, o metric.MeasurementOption) { i.Record(ctx, v, o) }, err
	case m.Instrument == semconv.Gauge:
		i, err := meter.Float64Gauge(m.Name, unit, description)
		return func(ctx context.Context, v float64, o metric.MeasurementOption) { i.Record(ctx, v, o) }, err
	case m.Instrument == semconv.UpDownCounter:
		i, err := meter.Int64UpDownCounter(m.Name, unit, description)
		return func(ctx context.Context, v float64, o metric.MeasurementOption) { i.Add(ctx, int64(v), o) }, err
	case m.Integer:
		i, err := meter.Int64Counter(m.Name, unit, description)
		return func(ctx context.Context, v float64, o metric.MeasurementOption) { i.Add(ctx, int64(v), o) }, err
	default:
		i, err := meter.Float64Counter(m.Name, unit, description)
		return func(ctx context.Context, v float64, o metric.MeasurementOption) { i.Add(ctx, v, o) }, err
	}
}

// Measure implements [bridge.Sink]. The span in the context becomes the exemplar.
func (all instruments) Measure(m bridge.Measurement) {
	ctx := context.Background()
	if m.Span.IsValid() {
		ctx = trace.ContextWithSpanContext(ctx, m.Span)
	}
	all[m.Metric](ctx, m.Value, metric.WithAttributeSet(m.Attributes))
}
