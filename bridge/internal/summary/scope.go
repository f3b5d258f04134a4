package summary

import (
	"math"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/cost"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Scope is a scope with its place in a trace. The join sets the exported fields, and the stage the rest.
type Scope struct {
	ID         uint64
	Start, End int64
	Labels     *naming.Labels
	Ended      bool
	Unfinished bool // It was ended because it was forgotten, and not by the program.
	Inferred   bool

	// Request is the request that the scope works for. Package account sets and reads it.
	Request any

	ownsParent bool // The parent is this scope's own span.
	inherited
}

// inherited is what a scope passes on to its children.
type inherited struct {
	parent *parent       // of its work
	batch  *requestBatch // that shares out its work, or nil
	depth  uint8         // the ranges and CPU samples around it, with a span or not

	// inFoldedStep says that the training step around it got no span, or that the rate has left none for its parts.
	inFoldedStep bool

	// program is the program's span, even where the parent has moved to a new trace.
	program spanKey
}

// InheritPlace puts a new scope where the scope around it is.
func (s *Scope) InheritPlace(around *Scope) { s.inherited = around.inherited }

// ProgramSpan returns the program's span around the scope, without its trace state. It is invalid if there is none.
func (s *Scope) ProgramSpan() activity.SpanContext {
	return activity.SpanContext{TraceID: s.program.trace, SpanID: s.program.span, Sampled: s.program.sampled}
}

// ParentSpan returns the span under which the scope's work goes. It is invalid if there is none.
func (s *Scope) ParentSpan() activity.SpanContext { return s.parent.span }

// IsTraced reports whether the scope's work gets spans.
func (s *Scope) IsTraced() bool { return s.parent.traced }

// BatchID returns the scope of the request batch that shares out the scope's work, or zero.
func (s *Scope) BatchID() uint64 {
	if s.batch == nil {
		return 0
	}
	return s.batch.id
}

// CostSplit returns how the members of the scope's request batch split its cost. It is nil if they do not.
func (s *Scope) CostSplit() *cost.Split {
	if s.batch == nil {
		return nil
	}
	return s.batch.costSplit
}

// AsksForSpan reports whether a scope of a kind asks for a span of its own.
func AsksForSpan(kind activity.ScopeKind) bool {
	switch kind {
	case activity.ScopeSample, activity.ScopeAggregate, activity.ScopeRange, activity.ScopeBatch, activity.ScopeStep:
		return true
	default:
		return false
	}
}

// BeginOutside places a new scope that belongs to nothing of the program's.
func (st *Stage) BeginOutside(s *Scope) {
	s.parent = &st.unscoped
	s.parent.openScopes++
}

// BeginScope decides where the work of a new scope goes. The author matters only for a range.
func (st *Stage) BeginScope(s *Scope, given *activity.Scope, author opname.Author) {
	if given.Span.Valid() {
		s.program = keyOf(given.Span)
		s.inFoldedStep = false
		s.parent = st.parents.of(given.Span, s.Start)
		s.Labels.NoteSpan(&s.parent.nameUse)
		if s.batch != nil && s.batch.isTraceOfMember(given.Span.TraceID) {
			s.batch = nil // The work is done for that member alone.
		}
	}
	hasMembers := len(given.Members) > 0
	if hasMembers {
		s.batch = st.batches.begin(s, given.Members)
	}
	if AsksForSpan(given.Kind) {
		st.beginOwnSpan(s, given, author)
		s.depth = min(s.depth, math.MaxUint8-1) + 1
	} else if s.parent == nil {
		// Two scopes with no span do not share a summary.
		s.parent = &parent{traced: st.config.Unscoped}
	}
	// If the span of a request batch was folded, its parent is not the batch's span.
	if hasMembers && (s.ownsParent || given.Kind != activity.ScopeBatch) {
		s.batch.setSpan(s.parent.span)
	}
	s.parent.openScopes++
}

// beginOwnSpan asks for a span for a range, a CPU sample or a request batch.
func (st *Stage) beginOwnSpan(s *Scope, given *activity.Scope, author opname.Author) {
	if s.parent == nil {
		s.parent = &st.unscoped
	}
	above := s.parent
	request := spanRequest{
		spanType: semconv.TypeSample,
		spans:    1,
		level:    1 + int(s.depth),
		start:    s.Start,
		number:   given.ID,
		origin:   &st.timeline.Origin,
	}
	switch given.Kind {
	case activity.ScopeRange:
		request.spanType = semconv.TypeRange
		request.author = author
		request.sharesTrace = st.config.RootsShareTrace
		st.jobSteps.noteRange(given, s.Start)
		if s.inFoldedStep {
			st.meter.Count(semconv.MetricScopesFolded, semconv.ReasonRate, 1)
			return
		}
	case activity.ScopeStep:
		request.spanType = semconv.TypeStep
	case activity.ScopeBatch:
		request.spanType = semconv.TypeBatch
		request.level = 0
		if len(given.Members) > 0 {
			request.batch = s.batch
			request.spans = st.batches.spansForLinks(s.batch)
			above = st.parentOfBatch(s)
		}
	}
	if !above.traced {
		return
	}
	request.jobStep = st.jobStepOf(s, given, author)
	st.ownSpans.begin(s, given, above, request)
	if request.isStep() {
		s.inFoldedStep = !s.ownsParent || request.jobStep != nil && request.jobStep.isBare
	}
}

// jobStepOf returns the trace that a new scope shares with the other ranks of its job, or nil.
func (st *Stage) jobStepOf(s *Scope, given *activity.Scope, author opname.Author) *jobStep {
	switch {
	case given.Kind == activity.ScopeStep:
		return st.jobSteps.ofTrainingStep(given, s.Start)
	case given.Kind == activity.ScopeRange && author == opname.Program && s.depth == 0 && !s.parent.span.Valid():
		return st.jobSteps.ofRange(given, s.Start)
	default:
		return nil
	}
}

// parentOfBatch returns what the span of a request batch goes under. Where that is no sampled span, the sampling
// decisions of the members hold.
func (st *Stage) parentOfBatch(s *Scope) *parent {
	switch {
	case s.parent.span.Valid() && s.parent.traced:
	case s.batch.sampled > 0:
		return &parent{traced: true, decided: true}
	case len(s.batch.members) > 0 && !s.parent.span.Valid():
		s.parent = &st.parents.unsampled
	}
	return s.parent
}

// EndScope takes a scope whose end has just been set.
func (st *Stage) EndScope(s *Scope) {
	s.parent.openScopes--
	s.parent.partial = s.parent.partial || st.timeline.OffWithin(s.Start, s.End)
	if s.ownsParent {
		st.ownSpans.end(s)
	}
}
