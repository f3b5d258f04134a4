package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/attrs"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/ring"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/vendors"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// rootScope is the scope of a process's TRACEPARENT. The library's ids count up from one.
const rootScope = 1 << 62

// maxCount keeps a count that the process has made up from overflowing a metric's counter.
const maxCount = math.MaxUint32

// A Source yields the batches of one other process.
type Source struct {
	memory        []byte // holds both rings
	records       *ring.Ring
	decodeRecords ring.Decoder
	events        *events
	clock         clock
	correlations  correlationCheck

	root    activity.SpanContext // the process's TRACEPARENT, if it has one
	warning error                // is returned by the first read that has no other error
	started bool                 // the first read has been made
	resumed bool                 // another reader had the rings before
}

// Open maps the memory that came with a hello. The descriptor stays the caller's.
func Open(hello Hello, fd int) (*Source, error) {
	recordsSize, eventsSize, err := hello.sizes()
	if err != nil {
		return nil, err
	}
	memory, err := mapShared(fd, recordsSize+eventsSize)
	if err != nil {
		return nil, err
	}
	return newSource(hello, memory, recordsSize), nil
}

func newSource(hello Hello, memory []byte, recordsSize int) *Source {
	records, resumed := ring.Join(memory[:recordsSize])
	if resumed {
		records.SkipToFresh()
	}
	events, _ := ring.Join(memory[recordsSize:])
	s := &Source{
		memory:        memory,
		records:       records,
		decodeRecords: anyVendor(records),
		events:        newEvents(events, hello.resource()),
		clock:         newClock(hello),
		resumed:       resumed,
	}
	s.root, s.warning = hello.parent()
	return s
}

// anyVendor decodes a ring once it says whose records it holds. A process may send its
// hello long before it starts a GPU.
func anyVendor(r *ring.Ring) ring.Decoder {
	var decode ring.Decoder
	return func(b *activity.Batch) (bool, error) {
		if decode == nil {
			if r.Version() == 0 {
				return false, nil
			}
			decode = vendors.ForRing(r.Vendor()).NewDecoder(r)
		}
		return decode(b)
	}
}

// parent returns the span that the process's TRACEPARENT names. It is not valid if there is none.
func (h Hello) parent() (activity.SpanContext, error) {
	text := strings.TrimSpace(h["TRACEPARENT"])
	carrier := propagation.MapCarrier{"traceparent": text, "tracestate": h["TRACESTATE"]}
	parent := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
	if text != "" && !parent.IsValid() {
		const wanted = "00-<32 hex digits>-<16 hex digits>-01, in lower case"
		return activity.SpanContext{}, fmt.Errorf("TRACEPARENT=%.80q is ignored: want %s", text, wanted)
	}
	return attrs.SpanFromOTel(parent), nil
}

// Read adds a bounded amount to an empty batch, sets its time, and reports whether
// more may be ready. The batch is sound even with an error.
func (s *Source) Read(b *activity.Batch) (more bool, err error) {
	if !s.started {
		s.start(b)
	}
	more, err = s.decodeRecords(b)
	// Events are read second, and all of them, so that a scope's beginning and
	// end are known before the work that they decide about.
	eventsErr := s.events.read(b)
	if errors.Is(err, ring.ErrCorrupt) || eventsErr != nil {
		b.Interruptions = append(b.Interruptions, activity.Count{Reason: semconv.ReasonCorrupt, N: 1})
	}
	// In a profile window the launches come long before their records, which the check would take for the fault.
	var correlationErr error
	if !s.events.light.active {
		correlationErr = s.correlations.check(b)
	}
	s.fillInScopes(b)
	if s.events.stacks != nil {
		s.events.stacks.fillIn(b, s.events.light.active)
	}
	s.clock.wall.Stamp(b, s.clock.now)
	limitCounts(b.Lost)
	limitCounts(b.Skipped)
	limitCounts(b.Interruptions)
	err = cmp.Or(correlationErr, eventsErr, err)
	if err == nil {
		err = s.warning
		s.warning = nil
	}
	return more, err
}

func limitCounts(counts []activity.Count) {
	for i := range counts {
		counts[i].N = min(counts[i].N, maxCount)
	}
}

// start adds what only the first batch has.
func (s *Source) start(b *activity.Batch) {
	s.started = true
	if s.root.Valid() {
		b.Scopes = append(b.Scopes, activity.Scope{ID: rootScope, Span: s.root, Start: s.clock.now()})
	}
	if s.resumed {
		b.Interruptions = append(b.Interruptions, activity.Count{Reason: semconv.ReasonReaderRestart, N: 1})
	}
}

// fillInScopes gives a scope to each launch, call, failure, run and log line that has none, and a parent to each
// scope that has neither a parent nor a span. That is the root scope, unless another was assumed for
// the thread.
func (s *Source) fillInScopes(b *activity.Batch) {
	var root uint64
	if s.root.Valid() {
		root = rootScope
	}
	for i := range b.Launches {
		launch := &b.Launches[i]
		if launch.Scope == 0 {
			launch.Scope = cmp.Or(s.events.assumedScope(launch.Thread, launch.Time), root)
		}
	}
	for i := range b.Calls {
		call := &b.Calls[i]
		if call.Scope == 0 {
			call.Scope = cmp.Or(s.events.assumedScope(call.Thread, call.Start), root)
		}
	}
	for i := range b.Failures {
		b.Failures[i].Scope = cmp.Or(b.Failures[i].Scope, root)
	}
	for i := range b.Runs {
		b.Runs[i].Scope = cmp.Or(b.Runs[i].Scope, root)
	}
	for i := range b.Scopes {
		scope := &b.Scopes[i]
		if scope.Parent == 0 && !scope.Span.Valid() {
			scope.Parent = root
		}
	}
	for i := range b.Logs {
		b.Logs[i].Scope = cmp.Or(b.Logs[i].Scope, root)
	}
}

// MayHoldRecords reports whether the vendor's library in the process may hold records that are not in the ring yet.
// Once the process has ended, those are lost.
func (s *Source) MayHoldRecords() bool { return s.events.ring.Version() != 0 }

// Resumed reports whether another reader had the rings before.
func (s *Source) Resumed() bool { return s.resumed }

// End says that the reads which follow are the last.
func (s *Source) End() { s.records.End() }

// Close unmaps the memory.
func (s *Source) Close() error { return unmap(s.memory) }
