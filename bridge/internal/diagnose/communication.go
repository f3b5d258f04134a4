package diagnose

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// communicationRule finds collectives that no other kernel overlapped. The evidence has their number and whole time.
var communicationRule = &rule{
	kind: semconv.FindingCommunication,
	rank: rankFault,
	find: func(_ *Examiner, s *Stretch, f *Finding) bool {
		f.take(&s.Communication)
		// What another process took is its own finding.
		f.Lost = min(f.Lost, s.Account[PartOwn])
		return f.Evidence.Count > 0 || f.Lost > 0
	},
	message: func(f *Finding) string {
		return fmt.Sprintf("%s ran for %s, and no other kernel overlapped them for %s.",
			countText(f.Evidence.Count, "collective", "collectives"), durationText(f.Evidence.Time), lostText(f))
	},
	advice: func(*Finding) string {
		return "Overlap the collectives with compute or send less, and check whether they wait for a slower rank."
	},
}
