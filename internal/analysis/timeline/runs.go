package timeline

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// runKind is the protocol's word for a run.
	runKind = "held time"

	// maxListedLaunches is the number of names that are kept of one run. The launches of the others are summed.
	maxListedLaunches = 24

	// launchSeparator stands between the lines of [Run.Launches].
	launchSeparator = "\n"
)

// A Run is a run of light mode, with what it was joined to. Its length is held time.
type Run struct {
	Name     string // such as "held by 144 launches"
	Launches string // a line for each name, such as "48 × gemm", the most frequent first
	Count    int64  // of its launches
	Untimed  bool

	Device uint32
	Stream uint64
	Start  int64
	End    int64

	Launched int64 // the time of its first launch
	Thread   uint32
	Owner    Owner
}

// NewRun describes a run of a bridge. It leaves the times as they are, and the owner to the caller.
func NewRun(r *bridge.Run) Run {
	return Run{
		Name:     runName(r),
		Launches: listLaunches(r),
		Count:    r.Launches(),
		Untimed:  r.Untimed,
		Device:   r.Device,
		Stream:   r.Stream,
		Start:    r.Start,
		End:      r.End,
		Launched: r.Launched,
		Thread:   r.Thread,
	}
}

func runName(r *bridge.Run) string {
	what := strconv.FormatInt(r.Launches(), 10) + " launches"
	if r.IsGraph() {
		what = "a graph"
	} else if r.Launches() == 1 {
		what = "1 launch"
	}
	if r.Untimed {
		return "not timed: " + what
	}
	return "held by " + what
}

// A launchSum counts the launches of one name.
type launchSum struct {
	name  string
	count int64
	bytes uint64
}

// listLaunches returns the text of [Run.Launches].
func listLaunches(r *bridge.Run) string {
	sums := sumLaunches(r)
	listed := sums[:min(len(sums), maxListedLaunches)]
	others := r.Launches()
	lines := make([]string, 0, len(listed)+1)
	for _, sum := range listed {
		name := strings.ReplaceAll(clip.Text(sum.name, maxText), launchSeparator, " ")
		line := strconv.FormatInt(sum.count, 10) + " × " + name
		if sum.bytes > 0 {
			line += fmt.Sprintf(", %d bytes in all", sum.bytes)
		}
		lines = append(lines, line)
		others -= sum.count
	}
	if others > 0 {
		lines = append(lines, fmt.Sprintf("%d others", others))
	}
	return strings.Join(lines, launchSeparator)
}

// sumLaunches adds up a run's tallies by short name, the most frequent first.
func sumLaunches(r *bridge.Run) []launchSum {
	sums := make([]launchSum, 0, len(r.Tallies))
	positions := map[string]int{}
	for i, tally := range r.Tallies {
		name := r.Names[i].Short
		position, seen := positions[name]
		if !seen {
			position = len(sums)
			positions[name] = position
			sums = append(sums, launchSum{name: name})
		}
		sums[position].count += int64(tally.Count)
		sums[position].bytes += tally.Bytes
	}
	slices.SortStableFunc(sums, func(a, b launchSum) int { return cmp.Compare(b.count, a.count) })
	return sums
}

// A runExtra has the fields of a run that its item and its lane lack. The item's full name lists its launches,
// so a search finds a run by its kernels.
type runExtra struct {
	scope    uint64
	launched int64 // in Unix time
	launches int64
	thread   uint32
	site     uint32 // an index into the segment's sites
	inferred bool
	untimed  bool
}

// Run implements [bridge.LightObserver]. Runs have lanes of their own, so that no block or sum mixes held time with
// the time of records.
func (f *feed) Run(r *bridge.Run) {
	described := NewRun(r)
	f.change(func(w *Window) {
		f.rank.Run(r)
		runs := w.lane(f.group, laneKey{kind: runLane, device: r.Device, number: r.Stream})
		it := item{interval: f.group.unixInterval(r.Start, r.End), name: w.internRunName(&described)}
		extra := runExtra{
			scope:    r.Owner.Scope,
			launched: max(it.start-(r.Start-r.Launched), 1),
			launches: described.Count,
			thread:   r.Thread,
			site:     w.internSite(&r.Owner, r.Ranges, nil),
			inferred: r.Owner.Inferred,
			untimed:  r.Untimed,
		}
		if r.Owner.Scope != 0 {
			it.request = f.requestIndex(&r.Owner, extra.launched)
			f.noteWork(w.head.requests[it.request], it.end)
		}

		c := appendItem(w, w.row(runs, 0), it, &extra)
		c.firstLaunch = min(c.firstLaunch, extra.launched, it.start)
		w.head.arrivals.extend(it.interval)
		w.head.runs++
	})
}

// internRunName is internText for the two texts of a run. Requests of one sort launch the same, and so share them.
func (w *Window) internRunName(r *Run) uint32 {
	// The NUL keeps the key apart from the name of a scope.
	key := "\x00" + r.Name + r.Launches
	index, known := w.head.textIndex[key]
	if !known {
		texts := key[1:]
		index = w.addName(name{short: texts[:len(r.Name)], full: texts[len(r.Name):]})
		w.head.textIndex[key] = index
	}
	return index
}

// LevelChanged implements [bridge.LightObserver].
func (f *feed) LevelChanged(change activity.LevelChange) {
	f.change(func(w *Window) {
		f.rank.LevelChanged(change)
		g := f.group
		edge := activity.Switch{Time: g.unixTime(change.Time), On: change.Level == activity.LevelFull}
		g.profileEdges = appendBounded(g.profileEdges, edge, maxSwitches)
		w.chargeSwitches(g)
	})
}

// describeRun adds what only a run has to its details.
func describeRun(details *Details, g *groupView, ref itemRef) {
	run := ref.run()
	var fields fieldList
	fields.add(semconv.CaptureLevel, activity.LevelLight, "")
	fields.add(semconv.LaunchCount, run.launches, "")
	if run.untimed {
		fields.add(semconv.UntimedCount, run.launches, "")
	}
	fields.add(semconv.StreamID, ref.row.lane.number, "")
	fields.addIfSet(semconv.Inferred, run.inferred)
	fields.addDevice(g.device(ref.row.lane.device))

	details.FullName = ""
	details.Launches = strings.Split(ref.name().full, launchSeparator)
	details.Attributes = fields
	details.Launch = describeLaunch(g, ref, run.launched, run.thread, run.scope)
}

func exportRun(ref itemRef) Run {
	extra := ref.run()
	return Run{
		Name:     ref.name().short,
		Launches: ref.name().full,
		Count:    extra.launches,
		Untimed:  extra.untimed,
		Device:   ref.row.lane.device,
		Stream:   ref.row.lane.number,
		Start:    ref.item().start,
		End:      ref.item().end,
		Launched: extra.launched,
		Thread:   extra.thread,
		Owner:    ref.owner(),
	}
}
