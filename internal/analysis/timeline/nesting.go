package timeline

import "iter"

// A request's figures include the work of the spans that are nested in it. A recording may name each span's parent.
// Live capture does not, so there each span is linked to the first span of its trace in its process. Either way,
// a span counts for a linked one only if it began within that one.

// maxAncestors is the number of links that are followed from one request.
const maxAncestors = 16

// traceKey identifies the first request of a trace in one process.
func traceKey(group uint64, trace [16]byte) requestKey { return requestKey{group: group, trace: trace} }

// ancestors yields the requests that r is linked to, the nearest first.
func (r *request) ancestors() iter.Seq[*request] {
	return func(yield func(*request) bool) {
		ancestor := r.parent.Load()
		for depth := 0; ancestor != nil && depth < maxAncestors; depth++ {
			if !yield(ancestor) {
				return
			}
			ancestor = ancestor.parent.Load()
		}
	}
}

// beganWithin reports whether r began during the time that another request spent on the CPU.
func (r *request) beganWithin(other *request) bool {
	start := r.start.Load()
	return other.start.Load() <= start && (start <= other.end.Load() || other.isOpen())
}

// withEnclosing yields the requests that r's work counts for: r, and the ancestors that it began within.
func (r *request) withEnclosing() iter.Seq[*request] {
	return func(yield func(*request) bool) {
		if !yield(r) {
			return
		}
		for ancestor := range r.ancestors() {
			if r.beganWithin(ancestor) && !yield(ancestor) {
				return
			}
		}
	}
}

// joinTrace links a new request to the first request of its trace, or makes it that first request.
func (w *Window) joinTrace(g *group, r *request) {
	first := w.findRequest(traceKey(g.id, r.trace))
	if first == nil {
		r.firstOfGroup = g.id
		return
	}
	r.parent.Store(first)
	first.hasChildren = true
}

// setParent links a request to the parent that its span names, if the window holds that parent.
func (w *Window) setParent(r *request, parentSpan [8]byte) {
	if parentSpan == [8]byte{} {
		return
	}
	parent := w.findRequest(requestKey{trace: r.trace, span: parentSpan})
	if parent == nil || parent == r {
		return
	}
	// The parent may have come later than r, and so have been linked to r. The links must not form a circle.
	for link := range parent.ancestors() {
		if link == r {
			parent.parent.Store(nil)
		}
	}
	r.parent.Store(parent)
	parent.hasChildren = true
	w.internRequest(parent)
}

// noteNewTimes outdates the measurements that depend on which requests lie within which. It follows a change of the
// times or of the link of r.
func (w *Window) noteNewTimes(r *request) {
	outdate := func(r *request) {
		r.nestingChanges.Add(1)
		r.changedAfter.Store(w.version)
	}
	if r.hasChildren {
		outdate(r)
	}
	if r.workEnd.Load() == 0 {
		return
	}
	for ancestor := range r.ancestors() {
		outdate(ancestor)
	}
	r.noteWork(r.workEnd.Load(), r.firstWorkSegment.Load(), w.version)
}

// countNested returns the number of other requests whose work counts for r.
func (s *Snapshot) countNested(r *request) int {
	nested := map[*request]bool{}
	for candidate := range s.requests() {
		for enclosing := range candidate.withEnclosing() {
			if enclosing == r && candidate != r {
				nested[candidate] = true
			}
		}
	}
	return len(nested)
}
