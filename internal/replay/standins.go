package replay

import (
	"cmp"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/clip"
)

const (
	maxStandIns = 1 << 16
	maxName     = 256
)

type spanKey struct {
	trace [16]byte
	span  [8]byte
}

type standIn struct {
	activity.HostSpan // with Unix times
	open              int
	emitted           bool
}

// standIns emits one span for each sampled host span, so that GPU spans have
// their parents. It is the recorded stand-in if there is one. Otherwise, as in a
// file that was cut off, it is made from the span's scopes.
type standIns struct {
	emit        func(activity.HostSpan)
	spans       aging.Map[spanKey, *standIn]
	scopes      aging.Map[uint64, *standIn] // open ones
	offset, now int64
}

func newStandIns(emit func(activity.HostSpan)) *standIns {
	s := &standIns{emit: emit}
	isOpen := func(h *standIn) bool { return h.open > 0 }
	s.spans.Limit, s.spans.Keep, s.spans.Evict = maxStandIns, isOpen, s.finish
	s.scopes.Limit, s.scopes.Keep = maxStandIns, isOpen
	return s
}

func (s *standIns) add(b *activity.Batch) {
	s.offset = lastOffset(b.Clocks, s.offset)
	s.now = b.Time + s.offset
	for _, scope := range b.Scopes {
		if scope.Span.Valid() && scope.Span.Sampled {
			h := s.find(scope.Span, cmp.Or(scope.Operation, "host span"), scope.Start)
			h.open++
			s.scopes.Put(scope.ID, h)
		}
	}
	for _, end := range b.ScopeEnds {
		if h, ok := s.scopes.Take(end.ID); ok {
			h.open--
			h.End = max(h.End, end.Time+s.offset)
		}
	}
	for _, host := range b.HostSpans {
		if !host.Span.Valid() {
			continue
		}
		h := s.find(host.Span, host.Name, host.Start)
		h.Name, h.Kind, h.Start, h.End = host.Name, host.Kind, host.Start+s.offset, host.End+s.offset
		// A parent that had no scope is not in the recording, and would dangle.
		if _, ok := s.spans.Get(spanKey{host.Span.TraceID, host.Parent}); ok && host.Parent != host.Span.SpanID {
			h.Parent = host.Parent
		}
		s.emitOnce(h)
	}
}

func (s *standIns) find(span activity.SpanContext, name string, start int64) *standIn {
	key := spanKey{span.TraceID, span.SpanID}
	h, ok := s.spans.Get(key)
	if !ok {
		h = &standIn{HostSpan: activity.HostSpan{Span: span, Name: name, Start: start + s.offset}}
		s.spans.Put(key, h)
	}
	return h
}

func (s *standIns) finish(h *standIn) {
	if h.open > 0 {
		h.End = s.now
	}
	s.emitOnce(h)
}

func (s *standIns) emitOnce(h *standIn) {
	if !h.emitted {
		h.emitted, h.Name, h.End = true, clip.Text(h.Name, maxName), max(h.Start, h.End)
		s.emit(h.HostSpan)
	}
}

func (s *standIns) close() { s.spans.Clear() }
