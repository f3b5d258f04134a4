package timeline

import (
	"iter"
	"slices"
)

// listedMatches is the number of matches that are listed on each side of an item.
const listedMatches = 25

// Matches counts the items of the whole window that match a filter, and lists those around one item.
func (s *Snapshot) Matches(q MatchQuery) (*Matches, error) {
	origin := itemID{start: -1}
	if q.Item != "" {
		parsed, err := parseItemID(q.Item)
		if err != nil {
			return nil, err
		}
		origin = parsed
	}

	result := &Matches{}
	before := nearestItems{direction: backward}
	after := nearestItems{direction: forward}
	var itself []identifiedItem
	for ref := range s.matches(newMatcher(q.Filter), q.kinds(), allTime) {
		result.Total++
		candidate := identifiedItem{ref.id(), ref}
		switch candidate.id.compare(origin) {
		case backward:
			before.offer(candidate)
		case forward:
			after.offer(candidate)
		default:
			itself = append(itself, candidate)
		}
	}
	before.trim()
	after.trim()

	if itself != nil {
		result.Position = before.offered + 1
	}
	result.Offset = before.offered - len(before.items)
	for _, match := range slices.Concat(before.items, itself, after.items) {
		result.Rows = append(result.Rows, Match{
			Item:   match.id.String(),
			Name:   match.ref.name().short,
			Start:  Time(match.id.start),
			Length: match.ref.item().length(),
		})
	}
	return result, nil
}

// matches yields the items of some kinds of lane that overlap an interval and match a filter.
func (s *Snapshot) matches(m *matcher, kinds []laneKind, during interval) iter.Seq[itemRef] {
	return func(yield func(itemRef) bool) {
		for _, kind := range kinds {
			for _, c := range chunksOf(kind, s.groups...) {
				if !c.overlaps(during) {
					continue
				}
				table := m.table(c.segment)
				for i := range c.items {
					it := &c.items[i]
					isMatch := it.overlaps(during) && (table == nil || table.matches(it))
					if isMatch && !yield(itemRef{c, i}) {
						return
					}
				}
			}
		}
	}
}

// An identifiedItem is an item with its id, which is costly to make for each comparison.
type identifiedItem struct {
	id  itemID
	ref itemRef
}

// nearestItems keeps the items that are nearest to an origin on one side of it.
type nearestItems struct {
	direction int // the side
	offered   int
	items     []identifiedItem // in the order of their ids after trim
}

func (n *nearestItems) offer(candidate identifiedItem) {
	n.offered++
	n.items = append(n.items, candidate)
	if len(n.items) == 16*listedMatches {
		n.trim()
	}
}

// trim sorts the items, and drops all but the nearest.
func (n *nearestItems) trim() {
	slices.SortFunc(n.items, func(a, b identifiedItem) int { return a.id.compare(b.id) })
	excess := max(len(n.items)-listedMatches, 0)
	if n.direction == backward {
		n.items = slices.Delete(n.items, 0, excess)
	} else {
		n.items = n.items[:len(n.items)-excess]
	}
}
