package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

// stoppedLabel stands for the time in which work seemed to run, while the GPU served other processes.
const stoppedLabel = "(stopped for other processes)"

// A cost is what the hardware's readings say about one operation.
type cost struct {
	seconds      float64 // its share of the devices' busy time, or in light mode of their held time
	joules       float64
	boundSeconds tally // by verdict, such as "compute"
}

// A costTable has the costs of operations by label, in bounded memory. The zero value is empty.
type costTable map[string]*cost

// cost finds or makes the cost of an operation. In a full table, a new label gets the cost of othersLabel.
func (t *costTable) cost(label string) *cost {
	if *t == nil {
		*t = costTable{}
	}
	table := *t
	if table[label] == nil && len(table) >= maxOperations {
		label = othersLabel
	}
	if table[label] == nil {
		table[label] = &cost{}
	}
	return table[label]
}

func (t *costTable) merge(other costTable) {
	for label, from := range other {
		c := t.cost(label)
		c.seconds += from.seconds
		c.joules += from.joules
		c.boundSeconds.merge(from.boundSeconds)
	}
}

// hasReadings reports whether there was a reading of energy or of counters. Without one, the table would only
// repeat the table of operations.
func (t *costTable) hasReadings() bool {
	for _, c := range *t {
		if c.joules > 0 || len(c.boundSeconds) > 0 {
			return true
		}
	}
	return false
}

// print writes the table, with the headings of its first and last column.
func (t *costTable) print(out io.Writer, shareHeading, operationHeading string) {
	costs := *t
	labels := slices.SortedFunc(maps.Keys(costs), func(a, b string) int {
		return cmp.Or(cmp.Compare(costs[b].seconds, costs[a].seconds), cmp.Compare(a, b))
	})
	const format = "%10s %17s  %s\n"
	fmt.Fprintln(out)
	fmt.Fprintf(out, format, shareHeading, "ESTIMATED ENERGY", operationHeading)
	for _, label := range labels[:min(len(labels), shownOperations)] {
		c := costs[label]
		energy := "-"
		if c.joules > 0 {
			energy = fmt.Sprintf("%.3f J", c.joules)
		}
		description := clip.Terminal(label)
		if len(c.boundSeconds) > 0 {
			description += ": " + describeVerdicts(c.boundSeconds)
		}
		fmt.Fprintf(out, format, formatSeconds(c.seconds), energy, description)
	}
}

// describeVerdicts lists what limited an operation, the longest first.
func describeVerdicts(seconds tally) string {
	verdicts := slices.SortedFunc(maps.Keys(seconds), func(a, b string) int {
		return cmp.Or(cmp.Compare(seconds[b], seconds[a]), cmp.Compare(a, b))
	})
	var parts []string
	for _, verdict := range verdicts {
		parts = append(parts, verdict+"-bound for "+formatSeconds(seconds[verdict]))
	}
	return strings.Join(parts, ", ")
}
