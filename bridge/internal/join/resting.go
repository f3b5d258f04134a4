package join

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
)

// A scope that has ended and has had its work hardly ever gets more. With its span and its request it takes most of
// a kilobyte, which adds up in a server with thousands of requests a second. So there it soon rests: only what late
// work needs to find its parent and its operation is kept.

const (
	// packed is the number of plain scopes above which they rest.
	packed = 1 << 13

	// restAfter is how long a scope must have been over, and without records, to rest. Its spans are out by then.
	restAfter = int64(3 * time.Second)

	// maxResting bounds the resting scopes. Past it, the oldest are forgotten.
	maxResting = 2 * limits.GenerationSize
)

// A restingScope is what is left of a plain scope under a span of the program's.
type restingScope struct {
	id       uint64
	end      int64
	span     activity.SpanContext
	labels   *naming.Labels
	ranges   *naming.Range
	inferred bool
}

// A restingRound holds the scopes that came to rest at one time, sorted by id.
type restingRound struct {
	at     int64
	scopes []restingScope
}

// restingScopes holds the latest rounds, oldest first.
type restingScopes []restingRound

// canRest reports whether a plain scope can be made again from a [restingScope].
func (s *Scope) canRest() bool {
	span := s.ParentSpan()
	return span.Valid() && span.SpanID == s.ProgramSpan().SpanID && s.BatchID() == 0 && s.Labels.Operation != nil
}

// rest puts to rest the plain scopes that are quiet and can rest.
func (t *Scopes) rest(isQuiet func(*Scope) bool) {
	var scopes []restingScope
	labels := naming.SharedLabels{}
	t.plain.Thin(0, func(s *Scope) bool {
		rests := isQuiet(s) && s.canRest()
		if rests {
			scopes = append(scopes, restingScope{
				id:       s.ID,
				end:      s.End,
				span:     s.ParentSpan(),
				labels:   labels.Like(s.Labels),
				ranges:   s.Ranges,
				inferred: s.Inferred,
			})
		}
		return rests
	})
	slices.SortFunc(scopes, func(a, b restingScope) int { return cmp.Compare(a.id, b.id) })
	t.resting = append(t.resting, restingRound{t.timeline.Now, slices.Clone(scopes)})
}

// forgetOld drops the rounds from before a time, and those past the bound.
func (all *restingScopes) forgetOld(before int64) {
	kept := 0
	for i, round := range slices.Backward(*all) {
		kept += len(round.scopes)
		if round.at < before || kept > maxResting {
			*all = slices.Delete(*all, 0, i+1)
			return
		}
	}
}

// wake makes a resting scope again, or returns nil if there is none with that id. The listener has had its beginning
// and its end, and is not told again. It has no length, since its time has been accounted for.
func (t *Scopes) wake(id uint64) *Scope {
	for _, round := range t.resting {
		i, found := slices.BinarySearchFunc(round.scopes, id, func(s restingScope, id uint64) int {
			return cmp.Compare(s.id, id)
		})
		if !found {
			continue
		}
		rested := &round.scopes[i]
		s := &Scope{Outermost: id, Ranges: rested.ranges, lastRecord: t.timeline.Now}
		s.ID = id
		s.Start = rested.end
		s.Labels = rested.labels
		s.Inferred = rested.inferred
		t.place(s, &activity.Scope{ID: id, Span: rested.span}, nil, naming.Meaning{})
		t.end(s, rested.end)
		return s
	}
	return nil
}
