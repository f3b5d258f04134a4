package rocprof

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// tool is the member that has a JSON file's processes.
const tool = "rocprofiler-sdk-tool"

// domainShift is where the name of a call or a copy has its domain. The bits below have its operation.
const domainShift = 32

// A jsonProcess reads one process of a JSON file.
type jsonProcess struct {
	*tracefile.JSON
	*jsonTables
	run  *reader
	part *part

	kernels  idSet // those that the records use
	counted  idSet // the counters that the records use
	readings []reading
}

// A reading is the value of one instance of a counter.
type reading struct {
	counter uint64
	value   float64
}

func (r *reader) readJSON(from io.Reader, path string) error {
	j := tracefile.NewJSON(from)
	found := false
	for more := true; more; more = j.More() {
		for name := range j.Members() {
			if string(name) != tool {
				continue
			}
			found = true
			if j.Kind() == '{' {
				r.readProcess(j, path)
				continue
			}
			for range j.Elements() {
				r.readProcess(j, path)
			}
		}
	}
	if !found {
		j.Fail(fmt.Errorf("%q is not a member at the top level", tool))
	}
	return j.Err()
}

// recordKinds has the lists of records that are read.
var recordKinds = map[string]kind{
	"kernel_dispatch":    kernel,
	"memory_copy":        transfer,
	"counter_collection": sample,
	"marker_api":         marker,
	"hip_api":            hipCall,
	"hsa_api":            otherCall,
	"rccl_api":           otherCall,
	"rocdecode_api":      otherCall,
	"rocjpeg_api":        otherCall,
}

func (r *reader) readProcess(j *tracefile.JSON, path string) {
	p, err := r.newPart(path)
	j.Fail(err)
	if err != nil {
		return
	}
	p.json = newTables()
	f := &jsonProcess{
		JSON:       j,
		jsonTables: p.json,
		run:        r,
		part:       p,
		kernels:    idSet{},
		counted:    idSet{},
	}
	for name := range f.Members() {
		switch string(name) {
		case "metadata":
			f.metadata()
		case "agents":
			f.each(f.agent)
		case "counters":
			f.each(f.counter)
		case "strings":
			f.strings()
		case "kernel_symbols":
			f.each(f.symbol)
		case "buffer_records", "callback_records":
			for name := range f.Members() {
				if k, known := recordKinds[string(name)]; known {
					f.each(func() { f.record(k) })
				}
			}
		}
	}
	f.prune()
}

// each reads an array's elements, for as long as the budget lasts.
func (f *jsonProcess) each(read func()) {
	for range f.Elements() {
		read()
		f.Fail(f.run.budget.err())
	}
}

// readID reads a number, or the named member of the object that wraps it.
func readID(f *tracefile.JSON, member string) (id uint64) {
	if f.Kind() != '{' {
		return f.Uint()
	}
	for name := range f.Members() {
		if string(name) == member {
			id = f.Uint()
		}
	}
	return id
}

func (f *jsonProcess) handle() uint64 { return readID(f.JSON, "handle") }

// A record is an event that is being read.
type record struct {
	event
	hasTimes bool
}

func (f *jsonProcess) record(k kind) {
	r := record{event: event{kind: k}}
	f.readings = f.readings[:0]
	f.members(&r)
	if !r.hasTimes && k != sample {
		f.Fail(errors.New("the record has no start_timestamp"))
	}
	if k == kernel || k == sample {
		f.kernels.add(r.name, &f.run.budget)
	}
	if k != sample {
		f.add(&r.event)
		return
	}
	r.kind = profiled
	if r.hasTimes {
		f.add(&r.event)
	}
	f.addSamples(&r)
}

// addSamples adds one sample for each counter of a dispatch, with the sum of the counter's readings.
func (f *jsonProcess) addSamples(r *record) {
	slices.SortStableFunc(f.readings, func(a, b reading) int { return cmp.Compare(a.counter, b.counter) })
	r.kind = sample
	for i, reading := range f.readings {
		r.counter = reading.counter
		r.terms++
		r.value += reading.value
		if i == len(f.readings)-1 || f.readings[i+1].counter != r.counter {
			f.counted.add(r.counter, &f.run.budget)
			f.add(&r.event)
			r.terms = 0
			r.value = 0
		}
	}
}

func (f *jsonProcess) add(e *event) {
	if f.Err() == nil {
		f.Fail(f.run.add(f.part, e))
	}
}

// members reads a record, or one of the objects that it has its dispatch in.
func (f *jsonProcess) members(r *record) {
	named := r.kind != kernel && r.kind != sample // by its operation
	for name := range f.Members() {
		switch string(name) {
		case "dispatch_data", "dispatch_info":
			f.members(r)
		case "kind":
			if named {
				r.name |= f.Uint() << domainShift
			}
		case "operation":
			if named {
				r.name |= f.Uint() & math.MaxUint32
			}
		case "kernel_id":
			r.name = f.Uint()
		case "thread_id":
			r.thread = f.Uint()
		case "correlation_id":
			f.correlation(&r.event)
		case "start_timestamp":
			r.start = f.time()
			r.hasTimes = true
		case "end_timestamp":
			r.end = f.time()
		case "agent_id", "src_agent_id":
			r.agent = f.handle()
		case "dst_agent_id":
			r.peer = f.handle()
		case "queue_id":
			r.stream = f.handle()
		case "grid_size":
			r.grid = f.sizes()
		case "workgroup_size":
			r.block = f.sizes()
		case "group_segment_size":
			r.lds = f.Uint()
		case "bytes":
			r.bytes = f.Uint()
		case "records":
			f.each(f.reading)
		}
	}
}

// time reads nanoseconds. What no clock reaches stands for none, and is dropped as such.
func (f *jsonProcess) time() uint64 {
	if n := f.Uint(); n <= math.MaxInt64 {
		return n
	}
	return 0
}

func (f *jsonProcess) correlation(e *event) {
	for name := range f.Members() {
		switch string(name) {
		case "internal":
			e.correlation = f.Uint()
		case "external":
			e.rename = readID(f.JSON, "value")
		}
	}
}

func (f *jsonProcess) sizes() (sizes [3]uint64) {
	for name := range f.Members() {
		if len(name) == 1 && name[0] >= 'x' && name[0] <= 'z' {
			axis := name[0] - 'x'
			sizes[axis] = f.Uint()
		}
	}
	return sizes
}

func (f *jsonProcess) reading() {
	var r reading
	for name := range f.Members() {
		switch string(name) {
		case "counter_id":
			r.counter = f.handle()
		case "value":
			r.value = f.Float()
		}
	}
	f.readings = append(f.readings, r)
	if len(f.readings) > maxValues {
		f.Fail(fmt.Errorf("a dispatch's values are over the limit of %d", maxValues))
	}
}
