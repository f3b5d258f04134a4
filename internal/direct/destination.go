package direct

import (
	"context"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// A Destination takes OTLP requests. The spans of a [Sink] show only once their message is
// serialised, which must be done before Traces returns.
type Destination interface {
	Traces(context.Context, *tracepb.ResourceSpans) error
	Metrics(context.Context, *metricdata.ResourceMetrics) error
}

// Discard is the destination that takes everything and keeps nothing.
type Discard struct{}

func (Discard) Traces(context.Context, *tracepb.ResourceSpans) error       { return nil }
func (Discard) Metrics(context.Context, *metricdata.ResourceMetrics) error { return nil }
