// Package otlp sets up OpenTelemetry for a service that has no providers yet.
//
//	shutdown, err := otlp.Setup(ctx, otlp.WithServiceName("ranker"))
//	defer shutdown(ctx) // runs after gpu.Shutdown, which is deferred later
//
// The standard OTEL_* variables choose the endpoint, the protocol (grpc, the
// default, or http/protobuf), headers, TLS, the sampler and the resource.
package otlp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelgpu/opentelemetry-gpu/internal/exporters"
)

// shutdownLimit bounds a shutdown whose context has ended or has no deadline.
const shutdownLimit = 5 * time.Second

type config struct{ resource []attribute.KeyValue }

// An Option sets up [Setup].
type Option interface{ apply(*config) }

type option func(*config)

func (o option) apply(c *config) { o(c) }

// WithServiceName names the service, unless OTEL_SERVICE_NAME does.
func WithServiceName(name string) Option {
	return option(func(c *config) { c.resource = append(c.resource, attribute.String("service.name", name)) })
}

// Setup installs global tracer and meter providers that export over OTLP, and
// the W3C propagators. It does not wait for the collector. On an error it
// installs nothing, and shutdown does nothing.
//
// shutdown exports what is left and reports whether that worked.
func Setup(ctx context.Context, options ...Option) (shutdown func(context.Context) error, err error) {
	var c config
	for _, o := range options {
		o.apply(&c)
	}
	p := &providers{}
	if err := p.install(ctx, c); err != nil {
		return func(context.Context) error { return nil }, fmt.Errorf("otlp: %w", errors.Join(err, p.shutdown(ctx)))
	}
	return p.shutdown, nil
}

type providers struct {
	tracer *sdktrace.TracerProvider
	meter  *sdkmetric.MeterProvider
	once   sync.Once
}

func (p *providers) install(ctx context.Context, c config) error {
	traces, tracesErr := exporters.Traces.Target()
	metrics, metricsErr := exporters.Metrics.Target()
	propagator, propagatorErr := newPropagator()
	own, resourceErr := resource.New(ctx,
		resource.WithAttributes(c.resource...), resource.WithHost(), resource.WithProcessPID(), resource.WithFromEnv())
	if err := errors.Join(tracesErr, metricsErr, propagatorErr, resourceErr); err != nil {
		return err
	}
	merged, err := resource.Merge(resource.Default(), resource.NewSchemaless(own.Attributes()...))
	if err != nil {
		return err
	}
	if !traces.Off {
		exporter, err := otlptrace.New(ctx, traces.TraceClient())
		if err != nil {
			return err
		}
		var batching []sdktrace.BatchSpanProcessorOption
		if os.Getenv("OTEL_BSP_SCHEDULE_DELAY") == "" {
			// The usual 5 s would make GPU spans late for tail sampling.
			batching = append(batching, sdktrace.WithBatchTimeout(500*time.Millisecond))
		}
		if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" {
			// The usual 2,048 is less than half a second of GPU spans.
			batching = append(batching, sdktrace.WithMaxQueueSize(16384))
		}
		p.tracer = sdktrace.NewTracerProvider(sdktrace.WithResource(merged), sdktrace.WithBatcher(exporter, batching...))
	}
	if !metrics.Off {
		exporter, err := metrics.MetricExporter(ctx, otel.Handle)
		if err != nil {
			return err
		}
		p.meter = sdkmetric.NewMeterProvider(sdkmetric.WithResource(merged), sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
		otel.SetMeterProvider(p.meter)
	}
	if p.tracer != nil {
		otel.SetTracerProvider(p.tracer)
	}
	otel.SetTextMapPropagator(propagator)
	return nil
}

func newPropagator() (propagation.TextMapPropagator, error) {
	names := strings.TrimSpace(os.Getenv("OTEL_PROPAGATORS"))
	if names == "" {
		names = "tracecontext,baggage"
	}
	var list []propagation.TextMapPropagator
	for name := range strings.SplitSeq(names, ",") {
		switch strings.TrimSpace(name) {
		case "tracecontext":
			list = append(list, propagation.TraceContext{})
		case "baggage":
			list = append(list, propagation.Baggage{})
		case "none":
		default:
			return nil, fmt.Errorf("OTEL_PROPAGATORS has %q: use tracecontext, baggage or none, or set up the providers yourself", name)
		}
	}
	return propagation.NewCompositeTextMapPropagator(list...), nil
}

func (p *providers) shutdown(ctx context.Context) (err error) {
	if _, ok := ctx.Deadline(); !ok || ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), shutdownLimit)
		defer cancel()
	}
	p.once.Do(func() {
		var both sync.WaitGroup
		var tracesErr, metricsErr error
		if p.tracer != nil {
			// Shutdown alone returns nil when the export fails.
			both.Go(func() { tracesErr = errors.Join(p.tracer.ForceFlush(ctx), p.tracer.Shutdown(ctx)) })
		}
		if p.meter != nil {
			metricsErr = p.meter.Shutdown(ctx)
		}
		both.Wait()
		err = errors.Join(tracesErr, metricsErr)
	})
	return err
}
