package summary

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

// This file has what differs for the runs of light mode. Their summaries and shares are apart from those of records,
// and pass through the same windows and budgets.

const (
	// maxHeldSegments bounds the stretches of held time that a request batch keeps apart on one device.
	maxHeldSegments = 1 << 10

	// unionWeight is the weight of the held time of a request batch on one device, beside 1 for each segment.
	unionWeight = 2
)

// AddRun takes a run with its scope, which may be nil. The scope's labels must be resolved.
func (st *Stage) AddRun(run *work.Run, d *work.Device, s *Scope) {
	if s == nil {
		if st.unscoped.traced {
			st.windows.addRun(run, d, &st.unscoped, nil)
		}
		return
	}
	s.parent.lastRecord = st.timeline.Now
	if s.batch != nil {
		st.batches.addRun(run, d, s)
	}
	st.windows.addRun(run, d, s.parent, s)
}

// addRun puts a run into the summary that it belongs to. Its scope may be nil.
func (w *windows) addRun(run *work.Run, d *work.Device, p *parent, scope *Scope) {
	s := w.findOrOpen(p, d, scope, activity.LevelLight, run.Launched)
	s.totals.addRun(run)
	newChildren := 0
	if w.keepsChildren(p) {
		newChildren = s.children.addRun(run, w.maxActivities())
	}
	w.noteWork(s, run.Interval(), run.Launched, scope, newChildren)
}

func (t *Totals) addRun(run *work.Run) {
	t.Count += run.Count
	t.Duration += run.Held()
	for i := range run.Tallies {
		tally := &run.Tallies[i]
		t.ByKind[tally.Kind].Count += int64(tally.Count)
		t.ByKind[tally.Kind].Bytes += int64(tally.Bytes)
	}
	if run.Correction != 0 {
		t.Corrected++
	}
	if run.Untimed {
		t.Untimed += run.Count
	}
	if run.IsGraph() {
		t.GraphHeld += run.Held()
	}
}

// shareOutHeld makes the operations' times add up to the held time, in which streams that overlap count once.
func (t *Totals) shareOutHeld(held int64) {
	if held == t.Duration {
		return
	}
	var sum int64
	var fraction work.Fraction
	for i := range t.Operations {
		sum += t.Operations[i].Duration
		fraction = work.Fraction{From: fraction.To, To: float64(sum) / float64(t.Duration)}
		t.Operations[i].Duration = fraction.Of(held)
	}
}

// addRun takes in a run, and returns by how many the children have grown. A graph's launch has a time of its own,
// so at most limit of those are kept as they are. Other launches go into rollups that have no duration.
func (c *children) addRun(run *work.Run, limit int) int {
	if run.IsGraph() && !run.Untimed {
		graph := run.AsItem()
		return c.add(&graph, limit)
	}
	before := c.len()
	for i := range run.Tallies {
		tally := &run.Tallies[i]
		if tally.Count == 0 {
			continue
		}
		c.addRollup(&Rollup{
			RollupKey:  RollupKey{tally.Kind, run.Names[i]},
			Interval:   interval.New(run.Start, run.Start),
			Direction:  tally.Direction,
			HostMemory: tally.HostMemory,
			Count:      int64(tally.Count),
			Bytes:      int64(tally.Bytes),
		})
	}
	return c.len() - before
}

// addRun notes a run of a scope that is in a request batch. The members share the time by which the run extends
// the batch's held time.
func (all *batches) addRun(run *work.Run, d *work.Device, s *Scope) {
	w := all.noteWork(run.Interval(), d, s, activity.LevelLight)
	if w == nil {
		return
	}
	if run.Untimed {
		w.untimed += run.Count
		return
	}
	growth := 0
	if w.held == nil {
		w.held = &interval.Union{Limit: maxHeldSegments}
		growth = unionWeight
	}
	before := w.held.Len()
	w.duration += w.held.Add([]interval.Interval{run.Interval()}, nil)
	growth += w.held.Len() - before
	s.batch.weight += growth
	all.weight += growth
	all.makeRoom(0)
}
