package report

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/explain"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// shownOperations is the number of operations that a table lists by name.
	shownOperations = 20

	// shownActivities is the number of kernels, copies and sets that are listed under one operation.
	shownActivities = 5
)

// operationFormat is a line of the table of operations. The name comes last, so that a long one spoils no column.
const operationFormat = "%10s %7s %9v %9s  %s\n"

// Print writes the report with one call of w.
func (r *Report) Print(w io.Writer) error {
	var out bytes.Buffer
	comparison := r.ranks.Compare()
	printFindings(&out, explain.WithStragglers(r.run.Findings(), comparison.Stragglers), "")
	printComparison(&out, &comparison)
	r.printCounters(&out)
	if r.total.count == 0 && r.light.total.count == 0 && len(r.counters) == 0 {
		r.printEmptiness(&out)
	}
	if r.light.used {
		r.light.print(&out)
		r.printWindows(&out)
	}
	if r.total.count > 0 {
		r.printRecords(&out)
	}
	r.phases.print(&out)
	r.printCaveats(&out)
	r.overhead.print(&out)
	r.printLosses(&out)
	_, err := out.WriteTo(w)
	return err
}

// printEmptiness explains a report with no work. Work that went past the front library must not pass for none.
func (r *Report) printEmptiness(out io.Writer) {
	if r.interruptions[semconv.ReasonBypassed] > 0 {
		fmt.Fprintln(out, "Light mode was bypassed, so it is unknown how much the GPU worked. The remedy is below.")
		return
	}
	fmt.Fprintln(out, "No GPU work was captured. If there was some, otelgpu doctor may say why.")
}

func (r *Report) printRecords(out io.Writer) {
	r.printOperations(out)
	if r.costs.hasReadings() {
		r.costs.print(out, "BUSY SHARE", "OPERATION, AND WHAT LIMITED IT")
	}
	fmt.Fprintf(out, "\n%d records took %s of device time. Less their overlaps, that is %s busy.\n",
		r.total.count, units.Duration(float64(r.total.nanoseconds)), formatSeconds(r.busySeconds))
}

// printCounters lists the sums of the kernels' counters. It leaves out the sum of the counters that did not fit in
// the tally, which means nothing.
func (r *Report) printCounters(out io.Writer) {
	if len(r.counters) == 0 {
		return
	}
	fmt.Fprintf(out, "%20s  %s\n", "TOTAL", "COUNTER")
	for _, name := range slices.Sorted(maps.Keys(r.counters)) {
		if name != otherKey {
			fmt.Fprintf(out, "%20.0f  %s\n", r.counters[name], clip.Terminal(name))
		}
	}
	if _, hasMore := r.counters[otherKey]; hasMore {
		fmt.Fprintf(out, "%20s  %s\n", "", "(others are in the metrics)")
	}
	fmt.Fprintln(out)
}

func longestFirst(a, b *row) int {
	return cmp.Or(cmp.Compare(b.nanoseconds, a.nanoseconds), cmp.Compare(a.name, b.name))
}

// longest returns the operations that a table lists by name, the longest first.
func (t *operationTable) longest() []*operation {
	operations := slices.SortedFunc(maps.Values(t.byLabel), func(a, b *operation) int {
		return longestFirst(&a.row, &b.row)
	})
	return operations[:min(len(operations), shownOperations)]
}

// printOperations lists the longest operations and then the remainder, so that the lines add up to the total.
func (r *Report) printOperations(out io.Writer) {
	fmt.Fprintf(out, operationFormat, "GPU TIME", "SHARE", "COUNT", "MEAN", "OPERATION, AND ITS TOP KERNELS")
	remainder := row{othersLabel, r.total}
	for _, o := range r.operations.longest() {
		r.printRow(out, "", o.row)
		r.printActivities(out, o)
		remainder.subtract(o.work)
	}
	r.printRow(out, "", remainder)
}

// printActivities lists the longest activities of an operation, and then its remainder.
func (r *Report) printActivities(out io.Writer, o *operation) {
	const indent = "  "
	activities := slices.SortedFunc(maps.Values(o.activities), longestFirst)
	remainder := row{othersLabel, o.work}
	for _, activity := range activities[:min(len(activities), shownActivities)] {
		r.printRow(out, indent, *activity)
		remainder.subtract(activity.work)
	}
	r.printRow(out, indent, remainder)
}

// printRow prints nothing for a row with no records.
func (r *Report) printRow(out io.Writer, indent string, line row) {
	if line.count <= 0 {
		return
	}
	total := float64(line.nanoseconds)
	mean := total / float64(line.count)
	share := fmt.Sprintf("%.1f%%", line.percentOf(r.total))
	name := indent + clip.Terminal(line.name)
	fmt.Fprintf(out, operationFormat, units.Duration(total), share, line.count, units.Duration(mean), name)
}

// printCoverage says so if capture was off for some of the time.
func (r *Report) printCoverage(out io.Writer) {
	if r.captureOffSeconds > 0 {
		percentOn := 100 * r.captureOnSeconds / (r.captureOnSeconds + r.captureOffSeconds)
		fmt.Fprintf(out, "Capture was on for %.1f%% of the time; the figures cover that part alone.\n", percentOn)
	}
}

// printCaveats says what a reader must know to interpret the tables.
func (r *Report) printCaveats(out io.Writer) {
	r.printCoverage(out)
	if r.inflatedSeconds > 0 {
		fmt.Fprintf(out, "%s of the cost is inflated: a process that is not traced used the GPU meanwhile.\n"+
			"To charge each process its own time, trace both under one agent.\n", formatSeconds(r.inflatedSeconds))
	}
	if r.graphs.count > 0 {
		fmt.Fprintf(out, "%.1f%% of the device time is inside %d graph launches. To see their kernels, capture with\n"+
			"OTELGPU_GRAPH_NODES=true or otelgpu.WithGraphNodes(true).\n", r.graphs.percentOf(r.total), r.graphs.count)
	}
	if r.corrected > 0 {
		fmt.Fprintf(out, "%.0f records seemed to start before their launch, and were moved by %s on average.\n",
			r.corrected, units.Duration(r.correctionSeconds*1e9/r.corrected))
	}
}

func formatSeconds(seconds float64) string { return units.Duration(seconds * 1e9) }
