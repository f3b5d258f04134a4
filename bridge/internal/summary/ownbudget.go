package summary

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// The ranges of operators may take 1/operatorDivisor of a trace. That is more than libraries get, because the
	// program has asked for them.
	operatorDivisor = 16

	// The spans that sum the ranges which passed these budgets may take 1/sumDivisor of a trace and of the rate.
	sumDivisor = 16

	// In a shared trace, 1/rootDivisor of the room for ranges is kept for roots, so that what is nested in one step
	// does not fold the next step.
	rootDivisor = 4

	// Each level of nesting leaves 1/levelDivisor of the rate to the levels above it, so that a flood of operators
	// does not fold their step.
	levelDivisor = 8

	// deepestLevel is the level of nesting past which all are treated alike.
	deepestLevel = 4
)

// A spanRequest asks the budget for the span of a range, CPU sample, request batch or log.
type spanRequest struct {
	spanType string
	spans    int // more than one for the links of a large request batch
	level    int // of nesting; zero is served first when the rate is short
	start    int64
	number   uint64 // the id of its scope, or for a log a number that no scope has
	origin   *work.Origin
	author   opname.Author // of a range
	batch    *requestBatch // whose members the span links to, or nil

	// sharesTrace says that the span, if it is a root, goes into one trace with the other roots of its window.
	sharesTrace bool

	// sumsRanges says that the span is to stand for the ranges of one name that got no spans of their own.
	sumsRanges bool

	// jobStep is the trace that the span shares with other ranks, or nil.
	jobStep *jobStep
}

func (r *spanRequest) isLog() bool { return r.spanType == semconv.TypeLog }

func (r *spanRequest) isStep() bool { return r.spanType == semconv.TypeStep || r.jobStep != nil }

// traceID returns the id of a trace whose root is the span, which would otherwise go under a parent.
func (r *spanRequest) traceID(p *parent) trace.TraceID {
	return continuing(p.span.TraceID, r.origin.TraceID(r.number, r.start))
}

// places returns what the request takes of a trace: its spans, and a place for the summary of its work.
func (r *spanRequest) places() int {
	if r.isLog() {
		return r.spans
	}
	return r.spans + 1
}

// grantOwnSpan takes what a request asks for, or returns the reason why not. If the span cannot go under its parent
// and must be a root, it returns the root's trace.
func (b *budget) grantOwnSpan(p *parent, r *spanRequest, now int64) (rootTrace *traceBudget, refused string) {
	var t *traceBudget
	if p.span.Valid() {
		t = b.traceOf(p)
	}
	if r.sumsRanges {
		return b.grantSum(t, r, now)
	}
	if r.isStep() {
		rootTrace = traceForStep(p, r)
		t = rootTrace
	} else if t == nil || !b.hasRoom(t, r, false) {
		rootTrace = b.traceForRoot(p, t, r)
		if rootTrace == nil {
			return nil, semconv.ReasonTraceBudget
		}
		t = rootTrace
	}
	granted := b.takeFromRate(r, now)
	switch {
	case granted:
	case r.jobStep != nil:
		// The other ranks cannot know this one's rate, so it keeps its span and loses only its parts.
		b.spendTokens(r.spans)
		r.jobStep.isBare = true
	default:
		return nil, semconv.ReasonRate
	}
	t.spans += r.places()
	switch {
	case r.isLog():
		t.logs += r.spans
	case r.author == opname.Library:
		t.libraryRanges++
	case r.author == opname.Operator:
		t.operatorRanges++
	default:
		t.ownSpans += r.spans
	}
	return rootTrace, ""
}

