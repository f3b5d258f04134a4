package summary

import (
	"cmp"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
)

const (
	// rollupIndexBits is the size of the hash that finds a rollup.
	rollupIndexBits = 10

	// maxRollups bounds the names that an open summary keeps apart. It leaves the index half empty.
	maxRollups = 1 << rollupIndexBits / 2
)

// A RollupKey says which records a rollup sums.
type RollupKey struct {
	Kind activity.Kind
	Name *work.Name // nil for the kind's remaining names
}

// A Rollup sums records that get no spans of their own.
type Rollup struct {
	RollupKey
	interval.Interval
	Direction  activity.Direction
	HostMemory activity.HostMemory // zero unless all the records have the same
	Count      int64
	Duration   int64
	Bytes      int64
}

// RollupOf returns the rollup of one record.
func RollupOf(item *work.Item) Rollup {
	return Rollup{
		RollupKey:  RollupKey{item.Kind, item.Names},
		Interval:   item.Interval(),
		Direction:  item.Direction,
		HostMemory: item.HostMemory,
		Count:      1,
		Duration:   item.Duration(),
		Bytes:      int64(item.Bytes),
	}
}

// Label returns the name of the work that the rollup sums.
func (r *Rollup) Label() string {
	if r.Name == nil {
		return "other " + r.Kind.String() + "s"
	}
	return r.Name.Short
}

func (r *Rollup) add(other *Rollup) {
	r.Interval = r.Spanning(other.Interval)
	r.Count += other.Count
	r.Duration += other.Duration
	r.Bytes += other.Bytes
	if r.HostMemory != other.HostMemory {
		r.HostMemory = 0
	}
}

// children holds every record of a summary once: the longest as they are, and the rest in rollups.
type children struct {
	longest []work.Item
	isHeap  bool // Once longest is full, it is a heap with the shortest first.
	rollups []Rollup
	index   *rollupIndex // nil until there is a rollup
}

// A rollupIndex is a hash table with linear probing, which never fills. Each slot is zero, or one more than an
// index among the rollups. A Go map here takes a third of the bridge's time.
type rollupIndex [1 << rollupIndexBits]uint16

func (c *children) len() int { return len(c.longest) + len(c.rollups) }

// add takes in a record, and keeps at most limit as they are. It returns by how many the children have grown.
func (c *children) add(item *work.Item, limit int) int {
	if len(c.longest) < limit {
		c.longest = appendItem(c.longest, item)
		return 1
	}
	before := c.len()
	if !c.isHeap {
		sortShortestFirst(c.longest)
		c.isHeap = true
	}
	if item.Duration() > c.longest[0].Duration() {
		c.rollUp(&c.longest[0])
		c.replaceShortest(item)
	} else {
		c.rollUp(item)
	}
	return c.len() - before
}

// sortShortestFirst sorts records by their duration, and the latest first among equals. Records are large, so it
// sorts their keys, and then moves each record once.
func sortShortestFirst(items []work.Item) {
	type key struct {
		duration, start int64
		from            int
	}
	keys := make([]key, 0, shortList)
	for i := range items {
		keys = append(keys, key{items[i].Duration(), items[i].Start, i})
	}
	slices.SortFunc(keys, func(a, b key) int {
		if a.duration != b.duration {
			return cmp.Compare(a.duration, b.duration)
		}
		return cmp.Compare(b.start, a.start)
	})
	// Each round follows one cycle of the permutation.
	for i := range keys {
		if keys[i].from == i {
			continue
		}
		first := items[i]
		to := i
		for keys[to].from != i {
			from := keys[to].from
			items[to] = items[from]
			keys[to].from = to
			to = from
		}
		items[to] = first
		keys[to].from = to
	}
}

