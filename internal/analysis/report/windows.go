package report

import (
	"fmt"
	"io"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
)

// profileWindows sums the profile windows of light mode.
type profileWindows struct {
	opened       float64
	refused      float64
	nanoseconds  int64 // for which they were open
	longestPause int64 // in nanoseconds
	records      int64 // the part of the report's records that they gave
}

func (w *profileWindows) merge(other profileWindows) {
	w.opened += other.opened
	w.refused += other.refused
	w.nanoseconds += other.nanoseconds
	w.longestPause = max(w.longestPause, other.longestPause)
	w.records += other.records
}

// printWindows says what became of the profile windows. If there are records, it ends with the heading of their table.
func (r *Report) printWindows(out io.Writer) {
	w := &r.windows
	switch {
	case w.opened > 0:
		fmt.Fprintf(out, "Profile windows: %.0f, open for %s in all. The longest pause at an edge was %s.\n",
			w.opened, units.Duration(float64(w.nanoseconds)), units.Duration(float64(w.longestPause)))
	case w.refused == 0 && w.records == 0:
		fmt.Fprintln(out, "Profile windows: none. For each kernel's own time, use --profile-every or "+
			"otelgpu control profile.")
	}
	if w.refused > 0 {
		fmt.Fprintf(out, "Profile windows refused or given up: %.0f. The reply, or a message, had the cause.\n",
			w.refused)
	}
	if w.opened > 0 && w.records == 0 {
		fmt.Fprintln(out, "No GPU work was captured inside a profile window.")
	}
	switch {
	case r.total.count == 0:
	case w.records == r.total.count:
		fmt.Fprint(out, "\nInside the profile windows, and not counted as held time:\n\n")
	case w.records == 0:
		fmt.Fprint(out, "\nIn the processes that were not in light mode:\n\n")
	default:
		fmt.Fprint(out, "\nInside the profile windows, and in the processes that were not in light mode:\n\n")
	}
}
