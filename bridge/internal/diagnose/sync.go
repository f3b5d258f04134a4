package diagnose

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// syncRule finds that the host waited for the device, and then left it idle. The time lost is that of the gaps that
// the queued work would have hidden. The evidence has the calls.
var syncRule = &rule{
	kind: semconv.FindingSyncStall,
	rank: rankFault,
	find: func(_ *Examiner, s *Stretch, f *Finding) bool {
		// The calls and the gaps after them may lie in different stretches.
		return f.take(&s.Stalls[PartSync]) || f.Evidence.Count > 0
	},
	message: func(f *Finding) string {
		return fmt.Sprintf("The host waited for the GPU%s, which drained its queue and then left it idle for %s.",
			callsText(f), lostText(f))
	},
	advice: func(*Finding) string {
		return "Wait less often or later (look for .item(), .cpu() or synchronize in the loop), " +
			"or do less on the host after the wait."
	},
}
