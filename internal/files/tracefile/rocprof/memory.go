package rocprof

import (
	"fmt"
	"strings"
)

// entrySize is about what an entry of a map takes, apart from its strings.
const entrySize = 48

// A memoryBudget bounds the memory of all that is not spooled.
type memoryBudget struct{ used, limit int }

// spend counts an entry with so many bytes of its own.
func (b *memoryBudget) spend(bytes int) { b.used += entrySize + bytes }

func (b *memoryBudget) err() error {
	if b.used <= b.limit {
		return nil
	}
	return fmt.Errorf("the run's distinct names, marker texts and ids are over the limit of %d MiB; "+
		"replay fewer files at once, or trace a shorter time", b.limit>>20)
}

// names numbers the distinct strings of a run's CSV files and databases. The empty one is zero.
type names struct {
	budget *memoryBudget
	ids    map[string]uint64
	list   []string
}

func (n *names) id(name string) uint64 {
	id, known := n.ids[name]
	if !known {
		id = uint64(len(n.list))
		name = strings.Clone(name) // A cell would keep its whole row alive.
		n.ids[name] = id
		n.list = append(n.list, name)
		n.budget.spend(len(name))
	}
	return id
}

// idsPerWord is how many ids one entry of an idSet holds.
const idsPerWord = 64

// An idSet is a sparse bitmap. It takes about a bit for each id, if the ids count up as the profiler's do.
type idSet map[uint64]uint64

func (s idSet) has(id uint64) bool { return s[id/idsPerWord]>>(id%idsPerWord)&1 != 0 }

// add reports whether id is new.
func (s idSet) add(id uint64, b *memoryBudget) bool {
	word := s[id/idsPerWord]
	bit := uint64(1) << (id % idsPerWord)
	if word == 0 {
		b.spend(0)
	}
	if word&bit == 0 {
		s[id/idsPerWord] = word | bit
	}
	return word&bit == 0
}

// intersects reports whether two sets have an id in common.
func (s idSet) intersects(other idSet) bool {
	for at, word := range s {
		if other[at]&word != 0 {
			return true
		}
	}
	return false
}

// join adds the ids of another set.
func (s idSet) join(other idSet) {
	for at, word := range other {
		s[at] |= word
	}
}
