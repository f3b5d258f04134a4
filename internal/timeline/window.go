// Package timeline keeps a bounded window of recent activity in memory, and answers
// the viewer's questions about it.
package timeline

import (
	"iter"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// The default and the least of [Config.Memory].
const (
	DefaultMemory = 256 << 20
	LeastMemory   = 1 << 20
)

// Config sets up a [Window].
type Config struct {
	Memory int64 // bytes; zero for the default
	Live   bool  // the window ends at the present, and not with the last of its work
}

// A Window is safe for concurrent use.
type Window struct{ config Config }

// New returns an empty window, or says why the memory is too little.
func New(config Config) (*Window, error) { return &Window{config}, nil }

// Feed returns a sink for one bridge or one node, which passes everything on to next.
// That is all the wiring: bridge.New(w.Feed(sink), config) and bridge.NewNode(w.Feed(sink)).
// A nil window returns next. A nil next discards spans and measurements.
func (w *Window) Feed(next bridge.Sink) bridge.Sink { return next }

// A Snapshot is what a window held at one moment. It never changes.
type Snapshot struct{}

// Snapshot returns what the window holds now.
func (w *Window) Snapshot() *Snapshot { return &Snapshot{} }

// Processes yields each process, and the machine's devices, with all of theirs that
// overlaps the time from from to to. Both are zero for everything.
func (s *Snapshot) Processes(from, to Time) iter.Seq[*Process] { return func(func(*Process) bool) {} }

// A Process is one part of an export. All its times are Unix times. Its sequences
// are in no order, and reuse what they yield.
type Process struct {
	ID       uint64
	Name     string
	Hardware bool // the machine's devices, with nothing but samples
	Resource []activity.Attribute
	Devices  []activity.Device
	Threads  []activity.Thread

	Records iter.Seq[*Record]
	Scopes  iter.Seq[*Scope]
	Logs    iter.Seq[activity.Log]
	Samples iter.Seq[*Sample]
}

// A Record is a device record with what it was joined to. Its Name is the symbol.
type Record struct {
	activity.Record
	Short, Full string

	Launched int64 // zero if the launch is unknown
	Thread   uint32
	Scope    uint64 // the innermost around the launch, or zero
	Owner    Owner
}

// An Owner is the request that an item belongs to. The zero value stands for none.
type Owner struct {
	ID   uint64
	Name string
	Span activity.SpanContext // may be invalid
}

// A Scope is a scope, sample, range or batch.
type Scope struct {
	ID, Parent      uint64
	Kind            activity.ScopeKind
	Name, Operation string // the name is never empty
	Start, End      int64
	Open            bool // End is then the present
	Thread          uint32
	Depth           int // scopes of one thread and depth do not overlap
	Owner           Owner
}

// A Sample is a value of a track, or with a Kernel or Correlation an exact counter.
type Sample struct {
	activity.CounterSample        // without its dimensions, and with the value as it came
	Label                  string // the name with its dimensions
	Unit                   string
}