// replaceShortest puts a record in the place of the top of the heap, and sifts it down.
func (c *children) replaceShortest(item *work.Item) {
	heap := c.longest
	i := 0
	for child := 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1].Duration() < heap[child].Duration() {
			child++
		}
		if heap[child].Duration() >= item.Duration() {
			break
		}
		heap[i] = heap[child]
		i = child
	}
	heap[i] = *item
}

func (c *children) rollUp(item *work.Item) {
	single := RollupOf(item)
	c.addRollup(&single)
}

// addRollup adds r to the rollup with its key. It takes the name from r if there is no room for one more.
func (c *children) addRollup(r *Rollup) {
	if c.index == nil {
		c.index = new(rollupIndex)
	}
	slot := c.slot(r.RollupKey)
	if *slot == 0 && len(c.rollups) >= maxRollups {
		r.Name = nil
		slot = c.slot(r.RollupKey)
	}
	if *slot == 0 {
		c.rollups = append(interval.Grow(c.rollups, 1), *r)
		*slot = uint16(len(c.rollups))
	} else {
		c.rollups[*slot-1].add(r)
	}
}

// slot returns the slot of the index that refers to a key's rollup, or else the empty slot where that belongs.
func (c *children) slot(key RollupKey) *uint16 {
	var i uint32
	if key.Name != nil {
		i = key.Name.Hash >> (32 - rollupIndexBits)
	}
	for ; ; i++ {
		slot := &c.index[i%uint32(len(c.index))]
		if *slot == 0 || c.rollups[*slot-1].RollupKey == key {
			return slot
		}
	}
}

// fit cuts the children down to room spans, which must be at least the number of kinds among them.
// Rollups get up to half of the room. No record may be added afterwards.
func (c *children) fit(room, kindCount int) ([]work.Item, []Rollup) {
	if c.len() > room {
		sortShortestFirst(c.longest)
		roomForRollups := max(room/2, kindCount)
		cut := 0
		for len(c.longest)-cut+min(len(c.rollups), roomForRollups) > room {
			c.rollUp(&c.longest[cut])
			cut++
		}
		// Unlike slicing, Delete keeps the capacity, by which [Recycle] files the list.
		c.longest = slices.Delete(c.longest, 0, cut)
	}
	interval.SortRuns(c.longest, func(item *work.Item) int64 { return item.Start }, nil)
	rollups := c.mergeSmallest(room - len(c.longest))
	slices.SortFunc(rollups, func(a, b Rollup) int { return smallerFirst(&b, &a) })
	return c.longest, rollups
}

// mergeSmallest merges the smallest rollups into one for each kind until limit remain, and returns those.
func (c *children) mergeSmallest(limit int) []Rollup {
	left := len(c.rollups)
	if left <= limit {
		return c.rollups
	}
	var perKind [limits.Kinds]int
	var others [limits.Kinds]*Rollup
	bySize := make([]*Rollup, left)
	for i := range c.rollups {
		r := &c.rollups[i]
		bySize[i] = r
		perKind[r.Kind]++
		if r.Name == nil {
			others[r.Kind] = r
		}
	}
	slices.SortFunc(bySize, smallerFirst)
	for _, r := range bySize {
		if left <= limit {
			break
		}
		if r.Name == nil || perKind[r.Kind] == 1 {
			continue
		}
		if others[r.Kind] == nil {
			r.Name = nil
			others[r.Kind] = r
		} else {
			others[r.Kind].add(r)
			r.Count = 0
			left--
		}
	}
	return slices.Clone(slices.DeleteFunc(c.rollups, func(r Rollup) bool { return r.Count == 0 }))
}

func smallerFirst(a, b *Rollup) int {
	switch {
	case a.Duration != b.Duration:
		return cmp.Compare(a.Duration, b.Duration)
	case a.Duration == 0 && a.Count != b.Count: // The launches of runs have no duration.
		return cmp.Compare(a.Count, b.Count)
	case a.Start != b.Start:
		return cmp.Compare(a.Start, b.Start)
	default:
		return cmp.Compare(a.Label(), b.Label())
	}
}
