package failure

import (
	"cmp"
	"math"
	"slices"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/account"
	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

const (
	// maxWitnesses bounds the requests that wait for the verdict on one fault. At the bound, it comes early.
	maxWitnesses = 1 << 12

	// failedGeneration is the size of a generation of the requests that are known to have failed by one fault.
	failedGeneration = 1 << 12

	// judged is the time at which an incident is due once it has had its verdict.
	judged = math.MaxInt64
)

// An incident is one fault of a device, with all the errors that follow from it.
type incident struct {
	first activity.Failure // the earliest error, with the device if any has told that
	due   int64

	// recovered is when the device first ran work that was launched after the fault, or zero. The program has made
	// a new context then, and a later error is of another fault.
	recovered int64

	// witnesses has the first error of each request, until the verdict.
	witnesses []sighting
	failed    aging.Map[uint64, struct{}] // the witnesses, and the requests that have been reported

	verdict *work.Failure // what all of its failures have in common; nil until it is due
}

func (in *incident) mayBeOn(device uint32) bool {
	return !in.first.HasDevice || in.first.Device == device
}

func (in *incident) noteRecovery(batch *activity.Batch) {
	note := func(device uint32, start int64) {
		if start > in.first.Time && in.mayBeOn(device) {
			in.recovered = min(cmp.Or(in.recovered, start), start)
		}
	}
	for i := range batch.Records {
		r := &batch.Records[i]
		if r.End > r.Start {
			note(r.Device, r.Start)
		}
	}
	for i := range batch.Runs {
		run := &batch.Runs[i]
		if !run.Untimed {
			note(run.Device, run.Launched)
		}
	}
}

func (j *Judge) addFault(seen *sighting, batch *activity.Batch) {
	in := j.incidentOf(seen, batch)
	if in.verdict == nil {
		in.noteError(&seen.Failure)
	}
	_, hasFailed := in.failed.Get(account.RequestID(seen.scope))
	if hasFailed || seen.Thread == 0 {
		return
	}
	in.failed.Put(account.RequestID(seen.scope), struct{}{})
	if in.verdict != nil {
		j.reportFault(in, semconv.ErrorContextLost, seen)
		return
	}
	in.witnesses = append(in.witnesses, *seen)
	holdSummaries(seen.scope, in.due)
	if len(in.witnesses) == maxWitnesses {
		j.judgeIncident(in)
	}
}

// noteError keeps the earliest time, and the first device that is named.
func (in *incident) noteError(f *activity.Failure) {
	in.first.Time = min(in.first.Time, f.Time)
	if f.HasDevice && !in.first.HasDevice {
		in.first.Device = f.Device
		in.first.HasDevice = true
	}
}

// incidentOf returns the incident that an error follows from, which may be a new one.
func (j *Judge) incidentOf(seen *sighting, batch *activity.Batch) *incident {
	i := slices.IndexFunc(j.incidents, func(in *incident) bool { return !seen.HasDevice || in.mayBeOn(seen.Device) })
	if i >= 0 {
		in := j.incidents[i]
		if in.recovered == 0 || seen.Time < in.recovered {
			return in
		}
		j.judgeIncident(in)
		j.incidents = slices.Delete(j.incidents, i, i+1)
	}
	// There is at most one incident for each device that the process can have.
	if seen.HasDevice && j.Devices.Find(seen.Device) == nil {
		seen.HasDevice = false
		return j.incidentOf(seen, batch)
	}
	in := &incident{first: seen.Failure, due: j.Timeline.Now + patience}
	in.failed.Limit = failedGeneration
	in.noteRecovery(batch)
	j.incidents = append(j.incidents, in)
	for _, flight := range j.inFlight(in) {
		holdSummaries(flight.Scope, in.due)
	}
	return in
}

// judgeIncident reports the requests that may have caused a fault, and then the others that have got its error.
func (j *Judge) judgeIncident(in *incident) {
	if in.verdict != nil {
		return
	}
	in.due = judged
	slices.SortStableFunc(in.witnesses, func(a, b sighting) int { return cmp.Compare(a.Time, b.Time) })
	flights := j.inFlight(in)
	suspects := in.suspects(flights)
	in.placeOnDevice(flights)
	in.verdict = j.newFailure(semconv.ErrorDeviceFault, &in.first)
	in.verdict.Kernels = kernelNames(flights)
	in.verdict.Xids = j.xidsOf(in)
	for i := range suspects {
		in.verdict.Suspects = append(in.verdict.Suspects, j.OwnerOf(suspects[i].scope))
	}
	for i := range suspects {
		in.failed.Put(account.RequestID(suspects[i].scope), struct{}{})
		j.reportFault(in, semconv.ErrorDeviceFault, &suspects[i])
	}
	for i := range in.witnesses {
		if indexOfRequest(suspects, in.witnesses[i].scope) < 0 {
			j.reportFault(in, semconv.ErrorContextLost, &in.witnesses[i])
		}
	}
	in.witnesses = nil
}

func (j *Judge) reportFault(in *incident, errorType string, seen *sighting) {
	failure := *in.verdict
	failure.Type = errorType
	failure.Time = seen.Time
	failure.Call = seen.Call
	j.Report(&failure, seen.scope)
}
