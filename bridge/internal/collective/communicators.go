package collective

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxCommunicators bounds the communicators that are told apart. Closed ones make room for new ones, and any
	// further one counts as unknown.
	maxCommunicators = 256

	// maxCounters bounds the sets of labels of the counters. The rest are summed in an overflow series.
	maxCounters = 512

	// unknownOperation is the operation of a kernel whose name does not tell it.
	unknownOperation = "unknown"
)

// FormatCommunicator returns the value of the attribute gpu.collective.communicator.
func FormatCommunicator(id uint64) string { return fmt.Sprintf("%016x", id) }

// A communicator is one process's view of it. One with the id zero stands for all that are unknown.
type communicator struct {
	id     uint64
	labels []attribute.KeyValue
	closed bool

	counted  bool   // its collectives have sequence numbers
	entered  uint64 // the highest sequence number that has been entered
	finished uint64 // and the highest that has been seen to end

	lastCall      int64  // the time of its latest call
	finishedOrder uint64 // the order of its latest call that has ended
	lastEnd       int64  // and the time of that end

	stuck  *wait // for its oldest collective that has not ended, or nil
	waited int64 // how long that wait has lasted
	hang   *Hang // that has begun, or nil

	gauges map[*semconv.Metric]float64 // the values that were last emitted
}

func (m *communicator) enter(sequence uint64) {
	m.entered = max(m.entered, sequence)
	m.counted = m.counted || sequence != 0
}

func (m *communicator) update(p *activity.Progress) {
	m.entered = max(m.entered, p.Entered)
	m.counted = p.Counted
	m.closed = p.Closed && m.id != 0
}

func (m *communicator) finish(c *call, end int64) {
	m.finished = max(m.finished, c.Sequence)
	m.finishedOrder = max(m.finishedOrder, c.order)
	m.lastEnd = max(m.lastEnd, end)
}

// communicators holds those of a process, with their metrics.
type communicators struct {
	meter *meter.Meter
	gauge func(meter.Point)

	all      []*communicator
	byID     map[uint64]*communicator
	counters map[counterKey]*counters
}

// A counterKey with no operation is that of the overflow series.
type counterKey struct {
	communicator uint64
	operation    string
	level        activity.Level
}

type counters struct {
	count, time, exposed, bytes, busBytes *meter.Series
}

func newCommunicators(m *meter.Meter, gauge func(meter.Point)) communicators {
	return communicators{
		meter:    m,
		gauge:    gauge,
		byID:     map[uint64]*communicator{},
		counters: map[counterKey]*counters{},
	}
}

// find returns the communicator of a collective, which it makes if need be.
func (all *communicators) find(c *activity.Collective) *communicator {
	m := all.byID[c.Communicator]
	if m != nil {
		return m
	}
	m = &communicator{id: c.Communicator, gauges: map[*semconv.Metric]float64{}}
	if m.id != 0 {
		hasRoom := all.makeRoom()
		if !hasRoom {
			return all.find(&activity.Collective{})
		}
		m.labels = []attribute.KeyValue{semconv.CollectiveCommunicator.String(FormatCommunicator(m.id))}
		if c.HasRank() {
			m.labels = append(m.labels, semconv.CollectiveRank.Int64(int64(c.Rank)))
		}
	}
	all.all = append(all.all, m)
	all.byID[m.id] = m
	return m
}

// makeRoom forgets the oldest closed communicator if the table is full, and reports whether there is room.
func (all *communicators) makeRoom() bool {
	if len(all.all) < maxCommunicators {
		return true
	}
	i := slices.IndexFunc(all.all, func(m *communicator) bool { return m.closed && m.hang == nil })
	if i < 0 {
		return false
	}
	m := all.all[i]
	for metric := range m.gauges {
		all.end(m, metric)
	}
	delete(all.byID, m.id)
	all.all = slices.Delete(all.all, i, i+1)
	return true
}

// count adds a collective to the counters. The collectives of a group, of which there are sharing, split its time.
func (all *communicators) count(m *communicator, f *Finished, sharing int64) {
	c := all.countersOf(m, f)
	all.meter.Add(c.count, 1)
	all.meter.Add(c.time, (f.End-f.Start)/sharing)
	all.meter.Add(c.exposed, f.Exposed)
	all.meter.Add(c.bytes, int64(f.Bytes))
	all.meter.Add(c.busBytes, int64(min(f.BusBytes(), maxBytes)))
}

func (all *communicators) countersOf(m *communicator, f *Finished) *counters {
	key := counterKey{m.id, f.Operation, f.Level}
	if len(all.counters) >= maxCounters && all.counters[key] == nil {
		key = counterKey{}
	}
	c := all.counters[key]
	if c != nil {
		return c
	}
	labels := []attribute.KeyValue{semconv.Overflow.Bool(true)}
	if key.operation != "" {
		operation := semconv.CollectiveOperation.String(f.Operation)
		labels = append(slices.Clone(m.labels), operation, meter.LevelAttribute(f.Level))
	}
	c = &counters{
		count:    meter.NewSeries(semconv.MetricCollectiveCount, labels...),
		time:     meter.NewSeries(semconv.MetricCollectiveTime, labels...),
		exposed:  meter.NewSeries(semconv.MetricCollectiveExposedTime, labels...),
		bytes:    meter.NewSeries(semconv.MetricCollectiveIO, labels...),
		busBytes: meter.NewSeries(semconv.MetricCollectiveBusIO, labels...),
	}
	all.counters[key] = c
	return c
}

// measure emits the gauges that have changed.
func (all *communicators) measure() {
	for _, m := range all.all {
		if m.counted && m.id != 0 {
			all.set(m, semconv.MetricCollectiveEntered, float64(m.entered))
			all.set(m, semconv.MetricCollectiveFinished, float64(m.finished))
		} else {
			// A count that has stopped would make the rank look as if it were missing.
			all.end(m, semconv.MetricCollectiveEntered)
			all.end(m, semconv.MetricCollectiveFinished)
		}
		// Nothing can be said of the waits of kernels that are only known by name.
		isWatched := m.counted || m.lastCall != 0 || m.stuck != nil || len(m.gauges) > 0
		if !isWatched {
			continue
		}
		hung := 0.0
		if m.hang != nil {
			hung = 1
		}
		all.set(m, semconv.MetricCollectiveWaitingTime, interval.Seconds(m.waited))
		all.set(m, semconv.MetricCollectiveHung, hung)
	}
}

// end ends the series of a gauge, if it has one.
func (all *communicators) end(m *communicator, metric *semconv.Metric) {
	_, wasSet := m.gauges[metric]
	if wasSet {
		delete(m.gauges, metric)
		all.gauge(meter.Point{Metric: metric, Attributes: attribute.NewSet(m.labels...), Ended: true})
	}
}

func (all *communicators) set(m *communicator, metric *semconv.Metric, value float64) {
	last, wasSet := m.gauges[metric]
	if wasSet && last == value {
		return
	}
	m.gauges[metric] = value
	all.gauge(meter.Point{Metric: metric, Attributes: attribute.NewSet(m.labels...), Value: value})
}
