package otlpsink

import (
	"iter"
	"slices"
	"sort"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/version"
	"github.com/otelgpu/opentelemetry-gpu/internal/export"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// These bound the bytes that a series takes in a request.
const (
	pointSize     = 192 // with an exemplar
	bucketSize    = 80  // with its bound and its exemplar
	attributeSize = 16  // besides its key and its value
)

// totals sums measurements into series. The bridge caps their number.
type totals struct {
	// deltas says that counters and histograms start from zero after each export. Levels are always cumulative.
	deltas bool

	// These times are on the measurements' own clock.
	start       time.Time // of the cumulative series
	now         time.Time // of the latest measurement
	exportedAt  time.Time
	deltasStart time.Time // where the last export of deltas ended

	index    map[seriesKey]*series
	byMetric map[*semconv.Metric][]*series
	metrics  []*semconv.Metric // those of package semconv, then the counters as they came
}

type seriesKey struct {
	metric     *semconv.Metric
	attributes attribute.Distinct
}

// A series is the present value of one metric with one set of attributes.
type series struct {
	attributes attribute.Set
	value      float64
	size       int // bytes in a request, at most

	// Only a histogram has a count and buckets. Each bucket has its latest exemplar, and so may a counter.
	count     uint64
	buckets   []uint64
	exemplars []metricdata.Exemplar[float64]
}

func (t *totals) add(m bridge.Measurement) {
	if t.index == nil {
		t.start = m.Time
		t.exportedAt = m.Time
		t.deltasStart = m.Time
		t.index = map[seriesKey]*series{}
		t.byMetric = map[*semconv.Metric][]*series{}
		t.metrics = semconv.Metrics()
	}
	if m.Time.After(t.now) {
		t.now = m.Time
	}
	s := t.series(m)
	if m.Ended {
		delete(t.index, seriesKey{m.Metric, m.Attributes.Equivalent()})
		t.byMetric[m.Metric] = slices.DeleteFunc(t.byMetric[m.Metric], func(other *series) bool { return other == s })
		return
	}
	if m.Metric.Instrument == semconv.Gauge {
		s.value = 0
	}
	s.value += m.Value
	if m.Metric.Instrument != semconv.Histogram {
		if m.Span.IsSampled() {
			s.exemplars = []metricdata.Exemplar[float64]{exemplarOf(m)}
		}
		return
	}
	bucket := sort.SearchFloat64s(m.Metric.Buckets, m.Value)
	s.count++
	s.buckets[bucket]++
	if m.Span.IsSampled() {
		s.exemplars[bucket] = exemplarOf(m)
	}
}

func exemplarOf(m bridge.Measurement) metricdata.Exemplar[float64] {
	traceID := m.Span.TraceID()
	spanID := m.Span.SpanID()
	return metricdata.Exemplar[float64]{Time: m.Time, Value: m.Value, TraceID: traceID[:], SpanID: spanID[:]}
}

// restart forgets what has accumulated. A gauge or an up-down counter states a
// level, which the bridge reports only as it changes, so those stay.
func (t *totals) restart() {
	t.start = t.now
	t.forgetSums()
}

// advanceForDeltas gives the next deltas a length. Back ends drop a delta that ends no later than the one before.
func (t *totals) advanceForDeltas() {
	if t.deltas && t.index != nil && !t.now.After(t.deltasStart) {
		t.now = t.deltasStart.Add(time.Microsecond)
	}
}

// exported notes that the present totals have been exported.
func (t *totals) exported() {
	t.exportedAt = t.now
	if t.deltas {
		t.forgetSums()
	}
}

func (t *totals) forgetSums() {
	t.deltasStart = t.now
	for key := range t.index {
		if accumulates(key.metric) {
			delete(t.index, key)
			delete(t.byMetric, key.metric)
		}
	}
}

func accumulates(m *semconv.Metric) bool {
	return m.Instrument == semconv.Counter || m.Instrument == semconv.Histogram
}

// series returns the series of a measurement, and makes it if it is new.
func (t *totals) series(m bridge.Measurement) *series {
	key := seriesKey{m.Metric, m.Attributes.Equivalent()}
	s := t.index[key]
	if s == nil {
		s = &series{attributes: m.Attributes, size: pointSize + bucketSize*len(m.Metric.Buckets)}
		for _, kv := range m.Attributes.ToSlice() {
			s.size += attributeSize + len(kv.Key) + len(kv.Value.String())
		}
		if m.Metric.Instrument == semconv.Histogram {
			s.buckets = make([]uint64, len(m.Metric.Buckets)+1)
			s.exemplars = make([]metricdata.Exemplar[float64], len(s.buckets))
		}
		if len(t.byMetric[m.Metric]) == 0 && !slices.Contains(t.metrics, m.Metric) {
			t.metrics = append(t.metrics, m.Metric)
		}
		t.index[key] = s
		t.byMetric[m.Metric] = append(t.byMetric[m.Metric], s)
	}
	return s
}

// requests yields the present totals, in pieces that each fit a request.
func (t *totals) requests(res *resource.Resource) iter.Seq[*metricdata.ResourceMetrics] {
	return func(yield func(*metricdata.ResourceMetrics) bool) {
		var metrics []metricdata.Metrics
		size := 0
		send := func() bool {
			scope := metricdata.ScopeMetrics{
				Scope:   instrumentation.Scope{Name: semconv.ScopeName, Version: version.String()},
				Metrics: metrics,
			}
			metrics = nil
			size = 0
			return yield(&metricdata.ResourceMetrics{Resource: res, ScopeMetrics: []metricdata.ScopeMetrics{scope}})
		}
		for _, m := range t.metrics {
			for rest := t.byMetric[m]; len(rest) > 0; {
				n := 0
				for ; n < len(rest) && size < export.MaxRequest; n++ {
					size += rest[n].size
				}
				metrics = append(metrics, metricdata.Metrics{
					Name:        m.Name,
					Description: m.Description,
					Unit:        m.Unit,
					Data:        t.data(m, rest[:n]),
				})
				rest = rest[n:]
				if size >= export.MaxRequest && !send() {
					return
				}
			}
		}
		if len(metrics) > 0 {
			send()
		}
	}
}

// data returns the points of some series of a metric.
func (t *totals) data(m *semconv.Metric, list []*series) metricdata.Aggregation {
	temporality := metricdata.CumulativeTemporality
	start := t.start
	if t.deltas && accumulates(m) {
		temporality = metricdata.DeltaTemporality
		start = t.deltasStart
	}
	monotonic := m.Instrument == semconv.Counter
	switch {
	case m.Instrument == semconv.Gauge:
		return metricdata.Gauge[float64]{DataPoints: points[float64](list, start, t.now)}
	case m.Instrument != semconv.Histogram && m.Integer:
		return metricdata.Sum[int64]{
			DataPoints: points[int64](list, start, t.now), Temporality: temporality, IsMonotonic: monotonic,
		}
	case m.Instrument != semconv.Histogram:
		return metricdata.Sum[float64]{
			DataPoints: points[float64](list, start, t.now), Temporality: temporality, IsMonotonic: monotonic,
		}
	}
	histogram := metricdata.Histogram[float64]{Temporality: temporality}
	isUnset := func(e metricdata.Exemplar[float64]) bool { return e.TraceID == nil }
	for _, s := range list {
		histogram.DataPoints = append(histogram.DataPoints, metricdata.HistogramDataPoint[float64]{
			Attributes:   s.attributes,
			StartTime:    start,
			Time:         t.now,
			Count:        s.count,
			Sum:          s.value,
			Bounds:       m.Buckets,
			BucketCounts: slices.Clone(s.buckets),
			Exemplars:    slices.DeleteFunc(slices.Clone(s.exemplars), isUnset),
		})
	}
	return histogram
}

func points[N int64 | float64](list []*series, start, now time.Time) (out []metricdata.DataPoint[N]) {
	for _, s := range list {
		point := metricdata.DataPoint[N]{Attributes: s.attributes, StartTime: start, Time: now, Value: N(s.value)}
		for _, e := range s.exemplars {
			exemplar := metricdata.Exemplar[N]{Time: e.Time, Value: N(e.Value), TraceID: e.TraceID, SpanID: e.SpanID}
			point.Exemplars = append(point.Exemplars, exemplar)
		}
		out = append(out, point)
	}
	return out
}
