//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// rows are the values of the flag -rows.
var rows = []string{
	"tiny", "eager", "stacks", "graph", "train", "generate", "conv", "jax", "off", "sampled", "counters", "pause",
	"soak-run", "soak-sdk", "soak-light",
}

// groups are the values of the flag -arms.
var groups = []string{"control", "floor", "profiler", "always", "off", "sampled", "light", "after", "stacks", "go"}

// options are what the command line asks for. The flags' help explains them.
type options struct {
	rows      []string
	groups    []string
	plan      plan // the comparisons of those rows and arms
	pairs     int
	processes int
	together  int
	scale     int
	soak      time.Duration
	hangLimit time.Duration
	profile   bool
	self      string // this program, which is also the Go arms' worker
	otelgpu   string
	earlier   string
	python    string
	json      string
}

func parseOptions(args []string, messages io.Writer) (o options, err error) {
	o.self, err = os.Executable()
	if err != nil {
		return o, err
	}
	beside := filepath.Dir(o.self)
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(messages)
	list := flags.String("rows", strings.Join(rows, ","), "what to measure")
	arms := flags.String("arms", strings.Join(groups, ","), "what to compare with no tracer")
	flags.IntVar(&o.pairs, "pairs", minPairs, "paired blocks for each line of the table")
	flags.IntVar(&o.processes, "processes", 5, "processes of each arm, which share those pairs")
	flags.IntVar(&o.together, "together", 1, "start so many of each arm's processes at once, if memory allows")
	flags.IntVar(&o.scale, "scale", 1, "make each block so many times as long")
	flags.DurationVar(&o.soak, "soak", soakLength, "the length of each soak; 0 leaves them out")
	flags.DurationVar(&o.hangLimit, "patience", 15*time.Second,
		"when a worker counts as hung; its start may take five times as long")
	flags.BoolVar(&o.profile, "profile", false,
		"also sample where the launching thread's time goes, in tiny launches and the eager step")
	flags.StringVar(&o.json, "json", filepath.Join(beside, "bench.json"), "the `file` for all samples")
	flags.StringVar(&o.otelgpu, "otelgpu", filepath.Join(beside, "otelgpu"), "the `command` to measure")
	flags.StringVar(&o.earlier, "earlier", "", "an earlier build's `command`, to compare the mode always with")
	flags.StringVar(&o.python, "python", "python3", "a `command` that has PyTorch and OpenTelemetry's SDK")
	if err := flags.Parse(args); err != nil {
		return o, err
	}

	o.rows = strings.Split(*list, ",")
	if !allAmong(o.rows, rows) || flags.NArg() > 0 {
		return o, fmt.Errorf("-rows takes some of %s, and no argument may follow", strings.Join(rows, ","))
	}
	o.groups = strings.Split(*arms, ",")
	if !allAmong(o.groups, groups) {
		return o, fmt.Errorf("-arms takes some of %s", strings.Join(groups, ","))
	}
	if o.processes < 1 || o.together < 1 || o.pairs < o.processes || o.scale < 1 || o.soak < 0 || o.hangLimit <= 0 {
		return o, errors.New("-processes, -together, -scale and -patience must be positive, " +
			"-pairs at least -processes, and -soak not negative")
	}
	for _, c := range comparisons {
		if o.asksFor(c) {
			o.plan = append(o.plan, c)
		}
	}
	return o, nil
}

func (o *options) asksFor(c comparison) bool {
	if c.base == earlier && o.earlier == "" {
		return false
	}
	hasArm := func(a *arm) bool { return a.group == "" || slices.Contains(o.groups, a.group) }
	return slices.Contains(o.rows, c.row) && hasArm(c.arm) && hasArm(c.base)
}

func allAmong(values, known []string) bool {
	return !slices.ContainsFunc(values, func(value string) bool { return !slices.Contains(known, value) })
}
