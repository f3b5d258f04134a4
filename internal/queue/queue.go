// Package queue exports OTLP in the background, for live capture, which cannot wait.
// The commands and package otlp share it, so it must not import what only the commands need.
package queue

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/opentelemetry-gpu/internal/exporters"
)

// The limits on [Queue.Close].
const (
	silenceLimit = 2 * time.Second // for a collector that has never answered
	drainLimit   = 8 * time.Second
	hangUpLimit  = 100 * time.Millisecond
)

// CloseLimit returns the longest that [Queue.Close] waits for the export.
func CloseLimit() time.Duration { return max(drainLimit, exporters.Timeout()) }

// A Queue keeps what a collector cannot take yet, within bounds, and counts the
// spans that it loses. It is safe for concurrent use.
type Queue struct {
	name    string
	spans   spanBacklog
	metrics metricBacklog
	senders []*sender
	notices *notices
	hangUp  func() // nil for a file

	answered atomic.Bool // the destination is known to be there
	closing  chan struct{}
	finished <-chan struct{} // all senders have ended
	cancel   context.CancelFunc
	closed   sync.Once
}

// Dial returns a queue that sends where the OTEL_* variables say, without waiting
// for the collector. Only closing it ends it, not ctx. warn gets one call at a time.
func Dial(ctx context.Context, warn func(error)) (*Queue, error) {
	q := newQueue(warn)
	clients, err := exporters.Dial(ctx, q.notices.say)
	if err != nil {
		return nil, err
	}
	q.connect(ctx, clients)
	return q, nil
}

// ForSpans is like [Dial], for a caller that sends the metrics itself. The queue takes
// over the client for spans.
func ForSpans(ctx context.Context, clients exporters.Clients, warn func(error)) *Queue {
	q := newQueue(warn)
	clients.Metrics = nil
	q.connect(ctx, clients)
	return q
}

func (q *Queue) connect(ctx context.Context, clients exporters.Clients) {
	q.name = clients.String()
	q.hangUp = func() { _ = clients.Close(context.Background()) }
	var senders []*sender
	if q.spans.off = clients.Traces == nil; !q.spans.off {
		senders = append(senders, q.spanSender(clients.TracesTarget.Explain, overNetwork(func(ctx context.Context, batch []spanRequest) error {
			all := make([]exporters.Spans, len(batch))
			for i, r := range batch {
				all[i] = r.Spans
			}
			return clients.SendSpans(ctx, all...)
		})))
	}
	if q.metrics.off = clients.Metrics == nil; !q.metrics.off {
		senders = append(senders, q.metricSender(clients.MetricsTarget.Explain, overNetwork(clients.Metrics.Export)))
	}
	q.start(context.WithoutCancel(ctx), senders...)
}

// A File writes requests.
type File interface {
	Traces(context.Context, exporters.Spans) error
	Metrics(context.Context, *metricdata.ResourceMetrics) error
}

// ToFile returns a queue that writes one request at a time. What fails is not
// tried again. The caller closes the file after the queue.
func ToFile(to File, name string, warn func(error)) *Queue {
	q := newQueue(warn)
	q.name, q.spans.unmerged = name, true
	q.answered.Store(true)
	explain := func(what string, cause error) error { return fmt.Errorf("writing %s to %s: %w", what, name, cause) }
	var turn sync.Mutex
	q.start(context.Background(),
		q.spanSender(explain, toFile(&turn, func(ctx context.Context, batch []spanRequest) error {
			return to.Traces(ctx, batch[0].Spans)
		})),
		q.metricSender(explain, toFile(&turn, to.Metrics)))
	return q
}

func newQueue(warn func(error)) *Queue {
	return &Queue{
		spans:   spanBacklog{room: spanRoom, added: make(chan struct{}, 1)},
		metrics: metricBacklog{room: metricRoom, added: make(chan struct{}, 1)},
		notices: &notices{warn: warn, lost: map[*sender]bool{}},
		closing: make(chan struct{}),
	}
}

// start runs each sender until the one before it has ended, since the last spans
// that are lost must still reach the metrics.
func (q *Queue) start(ctx context.Context, senders ...*sender) {
	ctx, q.cancel = context.WithCancel(ctx)
	q.senders = senders
	var running sync.WaitGroup
	before := q.closing
	for _, s := range senders {
		s.done = make(chan struct{})
		last := before
		running.Go(func() { s.run(ctx, last) })
		before = s.done
	}
	q.finished = inBackground(running.Wait)
}

// String names the destination.
func (q *Queue) String() string { return q.name }

// Flush waits until the spans that are queued now are sent or dropped, or ctx ends.
func (q *Queue) Flush(ctx context.Context) error { return q.spans.await(ctx) }

// Totals returns how many spans were sent and dropped so far.
func (q *Queue) Totals() (sent, dropped int64) { return q.spans.totals() }

// Close sends what is left, and returns the totals. It gives up as soon as the
// collector proves unreachable, after 2 s if it has never answered, and after 8 s in
// any case. A longer OTEL_EXPORTER_OTLP_TIMEOUT takes the place of either time.
func (q *Queue) Close() (sent, dropped int64) { return q.end(q.drain) }

// Abandon is [Queue.Close] without the wait.
func (q *Queue) Abandon() (sent, dropped int64) { return q.end(func() {}) }

func (q *Queue) end(wait func()) (sent, dropped int64) {
	q.closed.Do(func() {
		close(q.closing)
		wait()
		q.cancel()
		q.spans.abandon()
		q.metrics.abandon()
		q.notices.silence()
		if q.hangUp != nil {
			select {
			case <-inBackground(q.hangUp):
			case <-time.After(hangUpLimit):
			}
		}
	})
	return q.Totals()
}

func (q *Queue) drain() {
	silence, limit := time.After(max(silenceLimit, exporters.Timeout())), time.After(CloseLimit())
	for late := false; !late; {
		select {
		case <-q.finished:
			return
		case <-silence:
			late = !q.answered.Load()
		case <-limit:
			late = true
		}
	}
	for _, s := range q.senders {
		if !isClosed(s.done) {
			q.notices.late(s)
			return
		}
	}
}

func inBackground(f func()) (done <-chan struct{}) {
	c := make(chan struct{})
	go func() {
		defer close(c)
		f()
	}()
	return c
}

// nudge leaves a value in a channel with room for one.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
