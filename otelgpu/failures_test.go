package otelgpu

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func TestARequestWhoseAllocationFailsGetsASpanWithAnError(t *testing.T) {
	const outOfMemory = 2
	r := newRig(t, always)
	request := r.span(t.Context(), "request")
	r.do(request, func(ctx context.Context) {
		now := activity.Now()
		r.source.Feed(
			&cupti.ExternalCorrelation{Stack: cuptiabi.ScopeStack, ID: ScopeID(ctx), Correlation: 1},
			&cupti.API{Name: "cuMemAlloc_v2", Start: now, End: now, Thread: 1, Correlation: 1, Result: outOfMemory},
		)
	})
	require.NoError(t, r.Shutdown(t.Context()))

	spans := r.spans.Ended()
	require.Len(t, spans, 1)
	assert.Equal(t, trace.SpanContextFromContext(request).SpanID(), spans[0].Parent().SpanID())
	assert.Equal(t, codes.Error, spans[0].Status().Code)
	assert.Contains(t, spans[0].Status().Description, "CUDA_ERROR_OUT_OF_MEMORY in cuMemAlloc")
	require.Len(t, spans[0].Events(), 1)
	assert.Equal(t, semconv.FailureEventName, spans[0].Events()[0].Name)
	assert.EqualValues(t, 1, r.count(semconv.MetricFailures, semconv.ErrorType.String(semconv.ErrorOutOfMemory)))
}
