package bridge

import (
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/account"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/attrs"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// A Failure says why a request has failed on a device. Package internal/work describes its fields.
type Failure = work.Failure

// reportFailure gives a failure to the spans, the metric and the observers. The scope may be nil. The failure of a
// request batch is also that of each member.
func (b *Bridge) reportFailure(failure *Failure, s *join.Scope) {
	var scope *summary.Scope
	if s != nil {
		scope = &s.Scope
	}
	own := account.Identify(s)
	place, needsSpan := b.summaries.Fail(failure, scope)
	if needsSpan {
		b.spans.sendFailure(failure, &place, own.Name)
	}
	members := b.accounts.IdentifyMembers(s)
	own.Shared = len(members) > 0
	b.diagnoseFailure(failure, &own)
	for i := range members {
		member := &members[i]
		if member.Owner.Span.Sampled {
			b.spans.sendFailure(failure, new(b.summaries.PlaceFailure(member.Owner.Span)), member.Name)
		}
		b.diagnoseFailure(failure, member)
	}
}

// diagnoseFailure completes a diagnosis that says whose a failure is, and counts the failure.
func (b *Bridge) diagnoseFailure(failure *Failure, d *Diagnosis) {
	d.Level = b.timeline.Levels.At(failure.Time)
	d.Start = failure.Time
	d.End = failure.Time
	d.Findings = []Finding{diagnose.FindingOfFailure(failure, d.Trace)}
	d.Failure = failure
	if d.Shared {
		// The members are the requests that count.
		d.Findings[0].Evidence.Count = 0
		d.Findings[0].Evidence.Victims = 0
	}
	b.out.diagnosed(d)
	if d.Shared {
		return
	}
	b.measurer.send(Measurement{
		Metric:     semconv.MetricFailures,
		Attributes: attribute.NewSet(meter.OperationAttribute(d.Name), semconv.ErrorType.String(failure.Type)),
		Value:      1,
		Time:       b.out.wallTime(b.timeline.Now),
		Span:       attrs.SpanToOTel(d.Owner.Span),
		Unscoped:   d.Owner.Group != 0 && !d.Owner.Above.Valid(),
	})
}

// sendFailure sends a span that has nothing but a failure.
func (m *spanMaker) sendFailure(failure *Failure, place *summary.Place, operation string) {
	tree := m.newTree(place, semconv.SummaryName, interval.New(failure.Time, failure.Time))
	tree.Summary.Attributes = []attribute.KeyValue{
		semconv.SpanType.String(semconv.TypeFailure),
		meter.LevelAttribute(m.measurer.timeline.Levels.At(failure.Time)),
		meter.OperationAttribute(operation),
	}
	if failure.Device != "" {
		tree.Summary.Attributes = append(tree.Summary.Attributes, semconv.HWID.String(failure.Device))
	}
	tree.markFailed(failure)
	m.send(tree)
}

// markFailed gives the top span a failure's status and event, and its finding in place of any other. It does nothing
// with nil.
func (t *Tree) markFailed(failure *Failure) {
	if failure == nil {
		return
	}
	finding := diagnose.FindingOfFailure(failure, t.Host.TraceID())
	span := &t.Summary
	span.Error = finding.Message()
	span.Attributes = slices.DeleteFunc(span.Attributes, func(kv attribute.KeyValue) bool {
		return strings.HasPrefix(string(kv.Key), string(semconv.Finding))
	})
	span.Attributes = append(span.Attributes,
		semconv.ErrorType.String(failure.Type),
		semconv.Finding.String(finding.Kind),
		semconv.FindingMessage.String(span.Error),
		semconv.FindingAdvice.String(finding.Advice()),
	)
	span.Events = append(span.Events, Event{
		Name:       semconv.FailureEventName,
		Time:       time.Unix(0, failure.Time+t.offset),
		Attributes: attributesOfFailure(failure),
	})
	for _, suspect := range failure.Suspects {
		if suspect.Span.Valid() && suspect.Span.Sampled && suspect.Span.TraceID != t.Host.TraceID() {
			span.Links = append(span.Links, trace.Link{SpanContext: attrs.SpanToOTel(suspect.Span)})
		}
	}
}

func attributesOfFailure(failure *Failure) []attribute.KeyValue {
	list := []attribute.KeyValue{semconv.ErrorType.String(failure.Type), semconv.FailureError.String(failure.Error)}
	if failure.Call != "" {
		list = append(list, semconv.FailureCall.String(failure.Call))
	}
	list = appendIfNotZero(list, semconv.FailureRequested, failure.Bytes)
	if failure.Total > 0 {
		list = append(list, semconv.FailureFree.Int64(failure.Free), semconv.FailureTotal.Int64(failure.Total))
	}
	if len(failure.Kernels) > 0 {
		list = append(list, semconv.FailureKernels.String(strings.Join(failure.Kernels, ", ")))
	}
	if len(failure.Xids) > 0 {
		list = append(list, semconv.FailureXids.Int64Slice(failure.Xids))
	}
	return appendIfNotZero(list, semconv.FailureRequests, int64(len(failure.Suspects)))
}
