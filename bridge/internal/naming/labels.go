// Package naming decides which operation a scope's work belongs to.
//
// A program may name an operation itself. Otherwise the name comes from its span or range, which it did not name
// with metrics in mind, so a [Namer] takes the ids out. Each scope carries the result as its [Labels].
package naming

import (
	"reflect"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

// A source says where the name of an operation comes from.
type source uint8

const (
	// chosenName is a name that the program gave to an operation, a request batch or a CPU sample. It is used as it is.
	chosenName source = iota
	// spanName is taken from the program's span, and may hold an id.
	spanName
	// rangeName is taken from a range, and may hold an id. Any other name takes precedence.
	rangeName
)

// Labels are the operation and the attributes of a scope's metrics. A scope shares them with the descendants that
// add nothing to them. The zero value is the labels of a scope that has none.
type Labels struct {
	// Name is the operation. [Namer.Resolve] may replace it by a pattern.
	Name       string
	Attributes []activity.Attribute

	// Operation is nil until [Namer.Resolve] has been called.
	Operation *meter.Operation

	source source
	span   *SpanUse // of the program's span, if the name is taken from one
}

// A SpanUse is kept with each of the program's spans. A span gets a new scope at each switch of task, and all of
// those scopes count as one use of its name.
type SpanUse struct {
	countedName string
}

// NoteSpan ties labels that take their name from the program's span to that span.
func (l *Labels) NoteSpan(span *SpanUse) {
	if l.source == spanName && l.span == nil {
		l.span = span
	}
}

// SharedLabels lets many scopes use one copy of the same labels.
type SharedLabels map[*meter.Operation]*Labels

// Like returns a copy of some resolved labels, which keeps none of the program's spans alive.
func (all SharedLabels) Like(l *Labels) *Labels {
	shared := all[l.Operation]
	if shared != nil && shared.Name == l.Name && reflect.DeepEqual(shared.Attributes, l.Attributes) {
		return shared
	}
	shared = new(*l)
	shared.span = &SpanUse{countedName: l.Name}
	all[l.Operation] = shared
	return shared
}

// ForChild returns the labels of a scope whose parent has l. The meaning is that of the scope's name.
func (l *Labels) ForChild(s *activity.Scope, meaning Meaning) *Labels {
	name, source := l.nameOfChild(s, meaning.operation)
	if name == l.Name && source == l.source && len(s.Attributes) == 0 {
		return l
	}
	child := &Labels{Name: clip.Text(name, limits.MaxText), Attributes: l.Attributes, source: source}
	if name == l.Name {
		child.span = l.span
	}
	if len(s.Attributes) > 0 {
		child.Attributes = limits.ClipAttributes(s.Attributes)
	}
	return child
}

// isNamedAfterPhase reports whether a scope is a request batch whose name is only the phase of its members.
func isNamedAfterPhase(s *activity.Scope) bool {
	if s.Kind != activity.ScopeBatch || len(s.Members) == 0 {
		return false
	}
	phase := s.Members[0].Phase
	return phase.Valid() && s.Name == phase.String()
}

// nameOfChild applies the order of precedence among the names that a scope may have.
func (l *Labels) nameOfChild(s *activity.Scope, foldedName string) (string, source) {
	replaceable := l.Name == "" || l.source == rangeName
	isSample := s.Kind == activity.ScopeSample || s.Kind == activity.ScopeAggregate
	switch {
	case s.Operation != "":
		return s.Operation, chosenName
	case l.Name != "" && isNamedAfterPhase(s):
		// The phase has an attribute of its own, so the operation around the batch can stay.
		return l.Name, l.source
	case s.Name != "" && (s.Kind == activity.ScopeBatch || isSample && replaceable):
		return s.Name, chosenName
	case foldedName != "" && s.Kind == activity.ScopePlain:
		return foldedName, spanName
	case foldedName != "" && replaceable:
		return foldedName, rangeName
	default:
		return l.Name, l.source
	}
}
