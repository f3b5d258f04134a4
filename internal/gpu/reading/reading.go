// Package reading turns what any vendor's driver says of a device into the samples
// of package semconv's device metrics. Start at [Reading]; a [Total] serves the driver's running counts.
package reading

import (
	"cmp"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// MaxProcessSeries bounds the processes of a device that get a series: those with the most memory.
const MaxProcessSeries = 32

// Dimensions that several metrics have.
var (
	TypeGPU     = Dimension(semconv.HWType, "gpu")
	TaskGeneral = Dimension(semconv.HWGPUTask, "general")
)

// Dimension makes an attribute of a sample.
func Dimension[T string | int64](key attribute.Key, v T) activity.Attribute {
	return activity.Attribute{Key: string(key), Value: v}
}

// A Reading adds one device's samples to a batch. It starts when the last one ended.
type Reading struct {
	Batch      *activity.Batch
	Of         uint32 // the device's index
	Start, End int64
}

// Since adds a value for the time from start on.
func (r *Reading) Since(start int64, m *semconv.Metric, v float64, dimensions ...activity.Attribute) {
	r.Batch.Counters = append(r.Batch.Counters, activity.CounterSample{
		Name:       m.Name,
		Device:     r.Of,
		Start:      start,
		End:        r.End,
		Value:      v,
		Dimensions: dimensions,
	})
}

// Mean adds a ratio or a rate, for the time since the last reading.
func (r *Reading) Mean(m *semconv.Metric, v float64, dimensions ...activity.Attribute) {
	r.Since(r.Start, m, v, dimensions...)
}

// Level adds a value of this moment.
func (r *Reading) Level(m *semconv.Metric, v float64, dimensions ...activity.Attribute) {
	r.Since(r.End, m, v, dimensions...)
}

// Memory adds the metrics of a memory whose size is not zero.
func (r *Reading) Memory(used, size uint64) {
	r.Level(semconv.MetricMemoryUsage, float64(used))
	r.Level(semconv.MetricMemoryLimit, float64(size))
	r.Level(semconv.MetricMemoryUtilization, float64(used)/float64(size))
}

// Processes adds their number, and the bytes that each pid is known to use. It returns the pids that got a series.
func (r *Reading) Processes(count int, used map[uint32]uint64) []uint32 {
	r.Level(semconv.MetricProcessCount, float64(count))
	pids := slices.SortedFunc(maps.Keys(used), func(a, b uint32) int {
		return cmp.Or(cmp.Compare(used[b], used[a]), cmp.Compare(a, b))
	})
	extra := len(pids) - MaxProcessSeries
	if extra > 0 {
		pids = pids[:MaxProcessSeries]
		r.Batch.Lost = append(r.Batch.Lost, activity.Count{Reason: semconv.ReasonSeriesLimit, N: uint64(extra)})
	}
	for _, pid := range pids {
		r.Level(semconv.MetricProcessMemory, float64(used[pid]), Dimension(semconv.ProcessPID, int64(pid)))
	}
	return pids
}
