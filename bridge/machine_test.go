package bridge

import (
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	idleWatts = 100
	busyWatts = 600

	// The hardware's timeline, the processes' and the wall clock all differ.
	wallAhead     = 3600 * second
	processBehind = t0 - 500*second
)

var theGPU = activity.Device{ID: "GPU-1", Vendor: "Acme", Model: "A"}

// A use is how much of each unit, in percent, some work takes.
type use struct{ sm, tensor, dram, issue float64 }

// A job is work on a machine's device. Its times count from t0.
type job struct {
	interval.Interval
	use
	process *rig // nil if it is not traced
	scope   uint64
	name    string
	late    int64 // how long after its end it is reported
	isRun   bool  // It is reported as light mode would.
}

// A machine simulates one device, and feeds a node and the bridges of its processes.
type machine struct {
	rig
	t                 *testing.T
	node              *Node
	processes         []*rig
	jobs              []job
	now, read         int64
	sampled           bool
	sampleEvery       int64
	others            int // processes that are not traced
	joules, idleWatts float64

	// moreReadings, unless it is nil, gives further samples for each reading of the device.
	moreReadings func(during interval.Interval) []activity.CounterSample
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, sampleEvery: ms, idleWatts: idleWatts}
	m.node = NewNode(&m.rig)
	m.node.Process(&activity.Batch{
		Time:    t0,
		Clocks:  []activity.Clock{{Time: t0, Unix: t0 + wallAhead}},
		Devices: []activity.Device{theGPU},
		Catalog: []activity.Counter{
			{Name: "sm", Unit: "%", Role: activity.RoleSM},
			{Name: "tensor", Unit: "%", Role: activity.RoleTensor},
			{Name: "read", Unit: "%", Role: activity.RoleDRAM},
			{Name: "write", Unit: "%", Role: activity.RoleDRAM},
			{Name: "bytes[0]", Unit: "By", Summable: true},
			{Name: "issue", Unit: "%", Role: activity.RoleIssue},
		},
	})
	m.readDevice()
	return m
}

// process starts a process, whose own number for the device is not the node's.
func (m *machine) process(config Config) *rig {
	config.Node = m.node
	r := newRig(m.t, config)
	device := theGPU
	device.Index = 3
	send(r, &activity.Batch{
		Time:    t0 + m.now,
		Clocks:  []activity.Clock{{Time: t0 - processBehind, Unix: t0 + wallAhead}},
		Devices: []activity.Device{device},
	})
	m.processes = append(m.processes, r)
	return r
}

// send moves a batch to the processes' timeline.
func send(r *rig, b *activity.Batch) {
	b.Time -= processBehind
	for i := range b.Scopes {
		b.Scopes[i].Start -= processBehind
	}
	for i := range b.Records {
		b.Launches[i].Time -= processBehind
		b.Records[i].Start -= processBehind
		b.Records[i].End -= processBehind
	}
	for i := range b.Runs {
		b.Runs[i].Launched -= processBehind
		b.Runs[i].Start -= processBehind
		b.Runs[i].End -= processBehind
	}
	r.Process(b)
}

func (m *machine) begin(r *rig, s activity.Scope) uint64 {
	b := &activity.Batch{Time: t0 + m.now}
	r.lastID++
	s.ID = r.lastID
	s.Start += t0
	if !s.Span.Valid() {
		s.Span = sampled(s.ID, s.ID)
	}
	b.Scopes = append(b.Scopes, s)
	send(r, b)
	return s.ID
}

func (m *machine) add(r *rig, scope uint64, start, end int64, u use) *job {
	m.jobs = append(m.jobs, job{Interval: interval.New(start, end), use: u, process: r, scope: scope, name: "k"})
	return &m.jobs[len(m.jobs)-1]
}

func (m *machine) busy(during interval.Interval) int64 {
	var all []interval.Interval
	for _, j := range m.jobs {
		if j.Overlap(during) > 0 {
			all = append(all, interval.New(max(j.Start, during.Start), min(j.End, during.End)))
		}
	}
	_, length := new(interval.Merger).Merge(all)
	return length
}

