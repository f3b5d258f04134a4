package diff

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/units"
)

// These are the numbers of lines that the text has of each list. JSON has all.
const (
	shownChanges    = 10
	shownOperations = 16
	shownKernels    = 8
	shownNames      = 3
)

// The lines of the tables. The name comes last, so that a long one spoils no column.
const (
	changeFormat    = "%11s %10s %10s  %s\n"
	operationFormat = "%11s %10s %10s %7s %13s  %-7s %s\n"
	kernelFormat    = "%11s %10s  %s\n"
)

// Print writes the comparison as text, with one call of w.
func (c *Comparison) Print(w io.Writer) error {
	var out bytes.Buffer
	printChanges(&out, c.Changes)
	printOperations(&out, c.Operations)
	printPresence(&out, "CAME", "second", c.Came)
	printPresence(&out, "WENT", "first", c.Went)
	for _, note := range c.Notes {
		fmt.Fprintln(&out, note)
	}
	_, err := out.WriteTo(w)
	return err
}

func printChanges(out io.Writer, changes []Change) {
	if len(changes) == 0 {
		fmt.Fprint(out, "Nothing changed by more than noise.\n\n")
		return
	}
	fmt.Fprintf(out, changeFormat, "CHANGE", "BEFORE", "AFTER", "CAUSE, PER REQUEST OR STEP")
	for _, c := range changes[:min(len(changes), shownChanges)] {
		title := c.Kind + " " + c.Name
		if c.Kind == KindKernel && c.Layer != "" {
			title += ", in " + c.Layer
		}
		if c.Kind != KindOperation && c.Operation != "" {
			title += ", of " + c.Operation
		}
		fmt.Fprintf(out, changeFormat, signed(c.Change), duration(c.Before), duration(c.After), clip.Terminal(title))

		message := c.Message
		if c.Kind == KindLayer {
			message = "Chiefly " + c.Kernel + ". " + message
		}
		if c.Launching != 0 {
			message += " That makes about " + signed(c.Launching) + " of the change."
		}
		fmt.Fprintf(out, changeFormat, "", "", "", "  "+clip.Terminal(message))
	}
	printRemainder(out, len(changes)-shownChanges, "changes")
}

func printOperations(out io.Writer, operations []Operation) {
	fmt.Fprintf(out, operationFormat, "CHANGE", "BEFORE", "AFTER", "NOISE", "REQUESTS", "VERDICT", "OPERATION")
	for _, o := range operations[:min(len(operations), shownOperations)] {
		fmt.Fprintf(out, operationFormat, fmt.Sprintf("%+.1f%%", 100*o.Share), duration(o.Before.Wall),
			duration(o.After.Wall), fmt.Sprintf("%.1f%%", 100*o.Noise),
			fmt.Sprintf("%d, %d", o.Before.Requests, o.After.Requests), o.Verdict, clip.Terminal(o.Name))
	}
	printRemainder(out, len(operations)-shownOperations, "operations")
}

func printPresence(out io.Writer, verb, run string, p Presence) {
	if len(p.Kernels) > 0 {
		fmt.Fprintf(out, kernelFormat, "LAUNCHES", "TIME", "KERNELS THAT "+verb)
		for _, k := range p.Kernels[:min(len(p.Kernels), shownKernels)] {
			name := clip.Terminal(k.Name + ", of " + k.Operation)
			fmt.Fprintf(out, kernelFormat, countText(k.Launches), duration(k.Time), name)
		}
		printRemainder(out, len(p.Kernels)-shownKernels, "kernels")
	}
	if len(p.Operations) > 0 {
		fmt.Fprintf(out, "Operations of the %s run alone: %s.\n", run, listOf(p.Operations))
	}
	if len(p.Findings) > 0 {
		fmt.Fprintf(out, "Findings of the %s run alone: %s.\n", run, listOf(p.Findings))
	}
}

// printRemainder ends a table, and says how many of its lines were left out, if any were.
func printRemainder(out io.Writer, count int, things string) {
	if count > 0 {
		fmt.Fprintf(out, "Further %s, which --json lists: %d.\n", things, count)
	}
	fmt.Fprintln(out)
}

// listOf names the first few of some things.
func listOf(names []string) string {
	text := clip.Terminal(strings.Join(names[:min(len(names), shownNames)], ", "))
	if len(names) > shownNames {
		text += fmt.Sprintf(" and %d more", len(names)-shownNames)
	}
	return text
}

func countText(launches float64) string {
	return strconv.FormatFloat(math.Round(10*launches)/10, 'f', -1, 64)
}

// duration gives a dash for no time, which in light mode is an unknown time.
func duration(nanoseconds int64) string {
	if nanoseconds == 0 {
		return "-"
	}
	return units.Duration(float64(nanoseconds))
}

func signed(nanoseconds int64) string {
	switch {
	case nanoseconds > 0:
		return "+" + duration(nanoseconds)
	case nanoseconds < 0:
		return "-" + duration(-nanoseconds)
	}
	return duration(0)
}
