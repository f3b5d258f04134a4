// Package calltree sums device time by where it came from: operation, ranges, layers, code and kernel. The pprof
// profile, the viewer's flame graph, and the layers and lines of `otelgpu explain` are all read from such a tree.
//
// Start with [Tree]. A [Shape] (frame.go) makes a path of each [Site], and prune.go keeps the tree within its memory.
// A [Collector] fills a tree from bridges, and read.go has the ways to read one.
package calltree

import "go.opentelemetry.io/otel/attribute"

const (
	// maxBytes is the estimated size at which a tree sums its smallest branches as "(others)".
	maxBytes = 24 << 20

	// maxLabelSets is the number of sets of labels that are kept apart, and maxLabelBytes bounds their text.
	// Further sets are summed under the label otel.metric.overflow.
	maxLabelSets  = 1 << 13
	maxLabelBytes = 4 << 20

	// maxKnownSites is the number of sites whose nodes are remembered.
	maxKnownSites = 1 << 13

	// maxRenames is the number of new names of operations that wait before the tree is rebuilt with them.
	maxRenames = 1 << 10
)

// These are the bytes that one thing is taken to need, with its entry in a map and without its text.
const (
	nodeBytes  = 40
	cellBytes  = 72
	frameBytes = 200
)

// An Amount is some work. Device time and held time measure different things, and are never added to each other.
type Amount struct {
	Device int64 // nanoseconds of timed kernels, copies, sets and graphs
	Count  int64 // the number of those
	Held   int64 // nanoseconds in which the launches of light mode held a stream
}

func (a *Amount) add(other Amount) {
	a.Device += other.Device
	a.Count += other.Count
	a.Held += other.Held
}

// Labels identifies a set of labels in one tree. The zero value is the empty set.
type Labels int32

// overflowLabels stands for the sets that did not fit.
const overflowLabels Labels = 1

// A Tree sums work by path and labels, in bounded memory. Its total, and that of each set of labels, stay exact.
// It is not safe for concurrent use.
type Tree struct {
	shape Shape
	limit int // of the bytes of its paths
	paths

	labelSets  []attribute.Set
	labelIndex map[attribute.Distinct]Labels
	labelBytes int

	renames map[string]string // of operations; they take effect when the tree is rebuilt
	scratch []Frame
}

// paths is the part of a tree that pruning replaces.
type paths struct {
	nodes      []node // The first is the root, and each comes after its parent.
	nodeIndex  map[node]int32
	frames     []Frame
	frameIndex map[Frame]int32
	cells      map[cell]Amount
	knownSites map[Site]int32 // to the last node of each one's path
	bytes      int
}

// A node is the end of a path. Its fields are indexes.
type node struct{ parent, frame int32 }

// A cell has the work that ends at one node and has one set of labels.
type cell struct {
	node   int32
	labels Labels
}

// root is the index of the node of the empty path.
const root = 0

// New returns an empty tree.
func New(shape Shape) *Tree {
	return &Tree{
		shape:      shape,
		limit:      maxBytes,
		paths:      newPaths(),
		labelSets:  []attribute.Set{attribute.NewSet(), attribute.NewSet(attribute.Bool("otel.metric.overflow", true))},
		labelIndex: map[attribute.Distinct]Labels{},
		renames:    map[string]string{},
	}
}

func newPaths() paths {
	return paths{
		nodes:      []node{{}},
		nodeIndex:  map[node]int32{},
		frames:     []Frame{{}},
		frameIndex: map[Frame]int32{},
		cells:      map[cell]Amount{},
		knownSites: map[Site]int32{},
	}
}

// Add counts some work.
func (t *Tree) Add(site Site, labels Labels, amount Amount) {
	if amount == (Amount{}) {
		return
	}
	t.addToCell(cell{t.nodeOf(site), labels}, amount)
	if t.bytes > t.limit {
		t.prune()
	}
}

// nodeOf returns the last node of a site's path.
func (t *Tree) nodeOf(site Site) int32 {
	last, known := t.knownSites[site]
	if known {
		return last
	}
	t.scratch = t.shape.appendPath(t.scratch[:0], site)
	last = root
	for _, frame := range t.scratch {
		last = t.child(last, frame)
	}
	if len(t.knownSites) == maxKnownSites {
		clear(t.knownSites)
	}
	t.knownSites[site] = last
	return last
}

// child finds or makes a child of a node.
func (p *paths) child(parent int32, frame Frame) int32 {
	frameIndex, known := p.frameIndex[frame]
	if !known {
		frameIndex = int32(len(p.frames))
		p.frames = append(p.frames, frame)
		p.frameIndex[frame] = frameIndex
		p.bytes += frameBytes + len(frame.Name) + len(frame.File)
	}
	n := node{parent, frameIndex}
	index, known := p.nodeIndex[n]
	if !known {
		index = int32(len(p.nodes))
		p.nodes = append(p.nodes, n)
		p.nodeIndex[n] = index
		p.bytes += nodeBytes
	}
	return index
}

func (p *paths) addToCell(c cell, amount Amount) {
	sum, known := p.cells[c]
	if !known {
		p.bytes += cellBytes
	}
	sum.add(amount)
	p.cells[c] = sum
}

func (p *paths) frameOf(index int32) Frame { return p.frames[p.nodes[index].frame] }

// totals returns the work of each node with all that is below it.
func (p *paths) totals() []Amount {
	totals := make([]Amount, len(p.nodes))
	for c, amount := range p.cells {
		totals[c.node].add(amount)
	}
	for i := len(p.nodes) - 1; i > root; i-- {
		totals[p.nodes[i].parent].add(totals[i])
	}
	return totals
}

// labelsOf finds or makes the identifier of a set of labels.
func (t *Tree) labelsOf(set attribute.Set) Labels {
	if set.Len() == 0 {
		return 0
	}
	labels, known := t.labelIndex[set.Equivalent()]
	if known {
		return labels
	}
	if len(t.labelSets) == maxLabelSets || t.labelBytes > maxLabelBytes {
		return overflowLabels
	}
	labels = Labels(len(t.labelSets))
	t.labelSets = append(t.labelSets, set)
	t.labelIndex[set.Equivalent()] = labels
	for _, label := range set.ToSlice() {
		t.labelBytes += cellBytes + len(label.Key) + len(label.Value.AsString())
	}
	return labels
}
