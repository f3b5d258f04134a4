package otelgpu

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	maxQueuedSpans = 1 << 18

	// The SDK's batch processor drops, silently, what does not fit its queue
	// of 2,048. So spans are handed over at 25,000 a second at most.
	burstSpans = 250
	burstEvery = 10 * time.Millisecond
)

// A providerSink gives the bridge's output to the service's own providers.
// Spans go through a queue and a goroutine, so that a slow span processor holds
// up neither the reading of records nor the metrics.
type providerSink struct {
	instruments
	tracer trace.Tracer

	mu     sync.Mutex
	wake   sync.Cond
	queue  []job
	queued int // spans

	burstStart time.Time
	burstLeft  int
}

// A job is a tree to hand over, or else a mark in the queue.
type job struct {
	tree    *bridge.Tree
	reached chan struct{}
	last    bool
}

func newProviderSink(c config) (*providerSink, error) {
	if c.tracerProvider == nil {
		c.tracerProvider = otel.GetTracerProvider()
	}
	if c.meterProvider == nil {
		c.meterProvider = otel.GetMeterProvider()
	}
	instruments, err := newInstruments(c.meterProvider.Meter(semconv.ScopeName))
	s := &providerSink{instruments: instruments, tracer: c.tracerProvider.Tracer(semconv.ScopeName)}
	s.wake.L = &s.mu
	return s, err
}

// Spans implements [bridge.Sink].
func (s *providerSink) Spans(tree *bridge.Tree) bool { return s.push(job{tree: tree}, tree.Len()) }

// notify closes reached when the spans that are queued now have been handed over.
func (s *providerSink) notify(reached chan struct{}) { s.push(job{reached: reached}, 0) }

// close waits for the queue to empty, and ends run.
func (s *providerSink) close() {
	reached := make(chan struct{})
	s.push(job{reached: reached, last: true}, 0)
	<-reached
}

func (s *providerSink) push(j job, spans int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queued+spans > maxQueuedSpans {
		return false
	}
	s.queue, s.queued = append(s.queue, j), s.queued+spans
	s.wake.Signal()
	return true
}

func (s *providerSink) pop() job {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) == 0 {
		s.wake.Wait()
	}
	j := s.queue[0]
	s.queue[0], s.queue = job{}, s.queue[1:]
	if j.tree != nil {
		s.queued -= j.tree.Len()
	}
	return j
}

func (s *providerSink) run() {
	for {
		j := s.pop()
		if j.tree != nil {
			s.emit(j.tree)
			continue
		}
		if close(j.reached); j.last {
			return
		}
	}
}

func (s *providerSink) emit(tree *bridge.Tree) {
	parent, links := tree.Host, []trace.Link(nil)
	if tree.Root && tree.Host.IsValid() {
		// A trace id with no span id starts a root with that id. Ratio samplers
		// decide by its low half, so keeping that keeps their decision.
		id := tree.Host.TraceID()
		_, _ = rand.Read(id[:8])
		parent, links = trace.SpanContext{}.WithTraceID(id), []trace.Link{{SpanContext: tree.Host}}
	}
	ctx, summary := s.start(trace.ContextWithSpanContext(context.Background(), parent), &tree.Summary, links)
	refused := tree.Len()
	if summary.SpanContext().IsSampled() {
		refused = 0
		for child := range tree.Children() {
			_, span := s.start(ctx, child, nil)
			if span.End(trace.WithTimestamp(child.End)); !span.SpanContext().IsSampled() {
				refused++
			}
		}
	}
	summary.End(trace.WithTimestamp(tree.Summary.End))
	if refused > 0 {
		s.Measure(bridge.Measurement{
			Metric: semconv.MetricSpansDropped, Value: float64(refused),
			Attributes: attribute.NewSet(semconv.Reason.String(semconv.ReasonNotSampled)),
		})
	}
}

func (s *providerSink) start(ctx context.Context, span *bridge.Span, links []trace.Link) (context.Context, trace.Span) {
	if s.burstLeft == 0 {
		time.Sleep(burstEvery - time.Since(s.burstStart))
		s.burstStart, s.burstLeft = time.Now(), burstSpans
	}
	s.burstLeft--
	return s.tracer.Start(ctx, span.Name, trace.WithTimestamp(span.Start), trace.WithAttributes(span.Attributes...), trace.WithLinks(links...))
}
