package cost

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

// The bridge's tests check costs and counters against a simulated machine. These check the bounds on memory.

const (
	t0     = int64(1_700_000_000 * time.Second)
	second = int64(time.Second)
)

// newProcess returns a process that has a machine to itself, with its one device.
func newProcess(maxBacklog int) (*Process, *work.Device) {
	m := meter.New(10)
	return NewProcess(Config{MaxSeries: 10, MaxBacklog: maxBacklog}, NewMachine(nil), m), work.NewDevices(m).Find(0)
}

func TestALedgerSharesOutManyUsagesAsItDoesFew(t *testing.T) {
	const count = 5*chunkSize + 7
	for _, together := range []int{1, 1000, count} {
		var l ledger
		l.drawFrom(new(energy), 1)
		c := &client{}
		short := &account{client: c}
		late := &account{client: c}
		long := &account{client: c}
		var usages []usage
		for i := range int64(count) {
			usages = append(usages, usage{interval.New(20*i, 20*i+8), short})
		}
		for i := range int64(count) {
			usages = append(usages, usage{interval.New(20*(count-i)-18, 20*(count-i)-12), late})
		}
		usages = append(usages, usage{interval.New(0, 20*count), long})
		for some := range slices.Chunk(usages, together) {
			l.add(some, math.MaxInt)
		}
		l.settle(7*count + 3)
		l.settle(20 * count)
		assert.InDelta(t, 3*count, short.nanoseconds, 1e-6)
		assert.InDelta(t, 2*count, late.nanoseconds, 1e-6)
		assert.InDelta(t, 15*count, long.nanoseconds, 1e-6)
		assert.Zero(t, l.backlog.len())
		assert.LessOrEqual(t, cap(l.backlog.ready), count, "the usages that were unpacked at once")
	}
}

func TestAFloodOfLongRecordsIsMerged(t *testing.T) {
	p, d := newProcess(math.MaxInt)
	for i := range int64(3 * maxLongRecords) {
		p.Add(interval.New(t0+i, t0+second), activity.LevelFull, d, nil, nil)
	}
	p.Post(t0+second, 0)
	assert.Equal(t, maxLongRecords+1, p.machine.gpus["gpu0"].ledger.backlog.len())
}

func TestTheOlderHalfOfAFullBacklogStopsWaiting(t *testing.T) {
	const maxBacklog = 1 << 16
	p, d := newProcess(maxBacklog)
	for i := range int64(maxBacklog + 1000) {
		p.Add(interval.New(t0+i*100, t0+i*100+30+i%4*40), activity.LevelFull, d, nil, nil)
	}
	p.Post(t0+second, 0)
	waiting := p.machine.gpus["gpu0"].ledger.backlog.len()
	assert.LessOrEqual(t, waiting, maxBacklog)
	assert.GreaterOrEqual(t, waiting, maxBacklog/3)

	p.CloseDevice(d, t0+second, 0)
	assert.Empty(t, p.machine.gpus, "the devices that only a process that has ended knew of")
}

func TestATrackForgetsOldSamples(t *testing.T) {
	const ms = int64(time.Millisecond)
	var g gpu
	c := &counter{}
	for at := t0; at < t0+42*second; at += ms {
		g.addToTrack(c, point{interval.New(at, at+ms), 1})
	}
	assert.LessOrEqual(t, len(g.tracks[0].points), 15_001)
}

func TestAPresenceSortsItsBurstsAndForgetsOldOnes(t *testing.T) {
	var p presence
	const step = 2 * shortestSwitch
	for at := t0; at < t0+5*presenceBursts*step; at += 2 * step {
		p.add([]usage{{Interval: interval.New(at+step, at+step+10)}, {Interval: interval.New(at, at+10)}})
	}
	assert.LessOrEqual(t, len(p.bursts), 2*presenceBursts)
	busy, _ := p.shares(interval.New(p.end()-100*step, p.end()))
	assert.InDelta(t, 10/float64(step), busy, 1e-9)
}
