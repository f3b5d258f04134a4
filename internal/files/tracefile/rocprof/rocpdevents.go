package rocprof

import (
	"cmp"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/extsort"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile/sqlite"
)

// A databaseSymbol is a row of rocpd_info_kernel_symbol.
type databaseSymbol struct {
	symbol
	shown string // the name as rocprofv3 formats it
}

func (s *tableSet) readEvents() {
	s.strings = s.db.Texts("rocpd_string"+s.suffix, "string")
	defer s.strings.Close()
	s.symbols = s.openSymbols()
	defer s.symbols.Close()

	s.eventRows = s.table("rocpd_event")
	defer s.eventRows.Close()
	s.category = s.eventRows.Find("category_id")
	// This ties work to its call. The column correlation_id has the external id, which names a range at most.
	s.correlation = s.eventRows.Need("stack_id")
	s.eventData = s.eventRows.Find("extdata")

	s.readDispatches()
	s.readCopies()
	s.readRegions()
	s.readCounters()
}

func (s *tableSet) openSymbols() *sqlite.Cache[databaseSymbol] {
	t := s.table("rocpd_info_kernel_symbol")
	name := t.Find("kernel_name")
	shown := t.Need("display_name")
	vector := t.Find("arch_vgpr_count")
	accumulating := t.Find("accum_vgpr_count")
	return sqlite.NewCache(t, func() (row databaseSymbol, textBytes int) {
		row.shown = shown.Text()
		row.name = kernelName(cmp.Or(name.Text(), row.shown))
		row.registers = vector.Uint() + accumulating.Uint()
		return row, len(row.name) + len(row.shown)
	})
}

func (s *tableSet) add(p *part, e *event) { s.db.Fail(s.run.add(p, e)) }

// eventsOf returns what reads the columns that the tables of work and of regions have in common. It reports whether
// the row has one in rocpd_event, which is then the present row of s.eventRows.
func (s *tableSet) eventsOf(t *sqlite.Table, k kind) func() (*part, event, bool) {
	process := t.Need("pid")
	thread := t.Find("tid")
	start := t.Need("start")
	end := t.Need("end")
	eventID := t.Need("event_id")
	queue := t.Find("queue_id")
	graph := t.Find("graph_exec_id")
	node := t.Find("graph_node_id")
	return func() (*part, event, bool) {
		e := event{
			kind:   k,
			thread: cmp.Or(s.threads[thread.Int()], thread.Uint()),
			start:  uint64(max(start.Int(), 0)),
			end:    uint64(max(end.Int(), 0)),
			stream: queue.Uint(),
			graph:  graph.Uint(),
			node:   node.Uint(),
		}
		hasEvent := eventID.IsNumber() && s.eventRows.MoveTo(eventID.Int())
		if hasEvent {
			e.correlation = s.correlation.Uint()
		}
		return s.part(process), e, hasEvent
	}
}

// dispatchesOf returns what reads a row's kernel.
func (s *tableSet) dispatchesOf(t *sqlite.Table, k kind) func() (*part, event) {
	read := s.eventsOf(t, k)
	agent := t.Need("agent_id")
	kernelID := t.Need("kernel_id")
	region := t.Find("region_name_id")
	lds := t.Find("group_segment_size")
	grid := [...]sqlite.Column{t.Find("grid_size_x"), t.Find("grid_size_y"), t.Find("grid_size_z")}
	block := [...]sqlite.Column{t.Find("workgroup_size_x"), t.Find("workgroup_size_y"), t.Find("workgroup_size_z")}
	return func() (*part, event) {
		p, e, _ := read()
		symbol := s.symbols.Of(kernelID)
		name := symbol.name
		// The region has the name from --kernel-rename, or else none or the kernel's own.
		if renamed := s.strings.Of(region); renamed != "" && renamed != symbol.shown {
			name = renamed
		}
		if name == "" {
			name = "kernel_" + strconv.FormatUint(kernelID.Uint(), 10)
		}
		e.name = s.run.names.id(name)
		e.agent = agent.Uint()
		e.registers = symbol.registers
		e.lds = lds.Uint()
		for axis := range grid {
			e.grid[axis] = grid[axis].Uint()
			e.block[axis] = block[axis].Uint()
		}
		return p, e
	}
}

func (s *tableSet) readDispatches() {
	t := s.table(dispatchTable)
	read := s.dispatchesOf(t, kernel)
	for t.Next() {
		p, e := read()
		s.add(p, &e)
	}
}

