package perfetto

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/opname"
)

// categories are those of device records. Here and in arguments, the names are Kineto's wherever it has one.
var categories = map[activity.Kind]string{
	activity.Kernel: "kernel",
	activity.Memcpy: "gpu_memcpy",
	activity.Memset: "gpu_memset",
	activity.Graph:  "gpu_graph",
}

// hostMemorySuffixes end the name of a copy, with Kineto's words.
var hostMemorySuffixes = map[activity.HostMemory]string{
	activity.Pinned:   " (Pinned)",
	activity.Pageable: " (Pageable)",
}

// A processHeader holds the arguments of a process's first event, which only package kineto reads.
type processHeader struct {
	Name     string            `json:"name"`
	PID      int64             `json:"pid,omitempty"`
	Resource map[string]any    `json:"otelgpu resource"`
	Devices  []activity.Device `json:"otelgpu devices,omitempty"`
}

// describe sets the header of the process. A later call replaces it.
func (p *process) describe(name string, hardware bool, resource []activity.Attribute, devices []activity.Device) {
	header := processHeader{Name: name, Resource: map[string]any{}, Devices: devices}
	for _, a := range resource {
		value := a.Value
		if number, isFloat := value.(float64); isFloat && !isFinite(number) {
			value = fmt.Sprint(number)
		}
		header.Resource[a.Key] = value
	}
	// The machine's devices have the resource of the process that polls them, and must not take its pid.
	if !hardware {
		header.PID, _ = header.Resource["process.pid"].(int64)
	}
	text, err := json.Marshal(header)
	p.trace.err = cmp.Or(p.trace.err, err)
	p.addRow(row{lane: lane{section: headerSection}, kind: headerRow, text: text})
}

// isFinite reports whether JSON can hold a number.
func isFinite(n float64) bool { return !math.IsNaN(n) && !math.IsInf(n, 0) }

func (p *process) nameThread(t activity.Thread) {
	if t.ID != 0 && t.Name != "" {
		p.addRow(row{lane: threadLane(t.ID), kind: threadNameRow, text: []byte(t.Name)})
	}
}

// beginEvent starts the text of an event, and returns it ready for the first argument.
func (p *process) beginEvent(category, name string) *object {
	p.event.reset()
	p.event.text("cat", category)
	p.event.text("name", name)
	p.event.beginArgs()
	return &p.event
}

// addRecord adds a device record, and its launch if that is known.
func (p *process) addRecord(r *timeline.Record) {
	name := r.Short
	if r.Kind == activity.Memcpy {
		name = "Memcpy " + r.Direction.String() + hostMemorySuffixes[r.HostMemory]
	}
	args := p.beginEvent(categories[r.Kind], name)
	args.number("device", uint64(r.Device))
	args.number("stream", r.Stream)
	args.numberIfSet("correlation", r.Correlation)
	args.numberIfSet("bytes", r.Bytes)
	args.numberIfSet("graph id", r.Graph)
	args.numberIfSet("graph node id", r.Node)
	if r.Kind == activity.Kernel {
		addKernelArgs(args, r)
	}

	// Perfetto refuses a flow that ends before it starts, as it may in another tool's trace.
	var flow uint64
	if r.Launched != 0 && r.Launched <= r.Start {
		flow = p.flowID(r)
		args.number("launch wait ns", uint64(r.Start-r.Launched))
	}
	addOwnerArgs(args, r.Owner)
	p.addRow(row{
		lane:  lane{section: streamSection, device: r.Device, id: r.Stream},
		kind:  sliceRow,
		start: r.Start,
		end:   r.End,
		flow:  flow,
		text:  args.close(),
	})
	if r.Launched != 0 {
		p.addLaunch(r)
	}
}

func addKernelArgs(args *object, r *timeline.Record) {
	args.dimensions("grid", r.Grid)
	args.dimensions("block", r.Block)
	args.number("registers per thread", uint64(r.Registers))
	args.number("shared memory", uint64(r.SharedMemory))
	if r.Full != r.Short && r.Full != r.Name {
		args.text("full name", r.Full)
	}
	if r.Name != r.Short {
		args.text("otelgpu symbol", r.Name)
	}
}

func addOwnerArgs(args *object, owner timeline.Owner) {
	if owner.Name != "" {
		args.text("request", owner.Name)
	}
	if owner.Span.Valid() {
		args.text("trace id", hex.EncodeToString(owner.Span.TraceID[:]))
		args.text("span id", hex.EncodeToString(owner.Span.SpanID[:]))
	}
}

