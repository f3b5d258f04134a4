package timeline

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sync/atomic"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A requestKey identifies a request. It has either a span, which all processes share, or a group and one of its scopes.
// See also [traceKey].
type requestKey struct {
	group uint64
	scope uint64
	trace [16]byte
	span  [8]byte
}

// A nameSource says where the name of a request came from. A later source replaces an earlier one.
type nameSource uint8

const (
	unnamed      nameSource = iota // The request has the default name.
	namedByScope                   // The name is the operation or name of a scope.
	namedBySpan                    // The name and the times are those of the program's span.
)

// defaultName is shared by all requests that have no name yet. It never changes.
var defaultName = "request"

// A request is a span of the program, a request batch, or an outermost scope that has no span. It changes as its
// work comes in, and snapshots read it without the window's lock, so the fields that change are atomic.
type request struct {
	id uint64
	requestKey
	context   activity.SpanContext
	firstSeen int64    // in Unix time
	members   []member // of a request batch, as far as they fit in memory
	batchSize int      // the true number of members, or zero if the request is no batch

	name    atomic.Pointer[string]
	process atomic.Pointer[string]
	start   atomic.Int64 // on the CPU
	end     atomic.Int64 // on the CPU
	workEnd atomic.Int64 // the end of its last device record

	parent         atomic.Pointer[request] // see nesting.go
	nestingChanges atomic.Uint32           // counts the changes of which requests lie within it
	diagnoses      atomic.Pointer[[]*diagnosis]

	firstWorkSegment atomic.Uint64          // the serial number of the segment with its first device record
	changedAfter     atomic.Uint64          // the last version of the window that lacks some of its work or batches
	measured         atomic.Pointer[totals] // the cached result of the last measurement
	openScopes       atomic.Int32
	openBatches      atomic.Int32 // the open request batches that have it as a member

	// Only feeds use the remaining fields, under the window's lock.
	nameSource      nameSource
	membersOutdated bool   // whether it is in a feed's changedBatches
	hasChildren     bool   // whether a request is linked to it
	firstOfGroup    uint64 // the group in which it is the first request of its trace, or zero
}

// A member is a request that a request batch works for.
type member struct {
	*request
	fraction  float64 // its share of the batch's device time
	enclosing bool    // whether it is only the span around the batch, which gets no share
	phase     activity.Phase
	tokens    uint32
}

func (r *request) isBatch() bool { return r.batchSize > 0 }

// isBatchOfScope reports whether r is the request batch that a scope began.
func (r *request) isBatchOfScope(scope uint64) bool { return r.isBatch() && r.scope == scope }

func (r *request) isOpen() bool { return r.openScopes.Load()+r.openBatches.Load() > 0 }

func (r *request) bytes() int64 {
	bytes := requestBytes + textBytes(*r.name.Load()) + textBytes(*r.process.Load()) + sliceBytes(r.members)
	for _, d := range r.allDiagnoses() {
		bytes += d.bytes()
	}
	return bytes
}

// bytesWithLinked adds the requests that r keeps in memory: its ancestors, and its members with theirs.
func (r *request) bytesWithLinked() int64 {
	bytes := r.bytes()
	for ancestor := range r.ancestors() {
		bytes += ancestor.bytes()
	}
	for _, m := range r.members {
		bytes += m.bytesWithLinked()
	}
	return bytes
}

// served yields the requests that r's work counts for: r, its members, and the requests that enclose those.
// It may yield a request twice.
func (r *request) served() iter.Seq[*request] {
	return func(yield func(*request) bool) {
		for enclosing := range r.withEnclosing() {
			if !yield(enclosing) {
				return
			}
		}
		for _, m := range r.members {
			for enclosing := range m.withEnclosing() {
				if !yield(enclosing) {
					return
				}
			}
		}
	}
}

// extendTo makes the request's CPU time include t, unless the program's span has given that time exactly.
func (r *request) extendTo(t int64) {
	if r.nameSource != namedBySpan {
		r.start.Store(min(r.start.Load(), t))
		r.end.Store(max(r.end.Load(), t))
	}
}

// noteScopeEnd extends the request to the end of one of its scopes. The end of a batch extends its members too.
func (r *request) noteScopeEnd(scope uint64, end int64) {
	r.extendTo(end)
	if r.isBatchOfScope(scope) {
		for _, m := range r.members {
			m.extendTo(end)
		}
	}
}

// noteWork notes device work that ends at end, and that came into a segment after a version of the window.
func (r *request) noteWork(end int64, segment, version uint64) {
	r.extendWork(end, segment)
	r.changedAfter.Store(version)
	for ancestor := range r.ancestors() {
		ancestor.changedAfter.Store(version)
		if r.beganWithin(ancestor) {
			ancestor.extendWork(end, segment)
		}
	}
}

func (r *request) extendWork(end int64, segment uint64) {
	if end > r.workEnd.Load() {
		r.workEnd.Store(end)
	}
	if r.firstWorkSegment.Load() == 0 {
		r.firstWorkSegment.Store(segment)
	}
}

func spanKey(span activity.SpanContext) requestKey {
	return requestKey{trace: span.TraceID, span: span.SpanID}
}

func ownerKey(g *group, owner *bridge.Owner) requestKey {
	if owner.Group != 0 {
		return requestKey{group: g.id, scope: owner.Group}
	}
	return spanKey(owner.Span)
}

// findRequest returns nil if the window does not hold the request.
func (w *Window) findRequest(key requestKey) *request {
	if index, ok := w.head.requestIndex[key]; ok {
		return w.head.requests[index]
	}
	if r, ok := w.openRequests[key]; ok {
		return r
	}
	for _, s := range slices.Backward(w.sealed) {
		if index, ok := s.requestIndex[key]; ok {
			return s.requests[index]
		}
	}
	return nil
}

