package bridge

import (
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

type scope struct {
	activity.Scope
	host      *host
	operation *operation // set by the first record
	end       int64
	ended     bool
}

// A host is a host span: what its scopes have in common.
type host struct {
	span    activity.SpanContext
	traced  bool       // its work gets spans
	partial bool       // capture was off during one of its scopes
	scopes  int        // still open
	open    []*summary // at most one a device
}

type hostKey struct {
	trace   [16]byte
	span    [8]byte
	sampled bool
}

func (b *Bridge) beginScope(s *activity.Scope) {
	if _, known := b.scopes.Get(s.ID); known || s.ID == 0 {
		return
	}
	h := b.host(s.Span)
	h.scopes++
	kept := &scope{Scope: *s, host: h}
	kept.Attributes = slices.Clone(s.Attributes)
	b.scopes.Put(s.ID, kept)
}

// host returns the state of a span. Scopes with no span share nothing.
func (b *Bridge) host(span activity.SpanContext) *host {
	if !span.Valid() {
		return &host{traced: b.config.Unscoped}
	}
	key := hostKey{span.TraceID, span.SpanID, span.Sampled}
	h, ok := b.hosts.Get(key)
	if !ok {
		h = &host{span: span, traced: span.Sampled}
		b.hosts.Put(key, h)
	}
	return h
}

func (b *Bridge) endScope(end activity.ScopeEnd) {
	s, ok := b.scopes.Get(end.ID)
	if !ok || s.ended {
		return
	}
	s.ended, s.end = true, end.Time
	s.host.scopes--
	s.host.partial = s.host.partial || b.timeline.offWithin(s.Start, s.end)
}

func (h *host) spanContext() trace.SpanContext {
	config := trace.SpanContextConfig{TraceID: h.span.TraceID, SpanID: h.span.SpanID}
	config.TraceFlags = config.TraceFlags.WithSampled(h.span.Sampled)
	config.TraceState, _ = trace.ParseTraceState(h.span.State) // a broken one is left out
	return trace.NewSpanContext(config)
}