func (p *process) addLaunch(r *timeline.Record) {
	args := p.beginEvent("runtime", "launch")
	args.numberIfSet("correlation", r.Correlation)
	launchLane := threadLane(r.Thread)
	if r.Thread == 0 {
		// Among the scopes of no known thread, the launch would seem to be inside one of them.
		launchLane.section = threadlessLaunchSection
	}
	p.addRow(row{
		lane:  launchLane,
		kind:  launchRow,
		start: r.Launched,
		flow:  p.flowID(r),
		text:  args.close(),
	})
}

// flowID hashes a launch to an id that is not zero. The correlation id will not do, because it repeats in a trace.
func (p *process) flowID(r *timeline.Record) uint64 {
	const multiplier = 0x9e3779b97f4a7c15 // 2^64 divided by the golden ratio, as in Fibonacci hashing
	hash := p.index
	// The final zero adds a round that mixes the thread in.
	for _, part := range [...]uint64{r.Correlation, uint64(r.Launched), uint64(r.Thread), 0} {
		high, low := bits.Mul64(hash, multiplier)
		hash = (high ^ low) + part
	}
	return max(hash, 1)
}

// addRun adds a run of light mode, and its first launch. Its category is none of Kineto's, so that no reader takes
// held time for a kernel's time.
func (p *process) addRun(r *timeline.Run) {
	first := timeline.Record{Launched: r.Launched, Thread: r.Thread}
	args := p.beginEvent("gpu_held", r.Name)
	args.number("device", uint64(r.Device))
	args.number("stream", r.Stream)
	args.number("launch count", uint64(r.Count))
	args.text("launches", r.Launches)
	args.number("launch wait ns", uint64(r.Start-r.Launched))
	addOwnerArgs(args, r.Owner)
	p.addRow(row{
		lane:  lane{section: runSection, device: r.Device, id: r.Stream},
		kind:  sliceRow,
		start: r.Start,
		end:   r.End,
		flow:  p.flowID(&first),
		text:  args.close(),
	})
	p.addLaunch(&first)
}

func (p *process) addScope(s *timeline.Scope) {
	// A replay takes each user_annotation for an operation, so an inner range that named none must not be one.
	category := "user_annotation"
	if s.Kind == activity.ScopeRange && s.Parent != 0 && !namesItsOperation(s) {
		category = "cpu_op"
	}
	args := p.beginEvent(category, s.Name)
	args.text("kind", timeline.ScopeKindName(s.Kind))
	if s.Open {
		args.text("state", "still open")
	}
	addOwnerArgs(args, s.Owner)
	p.addRow(row{
		lane:  threadLane(s.Thread),
		kind:  sliceRow,
		start: s.Start,
		end:   max(s.Start, s.End),
		text:  args.close(),
	})
}

func namesItsOperation(s *timeline.Scope) bool {
	return s.Operation != "" && strings.HasPrefix(opname.Fold(s.Name), opname.Fold(s.Operation))
}

// addCall adds a call of the host, among the scopes of its thread.
func (p *process) addCall(c *activity.Call) {
	args := p.beginEvent("host_call", c.Name)
	args.text("otelgpu call", c.Kind.String())
	args.numberIfSet("correlation", c.Correlation)
	args.numberIfSet("bytes", c.Bytes)
	if c.Error != "" {
		args.text("otelgpu error", c.Error)
	}
	p.addRow(row{
		lane:  threadLane(c.Thread),
		kind:  sliceRow,
		start: c.Start,
		end:   max(c.Start, c.End),
		text:  args.close(),
	})
}

func (p *process) addLog(l activity.Log) {
	args := p.beginEvent("log", l.Text)
	p.addRow(row{
		lane:  threadLane(l.Thread),
		kind:  instantRow,
		start: l.Time,
		text:  args.close(),
	})
}

// addSample adds a counter sample. Perfetto names the track after the event and its argument, so the argument's
// name is the unit: "GPU 0 hw.power W".
func (p *process) addSample(s *timeline.Sample) {
	if !isFinite(s.Value) {
		return
	}
	unit := s.Unit
	if unit == "" || unit == "1" {
		unit = "value"
	}
	args := p.beginEvent("counter", "GPU "+strconv.FormatUint(uint64(s.Device), 10)+" "+s.Label)
	args.float(unit, s.Value)
	p.addRow(row{
		lane:  lane{section: counterSection},
		kind:  counterRow,
		start: s.Start,
		text:  args.close(),
	})
}
