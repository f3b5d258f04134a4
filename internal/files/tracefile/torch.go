package tracefile

import (
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
)

// This file knows the names of PyTorch's ranges, which are the same in Kineto's traces and under emit_nvtx.

// IsBackward reports whether autograd runs an operator: a node, which old releases
// name only by its class, or what DistributedDataParallel does after the last.
func IsBackward(name string) bool {
	return strings.HasPrefix(name, "autograd::engine::") ||
		strings.HasPrefix(name, "torch::autograd::") ||
		strings.HasPrefix(name, "torch.distributed.ddp.reducer::") ||
		strings.HasSuffix(strings.TrimRight(name, "0123456789"), "Backward")
}

// Stall returns the call that a range stands for, if PyTorch waits for a data loader or compiles in it.
func (r *Range) Stall() (call Call, found bool) {
	call = Call{Thread: r.Thread, Start: r.Start, End: r.End}
	switch {
	case strings.HasPrefix(r.Name, "enumerate(DataLoader)#"):
		call.Kind = activity.CallLoadData
		call.Name = "DataLoader.__next__"
	case r.Name == "_compile.compile_inner (dynamo_timed)", r.Name == "backward._backward_impl (dynamo_timed)":
		call.Kind = activity.CallCompile
		call.Name = "torch.compile"
	}
	return call, call.Kind != 0
}
