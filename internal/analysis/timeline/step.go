package timeline

import (
	"cmp"
	"errors"
	"math"
	"slices"
)

// These are the values of [Step.Direction]. They are also the results of comparing the item found with the origin.
const (
	backward = -1
	nearest  = 0
	forward  = 1
)

// wrongWay is the distance of what lies behind a step's origin.
const wrongWay = -1

// Step returns the item that a step leads to, or nil if there is none.
func (s *Snapshot) Step(step Step) (*Details, error) {
	if step.Direction < backward || step.Direction > forward {
		return nil, errors.New("the direction of a step is -1, 0 or 1")
	}
	search := stepSearch{
		Step:    step,
		origin:  itemID{start: min(max(int64(step.At), 0), maxTime)},
		matcher: newMatcher(step.Filter),
	}
	if step.Item != "" {
		origin, err := parseItemID(step.Item)
		if err != nil {
			return nil, err
		}
		search.origin = origin
	}

	best, found := search.run(s.groups)
	if !found && search.matcher.active() && step.Direction != nearest {
		// A step with a filter wraps around to the other end of the window.
		search.origin = itemID{start: -1}
		if step.Direction == backward {
			search.origin.start = maxTime + 1
		}
		best, found = search.run(s.groups)
	}
	if !found {
		return nil, nil
	}
	return s.describeItem(best), nil
}

// A stepSearch looks for the matching item that is nearest to an origin, in the direction of a step.
type stepSearch struct {
	Step
	origin  itemID
	matcher *matcher
}

// distance returns the time from the origin to an interval, or wrongWay. A chunk is never further than its items.
func (s *stepSearch) distance(to interval) int64 {
	origin := s.origin.start
	if s.Direction == forward && to.end < origin || s.Direction == backward && to.start > origin {
		return wrongWay
	}
	return max(to.start-origin, origin-to.end, 0)
}

// itemDistance is distance for an item. A step forward or backward goes by the items' starts alone.
func (s *stepSearch) itemDistance(it *item) int64 {
	if s.Direction == nearest {
		return s.distance(it.interval)
	}
	return s.distance(instant(it.start))
}

// candidates returns the chunks that may have the item, the nearest first.
func (s *stepSearch) candidates(groups []*groupView) []chunkRef {
	var chunks []chunkRef
	for _, kind := range s.kinds() {
		for l, c := range chunksOf(kind, groups...) {
			inLane := s.Lane == 0 || l.id == s.Lane
			inRow := s.Depth == nil || kind.isStream() || c.row.depth == *s.Depth
			if inLane && inRow && s.distance(c.interval) != wrongWay {
				chunks = append(chunks, c)
			}
		}
	}
	slices.SortFunc(chunks, func(a, b chunkRef) int {
		return cmp.Compare(s.distance(a.interval), s.distance(b.interval))
	})
	return chunks
}

func (s *stepSearch) run(groups []*groupView) (best itemRef, found bool) {
	// Of items at one distance, a step takes the first that it meets. A click takes the last to have started, which
	// is the innermost, as a step backward would.
	tieOrder := cmp.Or(s.Direction, backward)
	bestDistance := int64(math.MaxInt64)
	for _, c := range s.candidates(groups) {
		if s.distance(c.interval) > bestDistance {
			break
		}
		table := s.matcher.table(c.segment)
		for i := range c.items {
			if table != nil && !table.matches(&c.items[i]) {
				continue
			}
			distance := s.itemDistance(&c.items[i])
			if distance == wrongWay || distance > bestDistance {
				continue
			}
			ref := itemRef{c, i}
			if s.Direction != nearest && ref.id().compare(s.origin) != s.Direction {
				continue
			}
			if distance < bestDistance || best.id().compare(ref.id()) == tieOrder {
				best = ref
				bestDistance = distance
			}
		}
	}
	return best, best.chunk != nil
}
