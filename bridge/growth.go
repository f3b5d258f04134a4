package bridge

import "github.com/otelgpu/opentelemetry-gpu/activity"

// followMemory takes what a batch, and the driver's readings, say about the process's device memory.
func (b *Bridge) followMemory(batch *activity.Batch) {
	for _, a := range batch.Allocations {
		d := b.devices.Find(a.Device)
		if d != nil {
			b.memory.Add(a, d.Metrics)
			b.growth.NoteAllocated(b.memory.Bytes(), b.timeline.OrNow(a.Time))
		}
	}
	b.growth.Add(batch)
	b.growth.NoteReading(b.cost.MemoryByDriver())
	b.reportGrowth(false)
}

// reportGrowth reports a leak of device memory, if there is one.
func (b *Bridge) reportGrowth(hasEnded bool) {
	finding, during, found := b.growth.Check(b.timeline.Now, hasEnded)
	if found {
		b.meter.Add(b.memoryGrowth, finding.Evidence.Bytes)
		b.reportFinding(finding, during.Start, during.End)
	}
}
