// Package ranks compares the ranks of distributed jobs, and finds those that the others wait for.
//
// The ranks of a job keep in step, so one that takes longer over its own work spends that much less time waiting in
// its collectives. The package therefore compares the time in collectives that no compute overlaps, step by step. It
// sums that time over all of a rank's communicators, so a rank that is late only because it waited is not blamed.
//
// Start with [Run]. An observer (observer.go) keeps what one process did. [Run.Compare] then finds which ranks are of
// one job and how their clocks differ (jobs.go), from the collectives that they share (match.go). It cuts each job's
// time into steps (steps.go, cycle.go), judges who is late in them (lateness.go, spells.go), and looks for the cause
// (cause.go). The result is a [Comparison], which words.go puts into sentences. [Run.CompareTrace] (trace.go) does the
// same for one step.
package ranks

import (
	"cmp"
	"slices"
)

// defaultLimit is as many files as a folder may have.
const defaultLimit = 1 << 14

// A Run gathers the ranks of any number of jobs, in bounded memory. The zero value is empty. It is not safe for
// concurrent use.
type Run struct {
	// Limit is the number of processes that are kept, or zero for a default. Past it, the oldest that has ended is
	// forgotten.
	Limit int

	processes []*process // those that have had a collective
	leftOut   int
	version   uint64

	focus func(trace [16]byte) bool // see Focus
}

// add keeps a process, unless all the places are taken by processes that still run.
func (r *Run) add(p *process) {
	if len(r.processes) >= cmp.Or(r.Limit, defaultLimit) {
		r.leftOut++
		oldest := slices.IndexFunc(r.processes, func(p *process) bool { return p.hasEnded })
		if oldest < 0 {
			return
		}
		r.processes = slices.Delete(r.processes, oldest, oldest+1)
	}
	r.processes = append(r.processes, p)
}

// Merge adds what another run has gathered so far. The runs then share only what no longer changes, so they may be
// used on different goroutines.
func (r *Run) Merge(other *Run) {
	for _, p := range other.processes {
		if !p.hasEnded {
			p = p.clone()
		}
		r.add(p)
	}
	r.leftOut += other.leftOut
	r.version += other.version
}

// Version changes whenever the result of [Run.Compare] may.
func (r *Run) Version() uint64 { return r.version }

// members returns the ranks in their order.
func (r *Run) members() []*member {
	var members []*member
	for _, p := range r.processes {
		for _, d := range p.devices {
			if d.usage.collectives > 0 {
				members = append(members, &member{process: p, device: d})
			}
		}
	}
	slices.SortStableFunc(members, compareMembers)
	return members
}

// Compare returns what each rank spent in collectives, and which ranks the others waited for.
func (r *Run) Compare() Comparison {
	c := Comparison{LeftOut: r.leftOut}
	var alone []Rank
	for _, j := range findJobs(r.members()) {
		if len(j.members) == 1 {
			alone = append(alone, j.members[0].describe(j.members[0].device.usage))
		} else {
			c.addJob(j)
		}
	}
	c.Ranks = append(c.Ranks, alone...)
	return c
}

// median returns the middle of some values, which it sorts, or the mean of the two in the middle.
func median[T int64 | float64](values []T) T {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	lower := values[(len(values)-1)/2]
	return lower + (values[len(values)/2]-lower)/2
}

// medianWithout returns the median of two or more sorted values, with one of them left out.
func medianWithout(sorted []float64, own float64) float64 {
	place, _ := slices.BinarySearch(sorted, own)
	other := func(i int) float64 {
		if i >= place {
			i++
		}
		return sorted[i]
	}
	others := len(sorted) - 1
	return (other((others-1)/2) + other(others/2)) / 2
}
