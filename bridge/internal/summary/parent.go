package summary

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
)

// maxTraceState is the length in bytes of the trace state that W3C Trace Context asks to be passed on at least.
const maxTraceState = 512

// A parent is a span that work goes under, the program's or the bridge's own. It holds what its scopes have in common.
type parent struct {
	span       activity.SpanContext // invalid for work that has no span
	since      int64                // the start of its first scope
	lastRecord int64                // when that came, or zero if none has
	heldUntil  int64                // Its summaries stay open until then, for a failure that may come.
	openScopes int
	summaries  []*openSummary // at most one for each [summaryKey]
	nameUse    naming.SpanUse

	// These are of its last summary that got a full outline: when that was opened, or zero, and its level.
	outlinedAt    int64
	outlinedLevel activity.Level

	traced  bool // Its work gets spans.
	partial bool // Capture was off during one of its scopes.

	// decided says that a sampler of the program's has decided on its work: on its span, on one above, or on
	// a member of its request batch.
	decided bool

	// The remaining fields belong to a span that the bridge makes.
	reserved    bool         // The trace keeps a place for its first summary.
	fewChildren bool         // It is the range of a library or an operator, whose summaries are kept small.
	hasChildren bool         // A summary or another such span has gone under it.
	own         *openSpan    // until it is emitted
	trace       *traceBudget // if the bridge began the trace too
}

// A spanKey identifies one of the program's spans.
type spanKey struct {
	trace   [16]byte
	span    [8]byte
	sampled bool
}

func keyOf(span activity.SpanContext) spanKey {
	return spanKey{span.TraceID, span.SpanID, span.Sampled}
}

// parents holds the program's spans.
type parents struct {
	bySpan aging.Map[spanKey, *parent]

	// unsampled is the parent of the request batches that have no span above them and no sampled member.
	unsampled parent
}

func newParents() parents {
	var all parents
	all.bySpan.Limit = limits.GenerationSize
	all.bySpan.Keep = func(p *parent) bool { return p.openScopes > 0 }
	return all
}

// of returns the parent for a valid span of the program's, in which a scope starts at a time.
func (all *parents) of(span activity.SpanContext, start int64) *parent {
	key := keyOf(span)
	p, known := all.bySpan.Get(key)
	if !known {
		p = &parent{
			span:    clipTraceState(span),
			since:   start,
			traced:  span.Sampled,
			decided: true,
		}
		all.bySpan.Put(key, p)
	}
	return p
}

// clipTraceState drops the entries of a trace state that lie past the limit.
func clipTraceState(span activity.SpanContext) activity.SpanContext {
	if len(span.State) > maxTraceState {
		end := strings.LastIndexByte(span.State[:maxTraceState+1], ',')
		span.State = strings.Clone(span.State[:max(end, 0)])
	}
	return span
}

// newSpanID returns a random id, which is never zero.
func newSpanID() (id trace.SpanID) {
	binary.BigEndian.PutUint64(id[:], rand.Uint64()|1)
	return id
}

// newTraceID returns a random id for a trace, which may continue another.
func newTraceID(continued trace.TraceID) trace.TraceID {
	var random trace.TraceID
	binary.BigEndian.PutUint64(random[:8], rand.Uint64())
	binary.BigEndian.PutUint64(random[8:], rand.Uint64())
	return continuing(continued, random)
}

// continuing makes an id valid. It keeps the low half of the trace that is continued, if that is valid, since
// ratio samplers decide by that half.
func continuing(continued, id trace.TraceID) trace.TraceID {
	if continued.IsValid() {
		copy(id[8:], continued[8:])
	}
	id[7] |= 1
	return id
}
