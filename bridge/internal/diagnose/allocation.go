package diagnose

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/apiname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// fewFrees is the share of a stall's calls that may be frees, if the stall is to be the effect of a leak.
const fewFrees = 0.1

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

// Explains reports whether another finding of the same run is an effect of this one, and so should be told after it.
// A leak explains a stall in allocations of memory that is not freed.
func (f *Finding) Explains(other *Finding) bool {
	if f.Kind != semconv.FindingMemoryGrowth || other.Kind != semconv.FindingAllocationStall {
		return false
	}
	var frees int64
	for _, cause := range other.Evidence.Causes {
		if apiname.Describe(cause.Name).Kind == activity.CallFree {
			frees += cause.Count
		}
	}
	return float64(frees) <= fewFrees*float64(other.Evidence.Count)
}
