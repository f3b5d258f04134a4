package diff

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// ErrNothingInCommon is the error for runs that cannot be compared.
var ErrNothingInCommon = errors.New("the inputs have nothing in common")

// A rank orders changes before their size does.
type rank uint8

const (
	rankFailure     rank = iota // a failure that came
	rankStraggler               // The other ranks' longer collectives follow from it.
	rankCause                   // it goes the way that its operation went
	rankConsequence             // the same, but it may follow from another change
	rankUnfelt                  // its operation went the other way, or stayed within noise
)

// A comparer holds what the comparisons of all operations share.
type comparer struct {
	Comparison
	failAbove   float64
	kernelNames map[string]string
}

// Compare says what changed between two runs whose observers have been closed. An operation is too slow if it is
// slower beyond noise, and by more than the share failAbove. The error wraps [ErrNothingInCommon].
func Compare(before, after *Run, failAbove float64) (*Comparison, error) {
	c := &comparer{failAbove: failAbove, kernelNames: maps.Clone(before.kernelNames)}
	c.Comparison = Comparison{Changes: []Change{}, Came: newPresence(), Went: newPresence(), Notes: []string{}}
	maps.Copy(c.kernelNames, after.kernelNames)

	earlier := sidesOf(before)
	later := sidesOf(after)
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		if isShared(name, later) {
			c.compareOperation(name, earlier[name], later[name])
		}
	}
	c.compareRest(earlier, later)
	if len(c.Operations) == 0 {
		return nil, fmt.Errorf("%w: they share no operation and too few kernels; the first has %s, and the second %s",
			ErrNothingInCommon, listOf(slices.Sorted(maps.Keys(earlier))), listOf(slices.Sorted(maps.Keys(later))))
	}
	c.Went.Operations = onlyIn(earlier, later)
	c.Came.Operations = onlyIn(later, earlier)
	c.compareFailures(before.explained.Findings(), after.explained.Findings())
	c.compareStragglers(before.ranks.Compare(), after.ranks.Compare())
	if before.isIncomplete || after.isIncomplete {
		c.note("Records were lost, so some work may count as idle time.")
	}
	c.sort()
	return &c.Comparison, nil
}

func newPresence() Presence { return Presence{Kernels: []Kernel{}, Findings: []string{}} }

// isShared reports whether an operation of one run can be compared with one of another, request by request.
func isShared(name string, other map[string][]*side) bool {
	return !isOutsideRequests(name) && name != explain.OtherOperations && other[name] != nil
}

func isOutsideRequests(name string) bool {
	return name == explain.Unscoped || name == opname.Unannotated
}

func onlyIn(these, others map[string][]*side) []string {
	names := []string{}
	for _, name := range slices.Sorted(maps.Keys(these)) {
		if others[name] == nil && !isOutsideRequests(name) {
			names = append(names, name)
		}
	}
	return names
}

func (c *comparer) note(text string) {
	if !slices.Contains(c.Notes, text) {
		c.Notes = append(c.Notes, text)
	}
}

// compareOperation takes an operation's sides at each capture level. The level of most requests gives the verdict.
// Kernels are compared at the full level if both runs have it, as they do with profile windows.
func (c *comparer) compareOperation(name string, before, after []*side) {
	usual := pair{before[0], after[0]}
	detailed := usual
	isFull := func(s *side) bool { return s.level == activity.LevelFull }
	if slices.ContainsFunc(before, isFull) && slices.ContainsFunc(after, isFull) {
		detailed = pair{before[slices.IndexFunc(before, isFull)], after[slices.IndexFunc(after, isFull)]}
	}
	if usual.before.level != usual.after.level {
		c.note("The runs were captured at different levels. The full level slows launches, which counts as a change.")
	}
	if !detailed.isTimed() {
		c.note("Light mode does not time kernels, so only their launches are compared.")
	}
	if detailed.before.hasLayers() != detailed.after.hasLayers() {
		c.note("Only one run has stacks, so layers are not compared. Stacks slow launches, which counts as a change.")
		detailed.before.forgetLayers()
		detailed.after.forgetLayers()
	}

	wall := usual.shift(&usual.before.wall, &usual.after.wall, timeOf)
	steady := usual.shift(&usual.before.steady, &usual.after.steady, timeOf)
	floor := math.Hypot(hostFloor(usual, wall, steady), deviceNoise*steady.smaller())
	operation := c.judge(name, usual, wall, steady, floor)

	changes := c.changesOnDevice(detailed)
	changes = addFindings(changes, usual, detailed.isTimed(), steady, floor)
	c.addChanges(&operation, changes)
	c.listKernels(name, detailed)
}

