package summary

import (
	"cmp"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// maxAggregates bounds the aggregated CPU samples and sums of ranges that still take repeats.
const maxAggregates = 1 << 14

// An OwnSpan is the span of a range, CPU sample, request batch or log. The bridge chooses its ids when it begins,
// so that other spans can go under it before it has ended.
type OwnSpan struct {
	Place
	interval.Interval
	Type       string // the value of gpu.span.type
	Name       string
	Thread     uint32 // zero if it is unknown, or if there were several
	Inferred   bool
	Unfinished bool
	Logs       []activity.Log

	// Aggregate says that the span stands for Count CPU samples or ranges, which took Duration in all.
	Aggregate bool
	Count     int64
	Duration  int64

	// BatchSize is the number of members of a request batch, or zero.
	BatchSize int

	// StepNumber and StepSkipped are those of a training step that has been reported.
	StepNumber  uint64
	StepSkipped bool

	// StepRanks is the number of ranks under the root of a step that they share, or zero.
	StepRanks int

	// Links lead to the sampled members. The first list is the span's own, and each further one needs a child span.
	Links [][]trace.Link
}

// An openSpan is an OwnSpan that has not been emitted.
type openSpan struct {
	OwnSpan
	openScopes    int
	takesRepeats  bool
	batch         *requestBatch
	spansForLinks int // that were granted, with the span itself

	rank       *rankPlace // if it is this rank's span in a step of its job
	isMistaken bool       // It began as a training step, and was none.
}

type aggregateKey struct {
	parent   *parent
	name     string
	inferred bool
	ofRanges bool
}

type aggregate struct {
	key    aggregateKey
	span   *parent
	opened int64
}

// ownSpans holds the spans that the bridge makes, from their beginning until they are emitted.
type ownSpans struct {
	*shared
	jobSteps   *jobSteps
	ended      []*parent // They wait for the logs of the batch that ended them.
	aggregates map[aggregateKey]*parent
	repeating  []aggregate // oldest first
	logSpans   uint64      // that have been asked for
	logBytes   int         // on the spans that have not been emitted
}

// begin gives a scope a span of its own under a parent. If the budgets refuse that, a range joins the sum of its
// name. If they refuse that too, the scope is folded: its work goes where that of the scope around it does. Deciding
// at the start leaves no child without its parent.
func (o *ownSpans) begin(s *Scope, given *activity.Scope, above *parent, request spanRequest) {
	name := clip.Text(cmp.Or(given.Name, request.spanType), limits.MaxText)
	key := aggregateKey{parent: above, name: name, inferred: s.Inferred}
	p, refused := o.findOrBegin(key, given, &request)
	if p == nil {
		o.meter.Count(semconv.MetricScopesFolded, refused, 1)
		if given.Kind != activity.ScopeRange {
			return
		}
		key.name = opname.Fold(name)
		key.ofRanges = true
		request.sumsRanges = true
		p, _ = o.findOrBegin(key, given, &request)
		if p == nil {
			return
		}
	}
	span := p.own
	span.openScopes++
	span.Count++
	span.Start = min(span.Start, s.Start)
	if span.Thread != given.Thread {
		span.Thread = 0
	}
	s.parent = p
	s.ownsParent = true
}

// findOrBegin returns the span that a scope is to have or to join, or the reason why the budgets refuse it.
func (o *ownSpans) findOrBegin(key aggregateKey, given *activity.Scope, request *spanRequest) (*parent, string) {
	isAggregate := given.Kind == activity.ScopeAggregate || key.ofRanges
	if isAggregate && o.aggregates[key] != nil {
		return o.aggregates[key], ""
	}
	p, refused := o.newSpan(key.parent, request)
	if p == nil {
		return nil, refused
	}
	p.own.Name = key.name
	p.own.Thread = given.Thread
	p.own.Inferred = key.inferred
	if isAggregate {
		o.beginAggregate(key, p)
	}
	return p, ""
}

// newSpan returns a span under another, or the reason why the budgets refuse it.
func (o *ownSpans) newSpan(above *parent, request *spanRequest) (p *parent, refused string) {
	rootTrace, refused := o.budget.grantOwnSpan(above, request, o.timeline.Now)
	if refused != "" {
		return nil, refused
	}
	span := &openSpan{batch: request.batch, spansForLinks: request.spans}
	span.Type = request.spanType
	span.Interval = interval.New(request.start, request.start)
	span.Parent = above.span
	span.Unscoped = !above.decided
	p = &parent{
		span:        above.span,
		since:       request.start,
		traced:      true,
		decided:     above.decided,
		reserved:    !request.isLog(),
		fewChildren: request.author != opname.Program,
		own:         span,
		trace:       above.trace,
	}
	if rootTrace != nil {
		p.span = activity.SpanContext{TraceID: rootTrace.id, Sampled: true}
		p.trace = rootTrace
		span.Root = true
		if above.span.Valid() && request.spanType != semconv.TypeStep {
			span.Continuation = rootTrace.id
		}
	}
	p.span.SpanID = newSpanID()
	span.ID = p.span
	if rootTrace == nil {
		above.hasChildren = true
	}
	if request.jobStep != nil {
		request.jobStep.place(p)
	}
	return p, ""
}

func (o *ownSpans) beginAggregate(key aggregateKey, p *parent) {
	if len(o.repeating) == maxAggregates {
		o.retireAggregates(0)
	}
	p.own.Aggregate = true
	p.own.takesRepeats = true
	o.aggregates[key] = p
	o.repeating = append(o.repeating, aggregate{key, p, o.timeline.Now})
}

// retireAggregates lets the aggregates that have reached an age take no more repeats.
func (o *ownSpans) retireAggregates(age int64) {
	retired := 0
	for _, a := range o.repeating {
		if o.timeline.Now-a.opened < age {
			break
		}
		retired++
		delete(o.aggregates, a.key)
		a.span.own.takesRepeats = false
		if a.span.own.openScopes == 0 {
			o.ended = append(o.ended, a.span)
		}
	}
	o.repeating = slices.Delete(o.repeating, 0, retired)
}

// end takes a scope that has ended and has a span of its own.
func (o *ownSpans) end(s *Scope) {
	span := s.parent.own
	span.End = max(span.End, s.Start, s.End)
	span.Duration += max(s.End-s.Start, 0)
	span.Unfinished = span.Unfinished || s.Unfinished
	span.openScopes--
	if span.openScopes == 0 && !span.takesRepeats {
		o.ended = append(o.ended, s.parent)
	}
}

func (o *ownSpans) emitEnded() {
	for _, p := range o.ended {
		o.emit(p)
	}
	clear(o.ended)
	o.ended = o.ended[:0]
}

func (o *ownSpans) emit(p *parent) {
	span := p.own
	p.own = nil
	for _, l := range span.Logs {
		o.logBytes -= logSize(l)
	}
	if span.batch != nil {
		span.BatchSize = span.batch.size
		span.Links = span.batch.links(span.spansForLinks, span.Continuation.IsValid(), o.meter)
	}
	if span.rank != nil {
		o.jobSteps.finish(span)
	}
	o.out.OwnSpan(&span.OwnSpan)
}
