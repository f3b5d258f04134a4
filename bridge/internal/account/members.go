package account

import (
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

// A member of a request batch waits for the whole of each step that it is in. So it takes over the batch's account and
// findings as they are, which costs the same however many kernels the step has.

// settleBatches accounts for the work of the request batches that began before a time.
func (st *Stage) settleBatches(before int64) {
	st.batches = slices.DeleteFunc(st.batches, func(b *request) bool {
		if b.ledger == nil {
			return true
		}
		if b.start >= before {
			return false
		}
		until := b.workEnd
		if b.openScopes == 0 && b.hostEnd <= before {
			until = b.end()
		}
		st.advance(b, max(until, st.knownUntil(b)))
		b.ledger.isListedBatch = false
		return true
	})
}

// passToMembers adds a stretch of a request batch to the account of each member.
func (st *Stage) passToMembers(b *request, during interval.Interval, ofBatch *diagnose.Sum, level activity.Level) {
	// Accounting for a member's wait reuses the memory of the batch's sum.
	var sum diagnose.Sum
	sum.Add(ofBatch)
	for _, span := range b.batch.Members() {
		b.ledger.isShared = true
		m := st.findMember(span, b, during.Start)
		m.workEnd = max(m.workEnd, during.End)
		m.ledger.lastWork = st.Timeline.Now
		st.advance(m, during.Start)
		switch {
		case m.accounted == during.Start:
			m.ledger.add(&sum, level)
		case m.accounted < during.End:
			// Its own work, or another batch, has taken the first part of that time.
			m.ledger.add(sum.ShortenedTo(during.End-m.accounted), level)
		}
		m.accounted = max(m.accounted, during.End)
	}
}

// findMember returns the request of a member, with a ledger. One that has no scope in this process begins at start.
func (st *Stage) findMember(span activity.SpanContext, b *request, start int64) *request {
	m := st.memberOf(span)
	if m == nil || m.isFinished && start-m.accounted > memberLinger {
		st.lastID++
		m = &request{
			id:     st.lastID,
			owner:  work.Owner{Operation: b.labels.Name, Span: span},
			trace:  span.TraceID,
			labels: b.labels,
			start:  start,
		}
		st.byTrace.Put(m.trace, m)
	}
	if m.ledger == nil {
		st.open(m)
	}
	m.isMember = true
	m.isTraced = m.isTraced || span.Sampled
	return m
}