// grantSum is [budget.grantOwnSpan] for a sum of ranges. The parent's trace is t, or nil if the parent is no span.
func (b *budget) grantSum(t *traceBudget, r *spanRequest, now int64) (rootTrace *traceBudget, refused string) {
	hasRoom := func(t *traceBudget) bool {
		if t == nil {
			return false
		}
		limit := b.limitOf(t)
		return b.config.KeepAll || t.spans+r.places() <= limit && t.rangeSums < limit/sumDivisor
	}
	if !hasRoom(t) {
		// The sum goes where the window's ranges of its parent have gone.
		rootTrace = *b.sharedTraceAfter(t)
		isCurrent := rootTrace != nil && r.start-rootTrace.start < b.config.Window
		if r.author != opname.Program || !r.sharesTrace || !isCurrent || !hasRoom(rootTrace) {
			return nil, semconv.ReasonTraceBudget
		}
		t = rootTrace
	}
	if b.config.SpansPerSecond > 0 {
		b.refill(now)
		if b.sumTokens < 1 {
			return nil, semconv.ReasonRate
		}
		b.sumTokens--
		b.spendTokens(1)
	}
	t.spans += r.places()
	t.rangeSums++
	return rootTrace, ""
}

// sharedTraceAfter returns the place of the trace that a window's ranges share once their parent's trace is spent.
// That trace is nil if the parent is no span.
func (b *budget) sharedTraceAfter(spent *traceBudget) **traceBudget {
	if spent == nil {
		return &b.unscopedTrace
	}
	return &spent.next
}

// hasRoom reports whether a trace can take a span, as a root or as a child. Logs have room of their own.
func (b *budget) hasRoom(t *traceBudget, r *spanRequest, asRoot bool) bool {
	limit := b.limitOf(t)
	switch {
	case b.config.KeepAll:
		return true
	case t.spans+r.places() > limit:
		return false
	case r.isLog():
		return t.logs+r.spans <= limit/ownDivisor
	case r.author == opname.Library:
		return t.libraryRanges < limit/libraryDivisor
	case r.author == opname.Operator:
		return t.operatorRanges < limit/operatorDivisor
	}
	ownLimit := limit / ownDivisor
	if t.shared && !asRoot {
		ownLimit -= ownLimit / rootDivisor
	}
	return t.ownSpans+r.spans <= ownLimit
}

// traceForRoot returns the trace for a span that cannot go under its parent, or nil if it gets none.
// The parent's own trace is spent, or is nil if the parent is no span.
func (b *budget) traceForRoot(p *parent, spent *traceBudget, r *spanRequest) *traceBudget {
	if r.author != opname.Program {
		return nil
	}
	// A request keeps to one trace. A long job, or an engine's loop, goes on in others.
	if spent != nil && r.spanType != semconv.TypeBatch && r.start-p.since <= b.config.Window {
		return nil
	}
	// The work of a range that is folded stays in the trace that the ranks share.
	if spent != nil && spent.isOfJob && r.spanType == semconv.TypeRange {
		return nil
	}
	if !r.sharesTrace {
		return &traceBudget{id: r.traceID(p)}
	}
	current := b.sharedTraceAfter(spent)
	t := *current
	if t != nil && r.start-t.start < b.config.Window {
		if b.hasRoom(t, r, true) {
			return t
		}
		// A range can be folded, but a log would be lost.
		if !r.isLog() {
			return nil
		}
	}
	*current = &traceBudget{id: r.traceID(p), start: r.start, shared: true}
	return *current
}

// takeFromRate spends what a request takes of the spans a second, and reports whether there was enough.
func (b *budget) takeFromRate(r *spanRequest, now int64) bool {
	rate := float64(b.config.SpansPerSecond)
	if rate <= 0 {
		return true
	}
	b.refill(now)
	level := min(r.level, deepestLevel)
	if r.author != opname.Program {
		level = deepestLevel
	}
	if r.isStep() {
		level = stepLevel
	}
	keptForLevelsAbove := rate / ownDivisor * float64(level) / levelDivisor
	if b.ownTokens <= keptForLevelsAbove {
		return false
	}
	if r.author == opname.Library {
		if b.libraryTokens <= 0 {
			return false
		}
		b.libraryTokens--
	}
	b.ownTokens -= float64(r.spans)
	b.spendTokens(r.spans)
	return true
}
