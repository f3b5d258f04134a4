// Package kernelname turns kernel symbols into names that fit on a screen and
// still tell kernels apart. Start with [Table.Name].
package kernelname

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

const (
	// maxShort is the length in bytes of a short name, without its hash.
	maxShort = 100

	// maxFull is the length in bytes of a full name.
	maxFull = 2048

	// maxDemangledBits stops demangling at 1<<14 bytes, since a short symbol can expand to a huge name.
	maxDemangledBits = 14

	// tableSize is the size of a generation of the names that a table remembers.
	tableSize = 8192
)

// A Name is how a kernel is shown.
type Name struct {
	Short string
	Full  string // demangled

	// Communication marks a kernel that exchanges data with other devices, or waits for them.
	Communication bool

	// Collective is the operation that the name of a communication kernel tells, such as all_reduce. It may be empty.
	Collective string
}

// A Table names symbols and remembers the recent ones. It is not safe for
// concurrent use.
type Table struct {
	bySymbol aging.Map[string, *Name]
	byShort  aging.Map[string, string] // to the full name that had it first
}

// NewTable returns an empty table.
func NewTable() *Table {
	t := &Table{}
	t.bySymbol.Limit = tableSize
	t.byShort.Limit = tableSize
	return t
}

// Name returns the name of symbol. A short name that lost what might set it
// apart, or that another symbol already has, ends in a hash of the full one.
// A symbol that is no C++ function, such as a name that a user gave, stays as it is.
func (t *Table) Name(symbol string) *Name {
	if name, ok := t.bySymbol.Get(symbol); ok {
		return name
	}
	full := demangle.Filter(withoutUnit(symbol), demangle.MaxLength(maxDemangledBits))
	function, isFunction := functionOf(full, full != symbol)
	short := strings.TrimSpace(full)
	lossy := false
	if isFunction {
		short, lossy = shorten(function)
	}
	lossy = lossy || len(short) > maxShort
	short = clip.Text(cmp.Or(short, "kernel"), maxShort)
	first, taken := t.byShort.Get(short)
	if lossy || taken && first != full {
		short += hashSuffix(full)
	} else {
		t.byShort.Put(short, full)
	}
	name := &Name{Short: short, Full: clip.Text(full, maxFull), Communication: isFunction && communicates(function)}
	if name.Communication {
		name.Collective = operationOf(function)
	}
	t.bySymbol.Put(symbol, name)
	return name
}

// hashSuffix returns what sets a short name apart: 24 bits of a hash of the full name.
func hashSuffix(full string) string {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(full))
	return fmt.Sprintf(" #%06x", hash.Sum32()>>8)
}

// withoutUnit drops the prefix, with its own length in it, that nvcc gives a static
// kernel under separate compilation.
func withoutUnit(symbol string) string {
	rest, static := strings.CutPrefix(symbol, "__nv_static_")
	digits, rest, _ := strings.Cut(rest, "_")
	length, err := strconv.Atoi(digits)
	if static && err == nil && length >= 0 && length < len(rest)-1 && rest[length] == '_' {
		return rest[length+1:]
	}
	return symbol
}
