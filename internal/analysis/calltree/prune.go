package calltree

import "slices"

// prune sums the smallest branches as "(others)" below their parents, until the tree has half of its memory free.
func (t *Tree) prune() {
	totals := t.totals()
	weights := make([]int64, len(totals))
	for i, total := range totals {
		weights[i] = total.Device + total.Held
	}
	ascending := slices.Sorted(slices.Values(weights))
	for kept := len(weights) / 2; ; kept /= 2 {
		heaviestDropped := ascending[len(ascending)-1-kept]
		pruned := t.rebuilt(func(index int32) bool { return weights[index] > heaviestDropped })
		if pruned.bytes <= t.limit/2 || kept == 0 {
			t.replacePaths(pruned)
			return
		}
	}
}

// rename moves the work of an operation to another name.
func (t *Tree) rename(operation, pattern string) {
	t.renames[operation] = pattern
	if len(t.renames) == maxRenames {
		t.applyRenames()
	}
}

func (t *Tree) applyRenames() {
	if len(t.renames) > 0 {
		t.replacePaths(t.rebuilt(func(int32) bool { return true }))
	}
}

func (t *Tree) replacePaths(rebuilt paths) {
	t.paths = rebuilt
	clear(t.renames)
}

// rebuilt returns a copy of the paths, with the operations renamed. The work of a node that is not kept, and of all
// below it, goes to "(others)".
func (t *Tree) rebuilt(keep func(index int32) bool) paths {
	fresh := newPaths()
	moved := make([]int32, len(t.nodes)) // to the index in fresh
	dropped := make([]bool, len(t.nodes))
	for i := int32(root + 1); int(i) < len(t.nodes); i++ {
		parent := t.nodes[i].parent
		dropped[i] = dropped[parent] || !keep(i)
		switch {
		case dropped[parent]:
			moved[i] = moved[parent]
		case dropped[i]:
			moved[i] = fresh.child(moved[parent], othersFrame)
		default:
			moved[i] = fresh.child(moved[parent], t.renamed(t.frameOf(i)))
		}
	}
	for c, amount := range t.cells {
		fresh.addToCell(cell{moved[c.node], c.labels}, amount)
	}
	return fresh
}

// renamed applies the new names. A range may have given its name to an operation, and so is renamed too.
func (t *Tree) renamed(frame Frame) Frame {
	pattern, isRenamed := t.renames[frame.Name]
	if isRenamed && (frame.Kind == KindOperation || frame.Kind == KindRange) {
		frame.Name = pattern
	}
	return frame
}
