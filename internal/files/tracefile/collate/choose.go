package collate

import (
	"cmp"
	"context"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
)

const (
	// rangeFraction gives the ranges of a trace a fifth of its spans, because an operator's span brings a summary
	// and a kernel or more.
	rangeFraction = 5

	// bridgeFraction is the bridge's rule that ranges may take a third of a trace. Later ranges begin new traces.
	bridgeFraction = 3
)

// keyRangeNumber is where the key of a chosen operator has its [frame.number].
const keyRangeNumber = 0

// A choice has the facts by which an operator is chosen for a span.
type choice struct {
	trace    *trace
	level    int   // operators above it
	time     int64 // on the device, of the work that was launched in it
	launched bool
}

// A candidate is an operator that has ended, and launched work.
type candidate struct {
	number uint64
	level  int
	time   int64
}

// A trace gathers the operators under one root.
type trace struct {
	open        int // frames
	annotations int // frames that are no operators, and all get spans
	candidates  []candidate
}

// keep cuts the candidates down to the outermost, and among those to the ones with
// the most device time.
func (t *trace) keep(room int) {
	slices.SortFunc(t.candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.level, b.level), cmp.Compare(b.time, a.time), cmp.Compare(a.number, b.number))
	})
	t.candidates = t.candidates[:min(len(t.candidates), max(room-t.annotations, 0))]
}

// A chooser picks the operators that get spans. Left to itself, the bridge would
// give them to the first of a step, and none to its last annotations.
type chooser struct {
	Options
	chosen *extsort.Sorter
	err    error
}

// choose adds the number of each such operator to chosen.
func (r *Run) choose(ctx context.Context, options Options, chosen *extsort.Sorter) error {
	c := chooser{Options: options, chosen: chosen}
	n := newNesting(options.Window, c.end)
	rows := r.byTime.Rows()
	var previous *process
	for c.err == nil && rows.Next() && ctx.Err() == nil {
		p := r.processes[rows.Key[keyProcess]]
		if p != previous {
			n.finish()
			previous = p
		}
		if p.leftOut || isOfStacks(&rows.Key) {
			continue
		}
		now := int64(rows.Key[keyTime])
		n.advance(now)
		switch {
		case !isWork(&rows.Key):
			c.begin(n.begin(p, rows))
		case rows.Key[keyWorkKind] == recordRow:
			addDeviceTime(n, now, rows.Data)
		}
	}
	n.finish()
	return cmp.Or(c.err, rows.Err(), ctx.Err())
}

// addDeviceTime adds the length of a record to all the frames that are around its launch.
func addDeviceTime(n *nesting, now int64, row fields) {
	launch, hasLaunch := row.launch()
	if !hasLaunch {
		return
	}
	start, end := row.times()
	for above := n.at(launch.Thread, now); above != nil; above = above.parent {
		above.time += end - start
		above.launched = true
	}
}

// begin finds the trace of a frame, which may be nil.
func (c *chooser) begin(f *frame) {
	if f == nil {
		return
	}
	above := f.parent
	if above != nil && above.trace == nil { // a new group
		above.trace = &trace{open: 1, annotations: 1}
	}
	if above == nil || c.beginsTrace(f) {
		f.trace = &trace{}
	} else {
		f.trace = above.trace
		f.level = above.level + int(oneIf(above.operator))
	}
	f.trace.open++
	f.trace.annotations += int(oneIf(!f.operator))
}

// beginsTrace reports whether the bridge will begin a new trace at a frame that has a parent.
func (c *chooser) beginsTrace(f *frame) bool {
	traceIsFull := f.parent.trace.annotations >= c.SpansPerTrace/bridgeFraction
	return !f.operator && traceIsFull && f.start-f.parent.start > int64(c.Window)
}

// end makes an operator a candidate, and chooses among the candidates once the last frame of their trace has ended.
func (c *chooser) end(f *frame) {
	t := f.trace
	room := c.SpansPerTrace / rangeFraction
	if f.operator && f.launched {
		t.candidates = append(t.candidates, candidate{f.number, f.level, f.time})
		if len(t.candidates) > 2*room {
			t.keep(room)
		}
	}
	t.open--
	if t.open > 0 {
		return
	}
	t.keep(room)
	for _, kept := range t.candidates {
		c.err = cmp.Or(c.err, c.chosen.Add(extsort.Key{kept.number}, nil))
	}
}
