package diagnose

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// launchRule finds that the device waited for each next launch. The time lost is that of the short gaps between
// launches, and of the way of each launch to the idle device. The evidence has the launches and the time of their work.
var launchRule = &rule{
	kind: semconv.FindingLaunchBound,
	rank: rankFault,
	find: func(_ *Examiner, s *Stretch, f *Finding) bool {
		f.Lost = s.Stalls[PartLaunching].Lost
		f.Evidence.Count = s.Launches
		f.Evidence.Time = s.Account[PartOwn] - s.IdleWhileHeld
		f.Evidence.IsEstimate = s.IdleWhileHeld > 0
		return f.Lost > 0
	},
	// Every program loses some time in launching.
	notableShare: func(*Finding) float64 { return 0.2 },
	message:      describeLaunches,
	advice: func(*Finding) string {
		return "Launch fewer and larger kernels: use a CUDA graph, torch.compile or larger batches."
	},
}

func describeLaunches(f *Finding) string {
	e := &f.Evidence
	launches := countText(e.Count, "launch", "launches")
	if e.IsEstimate || e.Count == 0 {
		return fmt.Sprintf("The GPU kept up with the host through %s, and waited for them for %s.",
			launches, lostText(f))
	}
	return fmt.Sprintf("The GPU waited for the host between %s, whose work took %s on average, which cost %s.",
		launches, durationText(e.Time/e.Count), lostText(f))
}
