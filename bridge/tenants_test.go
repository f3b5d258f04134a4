package bridge

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// The simulated GPU takes turns as an H100 does.
const (
	simulatedTurn   = 2100 * microsecond
	simulatedSwitch = 170 * microsecond
	simulatedGap    = microsecond // between two kernels

	tenantPeriod   = 50 * ms // Each has one request in it.
	tenantRequests = 60
	tenantsStart   = 2 * second
	tenantsEnd     = tenantsStart + tenantRequests*tenantPeriod
)

// A tenant is a process that keeps a simulated GPU busy for a share of the time.
type tenant struct {
	share  float64
	kernel int64 // the length of each

	requests []*tenantRequest
	waiting  []*tenantRequest    // those that have not ended
	had      []interval.Interval // when its kernels really ran
}

type tenantRequest struct {
	arrival int64
	left    int64               // of its work
	kernels []interval.Interval // as a tracer sees them, with the other tenants' turns inside
}

func (r *tenantRequest) extent() interval.Interval {
	return r.kernels[0].Spanning(r.kernels[len(r.kernels)-1])
}

// timeHad returns for how long the tenant's kernels really ran in an interval.
func (n *tenant) timeHad(during interval.Interval) (sum int64) {
	for _, had := range n.had {
		sum += had.Overlap(during)
	}
	return sum
}

func (n *tenant) seconds() float64 { return interval.Seconds(n.timeHad(interval.New(0, 2*tenantsEnd))) }

func (n *tenant) wantsGPU(at int64) bool { return len(n.waiting) > 0 && n.waiting[0].arrival <= at }

// takeTurn runs the tenant's work from a time on, and returns when it stops.
func (n *tenant) takeTurn(at int64) int64 {
	for end := at + simulatedTurn; at < end && n.wantsGPU(at); {
		r := n.waiting[0]
		if r.left%n.kernel == 0 {
			r.kernels = append(r.kernels, interval.New(at, at))
		}
		step := min((r.left-1)%n.kernel+1, end-at)
		n.had = append(n.had, interval.New(at, at+step))
		r.left -= step
		at += step
		r.kernels[len(r.kernels)-1].End = at
		if r.left%n.kernel == 0 {
			at += simulatedGap
		}
		if r.left == 0 {
			n.waiting = n.waiting[1:]
		}
	}
	return at
}

// takeTurns simulates the requests of some tenants on one GPU.
func takeTurns(tenants ...*tenant) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, n := range tenants {
		work := int64(n.share*float64(tenantPeriod)+0.5) / n.kernel * n.kernel
		for start := tenantsStart; start < tenantsEnd; start += tenantPeriod {
			n.requests = append(n.requests, &tenantRequest{arrival: start + random.Int64N(tenantPeriod), left: work})
		}
		n.waiting = n.requests
	}
	var last *tenant
	for at := tenantsStart; at < tenantsEnd+second; at += simulatedGap {
		for _, n := range tenants {
			if !n.wantsGPU(at) {
				continue
			}
			if n != last {
				at += simulatedSwitch
			}
			last = n
			at = n.takeTurn(at)
		}
	}
}

// request gives a process a scope with its end, which may both lie ahead.
func (m *machine) request(p *rig, operation string, during interval.Interval) uint64 {
	scope := m.begin(p, activity.Scope{Operation: operation, Start: during.Start})
	end := activity.ScopeEnd{ID: scope, Time: t0 + during.End - processBehind}
	send(p, &activity.Batch{Time: t0 + m.now, ScopeEnds: []activity.ScopeEnd{end}})
	return scope
}

// addTenant starts a traced process that does a tenant's work, in one request for each of the tenant's.
func (m *machine) addTenant(n *tenant, name string, pid int64, level activity.Level, observers ...Observer) *rig {
	p := m.process(Config{Observers: observers})
	send(p, &activity.Batch{Time: t0, Resource: []activity.Attribute{
		{Key: "service.name", Value: name},
		{Key: string(semconv.ProcessPID), Value: pid},
	}})
	for _, r := range n.requests {
		scope := m.request(p, name, r.extent())
		if level == activity.LevelLight {
			m.add(p, scope, r.extent().Start, r.extent().End, use{}).isRun = true
			continue
		}
		for _, k := range r.kernels {
			m.add(p, scope, k.Start, k.End, use{})
		}
	}
	return p
}

