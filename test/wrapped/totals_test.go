//go:build linux

package wrapped

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// oftenExported is the variable for a test that looks at the metrics of a program which still runs.
const oftenExported = "OTEL_METRIC_EXPORT_INTERVAL=100"

// awaitTotal waits until a metric has been exported, and its series add up to a value.
func (c *collector) awaitTotal(metric *semconv.Metric, want float64) {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		assert.NotEmpty(t, c.Points(metric.Name), metric.Name)
		assert.Equal(t, want, c.Total(metric.Name), metric.Name)
	}, waitLimit, pollEvery)
}
