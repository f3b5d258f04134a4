package join

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxPending bounds the records that wait for their launch or scope. At the bound, the oldest quarter give up.
	maxPending = 1 << 15

	// scopeEndSlack is how long after the end of its scope a launch may seem to come. The two are timed by
	// different readings of one clock.
	scopeEndSlack = int64(20 * time.Microsecond)

	// A table of more than crowded scopes, spans or launches is thinned out. Otherwise the memory of a busy process
	// would grow for two generations, which is ten minutes.
	crowded = 1 << 11

	// doneAfter is how long a scope or launch must have been over, and without records, to be thinned out.
	doneAfter = limits.LaunchPatience

	// thinEvery is the time between two rounds of thinning out.
	thinEvery = int64(2 * time.Second)
)

// live joins the records of a running process. A record may come before or after its launch and its scope.
type live struct {
	base
	duplicates  duplicateFilter
	launches    launchTable
	first       firstLaunches
	pending     []pendingRecord // oldest first
	lastScope   *Scope          // of the present batch's last launch; the next is most often in the same
	conditional conditionalWork
	thinnedAt   int64
	untimed     aging.Map[uint64, untimedRecord] // by correlation id
}

type pendingRecord struct {
	activity.Record
	stack *work.Stack // of a graph's node
	since int64
}

// NewLive returns the joiner for live capture and for its recordings.
func NewLive(config Config) Joiner {
	return &live{
		base:     newBase(config),
		launches: newLaunchTable(),
		first:    newFirstLaunches(),
		untimed:  aging.Map[uint64, untimedRecord]{Limit: untimedGeneration},
	}
}

// Join implements [Joiner].
func (j *live) Join(batch *activity.Batch) {
	j.lastScope = nil
	for i := range batch.Launches {
		l := &batch.Launches[i]
		j.launches.add(l, j.Stacks.Find(l.Stack))
		if l.Many && l.Correlation != 0 {
			j.noteGraphLaunch(l)
		}
	}
	j.first.add(j.Timeline, batch.Launches)
	if len(batch.Launches)+len(batch.Scopes) > 0 {
		j.retryPending()
	}
	j.abandon(j.countOverdue())
	for i := range batch.Records {
		j.admit(&batch.Records[i])
	}
	j.noteDrains(batch.Calls)
	j.joinConditional(j.Timeline.Now - conditionalDelay)
	j.countSeen(batch)
}

// Close implements [Joiner].
func (j *live) Close() {
	j.abandon(len(j.pending))
	j.joinConditional(math.MaxInt64)
}

// admit checks a new record, and joins it or lets it wait.
func (j *live) admit(r *activity.Record) {
	if !j.isValid(r, j.Timeline.Now) {
		j.countDropped(semconv.ReasonInvalid)
		j.noteUntimed(r)
		return
	}
	isDuplicate := j.duplicates.add(r)
	if isDuplicate {
		j.countDropped(semconv.ReasonDuplicate)
		return
	}
	stack := j.Stacks.Find(r.Stack)
	if isConditional(r) {
		j.holdConditional(r, stack)
		return
	}
	done := j.tryJoin(r, stack, false)
	if done {
		return
	}
	if len(j.pending) == maxPending {
		j.abandon(maxPending / 4)
	}
	j.pending = append(j.pending, pendingRecord{*r, stack, j.Timeline.Now})
}

// tryJoin delivers or drops a record, and reports whether it did. Unless this is the record's last chance, it
// does nothing while the launch or the scope has yet to come. The stack is the record's own, or nil.
func (j *live) tryJoin(r *activity.Record, stack *work.Stack, lastChance bool) (done bool) {
	var l *launch
	if r.Correlation != 0 {
		l = j.launches.find(r.Correlation)
		if l == nil && !lastChance {
			return false
		}
	}
	if l != nil && j.Timeline.Plausible(l.Time) && l.Time-r.Start > limits.FarthestAhead {
		j.countDropped(semconv.ReasonInvalid)
		return true
	}
	if l == nil || !l.acceptsRecord() {
		j.joinWithoutLaunch(r, stack, l)
		return true
	}
	if l.scope == nil && l.Scope != 0 {
		l.scope = j.findScope(l.Scope)
		if l.scope == nil && !lastChance {
			return false
		}
	}
	l.lastRecord = max(j.Timeline.Now, 1)
	if l.Many {
		l.nodes.add(r)
	}
	j.deliver(r, &l.Launch, j.attribute(l.Scope, l.scope, l.Time, 1), cmp.Or(stack, l.stack))
	return true
}

func (j *live) findScope(id uint64) *Scope {
	if j.lastScope == nil || j.lastScope.ID != id {
		j.lastScope = j.Scopes.Find(id)
	}
	return j.lastScope
}

