package account

import (
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
)

const (
	// storyPatience is how long after its window a finished request's story is kept for its last spans.
	storyPatience = int64(10 * time.Second)

	// maxStories bounds the finished requests whose stories are kept.
	maxStories = 1 << 15
)

// A Story is what a span is to say about its request.
type Story struct {
	// Sum is the time that no span has accounted for yet. It is nil if there is none.
	Sum *diagnose.Sum

	// Worst is the worst finding of that time. It is nil if there is none.
	Worst *diagnose.Finding

	// Kind and Message are those of the worst finding, or else of that of the time before. They may be empty.
	Kind, Message string
}

// An endedStory is a finished request that may still get spans.
type endedStory struct {
	request *request
	endedAt int64
}

// tell keeps a sum for the request's next span, and takes over its memory.
func (r *request) tell(sum *diagnose.Sum) {
	if r.told == nil {
		r.told = &Story{}
	}
	if r.told.Sum != nil {
		r.told.Sum.Add(sum)
	} else if sum.Account.Total() > 0 {
		r.told.Sum = new(*sum)
	}
}

// forgetStories frees the stories that no span will ask for. A request itself lives as long as its scopes do.
func (st *Stage) forgetStories() {
	forgotten := 0
	for i, story := range st.stories {
		if len(st.stories)-i <= maxStories && st.Timeline.Now-story.endedAt < st.Window+storyPatience {
			break
		}
		forgotten++
		if story.request.isFinished {
			story.request.told = nil
		}
	}
	clear(st.stories[:forgotten])
	st.stories = st.stories[forgotten:]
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
	if r.told == nil {
		return Story{}
	}
	story := *r.told
	if story.Sum != nil {
		story = Story{Sum: story.Sum}
		findings := story.Sum.Findings()
		if len(findings) > 0 {
			story.Worst = &findings[0]
			story.Kind = story.Worst.Kind
			story.Message = story.Worst.Message()
		}
		*r.told = Story{Kind: story.Kind, Message: story.Message}
	}
	return story
}
