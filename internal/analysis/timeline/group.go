package timeline

import (
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// maxSwitches is the number of times that capture went on or off which a group remembers.
const maxSwitches = 1024

// A group is one process, or the machine's devices. It lasts until it has ended and its last item is evicted.
type group struct {
	id uint64
	description

	clock   bridge.Clock // shared with the bridge, so it is not charged to the window
	now     int64        // the time of the latest batch, on the timeline of the batches
	unixNow int64        // the same in Unix time

	lanes     map[laneKey]*lane
	peakLanes int

	openScopes     map[uint64]*openScope // by id
	peakOpenScopes int
	firstOpened    int64 // the earliest start of any scope that has been in openScopes

	lastSegment      uint64 // the serial number of the last segment that refers to the group
	switchBytes      int64  // what is charged for the lists of switches
	descriptionBytes int64  // what is charged for the rest of the description
}

func (w *Window) newGroup(hardware bool) *group {
	g := &group{
		id:          w.newID(),
		description: description{name: ProcessName(nil, hardware), hardware: hardware},
		lanes:       map[laneKey]*lane{},
		openScopes:  map[uint64]*openScope{},
		firstOpened: emptyInterval.start,
	}
	w.groups = append(w.groups, g)
	w.bytes += groupBytes
	return g
}

// dropEndedGroups forgets the groups that have ended and have no item left.
func (w *Window) dropEndedGroups() {
	w.groups = slices.DeleteFunc(w.groups, func(g *group) bool {
		if !g.ended || g.lastSegment >= w.oldestSerial() {
			return false
		}
		w.bytes -= groupBytes + g.switchBytes + g.descriptionBytes + g.outsideRequests.bytes()
		w.descriptionBytes -= g.descriptionBytes
		return true
	})
}

// isRunning reports whether the group has told its time and has not ended.
func (g *group) isRunning() bool { return !g.ended && g.now != 0 }

// advance moves the group's present to the time of a batch.
func (g *group) advance(now int64, clock bridge.Clock) {
	g.clock = clock
	g.now = max(g.now, now)
	g.unixNow = g.unixTime(g.now)
}

// unixTime converts a time on the timeline of the group's batches.
func (g *group) unixTime(t int64) int64 {
	return min(max(t+g.clock.Offset(t), 0), maxTime)
}

// unixInterval converts an interval. The length stays the same even if the wall clock was stepped in between.
func (g *group) unixInterval(start, end int64) interval {
	unixStart := g.unixTime(start)
	length := min(max(end-start, 0), maxTime-unixStart)
	return interval{unixStart, unixStart + length}
}

// addSwitches notes when capture went on or off.
func (w *Window) addSwitches(g *group, switches []activity.Switch) {
	for _, s := range switches {
		if s.On != g.isCapturing() {
			s.Time = g.unixTime(s.Time)
			g.switches = appendBounded(g.switches, s, maxSwitches)
		}
	}
	w.chargeSwitches(g)
}

// chargeSwitches brings the charge for a group's two lists of switches up to date.
func (w *Window) chargeSwitches(g *group) {
	size := sliceBytes(g.switches) + sliceBytes(g.profileEdges)
	w.bytes += size - g.switchBytes
	g.switchBytes = size
}
