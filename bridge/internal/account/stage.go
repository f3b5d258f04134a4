// Package account says where the whole time of each request went.
//
// It groups scopes into requests (request.go), and keeps the times of each request's work, of all work on each device
// (history.go) and of the host's calls (calls.go). When a request has ended, or a window of it has, the stage settles
// it (settle.go): it walks through the request's time and gives each moment to one part of the account (sweep.go).
// On the way it estimates what each cause of idle time cost (stalls.go, copies.go, held.go). The members of a request
// batch take over its account (members.go). Package diagnose makes the findings from all that.
//
// Start with [Stage].
package account

import (
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
)

const (
	// maxActive bounds the requests that have had work and have not ended. Past it, the older half are ended.
	maxActive = 1 << 14

	// maxPieces bounds the work that has not been accounted for. Past it, all requests are settled early.
	maxPieces = 1 << 19

	// requestsGeneration is the size of a generation in each table of requests.
	requestsGeneration = 1 << 13

	// scanEvery is the time between two searches for the requests that are due.
	scanEvery = int64(20 * time.Millisecond)
)

// An Output takes each diagnosis, which it must not keep. The operation is that of the request's metrics.
type Output func(d *diagnose.Diagnosis, operation *meter.Operation)

// Config is what a [Stage] works with.
type Config struct {
	// Window is the longest that a request's work waits to be accounted for, in nanoseconds.
	Window int64

	Timeline *work.Timeline
	Devices  *work.Devices
	Namer    *naming.Namer
	Examiner *diagnose.Examiner
	OwnerOf  func(*join.Scope) work.Owner
	Output   Output
}

// A Stage accounts for the requests of one process. It is not safe for concurrent use.
type Stage struct {
	Config

	byTrace  aging.Map[[16]byte, *request]
	byID     aging.Map[uint64, *request] // those that have had work
	byThread aging.Map[uint32, *request] // the latest that has had work
	outside  *request                    // the latest for work outside any scope
	lastID   uint64

	active  []*request   // those with a ledger, oldest first
	batches []*request   // the request batches with work that their members have not been given
	stories []endedStory // oldest first
	pieces  int          // in all ledgers
	spare   sparePieces

	history history
	calls   callLog
	pinned  pinnedRates

	threadTurns recentUses // the long turns of requests on threads
	slowCopies  recentUses // the times for which pageable copies ran longer than pinned ones would have

	// timesAlone has the time that the work of each workload took, when that last had the device to itself.
	timesAlone aging.Map[workload, int64]

	lostAt    int64 // when records were last lost, or zero
	scannedAt int64

	// These fields are reused from one stretch to the next.
	sweep     sweep
	diagnosis diagnose.Diagnosis
}

// NewStage returns a stage that knows no request.
func NewStage(config Config) *Stage {
	st := &Stage{Config: config}
	st.byTrace.Limit = requestsGeneration
	st.byTrace.Keep = func(r *request) bool { return r.openScopes > 0 || r.ledger != nil }
	st.byID.Limit = requestsGeneration
	st.byThread.Limit = requestsGeneration
	st.timesAlone.Limit = requestsGeneration
	st.sweep.stage = st
	return st
}

// AddWork takes a joined record, and returns the id of its request. It is on the hot path, and must not allocate.
func (st *Stage) AddWork(w *join.Work) (request uint64) {
	p := piece{launched: w.Launched, start: w.Start, end: w.End, launches: 1, device: uint8(w.Device.Slot)}
	if p.launched == 0 {
		p.launched = p.start
	}
	r := st.requestWithLedger(w.Scope, w.Thread)
	switch {
	case w.Names.Communication:
		p.traits = isCommunication
	case w.Kind == activity.Memcpy:
		p.traits = st.noteCopy(r, w)
	case w.Kind == activity.Memset:
		p.traits = isTransfer
	case w.Graph != 0:
		p.traits = isGraph
	}
	st.addPiece(r, &p)
	return r.id
}