func (s *tableSet) readCopies() {
	t := s.table("rocpd_memory_copy")
	read := s.eventsOf(t, transfer)
	direction := t.Need("name_id")
	source := t.Need("src_agent_id")
	destination := t.Need("dst_agent_id")
	size := t.Need("size")
	for t.Next() {
		p, e, _ := read()
		e.name = s.run.names.id(s.strings.Of(direction))
		e.agent = source.Uint()
		e.peer = destination.Uint()
		e.bytes = size.Uint()
		s.add(p, &e)
	}
}

// readRegions reads the calls and the markers, which only the category of their event tells apart.
func (s *tableSet) readRegions() {
	t := s.table("rocpd_region")
	read := s.eventsOf(t, otherCall)
	function := t.Need("name_id")
	for t.Next() {
		p, e, hasEvent := read()
		if !hasEvent {
			continue
		}
		name := s.strings.Of(function)
		k, useful := apiKind(s.strings.Of(s.category), name)
		if !useful {
			continue
		}
		if k == marker {
			name = cmp.Or(s.member(s.eventData, "message"), name)
		}
		e.kind = k
		e.name = s.run.names.id(name)
		s.add(p, &e)
	}
}

// The places in the key of the sort that brings each dispatch before the values of its counters.
const (
	keyEvent = iota
	keyIsValue
	keyID // of the dispatch or of the counter
)

// sortCounterValues reports whether there are any. They refer to their dispatch only by its event, which has no index.
func (s *tableSet) sortCounterValues(sorter *extsort.Sorter) (found bool) {
	values := s.table("rocpd_pmc_event")
	eventID := values.Need("event_id")
	counter := values.Need("pmc_id")
	value := values.Need("value")
	sampleID := values.Find("sample_id")
	var row [8]byte
	for values.Next() {
		if sampleID.IsNumber() {
			continue // It is one of a stream of samples, and not the dispatch's total.
		}
		found = true
		binary.LittleEndian.PutUint64(row[:], math.Float64bits(value.Float()))
		s.db.Fail(sorter.Add(extsort.Key{eventID.Uint(), 1, counter.Uint()}, row[:]))
	}
	if !found {
		return false
	}
	dispatches := s.table(dispatchTable)
	id := dispatches.Need("id")
	eventID = dispatches.Need("event_id")
	for dispatches.Next() {
		s.db.Fail(sorter.Add(extsort.Key{eventID.Uint(), 0, id.Uint()}, nil))
	}
	return true
}

// readCounters adds one sample for each counter of a dispatch, with the sum of the counter's instances.
func (s *tableSet) readCounters() {
	var sorter extsort.Sorter
	defer sorter.Close()
	if !s.sortCounterValues(&sorter) {
		return
	}
	counters := s.openCounters()
	defer counters.Close()
	dispatches := s.table(dispatchTable)
	defer dispatches.Close()
	read := s.dispatchesOf(dispatches, profiled)

	var dispatch extsort.Key // the last one
	var p *part              // nil until that one has a value
	var e event
	rows := sorter.Rows()
	for more := rows.Next(); more && !s.db.Failed(); {
		key := rows.Key
		var sum float64
		var terms uint64
		for ; more && rows.Key == key; more = rows.Next() {
			if key[keyIsValue] == 1 {
				sum += math.Float64frombits(binary.LittleEndian.Uint64(rows.Data))
				terms++
			}
		}
		if terms == 0 {
			dispatch = key
			p = nil
			continue
		}
		// Values of any other event are of a whole device.
		if key[keyEvent] != dispatch[keyEvent] || p == nil && !dispatches.MoveTo(int64(dispatch[keyID])) {
			continue
		}
		if p == nil {
			p, e = read()
			s.add(p, &e)
		}
		e.kind = sample
		e.counter = key[keyID]
		e.terms = terms
		e.value = sum
		counters.describe(p, e.counter)
		s.add(p, &e)
	}
	s.db.Fail(rows.Err())
}

// counterRows is a cursor on the descriptions of all the counters that a GPU has.
type counterRows struct {
	*sqlite.Table
	set                                  *tableSet
	name, description, block, expression sqlite.Column
}

func (s *tableSet) openCounters() counterRows {
	t := s.table("rocpd_info_pmc")
	return counterRows{
		Table:       t,
		set:         s,
		name:        t.Need("name"),
		description: t.Find("description"),
		block:       t.Find("block"),
		expression:  t.Find("expression"),
	}
}

// describe keeps the description of a counter that a part has a sample of.
func (c counterRows) describe(p *part, id uint64) {
	if _, known := p.database.counters[id]; known {
		return
	}
	var info counterInfo
	if c.MoveTo(int64(id)) {
		info = counterInfo{c.name.Text(), c.description.Text(), c.block.Text(), c.expression.Text()}
	}
	info.name = cmp.Or(info.name, "counter_"+strconv.FormatUint(id, 10))
	p.database.counters[id] = info
	c.set.spend(info.size())
}
