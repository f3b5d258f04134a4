package diff

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// This file shares an operation's work out to the most specific causes. Each pair of a layer and a kernel goes to one
// change at most: to a kernel that was replaced, else to a kernel that changed wherever it runs, else to its layer.

const (
	// leastShare is the share of an operation's time on the device, or of its launches, that a change must have.
	leastShare = 0.005

	// wideShare is the share of a kernel's work that must have changed, for the kernel to be the cause.
	wideShare = 2.0 / 3
)

// An attribution finds the changes in the work of one operation.
type attribution struct {
	pair
	kernelNames map[string]string
	measure     func(amount) float64 // the time if it is known, and otherwise the launches
	least       float64              // the smallest change in that measure that is listed
	changes     []Change
}

func (c *comparer) changesOnDevice(p pair) []Change {
	a := &attribution{pair: p, kernelNames: c.kernelNames, measure: countOf}
	if p.isTimed() {
		a.measure = timeOf
	}
	items := itemsOf(p.before.work, p.after.work)
	a.least = leastShare * p.shiftOf(items, a.measure).larger()
	a.takeLayers(a.takeKernels(a.takeReplacements(items)))
	return a.changes
}

// direction returns 1 or -1 if some work grew or shrank by more than noise and more than least, and otherwise 0.
func (p pair) direction(items []item, of func(amount) float64, least float64) int {
	s := p.shiftOf(items, of)
	if math.Abs(s.change()) <= max(s.noise(kernelNoise*s.smaller()), least) {
		return 0
	}
	return cmp.Compare(s.change(), 0)
}

func (a *attribution) hasChanged(items []item) bool {
	return a.direction(items, a.measure, a.least) != 0
}

// isOnlyIn reports whether one side usually launches some work, and the other never does.
func isOnlyIn(has, lacks *side, items []item) bool {
	isLaunched := func(it item) bool { return lacks.work[it] != nil }
	return !slices.ContainsFunc(items, isLaunched) && pair{has, has}.shiftOf(items, countOf).larger() > 0
}

// largestFirst splits some work by kernel, and orders the kernels by the size of their change.
func (a *attribution) largestFirst(items []item) [][]item {
	kernels := split(items, kernelOf)
	sizes := map[string]float64{}
	for _, kernel := range kernels {
		sizes[kernel[0].kernel] = math.Abs(a.shiftOf(kernel, a.measure).change())
		if isTransfer(kernel[0]) && !a.isTimed() {
			sizes[kernel[0].kernel] = 0 // Its many launches would only hide the kernel that it prepares for.
		}
	}
	slices.SortStableFunc(kernels, func(x, y []item) int { return cmp.Compare(sizes[y[0].kernel], sizes[x[0].kernel]) })
	return kernels
}

// takeReplacements makes a change of each kernel that went, together with the work in its layers that is now launched
// more or less often. It returns the other items.
func (a *attribution) takeReplacements(items []item) []item {
	var recounted []item
	for _, it := range items {
		if a.direction([]item{it}, countOf, 0) != 0 {
			recounted = append(recounted, it)
		}
	}
	taken := map[item]bool{}
	for _, gone := range a.largestFirst(items) {
		if taken[gone[0]] || !isOnlyIn(a.before, a.after, gone) {
			continue
		}
		var related []item
		for _, it := range recounted {
			isNear := slices.ContainsFunc(gone, func(g item) bool { return isWithin(it.layer, g.layer) })
			if isNear && !taken[it] {
				related = append(related, it)
			}
		}
		if a.shiftOf(gone, a.measure).larger() <= a.least && !a.hasChanged(related) {
			continue
		}
		for _, it := range related {
			taken[it] = true
		}
		a.addReplacement(gone, related)
	}
	return slices.DeleteFunc(items, func(it item) bool { return taken[it] })
}

// isWithin reports whether a layer is another one, or a part of it.
func isWithin(layer, outer string) bool {
	return layer == outer || outer != "" && strings.HasPrefix(layer, outer+".")
}

func (a *attribution) addReplacement(gone, related []item) {
	if len(related) == 0 {
		return
	}
	var successors []string
	for _, kernel := range a.largestFirst(related) {
		if a.direction(kernel, countOf, 0) > 0 {
			successors = append(successors, a.nameOf(kernel))
		}
	}
	message := "It went."
	if len(successors) > 0 {
		message = "It went, and in its place ran " + listOf(successors) + "."
	}
	change := Change{Kind: KindKernel, Name: a.nameOf(gone), Kernel: a.nameOf(gone), Layer: commonLayer(gone)}
	if change.Layer == gone[0].layer && change.Layer != gone[0].foldedLayer {
		// One of several repeated layers has changed, which says more than the kernel's name does.
		change.Kind = KindLayer
		change.Name = change.Layer
	}
	change.Message = message
	a.add(change, related)
}

