// Package ring reads the bounded queue that the C capture code writes. Start at [Ring.Read].
//
// The ring is one mapping, in the host's byte order: a page of header, then the
// data. The header holds, by offset:
//
//	  0  the data's capacity
//	  8  the vendor library's version, and above it the vendor
//	 16  whether a reader has come
//	 64  the writer's position; positions only grow
//	 72  the multiple of the capacity that the writer last skipped to, when the ring was empty
//	128  the reader's position
//	136  the same when the reader last wiped pages, in case it died before it set 128
//	192  the count of lost records of each kind
//
// An entry is four uint16 (size, type, first slot, second slot) and size bytes, padded to 8, and
// never wraps. A record begins with its kind as a uint32, and its two slots hold what its pointers
// pointed to. A definition fills its first slot. After a fresh mark,
// no record needs an earlier entry.
package ring

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"
)

// The offsets in the header, which the package's comment explains.
const (
	capacityOffset = 0
	versionOffset  = 8
	joinedOffset   = 16
	writtenOffset  = 64
	rewoundOffset  = 72
	readOffset     = 128
	wipedOffset    = 136
	lostOffset     = 192
)

// The offsets in an entry.
const (
	entrySize       = 0
	entryType       = 2
	entryFirstSlot  = 4
	entrySecondSlot = 6
	entryHeader     = 8 // where the data begins
)

const (
	// alignment is the multiple to which entries are padded, and the size of a word of the header.
	alignment = 8

	// maxData and slotCount are OTELGPU_MAX_DATA and OTELGPU_SLOTS of the writer.
	maxData   = 16384
	slotCount = 8192

	// maxSlotBytes bounds what all slots hold together. A name is seldom over 1 KiB.
	maxSlotBytes = 32 << 20

	// Pages past keptBytes go back to the system once they are read. That is about two reads' worth
	// at 400,000 records a second.
	keptBytes = 8 << 20
)

const (
	// HeaderSize is what a ring takes beyond its capacity.
	HeaderSize = 4096

	// Kinds is the number of record kinds whose losses are counted apart.
	Kinds = 128

	// KindOther counts the losses of kinds past those, and of buffers that could not be read.
	KindOther = 0

	// MinSize is the least capacity: several of the largest entry.
	MinSize = 64 << 10

	// MaxSize is the largest capacity of a ring of records.
	MaxSize = 1 << 30
)

// The types of entry.
const (
	entryPad = iota
	entryRecord
	entryDefine
	entryFresh
)

// ErrCorrupt means that the ring's contents make no sense.
var ErrCorrupt = errors.New("the record ring is corrupt")

// A Ring has one reader and one writer at a time.
type Ring struct {
	memory []byte
	data   []byte
	shared bool // The memory is another process's too.
	slots  [slotCount]string

	slotBytes   int
	definitions uint64
	skipping    bool // Records are passed over until the next fresh mark.
	skipped     [Kinds]uint64
	ended       atomic.Bool
}

// End tells the ring's decoder that nothing more will come, so that it holds nothing back.
func (r *Ring) End() { r.ended.Store(true) }

// Ended reports whether End was called.
func (r *Ring) Ended() bool { return r.ended.Load() }

// CheckSize checks a capacity that a user asks for.
func CheckSize(size int) error {
	if size < MinSize || size > MaxSize {
		return fmt.Errorf("the ring size is %d bytes: it must be from %d to %d", size, MinSize, MaxSize)
	}
	return nil
}

// New maps a ring that holds size bytes, outside Go's heap.
func New(size int) (*Ring, error) {
	size = max(size, MinSize) &^ (alignment - 1)
	memory, err := allocate(HeaderSize + size)
	if err != nil {
		return nil, err
	}
	r := &Ring{memory: memory, data: memory[HeaderSize:]}
	r.word(capacityOffset).Store(uint64(size))
	return r, nil
}

// Join reads a ring that another process made, in memory that the caller owns and
// that is aligned to a page. It also reports whether another reader had it before.
func Join(memory []byte) (r *Ring, resumed bool) {
	r = &Ring{memory: memory, data: memory[HeaderSize:], shared: true}
	return r, r.word(joinedOffset).Swap(1) != 0
}

// SkipToFresh makes Read pass over records until the next fresh mark, since an
// earlier reader took their definitions with it.
func (r *Ring) SkipToFresh() { r.skipping = true }

