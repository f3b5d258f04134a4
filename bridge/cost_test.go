package bridge

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

func (m *machine) assertCost(seconds, joules float64, of ...attribute.KeyValue) {
	m.t.Helper()
	assert.InDelta(m.t, seconds, m.sum(semconv.MetricCostTime, of...), 1e-6, "the time of %v", of)
	assert.InDelta(m.t, joules, m.sum(semconv.MetricCostEnergy, of...), 1e-3, "the energy of %v", of)
}

func TestOverlappingWorkOfTwoProcessesSplitsTimeAndEnergy(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	q := m.process(Config{})
	m.add(p, m.begin(p, activity.Scope{Operation: "a"}), 3000*ms, 3400*ms, use{})
	m.add(q, m.begin(q, activity.Scope{Operation: "b"}), 3200*ms, 3500*ms, use{})
	m.add(q, 0, 3900*ms, 4100*ms, use{})
	m.runUntil(8 * second)
	m.assertCost(0.3, 0.3*busyWatts, semconv.Operation.String("a"), semconv.HWID.String("GPU-1"))
	m.assertCost(0.2, 0.2*busyWatts, semconv.Operation.String("b"))
	m.assertCost(0.2, 0.2*busyWatts, semconv.CostRemainder.String("unscoped"))
	m.close()
	m.assertCost(0, 7.3*idleWatts, semconv.CostRemainder.String("untraced"))
	m.assertCost(0.7, m.total(semconv.MetricEnergy))
}

func TestAProcessThatIsNotTracedKeepsItsEnergy(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	m.add(p, m.begin(p, activity.Scope{Operation: "a"}), 3000*ms, 3010*ms, use{})
	m.add(nil, 0, 3010*ms, 4000*ms, use{})
	m.runUntil(6 * second)
	m.assertCost(0.01, 0.01*busyWatts, semconv.Operation.String("a"))
}

func TestALongKernelGetsItsEnergyAndTheTimeThatWasFree(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	m.add(p, m.begin(p, activity.Scope{Operation: "long"}), 2*second, 12*second, use{})
	m.add(p, m.begin(p, activity.Scope{Operation: "short"}), 3*second, 3500*ms, use{})
	m.runUntil(45 * second)
	m.assertCost(9.5, 9.5*busyWatts, semconv.Operation.String("long"))
	m.assertCost(0.5, 0.5*busyWatts, semconv.Operation.String("short"))
	m.assertCost(0, 4*idleWatts, semconv.CostRemainder.String("untraced")) // all but the last 31 s
}

func TestALateRecordTakesNothingFromOtherWork(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	q := m.process(Config{})
	// Until it has worked, q counts as untraced, and p's work waits longer.
	m.add(q, 0, 100*ms, 101*ms, use{})
	m.add(p, m.begin(p, activity.Scope{Operation: "first"}), 3000*ms, 3400*ms, use{})
	m.add(q, m.begin(q, activity.Scope{Operation: "late"}), 3000*ms, 3400*ms, use{}).late = 1400 * ms
	m.add(q, m.begin(q, activity.Scope{Operation: "late and alone"}), 3450*ms, 3500*ms, use{}).late = 1300 * ms
	m.add(p, m.begin(p, activity.Scope{Operation: "alone"}), 3600*ms, 3700*ms, use{})
	m.runUntil(8 * second)
	for name, want := range map[string]float64{"first": 0.4, "late": 0, "late and alone": 0.05, "alone": 0.1} {
		m.assertCost(want, want*busyWatts, semconv.Operation.String(name))
	}
}

func TestFlushesAndAnExitBetweenReadingsDoNotChangeTheJoules(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	q := m.process(Config{})
	scope := m.begin(p, activity.Scope{Operation: "a"})
	m.add(q, m.begin(q, activity.Scope{Operation: "stays"}), 3*second, 3020*ms, use{})
	for at := 3050 * ms; at < 7300*ms; at += 50 * ms {
		m.add(p, scope, at, at+20*ms, use{})
		m.runUntil(at + 50*ms)
		p.Flush() // before the reading that covers it
		m.readDevice()
	}
	p.Close()
	m.processes = m.processes[1:]
	assert.InDelta(t, 1.72, m.sum(semconv.MetricCostTime)+p.total(semconv.MetricCostTime), 1e-6, "the time")
	assert.InDelta(t, 1.7*busyWatts, p.total(semconv.MetricCostEnergy), 0.017*busyWatts, "the energy")
	m.runUntil(10 * second)
	m.close()
	assert.InDelta(t, m.joules, m.sum(semconv.MetricCostEnergy)+p.total(semconv.MetricCostEnergy), 1e-3, "all energy")
}

