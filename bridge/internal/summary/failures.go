package summary

import (
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

// HoldSummaries keeps the summaries of the scope's span open until a time, so that one can carry a failure.
func (s *Scope) HoldSummaries(until int64) { s.parent.heldUntil = until }

// Members returns the spans of the members of the scope's request batch, if it is in one.
func (s *Scope) Members() (spans []activity.SpanContext) {
	if s.batch == nil {
		return nil
	}
	for i := range s.batch.members {
		spans = append(spans, s.batch.members[i].span)
	}
	return spans
}

// Fail puts a failure on an open summary of a scope, which may be nil. If there is none and the scope is traced,
// it returns the place for a span of the failure's own.
func (st *Stage) Fail(failure *work.Failure, s *Scope) (place Place, needsSpan bool) {
	p := &st.unscoped
	if s != nil {
		p = s.parent
		p.heldUntil = 0
	}
	for _, open := range slices.Backward(p.summaries) {
		if open.failure == nil && (failure.Device == "" || failure.Device == open.device.Identity.ID()) {
			open.failure = failure
			return Place{}, false
		}
	}
	if !p.traced {
		return Place{}, false
	}
	place = st.PlaceFailure(p.span)
	place.Unscoped = !p.decided
	return place, true
}

// PlaceFailure returns the place for a failure's span under another span, which may be invalid. No budget refuses it,
// and it stays in a trace that has spent its budget, since that is where its error is looked for.
func (st *Stage) PlaceFailure(under activity.SpanContext) Place {
	st.budget.spendTokens(1)
	return Place{Parent: under, Root: !under.Valid()}
}