// joinWithoutLaunch handles a record whose launch never came. foreign is nil, or another launch with the same id.
func (j *live) joinWithoutLaunch(r *activity.Record, stack *work.Stack, foreign *launch) {
	if j.isOutsideCapture(r, foreign) {
		j.countDropped(semconv.ReasonOutsideCapture)
		return
	}
	j.countUnattributed(semconv.ReasonNoLaunch)
	j.deliver(r, nil, nil, stack)
}

// isOutsideCapture reports whether a record with no launch is taken for work that was launched with capture off,
// or during the exit. CUPTI's records of work cannot be switched off safely, only those of the launches.
func (j *live) isOutsideCapture(r *activity.Record, foreign *launch) bool {
	exitedAt := j.Timeline.ExitedAt
	if exitedAt != 0 && r.Start >= exitedAt && r.Correlation != 0 {
		return true
	}
	if r.Kind == activity.Graph || r.Direction == activity.PeerToPeer {
		return j.Timeline.EverOff
	}
	if foreign != nil || r.Correlation == 0 {
		return false
	}
	return j.Timeline.OffAt(r.Start) || j.first.precede(j.Timeline, r)
}

// deliver moves a record that seems to start before its launch, and passes it on. The device's clock is mapped
// onto the CPU's by interpolation, so it can be a little off. The length is the device's own, and stays.
func (j *live) deliver(r *activity.Record, l *activity.Launch, s *Scope, stack *work.Stack) {
	w := j.prepare(r, l, s, stack)
	if w.Launched > w.Start {
		w.Correction = w.Launched - w.Start
		w.Start += w.Correction
		w.End += w.Correction
		j.countCorrection(w.Correction)
	}
	j.Deliver(w)
}

// retryPending joins the waiting records whose launch and scope have come.
func (j *live) retryPending() {
	kept := j.pending[:0]
	for i := range j.pending {
		done := j.tryJoin(&j.pending[i].Record, j.pending[i].stack, false)
		if !done {
			kept = append(kept, j.pending[i])
		}
	}
	j.pending = kept
}

// countOverdue returns how many of the waiting records have waited too long.
func (j *live) countOverdue() int {
	n := 0
	for n < len(j.pending) && j.Timeline.Now-j.pending[n].since > limits.LaunchPatience {
		n++
	}
	return n
}

// abandon joins the n oldest waiting records with what is known of them.
func (j *live) abandon(n int) {
	for i := range n {
		j.tryJoin(&j.pending[i].Record, j.pending[i].stack, true)
	}
	j.pending = slices.Delete(j.pending, 0, n)
}

// Forget implements [Joiner].
func (j *live) Forget() {
	rotated := j.Scopes.rotateIfDue()
	if rotated {
		j.launches.parked.Rotate()
	}
	if j.Timeline.Now-j.thinnedAt >= thinEvery {
		j.thinnedAt = j.Timeline.Now
		j.thin()
		j.restQuietScopes()
	}
}

// thin forgets, in crowded tables, the scopes, spans and launches that have had work and have long been over.
func (j *live) thin() {
	longAgo := func(t int64) bool { return t != 0 && j.Timeline.Now-t > doneAfter }
	isOver := func(s *Scope) bool { return s.Ended && longAgo(s.End) }
	isDone := func(s *Scope) bool { return longAgo(s.lastRecord) && isOver(s) }
	scopes := j.Scopes
	if scopes.plain.Len()+scopes.ranges.Len() > crowded {
		// A recent launch would keep its forgotten scope alive.
		for i := range j.launches.recent {
			l := &j.launches.recent[i]
			if l.scope != nil && isDone(l.scope) {
				l.scope = nil
			}
		}
	}
	scopes.plain.Thin(crowded, isDone)
	scopes.ranges.Thin(crowded, isDone)
	scopes.summaries.Thin(crowded, longAgo)
	j.launches.parked.Thin(crowded, func(l *launch) bool {
		return longAgo(l.lastRecord) && (l.scope == nil || isOver(l.scope))
	})
}

// restQuietScopes makes room in a process with very many requests.
func (j *live) restQuietScopes() {
	now := j.Timeline.Now
	scopes := j.Scopes
	scopes.resting.forgetOld(now - doneAfter)
	if scopes.plain.Len() <= packed {
		return
	}
	isQuietSince := func(t int64) bool { return t != 0 && now-t > restAfter }
	scopes.rest(func(s *Scope) bool { return s.Ended && isQuietSince(s.End) && isQuietSince(s.lastRecord) })
	scopes.summaries.Thin(crowded, isQuietSince)
}