// takeKernels makes a change of each kernel that changed in layers of several kinds, or outside any layer. It returns
// the items that are left for their layers.
func (a *attribution) takeKernels(items []item) (rest []item) {
	for _, kernel := range split(items, kernelOf) {
		if !a.hasChangedWidely(kernel) {
			outside := slices.DeleteFunc(slices.Clone(kernel), func(it item) bool { return it.layer != "" })
			rest = append(rest, slices.DeleteFunc(kernel, func(it item) bool { return it.layer == "" })...)
			kernel = outside
		}
		if len(kernel) == 0 || !a.hasChanged(kernel) {
			continue
		}
		change := Change{Kind: KindKernel, Name: a.nameOf(kernel), Kernel: a.nameOf(kernel)}
		if isOnlyIn(a.after, a.before, kernel) {
			change.Message = "It came."
		}
		a.add(change, kernel)
	}
	return rest
}

func (a *attribution) hasChangedWidely(kernel []item) bool {
	direction := a.direction(kernel, a.measure, a.least)
	if direction == 0 {
		return false
	}
	changed := slices.DeleteFunc(slices.Clone(kernel), func(it item) bool {
		return a.direction([]item{it}, a.measure, 0) != direction
	})
	return len(split(changed, foldedLayerOf)) > 1 &&
		a.shiftOf(changed, a.measure).larger() >= wideShare*a.shiftOf(kernel, a.measure).larger()
}

// takeLayers makes a change of each layer that changed. Repeated layers are one change if most of them changed.
func (a *attribution) takeLayers(items []item) {
	for _, repeated := range split(items, foldedLayerOf) {
		layers := split(repeated, layerOf)
		changed := slices.DeleteFunc(slices.Clone(layers), func(layer []item) bool {
			return a.direction(layer, a.measure, a.least/float64(len(layers))) == 0
		})
		if (len(changed) == 0 || 2*len(changed) > len(layers)) && !a.hasOneChief(repeated, changed) {
			changed = [][]item{repeated}
		}
		for _, layer := range changed {
			if a.hasChanged(layer) {
				name := commonLayer(layer)
				chief := a.nameOf(a.largestFirst(layer)[0])
				a.add(Change{Kind: KindLayer, Name: name, Layer: name, Kernel: chief}, layer)
			}
		}
	}
}

// hasOneChief reports whether one of some repeated layers has most of their change.
func (a *attribution) hasOneChief(repeated []item, layers [][]item) bool {
	whole := math.Abs(a.shiftOf(repeated, a.measure).change())
	return slices.ContainsFunc(layers, func(layer []item) bool {
		return math.Abs(a.shiftOf(layer, a.measure).change()) > wideShare*whole
	})
}

// add lists a change, with the figures of its items.
func (a *attribution) add(change Change, items []item) {
	if a.isTimed() {
		time := a.shiftOf(items, timeOf)
		change.Before = int64(time.before.median)
		change.After = int64(time.after.median)
		change.Change = change.After - change.Before
	}
	if a.direction(items, countOf, 0) != 0 {
		launches := a.shiftOf(items, countOf)
		change.launches = launches.change()
		change.Message += fmt.Sprintf(" Launches: %s, then %s.",
			countText(launches.before.median), countText(launches.after.median))
	}
	change.Message = cmp.Or(strings.TrimSpace(change.Message), "Its launches are as many as before.")
	a.changes = append(a.changes, change)
}

func (a *attribution) nameOf(kernel []item) string {
	return cmp.Or(a.kernelNames[kernel[0].kernel], kernel[0].kernel)
}

// commonLayer returns the exact or else the folded layer that all items have, or "" if there is none.
func commonLayer(items []item) string {
	for _, nameOf := range []func(item) string{layerOf, foldedLayerOf} {
		if len(split(items, nameOf)) == 1 {
			return nameOf(items[0])
		}
	}
	return ""
}

// listKernels notes the kernels of an operation that came and went.
func (c *comparer) listKernels(operation string, p pair) {
	for _, kernel := range split(itemsOf(p.before.work, p.after.work), kernelOf) {
		listed := Kernel{
			Name:      cmp.Or(c.kernelNames[kernel[0].kernel], kernel[0].kernel),
			Operation: operation,
			Launches:  p.shiftOf(kernel, countOf).larger(),
			Time:      int64(p.shiftOf(kernel, timeOf).larger()),
		}
		if isOnlyIn(p.before, p.after, kernel) {
			c.Went.Kernels = append(c.Went.Kernels, listed)
		}
		if isOnlyIn(p.after, p.before, kernel) {
			c.Came.Kernels = append(c.Came.Kernels, listed)
		}
	}
}
