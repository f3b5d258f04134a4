package bridge

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/cost"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/summary"
	"github.com/otelgpu/opentelemetry-gpu/internal/config/defaults"
)

// Detail says which spans a summary gets.
type Detail uint8

const (
	// DetailTop keeps every activity if they fit the budget. Otherwise it keeps the longest of a few different
	// kernels, and rolls up the rest by name.
	DetailTop Detail = iota
	// DetailSummary keeps the summary alone.
	DetailSummary
	// DetailAll keeps every record, whatever the budgets of summaries and traces.
	DetailAll
)

var detailNames = []string{"top", "summary", "all"}

// String returns "summary", "top" or "all".
func (d Detail) String() string {
	if int(d) >= len(detailNames) {
		return fmt.Sprintf("Detail(%d)", d)
	}
	return detailNames[d]
}

// UnmarshalText parses "summary", "top" or "all".
func (d *Detail) UnmarshalText(text []byte) error {
	i := slices.Index(detailNames, string(text))
	if i < 0 {
		return fmt.Errorf("unknown detail %q: use summary, top or all", text)
	}
	*d = Detail(i)
	return nil
}

// Config sets up a [Bridge]. The zero value is usable.
type Config struct {
	// Detail says which children a summary gets. Default [DetailTop].
	Detail Detail

	// Window is the longest that a summary collects records. Default 1 s.
	Window time.Duration

	// SpansPerSummary bounds a summary with its children. A summary with more records gets a sixth of it, and
	// the later ones of a long request less. Default 64.
	SpansPerSummary int

	// SpansPerTrace bounds our spans in one trace. Later summaries go to
	// further traces, and link back. Ranges may take a third of it. Default 1,000.
	SpansPerTrace int

	// SpansPerStep bounds the spans that all ranks of a distributed job together put in the trace of one
	// training step. It must be the same on all of them. Default SpansPerTrace if that is set, and else 5,000.
	SpansPerStep int

	// SpansPerSecond is the rate past which detail degrades toward bare
	// summaries. Ranges may take a third of it. Zero or less means no limit.
	SpansPerSecond int

	// MaxSeries bounds the series of each metric by kernel name or by
	// operation. The rest are summed in an overflow series. Default 1,000.
	MaxSeries int

	// HangAfter is how long a collective may take before it counts as hung. Default 2 minutes.
	HangAfter time.Duration

	// Unscoped gives root traces to the work, CPU samples, ranges and logs that have no
	// span of the program's.
	Unscoped bool

	// Imported says that the batches come from a finished trace whose records have
	// been joined already. Each record that has a launch comes with one of its own,
	// in the same order, and no later than the end of its scope. No record waits or
	// is moved, and a sample is of the kernel with its correlation, device and start.
	Imported bool

	// Node joins the process's work with the devices' counters and energy, and with
	// the work of other processes. Without one, cost is the process's time alone.
	Node *Node

	// Observers see all of the joined work, in this order. They serve this bridge alone.
	Observers []Observer
}

// Validate reports the first setting that is out of range.
func (c Config) Validate() error {
	switch {
	case int(c.Detail) >= len(detailNames):
		return fmt.Errorf("unknown detail %d", c.Detail)
	case c.Window < 0:
		return fmt.Errorf("the window is %v: it must be positive", c.Window)
	case c.SpansPerSummary != 0 && c.SpansPerSummary < summary.LeastSpans:
		return fmt.Errorf("spans per summary is %d: it must be at least %d", c.SpansPerSummary, summary.LeastSpans)
	case c.SpansPerTrace != 0 && c.SpansPerTrace < summary.LeastSpans:
		return fmt.Errorf("spans per trace is %d: it must be at least %d", c.SpansPerTrace, summary.LeastSpans)
	case c.SpansPerStep != 0 && c.SpansPerStep < summary.LeastSpansPerStep:
		return fmt.Errorf("spans per step is %d: it must be at least %d", c.SpansPerStep, summary.LeastSpansPerStep)
	case c.HangAfter < 0:
		return fmt.Errorf("the time after which a collective hangs is %v: it must be positive", c.HangAfter)
	case c.MaxSeries < 0:
		return fmt.Errorf("the series limit is %d: it must be positive", c.MaxSeries)
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Window = cmp.Or(c.Window, defaults.Window)
	c.SpansPerSummary = cmp.Or(c.SpansPerSummary, defaults.SpansPerSummary)
	c.SpansPerStep = cmp.Or(c.SpansPerStep, c.SpansPerTrace, defaults.SpansPerStep)
	c.SpansPerTrace = cmp.Or(c.SpansPerTrace, defaults.SpansPerTrace)
	c.MaxSeries = cmp.Or(c.MaxSeries, defaults.MaxSeries)
	c.HangAfter = cmp.Or(c.HangAfter, defaults.HangAfter)
	return c
}

// machine returns the node's machine. Without a node, the bridge gets a machine to itself, which has no readings.
func (c Config) machine() *cost.Machine {
	if c.Node == nil {
		return cost.NewMachine(nil)
	}
	return c.Node.machine
}
