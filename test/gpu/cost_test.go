//go:build gpu

package gpu

import (
	"context"
	"testing"

	"github.com/otelgpu/opentelemetry-gpu/otelgpu"
)

// BenchmarkLaunch times empty kernels on one stream, in requests of 1,000, with
// no tracer and then in each mode. It must run before any test of its process.
func BenchmarkLaunch(b *testing.B) {
	d := openDevice()
	stream := d.newStream()
	run := func(name string, gpu *otelgpu.Session) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				check(gpu.Do(context.Background(), func(context.Context) error { d.run(stream, 1000, 1, 1, 0); return nil }))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(1000*b.N), "ns/launch")
		})
	}
	run("no_tracer", nil)
	for _, mode := range []struct {
		name string
		otelgpu.Mode
	}{{"capture_off", otelgpu.ModeRegion}, {"always", otelgpu.ModeAlways}} {
		gpu := must(otelgpu.Start(b.Context(), otelgpu.WithMode(mode.Mode), otelgpu.WithGraphNodes(true)))
		run(mode.name, gpu)
		check(gpu.Shutdown(b.Context()))
	}
	run("after_shutdown", nil)
}
