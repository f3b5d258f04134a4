// Package collective ties the collectives of one process to the kernels that carry them out, measures them, and
// notices those that do not end.
//
// Start with [Stage]. overlap.go finds the time that compute did not hide, communicators.go keeps the metrics, and
// hangs.go judges what has not ended. Nothing here is safe for concurrent use.
package collective

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/meter"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

const (
	// settleAfter is how long a collective that has ended waits for the records of the compute beside it.
	settleAfter = int64(time.Second)

	// maxWaiting bounds the groups that wait for that, and the calls that have not ended. It is also the size of a
	// generation of the groups that wait for their kernels. A device's queue holds far fewer launches.
	maxWaiting = 1 << 14

	// maxGroupCalls bounds the collectives of one group. Further ones are not measured.
	maxGroupCalls = 64

	// maxOperation is the length in bytes of an operation's name.
	maxOperation = 32

	// maxBytes is more than any real collective moves, and keeps sums of bytes from overflowing.
	maxBytes = 1 << 42

	// maxRanks is more than any real communicator has.
	maxRanks = 1 << 20
)

// A Finished is a collective that has ended on a device.
type Finished struct {
	activity.Collective
	Device uint32 // a device's index
	Stream uint64 // of its first kernel

	// Start and End are those of its kernels. At the level light they are those of their run.
	Start, End int64

	// Exposed is the time in which its kernels ran and none of the process's compute did. At the level light, all
	// the held time of other runs counts as compute, so the true figure may be higher. A moment at which several
	// collectives ran on the device counts only once among them.
	Exposed int64

	Level activity.Level

	// Inferred says that only a kernel's name is known, which gives the operation; Time and Thread are then those
	// of its launch, if known. Or else the collective shared a group with others, and has the times of them all.
	Inferred bool

	Owner   work.Owner
	Request uint64 // as in the diagnoses that account for the work
}

// Config is what a stage works with.
type Config struct {
	HangAfter int64
	Timeline  *work.Timeline
	Meter     *meter.Meter
	OwnerOf   func(*join.Scope) work.Owner

	// These take the results. The stage may reuse their arguments.
	Finished func(*Finished)
	Hang     func(*Hang)
	Gauge    func(meter.Point)
}

// A Stage follows the collectives of one process.
type Stage struct {
	Config
	communicators communicators
	compute       []*computeTimes // by the device's slot

	byScope       aging.Map[uint64, *group]
	byCorrelation aging.Map[uint64, *group]
	ended         []*group // those that have had a kernel, in that order

	latest  *group  // the last that was called
	open    []*call // those that may not have ended, in the order of their calls
	calls   uint64  // the number that there have been
	backlog activity.Backlog

	lastGraphEnd int64 // of the runs that are a graph

	finished Finished
}

// A group is the collectives that are launched together. Most have one.
type group struct {
	calls    []*call
	returned int64 // when the library's call returned, or zero if that is unknown
	followed int64 // when the next group was called, or zero
	inferred bool

	parts     []part // one for each device
	settlesAt int64
}

// A call is a collective with its place among the others.
type call struct {
	activity.Collective
	group        *group
	communicator *communicator
	order        uint64
}

// A part is what a group ran on one device.
type part struct {
	device  *work.Device
	index   uint32
	stream  uint64
	during  interval.Interval
	level   activity.Level
	owner   work.Owner
	request uint64
}

// NewStage returns a stage that knows no collective.
func NewStage(config Config) *Stage {
	st := &Stage{Config: config, communicators: newCommunicators(config.Meter, config.Gauge)}
	st.byScope.Limit = maxWaiting
	st.byCorrelation.Limit = maxWaiting
	return st
}

// Process takes what a batch says of collectives. It comes before the batch's records and runs.
func (st *Stage) Process(batch *activity.Batch) {
	for i := range batch.Collectives {
		st.addCall(&batch.Collectives[i])
	}
	if st.byScope.Len() > 0 {
		for _, end := range batch.ScopeEnds {
			st.noteReturn(end.ID, end.Time)
		}
	}
	for i := range batch.Progress {
		st.addProgress(&batch.Progress[i])
	}
	for i := range batch.Backlogs {
		st.setBacklog(&batch.Backlogs[i])
	}
}

// newCall returns a call whose fields are all within their bounds.
func (st *Stage) newCall(given *activity.Collective, g *group) *call {
	c := &call{Collective: *given, group: g}
	c.Operation = clip.Text(cmp.Or(c.Operation, unknownOperation), maxOperation)
	if c.Bytes > maxBytes {
		c.Bytes = 0
	}
	if c.Ranks > maxRanks {
		c.Ranks = 0
	}
	c.Rank = min(c.Rank, c.Ranks)
	c.communicator = st.communicators.find(&c.Collective)
	g.calls = append(g.calls, c)
	return c
}

func (st *Stage) addCall(given *activity.Collective) {
	table := &st.byScope
	key := given.Scope
	if given.Correlation != 0 {
		table = &st.byCorrelation
		key = given.Correlation
	}
	g, known := table.Get(key)
	if !known {
		g = &group{}
	}
	if key == 0 || len(g.calls) == maxGroupCalls {
		return
	}
	table.Put(key, g)
	if st.latest != nil && !known && given.Time > st.latest.calls[0].Time {
		st.latest.followed = given.Time
	}
	st.latest = g
	c := st.newCall(given, g)
	c.communicator.enter(c.Sequence)
	c.communicator.lastCall = max(c.communicator.lastCall, c.Time)
	st.watch(c)
}

func (st *Stage) noteReturn(scope uint64, at int64) {
	g, known := st.byScope.Get(scope)
	if known {
		g.returned = at
	}
}