// judge gives the verdict on an operation.
func (c *comparer) judge(name string, p pair, wall, steady shift, floor float64) Operation {
	launches := p.shiftOf(itemsOf(p.before.work, p.after.work), countOf)
	describe := func(s *side, wall, steady, launches estimate) Usual {
		return Usual{int64(s.count()), int64(wall.median), int64(steady.median), launches.median, s.level.String()}
	}
	base := max(wall.before.median, 1)
	o := Operation{
		Name:    name,
		Verdict: VerdictSame,
		Before:  describe(p.before, wall.before, steady.before, launches.before),
		After:   describe(p.after, wall.after, steady.after, launches.after),
		Share:   wall.change() / base,
		Noise:   wall.noise(floor) / base,
		impact:  math.Abs(wall.change()) * p.after.count(),
	}
	switch {
	case o.Share > o.Noise:
		o.Verdict = VerdictSlower
		o.TooSlow = o.Share > c.failAbove
	case o.Share < -o.Noise:
		o.Verdict = VerdictFaster
	}
	return o
}

// addChanges ranks the changes of an operation, and lists both.
func (c *comparer) addChanges(o *Operation, changes []Change) {
	whole := o.After.Wall - o.Before.Wall
	var explained int64
	for _, change := range changes {
		change.Operation = o.Name
		change.impact = math.Abs(float64(change.Change)) * float64(o.After.Requests)
		if o.Verdict == VerdictSame || change.Change == 0 || (change.Change > 0) != (whole > 0) {
			change.rank = rankUnfelt
		} else {
			change.rank = max(change.rank, rankCause)
			explained += change.Change
		}
		c.Changes = append(c.Changes, change)
	}
	if o.Verdict != VerdictSame && 2*math.Abs(float64(explained)) < math.Abs(float64(whole)) {
		rest := Change{
			Kind:      KindOperation,
			Name:      o.Name,
			Operation: o.Name,
			Before:    o.Before.Wall,
			After:     o.After.Wall,
			Change:    whole - explained,
			Message:   "No single layer, kernel or finding of its own explains this part of the change.",
			rank:      rankCause,
			impact:    math.Abs(float64(whole-explained)) * float64(o.After.Requests),
		}
		if o.After.Launches == 0 {
			rest.rank = rankConsequence // Its requests are members of batches, whose own changes say more.
		}
		c.Changes = append(c.Changes, rest)
	}
	c.Operations = append(c.Operations, *o)
}

// compareFailures lists the findings that need take no time, and so are in no operation's account.
func (c *comparer) compareFailures(before, after []explain.Finding) {
	for _, kind := range []string{semconv.FindingOutOfMemory, semconv.FindingDeviceFault, semconv.FindingMemoryGrowth} {
		isKind := func(f explain.Finding) bool { return f.Kind == kind }
		had := slices.ContainsFunc(before, isKind)
		i := slices.IndexFunc(after, isKind)
		if had && i < 0 {
			c.Went.Findings = append(c.Went.Findings, kind)
		}
		if had || i < 0 {
			continue
		}
		c.Came.Findings = append(c.Came.Findings, kind)
		change := Change{Kind: KindFinding, Name: kind, Finding: kind, Operation: after[i].Operation}
		change.Message = after[i].Message
		if kind == semconv.FindingMemoryGrowth {
			change.rank = rankConsequence
		}
		c.Changes = append(c.Changes, change)
	}
}

func (c *comparer) sort() {
	slices.SortStableFunc(c.Changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(b.impact, a.impact))
	})
	weight := func(o Operation) float64 {
		if o.Verdict == VerdictSame {
			return 0
		}
		return o.impact
	}
	slices.SortStableFunc(c.Operations, func(a, b Operation) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(b.impact, a.impact))
	})
	for _, kernels := range [][]Kernel{c.Came.Kernels, c.Went.Kernels} {
		slices.SortStableFunc(kernels, func(a, b Kernel) int {
			return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(b.Launches, a.Launches))
		})
	}
}
