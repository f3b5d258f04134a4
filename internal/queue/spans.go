package queue

import (
	"context"
	"slices"
	"sync"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/mem"

	"github.com/otelgpu/opentelemetry-gpu/internal/exporters"
)

const (
	spanRoom = 64 << 20

	// requestOverhead is what a queued request takes beside its bytes.
	requestOverhead = 128
)

// A spanRequest stays serialised, since messages take several times the memory.
type spanRequest struct {
	exporters.Spans
	lane  *Lane
	size  int    // in memory
	place uint64 // in the order of all requests
}

func serialised(wire []byte) exporters.Spans {
	return exporters.Spans{Buffer: mem.SliceBuffer(wire), Count: countSpans(wire)}
}

func sizeOf(spans exporters.Spans) int { return cap(spans.ReadOnlyData()) + requestOverhead }

// A spanBacklog holds requests in order until they are settled, and accounts for
// every span. When it is full it gives up the detail of the oldest, and only when no
// detail is left does it drop the newest.
type spanBacklog struct {
	off, unmerged bool
	added         chan struct{}

	mu            sync.Mutex
	requests      []spanRequest
	places        uint64
	underWay      int           // requests at the front that a sender has
	thinned       int           // requests at the front that need no look for detail
	shrunk        chan struct{} // closed when requests are settled; nil if nobody waits
	room          int           // bytes
	abandoned     bool
	sent, dropped int64
}

// add takes over a reference to the bytes. It reports false if it dropped any spans for want of room.
func (b *spanBacklog) add(r spanRequest) (fits bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.abandoned || r.Count == 0 {
		b.drop(r.lane, 0, r.Count)
		return true
	}
	b.places++
	r.place, r.size = b.places, sizeOf(r.Spans)
	b.requests, b.room = append(b.requests, r), b.room-r.size
	fits = b.room >= 0
	for b.thinned = max(b.thinned, b.underWay); b.room < 0; {
		if last := len(b.requests) - 1; b.thinned <= last {
			b.thinNext()
		} else {
			b.dropWhole(last)
		}
	}
	nudge(b.added)
	return fits
}

func (b *spanBacklog) thinNext() {
	r := &b.requests[b.thinned]
	thin := serialised(slices.Clone(withoutDetail(r.ReadOnlyData()))) // with no room to spare
	if thin.Count == 0 {
		b.dropWhole(b.thinned)
		return
	}
	if b.thinned++; thin.Count < r.Count {
		b.drop(r.lane, r.Count-thin.Count, 0)
		b.room += r.size - sizeOf(thin)
		r.Free()
		r.Spans, r.size = thin, sizeOf(thin)
	}
}

func (b *spanBacklog) dropWhole(i int) {
	r := b.requests[i]
	b.drop(r.lane, r.Count, 0)
	r.Free()
	b.requests, b.room, b.thinned = slices.Delete(b.requests, i, i+1), b.room+r.size, min(b.thinned, i)
}

// refuse counts spans that cannot be serialised.
func (b *spanBacklog) refuse(lane *Lane, spans *tracepb.ResourceSpans) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, scope := range spans.GetScopeSpans() {
		b.drop(lane, 0, int64(len(scope.GetSpans())))
	}
}

func (b *spanBacklog) drop(lane *Lane, full, failed int64) {
	lane.lose(full, failed)
	b.dropped += full + failed
}

// oldest returns as many of the oldest requests as fit into one, and leaves them queued.
func (b *spanBacklog) oldest() []spanRequest {
	b.mu.Lock()
	defer b.mu.Unlock()
	n, size := 0, 0
	for ; n < len(b.requests); n++ {
		if size += b.requests[n].size; n > 0 && (b.unmerged || size > exporters.MaxRequest) {
			break
		}
	}
	b.underWay = n
	return slices.Clone(b.requests[:n])
}

// settle removes the result of [spanBacklog.oldest], of which up to lost spans
// did not arrive. A collector does not say which, so the lanes share the loss.
func (b *spanBacklog) settle(batch []spanRequest, lost int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.abandoned {
		return
	}
	var total int64
	for _, r := range batch {
		total += r.Count
	}
	lost = min(lost, total)
	for _, r := range batch {
		share := lost * r.Count / total
		lost, total = lost-share, total-r.Count
		b.drop(r.lane, 0, share)
		b.sent += r.Count - share
		b.room += r.size
		r.Free()
	}
	clear(b.requests[:len(batch)])
	b.requests, b.underWay, b.thinned = b.requests[len(batch):], 0, max(b.thinned-len(batch), 0)
	b.wake()
}

func (b *spanBacklog) wake() {
	if b.shrunk != nil {
		close(b.shrunk)
		b.shrunk = nil
	}
}

// await returns once the requests that are queued now are settled or dropped.
func (b *spanBacklog) await(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for last := b.places; len(b.requests) > 0 && b.requests[0].place <= last; {
		if err := ctx.Err(); err != nil {
			return err
		}
		if b.shrunk == nil {
			b.shrunk = make(chan struct{})
		}
		shrunk := b.shrunk
		b.mu.Unlock()
		select {
		case <-shrunk:
		case <-ctx.Done():
		}
		b.mu.Lock()
	}
	return nil
}

// abandon drops what is queued or under way, and all that comes later. It frees
// nothing, since a sender may still read it.
func (b *spanBacklog) abandon() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range b.requests {
		b.drop(r.lane, 0, r.Count)
	}
	b.requests, b.abandoned = nil, true
	b.wake()
}

func (b *spanBacklog) totals() (sent, dropped int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.sent, b.dropped
}
