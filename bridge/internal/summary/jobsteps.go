package summary

import (
	"strconv"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// This file puts one rank's steps into the traces that all ranks of its job share. Each rank has a span there, and
// rank 0 also sends the root above them.

// A jobStep is this rank's view of the trace of one step.
type jobStep struct {
	root  activity.SpanContext
	ranks int // that have a span in the trace
	trace traceBudget

	// latest is this rank's span. A step that turns out to be none is begun again, and so has several in turn.
	latest *parent

	hasRoot   bool // The root has been sent.
	isBare    bool // The rate has left nothing for this rank's parts.
	isLeftOut bool // The steps come too fast for all of them to be shared.
}

// A rankPlace is what the span of a rank's step knows beyond an ordinary span.
type rankPlace struct {
	step *jobStep

	// alone is where the span would be if the process were in no job.
	alone Place

	// isWithdrawn says that the span has gone there.
	isWithdrawn bool
}

// jobSteps follows the steps that this process shares with other ranks.
type jobSteps struct {
	*shared
	job    job
	keys   stepKeys
	ranges stepRanges
	pace   stepPace

	current *jobStep // that began last, or nil

	// owedRoot is the root of a trace that so far holds only what was mistaken for its step, and owedTo is that
	// step. Both are nil if there is none.
	owedRoot *OwnSpan
	owedTo   *jobStep
}

// BeginBatch takes what a batch tells of the process's job. It comes before the batch's scopes.
func (st *Stage) BeginBatch(batch *activity.Batch) {
	all := st.jobSteps
	all.job.read(batch)
	if all.job.communicator != 0 {
		all.ranges.beginBatch(batch, all.job.communicator)
	}
}

// ofTrainingStep returns the shared trace for a training step, or nil if it gets none.
func (all *jobSteps) ofTrainingStep(given *activity.Scope, start int64) *jobStep {
	key := all.keys.begin(given.ID, given.Step)
	return all.enter(key, start)
}

// noteRange takes each new range, whether or not it gets a span, to find the updates of the training steps.
func (all *jobSteps) noteRange(given *activity.Scope, start int64) {
	if given.Parent == all.keys.scope && given.Name == semconv.PartOptimizer {
		all.keys.beforeUpdate = all.ranges.sequenceBefore(start, all.timeline)
	}
}

// ofRange returns the shared trace for a range that has nothing above it, or nil if it gets none.
func (all *jobSteps) ofRange(given *activity.Scope, start int64) *jobStep {
	key := all.ranges.keyOf(given, start, all.timeline)
	return all.enter(key, start)
}

// enter returns the trace of the step with a key. It returns nil if the key is empty, or this rank has no room there.
func (all *jobSteps) enter(key string, start int64) *jobStep {
	if key == "" || !all.job.isKnownAt(start) || all.config.SpansPerStep < LeastSpansPerStep {
		return nil
	}
	root := all.job.rootOf(key)
	step := all.current
	if step != nil && step.root == root {
		step.withdraw(step.latest)
		step.isBare = false
	} else {
		spans, ranks := all.job.shareOf(root, all.config.SpansPerStep)
		step = &jobStep{root: root, ranks: ranks}
		step.trace = traceBudget{id: root.TraceID, isOfJob: true, share: min(spans, all.config.SpansPerTrace)}
		all.pace.add(start)
		step.isLeftOut = !all.pace.allows(root, all.job.rank, all.config.SpansPerSecond)
		all.current = step
	}
	if step.isLeftOut {
		return nil
	}
	if all.config.KeepAll {
		step.ranks = all.job.ranks
	} else if step.trace.spans+briefShare > step.trace.share {
		return nil
	}
	return step
}

// place moves a new span, which would be the root of a trace of its own, under the root of the step's trace.
func (step *jobStep) place(p *parent) {
	span := p.own
	span.rank = &rankPlace{step: step, alone: span.Place}
	step.trace.spans += p.trace.spans
	step.trace.ownSpans += p.trace.ownSpans
	step.latest = p
	p.trace = &step.trace
	p.span.TraceID = step.root.TraceID
	span.Place = Place{Parent: step.root, Unscoped: span.Unscoped, ID: p.span}
}

// withdraw takes a span that was mistaken for the step out of the trace, so that the real step has its room. The
// span stays if something else has already gone under it. The parent may be nil.
func (step *jobStep) withdraw(p *parent) {
	if p == nil || p.own == nil || p.own.rank == nil || p.own.rank.isWithdrawn || p.hasChildren {
		return
	}
	span := p.own
	span.Place = span.rank.alone
	span.rank.isWithdrawn = true
	step.trace.spans -= briefShare
	step.trace.ownSpans--
	p.span = span.ID
	p.trace = &traceBudget{id: p.span.TraceID, spans: briefShare, ownSpans: 1}
}

// finish names a rank's span, which is about to be emitted. On rank 0 it also sends the root.
func (all *jobSteps) finish(span *openSpan) {
	if all.job.rank == 0 {
		all.provideRoot(span)
	}
	if span.isRealStep() {
		span.Name = semconv.RankNamePrefix + strconv.Itoa(all.job.rank)
	}
}

// isRealStep reports whether the span of a rank has turned out to be its step.
func (span *openSpan) isRealStep() bool { return !span.isMistaken && !span.rank.isWithdrawn }

// provideRoot gives the trace of a span of rank 0 its one root. The real step sets the root's times and name, so
// after a mistaken one the root waits. It is owed even for a span that was withdrawn, since that of another rank may
// have stayed.
func (all *jobSteps) provideRoot(span *openSpan) {
	step := span.rank.step
	if all.owedTo != step {
		all.sendOwedRoot()
	}
	if step.hasRoot {
		return
	}
	all.owedTo = step
	all.owedRoot = &OwnSpan{
		Place:      span.rank.alone,
		Interval:   span.Interval,
		Type:       semconv.TypeJobStep,
		Name:       span.Name,
		Inferred:   span.Inferred,
		Unfinished: span.Unfinished,
		StepNumber: span.StepNumber,
		StepRanks:  step.ranks,
	}
	all.owedRoot.ID = step.root
	if span.isRealStep() {
		all.sendOwedRoot()
	}
}

func (all *jobSteps) sendOwedRoot() {
	if all.owedRoot == nil {
		return
	}
	all.out.OwnSpan(all.owedRoot)
	all.owedTo.hasRoot = true
	all.owedRoot = nil
	all.owedTo = nil
}
