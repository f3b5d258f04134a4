package account

import (
	"cmp"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// longestHandOver is the longest time without an open scope after which a new span of a trace still continues that
// trace's request. After a longer one, it is taken for another call to the service.
const longestHandOver = int64(100 * time.Millisecond)

// A request is what a user waits for. See [diagnose.Diagnosis].
type request struct {
	id     uint64
	owner  work.Owner
	trace  [16]byte
	labels *naming.Labels // of its first scope that has a name; nil for work outside any scope
	batch  *summary.Scope // if it is a request batch that serves other requests
	thread uint32         // of its first scope

	openScopes int32
	lastSpan   [8]byte // the program's span of its latest scope

	isStep     bool // It is one turn of a loop: a training step, an outermost range, or work outside any scope.
	isMember   bool
	isPageable bool // Some run of it has had large pageable copies.
	isTraced   bool // Some of its work gets spans.
	isActive   bool // It is in Stage.active.
	isFollowed bool // Its thread has gone on to another request.
	isReported bool // It has had a diagnosis.
	isFinished bool // It has had its last diagnosis, unless more work comes.

	start     int64 // of its first scope, or its first launch
	hostEnd   int64 // the last end of a scope
	workEnd   int64
	accounted int64 // up to when its time is accounted for; zero at first

	// resumptions are the times at which its first thread came back to it, from the time that is accounted for on.
	resumptions []int64

	leads  leads   // at the time up to which it is accounted for
	ledger *ledger // from its first work until it is finished
	told   *Story  // what its spans are to say; nil unless it is traced
}

// A ledger holds what is known of a request, and has not been reported.
type ledger struct {
	pieces []piece
	copies []pageableCopy
	pinned []pinnedCopy
	traits traits // of all its pieces

	// isUnordered says that some piece has started, or was launched, before the one in front of it.
	isUnordered bool

	// previous is the request that the same thread launched for before, until this one is first settled.
	previous *request

	// previousID stays, because the calls of the step before may explain a gap in this one.
	previousID uint64

	opened        int64 // when it was last reported, or else made
	lastWork      int64 // when the latest piece came
	lastLaunch    int64
	isListedBatch bool // It is in Stage.batches.

	// sum is what has been accounted for since the last diagnosis. It ends at request.accounted.
	sum      diagnose.Sum
	level    activity.Level
	isShared bool
}

func (r *request) isOutside() bool { return r.labels == nil }

// name returns the request's operation.
func (r *request) name() string {
	if r.isOutside() {
		return ""
	}
	return cmp.Or(r.labels.Name, semconv.UnnamedOperation)
}

// requestOf returns the request of a scope, which may be nil. It returns nil for a scope of nothing of the program's.
func requestOf(s *join.Scope) *request {
	if s == nil {
		return nil
	}
	r, _ := s.Request.(*request)
	return r
}

// BeginScope implements [join.Follower].
func (st *Stage) BeginScope(given *activity.Scope, s, parent *join.Scope) {
	if s.Outside {
		return
	}
	r := st.findRequest(given, s, requestOf(parent))
	if r == nil {
		r = st.newRequest(given, s)
	} else {
		r.noteResumption(s)
	}
	if r.labels.Name == "" {
		r.labels = s.Labels
	}
	if given.Span.Valid() {
		r.lastSpan = given.Span.SpanID
	}
	if r.accounted == 0 {
		r.start = min(r.start, s.Start)
	}
	r.isTraced = r.isTraced || s.IsTraced()
	r.openScopes++
	s.Request = r
}

// EndScope implements [join.Follower].
func (st *Stage) EndScope(s *join.Scope) {
	r := requestOf(s)
	if r == nil {
		return
	}
	r.openScopes--
	if !s.Unfinished {
		r.hostEnd = max(r.hostEnd, s.End)
		st.noteTurnOnThread(r, s)
	}
}

// findRequest returns the request that a new scope continues, or nil. The request around it may be nil.
func (st *Stage) findRequest(given *activity.Scope, s *join.Scope, around *request) *request {
	if given.Kind == activity.ScopeStep || servesOthers(given, s) {
		return nil
	}
	if !given.Span.Valid() {
		return around
	}
	staysInBatch := around != nil && around.batch != nil && s.BatchID() != 0
	if staysInBatch {
		return around
	}
	r, isKnown := st.byTrace.Get(given.Span.TraceID)
	if !isKnown || r.isFinished {
		return nil
	}
	isResumed := given.Span.SpanID == r.lastSpan || given.Span.SpanID == r.owner.Span.SpanID
	if r.openScopes > 0 || isResumed || s.Start-max(r.hostEnd, r.workEnd) <= longestHandOver {
		return r
	}
	return nil
}

// servesOthers reports whether a scope is a request batch with a member other than the request that it runs in.
func servesOthers(given *activity.Scope, s *join.Scope) bool {
	own := s.ProgramSpan()
	for i := range given.Members {
		member := &given.Members[i].Span
		if !own.Valid() || member.Valid() && member.TraceID != own.TraceID {
			return true
		}
	}
	return false
}

func (st *Stage) newRequest(given *activity.Scope, s *join.Scope) *request {
	st.lastID++
	r := &request{id: st.lastID, owner: st.OwnerOf(s), labels: s.Labels, thread: given.Thread, start: s.Start}
	r.trace = s.ParentSpan().TraceID
	program := s.ProgramSpan()
	switch {
	case servesOthers(given, s):
		r.batch = &s.Scope
	case given.Kind == activity.ScopeStep:
		r.isStep = true
		r.owner.Span = s.ParentSpan()
	case program.Valid():
		r.trace = program.TraceID
		st.byTrace.Put(r.trace, r)
	default:
		r.isStep = given.Kind == activity.ScopeRange
	}
	return r
}

// requestWithLedger returns the request of some work, ready to take it. The work's scope may be nil.
func (st *Stage) requestWithLedger(s *join.Scope, thread uint32) *request {
	r := requestOf(s)
	if r == nil {
		r = st.outside
	}
	if r != nil && r.ledger != nil {
		return r
	}
	if r == nil || r.isOutside() {
		return st.beginOutside()
	}
	st.open(r)
	if r.accounted == 0 {
		r.thread = cmp.Or(r.thread, thread)
		previous, _ := st.byThread.Get(r.thread)
		r.comeAfter(previous)
		st.byThread.Put(r.thread, r)
	}
	return r
}

// beginOutside begins a request for the work outside any scope. It lasts until that work pauses.
func (st *Stage) beginOutside() *request {
	st.lastID++
	r := &request{id: st.lastID, isStep: true, isTraced: true, start: never}
	st.open(r)
	r.comeAfter(st.outside)
	st.outside = r
	return r
}

// comeAfter notes the request that the same thread launched for before, which may be nil.
func (r *request) comeAfter(previous *request) {
	if previous != nil && previous != r {
		previous.isFollowed = true
		r.ledger.previous = previous
	}
}

// open gives a request a ledger.
func (st *Stage) open(r *request) {
	r.ledger = &ledger{opened: st.Timeline.Now, lastWork: st.Timeline.Now}
	r.isFinished = false
	st.byID.Put(r.id, r)
	if !r.isActive {
		r.isActive = true
		st.active = append(st.active, r)
	}
	if r.labels != nil && r.labels.Operation == nil {
		st.Namer.Resolve(r.labels, st.Timeline.Now)
	}
}

// continues reports whether a request is the next turn of the loop that an earlier one belongs to. The host has then
// run ahead of the device, and nobody is kept waiting when the earlier work runs first.
func (r *request) continues(earlier *request) bool {
	switch {
	case r.isOutside() || earlier.isOutside():
		return r.isStep && earlier.isStep
	case r.thread != earlier.thread || earlier.openScopes > 0 || earlier.hostEnd > r.start:
		return false
	case r.isStep && earlier.isStep || r.batch != nil && earlier.batch != nil:
		return true
	default:
		return r.labels.Operation == earlier.labels.Operation
	}
}
