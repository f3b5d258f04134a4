package account

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
)

// A Story is what the spans of a request are to say about it.
type Story struct {
	// Sum is the time that no span has accounted for yet. It is nil if there is none.
	Sum *diagnose.Sum

	// Worst is the worst finding of that time, or else of the time before. It is nil if there is none.
	Worst *diagnose.Finding

	// Message is that of the worst finding.
	Message string
}

// tell keeps a sum for the request's next span, and takes over its memory.
func (r *request) tell(sum *diagnose.Sum) {
	if r.told == nil {
		r.told = &Story{}
	}
	if r.told.Sum == nil {
		r.told.Sum = new(*sum)
	} else {
		r.told.Sum.Add(sum)
	}
}

// StoryOfSummary returns what a summary's span is to say about its request. The request's time goes to one span only.
func (st *Stage) StoryOfSummary(s *summary.Summary) Story {
	r, _ := s.Request.(*request)
	if r == nil {
		r = st.outside
	}
	return st.storyOf(r, s.End)
}

// StoryOfShare returns what a share's span is to say about its request.
func (st *Stage) StoryOfShare(s *summary.Share) Story {
	st.settleBatches(s.End)
	return st.storyOf(st.memberOf(s.Parent), s.End)
}

func (st *Stage) memberOf(span activity.SpanContext) *request {
	r, _ := st.byTrace.Get(span.TraceID)
	return r
}

// storyOf serves a span whose work ends at a time. The request may be nil.
func (st *Stage) storyOf(r *request, workEnd int64) Story {
	if r == nil {
		return Story{}
	}
	switch {
	case r.ledger == nil:
	case st.isOver(r):
		st.finish(r)
	case workEnd > r.accounted || r.isMember || st.hasEnded(r) && !r.isOutside():
		st.settle(r, max(st.knownUntil(r), min(workEnd, r.workEnd)))
		st.report(r, false)
	}
	told := r.told
	if told == nil {
		return Story{}
	}
	if told.Sum != nil && told.Sum.Account.Total() > 0 {
		told.Worst = nil
		findings := told.Sum.Findings()
		if len(findings) > 0 {
			told.Worst = &findings[0]
			told.Message = told.Worst.Message()
		}
		story := *told
		told.Sum = nil
		return story
	}
	return Story{Worst: told.Worst, Message: told.Message}
}
