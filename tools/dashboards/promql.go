package main

import (
	"fmt"
	"strings"

	"github.com/prometheus/otlptranslator"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// Matchers of the dashboards' variables.
const (
	onGPU     = `hw_id=~"$gpu"`
	onHost    = `host_name=~"$host"`
	ofService = `job=~"$service"`
)

// maxSeries bounds a panel's series, since a fleet has thousands of GPUs.
const maxSeries = 20

// name returns what Prometheus calls a metric.
func name(m *semconv.Metric) string {
	types := map[semconv.Instrument]otlptranslator.MetricType{
		semconv.Counter:       otlptranslator.MetricTypeMonotonicCounter,
		semconv.UpDownCounter: otlptranslator.MetricTypeNonMonotonicCounter,
		semconv.Gauge:         otlptranslator.MetricTypeGauge,
		semconv.Histogram:     otlptranslator.MetricTypeHistogram,
	}
	namer := otlptranslator.NewMetricNamer("", otlptranslator.UnderscoreEscapingWithSuffixes)
	translated, err := namer.Build(otlptranslator.Metric{Name: m.Name, Unit: m.Unit, Type: types[m.Instrument]})
	if err != nil {
		panic(err) // Every name in package semconv can be translated.
	}
	return translated
}

// series selects a metric.
func series(m *semconv.Metric, matchers ...string) string { return part(m, "", matchers...) }

// part selects a histogram's _sum, _count or _bucket.
func part(m *semconv.Metric, suffix string, matchers ...string) string {
	if len(matchers) == 0 {
		return name(m) + suffix
	}
	return name(m) + suffix + "{" + strings.Join(matchers, ", ") + "}"
}

func rate(selector string) string { return fmt.Sprintf("rate(%s[$__rate_interval])", selector) }

// level is a gauge's present value. It forgets a sender that has ended sooner
// than the five minutes of a bare selector, in which a stale maximum would win.
func level(selector string) string {
	return fmt.Sprintf("last_over_time(%s[$__rate_interval])", selector)
}

// gain is what a counter gained in a window. A series that is new in the window
// counts whole: increase() would miss its first point, which for errors and
// drops is often all that there is.
func gain(selector, window string) string {
	return fmt.Sprintf("((last_over_time(%[1]s[%[2]s]) unless last_over_time(%[1]s[1h] offset %[2]s) > 0 "+
		"unless resets(%[1]s[%[2]s]) > 0) or increase(%[1]s[%[2]s]))",
		selector, window)
}

// total is what a counter gained in the dashboard's time range.
func total(selector string) string { return gain(selector, "$__range") }

func sum(by, expr string) string { return fmt.Sprintf("sum by (%s) (%s)", by, expr) }

// ofBothLevels joins the series of a metric with those of its counterpart in light mode, so that they can be summed.
// The added label keeps "or" from dropping the series of a process that has both.
func ofBothLevels(full, light string) string {
	return fmt.Sprintf(`(%s or label_replace(%s, "gpu_capture_level", "light", "", ""))`, full, light)
}

// perDevice takes one value for each GPU, however many senders report it.
func perDevice(expr string, labels ...string) string {
	return fmt.Sprintf("max by (%s) (%s)", strings.Join(append([]string{"hw_id"}, labels...), ", "), expr)
}

func top(expr string) string { return fmt.Sprintf("topk(%d, %s)", maxSeries, expr) }

func ranking(expr string) string { return fmt.Sprintf("sort_desc(%s)", top(expr)) }

// ratio leaves out the series in which nothing happened.
func ratio(a, b string) string { return fmt.Sprintf("%s / (%s > 0)", a, b) }

// withOverflow gives a label to the series that sums those past the cap.
func withOverflow(label, expr string) string {
	return fmt.Sprintf(`label_replace(%s, %q, "(other)", "otel_metric_overflow", "true")`, expr, label)
}

// withUnscoped gives a label to the series of the work outside any scope.
func withUnscoped(label, expr string) string {
	return fmt.Sprintf(`label_replace(%s, %q, "(unscoped)", "gpu_cost_remainder", "unscoped")`, expr, label)
}

// orNone draws a zero while a metric of faults has no series and its senders are there.
func orNone(expr, label, senders string) string {
	return fmt.Sprintf(`%s or on () label_replace(0 * count(%s), %q, "none", "", "")`, expr, senders, label)
}
