package tracefile

import (
	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/apiname"
)

// A Process numbers a traced process within one run. Zero stands for one that the
// file does not name.
type Process uint64

// partShift is where a [Process] has the number of its part.
const partShift = 32

// Part returns a number to use in place of p for some of a file's calls or device work, whose process is not known
// until the end of the file. The parts of p count from 1, and belong to p unless [Sink.Assign] says otherwise.
func (p Process) Part(n uint32) Process { return p | Process(n)<<partShift }

// Split is the reverse of [Process.Part].
func (p Process) Split() (whole Process, n uint32) {
	return p & (1<<partShift - 1), uint32(p >> partShift)
}

// A Range is a stretch of a host thread with a name: an annotation, an operator or
// a marker. Those of one thread nest by their times.
type Range struct {
	Name   string
	Thread uint32
	Start  int64
	End    int64

	// Operator tells a framework's own ranges, of which there are very many, from
	// those that a user wrote.
	Operator bool

	// Delegated says that its thread works for another, which waits meanwhile, as in
	// PyTorch's backward pass.
	Delegated bool

	// Detached says that it was started and ended by an id. It then holds neither work nor other ranges, since
	// its thread may do anything meanwhile.
	Detached bool
}

// A Function is a call of one of the program's functions, or of a module of its model. Those of one thread nest by
// their times. They give launches their stacks, and get no spans.
type Function struct {
	Frame  activity.Frame
	Module string // the name of a module, in place of the frame
	Thread uint32
	Start  int64
	End    int64
}

// A Link is one end of the tie between an operator of a forward pass and its part of the backward pass.
// The operator is the innermost range of the thread at that time.
type Link struct {
	ID       uint64
	Backward bool
	Thread   uint32
	Time     int64
}

// A Call is a call of the vendor's API that may have put work on a device, or anything else of a host thread
// that may explain a gap on a device.
type Call struct {
	Name        string
	Thread      uint32
	Correlation uint64
	Start       int64
	End         int64

	// Grid, in blocks, and Block are set where the call knows them better than its kernel.
	Grid  [3]uint32
	Block [3]uint32

	// Kind is set if the call may explain a gap. It then becomes an [activity.Call] too, with its name and these.
	Kind  activity.CallKind
	Bytes uint64
	Error string
}

// Classify sets the kind of a call of a function of the vendor's API, if the call may explain a gap.
func (c *Call) Classify(functions *apiname.Cache) {
	function := functions.Describe(c.Name)
	if function.Matters(c.Start, c.End, c.Error != "") {
		c.Kind = function.Kind
		c.Name = function.Name
	}
}

// A Sink takes a run's contents in any order, in bounded memory. Times are in
// nanoseconds, and of one clock. An error is a limit that has been passed, or a
// failed write; a reader stops at it. A sink keeps nothing that it is given a
// pointer to, and repairs names that are too long or not UTF-8.
type Sink interface {
	// Clock says that the times are Unix times. Without it they count from an
	// unknown moment, such as a boot.
	Clock()

	// Base says at which Unix time the clock of one process was zero.
	Base(p Process, unix int64) error

	// Resource adds to what is known of a process.
	Resource(Process, ...activity.Attribute) error
	Thread(Process, activity.Thread) error

	// Device describes the device that a process's records mean by an index.
	// The last description holds, and a device with none gets a plain one.
	Device(Process, activity.Device) error

	Range(Process, Range) error
	Call(Process, Call) error
	Function(Process, Function) error
	Link(Process, Link) error

	// Record takes device work. Its Correlation is that of a Call, which may be
	// missing, or may serve many records.
	Record(Process, *activity.Record) error

	// Collective takes a collective, whose Correlation is that of its kernel. It has no Scope. If its Time is zero,
	// it gets the time and the thread of that kernel's call.
	Collective(Process, *activity.Collective) error

	// Counter describes a counter. The last description holds.
	Counter(activity.Counter) error

	// Sample takes a counter's value for one kernel, which it names.
	Sample(Process, *activity.CounterSample) error

	// Assign gives a part to a process. If that is not sure, each record of the part goes to the only process that
	// has a call with its correlation, and to owner if there is none or several.
	Assign(part, owner Process, sure bool) error

	// Origin says which file a process is from, and whether that file merges several. Of the processes that have
	// an origin, those that repeat the work of another file are left out.
	Origin(p Process, path string, merged bool)

	// Discard takes back all that was said of a process and its parts.
	Discard(Process)

	// Lose counts device work that the file holds and that cannot be used.
	Lose(p Process, reason string, n uint64)

	// Warn tells the user of something that does not stop the run.
	Warn(error)
}
