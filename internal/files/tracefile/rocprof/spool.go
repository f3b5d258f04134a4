package rocprof

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
)

// A kind is a sort of event.
type kind uint64

const (
	kernel   kind = iota
	profiled      // a kernel that is known from its counters
	transfer
	sample
	hipCall
	otherCall // of HSA, RCCL and the like
	marker
	kindCount
)

var kindNames = [kindCount]string{"kernels", "kernels", "copies", "counters", "HIP calls", "API calls", "markers"}

// An event is a record of any kind, from any format, with the ids that its file has.
type event struct {
	kind        kind
	part        uint64
	thread      uint64
	correlation uint64
	start       uint64
	end         uint64

	name   uint64 // an entry of the run's names, or in JSON a kernel's id or an operation
	rename uint64 // in JSON, the id of the text that replaces a kernel's name

	agent     uint64
	peer      uint64 // the agent to which a copy goes
	stream    uint64 // an HSA queue, as in live capture
	graph     uint64
	node      uint64
	grid      [3]uint64 // in work-items
	block     [3]uint64
	registers uint64
	lds       uint64 // bytes of shared memory
	bytes     uint64

	counter  uint64  // an entry of the run's names, or in JSON and rocpd a counter's id
	instance uint64  // its number plus one, if a column names it
	terms    uint64  // how many instances JSON lists for it, which it gives no coordinates
	value    float64 // their sum

	// These are not spooled, but looked up.
	text string
	info counterInfo
}

// fields returns the whole numbers that are spooled.
func (e *event) fields() [25]*uint64 {
	return [...]*uint64{
		(*uint64)(&e.kind), &e.part, &e.thread, &e.correlation, &e.start, &e.end, &e.name, &e.rename,
		&e.agent, &e.peer, &e.stream, &e.graph, &e.node, &e.grid[0], &e.grid[1], &e.grid[2],
		&e.block[0], &e.block[1], &e.block[2], &e.registers, &e.lds, &e.bytes, &e.counter, &e.instance, &e.terms,
	}
}

// A spool keeps events in their order, in bounded memory.
type spool struct {
	extsort.Spool
	count int
	row   []byte
}

func (s *spool) write(e *event) error {
	s.row = s.row[:0]
	for _, field := range e.fields() {
		s.row = binary.AppendUvarint(s.row, *field)
	}
	s.row = binary.AppendUvarint(s.row, math.Float64bits(e.value))
	s.count++
	return s.Append(s.row)
}

// read visits each event, which holds until the visit ends.
func (s *spool) read(visit func(*event) error) error {
	const bufferSize = 64 << 10
	from := bufio.NewReaderSize(io.NewSectionReader(s, 0, s.Len()), bufferSize)
	var e event
	var err error
	next := func() (n uint64) {
		if err == nil {
			n, err = binary.ReadUvarint(from)
		}
		return n
	}
	for range s.count {
		for _, field := range e.fields() {
			*field = next()
		}
		e.value = math.Float64frombits(next())
		if err != nil {
			return fmt.Errorf("reading the run's temporary file: %w", err)
		}
		if err := visit(&e); err != nil {
			return err
		}
	}
	return nil
}
