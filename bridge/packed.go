package bridge

import (
	"encoding/binary"
	"iter"
)

// A packed list holds intervals, each with a number, in about a quarter of their size:
// it stores the differences from one to the next.
type packed struct {
	data          []byte
	start, number int64 // of the last
}

func (p *packed) add(work interval, number int64) {
	data := roomy(p.data, 3*binary.MaxVarintLen64)
	data = binary.AppendVarint(data, work.start-p.start)
	data = binary.AppendVarint(data, work.end-work.start)
	p.data, p.start, p.number = binary.AppendVarint(data, number-p.number), work.start, number
}

func (p *packed) all() iter.Seq2[interval, int64] {
	return func(yield func(interval, int64) bool) {
		var start, number int64
		for data := p.data; len(data) > 0; {
			var fields [3]int64
			for i := range fields {
				value, size := binary.Uvarint(data) // unlike Varint, it is inlined
				fields[i], data = int64(value>>1)^-int64(value&1), data[size:]
			}
			if start, number = start+fields[0], number+fields[2]; !yield(interval{start, start + fields[1]}, number) {
				return
			}
		}
	}
}

// roomy doubles a list that has no room for n more. Append would grow a long one by a quarter, and so copy it far more often.
func roomy[T any](list []T, n int) []T {
	if len(list)+n <= cap(list) {
		return list
	}
	return append(make([]T, 0, 2*max(len(list), n)), list...)
}