// counted returns the device's counter of energy, which moves ten times a second.
func (m *machine) counted(at int64) float64 {
	at -= at % (100 * ms)
	busy := m.busy(interval.New(0, at))
	return interval.Seconds(busy)*busyWatts + interval.Seconds(at-busy)*m.idleWatts
}

// counterSample returns a sample of device 0. Its times count from t0.
func counterSample(
	name string, during interval.Interval, value float64, by ...activity.Attribute,
) activity.CounterSample {
	return activity.CounterSample{
		Name:       name,
		Start:      t0 + during.Start,
		End:        t0 + during.End,
		Value:      value,
		Dimensions: by,
	}
}

func (m *machine) readDevice() {
	during := interval.New(m.read, m.now)
	utilization := float64(m.busy(during)) / max(float64(during.Length()), 1)
	joules := m.counted(m.now) - m.counted(m.read)
	m.joules += joules
	m.read = m.now
	encoder := activity.Attribute{Key: string(semconv.HWGPUTask), Value: "encoder"}
	b := &activity.Batch{Time: t0 + m.now, Counters: []activity.CounterSample{
		counterSample(semconv.MetricEnergy.Name, during, joules),
		counterSample(semconv.MetricUtilization.Name, during, utilization),
		counterSample(semconv.MetricPowerLimit.Name, during, 700),
		counterSample(semconv.MetricProcessCount.Name, during, float64(len(m.processes)+m.others)),
		counterSample(semconv.MetricUtilization.Name, during, 1, encoder),
	}}
	if m.moreReadings != nil {
		b.Counters = append(b.Counters, m.moreReadings(during)...)
	}
	m.node.Process(b)
}

func (m *machine) sample(during interval.Interval) {
	b := &activity.Batch{Time: t0 + m.now}
	near := slices.DeleteFunc(slices.Clone(m.jobs), func(j job) bool { return j.Overlap(during) == 0 })
	for at := max(during.Start, 0); at < during.End; at += m.sampleEvery {
		var u use
		for _, j := range near {
			part := float64(j.Overlap(interval.New(at, at+m.sampleEvery))) / float64(m.sampleEvery)
			u = use{u.sm + j.sm*part, u.tensor + j.tensor*part, u.dram + j.dram*part, u.issue + j.issue*part}
		}
		for i, value := range []float64{u.sm, u.tensor, u.dram / 2, u.dram / 2, u.dram * 1000, u.issue} {
			name := []string{"sm", "tensor", "read", "write", "bytes[0]", "issue"}[i]
			b.Counters = append(b.Counters, counterSample(name, interval.New(at, at+m.sampleEvery), value))
		}
	}
	m.node.Process(b)
}

// runUntil goes on in steps of 50 ms. Samples come 150 ms late.
func (m *machine) runUntil(until int64) {
	for m.now < until {
		m.now += 50 * ms
		if m.now%second == 0 {
			m.readDevice()
		}
		if m.sampled {
			m.sample(interval.New(m.now-200*ms, m.now-150*ms))
		}
		for _, r := range m.processes {
			b := &activity.Batch{Time: t0 + m.now}
			for _, j := range m.jobs {
				reported := j.End + j.late
				switch {
				case j.process != r || reported <= m.now-50*ms || reported > m.now:
				case j.isRun:
					run(b, j.scope, j.Start, j.End, kernels(j.name, 1)).Device = 3
				default:
					r.kernel(b, j.scope, j.name, j.Start, j.Start, j.End).Device = 3
				}
			}
			send(r, b)
		}
	}
}

func (m *machine) close() {
	m.readDevice()
	for _, r := range m.processes {
		r.Close()
	}
	m.node.Close()
}

// sum adds a metric up over the node and all processes.
func (m *machine) sum(metric *semconv.Metric, with ...attribute.KeyValue) float64 {
	sum := m.total(metric, with...)
	for _, r := range m.processes {
		sum += r.total(metric, with...)
	}
	return sum
}
