package kineto

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// The phases of Chrome's format that are read.
const (
	phaseMissing   = 0
	phaseComplete  = 'X' // with a start and a length
	phaseBegin     = 'B'
	phaseEnd       = 'E'
	phaseMetadata  = 'M'
	phaseInstant   = 'i'
	phaseFlowStart = 's'
	phaseFlowEnd   = 'f'
)

// A track is a thread of a process, or a stream of a device.
type track struct{ pid, tid uint64 }

// thread is 32 bits, which is all that CUPTI's calls have of a pthread id.
func (t track) thread() uint32 { return uint32(t.tid) }

// An event is one element of "traceEvents".
type event struct {
	phase    byte
	category category
	name     []byte
	track
	pidLabel string    // what a pid such as "[TP01] 201" has besides its number
	plainPID uint64    // that number, or else pid
	producer *producer // what the event shows of the tool that wrote it

	isPython bool   // Its category is that of Python's functions.
	isLink   bool   // Its category is that of the flows from a forward pass to the backward.
	id       uint64 // of a flow

	start     int64
	length    int64
	hasStart  bool
	hasLength bool
	args

	// Members come in any order, so a bad value is an error only once the event
	// has turned out to matter.
	fault error
}

// The arguments that are numbers, as indexes of [args.number].
const (
	correlation = iota
	device
	stream
	registers
	sharedMemory
	size
	graph
	node
	rankNumber // TraceLens adds this and the next to the events that it merges
	rawPID
	elementsIn // This and the next are of a collective.
	elementsOut
	groupSize
	sequence
	numberCount
)

// args are the arguments of an event that are read.
type args struct {
	number [numberCount]uint64
	has    [numberCount]bool
	grid   [3]uint32
	block  [3]uint32
	label  string // of a process or a thread
	values []value
	ownArgs
	collectiveArgs
}

// A value is that of a counter.
type value struct {
	name  string
	value float64
}

// maxValues bounds the counters of one event.
const maxValues = 1 << 10

// merge adds the arguments of an end to those of its begin.
func (a *args) merge(later *args) {
	for i, has := range later.has {
		if has {
			a.number[i] = later.number[i]
			a.has[i] = true
		}
	}
	a.grid = cmp.Or(later.grid, a.grid)
	a.block = cmp.Or(later.block, a.block)
	a.values = append(a.values, later.values...)
}

// end returns the event's end, or a time that the sink refuses if that is out of range.
func (e *event) end() int64 {
	if e.start < 0 || e.length > math.MaxInt64-e.start {
		return -1
	}
	return e.start + e.length
}

// clone returns a copy that does not share the buffers of e.
func (e *event) clone() event {
	own := *e
	own.name = bytes.Clone(e.name[:min(len(e.name), maxText)])
	own.values = nil
	if e.category == counterRange {
		own.values = slices.Clone(e.values)
	}
	return own
}

// note keeps the first fault in the value of a member.
func (e *event) note(member string, err error) {
	if err != nil && e.fault == nil {
		e.fault = fmt.Errorf("%s: %w", member, err)
	}
}

// parse reads the next event into e, whose buffers it reuses.
func (t *trace) parse(e *event) {
	*e = event{name: e.name[:0], args: args{values: e.values[:0]}}
	categorized := false
	for name := range t.Members() {
		switch string(name) {
		case "ph":
			e.setPhase(bytes.TrimSpace(t.Bytes()))
		case "cat":
			text := bytes.TrimSpace(t.Bytes())
			e.isPython = string(text) == "python_function"
			e.isLink = string(text) == "fwdbwd" || string(text) == "forward_backward"
			var shown *producer
			e.category, shown = categoryOf(text)
			e.producer = cmp.Or(e.producer, shown)
			categorized = true
		case "name":
			e.name = append(e.name[:0], bytes.TrimSpace(t.Bytes())...)
		case "pid":
			t.readPID(e)
		case "tid":
			e.tid = identifier(t.Bytes())
		case "id":
			e.id = identifier(t.Bytes())
		case "ts":
			e.start, e.hasStart = t.time(e, "ts")
		case "dur":
			e.length, e.hasLength = t.time(e, "dur")
		case "args":
			// The arguments of operators and of Python's functions are most of a file, and of no use.
			skip := categorized && !e.mayNeedArguments()
			if !skip && t.Kind() == '{' {
				t.arguments(e)
			}
		}
	}
}

