package timeline

import (
	"fmt"
	"time"
)

// edgeSamples are the nearest counter samples on each side of the view, which let a track's line reach the edges.
type edgeSamples struct{ before, after cell }

// offer takes a sample that is out of view, if it is the nearest so far on its side.
func (e *edgeSamples) offer(sample *cell, view interval) {
	switch {
	case sample.end < view.start && (e.before.count == 0 || sample.end > e.before.end):
		e.before = *sample
	case sample.start > view.end && (e.after.count == 0 || sample.start < e.after.start):
		e.after = *sample
	}
}

// addTrack adds a lane of counter samples to the frame.
func (b *frameBuilder) addTrack(to *Group, l *laneView) {
	// Of the chunks out of view, only the nearest on each side is read.
	var before, after chunkRef
	var edges edgeSamples
	for _, c := range l.rows[0] {
		switch {
		case c.overlaps(b.view):
			b.addSamples(c, &edges)
		case c.end < b.view.start && (before.chunk == nil || c.end > before.end):
			before = c
		case c.start > b.view.end && (after.chunk == nil || c.start < after.start):
			after = c
		}
	}
	for _, c := range []chunkRef{before, after} {
		if c.chunk != nil {
			b.addSamples(c, &edges)
		}
	}
	for _, edge := range []cell{edges.before, edges.after} {
		if edge.count > 0 {
			b.separate = append(b.separate, edge)
		}
	}
	row := b.addRow(b.takeRow(false))
	b.secondPass = append(b.secondPass, func() {
		to.Tracks = append(to.Tracks, b.finishTrack(l, b.rows[row]))
	})
}

func (b *frameBuilder) finishTrack(l *laneView, row []cell) Track {
	track := Track{ID: l.id, Name: l.title(&l.groupView.description), Unit: l.unit}
	if l.isPartOfRole() {
		track.Name = fmt.Sprintf("GPU %d %s", l.device, l.label)
	}
	if l.summable {
		track.Unit += "/s"
	}
	for _, c := range row {
		mean := c.weightedSum / c.weight
		track.Points = append(track.Points, Point{
			Start:  c.start - b.view.start,
			Length: c.length(),
			Min:    c.low,
			Max:    c.high,
			Mean:   min(max(mean, c.low), c.high), // Rounding may have put the mean outside the range.
		})
	}
	return track
}

// addSamples adds the counter samples of a chunk that are in view, and offers the others to edges. Like addItems,
// it sums a run of samples within one pixel before it touches the grid.
func (g *grid) addSamples(c chunkRef, edges *edgeSamples) {
	values := c.extras.([]float64)
	showsRate := c.row.lane.summable
	var run cell
	var runPixel interval
	for i := range c.items {
		during := c.items[i].interval
		value := values[i]
		weight := float64(max(during.length(), 1))
		if showsRate {
			if during.length() == 0 {
				continue // A sample with no length has no rate.
			}
			value *= float64(time.Second) / weight
		}

		if run.count > 0 && runPixel.contains(during.start) {
			run.end = max(run.end, during.end)
			run.low = min(run.low, value)
			run.high = max(run.high, value)
			run.weightedSum += value * weight
			run.weight += weight
			continue
		}
		sample := cell{
			interval:    during,
			count:       1,
			longest:     during.length(),
			low:         value,
			high:        value,
			weightedSum: value * weight,
			weight:      weight,
		}
		if !during.overlaps(g.view) {
			edges.offer(&sample, g.view)
			continue
		}
		if run.count > 0 {
			g.add(&run)
		}
		run = sample
		runPixel = g.restOfPixel(during.start)
	}
	if run.count > 0 {
		g.add(&run)
	}
}
