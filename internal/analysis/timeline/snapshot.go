package timeline

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// A Snapshot is what a window held at one moment. It keeps that memory in use, so it should not be kept for long.
// It is not safe for concurrent use.
type Snapshot struct {
	status       Status
	oldestSerial uint64
	segments     []*segment   // oldest first, and then one that is made of the open scopes
	groups       []*groupView // the processes, and then the machine's devices
	losses       []Loss

	// compareRanks answers from the window, since few questions need that.
	compareRanks func() *Ranks
}

// A groupView is a group as a snapshot sees it.
type groupView struct {
	id uint64
	description
	now   int64       // in Unix time
	lanes []*laneView // from top to bottom
}

// A laneView is a lane as a snapshot sees it.
type laneView struct {
	*lane
	groupView *groupView
	rows      [][]chunkRef // the chunks of each depth
}

// A chunkRef is a chunk with the segment that its indexes refer to.
type chunkRef struct {
	*chunk
	segment *segment
}

// text returns the text that has an index among the segment's names.
func (c chunkRef) text(index uint32) string { return c.segment.names[index].short }

// An itemRef is the place of one item.
type itemRef struct {
	chunkRef
	index int
}

func (r itemRef) item() *item       { return &r.items[r.index] }
func (r itemRef) name() *name       { return &r.segment.names[r.item().name] }
func (r itemRef) request() *request { return r.segment.requests[r.item().request] }

// Each of these returns the item's extra, and is valid for one kind of lane.

func (r itemRef) record() *recordExtra { return &r.extras.([]recordExtra)[r.index] }
func (r itemRef) run() *runExtra       { return &r.extras.([]runExtra)[r.index] }
func (r itemRef) scope() *scopeExtra   { return &r.extras.([]scopeExtra)[r.index] }
func (r itemRef) log() *logExtra       { return &r.extras.([]logExtra)[r.index] }

// kindName returns the protocol's word for the kind of a record, a run or a scope.
func (r itemRef) kindName() string {
	switch r.row.lane.kind {
	case threadLane:
		return ScopeKindName(r.scope().kind)
	case runLane:
		return runKind
	default:
		return r.record().kind.String()
	}
}

// Snapshot returns what the window holds at present.
func (w *Window) Snapshot() *Snapshot {
	s, openScopes := w.copyHeaders()
	groups := map[uint64]*groupView{}
	for _, g := range s.groups {
		groups[g.id] = g
	}
	s.segments = append(s.segments, segmentOfOpenScopes(openScopes, groups))
	s.indexLanes(groups)
	slices.SortStableFunc(s.groups, processesFirst)
	return s
}

// copyHeaders does the part of taking a snapshot that needs the lock. The head's lists are only appended to, so
// their headers are enough, but the chunks themselves change and must be copied.
func (w *Window) copyHeaders() (*Snapshot, []*openScope) {
	w.mu.Lock()
	defer w.mu.Unlock()
	head := &segment{
		serial:   w.head.serial,
		arrivals: w.head.arrivals,
		chunks:   slices.Clone(w.head.chunks),
		names:    w.head.names,
		requests: w.head.requests,
		sites:    w.head.sites,
	}
	s := &Snapshot{
		status:       w.statusLocked(),
		oldestSerial: w.oldestSerial(),
		segments:     append(slices.Clone(w.sealed), head),
		losses:       slices.Clone(w.losses),
		compareRanks: w.compareRanks,
	}
	var openScopes []*openScope
	for _, g := range w.groups {
		s.groups = append(s.groups, &groupView{id: g.id, description: g.description, now: g.unixNow})
		openScopes = slices.AppendSeq(openScopes, maps.Values(g.openScopes))
	}
	return s, openScopes
}

