//go:build linux

package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func near(t *testing.T, what string, got, want, within float64) {
	t.Helper()
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func TestStudentAgreesWithTheTables(t *testing.T) {
	for freedom, want := range map[int]float64{1: 6.314, 4: 2.132, 7: 1.895, 10: 1.812, 29: 1.699, 120: 1.658} {
		near(t, "t", student(freedom), want, 0.003)
	}
}

func TestMedian(t *testing.T) {
	near(t, "of three", median([]float64{9, 1, 2}), 2, 0)
	near(t, "of four", median([]float64{9, 1, 2, 4}), 3, 0)
}

func TestEstimateByHand(t *testing.T) {
	// The heats' logarithms are 1 and 3: a standard error of 1, with one degree of freedom.
	e := estimateRatio([][]float64{{math.E, math.E}, nil, {math.Exp(3), math.Exp(3)}})
	near(t, "pairs", float64(e.pairs), 4, 0)
	near(t, "the ratio", math.Log(e.ratio), 2, 1e-9)
	near(t, "the upper bound", math.Log(e.upper), 2+6.314, 1e-9)
	near(t, "the lower bound", math.Log(e.lower), 2-6.314, 1e-9)
}

func TestTheBoundHoldsWhetherOrNotProcessesDiffer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, offset := range []float64{0, 0.05} {
		held := 0.0
		for range 4000 {
			groups := make([][]float64, 5)
			for i := range groups {
				luck := offset * random.NormFloat64()
				for range 6 {
					groups[i] = append(groups[i], 1.2*math.Exp(luck+0.01*random.NormFloat64()))
				}
			}
			if estimateRatio(groups).upper >= 1.2 {
				held++
			}
		}
		near(t, "the coverage", held/4000, 0.96, 0.025)
	}
}

func TestVerdicts(t *testing.T) {
	five := func(ratios ...float64) [][]float64 { return slices.Repeat([][]float64{ratios}, 5) }
	for name, c := range map[string]struct {
		groups [][]float64
		want   string
	}{
		"below":         {five(1, 1.01, 1, 1.01, 1, 1.01), "met"},
		"above":         {five(1.1, 1.11, 1.1, 1.11, 1.1, 1.11), "missed"},
		"noisy":         {five(0.8, 1.3, 0.8, 1.3, 0.8, 1.3), "inconclusive"},
		"too few pairs": {five(1, 1, 1, 1, 1), "inconclusive"},
		"one process":   {[][]float64{slices.Repeat([]float64{1}, 30)}, "inconclusive"},
		"a rare cost":   {five(1, 1, 1, 1, 1, 3), "missed"},
	} {
		if got := estimateRatio(c.groups).verdict(1.05); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestTheTablePairsByHeatAndRound(t *testing.T) {
	r := results{}
	for heat := range 5 {
		base := 1e-6 * float64(heat+1)
		r.Records = append(r.Records,
			&record{Workload: tiny.Name, Arm: floor.name, Heat: heat, Seconds: slices.Repeat([]float64{base, 2 * base}, 4)},
			&record{Workload: tiny.Name, Arm: run.name, Heat: heat, Seconds: slices.Repeat([]float64{1.02 * base, 2.04 * base}, 3)})
	}
	expect := func(line string) {
		t.Helper()
		var text strings.Builder
		if r.printTable(&text, plan{{"tiny", tiny, run, floor, 1.05}}); !strings.Contains(text.String(), line) {
			t.Errorf("%q is not in:\n%s", line, &text)
		}
	}
	expect("| tiny launch | run | 4.08 (1.02–10.20) | floor | 4.00 (1.00–10.00) | 30 | 1.020 | 1.020 | 1.05 | met |")
	r.Records[0].Error = "it captured nothing"
	expect("| 1.05 | error |")
}

func TestSoakVerdicts(t *testing.T) {
	r := soakResult{
		Arm: run.name, Seconds: 180, Launched: 72e6, Exported: 72e6 - 1, UntracedMB: 100, ReaderCores: 0.2,
		Program: []float64{100, 150, 150}, Reader: []float64{50, 60, 70}, Device: []float64{500, 500, 500},
	}
	var text strings.Builder
	r.print(&text)
	r.Seconds = 200
	r.print(&text)
	for _, want := range []string{
		"summary | 1 | 0 | missed", "program, MB | 50 | 64 | met", "program's growth, MB | 0 | 4 | met", "reader's growth, MB | 10 | 4 | missed",
		"cores | 0.2 | 0.5 | met", "cores | 0.2 | 0.5 | inconclusive",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &text)
		}
	}
}
