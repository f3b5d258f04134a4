package diagnose

import (
	"cmp"

	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// outsideCause names the work that belongs to no request.
const outsideCause = "work outside any request"

// queuedRule finds that other requests went first. It blames their traces, and has a cause for each operation.
var queuedRule = &rule{
	kind: semconv.FindingQueuedBehind,
	rank: rankFault,
	find: func(_ *Examiner, s *Stretch, f *Finding) bool {
		f.Lost = s.Queued
		for _, b := range s.Behind {
			f.Evidence.AddCause(Cause{Name: cmp.Or(b.Owner.Operation, outsideCause), Count: 1, Time: b.Time})
			f.blame(Blame{b.Trace, b.Time})
		}
		return f.Lost > 0
	},
	message: func(f *Finding) string {
		message := "Other requests' work ran first, which cost " + lostText(f)
		if len(f.Evidence.Causes) == 1 {
			message += "; the wait was for " + f.chiefCause().Name
		} else if len(f.Evidence.Causes) > 1 {
			message += "; the longest wait was for " + f.chiefCause().Name
		}
		return message + "."
	},
	advice: func(*Finding) string {
		return "Split long work into shorter launches, give urgent requests a stream of higher priority, " +
			"batch the requests, or add a GPU."
	},
}
