package timeline

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strconv"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/calltree"
)

const (
	// maxFlameBoxes is the number of boxes in one flame graph, unless it is deeper than that.
	maxFlameBoxes = 3000

	// narrowestBox is the width in pixels below which boxes are merged.
	narrowestBox = 3

	// maxPendingSums is the number of sums that a flame graph gathers before it adds them to its tree.
	maxPendingSums = 1 << 14
)

// flameShapes has the values of [FlameQuery.By].
var flameShapes = map[string]calltree.Shape{
	"":      calltree.ByLayer,
	"layer": calltree.ByLayer,
	"own":   calltree.ByOwnCode,
	"code":  calltree.ByCode,
}

// Flame returns the flame graph of a view, or of a request.
func (s *Snapshot) Flame(q FlameQuery) (*Flame, error) {
	shape, known := flameShapes[q.By]
	if !known {
		return nil, errors.New("a flame graph is by layer, own or code")
	}
	during, err := s.viewInterval(q.View)
	if err != nil {
		return nil, err
	}
	if q.Request != 0 {
		during = allTime
	}
	sums := flameSums{tree: calltree.New(shape), during: during, request: q.Request, pending: map[flameKey]workSum{}}
	sums.addLanes(s, streamLane)
	sums.addLanes(s, runLane)

	root := sums.tree.Root()
	flame := &Flame{DeviceTime: root.Device, HeldTime: root.Held, HasStacks: sums.hasStacks}
	flame.Held = root.Held > 0 && (q.Held || root.Device == 0)
	layout := flameLayout{flame: flame, matcher: newMatcher(Filter{Search: q.Search})}
	layout.addAll(root, q.Zoom, max(q.Width, 1))
	return flame, nil
}

// flameSums adds the items of a snapshot to a tree. It first sums them by their indexes, which is quicker.
type flameSums struct {
	tree    *calltree.Tree
	during  interval
	request uint64

	pending   map[flameKey]workSum // of one segment and one kind of lane
	hasStacks bool
}

// A flameKey has indexes into one segment. The request is zero unless the graph is that of a request.
type flameKey struct{ site, name, request uint32 }

func (f *flameSums) addLanes(s *Snapshot, kind laneKind) {
	chunks := s.chunksBySegment(kind, f.during)
	for _, segment := range s.segments {
		if chunks[segment] == nil {
			continue
		}
		shares := f.sharesIn(segment)
		if !slices.ContainsFunc(shares, func(share float64) bool { return share > 0 }) {
			continue
		}
		for _, c := range chunks[segment] {
			f.addChunk(c, shares)
			if len(f.pending) >= maxPendingSums {
				f.flush(segment, kind, shares)
			}
		}
		f.flush(segment, kind, shares)
	}
}

// sharesIn returns, for each request of a segment, the part of its work that the graph has.
func (f *flameSums) sharesIn(s *segment) []float64 {
	shares := make([]float64, len(s.requests))
	for i, r := range s.requests {
		if f.request == 0 {
			shares[i] = 1
		} else if r != nil {
			shares[i] = r.shareOf(f.request)
		}
	}
	return shares
}

// shareOf returns the part of r's work that is done for the request with an id.
func (r *request) shareOf(id uint64) float64 {
	if r.liesWithin(id) {
		return 1
	}
	share := 0.0
	for _, m := range r.members {
		if !m.liesWithin(id) {
			continue
		}
		if m.enclosing {
			return 1
		}
		share += m.fraction
	}
	return share
}

// liesWithin reports whether r is the request with an id, or is nested in that.
func (r *request) liesWithin(id uint64) bool {
	for enclosing := range r.withEnclosing() {
		if enclosing.id == id {
			return true
		}
	}
	return false
}

func (f *flameSums) addChunk(c chunkRef, shares []float64) {
	records, _ := c.extras.([]recordExtra)
	runs, _ := c.extras.([]runExtra)
	for i := range c.items {
		it := &c.items[i]
		if shares[it.request] == 0 || !it.overlaps(f.during) {
			continue
		}
		var key flameKey
		if runs != nil {
			key.site = runs[i].site
		} else {
			key.site = records[i].site
			key.name = it.name
		}
		if f.request != 0 {
			key.request = it.request
		}
		sum := f.pending[key]
		sum.count++
		sum.time += min(it.end, f.during.end) - max(it.start, f.during.start)
		f.pending[key] = sum
	}
}

func (f *flameSums) flush(s *segment, kind laneKind, shares []float64) {
	for key, sum := range f.pending {
		site := s.sites[key.site]
		site.Kernel = s.names[key.name].short
		f.hasStacks = f.hasStacks || site.Stack != nil
		time := sum.time
		if shares[key.request] < 1 {
			time = int64(math.Round(shares[key.request] * float64(time)))
		}
		if kind == runLane {
			f.tree.Add(site, 0, calltree.Amount{Held: time})
		} else {
			f.tree.Add(site, 0, calltree.Amount{Device: time, Count: sum.count})
		}
	}
	clear(f.pending)
}

