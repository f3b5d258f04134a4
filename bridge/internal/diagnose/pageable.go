package diagnose

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// pageableRule finds copies from or to pageable memory. The time lost is what they took beyond a pinned copy's time,
// and the idle time that their calls caused by holding the host. The evidence has their number, time and bytes.
var pageableRule = &rule{
	kind: semconv.FindingPageableCopy,
	rank: rankFault,
	find: func(_ *Examiner, s *Stretch, f *Finding) bool {
		f.take(&s.Pageable)
		f.Lost += s.Stalls[PartCopy].Lost
		f.Evidence.blameLines(s.Stalls[PartCopy].Lines)
		f.Evidence.Time += s.Account[PartCopy]
		f.Evidence.IsEstimate = true
		return f.Lost > 0
	},
	message: func(f *Finding) string {
		e := &f.Evidence
		if e.Count == 0 || e.Time == 0 {
			return fmt.Sprintf("Copies with pageable host memory cost %s.", lostText(f))
		}
		rate := bytesText(int64(float64(e.Bytes) / float64(e.Time) * 1e9))
		return fmt.Sprintf("%s with pageable host memory moved %s at %s/s, which cost %s.",
			countText(e.Count, "copy", "copies"), bytesText(e.Bytes), rate, lostText(f))
	},
	advice: func(*Finding) string {
		return "Pin the host memory and copy asynchronously, as with pin_memory=True and non_blocking=True."
	},
}
