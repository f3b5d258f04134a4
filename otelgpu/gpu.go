package otelgpu

import (
	"errors"

	"go.opentelemetry.io/otel"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/capture"
	"github.com/otelgpu/opentelemetry-gpu/internal/vendors"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/cupti"
	"github.com/otelgpu/opentelemetry-gpu/otelgpu/rocm"
)

// openGPU opens the source of the machine's vendor.
func openGPU(c config) (activity.Capturer, error) {
	if c.hardware.Vendor == vendors.AMD {
		return openAMD(c)
	}
	return openNVIDIA(c)
}

func openNVIDIA(c config) (activity.Capturer, error) {
	source, err := cupti.NewSource(cupti.SourceOptions{
		GraphNodes: c.graphNodes, Memory: c.mode == ModeAlways, RingSize: c.ringSize, KernelCounters: c.kernelCounters,
	})
	if err != nil {
		return nil, err
	}
	if library, err := cupti.Open(); err == nil && c.mode != ModeAlways && !library.Version().AtLeast(12, 6) {
		otel.Handle(errors.New("otelgpu: CUPTI before 12.6 can deadlock the program if capture is switched while a module loads; " +
			"use mode always, or a later CUPTI"))
	}
	switch whole := capture.WholeGraphs(); {
	case !whole && !c.graphNodes:
		otel.Handle(errors.New("otelgpu: CUDA started before otelgpu did, so graphs are traced node by node, " +
			"which slows them; call otelgpu.Start before the first CUDA call"))
	case whole && c.graphNodes:
		otel.Handle(errors.New("otelgpu: graphs are traced whole, as in the session before, since this CUPTI cannot safely stop that; " +
			"ask for graph nodes in the first session, or use CUPTI 13.0 Update 1 or later"))
	}
	return source, nil
}

func openAMD(c config) (activity.Capturer, error) {
	if len(c.hardware.Counters) > 0 {
		_ = rocm.ReserveSampler(c.hardware.Counters) // the sampler meets the same error, and tells it
	}
	source, err := rocm.NewSource(rocm.SourceOptions{Memory: c.mode == ModeAlways, RingSize: c.ringSize, KernelCounters: c.kernelCounters})
	if err != nil {
		return nil, err
	}
	return source, nil
}
