package work

import (
	"slices"
	"sort"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
)

// maxSwitches is the number of switches that a timeline keeps at least. It keeps at most twice as many.
const maxSwitches = 1024

// A Timeline knows the present of one process, and when capture was on. The bridge advances it for each batch,
// and the stages read it in place of a clock. The zero value is ready for use.
type Timeline struct {
	// Now is the time of the latest batch.
	Now int64

	// OnTime and OffTime are the nanoseconds for which capture has been on and off. They stop at ExitedAt.
	OnTime, OffTime int64

	// ExitedAt is when the process began to exit, or zero. If capture comes on again, that was no exit after all.
	ExitedAt int64

	// EverOff says that capture has been switched off at some time.
	EverOff bool

	// Levels knows when the capture level changed.
	Levels Levels

	// Origin gives the ids of the traces that the bridge begins.
	Origin Origin

	switches     []activity.Switch
	off          bool
	countedUntil int64 // how far OnTime and OffTime reach

	// AssessedUntil is the time up to which it is known what untraced processes took of the devices. It is zero
	// while the devices have no such process.
	AssessedUntil int64
}

// AwaitsAssessment reports whether work that ended at a time should wait for the driver's reading of its neighbours.
func (t *Timeline) AwaitsAssessment(end int64) bool {
	return t.AssessedUntil != 0 && end > t.AssessedUntil
}

// Advance takes the time, the switches and the exits of a batch.
func (t *Timeline) Advance(batch *activity.Batch) {
	t.Now = max(t.Now, batch.Time)
	t.Origin.learn(batch)
	for _, exit := range batch.Exits {
		t.ExitedAt = exit.Time
	}
	t.switches = append(t.switches, batch.Switches...)
	if len(t.switches) > 2*maxSwitches {
		t.switches = slices.Delete(t.switches, 0, len(t.switches)-maxSwitches)
	}
	for _, s := range batch.Switches {
		if s.On && s.Time > t.ExitedAt {
			t.ExitedAt = 0
		}
		t.countUntil(s.Time)
		t.off = !s.On
		t.EverOff = t.EverOff || t.off
	}
	t.countUntil(t.Now)
}

func (t *Timeline) countUntil(until int64) {
	if t.ExitedAt != 0 {
		until = min(until, t.ExitedAt)
	}
	switch {
	case until <= t.countedUntil:
		return
	case t.countedUntil == 0:
		// Counting starts here.
	case t.off:
		t.OffTime += until - t.countedUntil
	default:
		t.OnTime += until - t.countedUntil
	}
	t.countedUntil = until
}

// Plausible reports whether a time can be real.
func (t *Timeline) Plausible(at int64) bool { return limits.PlausibleTime(at, t.Now) }

// OrNow returns a time if it is plausible, and otherwise the present.
func (t *Timeline) OrNow(at int64) int64 {
	if t.Plausible(at) {
		return at
	}
	return t.Now
}

// OffAt reports whether capture was off at a moment. It takes capture to be off before it was first switched on,
// and at a time whose switches may have been forgotten.
func (t *Timeline) OffAt(at int64) bool {
	next := t.firstSwitchAfter(at)
	if next == 0 {
		return len(t.switches) >= maxSwitches || len(t.switches) > 0 && t.switches[0].On
	}
	return !t.switches[next-1].On
}

// OnSince returns when capture came on, if it is known to have been on at a moment.
func (t *Timeline) OnSince(at int64) (since int64, on bool) {
	next := t.firstSwitchAfter(at)
	if next == 0 {
		return 0, false
	}
	return t.switches[next-1].Time, t.switches[next-1].On
}

func (t *Timeline) firstSwitchAfter(at int64) int {
	return sort.Search(len(t.switches), func(i int) bool { return t.switches[i].Time > at })
}

// OffWithin reports whether capture was off at some moment from start up to end.
func (t *Timeline) OffWithin(start, end int64) bool {
	for _, s := range slices.Backward(t.switches) {
		if s.Time <= start {
			return !s.On
		}
		if !s.On && s.Time < end {
			return true
		}
	}
	return false
}
