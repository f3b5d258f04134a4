package cost

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxDeviceSeries bounds the series of all the devices' metrics and counters together.
	maxDeviceSeries = 1 << 14

	// levelLifetime is how long a gauge lasts without a sample.
	levelLifetime = int64(10 * time.Second)
)

// An Output takes the metrics of a machine's devices. The machine calls it under its lock, and only from
// [Machine.Process], [Machine.Flush] and [Machine.Close].
type Output interface {
	// Sample reports a valid sample. The role is zero for all but some hardware counters.
	Sample(s *activity.CounterSample, metric *semconv.Metric, role activity.Role)

	// Point reports a value of a metric.
	Point(meter.Point)
}

// hardware is the state of the source of the devices' readings.
type hardware struct {
	out        Output
	alignment  alignment
	now        int64 // on the source's own timeline
	measuredAt int64
	byIndex    map[uint32]*gpu
	metrics    map[string]*semconv.Metric // those of semconv that describe a device
	catalog    catalog
	readings   meter.Readings
}

func newHardware(out Output) hardware {
	h := hardware{
		out:      out,
		byIndex:  map[uint32]*gpu{},
		metrics:  map[string]*semconv.Metric{},
		catalog:  newCatalog(semconv.CounterPrefix),
		readings: meter.Readings{MaxSeries: maxDeviceSeries, Lifetime: levelLifetime},
	}
	for _, metric := range semconv.Metrics() {
		if metric.Device {
			h.metrics[metric.Name] = metric
		}
	}
	return h
}

// Process takes in a batch of the hardware, with that source's present and the offset from it to Unix time.
func (m *Machine) Process(batch *activity.Batch, now, offset int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := &m.hardware
	h.now = now
	h.alignment = m.advanceLocked(h.alignment, now, offset)
	for _, d := range batch.Devices {
		m.describe(d)
	}
	h.catalog.add(batch.Catalog)
	for i := range batch.Counters {
		h.takeName(&batch.Counters[i])
	}
	for i := range batch.Counters {
		m.takeSample(&batch.Counters[i])
	}
	for _, lost := range batch.Lost {
		h.readings.Drop(lost.Reason, float64(lost.N))
	}
	if now-h.measuredAt >= limits.MeasureEvery {
		m.measure(m.now - limits.LaunchPatience)
	}
}

// Flush hands the output all that is known. Energy that late work may still claim goes on waiting.
func (m *Machine) Flush() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.measure(m.now - limits.LaunchPatience)
}

// Close reports the energy that is left. The processes must have closed their devices.
func (m *Machine) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.measure(math.MaxInt64)
}

func (m *Machine) describe(d activity.Device) {
	h := &m.hardware
	if d.ID == "" || h.byIndex[d.Index] != nil || len(h.byIndex) == limits.MaxDevices {
		return
	}
	identity := work.Identify(d)
	g := m.findOrAdd(identity)
	g.identity = identity
	g.described = true
	g.energy.setVendor(d.Vendor)
	h.byIndex[d.Index] = g
}

// takeName keeps the name and the driver's version that come with a device's status.
// OpenTelemetry's conventions put them on each of its hw.* metrics.
func (h *hardware) takeName(s *activity.CounterSample) {
	if s.Name != semconv.MetricStatus.Name {
		return
	}
	g := h.byIndex[s.Device]
	if g == nil || g.namedIdentity != nil {
		return
	}
	g.namedIdentity = slices.Clone(g.identity)
	for _, key := range []attribute.Key{semconv.HWName, semconv.HWDriverVersion} {
		text := dimension(s.Dimensions, key)
		if text != "" {
			g.namedIdentity = append(g.namedIdentity, key.String(clip.Text(text, limits.MaxText)))
		}
	}
}

// takeSample takes a sample of a device metric or of a hardware counter.
func (m *Machine) takeSample(s *activity.CounterSample) {
	h := &m.hardware
	g := h.byIndex[s.Device]
	metric := h.metrics[s.Name]
	var sampled *counter
	var role activity.Role
	if metric == nil {
		sampled = h.catalog.byName[s.Name]
		if sampled == nil {
			h.readings.Drop(h.catalog.reasonForUnknown(), 1)
			return
		}
		metric = sampled.metric
		role = sampled.role
	}
	if g == nil || !isValidSample(s, metric, h.now) {
		h.readings.Drop(semconv.ReasonInvalid, 1)
		return
	}
	h.out.Sample(s, metric, role)
	identity := g.identity
	if g.namedIdentity != nil && strings.HasPrefix(metric.Name, "hw.") {
		identity = g.namedIdentity
	}
	h.readings.Add(metric, identity, "", s, h.now)

	p := point{interval.New(s.Start, s.End).Moved(h.alignment.skew), s.Value}
	if sampled == nil {
		m.takeForPrices(g, metric, p, s.Dimensions)
		g.takeForFindings(metric, p, s.Dimensions)
		return
	}
	g.energy.idle.noteSampling(p.Interval)
	if len(s.Dimensions) == 0 {
		g.addToTrack(sampled, p)
	}
}

