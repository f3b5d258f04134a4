// Package nvidia is the [gpu.Backend] for NVIDIA GPUs. The work is done in the folders below it:
//
//	cuptitrace  captures work with CUPTI, and decodes its records
//	cuptilib    loads CUPTI, and owns its buffers and its subscriber slot
//	cuptiabi    CUPTI's versions, kinds and record layouts
//	nvperf      lists and samples hardware counters
//	nvcounters  the names of counters: presets, units and roles
//	nvml        device metrics
//	cuda        the few calls of the driver that the others need
//	nvtools     NVIDIA's part of the commands doctor and counters
package nvidia

import (
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/counters"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/dl"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuda"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptitrace"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/nvcounters"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/nvml"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/nvperf"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/reading"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/ring"
)

// ringVendor is OTELGPU_NVIDIA of capture/ring.h.
const ringVendor = 0

// samplerReadInterval does not depend on the time between samples, since the GPU keeps samples until they are read.
const samplerReadInterval = 100 * time.Millisecond

// Backend implements [gpu.Backend], which describes the methods.
type Backend struct{}

func (Backend) Name() string { return "nvidia" }

func (Backend) Present() bool {
	_, err := dl.Open("libcuda.so.1", false)
	return err == nil
}

func (Backend) OpenCapture(options gpu.CaptureOptions) (activity.Capturer, error) {
	source, err := cuptitrace.NewSource(cuptitrace.Options{
		Stacks:         options.Stacks,
		GraphNodes:     options.GraphNodes,
		WholeGraphs:    options.WholeGraphs,
		Memory:         options.Memory,
		RingSize:       options.RingSize,
		KernelCounters: options.KernelCounters,
	})
	if err != nil {
		return nil, err
	}
	if err := source.GraphsWarning(); err != nil {
		options.Warn(err)
	}
	return source, nil
}

func (Backend) CheckLightMode() error { return nil }

func (Backend) SetProfiler(on bool) error { return cuda.SetProfiler(on) }

func (Backend) RingVendor() uint32 { return ringVendor }

func (Backend) NewDecoder(r *ring.Ring) ring.Decoder { return cuptitrace.NewDecoder(r) }

func (Backend) OpenMetrics() (reading.Source, error) { return nvml.Open() }

func (Backend) Presets() []string { return nvcounters.Presets() }

func (Backend) ExpandCounters(list []string, use counters.Use) ([]string, error) {
	return nvcounters.Expand(list, use)
}

func (Backend) CheckSampleInterval(interval time.Duration) error {
	return nvperf.CheckInterval(interval)
}

func (Backend) OpenSampler(options gpu.SamplerOptions) (activity.Source, error) {
	return nvperf.NewSampler(nvperf.SamplerOptions{
		Counters: options.Counters,
		Interval: options.Interval,
		Warn:     options.Warn,
		Wait:     true,
	})
}

func (Backend) SamplerReadInterval(time.Duration) time.Duration { return samplerReadInterval }
