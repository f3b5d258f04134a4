package bridge

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/attrs"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// losses sums the time of requests, and the time that they lost, between two measurements. The zero value is empty.
type losses struct {
	index map[lossKey]int
	sums  []lossSum // in the order of their first requests
}

type lossKey struct {
	operation *meter.Operation // nil for work outside any scope
	finding   string           // empty for the whole time of the requests
}

type lossSum struct {
	lossKey
	time int64

	// The exemplar is the sampled request that lost most.
	exemplar     activity.SpanContext
	exemplarTime int64
	isUnscoped   bool
}

func (l *losses) add(d *Diagnosis, operation *meter.Operation) {
	l.sumOf(lossKey{operation: operation}).time += d.Account.Total()
	for i := range d.Findings {
		f := &d.Findings[i]
		sum := l.sumOf(lossKey{operation, f.Kind})
		sum.time += f.Lost
		if d.Owner.Span.Sampled && f.Lost > sum.exemplarTime {
			sum.exemplar = d.Owner.Span
			sum.exemplarTime = f.Lost
			sum.isUnscoped = d.Owner.Group != 0 && !d.Owner.Above.Valid()
		}
	}
}

func (l *losses) sumOf(key lossKey) *lossSum {
	i, isKnown := l.index[key]
	if !isKnown {
		if l.index == nil {
			l.index = map[lossKey]int{}
		}
		i = len(l.sums)
		l.index[key] = i
		l.sums = append(l.sums, lossSum{lossKey: key})
	}
	return &l.sums[i]
}

// measureLosses emits the sums, and empties them.
func (m *measurer) measureLosses() {
	for _, sum := range m.losses.sums {
		labels := []attribute.KeyValue{semconv.CostRemainder.String(semconv.RemainderUnscoped)}
		if sum.operation != nil {
			labels = sum.operation.Attributes().ToSlice()
		}
		metric := semconv.MetricRequestTime
		if sum.finding != "" {
			metric = semconv.MetricFindingLostTime
			labels = append(labels, semconv.Finding.String(sum.finding))
		}
		m.send(Measurement{
			Metric:     metric,
			Attributes: attribute.NewSet(labels...),
			Value:      interval.Seconds(sum.time),
			Time:       m.out.wallTime(m.timeline.Now),
			Span:       attrs.SpanToOTel(sum.exemplar),
			Unscoped:   sum.isUnscoped,
		})
	}
	clear(m.losses.index)
	m.losses.sums = m.losses.sums[:0]
}
