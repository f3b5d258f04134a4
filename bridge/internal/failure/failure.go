// Package failure decides which requests have failed on a device.
//
// A source reports errors as they come, often several for one failure. An allocation that is refused is no failure if
// its request then goes on (allocations.go). A fault ends a context, and fails the requests that had work in flight and
// all that come later (faults.go, suspects.go). Both verdicts wait a little, for what comes after the error.
//
// Start with [Judge].
package failure

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/interval"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/join"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/limits"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

const (
	// patience is how long a verdict waits for what follows an error. CUPTI is flushed several times meanwhile.
	patience = int64(time.Second)

	// holdMargin is how much longer than a verdict the summaries wait that are to carry it.
	holdMargin = int64(100 * time.Millisecond)
)

// Config is what a [Judge] works with.
type Config struct {
	Timeline *work.Timeline
	Devices  *work.Devices
	Scopes   *join.Scopes
	Joiner   join.Joiner

	// OwnerOf returns the owner of a scope, which may be nil.
	OwnerOf func(*join.Scope) work.Owner

	// Xids returns the codes of the Xid errors that a device may have had during an interval.
	Xids func(*work.Device, interval.Interval) []int64

	// MemoryBefore returns the driver's last reading of a device's memory before a time, if that is recent.
	MemoryBefore func(*work.Device, int64) (work.MemoryReading, bool)

	// Report takes each failure, with the scope of its request. That is nil for work outside any scope.
	Report func(*work.Failure, *join.Scope)
}

// A Judge follows the errors of one process. It is not safe for concurrent use.
type Judge struct {
	Config
	refusals    []*refusal
	incidents   []*incident
	history     history
	allocations allocationLog
	errors      []sighting // of the present batch
}

// NewJudge returns a judge that has seen no error.
func NewJudge(config Config) *Judge { return &Judge{Config: config, history: newHistory()} }

// A sighting is an error with the scope in which it was seen, which may be nil.
type sighting struct {
	activity.Failure
	scope *join.Scope
}

// Process takes a batch whose work has been joined, and reports the failures that have become certain.
func (j *Judge) Process(batch *activity.Batch) {
	j.allocations.add(batch.Allocations)
	j.collectErrors(batch)
	for _, known := range j.incidents {
		known.noteRecovery(batch)
	}
	for i := range j.errors {
		seen := &j.errors[i]
		if seen.Kind == activity.OutOfMemory {
			j.addRefusal(seen)
		} else {
			j.addFault(seen, batch)
		}
	}
	clear(j.errors)
	j.forgiveRetries(batch)
	j.judgeDue(j.Timeline.Now)
}

// Close reports the failures that still wait, since nothing will follow them.
func (j *Judge) Close() { j.judgeDue(math.MaxInt64) }

func (j *Judge) judgeDue(now int64) {
	j.judgeRefusals(now)
	for _, known := range j.incidents {
		if now >= known.due {
			j.judgeIncident(known)
		}
	}
}

// collectErrors lists the errors of a batch by their time, and notes the waits that have succeeded.
func (j *Judge) collectErrors(batch *activity.Batch) {
	j.errors = j.errors[:0]
	for _, f := range batch.Failures {
		j.addError(f)
	}
	for i := range batch.Calls {
		call := &batch.Calls[i]
		if call.Error == "" {
			j.history.noteCall(call)
		} else {
			j.addError(failureOfCall(call))
		}
	}
	slices.SortStableFunc(j.errors, func(a, b sighting) int { return cmp.Compare(a.Time, b.Time) })
}

func (j *Judge) addError(f activity.Failure) {
	if !f.Kind.Valid() {
		return
	}
	f.Time = j.Timeline.OrNow(f.Time)
	f.Error = clip.Text(f.Error, limits.MaxText)
	f.Call = clip.Text(f.Call, limits.MaxText)
	j.errors = append(j.errors, sighting{f, j.Scopes.FindForWork(f.Scope)})
}

// newFailure returns a failure with all that an error tells.
func (j *Judge) newFailure(errorType string, f *activity.Failure) *work.Failure {
	failure := &work.Failure{
		Type:  errorType,
		Time:  f.Time,
		Error: f.Error,
		Call:  f.Call,
		Bytes: int64(min(f.Bytes, math.MaxInt64)),
		Free:  int64(min(f.Free, math.MaxInt64)),
		Total: int64(min(f.Total, math.MaxInt64)),
	}
	var device *work.Device
	known := j.Devices.All()
	switch {
	case f.HasDevice:
		device = j.Devices.Find(f.Device)
	case len(known) == 1:
		device = known[0]
	}
	if device != nil {
		failure.Device = device.Identity.ID()
	}
	if f.Kind == activity.OutOfMemory {
		j.estimateFreeMemory(failure, device)
	}
	return failure
}

// holdSummaries keeps the summaries of a scope open until its verdict. The scope may be nil.
func holdSummaries(s *join.Scope, due int64) {
	if s != nil {
		s.HoldSummaries(due + holdMargin)
	}
}