// TakeSkipped returns how many records of a kind were passed over since the last call.
func (r *Ring) TakeSkipped(kind int) uint64 {
	n := r.skipped[kind]
	r.skipped[kind] = 0
	return n
}

// Version returns the version of the library whose records these are.
func (r *Ring) Version() uint32 { return uint32(r.word(versionOffset).Load()) }

// Vendor returns the number of that library's vendor. It is valid once the version is not zero.
func (r *Ring) Vendor() uint32 { return uint32(r.word(versionOffset).Load() >> 32) }

// Memory returns the mapping, for the writer.
func (r *Ring) Memory() []byte { return r.memory }

// Close unmaps a ring that New made. The writer must have let go of it.
func (r *Ring) Close() error { return release(r.memory) }

func (r *Ring) word(offset int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&r.memory[offset]))
}

// Read passes up to limit records to yield, with their two attachments. The
// bytes are valid until yield returns. After ErrCorrupt the ring is empty.
func (r *Ring) Read(limit int, yield func(record []byte, first, second string)) error {
	read := r.word(readOffset).Load()
	written := r.word(writtenOffset).Load()
	if read == written {
		return nil
	}
	// The ring is not empty, so the writer does not rewind until this returns.
	read = max(read, r.word(rewoundOffset).Load(), r.word(wipedOffset).Load())
	start := read
	capacity := uint64(len(r.data))
	for read != written && limit > 0 {
		entry := r.data[read%capacity:]
		if written-start > capacity || len(entry) < entryHeader {
			return r.skipTo(written)
		}
		size := fieldOf(entry, entrySize)
		first := fieldOf(entry, entryFirstSlot)
		second := fieldOf(entry, entrySecondSlot)
		length := entryHeader + (size+alignment-1)&^(alignment-1)
		if size > maxData || length > len(entry) || uint64(length) > written-read || max(first, second) >= slotCount {
			return r.skipTo(written)
		}
		data := entry[entryHeader : entryHeader+size]
		switch fieldOf(entry, entryType) {
		case entryPad:
		case entryRecord:
			if r.skipping {
				r.countSkipped(data)
			} else {
				yield(data, r.slots[first], r.slots[second])
				limit--
			}
		case entryFresh:
			r.skipping = false
		case entryDefine:
			r.define(first, data)
		default:
			return r.skipTo(written)
		}
		read += uint64(length)
		// Taking what has come meanwhile leaves the ring empty, which lets the writer rewind.
		if read == written {
			written = max(written, r.word(writtenOffset).Load())
		}
	}
	r.giveBack(start, read)
	r.word(readOffset).Store(read)
	return nil
}

func fieldOf(entry []byte, offset int) int { return int(binary.NativeEndian.Uint16(entry[offset:])) }

func (r *Ring) countSkipped(record []byte) {
	const kindSize = 4
	if len(record) < kindSize {
		return
	}
	kind := binary.NativeEndian.Uint32(record)
	if kind >= Kinds {
		kind = KindOther
	}
	r.skipped[kind]++
}

// define fills a slot, or empties it if the slots would hold too much.
func (r *Ring) define(slot int, data []byte) {
	r.definitions++
	r.slotBytes -= len(r.slots[slot])
	if r.slotBytes+len(data) > maxSlotBytes {
		data = nil
	}
	r.slotBytes += len(data)
	r.slots[slot] = string(data)
}

// Definitions counts the names and other attachments that have been read. The writer sends each just before the
// first record that has it. So a record has no new name unless this has grown since the record before.
func (r *Ring) Definitions() uint64 { return r.definitions }

// giveBack frees the pages that a backlog took between two positions. The writer must not have been told
// yet that they are read.
func (r *Ring) giveBack(from, to uint64) {
	capacity := uint64(len(r.data))
	at := from % capacity
	left := to - from
	for left > 0 {
		end := min(at+left, capacity)
		left -= end - at
		if end > keptBytes {
			r.word(wipedOffset).Store(to)
			wipe(r.data[max(at, keptBytes):end], r.shared)
		}
		at = 0
	}
}

// skipTo empties a corrupt ring.
func (r *Ring) skipTo(written uint64) error {
	r.word(wipedOffset).Store(0) // If this word is the corrupt one, nothing else would reset it.
	r.word(readOffset).Store(written)
	return ErrCorrupt
}

// TakeLost returns how many records of a kind found no room since the last call.
func (r *Ring) TakeLost(kind int) uint64 { return r.word(lostOffset + alignment*kind).Swap(0) }
