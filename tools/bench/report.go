//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// results is what the JSON file holds.
type results struct {
	Machine  string
	Records  []*record
	Profiles []profile
	Windows  *windowsResult `json:",omitzero"`
	Soaks    []*soakResult
	Problems []string
}

// A record is what one process measured of one workload.
type record struct {
	Workload, Arm string
	Trial         int       `json:"Heat"`
	Seconds       []float64 // of a launch, replay or step, in each round
	Traced        int       // requests whose span was sampled
	Captured      int       // those that the tracer reported
	Records       int       // of their device work
	ShareOn       float64   `json:",omitzero"` // of the blocks' time, in sampled mode
	Error         string    `json:",omitzero"`
}

func (r *results) save(path string) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// A line is a comparison's samples, from the rounds that both arms finished.
type line struct {
	times     []float64
	baseTimes []float64
	shares    []float64   // of the time with capture on, by trial
	ratios    [][]float64 // by trial, then by round
	failed    bool
}

// line pairs the blocks of a comparison's arm with those of its base, by trial and round.
func (r *results) line(c comparison) (l line) {
	for _, a := range r.Records {
		i := slices.IndexFunc(r.Records, func(b *record) bool {
			return b.Workload == a.Workload && b.Trial == a.Trial && b.Arm == c.base.name
		})
		if a.Workload != c.workload.Name || a.Arm != c.arm.name || i < 0 {
			continue
		}
		base := r.Records[i]
		var ratios []float64
		for round := range min(len(a.Seconds), len(base.Seconds)) {
			l.times = append(l.times, a.Seconds[round])
			l.baseTimes = append(l.baseTimes, base.Seconds[round])
			ratios = append(ratios, a.Seconds[round]/base.Seconds[round])
		}
		l.ratios = append(l.ratios, ratios)
		l.shares = append(l.shares, a.ShareOn)
		l.failed = l.failed || a.Error != "" || base.Error != ""
	}
	return l
}

// printTable prints a Markdown table with a line for each comparison.
func (r *results) printTable(to io.Writer, p plan) {
	fmt.Fprintf(to, "\n%s\n\n", r.Machine)
	fmt.Fprintln(to, "| Work | Arm | µs: median (range) | Against | Its µs | Pairs | Ratio | 95% upper bound "+
		"| Target | Result |")
	fmt.Fprintln(to, "|---|---|---|---|---|---|---|---|---|---|")
	for _, c := range p {
		l := r.line(c)
		name := c.arm.name
		if len(l.times) == 0 {
			fmt.Fprintf(to, "| %s | %s | | %s | | 0 | | | | error |\n", c.workload.title, name, c.base.name)
			continue
		}
		e := estimateRatio(l.ratios)
		var target, result string
		if c.target > 0 {
			target = fmt.Sprint(c.target)
			result = e.result(c.target)
		}
		if l.failed {
			result = "error"
		}
		if c.workload.Sampled {
			name += fmt.Sprintf(": on for %.1f%%", 100*mean(l.shares))
		}
		fmt.Fprintf(to, "| %s | %s | %s | %s | %s | %d | %.3f | %.3f | %s | %s |\n",
			c.workload.title, name, spread(l.times), c.base.name, spread(l.baseTimes), e.pairs, e.ratio, e.upper,
			target, result)
	}
	r.printStacks(to)
	if len(r.Profiles) > 0 {
		fmt.Fprintln(to)
	}
	for _, profile := range r.Profiles {
		fmt.Fprintln(to, profile)
	}
}

// medians describes a workload's entries for the progress log.
func medians(w *workload, entries []*entry) string {
	var parts []string
	for _, e := range entries {
		if len(e.Seconds) > 0 {
			parts = append(parts, e.Arm+" "+micros(median(e.Seconds)))
		}
	}
	return w.Name + ", µs: " + strings.Join(parts, "; ")
}

// spread formats the median and the range, in microseconds.
func spread(seconds []float64) string {
	return fmt.Sprintf("%s (%s–%s)", micros(median(seconds)), micros(slices.Min(seconds)), micros(slices.Max(seconds)))
}

func micros(seconds float64) string {
	if seconds < 100e-6 {
		return fmt.Sprintf("%.2f", seconds*1e6)
	}
	return fmt.Sprintf("%.0f", seconds*1e6)
}
