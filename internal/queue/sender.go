package queue

import (
	"context"
	"math"
	"sync"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelgpu/opentelemetry-gpu/internal/exporters"
)

// busyPatience is how long a collector may push back before that is news.
const busyPatience = 5 * time.Second

// A result is what came of one try.
type result struct {
	exporters.Verdict
	err error
}

// An export tries a request once.
type export[R any] func(context.Context, R) result

func overNetwork[R any](send func(context.Context, R) error) export[R] {
	return func(ctx context.Context, request R) result {
		err := send(ctx, request)
		return result{exporters.Judge(err), err}
	}
}

func toFile[R any](turn *sync.Mutex, write func(context.Context, R) error) export[R] {
	return func(ctx context.Context, request R) result {
		turn.Lock()
		defer turn.Unlock()
		err := ctx.Err()
		if err == nil {
			err = write(ctx, request)
		}
		if err != nil {
			return result{exporters.Verdict{Outcome: exporters.Failed}, err}
		}
		return result{}
	}
}

// A sender empties one backlog.
type sender struct {
	queue     *Queue
	explain   func(cause error) error
	added     <-chan struct{}
	tryOldest func(context.Context) (_ result, tried bool)
	abandon   func()
	done      chan struct{}
}

func (q *Queue) spanSender(explain func(what string, cause error) error, send export[[]spanRequest]) *sender {
	s := &sender{queue: q, explain: func(cause error) error { return explain("spans", cause) }, added: q.spans.added, abandon: q.spans.abandon}
	s.tryOldest = func(ctx context.Context) (result, bool) {
		batch := q.spans.oldest()
		if len(batch) == 0 {
			return result{}, false
		}
		r := send(ctx, batch)
		if r.Outcome == exporters.Failed {
			r.Rejected = math.MaxInt64
		}
		if r.Settled() {
			q.spans.settle(batch, r.Rejected)
		}
		return r, true
	}
	return s
}

func (q *Queue) metricSender(explain func(what string, cause error) error, send export[*metricdata.ResourceMetrics]) *sender {
	s := &sender{queue: q, explain: func(cause error) error { return explain("metrics", cause) }, added: q.metrics.added, abandon: q.metrics.abandon}
	s.tryOldest = func(ctx context.Context) (result, bool) {
		request := q.metrics.oldest()
		if request == nil {
			return result{}, false
		}
		r := send(ctx, request.metrics)
		if r.Settled() {
			q.metrics.settle(request)
		}
		return r, true
	}
	return s
}

// run returns when ctx ends, when nothing is left and last is closed, or when the
// queue is closing and the collector unreachable.
func (s *sender) run(ctx context.Context, last <-chan struct{}) {
	defer close(s.done)
	defer s.abandon()
	q, backOff, stuckSince := s.queue, exporters.BackOff{}, time.Time{}
	for ctx.Err() == nil {
		// Read before the try, so that Close always gets a fresh one.
		closing, complete := isClosed(q.closing), isClosed(last)
		r, tried := s.tryOldest(ctx)
		if tried && r.Outcome != exporters.Unreachable {
			q.answered.Store(true)
		}
		switch {
		case ctx.Err() != nil, !tried && complete:
			return
		case !tried:
			select {
			case <-s.added:
			case <-last:
			}
			continue
		case r.Settled():
			q.notices.settled(s, r)
			backOff, stuckSince = exporters.BackOff{}, time.Time{}
			continue
		}

		if stuckSince.IsZero() {
			stuckSince = time.Now()
		}
		wait := backOff.Next(r.Verdict)
		if r.Outcome == exporters.Unreachable || time.Since(stuckSince)+wait >= busyPatience {
			q.notices.outage(s, r.err)
		}
		if closing && r.Outcome == exporters.Unreachable {
			return
		}
		// Close cuts our own back-off short, once, but not a server's delay.
		var hurry <-chan struct{}
		if !closing && r.Delay <= 0 {
			hurry = q.closing
		}
		select {
		case <-time.After(wait):
		case <-hurry:
			backOff = exporters.BackOff{}
		case <-ctx.Done():
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