// A flameLayout makes the boxes of a flame graph from its tree.
type flameLayout struct {
	flame   *Flame
	matcher *matcher
	least   int64 // the time of the narrowest box
}

// rootID is the id of the box that has all the work.
const rootID = "all"

// boxID returns the id of a box, which depends on its path alone, and so outlasts updates and reloads.
func boxID(parent string, frame calltree.Frame) string {
	hash := fnv.New64a()
	fmt.Fprint(hash, parent, frame)
	return strconv.FormatUint(hash.Sum64(), idBase)
}

func (l *flameLayout) timeOf(b *calltree.Branch) int64 {
	if l.flame.Held {
		return b.Held
	}
	return b.Device
}

// addAll adds the boxes from the root to the one that is zoomed to, and then all that is below that one.
func (l *flameLayout) addAll(root *calltree.Branch, zoom string, width int) {
	if l.timeOf(root) == 0 {
		return
	}
	path := []*calltree.Branch{root}
	if zoom != "" {
		path = append(path, l.pathTo(zoom, root, rootID)...)
	}
	id := rootID
	for depth, b := range path {
		if depth > 0 {
			id = boxID(id, b.Frame)
		}
		l.addBox(b, id, depth, 0)
	}
	l.flame.Zoomed = len(path) - 1
	zoomed := path[l.flame.Zoomed]
	if l.matcher.active() {
		l.flame.MatchedTime = l.matchedTime(root)
	}

	l.least = max(l.timeOf(zoomed)/int64(width)*narrowestBox, 1)
	for l.countBoxes(zoomed) > maxFlameBoxes {
		l.least *= 2
	}
	l.addChildren(zoomed, id, len(path), 0)
}

// pathTo returns the branches below b that lead to the box with an id, or nil if there is no such box.
func (l *flameLayout) pathTo(wanted string, b *calltree.Branch, id string) []*calltree.Branch {
	for _, child := range b.Children {
		if l.timeOf(child) == 0 {
			continue
		}
		childID := boxID(id, child.Frame)
		if childID == wanted {
			return []*calltree.Branch{child}
		}
		rest := l.pathTo(wanted, child, childID)
		if rest != nil {
			return slices.Insert(rest, 0, child)
		}
	}
	return nil
}

// countBoxes returns at most how many boxes a branch needs below it.
func (l *flameLayout) countBoxes(b *calltree.Branch) int {
	count := 0
	merged := 0
	for _, child := range b.Children {
		if l.timeOf(child) >= l.least {
			count += 1 + l.countBoxes(child)
		} else {
			merged = 1
		}
	}
	return count + merged
}

// addChildren adds the boxes below a branch, the longest first. Those that are too narrow to see become one.
func (l *flameLayout) addChildren(b *calltree.Branch, id string, depth int, start int64) {
	children := slices.Clone(b.Children)
	slices.SortStableFunc(children, func(a, b *calltree.Branch) int { return cmp.Compare(l.timeOf(b), l.timeOf(a)) })
	merged := FlameBox{Kind: string(calltree.KindOthers), Name: "(too narrow to show)", Depth: depth}
	for _, child := range children {
		time := l.timeOf(child)
		if time < l.least {
			merged.Time += time
			merged.Match = merged.Match || l.matcher.active() && l.matchedTime(child) > 0
			continue
		}
		childID := boxID(id, child.Frame)
		l.addBox(child, childID, depth, start)
		l.addChildren(child, childID, depth+1, start)
		start += time
	}
	if merged.Time > 0 {
		merged.Start = start
		l.flame.Boxes = append(l.flame.Boxes, merged)
	}
}

func (l *flameLayout) addBox(b *calltree.Branch, id string, depth int, start int64) {
	box := FlameBox{
		ID:    id,
		Kind:  string(b.Kind),
		Name:  b.Name,
		Place: b.Place(),
		Depth: depth,
		Start: start,
		Time:  l.timeOf(b),
		Match: l.matches(b),
	}
	if !l.flame.Held {
		box.Count = b.Count
	}
	l.flame.Boxes = append(l.flame.Boxes, box)
}

func (l *flameLayout) matches(b *calltree.Branch) bool {
	return l.matcher.active() && (l.matcher.foundIn(b.Name) || l.matcher.foundIn(b.Place()))
}

// matchedTime returns the time of a branch that has a match somewhere on its path. No time counts twice.
func (l *flameLayout) matchedTime(b *calltree.Branch) int64 {
	if l.matches(b) {
		return l.timeOf(b)
	}
	var sum int64
	for _, child := range b.Children {
		sum += l.matchedTime(child)
	}
	return sum
}
