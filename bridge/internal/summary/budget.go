package summary

import (
	"math"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// One summary may take 1/summaryDivisor of what is left of its trace, so that a trace with many parent spans
	// thins out before it runs out.
	summaryDivisor = 8

	// Ranges, CPU samples and request batches may take 1/ownDivisor of a trace and of the rate. The rest is for
	// their summaries and activities.
	ownDivisor = 3

	// The ranges of libraries may take 1/libraryDivisor of a trace and of the rate.
	libraryDivisor = 64

	// A trace that has used no more than 1/smallDivisor of its spans is forgotten with its spans in a busy process.
	smallDivisor = 32

	// A summary with more records than spans gets an outline of its work, in 1/outlineDivisor of its budget and in
	// at least leastOutline spans. Further spans would each stand for very little, and would hide the large ones.
	outlineDivisor = 6
	leastOutline   = 11

	// A long request does much the same in each window. So one span gets a full outline once in outlineEvery
	// windows, and in between 1/briefDivisor of the budget.
	outlineEvery = 30
	briefDivisor = 12
)

// A budget deals out spans: per summary, per trace and per second. This file has the rules for summaries and shares,
// and ownbudget.go those for the spans that the bridge makes of scopes and logs.
type budget struct {
	config   Config
	timeline *work.Timeline
	traces   aging.Map[[16]byte, *traceBudget] // the program's

	// unscopedTrace is the trace that the present window's ranges share when they have no span above them, or nil.
	unscopedTrace *traceBudget

	// The rates are token buckets, each of which holds up to one second's worth.
	tokens        float64
	ownTokens     float64
	libraryTokens float64
	sumTokens     float64
	filledAt      int64
}

func newBudget(config Config, timeline *work.Timeline) *budget {
	rate := float64(config.SpansPerSecond)
	b := &budget{
		config:        config,
		timeline:      timeline,
		tokens:        rate,
		ownTokens:     rate / ownDivisor,
		libraryTokens: rate / libraryDivisor,
		sumTokens:     rate / sumDivisor,
	}
	b.traces.Limit = limits.GenerationSize
	return b
}

// A traceBudget counts our spans in a trace. Once it is spent, summaries go to one continuation after another.
type traceBudget struct {
	spans    int   // with the places that are reserved for summaries
	reserved int   // the open summaries that hold such a place
	usedAt   int64 // when it was last looked up, if it is the program's

	// These counts are parts of spans.
	ownSpans       int
	logs           int
	libraryRanges  int
	operatorRanges int
	rangeSums      int

	continuation   trace.TraceID
	continuedSpans int

	// next is the trace that the present window's ranges share now that this one is spent, or nil.
	next *traceBudget

	// The remaining fields belong to a trace that the bridge begins.
	id     trace.TraceID
	start  int64
	shared bool // It takes the roots of one window.

	// isOfJob says that other ranks put spans into the trace too, and share is how many this one may.
	isOfJob bool
	share   int
}

// limitOf returns how many spans this process may put into a trace.
func (b *budget) limitOf(t *traceBudget) int {
	if t.isOfJob {
		return t.share
	}
	return b.config.SpansPerTrace
}

// A grant is what one summary or share gets.
type grant struct {
	spans        int  // with the summary itself, so 1 means no children
	traceSpans   *int // the count of the trace that it goes to, or nil if no trace's budget applies
	continuation trace.TraceID
	sharedTrace  trace.TraceID // for a summary that has no parent span, if it joins the ranges of its window
	degraded     string        // the reason, if it gets fewer spans than it wanted
}

// traceOf returns the budget of the trace of a parent whose span is valid.
func (b *budget) traceOf(p *parent) *traceBudget {
	if p.trace != nil {
		return p.trace
	}
	return b.programTrace(p.span.TraceID)
}

func (b *budget) programTrace(id [16]byte) *traceBudget {
	t, known := b.traces.Get(id)
	if !known {
		t = &traceBudget{}
		b.traces.Put(id, t)
	}
	t.usedAt = b.timeline.Now
	return t
}

// thin forgets the program's traces that have had few spans, and those long ago, if it knows more than crowded traces.
func (b *budget) thin(crowded int, longAgo func(time int64) bool) {
	b.traces.Thin(crowded, func(t *traceBudget) bool {
		isSmall := t.spans <= b.config.SpansPerTrace/smallDivisor && !t.continuation.IsValid()
		return isSmall && t.reserved == 0 && longAgo(t.usedAt)
	})
}

// takeReservation returns the trace in which a parent has reserved a place for its first summary, or nil.
func (b *budget) takeReservation(p *parent) *traceBudget {
	if !p.reserved || b.config.KeepAll {
		return nil
	}
	p.reserved = false
	t := b.traceOf(p)
	t.reserved++
	return t
}

// wantedSpans returns the spans that a summary would take if only its own budget bound it.
func (b *budget) wantedSpans(s *openSummary) int {
	all := 1 + s.children.len()
	budget := b.config.SpansPerSummary
	switch {
	case b.config.KeepAll:
		return all
	case s.parent.fewChildren:
		return min(all, LeastSpans)
	case s.totals.Count < int64(budget):
		return all
	case b.repeatsOutline(s):
		return min(all, max(budget/briefDivisor, LeastSpans))
	default:
		return min(all, budget, max(budget/outlineDivisor, leastOutline))
	}
}

