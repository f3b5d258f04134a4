package bridge

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
)

// A notifier shows the scopes and the records of the join to observers.
type notifier struct {
	observers []Observer
	light     []LightObserver // those of the observers that see light mode

	// The observers' arguments are reused, so that they cost no allocation.
	scope  Scope
	record Record
	run    Run
}

func newNotifier(observers []Observer) *notifier {
	n := &notifier{observers: observers}
	for _, observer := range observers {
		light, seesLight := observer.(LightObserver)
		if seesLight {
			n.light = append(n.light, light)
		}
	}
	return n
}

// ScopeBegan implements [join.Listener].
func (n *notifier) ScopeBegan(given *activity.Scope, s *join.Scope) {
	n.scope = Scope{
		Scope: *given,
		Owner: ownerOf(s),
		Ended: s.Ended && !s.Unfinished,
		End:   s.End,
	}
	n.scope.Start = s.Start
	for _, observer := range n.observers {
		observer.ScopeBegan(&n.scope)
	}
}

// ScopeEnded implements [join.Listener].
func (n *notifier) ScopeEnded(s *join.Scope) {
	for _, observer := range n.observers {
		observer.ScopeEnded(ScopeEnd{ID: s.ID, Time: s.End, Unfinished: s.Unfinished})
	}
}

func (n *notifier) showWork(w *join.Work, request uint64) {
	n.record = Record{
		Record:     w.Record,
		Names:      w.Names.Name,
		Stack:      w.Stack,
		Owner:      ownerOf(w.Scope),
		Labelling:  labellingOf(w.Scope),
		Request:    request,
		Launched:   w.Launched,
		Thread:     shownThread(w.Thread, w.Scope),
		Correction: w.Correction,
	}
	for _, observer := range n.observers {
		observer.Record(&n.record)
	}
}

func (n *notifier) showRun(r *join.Run, request uint64) {
	n.run = Run{Run: r.Run.Run, Owner: ownerOf(r.Scope), Labelling: labellingOf(r.Scope), Names: n.run.Names[:0]}
	n.run.Request = request
	n.run.Thread = shownThread(r.Thread, r.Scope)
	for _, name := range r.Names {
		n.run.Names = append(n.run.Names, name.Name)
	}
	for _, observer := range n.light {
		observer.Run(&n.run)
	}
}

func (n *notifier) showLevel(change activity.LevelChange) {
	for _, observer := range n.light {
		observer.LevelChanged(change)
	}
}

// shownThread returns the thread of a launch in a scope, which may be nil. A timeline shows a launch inside its
// scope, and so in the lane of the scope's goroutine.
func shownThread(thread uint32, s *join.Scope) uint32 {
	if s != nil && s.Lane != 0 {
		return s.Lane
	}
	return thread
}

// labellingOf returns the labelling of work that has just been booked for a scope, which may be nil.
func labellingOf(s *join.Scope) Labelling {
	if s == nil {
		return Labelling{}
	}
	labelling := Labelling{Ranges: s.Ranges, Attributes: s.Labels.Operation.Attributes()}
	split := s.CostSplit()
	if split != nil {
		labelling.Parts = split.Parts(s.Labels)
	}
	return labelling
}

// ownerOf returns the owner of a scope, which may be nil.
func ownerOf(s *join.Scope) Owner {
	if s == nil || s.Outside {
		return Owner{}
	}
	owner := Owner{
		Scope:     s.ID,
		Operation: s.Labels.Name,
		Inferred:  s.Inferred,
		Span:      s.ParentSpan(),
	}
	program := s.ProgramSpan()
	switch {
	case s.BatchID() != 0:
		owner.Group = s.BatchID()
		owner.Above = program
	case program.Valid():
		owner.Span = program
	default:
		owner.Group = s.Outermost
	}
	return owner
}
