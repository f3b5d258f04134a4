package otelgpu

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// emit makes the spans of a tree with the service's tracer. However it ends, also
// by a panic in the service's processors, the spans that were not sent are counted.
func (s *providerSink) emit(tree *bridge.Tree) {
	s.awaitRoom()
	if !s.queue.take(1) {
		return
	}
	queued := tree.Len() - 1 // the children that still count as waiting in the queue
	unsent := tree.Len()
	reason := semconv.ReasonPanic
	defer func() {
		if !s.queue.take(queued) {
			unsent -= queued // Abandoning the queue has counted those.
		}
		s.countDropped(unsent, reason)
	}()

	ctx, summary := s.startSummary(tree)
	defer summary.End(trace.WithTimestamp(tree.Summary.End))
	if summary.SpanContext().IsSampled() {
		unsent--
		for child := range tree.Children() {
			s.awaitRoom()
			if !s.queue.take(1) {
				break
			}
			queued--
			_, span := s.startSpan(ctx, child)
			span.End(trace.WithTimestamp(child.End))
			if span.SpanContext().IsSampled() {
				unsent--
			}
		}
	}
	reason = semconv.ReasonNotSampled
}

// startSummary starts the top span of a tree: under the service's span that caused
// the work, or in a continuation trace that links to that span.
func (s *providerSink) startSummary(tree *bridge.Tree) (context.Context, trace.Span) {
	under := func(parent trace.SpanContext) context.Context {
		return trace.ContextWithSpanContext(context.Background(), parent)
	}
	if !tree.Continuation.IsValid() {
		return s.startSpan(under(tree.Host), &tree.Summary)
	}
	// A trace id with no span id starts a root in that trace.
	link := trace.Link{SpanContext: tree.Host}
	ctx, span := s.startSpan(under(trace.SpanContext{}.WithTraceID(tree.Continuation)), &tree.Summary, link)
	if span.SpanContext().IsSampled() {
		return ctx, span
	}
	// The service's trace was sampled upstream, and that decision must hold.
	// Only a parent can carry it, though this one is not in the new trace.
	span.End()
	return s.startSpan(under(tree.Host.WithTraceID(tree.Continuation)), &tree.Summary, link)
}

func (s *providerSink) startSpan(
	ctx context.Context, span *bridge.Span, links ...trace.Link,
) (context.Context, trace.Span) {
	ctx, started := s.tracer.Start(ctx, span.Name,
		trace.WithTimestamp(span.Start),
		trace.WithAttributes(span.Attributes...),
		trace.WithLinks(append(links, span.Links...)...))
	for _, event := range span.Events {
		started.AddEvent(event.Name, trace.WithTimestamp(event.Time), trace.WithAttributes(event.Attributes...))
	}
	if span.Error != "" {
		started.SetStatus(codes.Error, span.Error)
	}
	ownQueue := s.throttle.countSink(started)
	if ownQueue {
		time.Sleep(s.pacer.next(time.Now()))
	}
	return ctx, started
}
