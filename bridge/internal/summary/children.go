package summary

import (
	"cmp"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

const (
	// groupIndexBits is the size of the hash that finds a group.
	groupIndexBits = 10

	// maxGroups bounds the names that an open summary keeps apart. It leaves the index half empty.
	maxGroups = 1 << groupIndexBits / 2

	// When room is short, single records get 1/singleDivisor of it, and rollups the rest.
	singleDivisor = 5
)

// children holds every record of a summary once. It keeps the records as they are until there are too many, and from
// then on in groups by name. The launches of light mode are always in groups.
type children struct {
	whole      []work.Item
	overflowed bool

	groups     []group
	index      *groupIndex // nil until there is a group
	groupSpans int         // the spans that the groups would take if there were room
}

// A group holds the records of one name: the longest as it is, and the rest in a rollup. Either may be missing.
type group struct {
	rest    Rollup
	longest work.Item // Its Names is nil if there is none.
}

func (g *group) hasLongest() bool { return g.longest.Names != nil }

// sum returns the rollup of all the group's records.
func (g *group) sum() Rollup {
	sum := g.rest
	if g.hasLongest() {
		longest := RollupOf(&g.longest)
		sum.add(&longest)
	}
	return sum
}

// A groupIndex is a hash table with linear probing, which never fills. Each slot is zero, or one more than an
// index among the groups. A Go map here takes a third of the bridge's time.
type groupIndex [1 << groupIndexBits]uint16

// len returns the spans that the children would take if there were room.
func (c *children) len() int { return len(c.whole) + c.groupSpans }

// add takes in a record, and keeps at most limit as they are. It returns by how many the children have grown,
// which is negative when the records move into groups.
func (c *children) add(item *work.Item, limit int) int {
	if !c.overflowed && len(c.whole) < limit {
		c.whole = appendItem(c.whole, item)
		return 1
	}
	before := c.len()
	if !c.overflowed {
		c.overflow()
	}
	c.addToGroup(item)
	return c.len() - before
}

// overflow moves the records into their groups.
func (c *children) overflow() {
	for i := range c.whole {
		c.addToGroup(&c.whole[i])
	}
	Recycle(c.whole)
	c.whole = nil
	c.overflowed = true
}

func (c *children) addToGroup(item *work.Item) {
	g := c.groupOf(RollupKey{item.Kind, item.Names})
	switch {
	case !g.hasLongest():
		g.longest = *item
		c.groupSpans++
	case item.Duration() > g.longest.Duration():
		shorter := RollupOf(&g.longest)
		c.addToRest(g, &shorter)
		g.longest = *item
	case g.rest.Count == 0:
		single := RollupOf(item)
		c.addToRest(g, &single)
	default:
		g.rest.addRecord(item)
	}
}

// addRollup adds r to the group with its key.
func (c *children) addRollup(r *Rollup) { c.addToRest(c.groupOf(r.RollupKey), r) }

func (c *children) addToRest(g *group, r *Rollup) {
	if g.rest.Count == 0 {
		c.groupSpans++
	}
	g.rest.add(r)
}

// groupOf returns the group of a key, or that of the kind's remaining names if there is no room for one more.
func (c *children) groupOf(key RollupKey) *group {
	if c.index == nil {
		c.index = new(groupIndex)
	}
	slot := c.slot(key)
	if *slot == 0 && len(c.groups) >= maxGroups {
		key.Name = nil
		slot = c.slot(key)
	}
	if *slot == 0 {
		c.groups = append(interval.Grow(c.groups, 1), group{rest: Rollup{RollupKey: key}})
		*slot = uint16(len(c.groups))
	}
	return &c.groups[*slot-1]
}

// slot returns the slot of the index that refers to a key's group, or else the empty slot where that belongs.
func (c *children) slot(key RollupKey) *uint16 {
	var i uint32
	if key.Name != nil {
		i = key.Name.Hash >> (32 - groupIndexBits)
	}
	for ; ; i++ {
		slot := &c.index[i%uint32(len(c.index))]
		if *slot == 0 || c.groups[*slot-1].rest.RollupKey == key {
			return slot
		}
	}
}

// fit cuts the children down to room spans, which must be at least the number of kinds among them. It returns the
// single records by start, and the rollups by size. No record may be added afterwards.
func (c *children) fit(room, kindCount int) ([]work.Item, []Rollup) {
	if c.len() > room {
		c.overflow()
	}
	singles := c.whole
	if c.overflowed {
		singles = c.takeSingles(room, min(room/singleDivisor, room-kindCount))
	}
	interval.SortRuns(singles, func(item *work.Item) int64 { return item.Start }, nil)
	rollups := mergeSmallest(c.sums(), room-len(singles))
	slices.SortFunc(rollups, largerFirst)
	return singles, rollups
}

// takeSingles takes the longest record out of some groups, beginning with the longest of all. Past the number that is
// assured, it takes a record only if no rollup loses its name for it.
func (c *children) takeSingles(room, assured int) []work.Item {
	byLongest := make([]*group, 0, len(c.groups))
	for i := range c.groups {
		if c.groups[i].hasLongest() {
			byLongest = append(byLongest, &c.groups[i])
		}
	}
	slices.SortStableFunc(byLongest, func(a, b *group) int {
		return cmp.Compare(b.longest.Duration(), a.longest.Duration())
	})
	singles := make([]work.Item, 0, min(room, len(byLongest)))
	spans := len(c.groups)
	for _, g := range byLongest {
		more := int(min(g.rest.Count, 1))
		if len(singles) >= assured && spans+more > room {
			continue
		}
		spans += more
		singles = append(singles, g.longest)
		g.longest.Names = nil
	}
	return singles
}

// sums returns a rollup for each group that has any records.
func (c *children) sums() []Rollup {
	sums := make([]Rollup, 0, len(c.groups))
	for i := range c.groups {
		sum := c.groups[i].sum()
		if sum.Count > 0 {
			sums = append(sums, sum)
		}
	}
	return sums
}
