package otlp

import (
	"context"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/opentelemetry-gpu/internal/exporters"
)

// retryingMetrics tries again after a tenth of a second. The SDK's exporters would
// wait 5 s, which is all that a shutdown has.
type retryingMetrics struct {
	sdkmetric.Exporter
	target exporters.Target
}

func (e retryingMetrics) Export(ctx context.Context, metrics *metricdata.ResourceMetrics) error {
	if _, err := exporters.Retry(ctx, func() error { return e.Exporter.Export(ctx, metrics) }, nil); err != nil {
		return e.target.Explain("metrics", err)
	}
	return nil
}