func (st *Stage) addProgress(p *activity.Progress) {
	m := st.communicators.find(&p.Latest)
	m.update(p)
	// The call itself went to an earlier reader, or found the ring full.
	if p.Latest.Scope != 0 && p.Latest.Time > m.lastCall {
		st.addCall(&p.Latest)
	}
	if p.Returned != 0 {
		st.noteReturn(p.Latest.Scope, p.Returned)
	}
}

func (st *Stage) groupOf(correlation, scope uint64) *group {
	g, known := st.byCorrelation.Get(correlation)
	if !known {
		g, _ = st.byScope.Get(scope)
	}
	return g
}

// AddWork takes a joined record, and gives it its collective if it carries out exactly one. It allocates only for a
// communication kernel.
func (st *Stage) AddWork(w *join.Work, request uint64) {
	if !w.Names.Communication {
		if w.Kind == activity.Kernel || w.Kind == activity.Graph {
			st.computeOn(w.Device).add(w.Interval())
		}
		return
	}
	g := st.groupOf(w.Correlation, w.LaunchScope)
	if g == nil {
		g = st.infer(w.Names, w.Launched, w.Thread)
	} else if len(g.calls) == 1 {
		w.Collective = &g.calls[0].Collective
	}
	st.addPart(g, part{
		device:  w.Device,
		index:   w.Record.Device,
		stream:  w.Stream,
		during:  w.Interval(),
		level:   activity.LevelFull,
		owner:   st.OwnerOf(w.Scope),
		request: request,
	})
}

// AddRun takes a joined run. A communication kernel that shares its run with other work has no time of its own, and
// is not measured.
func (st *Stage) AddRun(r *join.Run, request uint64) {
	var communicates, computes, isUnnamed bool
	for i, name := range r.Names {
		tally := &r.Tallies[i]
		communicates = communicates || name.Communication
		computes = computes || tally.Kind == activity.Graph || tally.Kind == activity.Kernel && !name.Communication
		isUnnamed = isUnnamed || tally.Kind == activity.Kernel && tally.Name == ""
		if tally.Kind == activity.Graph {
			st.lastGraphEnd = max(st.lastGraphEnd, r.Interval().End)
		}
	}
	var g *group
	if communicates || isUnnamed {
		g = st.groupOf(0, r.Run.Run.Scope)
	}
	if g == nil && communicates && r.Count == 1 {
		g = st.infer(r.Names[0], r.Launched, r.Thread)
	}
	switch {
	case r.Untimed:
	case g != nil:
		st.addPart(g, part{
			device:  r.Device,
			index:   r.Run.Run.Device,
			stream:  r.Stream,
			during:  r.Interval(),
			level:   activity.LevelLight,
			owner:   st.OwnerOf(r.Scope),
			request: request,
		})
	case computes:
		st.computeOn(r.Device).add(r.Interval())
	}
}

// infer returns a group for a kernel of which only the name is known.
func (st *Stage) infer(name *work.Name, launched int64, thread uint32) *group {
	g := &group{inferred: true}
	st.newCall(&activity.Collective{Operation: name.Collective, Time: launched, Thread: thread}, g)
	return g
}

// addPart notes that a kernel of a group has ended.
func (st *Stage) addPart(g *group, p part) {
	st.computeOn(p.device).isNeeded = true
	isFirst := len(g.parts) == 0
	i := slices.IndexFunc(g.parts, func(other part) bool { return other.device == p.device })
	if i < 0 {
		g.parts = append(g.parts, p)
	} else {
		g.parts[i].during = g.parts[i].during.Spanning(p.during)
	}
	g.settlesAt = max(st.Timeline.Now, p.during.End) + settleAfter
	if !isFirst {
		return
	}
	for _, c := range g.calls {
		c.communicator.finish(c, p.during.End)
	}
	st.ended = append(st.ended, g)
	if len(st.ended) > maxWaiting {
		st.settleOldest()
	}
}

// SettleDue reports the collectives whose overlap is known by now.
func (st *Stage) SettleDue() {
	for len(st.ended) > 0 && st.ended[0].settlesAt <= st.Timeline.Now {
		st.settleOldest()
	}
}

// Flush reports all the collectives that have ended.
func (st *Stage) Flush() {
	for len(st.ended) > 0 {
		st.settleOldest()
	}
}

func (st *Stage) settleOldest() {
	g := st.ended[0]
	st.ended[0] = nil
	st.ended = st.ended[1:]
	if first := g.calls[0]; first.Correlation != 0 {
		st.byCorrelation.Take(first.Correlation)
	} else {
		st.byScope.Take(first.Scope)
	}
	for i := range g.parts {
		st.report(g, &g.parts[i])
	}
}

// report measures each collective of a group on one device.
func (st *Stage) report(g *group, p *part) {
	compute := st.computeOn(p.device)
	exposed := (p.during.Length() - compute.within(p.during)) / int64(len(g.calls))
	// From now on this time counts as covered, so that another collective beside this one does not expose it again.
	compute.add(p.during)
	for _, c := range g.calls {
		st.finished = Finished{
			Collective: c.Collective,
			Device:     p.index,
			Stream:     p.stream,
			Start:      p.during.Start,
			End:        p.during.End,
			Exposed:    exposed,
			Level:      p.level,
			Inferred:   g.inferred || len(g.calls) > 1,
			Owner:      p.owner,
			Request:    p.request,
		}
		// A thread that drives several devices groups one call for each.
		st.finished.Bytes /= uint64(len(g.parts))
		st.communicators.count(c.communicator, &st.finished, int64(len(g.calls)))
		st.Finished(&st.finished)
	}
}
