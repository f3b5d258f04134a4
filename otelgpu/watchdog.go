package otelgpu

import (
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

const (
	// A scope of Bind that is still open releaseTimeout after its span has ended is taken to have been forgotten.
	releaseTimeout = int64(10 * time.Second)

	// A scope that has launched nothing for idleTimeout no longer keeps capture on in ModeSampled.
	// Otherwise one idle stream would use up the whole share.
	idleTimeout = int64(5 * time.Second)

	// maxDoubtful bounds the launches that are held back. The bridge keeps more records than that for their launches.
	maxDoubtful = 1 << 14
)

var errNeverReleased = errors.New("a scope was not released when its span ended, so its later work has no parent; " +
	"call the release function of Bind")

// A watchdog looks after scopes that stay open. It runs on the reader's goroutine.
//
// When a span ends before its scope, either the goroutine is finishing the work of a request that gave
// up, or the program forgot to release the scope and the work is another's. Only a later release tells
// the two apart, so the watchdog holds such doubtful launches back until then.
type watchdog struct {
	tracker  *tracker
	open     map[uint64]*openScope // by the scope's id
	doubtful int                   // the number of launches that are held back, in all scopes
	cleared  []activity.Launch     // the launches that are no longer doubtful, for the next batch
}

// An openScope is what the watchdog knows of one scope.
type openScope struct {
	scope      *scope
	span       endingSpan // It is nil if the scope cannot be forgotten, or its span does not tell its end.
	spanEnd    int64      // It is zero until the span has ended.
	checkedAt  int64      // the time of the batch for which the span was last asked
	lastLaunch int64
	doubtful   []activity.Launch
}

// An endingSpan tells when it ended, as the recorded spans of the OpenTelemetry SDK do.
type endingSpan interface{ EndTime() time.Time }

func newWatchdog(t *tracker) *watchdog {
	return &watchdog{tracker: t, open: map[uint64]*openScope{}}
}

// inspect takes the doubtful launches out of b, and adds those whose scope has been decided.
func (w *watchdog) inspect(b *activity.Batch, opened []*scope) {
	for _, s := range opened {
		open := &openScope{scope: s, lastLaunch: s.start}
		if s.bound {
			open.span, _ = trace.SpanFromContext(s.Context).(endingSpan)
		}
		w.open[s.id] = open
	}
	if len(w.open) > 0 {
		for _, end := range b.ScopeEnds {
			if open, ok := w.open[end.ID]; ok {
				w.stopWatching(open)
			}
		}
		w.holdDoubtful(b)
		w.disownDoubtfulCalls(b)
	}
	b.Launches = append(b.Launches, w.cleared...)
	w.cleared = nil
}

// holdDoubtful takes out of b the launches that came after the end of their scope's span.
func (w *watchdog) holdDoubtful(b *activity.Batch) {
	kept := b.Launches[:0]
	// Launches come in runs of one scope, so the last look-up is kept.
	var open *openScope
	var openID uint64
	for _, launch := range b.Launches {
		if launch.Scope != openID {
			openID = launch.Scope
			open = w.open[openID]
		}
		if open == nil {
			kept = append(kept, launch)
			continue
		}
		open.lastLaunch = launch.Time
		if open.spanEnded(b.Time) && launch.Time > open.spanEnd {
			open.doubtful = append(open.doubtful, launch)
			w.doubtful++
		} else {
			kept = append(kept, launch)
		}
	}
	b.Launches = kept
	if w.doubtful > maxDoubtful {
		w.giveUpOnDoubtful()
	}
}

// disownDoubtfulCalls takes the scope from the calls that came after the end of its span. They are not worth holding
// back, since a request that has ended lost no time to them.
func (w *watchdog) disownDoubtfulCalls(b *activity.Batch) {
	for i := range b.Calls {
		call := &b.Calls[i]
		open := w.open[call.Scope]
		if open != nil && open.spanEnded(b.Time) && call.Start > open.spanEnd {
			call.Scope = 0
		}
	}
}

// spanEnded reports whether the span ended while the scope was open. A program that binds
// a span which has ended already means that span.
func (o *openScope) spanEnded(now int64) bool {
	if o.span == nil || o.spanEnd != 0 || o.checkedAt == now {
		return o.spanEnd != 0
	}
	o.checkedAt = now
	end := o.span.EndTime()
	if !end.IsZero() && activity.At(end) >= o.scope.start {
		o.spanEnd = activity.At(end)
	}
	return o.spanEnd != 0
}

// sweep ends the scopes that will never be released, and lets capture go off under idle ones.
func (w *watchdog) sweep(now int64) {
	capturing := w.tracker.isCapturing()
	for _, open := range w.open {
		spanEnded := open.spanEnded(now)
		switch {
		case spanEnded && now-open.spanEnd > releaseTimeout, open.scope.entry.Lost():
			w.giveUp(open)
		case !capturing:
			open.lastLaunch = now // Its launches cannot be seen, so it may be busy.
		case now-open.lastLaunch > idleTimeout && w.tracker.sampled:
			w.tracker.markIdle(open.scope)
		}
	}
}

// giveUpOnDoubtful does not wait any longer for the scopes that have doubtful launches.
func (w *watchdog) giveUpOnDoubtful() {
	for _, open := range w.open {
		if len(open.doubtful) > 0 {
			w.giveUp(open)
		}
	}
}

// giveUp ends a scope, at the end of its span if that has come, unless it has just been released.
func (w *watchdog) giveUp(open *openScope) {
	wasOpen := w.tracker.leaveAt(open.scope, open.spanEnd)
	if wasOpen && len(open.doubtful) > 0 {
		w.tracker.faults.report("tracking scopes", errNeverReleased)
		for i := range open.doubtful {
			open.doubtful[i].Scope = 0
		}
	}
	w.stopWatching(open)
}

func (w *watchdog) stopWatching(open *openScope) {
	w.cleared = append(w.cleared, open.doubtful...)
	w.doubtful -= len(open.doubtful)
	delete(w.open, open.scope.id)
}
