package account

import (
	"math"
	"math/bits"
	"sync"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
)

// maxLaunches is the most launches that a piece can count.
const maxLaunches = math.MaxUint32

// traits say what sort of work a piece is. A plain kernel has none.
type traits uint8

const (
	isRun           traits = 1 << iota // It is a run of light mode, and its time is held time.
	isUntimed                          // It is a run whose time is unknown.
	isGraph                            // It is a graph, or a node of one.
	isCommunication                    // It exchanges data with other devices.
	isTransfer                         // It is a copy or a set.
	isPageable                         // It is a large copy from or to pageable memory.
)

// A piece is a record or a run. It holds no pointer, so the garbage collector need not read the lists.
type piece struct {
	launched, start, end int64
	launches             uint32
	device               uint8 // the slot of a [work.Device]
	traits               traits
}

func (p *piece) ran() interval.Interval { return interval.New(p.start, p.end) }

// leastPieces is the capacity of the shortest list. It is a power of two.
const leastPieces = 16

// sparePieces recycles lists of pieces, which would otherwise be most of the bridge's garbage.
// At index i it holds lists with room for 1<<i pieces.
type sparePieces [bits.UintSize]sync.Pool

// grow returns the pieces of a full list in one of twice the capacity.
func (s *sparePieces) grow(full []piece) []piece {
	if cap(full) < leastPieces {
		return append(make([]piece, 0, leastPieces), full...)
	}
	size := bits.Len(uint(cap(full)))
	longer, _ := s[size].Get().(*[]piece)
	if longer == nil {
		longer = new(make([]piece, 0, 1<<size))
	}
	list := append(*longer, full...)
	if cap(full) > leastPieces {
		*longer = full[:0]
		s[size-1].Put(longer)
	}
	return list
}

// recycle takes a list that nothing refers to.
func (s *sparePieces) recycle(list []piece) {
	if cap(list) > leastPieces {
		s[bits.Len(uint(cap(list)))-1].Put(new(list[:0]))
	}
}
