package exporters

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

// MaxRequest stays well under the 4 MiB past which gRPC loses a request whole.
const MaxRequest = 1 << 20

// Clients send where the OTEL_* variables say. They try each request once, and
// [Judge] tells whether another try is due.
type Clients struct {
	TracesTarget, MetricsTarget Target

	Traces  otlptrace.Client   // nil if off
	Metrics sdkmetric.Exporter // nil if off
}

// Dial does not wait for the collector. warn hears of one that takes no metrics.
func Dial(ctx context.Context, warn func(error)) (c Clients, err error) {
	if c.TracesTarget, err = Traces.Target(); err != nil {
		return Clients{}, err
	}
	if c.MetricsTarget, err = Metrics.Target(); err != nil {
		return Clients{}, err
	}
	if !c.TracesTarget.Off {
		c.Traces = c.TracesTarget.traceClient()
		if err := c.Traces.Start(ctx); err != nil {
			return Clients{}, err
		}
	}
	if !c.MetricsTarget.Off {
		exporter, err := c.MetricsTarget.metricExporter(ctx)
		if err != nil {
			return Clients{}, errors.Join(err, c.Close(ctx))
		}
		c.Metrics = &optionalMetrics{Exporter: exporter, target: c.MetricsTarget, warn: warn}
	}
	return c, nil
}

// String says where spans go.
func (c Clients) String() string {
	if c.Traces == nil {
		return "nowhere: the export of traces is off"
	}
	return c.TracesTarget.String()
}

// Close closes the connections.
func (c Clients) Close(ctx context.Context) (err error) {
	if c.Traces != nil {
		err = c.Traces.Stop(ctx)
	}
	if c.Metrics != nil {
		err = errors.Join(err, c.Metrics.Shutdown(ctx))
	}
	return err
}
