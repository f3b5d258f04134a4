//go:build linux

package wrapped

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// oftenExported is the variable for a test that looks at the metrics of a program which still runs.
const oftenExported = "OTEL_METRIC_EXPORT_INTERVAL=100"

// awaitTotal waits until a metric has been exported, and its series that have some attributes add up to a value.
func (c *collector) awaitTotal(metric *semconv.Metric, want float64, with ...attribute.KeyValue) {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(t *assert.CollectT) {
		assert.NotEmpty(t, c.Points(metric.Name, with...), metric.Name)
		assert.Equal(t, want, c.Total(metric.Name, with...), metric.Name)
	}, waitLimit, pollEvery)
}
