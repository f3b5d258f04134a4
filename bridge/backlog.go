package bridge

import (
	"math"
	"slices"
)

// parcelSize bounds what is unpacked at once. A sweep needs several times the memory of that.
const parcelSize = 1 << 12

// A charge is a stretch of work, and who pays for it.
type charge struct {
	interval
	tab *tab
}

// A parcel is some charges that came together. Their numbers are places among tabs.
type parcel struct {
	packed
	tabs          []*tab
	count         int
	first, middle int64 // the earliest start, and a typical one
}

// A backlog holds the charges that wait. They stay packed until their turn comes.
type backlog struct {
	parcels []parcel
	count   int // of the charges in those
	ready   []charge

	packing []byte // this and the next are scratch
	sorting []charge
}

func (b *backlog) len() int { return b.count + len(b.ready) }

func (b *backlog) add(charges []charge) {
	for some := range slices.Chunk(charges, parcelSize) {
		p := parcel{packed: packed{data: b.packing[:0]}, count: len(some), first: math.MaxInt64, middle: some[len(some)/2].start}
		for i, c := range some {
			if i == 0 || c.tab != some[i-1].tab {
				p.tabs = append(p.tabs, c.tab)
			}
			p.add(c.interval, int64(len(p.tabs)-1))
			p.first = min(p.first, c.start)
		}
		b.packing, p.data = p.data, slices.Clone(p.data)
		b.parcels, b.count = append(b.parcels, p), b.count+p.count
	}
}

func (b *backlog) sort() { sortRuns(b.parcels, func(p *parcel) int64 { return p.first }, nil) }

// middle returns a time before which about half of the charges start.
func (b *backlog) middle() int64 {
	b.sort()
	before := len(b.ready)
	for _, p := range b.parcels {
		if before += p.count; before > b.len()/2 {
			return p.middle
		}
	}
	return math.MaxInt64
}

// unpack adds to ready, in order, all charges that start before the time which it returns.
// That is until, or earlier if they are many. The parcels must be sorted.
func (b *backlog) unpack(until int64) int64 {
	had := len(b.ready)
	for ; len(b.parcels) > 0 && b.parcels[0].first < until; b.parcels = b.parcels[1:] {
		p := &b.parcels[0]
		// Many that are ready already make for longer steps, so that each is moved only a few times.
		if len(b.ready)-had >= max(parcelSize, had) {
			until = p.first
			break
		}
		for work, i := range p.all() {
			b.ready = append(b.ready, charge{work, p.tabs[i]})
		}
		b.count -= p.count
		*p = parcel{}
	}
	if len(b.ready) > had {
		b.sorting = sortRuns(b.ready, func(c *charge) int64 { return c.start }, b.sorting)
	}
	return until
}

// keep makes rest, which is the end of ready, all of it.
func (b *backlog) keep(rest []charge) {
	if len(rest) < len(b.ready) {
		b.ready = slices.Delete(b.ready, 0, len(b.ready)-len(rest))
	}
}
