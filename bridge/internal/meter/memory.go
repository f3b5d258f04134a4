package meter

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
)

const (
	// maxLiveBlocks bounds the blocks that are followed. Further allocations are not counted.
	maxLiveBlocks = 1 << 18

	// freedGeneration is the size of a generation of the freed blocks that are remembered.
	freedGeneration = 1 << 14
)

type block struct {
	device  uint32
	address uint64
	bytes   uint64
}

// Memory counts the device memory that a process has allocated.
//
// Threads report in any order, and a block may be freed that was allocated before capture began. So Memory keeps
// the time of the latest report of each block, and ignores older ones.
type Memory struct {
	live  map[block]int64
	freed aging.Map[block, int64]
	bytes int64 // of the live blocks
}

// NewMemory returns a Memory that knows no blocks.
func NewMemory() *Memory {
	m := &Memory{live: map[block]int64{}}
	m.freed.Limit = freedGeneration
	return m
}

// Bytes returns the size of the live blocks on all devices.
func (m *Memory) Bytes() int64 { return m.bytes }

// Add counts a block that was allocated or freed on a device.
func (m *Memory) Add(a activity.Allocation, d *Device) {
	key := block{a.Device, a.Address, a.Bytes}
	latest, isLive := m.live[key]
	if !isLive {
		latest, _ = m.freed.Get(key)
	}
	if a.Time < latest {
		return
	}
	switch {
	case a.Freed:
		m.freed.Put(key, a.Time)
		delete(m.live, key)
		if isLive {
			d.meter.Add(d.series.memory, -int64(a.Bytes))
			m.bytes -= int64(a.Bytes)
		}
	case isLive:
		m.live[key] = a.Time
	case len(m.live) < maxLiveBlocks:
		m.live[key] = a.Time
		d.meter.Add(d.series.memory, int64(a.Bytes))
		m.bytes += int64(a.Bytes)
	}
}
