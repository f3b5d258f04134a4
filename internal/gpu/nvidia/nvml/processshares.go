package nvml

import (
	"errors"
	"time"
	"unsafe"

	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/reading"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// maxProcessSamples is the room for the samples of one reading. The driver gives one for each process that worked.
const maxProcessSamples = 1 << 10

// processShares reads how much of a GPU's time each process took.
type processShares struct {
	askedAt    uint64 // Unix time in microseconds, which the driver's samples have too
	hasSampled bool   // Some drivers never have a sample, which must not pass for idle processes.
	samples    [maxProcessSamples]processUtilization
}

func (s *processShares) read(r *pass) error {
	since := s.askedAt
	s.askedAt = uint64(time.Now().UnixMicro())
	count := uint32(len(s.samples))
	err := r.library.call("nvmlDeviceGetProcessUtilization", r.handle,
		uintptr(unsafe.Pointer(&s.samples)), uintptr(unsafe.Pointer(&count)), uintptr(since))
	switch {
	case errors.Is(err, errNotFound):
		count = 0
	case errors.Is(err, errLost):
		return err
	case err != nil:
		// Sandboxes refuse the call with all sorts of results, and none is a fault of the device.
		return absence(err.Error())
	}
	samples := s.samples[:min(count, maxProcessSamples)]
	s.hasSampled = s.hasSampled || len(samples) > 0
	// The first answer reaches back to before the last reading.
	if since == 0 || !s.hasSampled {
		return nil
	}
	for _, pid := range r.pids {
		r.Mean(semconv.MetricProcessUtilization, meanShare(samples, pid),
			reading.Dimension(semconv.ProcessPID, int64(pid)))
	}
	return nil
}

// meanShare returns the mean of a process's samples, or zero if it has none.
func meanShare(samples []processUtilization, pid uint32) float64 {
	var sum, n float64
	for _, s := range samples {
		if s.pid == pid && s.smUtil <= 100 {
			sum += float64(s.smUtil) / 100
			n++
		}
	}
	return sum / max(n, 1)
}