// setPhase takes only an x in either case, because b and e mean something else in lower case.
func (e *event) setPhase(text []byte) {
	switch {
	case string(text) == "x":
		e.phase = phaseComplete
	case len(text) > 0:
		e.phase = text[0]
	}
}

func (e *event) mayNeedArguments() bool {
	return e.category >= call || e.phase == phaseMissing || e.phase == phaseMetadata || e.phase == phaseEnd
}

// microsecondScale is the power of ten that turns a trace's microseconds into nanoseconds.
const microsecondScale = 3

func (t *trace) time(e *event, member string) (nanoseconds int64, given bool) {
	text := t.Bytes()
	if text == nil {
		return 0, false
	}
	nanoseconds, err := tracefile.ParseDecimal(text, microsecondScale)
	e.note(member, err)
	return nanoseconds, true
}

// identifier returns the number of a pid or a tid. Old releases write it as a
// string, such as "stream 7", and other tracks have only a name.
func identifier(text []byte) uint64 {
	digits := text
	if len(text) > 0 && text[0] > '9' {
		digits = bytes.TrimPrefix(bytes.TrimPrefix(text, []byte("stream ")), []byte("GPU "))
	}
	if len(digits) > 0 && digits[0] <= '9' {
		if n, err := tracefile.ParseUint(digits); err == nil {
			return n
		}
		if n, err := tracefile.ParseDecimal(digits, 0); err == nil {
			return uint64(n)
		}
	}
	return hashOf(text)
}

var numberNames = [numberCount]string{
	correlation:  "correlation",
	device:       "device",
	stream:       "stream",
	registers:    "registers per thread",
	sharedMemory: "shared memory",
	size:         "bytes",
	graph:        "graph id",
	node:         "graph node id",
	rankNumber:   "rank",
	rawPID:       "pid_raw",
	elementsIn:   "In msg nelems",
	elementsOut:  "Out msg nelems",
	groupSize:    "Group size",
	sequence:     "Seq",
}

var numberIndexes = func() map[string]int {
	indexes := map[string]int{}
	for i, name := range numberNames {
		indexes[name] = i
	}
	return indexes
}()

func (t *trace) arguments(e *event) {
	for name := range t.Members() {
		i, isNumber := numberIndexes[string(name)]
		switch {
		case isNumber:
			t.number(e, i)
		case string(name) == "inDevice": // of a copy between two
			t.number(e, device)
		case string(name) == "grid":
			e.grid = t.extent()
		case string(name) == "block":
			e.block = t.extent()
		case string(name) == "name":
			if t.Kind() == '"' {
				e.label = clip.Text(t.Text(), maxLabel)
			}
		case string(name) == "grid_x":
			e.producer = onnxRuntime
		case bytes.HasPrefix(name, []byte("otelgpu ")):
			t.ownArgument(t.intern(name), &e.ownArgs)
		case bytes.Contains(name, []byte("__")):
			t.value(e, t.intern(name[:min(len(name), maxText)]))
		default:
			t.collectiveArgument(name, &e.collectiveArgs)
		}
	}
}

// number reads the argument of an index. It leaves out what is no number: ROCm's calls have pointers and words here.
func (t *trace) number(e *event, i int) {
	kind := t.Kind()
	if kind != '0' && kind != '"' {
		return
	}
	n, err := tracefile.ParseUint(t.Bytes())
	e.number[i] = n
	e.has[i] = err == nil
	if i == correlation {
		e.note(numberNames[i], err)
	}
}

// extent reads the sizes of a grid or a block. Those that are left out are 1.
func (t *trace) extent() (extent [3]uint32) {
	if t.Kind() != '[' {
		return extent
	}
	extent = [3]uint32{1, 1, 1}
	for i := range t.Elements() {
		if i < len(extent) && t.Kind() == '0' {
			n, _ := tracefile.ParseUint(t.Bytes())
			extent[i] = uint32(min(n, math.MaxUint32))
		}
	}
	return extent
}

// value reads an argument that is a counter.
func (t *trace) value(e *event, name string) {
	kind := t.Kind()
	if kind != '0' && kind != '"' {
		return
	}
	n, err := strconv.ParseFloat(t.Text(), 64)
	if err != nil {
		n = math.NaN() // which the bridge counts as dropped
	}
	if len(e.values) == maxValues {
		e.note("args", fmt.Errorf("more counters than the limit of %d", maxValues))
	} else {
		e.values = append(e.values, value{name, n})
	}
}
