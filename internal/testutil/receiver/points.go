package receiver

import (
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	metricspb "go.opentelemetry.io/proto/otlp/metrics/v1"
)

// A Point is the latest value of a series: for a histogram, its sum. Deltas are added up.
type Point struct {
	Attributes
	Value          float64
	Time           time.Time
	ExemplarTraces []string
}

// Points returns the series of a metric that have all the given attributes.
func (s *Store) Points(name string, with ...attribute.KeyValue) []Point {
	latest := map[string]Point{}
	for _, r := range s.all() {
		metrics, _ := r.message.(*metricspb.MetricsData)
		for _, resource := range metrics.GetResourceMetrics() {
			addPoints(latest, resource, name)
		}
	}
	var found []Point
	for _, p := range latest {
		if p.hasAll(with) {
			found = append(found, p)
		}
	}
	return found
}

// addPoints updates the latest point of each series of a metric with those that one resource has sent.
func addPoints(latest map[string]Point, resource *metricspb.ResourceMetrics, name string) {
	for _, scope := range resource.ScopeMetrics {
		for _, metric := range scope.Metrics {
			if metric.Name != name {
				continue
			}
			for _, p := range points(metric) {
				series := fmt.Sprint(attributes(resource.Resource.GetAttributes()), p.Attributes)
				if isDelta(metric) {
					p.Value += latest[series].Value
				}
				latest[series] = p
			}
		}
	}
}

func (p Point) hasAll(wanted []attribute.KeyValue) bool {
	for _, kv := range wanted {
		if p.Attributes[kv.Key] != kv.Value.AsInterface() {
			return false
		}
	}
	return true
}

func isDelta(metric *metricspb.Metric) bool {
	const delta = metricspb.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	return metric.GetSum().GetAggregationTemporality() == delta ||
		metric.GetHistogram().GetAggregationTemporality() == delta
}

func points(metric *metricspb.Metric) (out []Point) {
	for _, p := range slices.Concat(metric.GetSum().GetDataPoints(), metric.GetGauge().GetDataPoints()) {
		out = append(out, Point{
			Attributes:     attributes(p.Attributes),
			Value:          p.GetAsDouble() + float64(p.GetAsInt()),
			Time:           time.Unix(0, int64(p.TimeUnixNano)),
			ExemplarTraces: tracesOf(p.Exemplars),
		})
	}
	for _, p := range metric.GetHistogram().GetDataPoints() {
		out = append(out, Point{
			Attributes:     attributes(p.Attributes),
			Value:          p.GetSum(),
			Time:           time.Unix(0, int64(p.TimeUnixNano)),
			ExemplarTraces: tracesOf(p.Exemplars),
		})
	}
	return out
}

func tracesOf(exemplars []*metricspb.Exemplar) (traces []string) {
	for _, e := range exemplars {
		traces = append(traces, hex.EncodeToString(e.TraceId))
	}
	return traces
}

// Total sums [Store.Points].
func (s *Store) Total(name string, with ...attribute.KeyValue) (sum float64) {
	for _, p := range s.Points(name, with...) {
		sum += p.Value
	}
	return sum
}