// repeatsOutline reports whether the parent span of a summary has lately had an earlier one with a full outline.
func (b *budget) repeatsOutline(s *openSummary) bool {
	since := s.opened - s.parent.outlinedAt
	isLaterWindow := since >= b.config.Window/2 && since < outlineEvery*b.config.Window
	return s.parent.span.Valid() && s.parent.outlinedAt != 0 && isLaterWindow && s.level == s.parent.outlinedLevel
}

// grantSummary decides on a summary, which shares this moment's rate with some others. It never refuses the
// summary itself.
func (b *budget) grantSummary(s *openSummary, others int, now int64) grant {
	g := grant{spans: b.wantedSpans(s)}
	if s.totals.Count >= int64(b.config.SpansPerSummary) && !b.repeatsOutline(s) {
		s.parent.outlinedAt = s.opened
		s.parent.outlinedLevel = s.level
	}

	// Children are of use only if each kind of work gets one, since they must add up to the summary.
	least := min(1+s.totals.kindCount(), g.spans)
	byRate := b.rateShare(others, now)
	if byRate < least {
		byRate = 1
		least = 1
	}
	g.limitTo(byRate, semconv.ReasonRate)

	sharedTrace := b.traceToJoin(s, least)
	if sharedTrace != nil {
		g.sharedTrace = sharedTrace.id
	}
	if b.config.KeepAll {
		return g
	}
	byTrace := b.config.SpansPerTrace
	switch {
	case sharedTrace != nil:
		g.traceSpans = &sharedTrace.spans
		byTrace -= sharedTrace.spans
	case s.reservedIn != nil:
		byTrace = b.useReservation(&g, s.reservedIn, least)
	case s.parent.span.Valid():
		byTrace = b.chooseTrace(&g, b.traceOf(s.parent), s.parent.span.TraceID, least, min(g.spans, byTrace))
	}
	g.limitTo(byTrace, semconv.ReasonTraceBudget)
	return g
}

func (g *grant) limitTo(spans int, reason string) {
	if spans < g.spans {
		g.spans = spans
		g.degraded = reason
	}
}

// grantShare finds a trace for a member's share. Like a summary with no children, a share is never refused.
func (b *budget) grantShare(member activity.SpanContext) grant {
	g := grant{spans: 1}
	if !b.config.KeepAll {
		b.chooseTrace(&g, b.programTrace(member.TraceID), member.TraceID, 1, 1)
	}
	return g
}

// traceToJoin returns the trace of the ranges that ran about when a summary with no parent span did, if that trace
// has room for the least number of spans. Otherwise it returns nil.
func (b *budget) traceToJoin(s *openSummary, least int) *traceBudget {
	t := b.unscopedTrace
	if t == nil || s.parent.span.Valid() || s.opened-t.start > 2*b.config.Window {
		return nil
	}
	if !b.config.KeepAll && t.spans+least > b.config.SpansPerTrace {
		return nil
	}
	return t
}

// useReservation returns how many spans a summary may have that holds a place in a trace. Such a summary stays with
// its parent, if need be with no children. It leaves a part of the trace to the summaries of the program's spans,
// which hold the work of all the ranges that were folded.
func (b *budget) useReservation(g *grant, t *traceBudget, least int) int {
	t.spans = max(t.spans-1, 0)
	limit := b.limitOf(t) - b.limitOf(t)/summaryDivisor
	left := limit - t.spans
	among := max(t.reserved, summaryDivisor)
	t.reserved--
	g.traceSpans = &t.spans
	if left < least {
		return 1
	}
	return max(1+(left-1)/among, least)
}

// chooseTrace sends a span to its parent's trace t, or to a continuation if t is spent. It returns how many spans
// it may have there. Only the parent's own trace is worth thinning out for.
func (b *budget) chooseTrace(g *grant, t *traceBudget, id trace.TraceID, least, wanted int) int {
	left := b.limitOf(t) - t.spans
	if left >= least && !t.continuation.IsValid() {
		g.traceSpans = &t.spans
		if t.spans > 0 {
			return max(left/summaryDivisor, least)
		}
		return wanted
	}
	if !t.continuation.IsValid() || b.config.SpansPerTrace-t.continuedSpans < wanted {
		t.continuation = newTraceID(id)
		t.continuedSpans = 0
	}
	g.traceSpans = &t.continuedSpans
	g.continuation = t.continuation
	return wanted
}

// refill adds the tokens that have accrued since the last call.
func (b *budget) refill(now int64) {
	rate := float64(b.config.SpansPerSecond)
	elapsed := interval.Seconds(now - b.filledAt)
	b.tokens = min(b.tokens+rate*elapsed, rate)
	b.ownTokens = min(b.ownTokens+rate/ownDivisor*elapsed, rate/ownDivisor)
	b.libraryTokens = min(b.libraryTokens+rate/libraryDivisor*elapsed, rate/libraryDivisor)
	b.sumTokens = min(b.sumTokens+rate/sumDivisor*elapsed, rate/sumDivisor)
	b.filledAt = now
}

// rateShare returns the spans that the rate allows a summary, if as many are left for each of some others.
func (b *budget) rateShare(others int, now int64) int {
	if b.config.SpansPerSecond <= 0 {
		return math.MaxInt
	}
	b.refill(now)
	return int(b.tokens) / (others + 1)
}

// spend takes the spans that were made under a grant from the rate, and from the grant's trace.
func (b *budget) spend(g grant, spans int) {
	b.spendTokens(spans)
	if g.traceSpans != nil {
		*g.traceSpans += spans
	}
}

func (b *budget) spendTokens(spans int) { b.tokens = max(b.tokens-float64(spans), 0) }
