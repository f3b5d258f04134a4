// Package doctor finds out what works on this machine, and what would help. Each exported function is
// one group of checks. What differs by vendor is behind [gpu.Tools].
package doctor

import (
	"io/fs"
	"os"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/check"
)

// Capture checks the driver and the vendor's tracer, then traces a kernel on each
// GPU. It starts CUDA or HIP in this process.
func Capture(vendor gpu.Tools) []check.Result { return vendor.CheckCapture(units.Duration) }

// Counters says whether this process may read hardware counters. It goes by the driver's rule and
// does not try, since that would take the counters from whoever has them or is about to.
func Counters(vendor gpu.Tools) []check.Result { return counterAccess(vendor, os.DirFS("/proc")) }

func counterAccess(vendor gpu.Tools, proc fs.FS) []check.Result {
	return vendor.CheckCounterAccess(check.OwnCapabilities(proc), proc)
}
