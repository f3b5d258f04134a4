package otelgpu

import (
	"go.opentelemetry.io/otel"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/config"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu"
)

// openGPU opens the source of the machine's vendor.
func openGPU(c settings) (activity.Capturer, error) {
	return c.hardware.Backend.OpenCapture(gpu.CaptureOptions{
		GraphNodes:      c.Graphs == config.GraphsByNode,
		WholeGraphs:     c.Graphs == config.GraphsWhole,
		Memory:          c.Mode == config.ModeAlways,
		Stacks:          c.Stacks == config.ChosenOn,
		RingSize:        c.RingSize,
		KernelCounters:  c.KernelCounters,
		SampledCounters: c.hardware.Counters,
		Warn:            otel.Handle,
	})
}
