package timeline

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/ranks"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/config/defaults"
)

const (
	// LeastMemory is the lowest [Config.Memory] that a window accepts.
	LeastMemory = 1 << 20
)

const (
	maxLosses     = 128     // the number of losses that are listed with their own reasons
	maxReason     = 64      // the length of a loss's reason in bytes
	maxWarnings   = 4       // the number of warnings that the page shows
	maxWarning    = 512     // the length of a warning in bytes
	otherReason   = "other" // the reason of all further losses
	firstSegment  = 1       // the serial number of a window's first segment
	captureOn     = "on"    // a value of Status.Capture
	captureOff    = "off"   // a value of Status.Capture
	captureVaries = "mixed" // the value of Status.Capture when the processes differ
)

// Config sets up a [Window].
type Config struct {
	Memory int64 // resident bytes, or zero for the default
	Live   bool  // whether the window ends at the present, and not with its last item
}

// A Window holds the most recent activity that fits in its memory. It is safe for concurrent use.
type Window struct {
	config Config
	budget int64 // the limit of bytes

	ranksPanel ranksPanel // It has a lock of its own, which is taken first.

	mu      sync.Mutex
	ranks   ranks.Run
	sealed  []*segment // the segments that are complete, oldest first
	head    *segment   // the segment that takes new items
	groups  []*group
	losses  []Loss
	scratch []byte // reused to build text

	// openRequests has the requests with an open scope, which must outlast their segments.
	openRequests     map[requestKey]*request
	peakOpenRequests int

	bytes            int64 // the live heap that is charged to the window
	openScopeBytes   int64 // the part of bytes that open scopes take
	descriptionBytes int64 // the part of bytes that the groups' descriptions take

	lastID  uint64 // groups, lanes and requests take their ids from one sequence
	version uint64 // the number of changes so far
	evicted int64  // the device records and runs that made room for newer ones
	dropped int64  // the device records that never reached the window
	fault   string // why the window takes no more data, or empty

	bypassed bool // Some process has bypassed light mode's front library.
	reading  bool // The files are still being read.
	warnings []string
}

// New returns an empty window. It fails if the memory is too little.
func New(config Config) (*Window, error) {
	config.Memory = cmp.Or(config.Memory, defaults.ViewMemory)
	if config.Memory < LeastMemory {
		return nil, fmt.Errorf("the viewer's memory is %d bytes: it must be at least 1 MiB", config.Memory)
	}
	w := &Window{
		config:       config,
		budget:       int64(float64(config.Memory) / residentPerLive),
		openRequests: map[requestKey]*request{},
		bytes:        windowBytes,
		ranks:        ranks.Run{Limit: int(max(config.Memory/memoryPerRank, leastRanks))},
	}
	w.startSegment(firstSegment)
	return w, nil
}

// Live reports whether the window ends at the present.
func (w *Window) Live() bool { return w.config.Live }

// SetReading says whether files are being read into the window. A page does not restore its address until they are in.
func (w *Window) SetReading(reading bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reading = reading
}

// Warn tells the page of something that is wrong with the input, such as a file that is cut off.
func (w *Window) Warn(warning error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.warnings) < maxWarnings {
		w.warnings = append(w.warnings, shortLine(warning.Error()))
	} else if len(w.warnings) == maxWarnings {
		w.warnings = append(w.warnings, "The terminal has further warnings.")
	}
}

func shortLine(text string) string {
	return strings.ReplaceAll(clip.Text(text, maxWarning), "\n", "; ")
}

func (w *Window) newID() uint64 {
	w.lastID++
	return w.lastID
}

// segmentBudget returns the size at which the head is sealed.
func (w *Window) segmentBudget() int64 { return w.budget / segmentDivisor }

// finishChange follows each change, and brings the window back within its budget. The head is replaced only here,
// so indexes into the head stay valid while an item is put together.
func (w *Window) finishChange() {
	w.version++
	needsSegmentToEvict := w.bytes > w.budget && len(w.sealed) == 0
	if w.head.bytes >= w.segmentBudget() || needsSegmentToEvict {
		w.sealHead()
	}
	for w.bytes > w.budget && len(w.sealed) > 0 {
		w.evictOldest()
	}
}

