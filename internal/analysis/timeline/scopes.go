package timeline

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxScopeAttributes is the number of attributes that are kept of one scope.
	maxScopeAttributes = 16

	// attributeSeparator follows each key and each value in the one text that holds a scope's attributes.
	attributeSeparator = "\x00"
)

// A scopeExtra has what a scope's item lacks.
type scopeExtra struct {
	id         uint64
	parent     uint64
	operation  uint32 // an index into the segment's names
	attributes uint32 // an index into the segment's names
	kind       activity.ScopeKind
	inferred   bool
	unfinished bool
}

// An openScope is a scope that has not ended. It is in no segment, so that eviction does not take it. Snapshots
// read it without the lock, so it never changes once its group has it.
type openScope struct {
	row        *row
	request    *request // nil if the scope belongs to no request
	start      int64    // on the timeline of the group's batches
	unixStart  int64
	name       string
	operation  string
	attributes string
	extra      scopeExtra // without the indexes, which depend on the segment
	bytes      int64
}

// ScopeKindName returns the word that the viewer and exported traces show for a kind of scope.
func ScopeKindName(kind activity.ScopeKind) string {
	switch kind {
	case activity.ScopeSample, activity.ScopeAggregate:
		return "sample"
	case activity.ScopeRange:
		return "range"
	case activity.ScopeBatch:
		return "batch"
	case activity.ScopeStep:
		return "step"
	default:
		return "scope"
	}
}

// ScopeBegan implements [bridge.Observer].
func (f *feed) ScopeBegan(s *bridge.Scope) {
	f.change(func(w *Window) {
		g := f.group
		start := g.unixTime(s.Start)
		name := clip.Text(cmp.Or(s.Name, s.Owner.Operation, ScopeKindName(s.Kind)), maxText)

		// A library's range with no scope around it has no owner, and belongs to no request.
		var requestIndex uint32
		if s.Owner.Scope != 0 {
			requestIndex = w.beginRequest(g, s, name, start)
		}
		thread := w.lane(g, threadLaneKey(s.Thread))
		scope := openScope{
			row:       w.row(thread, thread.depthAt(start)),
			request:   w.head.requests[requestIndex],
			start:     s.Start,
			unixStart: start,
			name:      name,
			operation: s.Owner.Operation,
			extra: scopeExtra{
				id:       s.ID,
				parent:   s.Parent,
				kind:     s.Kind,
				inferred: s.Owner.Inferred,
			},
		}

		w.scratch = appendAttributes(w.scratch[:0], s.Attributes)
		if s.Ended {
			// Most scopes end in the batch in which they began. They go straight into the head.
			index := w.internScratch()
			scope.attributes = w.head.names[index].short
			w.appendScope(&scope, requestIndex, s.End, false)
		} else {
			scope.attributes = string(w.scratch)
			w.keepOpen(scope)
		}
	})
}

// ScopeEnded implements [bridge.Observer]. The scope is not open if it was stored whole, or ended to save memory.
func (f *feed) ScopeEnded(end bridge.ScopeEnd) {
	f.change(func(w *Window) {
		if s, isOpen := f.group.openScopes[end.ID]; isOpen {
			w.endScope(s, end.Time, end.Unfinished)
		}
	})
}

// appendAttributes writes the attributes of a scope as one text, so that scopes with equal attributes share it.
func appendAttributes(b []byte, attributes []activity.Attribute) []byte {
	for _, a := range attributes[:min(len(attributes), maxScopeAttributes)] {
		b = appendValue(b, a.Key)
		b = append(b, attributeSeparator...)
		b = appendValue(b, a.Value)
		b = append(b, attributeSeparator...)
	}
	return b
}

// parseAttributes reads what appendAttributes wrote.
func parseAttributes(text string) []Field {
	var fields []Field
	parts := strings.Split(text, attributeSeparator)
	for i := 0; i+1 < len(parts); i += 2 {
		fields = append(fields, Field{Key: parts[i], Value: parts[i+1]})
	}
	return fields
}

