package bridge

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// serve adds a request that launches a kernel at a time, and has ended by the kernel's end.
func (m *machine) serve(p *rig, start, end int64) {
	m.runUntil(start)
	m.add(p, m.request(p, "a", interval.New(start, end)), start, end, use{})
	m.runUntil(end)
}

func TestANeighbourCostsWhatItTook(t *testing.T) {
	small := &tenant{share: 0.2, kernel: 250 * microsecond}
	large := &tenant{share: 0.6, kernel: 1500 * microsecond}
	takeTurns(small, large)
	lost := -small.timeHad(interval.New(0, 2*tenantsEnd))
	for _, r := range small.requests {
		lost += r.extent().Length()
	}
	for _, level := range []activity.Level{activity.LevelFull, activity.LevelLight} {
		for _, name := range []string{"large (pid 2)", "a process that is not traced"} {
			found := &findingsOfKind{kind: semconv.FindingNoisyNeighbour}
			m := newMachine(t)
			m.addTenant(small, "small", 1, level, found)
			if name == "large (pid 2)" {
				m.addTenant(large, "large", 2, level)
			} else {
				m.addUntracedTenant(large)
			}
			m.runTenants()
			assert.InEpsilon(t, lost, found.sum.Lost, 0.25, "%s at the level %s", name, level)
			assert.Contains(t, found.sum.Message(), "The GPU was shared with "+name+", which cost")
		}
	}
}

func TestARequestWaitsForTheReadingThatShowsItsNeighbour(t *testing.T) {
	m := newMachine(t)
	m.others = 1
	p := m.process(Config{})
	m.add(nil, 0, 3*second, 4*second, use{})
	m.serve(p, 3100*ms, 3150*ms)
	m.runUntil(4700 * ms)
	assert.Equal(t, map[string]int{semconv.NeighbourUntraced: 1}, p.marked())
}

func TestThrottling(t *testing.T) {
	for _, c := range []struct {
		reason    string
		gigahertz float64 // of 2
		message   string  // empty for no finding
	}{
		{"thermal_software", 1.5, "Heat held the GPU's clock at 75% of its highest for 400 ms of work"},
		{"power_cap", 1, "The power limit held the GPU's clock at 50% of its highest for 400 ms of work"},
		{"power_cap", 1.5, ""},
		{"idle", 0.3, ""},
	} {
		found := &findingsOfKind{kind: semconv.FindingThrottled}
		m := newMachine(t)
		p := m.process(Config{Observers: []Observer{found}})
		m.moreReadings = func(during interval.Interval) []activity.CounterSample {
			gigahertz, share := 2.0, 0.0
			if during.End > 3*second {
				gigahertz, share = c.gigahertz, 1
			}
			return []activity.CounterSample{
				counterSample(semconv.MetricClock.Name, interval.New(during.End, during.End), gigahertz*1e9,
					activity.Attribute{Key: string(semconv.ClockDomain), Value: "sm"}),
				counterSample(semconv.MetricThrottled.Name, during, share,
					activity.Attribute{Key: string(semconv.ThrottleReason), Value: c.reason}),
			}
		}
		m.serve(p, 1100*ms, 1500*ms)
		m.serve(p, 4100*ms, 4500*ms)
		m.runUntil(7 * second)
		if c.message == "" {
			assert.Zero(t, found.n, c)
			continue
		}
		assert.InDelta(t, float64(400*ms)*(1-c.gigahertz/2), found.sum.Lost, float64(ms), c)
		assert.Contains(t, found.sum.Message(), c.message)
	}
}

func TestARefusalGetsTheFreeMemoryFromTheDriverAndTheLaterAllocations(t *testing.T) {
	for name, want := range map[string]string{
		"cudaMalloc":     "in cudaMalloc while about 5.0 GB of 80 GB were free.",
		"cudaMallocHost": "in cudaMallocHost.",
	} {
		m := newMachine(t)
		failures := &failureObserver{}
		p := m.process(Config{Observers: []Observer{failures}})
		m.moreReadings = func(during interval.Interval) []activity.CounterSample {
			at := interval.New(during.End, during.End)
			used := map[int64]float64{2 * second: 10e9}[during.End] // The process is gone by the next reading.
			return []activity.CounterSample{
				counterSample(semconv.MetricMemoryUsage.Name, at, used),
				counterSample(semconv.MetricMemoryLimit.Name, at, 80e9),
			}
		}
		m.runUntil(2500 * ms)
		at := t0 + m.now - processBehind
		call := activity.Call{Kind: activity.CallAllocate, Name: name, Thread: 7, Start: at, End: at, Error: refused}
		send(p, &activity.Batch{
			Time:  t0 + m.now,
			Calls: []activity.Call{call},
			Allocations: []activity.Allocation{
				{Device: 3, Address: 1, Bytes: 10e9, Time: at - second},
				{Device: 3, Address: 2, Bytes: 75e9, Time: at - 2*ms},
				{Device: 3, Address: 1, Bytes: 10e9, Time: at - ms, Freed: true},
			},
		})
		m.runUntil(5 * second)
		require.Len(t, failures.diagnoses, 1)
		assert.Contains(t, failures.diagnoses[0].Findings[0].Message(), want)
	}
}

func TestAnXidGoesToTheProcessThatFaultedThen(t *testing.T) {
	m := newMachine(t)
	failures := &failureObserver{}
	p := m.process(Config{Observers: []Observer{failures}})
	m.moreReadings = func(during interval.Interval) []activity.CounterSample {
		code := map[int64]int64{second: 13, 5 * second: 43}[during.End]
		xid := activity.Attribute{Key: string(semconv.Xid), Value: code}
		return []activity.CounterSample{counterSample(semconv.MetricXidErrors.Name, during, float64(min(code, 1)), xid)}
	}
	m.serve(p, 4*second, 4200*ms)
	at := t0 + m.now - processBehind
	wait := activity.Call{Kind: activity.CallWait, Thread: 7, Start: at, End: at, Error: faulted}
	send(p, &activity.Batch{Time: t0 + m.now, Calls: []activity.Call{wait}})
	m.runUntil(7 * second)
	require.Len(t, failures.diagnoses, 1)
	assert.Equal(t, []int64{43}, failures.diagnoses[0].Failure.Xids)
	assert.Contains(t, failures.diagnoses[0].Findings[0].Message(), faulted+" (Xid 43)")
}
