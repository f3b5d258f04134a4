package queue

import (
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/opentelemetry-gpu/internal/export/otlpclient"
)

// metricRoom bounds the memory that the last metrics of ended processes take
// during an outage.
const metricRoom = 32 << 20

// These are about the bytes that the parts of a request take in memory.
const (
	requestSize   = 1024
	pointSize     = 192
	attributeSize = 96
	bucketSize    = 8
	exemplarSize  = 128
)

type seriesName struct {
	metric     string
	attributes attribute.Distinct
}

// A metricRequest is an export or a piece of one. The pieces of an export share
// no series, and the next export has them all again: so a request is out of
// date once a later one of its lane and resource has its first series.
type metricRequest struct {
	lane    *Lane
	metrics *metricdata.ResourceMetrics
	first   seriesName
	size    int  // bytes in memory, roughly
	deltas  bool // It has values that no later request repeats.

	pending *otlpclient.Request // made by the sender, and only used by it
}

// newMetricRequest also returns the series that the request has.
func newMetricRequest(lane *Lane, metrics *metricdata.ResourceMetrics) (*metricRequest, map[seriesName]bool) {
	r := &metricRequest{lane: lane, metrics: metrics, size: requestSize}
	has := map[seriesName]bool{}
	for _, scope := range metrics.ScopeMetrics {
		for _, m := range scope.Metrics {
			r.deltas = r.deltas || isDelta(m.Data)
			eachPoint(m.Data, func(attributes attribute.Set, extra int) {
				name := seriesName{m.Name, attributes.Equivalent()}
				if len(has) == 0 {
					r.first = name
				}
				has[name] = true
				r.size += pointSize + attributeSize*attributes.Len() + extra
			})
		}
	}
	return r, has
}

// isDelta covers the kinds of data that the sink makes.
func isDelta(data metricdata.Aggregation) bool {
	switch data := data.(type) {
	case metricdata.Sum[int64]:
		return data.Temporality == metricdata.DeltaTemporality
	case metricdata.Sum[float64]:
		return data.Temporality == metricdata.DeltaTemporality
	case metricdata.Histogram[float64]:
		return data.Temporality == metricdata.DeltaTemporality
	default:
		return false
	}
}

// eachPoint visits the attributes of each point, with the bytes of its buckets and exemplars.
func eachPoint(data metricdata.Aggregation, visit func(attributes attribute.Set, extra int)) {
	switch data := data.(type) {
	case metricdata.Sum[int64]:
		eachNumber(data.DataPoints, visit)
	case metricdata.Sum[float64]:
		eachNumber(data.DataPoints, visit)
	case metricdata.Gauge[float64]:
		eachNumber(data.DataPoints, visit)
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			visit(p.Attributes, bucketSize*len(p.BucketCounts)+exemplarSize*cap(p.Exemplars))
		}
	default: // not made by the sink: the name alone stands for its series
		visit(*attribute.EmptySet(), 0)
	}
}

func eachNumber[N int64 | float64](points []metricdata.DataPoint[N], visit func(attribute.Set, int)) {
	for _, p := range points {
		visit(p.Attributes, exemplarSize*cap(p.Exemplars))
	}
}

// A metricBacklog holds each lane's newest metrics until they are settled. When
// it is full it drops the oldest.
type metricBacklog struct {
	off   bool
	added chan struct{}

	mu        sync.Mutex
	requests  []*metricRequest
	room      int // bytes
	abandoned bool
}

// add reports false if it dropped any request for want of room.
func (b *metricBacklog) add(lane *Lane, metrics *metricdata.ResourceMetrics) (fits bool) {
	if b.off {
		return true
	}
	r, has := newMetricRequest(lane, metrics)
	outdated := func(old *metricRequest) bool {
		// By identity: a sink that returns to an equal resource has started from zero again.
		return !old.deltas && old.lane == lane && has[old.first] && old.metrics.Resource == metrics.Resource
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.abandoned || len(has) == 0 {
		return true
	}
	// A request keeps the place in line of what it replaces, or a slow collector would never get to it.
	// Deltas must not overtake earlier ones.
	place := slices.IndexFunc(b.requests, outdated)
	if place < 0 || r.deltas {
		place = len(b.requests)
	}
	b.requests = slices.Insert(b.requests, place, r)
	b.room = b.room - r.size
	b.remove(func(old *metricRequest) bool { return old != r && outdated(old) })
	fits = b.room >= 0
	b.remove(func(old *metricRequest) bool { return b.room < 0 && old != r })
	nudge(b.added)
	return fits
}

func (b *metricBacklog) remove(unwanted func(*metricRequest) bool) {
	b.requests = slices.DeleteFunc(b.requests, func(r *metricRequest) bool {
		if !unwanted(r) {
			return false
		}
		b.room += r.size
		return true
	})
}

// oldest returns the first request in line, or nil, and leaves it queued.
func (b *metricBacklog) oldest() *metricRequest {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.requests) == 0 {
		return nil
	}
	return b.requests[0]
}

// settle removes a request. One that has replaced it meanwhile goes to the back,
// since its lane has had its turn.
func (b *metricBacklog) settle(done *metricRequest) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.requests) > 0 {
		first := b.requests[0]
		if first != done && first.lane == done.lane && !first.deltas {
			b.requests = append(b.requests[1:], first)
		}
	}
	b.remove(func(r *metricRequest) bool { return r == done })
}

// abandon drops what is queued, and all that comes later.
func (b *metricBacklog) abandon() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests = nil
	b.abandoned = true
}