// request finds a request, or makes one that begins at start and is in no segment yet.
func (w *Window) request(g *group, key requestKey, span activity.SpanContext, start int64) (r *request, isNew bool) {
	if found := w.findRequest(key); found != nil {
		return found, false
	}
	span.State = ""
	r = &request{id: w.newID(), requestKey: key, context: span, firstSeen: start}
	r.name.Store(&defaultName)
	r.process.Store(new(g.name))
	r.start.Store(start)
	r.end.Store(start)
	if key.scope == 0 {
		w.joinTrace(g, r)
	}
	return r, true
}

// internRequest returns the index of a request in the head. If the head lacks the request, it adds the request with
// its ancestors and its members, and is charged for them.
func (w *Window) internRequest(r *request) uint32 {
	index, isNew := w.internAlone(r)
	if !isNew {
		return index
	}
	for ancestor := range r.ancestors() {
		w.internAlone(ancestor)
	}
	for _, m := range r.members {
		w.internRequest(m.request)
	}
	return index
}

// internAlone is internRequest without the requests that r refers to.
func (w *Window) internAlone(r *request) (index uint32, isNew bool) {
	head := w.head
	if known, ok := head.requestIndex[r.requestKey]; ok && head.requests[known] == r {
		return known, false
	}
	index = uint32(len(head.requests))
	head.requests = append(head.requests, r)
	head.requestIndex[r.requestKey] = index
	if r.firstOfGroup != 0 {
		head.requestIndex[traceKey(r.firstOfGroup, r.trace)] = index
	}
	w.chargeHead(r.bytes())
	return index, true
}

// internOwner returns the index in the head of the request behind a record or a log line, or zero if there is none.
func (w *Window) internOwner(g *group, owner *bridge.Owner, at int64) uint32 {
	if owner.Scope == 0 {
		return 0
	}
	r, _ := w.request(g, ownerKey(g, owner), owner.Span, at)
	index := w.internRequest(r)
	w.nameRequest(g, r, owner.Operation, namedByScope)
	return index
}

// nameRequest renames a request if the source is better than that of its present name.
func (w *Window) nameRequest(g *group, r *request, name string, source nameSource) {
	if source <= r.nameSource || name == "" {
		return
	}
	copied := shortCopy(name)
	r.nameSource = source
	r.name.Store(&copied)
	r.process.Store(new(g.name))
	w.chargeHead(textBytes(copied))
}

// beginRequest returns the index in the head of the request of a scope that begins. A request with no span of the
// program's takes the name that the scope is shown with.
func (w *Window) beginRequest(g *group, s *bridge.Scope, shownName string, start int64) uint32 {
	r, isNew := w.request(g, ownerKey(g, &s.Owner), s.Owner.Span, start)
	if isNew && len(s.Members) > 0 {
		w.addMembers(g, r, s, start)
	}
	index := w.internRequest(r)
	name := shownName
	if s.Owner.Group == 0 {
		name = cmp.Or(s.Owner.Operation, s.Name)
	}
	w.nameRequest(g, r, name, namedByScope)
	r.extendTo(start)
	if r.hasChildren {
		w.noteNewTimes(r)
	}
	return index
}

// addMembers gives a new request batch the members of its scope, as many as fit in half a segment.
func (w *Window) addMembers(g *group, batch *request, s *bridge.Scope, start int64) {
	add := func(span activity.SpanContext, m member) {
		if !span.Valid() {
			return
		}
		m.request, _ = w.request(g, spanKey(span), span, start)
		w.internRequest(m.request)
		m.extendTo(start)
		w.noteNewTimes(m.request)
		m.noteWork(0, 0, w.version)
		batch.members = append(batch.members, m)
	}

	totalWeight := 0.0
	for _, m := range s.Members {
		totalWeight += validWeight(m)
	}
	shown := min(len(s.Members), int(w.segmentBudget()/(2*requestBytes)))
	batch.batchSize = len(s.Members)
	batch.members = slices.Grow(batch.members, shown+1)
	for _, m := range s.Members[:shown] {
		fraction := 1 / float64(len(s.Members))
		if totalWeight > 0 {
			fraction = validWeight(m) / totalWeight
		}
		add(m.Span, member{fraction: fraction, phase: m.Phase, tokens: m.Tokens})
	}
	add(s.Owner.Above, member{enclosing: true})
	if shown < len(s.Members) {
		w.countLoss("members not shown", semconv.ReasonMemoryLimit, int64(len(s.Members)-shown))
	}
}

// validWeight returns a weight that can be summed without overflow. An invalid weight counts as zero.
func validWeight(m activity.Member) float64 {
	if m.Weight > 0 && !math.IsInf(m.Weight, 0) {
		return min(m.Weight, math.MaxFloat32)
	}
	return 0
}

// addHostSpan gives a request the name, the exact times and the parent of the program's span.
func (w *Window) addHostSpan(g *group, span *activity.HostSpan) {
	if !span.Span.Valid() || span.Start <= 0 || span.End < span.Start {
		return
	}
	during := g.unixInterval(span.Start, span.End)
	r, _ := w.request(g, spanKey(span.Span), span.Span, during.start)
	w.internRequest(r)
	w.nameRequest(g, r, cmp.Or(span.Name, *r.name.Load()), namedBySpan)
	r.start.Store(during.start)
	r.end.Store(during.end)
	w.setParent(r, span.Parent)
	w.noteNewTimes(r)
}