// segmentOfOpenScopes turns open scopes into items that reach to the present, so that questions treat them like
// any other scope.
func segmentOfOpenScopes(openScopes []*openScope, groups map[uint64]*groupView) *segment {
	s := newSegment(0)
	addText := func(text string) uint32 {
		s.names = append(s.names, name{short: text})
		return uint32(len(s.names) - 1)
	}
	for _, scope := range openScopes {
		extra := scope.extra
		extra.operation = addText(scope.operation)
		extra.attributes = addText(scope.attributes)
		now := groups[scope.row.lane.group.id].now
		it := item{interval: interval{scope.unixStart, max(scope.unixStart, now)}, name: addText(scope.name)}
		if scope.request != nil {
			it.request = uint32(len(s.requests))
			s.requests = append(s.requests, scope.request)
			for _, m := range scope.request.members {
				s.requests = append(s.requests, m.request)
			}
		}
		s.chunks = append(s.chunks, chunk{
			row:      scope.row,
			interval: it.interval,
			open:     true,
			items:    []item{it},
			extras:   []scopeExtra{extra},
		})
	}
	return s
}

// indexLanes sorts the chunks of all segments into the lanes and rows of their groups.
func (s *Snapshot) indexLanes(groups map[uint64]*groupView) {
	lanes := map[*lane]*laneView{}
	for _, segment := range s.segments {
		for i := range segment.chunks {
			c := &segment.chunks[i]
			l := lanes[c.row.lane]
			if l == nil {
				g := groups[c.row.lane.group.id]
				l = &laneView{lane: c.row.lane, groupView: g}
				lanes[c.row.lane] = l
				g.lanes = append(g.lanes, l)
			}
			for len(l.rows) <= c.row.depth {
				l.rows = append(l.rows, nil)
			}
			l.rows[c.row.depth] = append(l.rows[c.row.depth], chunkRef{c, segment})
		}
	}
	for _, g := range s.groups {
		slices.SortFunc(g.lanes, topToBottom)
	}
}

func topToBottom(a, b *laneView) int {
	return cmp.Or(
		cmp.Compare(a.kind, b.kind),
		cmp.Compare(a.device, b.device),
		cmp.Compare(a.rank(), b.rank()),
		cmp.Compare(a.number, b.number),
		cmp.Compare(a.label, b.label),
	)
}

func processesFirst(a, b *groupView) int {
	switch {
	case a.hardware == b.hardware:
		return 0
	case a.hardware:
		return 1
	default:
		return -1
	}
}

// requests yields the requests of each segment, the oldest segment first. A request may be in several segments.
func (s *Snapshot) requests() iter.Seq[*request] {
	return func(yield func(*request) bool) {
		for _, segment := range s.segments {
			for _, r := range segment.requests[1:] {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// chunksOf yields the chunks of the groups' lanes of one kind, each with its lane.
func chunksOf(kind laneKind, groups ...*groupView) iter.Seq2[*laneView, chunkRef] {
	return func(yield func(*laneView, chunkRef) bool) {
		for _, g := range groups {
			for _, l := range g.lanes {
				if l.kind != kind {
					continue
				}
				for _, row := range l.rows {
					for _, c := range row {
						if !yield(l, c) {
							return
						}
					}
				}
			}
		}
	}
}

// itemsOf yields the items of the groups' lanes of one kind that overlap an interval.
func itemsOf(kind laneKind, during interval, groups ...*groupView) iter.Seq[itemRef] {
	return func(yield func(itemRef) bool) {
		for _, c := range chunksOf(kind, groups...) {
			if !c.overlaps(during) {
				continue
			}
			for i := range c.items {
				if c.items[i].overlaps(during) && !yield(itemRef{c, i}) {
					return
				}
			}
		}
	}
}

// chunksBySegment returns the chunks of one kind of lane that overlap an interval.
func (s *Snapshot) chunksBySegment(kind laneKind, during interval) map[*segment][]chunkRef {
	chunks := map[*segment][]chunkRef{}
	for _, c := range chunksOf(kind, s.groups...) {
		if c.overlaps(during) {
			chunks[c.segment] = append(chunks[c.segment], c)
		}
	}
	return chunks
}
