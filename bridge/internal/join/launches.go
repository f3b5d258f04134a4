package join

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
)

// recentLaunches is the length of the array of recent launches.
const recentLaunches = 1 << 15

type launch struct {
	activity.Launch
	stack      *work.Stack
	scope      *Scope    // found by the first record
	lastRecord int64     // when that came, or zero if none has
	nodes      nodesSeen // only of a launch that may have many records
	ambiguous  bool      // The id came again, for another scope.
}

// acceptsRecord reports whether one more record with the launch's id can be its own. A tracer that missed a launch
// may repeat the thread's previous id, which can be another request's.
func (l *launch) acceptsRecord() bool {
	return !l.ambiguous && (l.lastRecord == 0 || l.Many)
}

// A launchTable finds launches by correlation id. Ids count up, so an array that is indexed by their low bits holds
// the recent ones. A launch that is pushed out while records may still come for it is parked in a map.
type launchTable struct {
	recent []launch
	parked aging.Map[uint64, *launch]
}

func newLaunchTable() launchTable {
	t := launchTable{recent: make([]launch, recentLaunches)}
	t.parked.Limit = limits.GenerationSize
	return t
}

func (t *launchTable) add(l *activity.Launch, stack *work.Stack) {
	if l.Correlation == 0 {
		return
	}
	slot := &t.recent[l.Correlation%recentLaunches]
	if slot.Correlation == l.Correlation {
		slot.ambiguous = slot.ambiguous || slot.Scope != l.Scope
		return
	}
	if slot.Correlation != 0 && (slot.Many || slot.lastRecord == 0) {
		old := *slot
		t.parked.Put(old.Correlation, &old)
	}
	*slot = launch{Launch: *l, stack: stack}
}

// find returns the launch with an id, or nil.
func (t *launchTable) find(correlation uint64) *launch {
	slot := &t.recent[correlation%recentLaunches]
	if slot.Correlation == correlation {
		return slot
	}
	l, _ := t.parked.Get(correlation)
	return l
}
