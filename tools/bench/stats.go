//go:build linux

package main

import (
	"math"
	"slices"
)

// leastPairs is how many a verdict needs.
const leastPairs = 30

// An estimate is the geometric mean of paired ratios, with its one-sided 95% bounds. A
// median would hide a cost that falls in few blocks, as that of a flush does.
type estimate struct {
	pairs               int
	ratio, lower, upper float64
}

// estimateRatio takes the ratios by the processes that gave them. Those of one pair of
// processes share that pair's luck, so the bounds are the wider of two: with each ratio
// as an observation, and with each pair of processes as one.
func estimateRatio(groups [][]float64) estimate {
	var all, means []float64
	for _, group := range groups {
		for _, ratio := range group {
			all = append(all, math.Log(ratio))
		}
		if len(group) > 0 {
			means = append(means, mean(all[len(all)-len(group):]))
		}
	}
	centre, width := mean(all), max(margin(all), margin(means))
	return estimate{len(all), math.Exp(centre), math.Exp(centre - width), math.Exp(centre + width)}
}

func (e estimate) verdict(target float64) string {
	switch {
	case e.pairs >= leastPairs && e.upper <= target:
		return "met"
	case e.pairs >= leastPairs && e.lower > target:
		return "missed"
	}
	return "inconclusive"
}

// margin is the distance from the mean to its one-sided 95% bound, by Student's t.
func margin(values []float64) float64 {
	n := float64(len(values))
	if n < 2 {
		return math.Inf(1)
	}
	centre, squares := mean(values), 0.0
	for _, v := range values {
		squares += (v - centre) * (v - centre)
	}
	return student(len(values)-1) * math.Sqrt(squares/(n-1)/n)
}

// student returns the 95th percentile of the t distribution.
func student(freedom int) float64 {
	if few := []float64{6.314, 2.920, 2.353, 2.132, 2.015, 1.943, 1.895, 1.860, 1.833}; freedom <= len(few) {
		return few[freedom-1]
	}
	const z = 1.644854 // the normal distribution's, which a series in 1/n corrects
	n := float64(freedom)
	return z + (z*z*z+z)/(4*n) + (5*z*z*z*z*z+16*z*z*z+3*z)/(96*n*n)
}

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