// AddRun takes a joined run, and returns the id of its request. It must not allocate.
func (st *Stage) AddRun(run *join.Run) (request uint64) {
	p := piece{
		launched: run.Launched,
		start:    run.Start,
		end:      run.End,
		launches: uint32(min(run.Count, maxLaunches)),
		device:   uint8(run.Device.Slot),
		traits:   isRun,
	}
	r := st.requestWithLedger(run.Scope, run.Thread)
	switch {
	case run.Untimed:
		p.traits |= isUntimed
	case run.IsGraph():
		p.traits |= isGraph
	case !slices.ContainsFunc(run.Names, func(name *work.Name) bool { return !name.Communication }):
		p.traits |= isCommunication
	default:
		st.noteCopiesOfRun(r, run)
	}
	st.addPiece(r, &p)
	return r.id
}

func (st *Stage) addPiece(r *request, p *piece) {
	l := r.ledger
	if len(l.pieces) == cap(l.pieces) {
		l.pieces = st.spare.grow(l.pieces)
	}
	if len(l.pieces) > 0 {
		last := &l.pieces[len(l.pieces)-1]
		l.isUnordered = l.isUnordered || p.start < last.start || p.launched < last.launched
	}
	l.pieces = append(l.pieces, *p)
	l.traits |= p.traits
	if p.launched < r.start {
		r.start = p.launched
	}
	l.lastLaunch = max(l.lastLaunch, p.launched)
	l.lastWork = st.Timeline.Now
	r.workEnd = max(r.workEnd, p.end)
	if r.batch != nil && !l.isListedBatch {
		l.isListedBatch = true
		st.batches = append(st.batches, r)
	}
	st.history.add(p, r.id)
	st.pieces++
	if st.pieces > maxPieces {
		st.settleAll()
	}
}

// AddCall takes a call with its scope and its stack, which may be nil.
func (st *Stage) AddCall(c *activity.Call, s *join.Scope, stack *work.Stack) {
	timeline := st.Timeline
	if !c.Kind.Valid() || c.End < c.Start || !timeline.Plausible(c.Start) || !timeline.Plausible(c.End) {
		return
	}
	kept := call{Interval: interval.New(c.Start, c.End), kind: c.Kind, thread: c.Thread, name: c.Name, bytes: c.Bytes}
	kept.code = stack.Code()
	r := requestOf(s)
	if r != nil {
		kept.request = r.id
	}
	st.calls.add(kept)
}

// NoteLoss says that records have just been lost, so that a gap in the work may be no gap.
func (st *Stage) NoteLoss() { st.lostAt = st.Timeline.Now }

// SettleDue accounts for the requests that have ended, and for those whose window has.
func (st *Stage) SettleDue() {
	if len(st.active) > maxActive {
		st.finishOldest(len(st.active) - maxActive/2)
	}
	st.forgetStories()
	now := st.Timeline.Now
	if now-st.scannedAt < scanEvery {
		return
	}
	st.scannedAt = now
	for i := 0; i < len(st.active); i++ { // Settling a batch adds its members.
		r := st.active[i]
		switch {
		case r.ledger == nil:
		case st.isOver(r):
			st.finish(r)
		case now-r.ledger.opened >= st.Window:
			st.settle(r, st.knownUntil(r))
			st.report(r, false)
		}
	}
	st.forgetFinished()
}

// Flush accounts for all the work that has come, and ends the requests that have no open scope. Call it before the
// last summaries close, so that they get the whole account.
func (st *Stage) Flush() {
	st.settleAll()
	for i := 0; i < len(st.active); i++ {
		r := st.active[i]
		if r.ledger != nil && r.openScopes == 0 {
			st.finish(r)
		}
	}
	st.forgetFinished()
}

// Close ends all requests.
func (st *Stage) Close() {
	st.settleAll()
	st.finishOldest(len(st.active))
}

// settleAll accounts for all the work that has come, without waiting for any that may still come.
func (st *Stage) settleAll() {
	for i := 0; i < len(st.active); i++ {
		r := st.active[i]
		if r.ledger != nil {
			st.settle(r, r.workEnd)
		}
	}
}

func (st *Stage) finishOldest(n int) {
	for i := range n {
		if st.active[i].ledger != nil {
			st.finish(st.active[i])
		}
	}
	st.forgetFinished()
}

func (st *Stage) forgetFinished() {
	st.active = slices.DeleteFunc(st.active, func(r *request) bool {
		r.isActive = r.ledger != nil
		return !r.isActive
	})
}
