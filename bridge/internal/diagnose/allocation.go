package diagnose

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// allocationRule finds that the device idled because the host allocated or freed memory. The evidence has the calls.
var allocationRule = &rule{
	kind: semconv.FindingAllocationStall,
	rank: rankFault,
	find: func(_ *Examiner, s *Stretch, f *Finding) bool { return f.take(&s.Stalls[PartAllocation]) },
	message: func(f *Finding) string {
		return fmt.Sprintf("The host allocated or freed memory%s, which left the GPU idle for %s.",
			callsText(f), lostText(f))
	},
	advice: func(*Finding) string {
		return "Reuse buffers or let a caching allocator keep them, and do not call empty_cache() in the loop."
	},
}
