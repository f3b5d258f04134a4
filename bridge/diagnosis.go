package bridge

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/account"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/attrs"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// These types say where the time of a request went, and why. Package internal/diagnose describes their fields.
type (
	// A Diagnosis says where a stretch of one request's time went, and why.
	Diagnosis = diagnose.Diagnosis

	// An Account splits some time into parts that add up to it exactly.
	Account = diagnose.Account

	// A Part is an index of an [Account]. To list the parts, range over the account.
	Part = diagnose.Part

	// A Blocker is a request that another one waited behind.
	Blocker = diagnose.Blocker

	// A Finding names one cause of lost time.
	Finding = diagnose.Finding

	// Evidence is what a [Finding] rests on.
	Evidence = diagnose.Evidence

	// A Cause is a named piece of [Evidence].
	Cause = diagnose.Cause

	// A Line is a line of the program that [Evidence] blames.
	Line = diagnose.Line

	// A Digest sums any number of diagnoses, and gives the findings of them all.
	Digest = diagnose.Digest
)

// The parts of an [Account].
const (
	PartOwn         = diagnose.PartOwn
	PartBehind      = diagnose.PartBehind
	PartNeighbour   = diagnose.PartNeighbour
	PartLatency     = diagnose.PartLatency
	PartLaunching   = diagnose.PartLaunching
	PartSync        = diagnose.PartSync
	PartCopy        = diagnose.PartCopy
	PartAllocation  = diagnose.PartAllocation
	PartCompilation = diagnose.PartCompilation
	PartCollection  = diagnose.PartCollection
	PartData        = diagnose.PartData
	PartHost        = diagnose.PartHost
	PartBefore      = diagnose.PartBefore
	PartAfter       = diagnose.PartAfter
)

// CompareFindings puts the worst first: failures, then faults by the time that they lost, then the GPU's own limit.
func CompareFindings(a, b Finding) int { return diagnose.CompareFindings(a, b) }

// IsFailure reports whether a kind of finding is a failure, and not a loss of time.
func IsFailure(kind string) bool {
	return kind == semconv.FindingOutOfMemory || kind == semconv.FindingDeviceFault
}

// reportFinding hands the observers a finding about the whole process, which held from start to end.
func (b *Bridge) reportFinding(f Finding, start, end int64) {
	b.out.diagnosed(&Diagnosis{Level: b.timeline.Levels.At(end), Start: start, End: end, Findings: []Finding{f}})
}

// reportDiagnosis hands a stretch of a request to the observers and the metrics. The operation is nil for work outside
// any scope.
func (b *Bridge) reportDiagnosis(d *Diagnosis, operation *meter.Operation) {
	b.out.diagnosed(d)
	if !d.Shared {
		b.measurer.losses.add(d, operation)
	}
}

// tellStory gives a summary or a share its request's worst finding. If the span is to account for some of the
// request's time, it also gets that account and the links to the requests that went first.
func tellStory(span *Span, story account.Story) {
	if story.Kind != "" {
		span.Attributes = append(span.Attributes,
			semconv.Finding.String(story.Kind),
			semconv.FindingMessage.String(story.Message),
		)
	}
	if story.Sum == nil {
		return
	}
	if story.Worst != nil {
		span.Attributes = append(span.Attributes,
			semconv.FindingLost.Int64(story.Worst.Lost),
			semconv.FindingAdvice.String(story.Worst.Advice()),
		)
		if story.Worst.Code() != nil {
			writeCode((*spanBuilder)(span), story.Worst.Code())
		}
	}
	span.Attributes = story.Sum.Account.AppendAttributes(span.Attributes)
	for _, blocker := range story.Sum.Behind() {
		if blocker.Owner.Span.Valid() && blocker.Owner.Span.Sampled {
			span.Links = append(span.Links, trace.Link{
				SpanContext: attrs.SpanToOTel(blocker.Owner.Span),
				Attributes: []attribute.KeyValue{
					semconv.BehindTime.Int64(blocker.Time),
					meter.OperationAttribute(blocker.Owner.Operation),
				},
			})
		}
	}
}
