package timeline

import (
	"errors"
	"fmt"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// LeastMessages is the lowest limit on blocks and points that a frame can keep to.
const LeastMessages = 100

const (
	// maxWidth is the width in pixels of the widest view.
	maxWidth = 8192

	// maxStreamRows is the number of rows over which the overlapping records of one stream are spread.
	maxStreamRows = 8

	// minViewStart is the earliest start of a view. The length of a view from there to maxTime does not overflow.
	minViewStart = -maxTime / 6
)

// viewInterval returns the time that a view shows.
func (s *Snapshot) viewInterval(v View) (interval, error) {
	asked := interval{int64(v.From), int64(v.To)}
	windowEnd := int64(s.status.End)
	switch {
	case asked == interval{}:
		return interval{int64(s.status.Start), max(windowEnd, 1)}, nil
	case asked.end <= asked.start:
		return interval{}, errors.New("the view must end after it starts")
	case asked.start < minViewStart || asked.end > maxTime:
		return interval{}, errors.New("the view is too far from the present")
	case v.Follow && windowEnd != 0:
		return interval{max(windowEnd-asked.length(), minViewStart), windowEnd}, nil
	}
	return asked, nil
}

// A frameBuilder makes a frame in two passes. The first pass gathers rows of cells, and coarsens all rows whenever
// they exceed the limit. So the cells are final only in the second pass, which turns them into blocks and points.
type frameBuilder struct {
	*grid
	frame   *Frame
	matcher *matcher
	limit   int

	rows         [][]cell
	cells        int // the number of cells in rows
	columnPixels int // how many pixels the rows have been coarsened to
	reserved     int // the number of groups and rows that the frame lists

	secondPass []func()
	nameIndex  map[string]int // into the frame's names
}

// Frame returns what a view shows, in at most limit blocks and points.
func (s *Snapshot) Frame(v View, limit int) (*Frame, error) {
	during, err := s.viewInterval(v)
	if err != nil {
		return nil, err
	}
	if v.Width < 1 || v.Width > maxWidth {
		return nil, fmt.Errorf("the width is %d pixels: it must be from 1 to %d", v.Width, maxWidth)
	}
	frame := &Frame{
		Version: s.status.Version,
		From:    Time(during.start),
		To:      Time(during.end),
		Groups:  make([]Group, 0, len(s.groups)), // It never grows, so pointers to its elements stay valid.
		Names:   []string{""},
	}
	b := &frameBuilder{
		grid:         newGrid(during, v.Width),
		frame:        frame,
		matcher:      newMatcher(v.Filter),
		limit:        max(limit, LeastMessages),
		columnPixels: 1,
		nameIndex:    map[string]int{"": 0},
	}
	for _, g := range s.groups {
		b.addGroup(g, &v)
	}
	for _, finish := range b.secondPass {
		finish()
	}
	frame.Filtered = b.matcher.active()
	frame.Matches = b.matches
	frame.Coarse = b.columnPixels > 1
	return frame, nil
}

// reserve claims room for some rows, and reports whether there was any. At worst each row is coarsened to one cell,
// so a frame whose rows have room can always keep to its limit.
func (b *frameBuilder) reserve(rows int) bool {
	if b.reserved+rows > b.limit/2 {
		return false
	}
	b.reserved += rows
	return true
}

// addRow keeps a row for the second pass, and returns its index.
func (b *frameBuilder) addRow(row []cell) int {
	if b.columnPixels > 1 {
		row = slices.Clone(b.coarsen(row, b.columnPixels))
	}
	b.rows = append(b.rows, row)
	b.cells += len(row)
	for b.cells > b.limit {
		b.columnPixels *= 2
		b.cells = 0
		for i := range b.rows {
			b.rows[i] = b.coarsen(b.rows[i], b.columnPixels)
			b.cells += len(b.rows[i])
		}
	}
	return len(b.rows) - 1
}

func (b *frameBuilder) addGroup(g *groupView, v *View) {
	if len(g.lanes) == 0 && (g.hardware || g.ended) {
		return
	}
	if !b.reserve(1) {
		b.frame.Omitted += len(g.lanes)
		return
	}
	b.frame.Groups = append(b.frame.Groups, Group{ID: g.id, Name: g.name, Ended: g.ended && !g.hardware})
	if slices.Contains(v.Collapsed, g.id) {
		return
	}

	to := &b.frame.Groups[len(b.frame.Groups)-1]
	b.addStretches(&to.Off, g.switches, false, g.now)
	if len(g.profileEdges) > 0 && b.reserve(1) {
		b.addStretches(&to.Profiled, g.profileEdges, true, g.now)
	}
	shown := b.chooseLanes(to, g, v.AllTracks)
	for _, l := range g.lanes {
		if !shown[l] {
			continue
		}
		if l.kind == trackLane {
			b.addTrack(to, l)
		} else {
			b.addLane(to, l)
		}
	}
}

// chooseLanes returns the lanes of a group that the frame has room for, and counts the others. Threads get their
// room last, because a process can have thousands.
func (b *frameBuilder) chooseLanes(to *Group, g *groupView, allTracks bool) map[*laneView]bool {
	shown := map[*laneView]bool{}
	for _, kind := range []laneKind{streamLane, runLane, trackLane, threadLane} {
		for _, l := range g.lanes {
			if l.kind != kind {
				continue
			}
			if kind == trackLane && !allTracks && (!l.main || l.isPartOfRole()) {
				to.MoreTracks++
				continue
			}
			shown[l] = b.reserve(len(l.rows))
			if !shown[l] {
				b.frame.Omitted++
			}
		}
	}
	return shown
}

// addStretches adds the stretches in which some switches of a process were on, or those in which they were off.
func (b *frameBuilder) addStretches(to *[][2]int64, switches []activity.Switch, on bool, now int64) {
	for i, s := range switches {
		until := now
		if i+1 < len(switches) {
			until = switches[i+1].Time
		}
		stretch := interval{s.Time, max(s.Time, until)}
		if s.On == on && stretch.overlaps(b.view) {
			b.add(&cell{interval: stretch, count: 1, longest: stretch.length()})
		}
	}
	row := b.addRow(b.takeRow(true))
	b.secondPass = append(b.secondPass, func() {
		for _, c := range b.rows[row] {
			*to = append(*to, [2]int64{c.start - b.view.start, c.end - b.view.start})
		}
	})
}

// addLane adds a stream or a thread.
func (b *frameBuilder) addLane(to *Group, l *laneView) {
	firstRow := len(b.rows)
	for _, chunks := range l.rows {
		for _, c := range chunks {
			if c.overlaps(b.view) {
				b.addItems(c, b.matcher.table(c.segment))
			}
		}
		b.addRow(b.takeRow(true))
	}
	b.secondPass = append(b.secondPass, func() {
		to.Lanes = append(to.Lanes, b.finishLane(l, b.rows[firstRow:firstRow+len(l.rows)]))
	})
}

func (b *frameBuilder) finishLane(l *laneView, rows [][]cell) Lane {
	lane := Lane{
		ID:     l.id,
		Name:   l.title(&l.groupView.description),
		Device: l.kind.isStream(),
		Held:   l.kind == runLane,
		Depths: len(rows),
	}
	for depth, row := range rows {
		lane.Blocks = slices.Grow(lane.Blocks, len(row))
		for i := range row {
			lane.Blocks = append(lane.Blocks, b.block(&row[i], depth))
		}
	}
	if lane.Device {
		lane.Depths = spreadOverlaps(lane.Blocks, b.nanoseconds(widePixels*b.columnPixels))
	}
	return lane
}

func (b *frameBuilder) block(c *cell, depth int) Block {
	block := Block{
		Start:  c.start - b.view.start,
		Length: c.length(),
		Depth:  depth,
		Count:  c.count,
		Busy:   c.busy,
		Mixed:  c.mixed,
		Match:  c.match,
		Open:   c.ref.open,
	}
	if c.request != nil {
		block.Request = c.request.id
	}
	if c.count == 1 {
		block.Item = c.ref.id().String()
		block.Name = b.internName(c.ref.name().short)
		block.Kind = c.ref.kindName()
	}
	return block
}

// internName returns the index of a name in the frame's names.
func (b *frameBuilder) internName(name string) int {
	index, known := b.nameIndex[name]
	if !known {
		index = len(b.frame.Names)
		b.frame.Names = append(b.frame.Names, name)
		b.nameIndex[name] = index
	}
	return index
}

// spreadOverlaps moves down the records that would hide others of their stream, as the parallel branches of a graph
// would. It ignores an overlap of up to tolerance nanoseconds. It returns the number of rows.
func spreadOverlaps(blocks []Block, tolerance int64) int {
	var rowEnds []int64
	for i := range blocks {
		block := &blocks[i]
		depth := slices.IndexFunc(rowEnds, func(end int64) bool { return end-block.Start <= tolerance })
		if depth < 0 {
			if len(rowEnds) < maxStreamRows {
				rowEnds = append(rowEnds, block.Start)
			}
			depth = len(rowEnds) - 1
		}
		block.Depth = depth
		if block.Count == 1 {
			rowEnds[depth] = max(rowEnds[depth], block.Start+block.Length)
		}
	}
	if len(rowEnds) > 1 {
		slices.SortStableFunc(blocks, func(a, b Block) int { return a.Depth - b.Depth })
	}
	return max(len(rowEnds), 1)
}
