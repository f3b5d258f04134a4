package diagnose

import (
	"cmp"
	"slices"
)

const (
	// maxCauses is the number of causes that a finding keeps.
	maxCauses = 8

	// maxTraces is the number of traces that a finding blames.
	maxTraces = 5
)

// A Finding names one cause of lost time, in one request or in many.
type Finding struct {
	// Kind is a value of gpu.finding.
	Kind string

	// Lost estimates the nanoseconds that removing the cause would save. Where the GPU is the limit, it is the time
	// of the GPU's work.
	Lost int64

	Evidence Evidence

	// Traces are the traces to blame, worst first. For queued_behind they are those that ran first. For any other
	// finding they are those that lost most.
	Traces []Blame
}

// A Blame is a trace with the time for which it is blamed.
type Blame struct {
	Trace [16]byte
	Time  int64
}

// Evidence is what a finding rests on. Every number is a sum, so that the evidence of many requests adds up.
// Each rule says what it counts in Count, Time, Bytes and Causes.
type Evidence struct {
	// Wall is the time that was examined.
	Wall int64

	Count, Time, Bytes int64

	// Victims counts the requests that failed for the fault of another.
	Victims int64

	// IsEstimate says that some of the time lost was not seen, and is deduced.
	IsEstimate bool

	// Causes are the largest by time, and are merged by name.
	Causes []Cause

	// Lines are those of the program whose calls cost most, worst first. They need stacks.
	Lines []Line
}

// A Cause is a named piece of evidence, such as a call, a kernel or a reason for throttling.
type Cause struct {
	Name        string
	Count, Time int64
}

// Message returns one sentence that names the cause, with the evidence.
func (f *Finding) Message() string { return f.withLine(ruleOf(f.Kind).message(f)) }

// Advice returns one sentence that says what to try.
func (f *Finding) Advice() string { return ruleOf(f.Kind).advice(f) }

// IsLimit reports whether the finding says that the GPU itself was the limit, which is no fault.
func (f *Finding) IsLimit() bool { return ruleOf(f.Kind).rank == rankLimit }

// Clone returns a copy that shares nothing with f.
func (f *Finding) Clone() Finding {
	clone := *f
	clone.Evidence.Causes = slices.Clone(f.Evidence.Causes)
	clone.Evidence.Lines = slices.Clone(f.Evidence.Lines)
	clone.Traces = slices.Clone(f.Traces)
	return clone
}

// Merge adds a finding of the same kind.
func (f *Finding) Merge(other *Finding) {
	f.Lost += other.Lost
	f.Evidence.Wall += other.Evidence.Wall
	f.Evidence.Count += other.Evidence.Count
	f.Evidence.Time += other.Evidence.Time
	f.Evidence.Bytes += other.Evidence.Bytes
	f.Evidence.Victims += other.Evidence.Victims
	f.Evidence.IsEstimate = f.Evidence.IsEstimate || other.Evidence.IsEstimate
	for _, cause := range other.Evidence.Causes {
		f.Evidence.AddCause(cause)
	}
	f.Evidence.blameLines(other.Evidence.Lines)
	for _, blame := range other.Traces {
		f.blame(blame)
	}
}

// chiefCause returns the cause with the most time, or the zero value if there is none.
func (f *Finding) chiefCause() Cause {
	if len(f.Evidence.Causes) == 0 {
		return Cause{}
	}
	return f.Evidence.Causes[0]
}

// AddCause adds to the cause of the same name. Past the limit, it forgets the cause with the least time.
func (e *Evidence) AddCause(cause Cause) {
	i := slices.IndexFunc(e.Causes, func(c Cause) bool { return c.Name == cause.Name })
	if i < 0 {
		e.Causes = append(e.Causes, cause)
	} else {
		e.Causes[i].Count += cause.Count
		e.Causes[i].Time += cause.Time
	}
	slices.SortStableFunc(e.Causes, func(a, b Cause) int { return cmp.Compare(b.Time, a.Time) })
	e.Causes = e.Causes[:min(len(e.Causes), maxCauses)]
}

// blame adds to the time for which a trace is blamed. It ignores the zero trace.
func (f *Finding) blame(blame Blame) {
	if blame.Trace == [16]byte{} {
		return
	}
	i := slices.IndexFunc(f.Traces, func(b Blame) bool { return b.Trace == blame.Trace })
	if i < 0 {
		f.Traces = append(f.Traces, blame)
	} else {
		f.Traces[i].Time += blame.Time
	}
	slices.SortStableFunc(f.Traces, func(a, b Blame) int { return cmp.Compare(b.Time, a.Time) })
	f.Traces = f.Traces[:min(len(f.Traces), maxTraces)]
}

// SortFindings puts the worst first: failures, then faults by the time that they lost, then the GPU's own limit.
func SortFindings(findings []Finding) { slices.SortStableFunc(findings, CompareFindings) }

// CompareFindings is the order of [SortFindings].
func CompareFindings(a, b Finding) int {
	return cmp.Or(cmp.Compare(ruleOf(a.Kind).rank, ruleOf(b.Kind).rank), cmp.Compare(b.Lost, a.Lost))
}
