// Package explain sums the bridge's diagnoses of single requests into the explanation of a run, or of one trace.
// It has no rules of its own for findings, and package report puts its result into text.
//
// Start with [Run]. An observer (observer.go) follows one process and sets its warm-up aside (warmup.go). When the
// process ends, its findings (findings.go) and the times of its requests (distribution.go) are added to the run.
// [Run.Explain] then returns an [Explanation], which is what `otelgpu explain --json` prints.
package explain

import (
	"cmp"
	"maps"
	"slices"
)

const (
	// maxOperations is the number of operations that are kept apart. Further ones are summed as [OtherOperations].
	maxOperations = 256

	// maxProcesses is the number of processes that are listed. Further ones count only in the totals.
	maxProcesses = 1024

	// maxName is the length in bytes to which a name is cut.
	maxName = 256
)

// These stand in the place of an operation's name.
const (
	// Unscoped is for work that was launched in no scope.
	Unscoped = "(outside any scope)"

	// OtherOperations is for all the operations that did not fit.
	OtherOperations = "(others)"
)

// A Run gathers what explains the processes of a run, in bounded memory. The zero value is empty. It is not safe for
// concurrent use.
type Run struct {
	findings   findingTable
	warmUp     warmUp
	operations map[string]*operation

	processes []*Process
	unlisted  Process // the sum of the processes past maxProcesses

	focus *focus // nil unless one trace is to be explained
}

// Merge adds what another run has gathered, apart from its focus. It keeps no part of other.
func (r *Run) Merge(other *Run) {
	r.findings.merge(&other.findings)
	r.warmUp.merge(&other.warmUp)
	for name, o := range other.operations {
		r.operation(name).merge(o)
	}
	for _, p := range other.processes {
		clone := *p
		r.addProcess(&clone)
	}
	r.unlisted.add(&other.unlisted)
}

// operation finds or makes an operation.
func (r *Run) operation(name string) *operation {
	if r.operations == nil {
		r.operations = map[string]*operation{}
	}
	name = fitName(r.operations, name)
	if r.operations[name] == nil {
		r.operations[name] = &operation{}
	}
	return r.operations[name]
}

// fitName returns the name under which a table of operations takes one, which is [OtherOperations] if it is full.
func fitName[T any](table map[string]T, name string) string {
	if _, isKnown := table[name]; !isKnown && len(table) >= maxOperations {
		return OtherOperations
	}
	return name
}

// addProcess lists a process, and returns where its further time is to be added.
func (r *Run) addProcess(p *Process) *Process {
	if len(r.processes) >= maxProcesses {
		r.unlisted.add(p)
		return &r.unlisted
	}
	r.processes = append(r.processes, p)
	return p
}

// Findings returns the findings of the processes that have ended, worst first. Their warm-up has no part in them,
// unless it failed.
func (r *Run) Findings() []Finding { return r.findings.list() }

// Explain returns the explanation of the processes that have ended, or of the trace that [Run.Focus] has named.
// It fails only if that names no trace or several.
func (r *Run) Explain() (*Explanation, error) {
	if r.focus != nil {
		return r.explainTrace()
	}
	e := &Explanation{Findings: r.Findings(), WarmUp: r.warmUp.describe()}
	total := r.unlisted
	for _, p := range r.processes {
		total.add(p)
		e.Processes = append(e.Processes, Process{Identity: p.Identity, GPUs: p.GPUs, Usage: p.withIdle()})
	}
	e.Usage = total.withIdle()
	slices.SortStableFunc(e.Processes, func(a, b Process) int { return a.compare(b.Identity) })

	for _, name := range slices.Sorted(maps.Keys(r.operations)) {
		e.Operations = append(e.Operations, r.operations[name].describe(name))
	}
	slices.SortStableFunc(e.Operations, func(a, b Operation) int { return cmp.Compare(b.Wall, a.Wall) })
	return e, nil
}
