package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// interruptionCauses explain the interruptions whose reason alone would not tell a user what happened.
var interruptionCauses = map[string]string{
	semconv.ReasonUnflushed: "a process did not hand over its last records: it crashed, was killed, " +
		"left by _exit or exec, or was still at work",
	semconv.ReasonProcessLimit:  "there were more processes at once than are served, and some may have been missed",
	semconv.ReasonReaderRestart: "an earlier reader ended, and what it had read is not in this report",
	semconv.ReasonConditionalNode: "CUPTI may leave out turns of a graph's loop when it traces each node. " +
		"For the graph's whole time, use --mode light, or CUPTI 13 without --graph-nodes",
	semconv.ReasonBypassed: "a process launched work past otelgpu's front library, and that work is missing here. " +
		"The library must stay ahead of the driver in LD_LIBRARY_PATH, " +
		"so start otelgpu after any script that sets that variable. " +
		"If the program finds the driver another way, or launches by a call newer than otelgpu, use --mode always",
}

// MarkIncomplete notes that the report may lack records which no metric has counted.
func (r *Report) MarkIncomplete() { r.incomplete = true }

// mayLackRecords reports whether records may have been lost without being counted.
func (r *Report) mayLackRecords() bool {
	for reason := range r.interruptions {
		if reason != semconv.ReasonNotProfiled {
			return true
		}
	}
	return r.incomplete
}

// printLosses says what is missing from the tables, or is under another heading than a reader would expect.
func (r *Report) printLosses(out io.Writer) {
	r.printDropped(out)
	if len(r.unattributed) > 0 {
		fmt.Fprintf(out, "Records with no scope: %s.\n", describeCounts(r.unattributed))
		r.unscoped.print(out)
	}
	if len(r.skipped) > 0 {
		fmt.Fprintf(out, "Scopes skipped: %s.\n", describeCounts(r.skipped))
	}
	if len(r.folded) > 0 {
		fmt.Fprintf(out, "Ranges, samples and batches folded into their parents: %s.\n", describeCounts(r.folded))
	}
	r.printInterruptions(out)
}

// printDropped always prints a line. It says "none" only if every loss would have been counted.
func (r *Report) printDropped(out io.Writer) {
	switch {
	case !r.mayLackRecords():
		fmt.Fprintf(out, "Records dropped: %s.\n", describeCounts(r.dropped))
	case len(r.dropped) == 0:
		fmt.Fprintln(out, "Records dropped: an unknown number; records may be missing.")
	default:
		fmt.Fprintf(out, "Records dropped: %s; more records may be missing.\n", describeCounts(r.dropped))
	}
}

func (r *Report) printInterruptions(out io.Writer) {
	if len(r.interruptions) == 0 {
		return
	}
	fmt.Fprintf(out, "Capture was interrupted: %s.\n", describeCounts(r.interruptions))
	for _, reason := range slices.Sorted(maps.Keys(r.interruptions)) {
		if cause, ok := interruptionCauses[reason]; ok {
			fmt.Fprintf(out, "  %s: %s.\n", reason, cause)
		}
	}
}

// describeCounts lists counts with their reasons, such as "3 (ring_full), 1 (duplicate)".
func describeCounts(counts tally) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%.0f (%s)", counts[reason], clip.Terminal(reason)))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}