// addUntracedTenant lets only the driver see a tenant's work.
func (m *machine) addUntracedTenant(n *tenant) {
	m.others++
	for _, r := range n.requests {
		m.add(nil, 0, r.extent().Start, r.extent().End, use{})
	}
}

// measureTenants makes the driver say how much each tenant took, by its process ids.
func (m *machine) measureTenants(byPID map[int64]*tenant) {
	m.moreReadings = func(during interval.Interval) (samples []activity.CounterSample) {
		for pid, n := range byPID {
			share := float64(n.timeHad(during)) / float64(max(during.Length(), 1))
			samples = append(samples, counterSample(semconv.MetricProcessUtilization.Name, during, share,
				activity.Attribute{Key: string(semconv.ProcessPID), Value: pid}))
		}
		return samples
	}
}

func (m *machine) runTenants() {
	m.runUntil(tenantsEnd + 3*second)
	m.close()
}

// billed returns the seconds that a process's operations have been charged.
func (r *rig) billed() float64 {
	stopped := r.total(semconv.MetricCostTime, semconv.CostRemainder.String(semconv.RemainderStopped))
	return r.total(semconv.MetricCostTime) - stopped
}

// marked counts the summaries of a process by their gpu.neighbour.
func (r *rig) marked() map[string]int {
	counts := map[string]int{}
	for _, tree := range r.ofType(semconv.TypeSummary) {
		counts[text(&tree.Summary, semconv.Neighbour)]++
	}
	return counts
}

func TestTracedTenantsPayForTheirOwnTurns(t *testing.T) {
	for _, c := range []struct {
		level        activity.Level
		small, large int64 // the lengths of their kernels, in µs
	}{
		{activity.LevelFull, 250, 1500},
		{activity.LevelFull, 2000, 200},
		{activity.LevelFull, 50, 15000},
		{activity.LevelFull, 5000, 10000},
		{activity.LevelLight, 250, 1500},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			small := &tenant{share: 0.2, kernel: c.small * microsecond}
			large := &tenant{share: 0.6, kernel: c.large * microsecond}
			takeTurns(small, large)
			m := newMachine(t)
			p := m.addTenant(small, "small", 1, c.level)
			q := m.addTenant(large, "large", 2, c.level)
			m.runTenants()
			ofSmall := p.billed()
			ofLarge := q.billed()
			t.Logf("billed %.3f s of %.3f, and %.3f s of %.3f", ofSmall, small.seconds(), ofLarge, large.seconds())
			assert.InEpsilon(t, 3, ofLarge/ofSmall, 0.07)
			assert.InEpsilon(t, small.seconds(), ofSmall, 0.1)
			assert.Zero(t, m.sum(semconv.MetricCostInflatedTime))
			busy := interval.Seconds(m.busy(interval.New(0, m.now)))
			assert.InDelta(t, busy, m.sum(semconv.MetricCostTime), 1e-6, "all time")
			assert.InDelta(t, m.joules, m.sum(semconv.MetricCostEnergy), 1e-3, "all energy")

			overlapped := 0
			for _, r := range small.requests {
				overlapped += int(min(large.timeHad(r.extent()), 1))
			}
			assert.InDelta(t, overlapped, p.marked()[semconv.NeighbourTraced], 3)
			assert.Positive(t, p.marked()[""], "the requests that had the GPU to themselves")
		})
	}
}

