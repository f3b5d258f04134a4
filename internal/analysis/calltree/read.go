package calltree

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/attribute"
)

// Total returns all the work of the tree.
func (t *Tree) Total() Amount {
	var total Amount
	for _, amount := range t.cells {
		total.add(amount)
	}
	return total
}

// A Sample is the work that has one path and one set of labels.
type Sample struct {
	Path   []Frame // innermost first; it is reused for the next sample
	Labels attribute.Set
	Amount
}

// Samples yields all the work of the tree.
func (t *Tree) Samples() iter.Seq[Sample] {
	return func(yield func(Sample) bool) {
		t.applyRenames()
		cells := slices.SortedFunc(maps.Keys(t.cells), func(a, b cell) int {
			return cmp.Or(cmp.Compare(a.node, b.node), cmp.Compare(a.labels, b.labels))
		})
		var path []Frame
		for _, c := range cells {
			path = path[:0]
			for i := c.node; i != root; i = t.nodes[i].parent {
				path = append(path, t.frameOf(i))
			}
			if !yield(Sample{Path: path, Labels: t.labelSets[c.labels], Amount: t.cells[c]}) {
				return
			}
		}
	}
}

// A Branch is the end of a path, with all the work below it.
type Branch struct {
	Frame
	Amount
	Children []*Branch // in the order of their names
}

// Root returns the whole tree as a branch with no frame.
func (t *Tree) Root() *Branch {
	t.applyRenames()
	branches := make([]Branch, len(t.nodes))
	for i, total := range t.totals() {
		branches[i].Frame = t.frameOf(int32(i))
		branches[i].Amount = total
		if i != root {
			parent := &branches[t.nodes[i].parent]
			parent.Children = append(parent.Children, &branches[i])
		}
	}
	for i := range branches {
		slices.SortFunc(branches[i].Children, func(a, b *Branch) int { return a.compare(b.Frame) })
	}
	return &branches[root]
}

// A Rank is all the work that has one frame as the innermost of its kind.
type Rank struct {
	Frame
	Amount

	// Kernel is the one with the most device time among that work. It is empty if no kernel was kept apart.
	Kernel string
}

// Ranking sums the work by its innermost frame of some kinds, and returns the sums with the most device time first.
// Work with no such frame is left out.
func (t *Tree) Ranking(kinds ...Kind) []Rank {
	sums := map[Frame]Amount{}
	kernels := map[Frame]map[string]int64{}
	for sample := range t.Samples() {
		i := slices.IndexFunc(sample.Path, func(f Frame) bool { return slices.Contains(kinds, f.Kind) })
		if i < 0 {
			continue
		}
		frame := sample.Path[i]
		sum, known := sums[frame]
		if !known {
			kernels[frame] = map[string]int64{}
		}
		sum.add(sample.Amount)
		sums[frame] = sum
		if sample.Path[0].Kind == KindKernel {
			kernels[frame][sample.Path[0].Name] += sample.Device
		}
	}

	var ranks []Rank
	for frame, sum := range sums {
		ranks = append(ranks, Rank{Frame: frame, Amount: sum, Kernel: longest(kernels[frame])})
	}
	slices.SortFunc(ranks, func(a, b Rank) int { return cmp.Or(cmp.Compare(b.Device, a.Device), a.compare(b.Frame)) })
	return ranks
}

// longest returns the name with the most time, or nothing if there is none.
func longest(times map[string]int64) string {
	names := slices.Sorted(maps.Keys(times))
	if len(names) == 0 {
		return ""
	}
	return slices.MaxFunc(names, func(a, b string) int { return cmp.Compare(times[a], times[b]) })
}