func TestIdlePowerFollowsTheDevice(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	m.runUntil(100 * second)
	m.idleWatts /= 2
	m.add(p, m.begin(p, activity.Scope{Operation: "a"}), 400*second, 400500*ms, use{})
	m.runUntil(403 * second)
	assert.InDelta(t, 0.5*busyWatts, p.total(semconv.MetricCostEnergy), 0.1, "the energy")
}

func TestAFloodOfLongRecordsAndABrokenClockHarmNoOtherProcess(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	flood := m.process(Config{})
	broken := newRig(t, Config{Node: m.node})
	brokenClock := activity.Clock{Time: -wallAhead, Unix: t0 + wallAhead}
	broken.Process(&activity.Batch{Time: brokenClock.Time, Clocks: []activity.Clock{brokenClock}})
	// This is three times as many long records as a process may post at once.
	for i := range int64(3 * 1024) {
		m.add(flood, 0, 2*second+i, 3*second, use{})
	}
	m.add(p, m.begin(p, activity.Scope{Operation: "a"}), 5*second, 5500*ms, use{})
	m.runUntil(3 * second)
	m.runUntil(8 * second)
	m.assertCost(0.5, 0.5*busyWatts, semconv.Operation.String("a"))
	m.assertCost(1.5, 1.5*busyWatts)
}

func TestAnErrorOfTheEnergyCounterDoesNotGoToALittleWork(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	m.add(p, m.begin(p, activity.Scope{Operation: "a"}), 3000*ms, 3001*ms, use{})
	m.runUntil(3950 * ms)
	m.read -= 100 * ms // one tick too many
	m.runUntil(7 * second)
	// The work pays the most that a card can draw for a moment.
	m.assertCost(0.001, 0.001*1.5*700, semconv.Operation.String("a"))
}

func TestMembersOfABatchPayUnderTheirOwnAttributes(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	tenant := func(name string) []activity.Attribute { return []activity.Attribute{{Key: "tenant", Value: name}} }
	step := m.begin(p, activity.Scope{
		Kind:       activity.ScopeBatch,
		Name:       "decode",
		Attributes: append(tenant("none"), activity.Attribute{Key: "model", Value: "m"}),
		Members: []activity.Member{
			{Weight: 1, Attributes: tenant("x")},
			{Weight: 4, Attributes: tenant("y")},
			{Weight: 2, Attributes: tenant("x")},
			{Weight: 3},
		},
	})
	m.add(p, step, 3*second, 4*second, use{})
	m.add(p, m.begin(p, activity.Scope{Parent: step, Operation: "sample"}), 5*second, 5100*ms, use{})
	m.runUntil(8 * second)
	for name, share := range map[string]float64{"x": 0.3, "y": 0.4, "none": 0.3} {
		ofTenant := attribute.String("tenant", name)
		m.assertCost(share/10, share/10*busyWatts, ofTenant, semconv.Operation.String("sample"))
		ofModel := attribute.String("model", "m")
		m.assertCost(share, share*busyWatts, ofTenant, ofModel, semconv.Operation.String("decode"))
	}
}

func TestATinyStepOfManyTenantsLosesNothing(t *testing.T) {
	r := newRig(t, Config{})
	step := activity.Scope{ID: 1 << 40, Kind: activity.ScopeBatch, Start: t0}
	// This is three times as many tenants as a request batch tells apart.
	for i := range int64(3 << 13) {
		tenant := []activity.Attribute{{Key: "tenant", Value: i}}
		step.Members = append(step.Members, activity.Member{Attributes: tenant})
	}
	b := &activity.Batch{Time: t0 + ms, Scopes: []activity.Scope{step}}
	r.kernel(b, step.ID, "k", 0, 0, 300)
	r.Process(b)
	r.Close()
	assert.InDelta(t, 300e-9, r.total(semconv.MetricCostTime), 1e-15, "the time")
}

