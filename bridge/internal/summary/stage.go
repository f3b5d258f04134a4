// Package summary decides which spans a process's work becomes, and where in a trace each goes.
//
// It sums the records of one parent span, device and window into a summary (windows.go), keeps them as its
// children or rolls them up (children.go), and fits the result into the budgets (budget.go). Ranges, CPU
// samples, request batches and logs get spans of their own between the program's span and its summaries
// (ownspans.go). The device time of a request batch is shared out among its members (batch.go, shares.go),
// and so are its tokens (tokens.go). The runs of light mode take the same way (runs.go). The ranks of a distributed
// job put each step into one trace (job.go, jobsteps.go, stepkeys.go, stepranges.go, steppace.go).
//
// Start with [Stage]. It hands what is finished to an [Output], which adds names and attributes.
package summary

import (
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// scanEvery is the time between two searches for the summaries and shares that are due.
const scanEvery = int64(20 * time.Millisecond)

// LeastSpans is the smallest budget. It leaves room for a summary and one rollup of each kind.
const LeastSpans = limits.Kinds

// Config sets up a [Stage].
type Config struct {
	// Window is the longest that a summary or a share collects records, in nanoseconds.
	Window int64

	// SpansPerSummary, SpansPerTrace and SpansPerSecond are the budgets. A rate of zero or less has no limit.
	SpansPerSummary int
	SpansPerTrace   int
	SpansPerSecond  int

	// SpansPerStep is the budget that all ranks of a job share in the trace of one step.
	SpansPerStep int

	// NoChildren leaves each summary without children.
	NoChildren bool

	// KeepAll gives each record a span, whatever the budgets of summaries and traces.
	KeepAll bool

	// Unscoped gives traces to the work, ranges and logs that have no span of the program's.
	Unscoped bool

	// MaxOpenWeight bounds the memory of the open summaries. A record weighs 1, and a child childWeight more.
	MaxOpenWeight int

	// SmallestFirst emits the summaries that close together in order of size, as a limited rate does anyway.
	SmallestFirst bool

	// RootsShareTrace puts the ranges and logs of one window that have no parent into one trace.
	RootsShareTrace bool
}

// An Output takes what is finished. It must not keep its arguments, but may keep the slices in them.
type Output interface {
	Summary(*Summary)
	OwnSpan(*OwnSpan)
	Share(*Share)
}

// A Place says where in a trace a span goes.
type Place struct {
	// Parent is the span that caused the work. It is invalid if there is none.
	Parent activity.SpanContext

	// Root says that the span is no child of Parent. If that is valid, the span links to it.
	Root bool

	// Unscoped says that no sampler of the program's has decided on the work.
	Unscoped bool

	// Continuation is the trace of a root whose parent's trace has spent its budget.
	Continuation trace.TraceID

	// ID is valid if the span must get these ids.
	ID activity.SpanContext
}

// shared is what all parts of a stage use.
type shared struct {
	config   Config
	timeline *work.Timeline
	meter    *meter.Meter
	namer    *naming.Namer
	out      Output
	budget   *budget

	// unscoped is the parent of the work that has no span at all.
	unscoped parent
}

// A Stage summarises the work of one process. It is not safe for concurrent use.
type Stage struct {
	*shared
	parents   parents
	ownSpans  ownSpans
	jobSteps  *jobSteps
	windows   windows
	batches   batches
	scannedAt int64
}

// NewStage returns a stage that reads the time from timeline, counts its losses in m and writes to out.
// It asks namer for the operations of the members of request batches.
func NewStage(config Config, timeline *work.Timeline, m *meter.Meter, namer *naming.Namer, out Output) *Stage {
	common := &shared{
		config:   config,
		timeline: timeline,
		meter:    m,
		namer:    namer,
		out:      out,
		budget:   newBudget(config, timeline),
		unscoped: parent{traced: config.Unscoped, openScopes: 1},
	}
	steps := &jobSteps{shared: common}
	return &Stage{
		jobSteps: steps,
		shared:   common,
		parents:  newParents(),
		ownSpans: ownSpans{shared: common, jobSteps: steps, aggregates: map[aggregateKey]*parent{}},
		windows:  windows{shared: common, rolledUp: meter.NewSeries(semconv.MetricRecordsRolledUp)},
		batches:  batches{shared: common, shares: shares{shared: common, index: map[shareKey]*openShare{}}},
	}
}

// Add takes a record with its scope, which may be nil. The scope's labels must be resolved.
func (st *Stage) Add(item *work.Item, d *work.Device, s *Scope) {
	if s == nil {
		if st.unscoped.traced {
			st.windows.add(item, d, &st.unscoped, nil)
		}
		return
	}
	s.parent.lastRecord = st.timeline.Now
	if s.batch != nil {
		st.batches.addWork(item, d, s)
	}
	st.windows.add(item, d, s.parent, s)
}

// CloseDue emits the spans that have ended, and the summaries and shares whose window has.
// With awaitCounters, a summary waits a little for the counters of its last records.
func (st *Stage) CloseDue(awaitCounters bool) {
	st.ownSpans.retireAggregates(st.config.Window)
	st.ownSpans.emitEnded()
	if st.timeline.Now-st.scannedAt < scanEvery {
		return
	}
	st.scannedAt = st.timeline.Now
	st.windows.closeDue(awaitCounters)
	st.batches.shareOutWaiting()
	st.batches.shareOutLateTokens()
	st.batches.shares.closeDue()
}

// Flush emits every summary and share, and the spans that have ended. Open ranges stay open.
func (st *Stage) Flush() {
	st.ownSpans.retireAggregates(0)
	st.ownSpans.emitEnded()
	st.batches.shareOutWaiting()
	st.batches.shareOutAllTokens()
	st.batches.shares.closeOldest(len(st.batches.shares.list))
	st.CloseSummaries()
}

// Close is [Stage.Flush] for a process that has ended.
func (st *Stage) Close() {
	st.Flush()
	st.jobSteps.sendOwedRoot()
}

// CloseSummaries emits every summary.
func (st *Stage) CloseSummaries() { st.windows.closeOldest(len(st.windows.open)) }

// Rotate forgets the program's spans and traces that have not been used since the last call.
func (st *Stage) Rotate() {
	st.parents.bySpan.Rotate()
	st.budget.traces.Rotate()
}

// Thin forgets the program's spans that have no open scope and whose last record came long ago, if it knows more
// than crowded spans. It does the same with the traces that have had few spans.
func (st *Stage) Thin(crowded int, longAgo func(time int64) bool) {
	st.parents.bySpan.Thin(crowded, func(p *parent) bool { return longAgo(p.lastRecord) && p.openScopes == 0 })
	st.budget.thin(crowded, longAgo)
}
