package account

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/diagnose"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

const (
	// recordLag is how long after its end a record may still be on its way.
	recordLag = int64(300 * time.Millisecond)

	// linger is how long a request with no open scope must have had no work to be over.
	linger = int64(400 * time.Millisecond)

	// memberLinger is the same for a member of request batches, whose work comes when those are over.
	memberLinger = int64(time.Second)

	// longestTurn is the longest time between two turns of a loop that still counts as the second one's.
	longestTurn = int64(time.Second)

	// leastOtherWork is the share of that time from which other work in it parts the two turns.
	leastOtherWork = 0.1
)

// isOver reports whether a request has ended, and all its work has come.
func (st *Stage) isOver(r *request) bool {
	patience := linger
	if r.isMember {
		patience = memberLinger
	}
	return st.hasEnded(r) && st.Timeline.Now-r.ledger.lastWork >= patience && !st.awaitsAssessment(r)
}

// awaitsAssessment reports whether it is not yet known what untraced processes took from a request's latest work.
func (st *Stage) awaitsAssessment(r *request) bool {
	return st.Timeline.AwaitsAssessment(min(r.workEnd, r.ledger.lastWork))
}

// hasEnded reports whether the host has been done with a request for so long that its records should have come.
func (st *Stage) hasEnded(r *request) bool {
	return r.openScopes == 0 && st.Timeline.Now-r.hostEnd >= recordLag
}

// end returns when a request ended, as far as that is known. What a thread does after the last step of a loop is no
// part of that step.
func (r *request) end() int64 {
	if r.isStep && !r.isFollowed {
		return r.workEnd
	}
	return max(r.workEnd, r.hostEnd)
}

// knownUntil returns the time before which no more of a request's work is expected to have run.
func (st *Stage) knownUntil(r *request) int64 {
	if st.awaitsAssessment(r) {
		return st.Timeline.AssessedUntil
	}
	if st.hasEnded(r) && !r.isOutside() {
		return r.end()
	}
	return min(r.workEnd, max(r.ledger.lastLaunch, st.Timeline.Now-recordLag))
}

// finish accounts for the rest of a request, and gives it its last diagnosis.
func (st *Stage) finish(r *request) {
	st.settle(r, r.end())
	st.report(r, true)
	st.spare.recycle(r.ledger.pieces)
	r.ledger = nil
	r.resumptions = nil
	r.isFinished = true
	if r.told != nil {
		st.stories = append(st.stories, endedStory{r, st.Timeline.Now})
	}
}

// settle accounts for a request's time up to a moment. The request batches go first, since it may be their member.
func (st *Stage) settle(r *request, until int64) {
	if r.batch == nil && !r.isStep {
		st.settleBatches(until)
	}
	st.advance(r, until)
}

// advance accounts for a request's time up to a moment, from its own work alone.
func (st *Stage) advance(r *request, until int64) {
	l := r.ledger
	if r.accounted == 0 {
		r.accounted = st.beginningOf(r)
	}
	if until <= r.accounted && len(l.pieces) == 0 {
		return
	}
	during := interval.New(r.accounted, max(until, r.accounted))
	stretch := st.sweep.run(r, during)
	r.accounted = during.End

	kept := l.pieces[:0]
	if during.End < r.workEnd {
		kept = slices.DeleteFunc(l.pieces, func(p piece) bool { return p.end <= during.End })
	}
	st.pieces -= len(l.pieces) - len(kept)
	l.pieces = kept
	l.copies = slices.DeleteFunc(l.copies, func(c pageableCopy) bool { return c.End <= during.End })
	l.pinned = slices.DeleteFunc(l.pinned, func(c pinnedCopy) bool { return c.End <= during.End })
	r.resumptions = slices.DeleteFunc(r.resumptions, func(at int64) bool { return at <= during.End })
	if len(kept) == 0 {
		st.spare.recycle(kept)
		l.pieces = nil
		l.traits = 0
		l.isUnordered = false
	}

	sum := st.Examiner.Examine(stretch)
	l.add(sum, stretch.Level)
	l.isShared = l.isShared || stretch.IsBackground
	if r.batch != nil && during.Length() > 0 {
		st.passToMembers(r, during, sum, stretch.Level)
	}
}

// add takes what has been accounted for. A diagnosis is light if any of its work was.
func (l *ledger) add(sum *diagnose.Sum, level activity.Level) {
	l.sum.Add(sum)
	if l.level != activity.LevelLight {
		l.level = level
	}
}

// beginningOf returns when a request's account begins. That is the start of its first scope, except in a loop. There
// each turn begins where the one before ended, on the host and on the device, so that the turns add up to the loop.
func (st *Stage) beginningOf(r *request) int64 {
	l := r.ledger
	previous := l.previous
	l.previous = nil
	if previous == nil || !r.continues(previous) {
		return r.start
	}
	if previous.ledger != nil && !previous.isOutside() {
		st.advance(previous, previous.end())
	}
	between := interval.New(previous.accounted, r.start)
	if between.Length() > 0 {
		start, isParted := st.startApart(r, between)
		if isParted && !st.calls.prepareFor(r, between) {
			return start
		}
	}
	l.previousID = previous.id
	if r.isStep || between.Length() < 0 {
		r.leads = previous.leads
	}
	return between.Start
}

// startApart reports whether the time since the turn before parts a request from that turn, and where it then begins.
func (st *Stage) startApart(r *request, between interval.Interval) (start int64, isParted bool) {
	isNextTurn := r.isStep && between.Length() <= longestTurn
	if !isNextTurn {
		return r.start, true
	}
	return st.otherWorkBetween(r, between)
}

// otherWorkBetween reports whether other requests had a request's device for a good part of the time since the turn
// before, and when their work ended. That time is theirs. Work outside any scope stays in the turn, which waits for it.
func (st *Stage) otherWorkBetween(r *request, between interval.Interval) (end int64, isMuch bool) {
	if r.isOutside() || len(r.ledger.pieces) == 0 {
		return 0, false
	}
	var taken int64
	for _, t := range st.history.during(r.ledger.pieces[0].device, between) {
		other, isKnown := st.byID.Get(t.request)
		if isKnown && other != r && !other.isOutside() {
			taken += t.Overlap(between)
			end = min(t.End, between.End)
		}
	}
	return end, float64(taken) >= leastOtherWork*float64(between.Length())
}

// report makes a diagnosis of what has been accounted for since the last one.
func (st *Stage) report(r *request, isLast bool) {
	l := r.ledger
	l.opened = st.Timeline.Now
	length := l.sum.Account.Total()
	if length == 0 && l.sum.Launches == 0 && !isLast {
		return
	}
	d := &st.diagnosis
	*d = diagnose.Diagnosis{
		Request: r.id,
		Owner:   r.owner,
		Trace:   r.trace,
		Name:    r.name(),
		Member:  r.isMember,
		Shared:  l.isShared,
		Level:   cmp.Or(l.level, st.Timeline.Levels.At(r.accounted)),
		Start:   r.accounted - length,
		End:     r.accounted,
		First:   !r.isReported,
		Last:    isLast,
	}
	r.isReported = true
	if r.isMember {
		l.sum.BlameTrace(r.trace)
	}
	d.Conclude(&l.sum)
	if r.isTraced {
		r.tell(&l.sum)
	}
	l.sum = diagnose.Sum{}
	if r.isOutside() {
		l.isShared = false
		st.Output(d, nil)
		return
	}
	d.Owner.Operation = r.labels.Name
	if r.labels.Operation == nil {
		st.Namer.Resolve(r.labels, st.Timeline.Now)
	}
	st.Output(d, r.labels.Operation)
}