// takeForPrices keeps the device metrics on which the price of work depends.
func (m *Machine) takeForPrices(g *gpu, metric *semconv.Metric, p point, dimensions []activity.Attribute) {
	switch metric {
	case semconv.MetricEnergy:
		g.energy.addReading(p.Interval, p.value)
	case semconv.MetricPower:
		g.energy.power.add(p)
	case semconv.MetricPowerLimit:
		g.energy.powerLimit = p.value
	case semconv.MetricClock:
		if dimension(dimensions, semconv.ClockDomain) == "sm" {
			g.energy.clock.add(p)
			g.energy.idle.noteClock(p.value)
			g.condition.peakClock = max(g.condition.peakClock, p.value)
		}
	case semconv.MetricProcessCount:
		g.processes = int(p.value)
		g.ledger.processes.add(p)
		g.ledger.neighbours = g.hasUntraced()
	case semconv.MetricUtilization:
		if cmp.Or(dimension(dimensions, semconv.HWGPUTask), "general") == "general" {
			p.value = clampShare(p.value)
			g.ledger.utilization.add(p)
			g.noteReading(p)
		}
	case semconv.MetricCardShare:
		card := m.gpus[dimension(dimensions, semconv.HWParent)]
		if card != nil && card.described {
			g.ledger.drawFrom(&card.energy, clampShare(p.value))
		} else {
			// The rest of the card is out of sight, so the partition's work gets no joules.
			g.ledger.drawFrom(&g.energy, 0)
		}
	}
}

// takeForFindings keeps the further device metrics that explain why work was slow, or why it failed.
func (g *gpu) takeForFindings(metric *semconv.Metric, p point, dimensions []activity.Attribute) {
	switch metric {
	case semconv.MetricProcessMemory, semconv.MetricProcessUtilization:
		g.listed.add(metric, p, dimensions)
	case semconv.MetricMemoryUsage:
		g.memory = p
		g.condition.usedMemory.add(p)
	case semconv.MetricMemoryLimit:
		g.condition.totalMemory = p.value
	case semconv.MetricThrottled:
		g.condition.addThrottle(p, dimensions)
	case semconv.MetricXidErrors:
		g.condition.addXid(p, dimensions)
	}
}

// clampShare holds a value to the range from 0 to 1.
func clampShare(value float64) float64 { return min(max(value, 0), 1) }

// dimension returns the text of one of a sample's dimensions, or "".
func dimension(dimensions []activity.Attribute, key attribute.Key) string {
	for _, d := range dimensions {
		if d.Key == string(key) {
			text, _ := d.Value.(string)
			return text
		}
	}
	return ""
}

// numberIn returns the integer that is the value of one of some attributes, or zero.
func numberIn(attributes []activity.Attribute, key attribute.Key) int64 {
	for _, a := range attributes {
		if a.Key == string(key) {
			number, _ := a.Value.(int64)
			return number
		}
	}
	return 0
}

// measure reports as the remainder the energy before a time that no work has claimed, and hands the output
// the metrics that have changed.
func (m *Machine) measure(expired int64) {
	h := &m.hardware
	h.measuredAt = h.now
	for _, g := range h.byIndex {
		g.assess(m.now - reportDelay)
		g.ledger.settleDue(m.now, g.delayOfCost())
		joules := g.energy.expire(expired)
		if joules > 0 {
			h.addDerived(semconv.MetricCostEnergy, g.identity.IDOnly(), joules, semconv.CostRemainder,
				semconv.RemainderUntraced)
		}
		if g.hasNewSamples {
			g.hasNewSamples = false
			m.measureRoles(g)
		}
	}
	h.readings.Collect(h.now, h.out.Point)
}

// measureRoles derives the gauges that mean the same on any vendor's device from the sampled counters.
func (m *Machine) measureRoles(g *gpu) {
	withRoles := slices.DeleteFunc(slices.Clone(g.tracks), func(t *track) bool { return t.role == 0 })
	window := interval.New(m.now-meter.GaugeWindow, m.now)
	for role, share := range tallyTracks(withRoles, []interval.Interval{window}).Shares() {
		m.hardware.addDerived(roles[role].metric, g.identity, share, semconv.CounterSource, "sampling")
	}
}

// addDerived adds a value that the machine has worked out itself, with one attribute besides the device's.
func (h *hardware) addDerived(metric *semconv.Metric, of work.Identity, value float64, key attribute.Key, text string) {
	sample := activity.CounterSample{Value: value, Dimensions: []activity.Attribute{{Key: string(key), Value: text}}}
	h.readings.Add(metric, of, "", &sample, h.now)
}
