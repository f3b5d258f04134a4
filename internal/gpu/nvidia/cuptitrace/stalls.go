package cuptitrace

import (
	"cmp"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/aging"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/apiname"
	"github.com/otelgpu/opentelemetry-gpu/internal/gpu/nvidia/cuda"
)

// maxKnownKernels bounds the names of the kernels that are known to have run.
const maxKnownKernels = 1 << 13

// stalls turns the API calls that held their thread, or that failed, into [activity.Call] values.
//
// CUPTI's record of a call does not say what the call did. But the records of its copies, its allocation or its
// kernel come just before it, with the same correlation id, and so the latest of those are noted here.
type stalls struct {
	bytes   uint64
	bytesOf uint32 // the correlation id of the call that copied or allocated them

	knownKernels aging.Map[string, struct{}]
	firstRunOf   uint32 // the correlation id of the latest call that launched a kernel for the first time

	lastAdded uint32 // the correlation id of the call that was added last
}

// noteBytes notes a copy or an allocation. One call may make several.
func (s *stalls) noteBytes(correlation uint32, bytes uint64) {
	if correlation != s.bytesOf {
		s.bytesOf = correlation
		s.bytes = 0
	}
	s.bytes += bytes
}

// noteKernel notes a kernel that may be running for the first time.
func (s *stalls) noteKernel(correlation uint32, name string) {
	_, known := s.knownKernels.Get(name)
	if !known {
		s.firstRunOf = correlation
	}
	s.knownKernels.Put(name, struct{}{})
}

// add adds a call that matters. wide is its widened correlation id.
func (s *stalls) add(batch *activity.Batch, call *Call, function *apiname.Function, scope, wide uint64) {
	added := activity.Call{
		Kind:        function.Kind,
		Thread:      call.Thread,
		Scope:       scope,
		Name:        function.Name,
		Start:       call.Start,
		End:         call.End,
		Correlation: wide,
		Error:       cuda.ErrorName(call.Result, call.Runtime),
	}
	if call.Correlation == s.bytesOf {
		added.Bytes = s.bytes
	}
	// The driver loads a kernel, and compiles it if it must, inside its first launch.
	if added.Kind == activity.CallLaunch && call.Correlation == s.firstRunOf && call.Result == 0 {
		added.Kind = activity.CallLoad
	}

	// CUPTI may record the driver's call within one of the runtime too. The runtime's then takes its place.
	last := len(batch.Calls) - 1
	if last >= 0 && call.Correlation == s.lastAdded && encloses(&added, &batch.Calls[last]) {
		added.Scope = cmp.Or(added.Scope, batch.Calls[last].Scope)
		batch.Calls = batch.Calls[:last]
	}
	batch.Calls = append(batch.Calls, added)
	s.lastAdded = call.Correlation
}

// encloses reports whether inner lies within outer, and is of the same kind and thread.
func encloses(outer, inner *activity.Call) bool {
	alike := outer.Kind == inner.Kind && outer.Thread == inner.Thread
	return alike && outer.Start <= inner.Start && inner.End <= outer.End
}