// appendValue writes an attribute's value as a short text that has no attributeSeparator.
func appendValue(b []byte, value any) []byte {
	switch v := value.(type) {
	case string:
		return append(b, strings.ReplaceAll(clip.Text(v, maxText), attributeSeparator, " ")...)
	case bool:
		return strconv.AppendBool(b, v)
	case int64:
		return strconv.AppendInt(b, v, 10)
	case float64:
		return strconv.AppendFloat(b, v, 'f', -1, 64)
	}
	return b
}

// appendScope stores a scope that has ended in the head. The end is on the timeline of the group's batches.
func (w *Window) appendScope(s *openScope, requestIndex uint32, end int64, unfinished bool) {
	// The start is part of the item's id, so it is not converted again: the clock may have changed since.
	length := s.row.lane.group.unixInterval(s.start, end).length()
	it := item{
		interval: interval{s.unixStart, s.unixStart + length},
		name:     w.internText(s.name),
		request:  requestIndex,
	}
	extra := s.extra
	extra.operation = w.internText(s.operation)
	extra.attributes = w.internText(s.attributes)
	extra.unfinished = unfinished
	appendItem(w, s.row, it, &extra)

	s.row.end = max(s.row.end, it.end)
	if s.request != nil {
		s.request.noteScopeEnd(s.extra.id, it.end)
	}
}

// keepOpen adds a scope to the open scopes of its group. It takes a copy, so that only open scopes are allocated.
func (w *Window) keepOpen(s openScope) {
	s.name = strings.Clone(s.name)
	s.operation = strings.Clone(s.operation)
	s.bytes = openScopeBytes + textBytes(s.name) + textBytes(s.operation) + textBytes(s.attributes)
	if s.request != nil {
		s.bytes += s.request.bytesWithLinked()
	}

	g := s.row.lane.group
	g.openScopes[s.extra.id] = &s
	g.firstOpened = min(g.firstOpened, s.unixStart)
	g.lastSegment = w.head.serial
	w.countOpenScope(&s, +1)
	if w.openScopeBytes > w.budget/openScopeDivisor {
		w.endOlderScopes()
	}
}

// countOpenScope updates every count of open scopes. The change is +1 when s opens, and -1 when s ends.
func (w *Window) countOpenScope(s *openScope, change int) {
	s.row.openScopes += change
	s.row.lane.openScopes += change
	w.openScopeBytes += int64(change) * s.bytes
	w.bytes += int64(change) * s.bytes

	r := s.request
	if r == nil {
		return
	}
	stillOpen := r.openScopes.Add(int32(change))
	if stillOpen > 0 {
		w.openRequests[r.requestKey] = r
	} else {
		deleteAndShrink(&w.openRequests, &w.peakOpenRequests, r.requestKey)
	}
	if r.isBatchOfScope(s.extra.id) {
		for _, m := range r.members {
			m.openBatches.Add(int32(change))
		}
	}
}

// endScope moves an open scope into the head.
func (w *Window) endScope(s *openScope, end int64, unfinished bool) {
	g := s.row.lane.group
	deleteAndShrink(&g.openScopes, &g.peakOpenScopes, s.extra.id)
	var requestIndex uint32
	if s.request != nil {
		requestIndex = w.internRequest(s.request)
	}
	w.appendScope(s, requestIndex, end, unfinished)
	w.countOpenScope(s, -1)
}

// endOlderScopes makes room by ending the older half of the open scopes, which are the least likely ever to end.
func (w *Window) endOlderScopes() {
	var open []*openScope
	for _, g := range w.groups {
		open = slices.AppendSeq(open, maps.Values(g.openScopes))
	}
	slices.SortFunc(open, func(a, b *openScope) int { return cmp.Compare(a.unixStart, b.unixStart) })
	older := open[:(len(open)+1)/2]
	for _, s := range older {
		w.endScope(s, s.row.lane.group.now, true)
		w.finishChange()
	}
	w.countLoss("scopes shown as ended", semconv.ReasonMemoryLimit, int64(len(older)))
}