// An even split would give the short kernels half of their time, and the long one the gaps between them.
func TestATurnInsideAnotherProcesssKernelIsNotThatKernels(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	q := m.process(Config{})
	m.add(p, m.begin(p, activity.Scope{Operation: "long"}), 3010*ms, 3014*ms, use{})
	scope := m.begin(q, activity.Scope{Operation: "short"})
	for at := 3011 * ms; at < 3013*ms; at += 20 * microsecond {
		m.add(q, scope, at, at+10*microsecond, use{})
	}
	m.runUntil(6 * second)
	assert.InDelta(t, 0.001, q.billed(), 1e-8)
	// The two switches are nobody's either.
	assert.InDelta(t, 0.00201-2*170e-6, p.billed(), 1e-8)
}

// Under MPS, and on AMD GPUs, processes do not take turns.
func TestProcessesThatRunAtOnceSplitTheTimeEvenly(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	q := m.process(Config{})
	for r, kernel := range map[*rig]int64{p: ms, q: 20 * microsecond} {
		scope := m.begin(r, activity.Scope{Operation: "a"})
		for at := 3010 * ms; at < 3050*ms; at += kernel {
			m.add(r, scope, at, at+kernel, use{})
		}
	}
	m.runUntil(6 * second)
	assert.InDelta(t, 0.02, p.billed(), 1e-6)
	assert.InDelta(t, 0.02, q.billed(), 1e-6)
}

func TestATenantBesideAnUntracedOne(t *testing.T) {
	small := &tenant{share: 0.2, kernel: 250 * microsecond}
	large := &tenant{share: 0.6, kernel: 1500 * microsecond}
	takeTurns(small, large)
	for name, c := range map[string]struct {
		driver     map[int64]*tenant
		isInflated bool
	}{
		"the driver measures both":   {map[int64]*tenant{1: small, 2: large}, false},
		"the driver has other pids":  {map[int64]*tenant{71: small, 72: large}, true},
		"the driver measures no one": {nil, true},
	} {
		for _, level := range []activity.Level{activity.LevelFull, activity.LevelLight} {
			t.Run(fmt.Sprint(name, ", ", level), func(t *testing.T) {
				t.Parallel()
				m := newMachine(t)
				p := m.addTenant(small, "small", 1, level)
				m.addUntracedTenant(large)
				m.measureTenants(c.driver)
				m.runTenants()
				billed := p.billed()
				if c.isInflated {
					require.Greater(t, billed, 1.4*small.seconds())
					assert.InEpsilon(t, billed, p.total(semconv.MetricCostInflatedTime), 0.1)
				} else {
					assert.InEpsilon(t, small.seconds(), billed, 0.15)
					assert.Zero(t, p.total(semconv.MetricCostInflatedTime))
				}
				assert.Greater(t, p.marked()[semconv.NeighbourUntraced], tenantRequests*2/3)
			})
		}
	}
}

func TestAProcessThatOnlyHasTheDeviceOpenIsNoNeighbour(t *testing.T) {
	alone := &tenant{share: 0.6, kernel: 1500 * microsecond}
	takeTurns(alone)
	for _, driver := range []map[int64]*tenant{nil, {1: alone, 2: {}}, {71: alone, 72: {}}} {
		m := newMachine(t)
		p := m.addTenant(alone, "alone", 1, activity.LevelFull)
		m.others = 1
		m.measureTenants(driver)
		m.runTenants()
		assert.Equal(t, map[string]int{"": tenantRequests}, p.marked())
		assert.InEpsilon(t, alone.seconds(), p.billed(), 1e-3)
		assert.Zero(t, p.total(semconv.MetricCostInflatedTime))
	}
}

func TestAProcesssOwnUncapturedWorkIsNoNeighbour(t *testing.T) {
	m := newMachine(t)
	p := m.process(Config{})
	m.others = 1
	for at := 2 * second; at < 6*second; at += 500 * ms {
		m.add(p, m.begin(p, activity.Scope{Operation: "a"}), at, at+10*ms, use{})
		m.add(nil, 0, at+10*ms, at+400*ms, use{})
		m.runUntil(at + 500*ms)
		send(p, &activity.Batch{Time: t0 + m.now, Skipped: []activity.Count{{Reason: "not_sampled", N: 39}}})
	}
	m.runTenants()
	assert.Equal(t, map[string]int{"": 8}, p.marked())
}
