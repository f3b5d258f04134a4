package diff

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// A side is one run's part in the comparison of an operation.
type side struct {
	level                  activity.Level
	requests, wall, steady groups
	work, findings         map[item]*groups
}

func newSide() *side { return &side{work: map[item]*groups{}, findings: map[item]*groups{}} }

// sidesOf returns the sides of a run's operations by their labels. An operation has one for each capture level, and
// the one with most requests comes first.
func sidesOf(r *Run) map[string][]*side {
	all := map[string][]*side{}
	for _, key := range sortedKeys(r.operations) {
		rows := r.operations[key].rows
		s := newSide()
		s.level = key.level
		s.requests.add(rows[idRequests])
		s.wall.add(rows[idWall])
		s.steady.add(rows[idSteady])
		for id, row := range rows {
			switch {
			case id < idOthers:
			case r.itemOf(id).finding != "":
				addRow(s.findings, r.itemOf(id), row)
			default:
				addRow(s.work, r.itemOf(id), row)
			}
		}
		levels := append(all[key.label()], s)
		slices.SortStableFunc(levels, func(a, b *side) int { return cmp.Compare(b.count(), a.count()) })
		all[key.label()] = levels
	}
	return all
}

func addRow(table map[item]*groups, it item, row *groups) {
	if table[it] == nil {
		table[it] = &groups{}
	}
	table[it].add(row)
}

// count returns the number of requests.
func (s *side) count() float64 { return s.requests.total().count }

func (s *side) hasLayers() bool {
	for it := range s.work {
		if it.layer != "" {
			return true
		}
	}
	return false
}

func (s *side) forgetLayers() {
	byKernel := map[item]*groups{}
	for it, row := range s.work {
		addRow(byKernel, item{kernel: it.kernel}, row)
	}
	s.work = byKernel
}

func timeOf(a amount) float64  { return a.time }
func countOf(a amount) float64 { return a.count }

// means returns the time or the launches of a request in each group that has one.
func (s *side) means(sums *groups, of func(amount) float64) []float64 {
	var means []float64
	for i, requests := range s.requests {
		if requests.count > 0 {
			means = append(means, of(sums[i])/requests.count)
		}
	}
	return means
}

// A pair is both sides of an operation.
type pair struct{ before, after *side }

func (p pair) shift(before, after *groups, of func(amount) float64) shift {
	return shift{estimateOf(p.before.means(before, of)), estimateOf(p.after.means(after, of))}
}

// shiftOf compares the sum of some items.
func (p pair) shiftOf(items []item, of func(amount) float64) shift {
	var before, after groups
	for _, it := range items {
		before.add(cmp.Or(p.before.work[it], p.before.findings[it]))
		after.add(cmp.Or(p.after.work[it], p.after.findings[it]))
	}
	return p.shift(&before, &after, of)
}

// isTimed reports whether both sides have the times of their kernels.
func (p pair) isTimed() bool {
	return p.before.level == activity.LevelFull && p.after.level == activity.LevelFull
}

// itemsOf returns the items that either of two tables has, in a fixed order.
func itemsOf(before, after map[item]*groups) []item {
	items := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.SortFunc(items, func(a, b item) int {
		return cmp.Or(cmp.Compare(a.finding, b.finding), cmp.Compare(a.cause, b.cause),
			cmp.Compare(a.layer, b.layer), cmp.Compare(a.kernel, b.kernel))
	})
	return slices.Compact(items)
}

// split sorts items into lists by a name, and returns the lists in the order of their names.
func split(items []item, nameOf func(item) string) [][]item {
	byName := map[string][]item{}
	for _, it := range items {
		byName[nameOf(it)] = append(byName[nameOf(it)], it)
	}
	var lists [][]item
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		lists = append(lists, byName[name])
	}
	return lists
}

// isTransfer reports whether an item is a copy or a set, by the names that the bridge gives those.
func isTransfer(it item) bool {
	return strings.HasPrefix(it.kernel, "memcpy") || strings.HasPrefix(it.kernel, "memset")
}

func kernelOf(it item) string      { return it.kernel }
func layerOf(it item) string       { return it.layer }
func foldedLayerOf(it item) string { return it.foldedLayer }
