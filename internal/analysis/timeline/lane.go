package timeline

import (
	"cmp"
	"fmt"
	"slices"
)

// A laneKind says what the items of a lane are, and so the type of their extras (see [chunk]).
type laneKind uint8

// Lanes are shown in this order. Streams come first, so that many threads do not push them out of sight.
const (
	streamLane        laneKind = iota // device records, with a recordExtra
	runLane                           // runs of one stream, with a runExtra
	threadLane                        // scopes, with a scopeExtra
	trackLane                         // samples of one metric of a device, with a float64
	kernelCounterLane                 // exact counters of kernels, with a kernelCounterExtra
	logLane                           // log lines, with a logExtra
)

// selectableKinds are the kinds of lane whose items have ids and details.
var selectableKinds = []laneKind{threadLane, streamLane, runLane}

// workKinds are the kinds of lane that have the devices' work.
var workKinds = []laneKind{streamLane, runLane}

// isStream reports whether the lanes of a kind have the work of a stream.
func (k laneKind) isStream() bool { return k == streamLane || k == runLane }

// maxRows is the number of rows of a thread's lane. Deeper scopes share the last row.
const maxRows = 64

// A laneKey tells a lane from the others of its group.
type laneKey struct {
	kind   laneKind
	device uint32
	number uint64 // the id of the thread or stream, or the role of a track that sums a role
	label  string // the name of a track
}

func threadLaneKey(thread uint32) laneKey { return laneKey{kind: threadLane, number: uint64(thread)} }

// A lane is a stream, a thread or another series of items. It lasts while a segment or an open scope refers to it.
type lane struct {
	id    uint64
	group *group
	laneKey
	track // set only for a trackLane

	// Only feeds use the remaining fields, under the window's lock.
	rows        []*row
	openScopes  int
	lastSegment uint64 // the serial number of the last segment with a chunk of the lane
	bytes       int64
}

// A row is one depth of a lane. Only a thread's lane has more than one.
type row struct {
	lane  *lane
	depth int

	// Only feeds use the remaining fields, under the window's lock.
	lastSegment uint64 // the serial number of the segment that has the row's last chunk
	lastChunk   int    // the index of that chunk in its segment
	count       uint64 // the number of items so far
	end         int64  // where the row's scopes or samples end
	openScopes  int
}

// lane finds or makes a lane.
func (w *Window) lane(g *group, key laneKey) *lane {
	l := g.lanes[key]
	if l == nil {
		l = &lane{
			id:      w.newID(),
			group:   g,
			laneKey: key,
			bytes:   laneBytes + 3*textBytes(key.label),
		}
		g.lanes[key] = l
		w.bytes += l.bytes
	}
	return l
}

// row returns a row of a lane. If depth is one more than the deepest row has, it makes that row.
func (w *Window) row(l *lane, depth int) *row {
	if depth == len(l.rows) {
		l.rows = append(l.rows, &row{lane: l, depth: depth})
		l.bytes += rowBytes
		w.bytes += rowBytes
	}
	return l.rows[depth]
}

// dropLane forgets a lane whose items have all been evicted, unless it has an open scope.
func (w *Window) dropLane(l *lane) {
	g := l.group
	if l.openScopes == 0 && g.lanes[l.laneKey] == l {
		deleteAndShrink(&g.lanes, &g.peakLanes, l.laneKey)
		w.bytes -= l.bytes
	}
}

// depthAt returns the row for a scope that begins at start. On a thread, a scope goes below all the scopes that it
// begins within. Scopes of no thread are unrelated, so each takes the first free row.
func (l *lane) depthAt(start int64) int {
	isFree := func(r *row) bool { return r.openScopes == 0 && r.end <= start }
	depth := len(l.rows)
	for depth > 0 && isFree(l.rows[depth-1]) {
		depth--
	}
	if l.number == 0 || depth == maxRows {
		if free := slices.IndexFunc(l.rows, isFree); free >= 0 {
			return free
		}
	}
	return min(depth, maxRows-1)
}

// title returns the lane's label on the page.
func (l *lane) title(process *description) string {
	switch l.kind {
	case threadLane:
		return cmp.Or(process.threadName(uint32(l.number)), "no thread")
	case streamLane:
		return fmt.Sprintf("GPU %d stream %d", l.device, l.number)
	case runLane:
		return fmt.Sprintf("GPU %d stream %d, held", l.device, l.number)
	default:
		return fmt.Sprintf("GPU %d %s%s", l.device, rolePrefixes[l.role], l.label)
	}
}