func TestCostSeriesAreCappedAndKeepTheirTotal(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{MaxSeries: 3})
	for i := range int64(10) {
		start := 3*second + i*100*ms
		m.add(p, m.begin(p, activity.Scope{Operation: fmt.Sprint(i)}), start, start+100*ms, use{})
	}
	m.runUntil(7 * second)
	m.assertCost(0.7, 0.7*busyWatts, semconv.Overflow.Bool(true), semconv.HWID.String("GPU-1"))
	m.assertCost(1, busyWatts)
}

func TestCostIsConserved(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		m := newMachine(t)
		for i := range 3 {
			p := m.process(Config{MaxSeries: 2})
			common := m.begin(p, activity.Scope{Operation: "a"})
			own := m.begin(p, activity.Scope{Operation: fmt.Sprint(i)})
			for range between(random, 0, 20) {
				start := between(random, 1, 4*second)
				length := oneOf(random, 0, 1, 1000, ms, 300*ms, 3*second)
				j := m.add(p, oneOf(random, 0, common, own), start, start+length, use{})
				j.late = oneOf(random, 0, 200*ms, 2*second)
			}
		}
		m.runUntil(between(random, 0, 9*second))
		m.processes[0].Flush()
		m.runUntil(9 * second)
		m.close()
		m.assertCost(interval.Seconds(m.busy(interval.New(0, 9*second))), m.joules)
		for _, r := range append(m.processes, &m.rig) {
			for _, measured := range r.measurements {
				require.GreaterOrEqual(t, measured.Value, 0.0, measured.Metric.Name)
			}
		}
	})
}

func TestCostEqualsBusyTimeWithNoNodeAndPastTheBoundOnWaitingWork(t *testing.T) {
	r := newRig(t, Config{Detail: DetailSummary, Imported: true}) // whose bound is lower
	b := &activity.Batch{Time: t0 + 100*ms}
	for i := range int64(importedInput().maxBacklog + 1000) {
		start := t0 + i*100
		b.Records = append(b.Records, activity.Record{Kind: activity.Kernel, Start: start, End: start + 30 + i%4*40})
	}
	r.Process(b)
	r.Close()
	assert.InDelta(t, r.total(semconv.MetricBusyTime), r.total(semconv.MetricCostTime), 1e-8, "the cost")
	assert.Zero(t, r.total(semconv.MetricCostEnergy))
}

func TestProcessesOnOtherTimelinesMeetAcrossAClockStep(t *testing.T) {
	const steppedBack = t0 + second - int64(time.Hour)
	node := NewNode(nil)
	p := newRig(t, Config{Node: node})
	q := newRig(t, Config{Node: node})
	p.Process(&activity.Batch{Time: t0})
	// The wall clock steps back, and then a process starts whose timeline begins at 5 s.
	p.Process(&activity.Batch{Time: t0 + second, Clocks: []activity.Clock{{Time: t0 + second, Unix: steppedBack}}})
	q.Process(&activity.Batch{Time: 5 * second, Clocks: []activity.Clock{{Time: 5 * second, Unix: steppedBack}}})
	for r, start := range map[*rig]int64{p: t0 + 2*second, q: 6 * second} {
		kernel := activity.Record{Kind: activity.Kernel, Start: start, End: start + 100*ms}
		r.Process(&activity.Batch{Time: kernel.End, Records: []activity.Record{kernel}})
	}
	for _, r := range []*rig{p, q} {
		r.Close()
		assert.InDelta(t, 0.05, r.total(semconv.MetricCostTime), 1e-9, "a half")
	}
}

func TestBridgesShareANodeAcrossGoroutines(t *testing.T) {
	m := newMachine(t)
	m.sampled = true
	var all []*rig
	var group sync.WaitGroup
	for i := range int64(4) {
		r := m.process(Config{Unscoped: true})
		all = append(all, r)
		group.Go(func() {
			for at := i * ms; at < 3*second; at += 10 * ms {
				b := &activity.Batch{Time: t0 + at + 2*ms}
				r.kernel(b, 0, "k", at, at, at+2*ms).Device = 3
				send(r, b)
			}
			r.Close()
		})
	}
	m.processes = nil
	m.runUntil(3 * second)
	group.Wait()
	m.processes = all
	assert.InDelta(t, 1.5, m.sum(semconv.MetricCostTime), 1e-6, "the time")
}
