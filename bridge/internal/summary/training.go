package summary

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// stepLevel is the level at which a training step asks the rate for its span. It is served after all levels of
// nesting, so that a step that gets a span leaves enough for its parts.
const stepLevel = deepestLevel + 1

// traceForStep returns a trace for a training step that would otherwise go under a parent.
func traceForStep(p *parent, r *spanRequest) *traceBudget { return &traceBudget{id: r.traceID(p)} }

// DescribeStep puts on the scope's span what the trainer has reported of it. It returns that span, which is invalid
// if the scope has none.
func (s *Scope) DescribeStep(step *activity.TrainingStep) activity.SpanContext {
	if !s.ownsParent || s.parent.own == nil {
		return activity.SpanContext{}
	}
	span := s.parent.own
	switch {
	case !step.Mistaken:
		span.StepNumber = step.Number
		span.StepSkipped = step.Skipped
	case span.Type == semconv.TypeStep:
		span.Type = semconv.TypeRange
		span.Name = semconv.BetweenStepsName
		span.isMistaken = true
		if span.rank != nil {
			span.rank.step.withdraw(s.parent)
		}
	default:
		span.Name = semconv.PartOther
	}
	return span.ID
}
