package diagnose

import (
	"cmp"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// outsideCause names the work that belongs to no request.
const outsideCause = "work outside any request"

// queuedRule finds that other requests went first. It blames their traces, and has a cause for each operation.
// The evidence's time is that for which they blocked the request's thread. The wait for their pageable copies is left
// to that finding.
var queuedRule = &rule{
	kind: semconv.FindingQueuedBehind,
	rank: rankFault,
	find: func(_ *Examiner, s *Stretch, f *Finding) bool {
		f.Lost = s.Queued - s.BehindCopies
		f.Evidence.Time = s.Blocked
		for _, b := range s.Behind {
			f.Evidence.AddCause(Cause{Name: cmp.Or(b.Owner.Operation, outsideCause), Count: 1, Time: b.Time})
			f.blame(Blame{b.Trace, b.Time})
		}
		return f.Lost > 0
	},
	message: func(f *Finding) string {
		message := "Other requests' work ran first, which cost " + lostText(f)
		if isMostlyBlocked(f) {
			message = "Other requests blocked the thread or event loop that it needed, which cost " + lostText(f)
		}
		if len(f.Evidence.Causes) == 1 {
			message += "; the wait was for " + f.chiefCause().Name
		} else if len(f.Evidence.Causes) > 1 {
			message += "; the longest wait was for " + f.chiefCause().Name
		}
		return message + "."
	},
	advice: func(f *Finding) string {
		if isMostlyBlocked(f) {
			return "Look for blocking calls in the handlers, and await them or move them to another thread."
		}
		return "Split long work into shorter launches, give urgent requests a stream of higher priority, " +
			"batch the requests, or add a GPU."
	},
}

func isMostlyBlocked(f *Finding) bool { return 2*f.Evidence.Time > f.Lost }
