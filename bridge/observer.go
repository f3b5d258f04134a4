package bridge

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/cost"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/naming"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/kernelname"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// An Observer sees all the work that a bridge has joined, sampled or not, or all the samples that a node has taken.
// The report, the viewer's timeline and the Perfetto writer are observers.
//
// An observer serves one bridge or one node, which calls it on its own goroutine. Times are on the timeline of the
// batches. An observer must not keep or change what a pointer argument refers to.
type Observer interface {
	// Batch comes before every other event that the batch causes. The clock includes the batch's calibrations.
	Batch(*activity.Batch, Clock)

	// ScopeBegan reports a new scope.
	ScopeBegan(*Scope)

	// ScopeEnded comes once for each scope that began, and before Closed. Of the events of one batch, the ends of
	// earlier scopes come first. The new scopes follow, each directly followed by its end if the batch has that too.
	ScopeEnded(ScopeEnd)

	// Record reports a record that has been counted.
	Record(*Record)

	// Sample reports a valid counter sample: that of a device from a node, or that of a kernel from a bridge.
	Sample(Sample)

	// Log reports text that the program logged.
	Log(activity.Log, Owner)

	// Measure repeats each measurement that the sink gets.
	Measure(Measurement)

	// RenameOperation reports that a pattern has replaced a one-off name, under which earlier records came.
	RenameOperation(name, pattern string)

	// Closed reports that the bridge or node has been closed. Only [Bridge.Measure] causes events after it.
	Closed()
}

// A LightObserver is an [Observer] that also sees the work of light mode. Other observers see only its measurements.
type LightObserver interface {
	Observer

	// LevelChanged reports the first capture level of a process in light mode, and each change of it. It does not
	// report a level that is restated. It comes before the scopes, records and runs of its batch. An implausible time
	// has been replaced by the time of the batch.
	LevelChanged(activity.LevelChange)

	// Run reports a run that has been counted.
	Run(*Run)
}

// A DiagnosisObserver is an [Observer] that is also told where the time of each request went, sampled or not.
type DiagnosisObserver interface {
	Observer

	// Diagnosed reports a stretch of a request's time, or a finding about the process. It comes after the records
	// and runs of that stretch. An observer that keeps the diagnosis keeps its Clone.
	Diagnosed(*Diagnosis)
}

// An Owner is what a scope's work is done for. The zero value stands for no scope.
type Owner = work.Owner

// A Scope is a scope that has begun. An implausible start has been replaced by the time of the batch.
type Scope struct {
	activity.Scope
	Owner Owner

	// Ended says that the scope ended, at End, within the batch in which it began. An observer may then store
	// the scope whole and ignore the ScopeEnded that follows.
	Ended bool
	End   int64
}

// A ScopeEnd is the end of a scope. An implausible time has been replaced by the time of the batch.
type ScopeEnd struct {
	ID   uint64
	Time int64

	// Unfinished says that the program never ended the scope: the bridge forgot it, or was closed.
	Unfinished bool
}

// A Stack is where in the program some work was launched: the frames, the layer of the model, and the operator.
// It never changes, so an observer may keep the pointer and use it as a key.
type Stack = work.Stack

// A Range stands for the ranges, CPU samples, steps or request batches of one name, with those around them.
// It never changes, so an observer may keep the pointer and use it as a key.
type Range = naming.Range

// A CostPart is the fraction of some work that one group of a request batch's members pays for. The parts of a
// whole number add up to it exactly.
type CostPart = cost.Part

// A Labelling is what the scope of some work says about it, beyond its owner. An observer may keep all of it.
type Labelling struct {
	// Ranges is the innermost range around the launch, or nil.
	Ranges *Range

	// Attributes are those of the scope's metrics. They are nil for work with no scope.
	Attributes *attribute.Set

	// Parts take the place of Attributes if the members of a request batch have attributes or phases of their own.
	Parts []CostPart
}

// A Record is a piece of device work, with the times that its span would have.
type Record struct {
	activity.Record
	Names *kernelname.Name // An observer may keep this pointer.
	Stack *Stack           // where the work was launched, or nil. An observer may keep this pointer too.
	Owner Owner
	Labelling

	Request    uint64 // as in the diagnoses that account for the work
	Launched   int64  // the time of the launch, or zero if that is unknown
	Thread     uint32 // the thread, or the goroutine's lane, that launched the work
	Correction int64  // how far the record was moved so that it does not start before its launch
}

// A Run is a run of launches, with the times that its summary counts. It starts no earlier than its first launch.
// Its Thread is the goroutine's lane, if its scope has one.
type Run struct {
	activity.Run
	Owner Owner
	Labelling

	Request uint64 // as in the diagnoses that account for the work

	// Names has the name of each tally, such as that of a kernel or "memcpy HtoD". An observer may keep the
	// pointers, but not the list.
	Names []*kernelname.Name
}

// A Sample is a counter sample with the metric that it feeds.
type Sample struct {
	*activity.CounterSample
	Metric *semconv.Metric
	Role   activity.Role // of a sampled hardware counter, or zero

	// ByStart says that the sample is of the one kernel of its launch that starts when the sample does.
	ByStart bool
}

// NopObserver ignores every event. An observer embeds it and overrides the methods that it needs.
type NopObserver struct{}

// Batch implements [Observer].
func (NopObserver) Batch(*activity.Batch, Clock) {}

// ScopeBegan implements [Observer].
func (NopObserver) ScopeBegan(*Scope) {}

// ScopeEnded implements [Observer].
func (NopObserver) ScopeEnded(ScopeEnd) {}

// Record implements [Observer].
func (NopObserver) Record(*Record) {}

// LevelChanged implements [LightObserver].
func (NopObserver) LevelChanged(activity.LevelChange) {}

// Run implements [LightObserver].
func (NopObserver) Run(*Run) {}

// Diagnosed implements [DiagnosisObserver].
func (NopObserver) Diagnosed(*Diagnosis) {}

// Sample implements [Observer].
func (NopObserver) Sample(Sample) {}

// Log implements [Observer].
func (NopObserver) Log(activity.Log, Owner) {}

// Measure implements [Observer].
func (NopObserver) Measure(Measurement) {}

// RenameOperation implements [Observer].
func (NopObserver) RenameOperation(_, _ string) {}

// Closed implements [Observer].
func (NopObserver) Closed() {}
