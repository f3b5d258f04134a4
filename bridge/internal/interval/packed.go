package interval

import (
	"encoding/binary"
	"iter"
	"slices"
)

// packedFields is the number of varints in one element of a packed list: the start, the length and the number.
const packedFields = 3

// A Packed list holds intervals, each with a number, in about a quarter of their size. It stores the differences
// from one element to the next as varints. The zero value is an empty list.
type Packed struct {
	data       []byte
	lastStart  int64
	lastNumber int64
}

// Add appends an interval with its number.
func (p *Packed) Add(i Interval, number int64) {
	data := Grow(p.data, packedFields*binary.MaxVarintLen64)
	data = binary.AppendVarint(data, i.Start-p.lastStart)
	data = binary.AppendVarint(data, i.Length())
	p.data = binary.AppendVarint(data, number-p.lastNumber)
	p.lastStart = i.Start
	p.lastNumber = number
}

// Take returns a copy of the list that has no spare capacity. It empties p, which keeps its memory.
func (p *Packed) Take() Packed {
	taken := *p
	taken.data = slices.Clone(p.data)
	*p = Packed{data: p.data[:0]}
	return taken
}

// Emptied returns an empty list that reuses the memory of p, which must not be used again.
func (p *Packed) Emptied() Packed { return Packed{data: p.data[:0]} }

// Size returns the bytes that the list takes.
func (p *Packed) Size() int { return cap(p.data) }

// All yields the intervals with their numbers, in the order in which they were added.
func (p *Packed) All() iter.Seq2[Interval, int64] {
	return func(yield func(Interval, int64) bool) {
		var start, number int64
		data := p.data
		for at := 0; at < len(data); {
			var startStep, length, numberStep int64
			startStep, at = varintAt(data, at)
			length, at = varintAt(data, at)
			numberStep, at = varintAt(data, at)
			start += startStep
			number += numberStep
			if !yield(Interval{start, start + length}, number) {
				return
			}
		}
	}
}

// varintAt reads a varint that is known to be valid, and returns the offset after it. Each record passes through
// it six times, and the checks of [binary.Varint] would take a twentieth of the bridge's instructions.
func varintAt(data []byte, at int) (value int64, next int) {
	var zigzag uint64
	for shift := 0; ; shift += 7 {
		b := data[at]
		at++
		zigzag |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			return int64(zigzag>>1) ^ -int64(zigzag&1), at
		}
	}
}

// Grow doubles the capacity of a list that has no room for n more elements.
// Append would grow a long list by a quarter, and so copy it far more often.
func Grow[T any](list []T, n int) []T {
	if len(list)+n <= cap(list) {
		return list
	}
	return append(make([]T, 0, 2*max(len(list), n)), list...)
}
