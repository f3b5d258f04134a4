package cuptitrace

import (
	"testing"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuptiabi"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/ring"
)

// BenchmarkDecode decodes the three records of a launch. One launch in four is by another function, as in PyTorch.
func BenchmarkDecode(b *testing.B) {
	external := rawRecord(cuptiabi.KindExternalCorrelation, cuptiabi.ScopeStack, 7, 0, 1)
	kernel := append(rawRecord(cuptiabi.KindKernel), make([]byte, 136)...)
	call := rawRecord(cuptiabi.KindRuntimeAPI, 0, 1000, 0, 5000, 0, 0, 3, 1)
	const usual = "cudaLaunchKernel_v7000"
	names := [...]string{usual, usual, usual, "cuLaunchKernelEx"}
	reader := newRingReader(&ring.Ring{})
	var batch activity.Batch
	for i := 0; b.Loop(); i++ {
		reader.add(&batch, external, "", "")
		reader.add(&batch, kernel, "gemm", "")
		reader.add(&batch, call, names[i%len(names)], "")
		if len(batch.Records) == 1000 {
			batch.Reset()
		}
	}
}
