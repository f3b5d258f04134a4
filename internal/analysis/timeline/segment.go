package timeline

import (
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/calltree"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/kernelname"
)

// The chunks of a row double in size, so that a sparse row costs little.
const (
	// firstChunkSize is the number of items in a row's first chunk of each segment.
	firstChunkSize = 4

	// maxChunkSize is the number of items at which the doubling stops.
	maxChunkSize = 512

	// budgetPerChunkItem stops the doubling sooner in a small window: a segment's budget must have this many bytes
	// for each item of one chunk.
	budgetPerChunkItem = 512
)

// maxSymbol is the length in bytes of the longest symbol that is kept. The full name stands in for a longer one.
const maxSymbol = 4096

// A segment holds what arrived in one stretch of time. It only grows, and only while it is the window's head.
type segment struct {
	serial   uint64
	interval // covers all its items

	// arrivals covers its device records and the ends of its other items, which may have begun long before.
	arrivals interval

	records int64
	runs    int64
	bytes   int64

	chunks   []chunk
	names    []name          // Index zero is the empty name.
	requests []*request      // Index zero is nil, for items that belong to no request.
	sites    []calltree.Site // They have no kernel, which is an item's name.

	// Only feeds use these indexes into the lists. Only that of the requests outlasts the sealing of the segment.
	requestIndex map[requestKey]uint32
	textIndex    map[string]uint32
	kernelIndex  map[*kernelname.Name]uint32
	siteIndex    map[calltree.Site]uint32
	siteParts    map[any]bool // the ranges, stacks and frames that it has been charged for
}

// A name has the three forms of a kernel's name. The full form of a run's name lists its launches.
// Any other text has only the short form.
type name struct{ short, full, symbol string }

// An item has only what drawing and searching need, so that they read little memory.
type item struct {
	interval        // in Unix time
	name     uint32 // an index into the segment's names
	request  uint32 // an index into the segment's requests
}

// A chunk holds items of one row in the order of their arrival.
type chunk struct {
	row         *row
	interval           // covers all its items
	firstLaunch int64  // the earliest launch or start of its device records
	firstNumber uint64 // the number of items that the row had before this chunk
	open        bool   // whether its items are scopes that have not ended
	items       []item

	// extras is a slice with the rest of each item. Its type depends on the [laneKind].
	extras any
}

func newSegment(serial uint64) *segment {
	return &segment{
		serial:   serial,
		interval: emptyInterval,
		arrivals: emptyInterval,
		names:    []name{{}},
		requests: []*request{nil},
	}
}

// chargeHead counts memory that is freed when the head is evicted.
func (w *Window) chargeHead(bytes int64) {
	w.head.bytes += bytes
	w.bytes += bytes
}

func (w *Window) startSegment(serial uint64) {
	w.head = newSegment(serial)
	w.head.requestIndex = map[requestKey]uint32{}
	w.head.textIndex = map[string]uint32{}
	w.head.kernelIndex = map[*kernelname.Name]uint32{}
	w.head.siteIndex = map[calltree.Site]uint32{}
	w.head.siteParts = map[any]bool{}
	w.chargeHead(segmentBytes)
}

// sealHead completes the head and starts the next one.
func (w *Window) sealHead() {
	s := w.head
	w.chargeHead(-nameIndexBytes * int64(len(s.textIndex)+len(s.kernelIndex)))
	s.textIndex = nil
	s.kernelIndex = nil
	s.siteIndex = nil
	s.siteParts = nil
	w.sealed = append(w.sealed, s)
	w.startSegment(s.serial + 1)
}

func (w *Window) addName(n name) uint32 {
	w.chargeHead(nameBytes + nameIndexBytes + textBytes(n.short) + textBytes(n.full) + textBytes(n.symbol))
	w.head.names = append(w.head.names, n)
	return uint32(len(w.head.names) - 1)
}

// internText returns the index of a text among the head's names, and adds the text if it is new.
func (w *Window) internText(text string) uint32 {
	index, known := w.head.textIndex[text]
	if !known && text != "" {
		text = strings.Clone(text)
		index = w.addName(name{short: text})
		w.head.textIndex[text] = index
	}
	return index
}

// internScratch is internText for the scratch buffer. It does not allocate for a known text.
func (w *Window) internScratch() uint32 {
	if index, known := w.head.textIndex[string(w.scratch)]; known {
		return index
	}
	return w.internText(string(w.scratch))
}

// internRecordName is internText for the names of a device record.
func (w *Window) internRecordName(r *bridge.Record) uint32 {
	if index, known := w.head.kernelIndex[r.Names]; known {
		return index
	}
	n := name{short: strings.Clone(r.Names.Short), full: strings.Clone(r.Names.Full)}
	n.symbol = n.full
	if r.Kind == activity.Kernel && len(r.Name) <= maxSymbol {
		n.symbol = strings.Clone(r.Name)
	}
	index := w.addName(n)
	w.head.kernelIndex[r.Names] = index
	return index
}

// appendItem adds an item and its extra to a row in the head, and returns the chunk that took them.
func appendItem[Extra any](w *Window, r *row, it item, extra *Extra) *chunk {
	head := w.head
	if r.lastSegment != head.serial {
		startChunk[Extra](w, r, firstChunkSize)
	}
	c := &head.chunks[r.lastChunk]
	if len(c.items) == cap(c.items) {
		startChunk[Extra](w, r, min(2*len(c.items), maxChunkSize, int(w.segmentBudget()/budgetPerChunkItem)))
		c = &head.chunks[r.lastChunk]
	}
	c.extras.([]Extra)[len(c.items)] = *extra
	c.items = append(c.items, it)
	c.extend(it.interval)
	r.count++
	head.extend(it.interval)
	head.arrivals.extend(instant(it.end))
	return c
}

// startChunk gives a row a new chunk in the head, with room for size items.
func startChunk[Extra any](w *Window, r *row, size int) {
	head := w.head
	// Grow reveals the capacity that the allocator chose, which is what must be charged.
	items := slices.Grow([]item(nil), size)
	extras := slices.Grow([]Extra(nil), size)
	w.chargeHead(chunkBytes + sliceBytes(items) + sliceBytes(extras))

	r.lastSegment = head.serial
	r.lastChunk = len(head.chunks)
	r.lane.lastSegment = head.serial
	r.lane.group.lastSegment = head.serial
	head.chunks = append(head.chunks, chunk{
		row:         r,
		interval:    emptyInterval,
		firstLaunch: emptyInterval.start,
		firstNumber: r.count,
		items:       items[:0:size],
		extras:      extras[:size],
	})
}
