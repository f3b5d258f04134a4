package bridge

import (
	"cmp"
	"maps"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/kernelname"
)

// maxRollups bounds the names that an open summary keeps apart.
const maxRollups = 512

type rollupKey struct {
	kind activity.Kind
	name *kernelname.Name // nil for the kind's remaining names
}

type rollup struct {
	rollupKey
	interval
	direction              activity.Direction
	count, duration, bytes int64
}

// children holds every record of a summary once: the longest as they are, the
// rest in rollups.
type children struct {
	longest []entry // a heap with the shortest first, once it is full
	heaped  bool
	rollups map[rollupKey]*rollup
}

func (c *children) len() int { return len(c.longest) + len(c.rollups) }

// add takes in e, keeping at most limit activities. It returns how many more
// children there now are.
func (c *children) add(e *entry, limit int) int {
	before := c.len()
	if len(c.longest) < limit {
		c.longest = append(c.longest, *e)
		return 1
	}
	if !c.heaped {
		slices.SortFunc(c.longest, shorterFirst)
		c.heaped = true
	}
	if e.duration() > c.longest[0].duration() {
		c.rollUp(&c.longest[0])
		c.replaceShortest(e)
	} else {
		c.rollUp(e)
	}
	return c.len() - before
}

func shorterFirst(a, b entry) int {
	return cmp.Or(cmp.Compare(a.duration(), b.duration()), cmp.Compare(b.Start, a.Start))
}

func (c *children) replaceShortest(e *entry) {
	heap, i := c.longest, 0
	for child := 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1].duration() < heap[child].duration() {
			child++
		}
		if heap[child].duration() >= e.duration() {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i] = *e
}

func (e *entry) asRollup() rollup {
	return rollup{rollupKey{e.Kind, e.name}, interval{e.Start, e.End}, e.Direction, 1, e.duration(), int64(e.Bytes)}
}

func (c *children) rollUp(e *entry) {
	part := e.asRollup()
	c.merge(&part)
}

func (c *children) merge(part *rollup) {
	key := part.rollupKey
	into := c.rollups[key]
	if into == nil && len(c.rollups) >= maxRollups {
		key.name = nil
		into = c.rollups[key]
	}
	if into == nil {
		if c.rollups == nil {
			c.rollups = map[rollupKey]*rollup{}
		}
		into = &rollup{rollupKey: key, interval: part.interval, direction: part.direction}
		c.rollups[key] = into
	}
	into.start, into.end = min(into.start, part.start), max(into.end, part.end)
	into.count += part.count
	into.duration += part.duration
	into.bytes += part.bytes
}

// fit cuts the children down to room spans, which must be at least the number
// of kinds among them. Rollups get up to half of the room.
func (c *children) fit(room, kindCount int) ([]entry, []*rollup) {
	if c.len() > room {
		slices.SortFunc(c.longest, shorterFirst)
		for reserve := max(room/2, kindCount); len(c.longest)+min(len(c.rollups), reserve) > room; {
			c.rollUp(&c.longest[0])
			c.longest = c.longest[1:]
		}
		c.mergeSmallest(room - len(c.longest))
	}
	slices.SortFunc(c.longest, func(a, b entry) int { return cmp.Compare(a.Start, b.Start) })
	rollups := c.smallestFirst()
	slices.Reverse(rollups)
	return c.longest, rollups
}

// mergeSmallest moves names into their kind's last rollup until limit remain.
func (c *children) mergeSmallest(limit int) {
	var perKind [kinds]int
	for key := range c.rollups {
		perKind[key.kind]++
	}
	for _, r := range c.smallestFirst() {
		if len(c.rollups) <= limit {
			return
		}
		if r.name != nil && perKind[r.kind] > 1 {
			delete(c.rollups, r.rollupKey)
			r.name = nil
			c.merge(r)
		}
	}
}

func (c *children) smallestFirst() []*rollup {
	return slices.SortedFunc(maps.Values(c.rollups), func(a, b *rollup) int {
		if order := cmp.Or(cmp.Compare(a.duration, b.duration), cmp.Compare(a.start, b.start)); order != 0 {
			return order
		}
		return cmp.Compare(a.label(), b.label())
	})
}

func (r *rollup) label() string {
	if r.name == nil {
		return "other " + r.kind.String() + "s"
	}
	return r.name.Short
}
