package bridge

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const megabyte = 1e6

// findingsOfKind is an observer that sums the findings of one kind.
type findingsOfKind struct {
	NopObserver
	kind string
	sum  Finding
	n    int
}

func (o *findingsOfKind) Diagnosed(d *Diagnosis) {
	for i := range d.Findings {
		if d.Findings[i].Kind == o.kind {
			o.sum.Kind = o.kind
			o.sum.Merge(&d.Findings[i])
			o.n++
		}
	}
}

// A memoryView is the one way in which a test lets the bridge see memory.
type memoryView string

const (
	inAllocations  memoryView = "allocations"
	inCalls        memoryView = "calls"
	inOwnReadings  memoryView = "the process's readings"
	inOnlyReadings memoryView = "the readings of a device that has no other process"
)

// train runs a step of 20 launches every 50 ms. The process's megabytes follow from the share of its steps so far.
// It leaves the process running.
func train(t *testing.T, view memoryView, length int64, megabytes func(done float64) float64) (*rig, *findingsOfKind) {
	m := newMachine(t)
	found := &findingsOfKind{kind: semconv.FindingMemoryGrowth}
	p := m.process(Config{Observers: []Observer{found}})
	pid := activity.Attribute{Key: string(semconv.ProcessPID), Value: int64(7)}
	send(p, &activity.Batch{Time: t0, Resource: []activity.Attribute{pid}})
	var blocks []activity.Allocation
	var held uint64
	m.moreReadings = func(during interval.Interval) []activity.CounterSample {
		now := interval.New(during.End, during.End)
		return map[memoryView][]activity.CounterSample{
			inOwnReadings:  {counterSample(semconv.MetricProcessMemory.Name, now, float64(held), pid)},
			inOnlyReadings: {counterSample(semconv.MetricMemoryUsage.Name, now, float64(held))},
		}[view]
	}
	for m.now < length {
		b := &activity.Batch{Time: t0 + m.now}
		at := b.Time - processBehind
		var changes []activity.Allocation
		wanted := uint64(megabytes(float64(m.now)/float64(length)) * megabyte)
		for held > wanted {
			freed := blocks[len(blocks)-1]
			blocks = blocks[:len(blocks)-1]
			held -= freed.Bytes
			freed.Freed = true
			freed.Time = at
			changes = append(changes, freed)
		}
		if wanted >= held+2*megabyte {
			block := activity.Allocation{Device: 3, Address: uint64(m.now), Bytes: wanted - held, Time: at}
			blocks = append(blocks, block)
			changes = append(changes, block)
			held = wanted
		}
		for _, change := range changes {
			call := activity.Call{Kind: activity.CallFree, Name: "cuMemFree", Start: at, End: at}
			if !change.Freed {
				call.Kind = activity.CallAllocate
				call.Name = "cuMemAlloc"
				call.Bytes = change.Bytes
			}
			if view == inCalls {
				b.Calls = append(b.Calls, call)
			}
		}
		if view == inAllocations {
			b.Allocations = changes
		}
		run(b, 0, m.now, m.now+ms, kernels("k", 20)).Device = 3
		send(p, b)
		m.runUntil(m.now + 50*ms)
	}
	return p, found
}

func TestALeakIsToldFromMemoryThatIsFilledOnce(t *testing.T) {
	for name, c := range map[string]struct {
		megabytes func(done float64) float64
		isLeak    bool
	}{
		"a leak":                   {func(x float64) float64 { return 5000 + 1200*x }, true},
		"a leak in large blocks":   {func(x float64) float64 { return 5000 + 100*math.Floor(12*x) }, true},
		"a leak after a warm-up":   {func(x float64) float64 { return 100 + 50000*min(x, 0.05) + 1200*x }, true},
		"a steady process":         {func(float64) float64 { return 5000 }, false},
		"an allocator's warm-up":   {func(x float64) float64 { return 5000 - 4000*math.Exp(-5*x) }, false},
		"a pool that is filled":    {func(x float64) float64 { return 5000 + 9000*min(x, 0.7) }, false},
		"one late allocation":      {func(x float64) float64 { return 5000 + 9000*math.Floor(x+0.1) }, false},
		"buffers that come and go": {func(x float64) float64 { return 5000 + 900*math.Mod(20*x, 1) }, false},
		"a trickle":                {func(x float64) float64 { return 5000 + 30*x }, false},
	} {
		for _, view := range []memoryView{inAllocations, inCalls, inOwnReadings, inOnlyReadings} {
			t.Run(fmt.Sprint(name, " in ", view), func(t *testing.T) {
				p, found := train(t, view, 20*second, c.megabytes)
				assert.Zero(t, found.n, "while a pool may still be filling")
				p.Close()
				if !c.isLeak {
					assert.Zero(t, found.n)
					return
				}
				require.Equal(t, 1, found.n)
				assert.InEpsilon(t, 1000*megabyte, found.sum.Evidence.Bytes, 0.11)
				assert.EqualValues(t, found.sum.Evidence.Bytes, p.total(semconv.MetricMemoryGrowth))
				assert.Regexp(t, `grew steadily with the work, by .*B in 17 s and 6,667 launches \(3.. GB a minute\)`,
					found.sum.Message())
			})
		}
	}
}

func TestALeakThatBeginsLateIsReportedWhileTheProcessRuns(t *testing.T) {
	leaksLate := func(x float64) float64 { return 5000 + 9000*max(x-0.6, 0) }
	for _, view := range []memoryView{inAllocations, inOwnReadings} {
		_, found := train(t, view, 600*second, leaksLate)
		assert.Equal(t, 1, found.n, view)
	}
}
