package collective

import (
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

const (
	// maxRecent is how many intervals of compute are gathered before they are merged.
	maxRecent = 1 << 11

	// maxSegments bounds the union of a device's compute. Past it, the oldest times lose their detail.
	maxSegments = 1 << 15
)

// computeTimes knows when a process computed on one device.
type computeTimes struct {
	// isNeeded says that the device has had a collective. Until then only the recent times are kept, so that a
	// process that never communicates pays for no more than an append.
	isNeeded bool

	recent []interval.Interval
	merger interval.Merger
	union  interval.Union
}

func (st *Stage) computeOn(d *work.Device) *computeTimes {
	for len(st.compute) <= d.Slot {
		st.compute = append(st.compute, &computeTimes{union: interval.Union{Limit: maxSegments}})
	}
	return st.compute[d.Slot]
}

func (c *computeTimes) add(during interval.Interval) {
	c.recent = append(c.recent, during)
	switch {
	case len(c.recent) < maxRecent:
	case c.isNeeded:
		c.merge()
	default:
		c.recent = slices.Delete(c.recent, 0, maxRecent/2)
	}
}

func (c *computeTimes) merge() {
	merged, _ := c.merger.Merge(c.recent)
	c.union.Add(merged, nil)
	c.recent = c.recent[:0]
}

// within returns the nanoseconds of an interval in which there was compute.
func (c *computeTimes) within(during interval.Interval) int64 {
	c.merge()
	return c.union.Within(during)
}