// evictOldest drops the oldest segment, with the lanes and groups that no later segment uses.
func (w *Window) evictOldest() {
	oldest := w.sealed[0]
	w.sealed = slices.Delete(w.sealed, 0, 1)
	w.bytes -= oldest.bytes
	w.evicted += oldest.records + oldest.runs
	for i := range oldest.chunks {
		l := oldest.chunks[i].row.lane
		if l.lastSegment == oldest.serial {
			w.dropLane(l)
		}
	}
	w.dropEndedGroups()
}

// oldestSerial returns the serial number of the oldest segment that the window holds.
func (w *Window) oldestSerial() uint64 {
	if len(w.sealed) > 0 {
		return w.sealed[0].serial
	}
	return w.head.serial
}

// countLoss adds to the list of what the viewer does not show.
func (w *Window) countLoss(what, reason string, count int64) {
	i := slices.IndexFunc(w.losses, func(l Loss) bool { return l.What == what && l.Reason == reason })
	switch {
	case i >= 0:
		w.losses[i].Count += count
	case len(w.losses) < maxLosses || reason == otherReason:
		w.losses = append(w.losses, Loss{
			What:   what,
			Reason: clip.Text(reason, maxReason),
			Count:  count,
			Shown:  what == lossOfRequest || what == lossOfExport,
		})
	default:
		w.countLoss(what, otherReason, count)
	}
}

// Status describes the window as a whole.
func (w *Window) Status() Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.statusLocked()
}

func (w *Window) statusLocked() Status {
	status := Status{
		Version:    w.version,
		Activities: w.head.records,
		Runs:       w.head.runs,
		Evicted:    w.evicted,
		Dropped:    w.dropped,
		Bytes:      int64(float64(w.bytes) * residentPerLive),
		Limit:      w.config.Memory,
		Capture:    w.captureState(),
		Level:      w.captureLevel(),
		Fault:      w.fault,
		Bypassed:   w.bypassed,
		Reading:    w.reading,
		Warnings:   strings.Join(w.warnings, "\n"),
	}
	for _, s := range w.sealed {
		status.Activities += s.records
		status.Runs += s.runs
	}
	held := w.heldTime()
	if held != emptyInterval {
		status.Start = Time(held.start)
		status.End = Time(max(held.end, held.start+1))
	}
	return status
}

// heldTime returns the time that the window covers. After an eviction the start of a long scope no longer counts,
// because the work of its first part has gone.
func (w *Window) heldTime() interval {
	nothingEvicted := w.oldestSerial() == firstSegment
	held := emptyInterval
	for _, s := range append(slices.Clip(w.sealed), w.head) {
		held.extend(s.arrivals)
		if nothingEvicted {
			held.extend(s.interval)
		}
	}
	for _, g := range w.groups {
		if !g.isRunning() {
			continue
		}
		hasOpenScopes := len(g.openScopes) > 0
		if w.config.Live || hasOpenScopes {
			held.extend(instant(g.unixNow))
		}
		if nothingEvicted && hasOpenScopes {
			held.start = min(held.start, g.firstOpened)
		}
	}
	return held
}

// captureState returns the value of [Status.Capture].
func (w *Window) captureState() string {
	common := ""
	for _, g := range w.groups {
		if !g.isRunning() || g.hardware {
			continue
		}
		state := captureOff
		if g.isCapturing() {
			state = captureOn
		}
		if common != "" && common != state {
			return captureVaries
		}
		common = state
	}
	return common
}

// captureLevel returns the value of [Status.Level].
func (w *Window) captureLevel() string {
	level := ""
	for _, g := range w.groups {
		if !g.isRunning() || len(g.profileEdges) == 0 {
			continue
		}
		if g.profileEdges[len(g.profileEdges)-1].On {
			return activity.LevelFull.String()
		}
		level = activity.LevelLight.String()
	}
	return level
}
