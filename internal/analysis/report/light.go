package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
)

// heldFormat is a line of the table of held time.
const heldFormat = "%10s %7s %9v  %s\n"

// A lightPart is the part of a report that is about light mode. Its times are held times. They are kept apart from
// the records' times, so that the two are never added.
type lightPart struct {
	used bool // some process has been in light mode

	// These count launches, with the held time of their runs. Of the activities, only a graph has a time.
	total      work
	graphs     work
	operations operationTable

	costs       costTable
	copies      int64
	copiedBytes uint64
	heldSeconds float64 // the time in which at least one run held a stream
	untimed     float64 // the number of launches whose time is missing
}

func (l *lightPart) addRun(run *bridge.Run) {
	held := run.End - run.Start
	whole := work{count: run.Launches(), nanoseconds: held}
	l.used = true
	l.total.add(whole)
	o := l.operations.operation(operationLabel(&run.Owner))
	o.add(whole)
	for i, tally := range run.Tallies {
		launches := work{count: int64(tally.Count)}
		if run.IsGraph() {
			launches.nanoseconds = held
			l.graphs.add(launches)
		}
		if tally.Kind == activity.Memcpy {
			l.copies += launches.count
			l.copiedBytes += tally.Bytes
		}
		l.operations.addActivity(o, run.Names[i].Short, launches)
	}
}

func (l *lightPart) merge(other *lightPart) {
	l.used = l.used || other.used
	l.total.add(other.total)
	l.graphs.add(other.graphs)
	l.operations.merge(&other.operations)
	l.costs.merge(other.costs)
	l.copies += other.copies
	l.copiedBytes += other.copiedBytes
	l.heldSeconds += other.heldSeconds
	l.untimed += other.untimed
}

func (l *lightPart) print(out io.Writer) {
	if l.total.count == 0 {
		return
	}
	l.printOperations(out)
	if len(l.costs) > 0 {
		l.costs.print(out, "HELD SHARE", "OPERATION, COSTED BY ITS HELD TIME")
	}
	fmt.Fprintf(out, "\n%d launches held their streams for %s. Less their overlaps, that is %s of held time.\n",
		l.total.count, units.Duration(float64(l.total.nanoseconds)), formatSeconds(l.heldSeconds))
	fmt.Fprintln(out, "Held time includes the gaps between kernels. Light mode does not time single kernels.")
	if l.copies > 0 {
		fmt.Fprintf(out, "%d of the launches were copies, of %s in all.\n", l.copies, formatBytes(l.copiedBytes))
	}
	if l.graphs.count > 0 {
		mean := float64(l.graphs.nanoseconds) / float64(l.graphs.count)
		fmt.Fprintf(out, "%d of the launches were graphs, each of which held its stream for %s on average.\n",
			l.graphs.count, units.Duration(mean))
	}
	if l.untimed > 0 {
		fmt.Fprintf(out, "%.0f of the launches could not be timed, so held time and cost lack them.\n", l.untimed)
	}
}

// printOperations lists the operations that held their streams longest, and then the remainder.
func (l *lightPart) printOperations(out io.Writer) {
	fmt.Fprintf(out, heldFormat, "HELD TIME", "SHARE", "LAUNCHES", "OPERATION, AND WHAT IT LAUNCHED MOST")
	remainder := row{othersLabel, l.total}
	for _, o := range l.operations.longest() {
		l.printRow(out, "", o.row)
		l.printLaunches(out, o)
		remainder.subtract(o.work)
	}
	l.printRow(out, "", remainder)
}

// printLaunches lists an operation's graphs, then its most frequent other launches, and then the number of the rest.
func (l *lightPart) printLaunches(out io.Writer, o *operation) {
	const indent = "  "
	activities := slices.SortedFunc(maps.Values(o.activities), func(a, b *row) int {
		return cmp.Or(cmp.Compare(b.nanoseconds, a.nanoseconds), cmp.Compare(b.count, a.count), longestFirst(a, b))
	})
	remainder := row{name: othersLabel, work: work{count: o.count}}
	for _, launches := range activities[:min(len(activities), shownActivities)] {
		l.printRow(out, indent, *launches)
		remainder.count -= launches.count
	}
	l.printRow(out, indent, remainder)
}

// printRow prints nothing for a row with no launches, and no time for a row that has none of its own.
func (l *lightPart) printRow(out io.Writer, indent string, line row) {
	if line.count <= 0 {
		return
	}
	var held, share string
	if line.nanoseconds > 0 {
		held = units.Duration(float64(line.nanoseconds))
		share = fmt.Sprintf("%.1f%%", line.percentOf(l.total))
	}
	fmt.Fprintf(out, heldFormat, held, share, line.count, indent+clip.Terminal(line.name))
}

func formatBytes(bytes uint64) string {
	switch {
	case bytes < 1e3:
		return fmt.Sprintf("%d bytes", bytes)
	case bytes < 1e6:
		return fmt.Sprintf("%.1f kB", float64(bytes)/1e3)
	case bytes < 1e9:
		return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
	}
	return fmt.Sprintf("%.1f GB", float64(bytes)/1e9)
}
