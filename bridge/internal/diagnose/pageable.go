package diagnose

import (
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// causeOthersCopies names what a request waited behind.
const causeOthersCopies = "other requests' copies"

// pageableRule finds copies from or to pageable memory. The time lost is what they took beyond a pinned copy's time,
// the idle time that their calls caused by holding the host, and the wait behind those of other requests. The evidence
// has the number, time and bytes of the request's own copies, and a cause for that wait.
var pageableRule = &rule{
	kind: semconv.FindingPageableCopy,
	rank: rankFault,
	find: func(_ *Examiner, s *Stretch, f *Finding) bool {
		f.take(&s.Pageable)
		f.Lost += s.Stalls[PartCopy].Lost
		f.Evidence.blameLines(s.Stalls[PartCopy].Lines)
		f.Evidence.Time += s.Account[PartCopy]
		if s.BehindCopies > 0 {
			f.Lost += s.BehindCopies
			f.Evidence.AddCause(Cause{Name: causeOthersCopies, Time: s.BehindCopies})
		}
		f.Evidence.IsEstimate = true
		return f.Lost > 0
	},
	message: func(f *Finding) string {
		e := &f.Evidence
		cost := lostText(f)
		if behind := f.chiefCause(); behind.Time > 0 && behind.Time >= f.Lost/10 {
			cost += fmt.Sprintf(", with %s of waiting behind %s", durationText(behind.Time), behind.Name)
		}
		if e.Count == 0 || e.Time == 0 {
			return fmt.Sprintf("Copies with pageable host memory cost %s.", cost)
		}
		rate := bytesText(int64(float64(e.Bytes) / float64(e.Time) * 1e9))
		return fmt.Sprintf("%s with pageable host memory moved %s at %s/s, which cost %s.",
			countText(e.Count, "copy", "copies"), bytesText(e.Bytes), rate, cost)
	},
	advice: func(*Finding) string {
		return "Pin the host memory and copy asynchronously, as with pin_memory=True and non_blocking=True."
	},
}
