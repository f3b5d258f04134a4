package failure

import "github.com/otelgpu/opentelemetry-gpu/activity"

// kindsByError has the errors that fail a request, by their names in CUDA's driver, CUDA's runtime and HIP.
// internal/gpu/capture/cuda_faults.h has the same faults by their numbers.
var kindsByError = map[string]activity.FailureKind{
	"CUDA_ERROR_OUT_OF_MEMORY":  activity.OutOfMemory,
	"cudaErrorMemoryAllocation": activity.OutOfMemory,
	"hipErrorOutOfMemory":       activity.OutOfMemory,

	"CUDA_ERROR_ECC_UNCORRECTABLE":     activity.DeviceFault,
	"CUDA_ERROR_NVLINK_UNCORRECTABLE":  activity.DeviceFault,
	"CUDA_ERROR_CONTAINED":             activity.DeviceFault,
	"CUDA_ERROR_ILLEGAL_ADDRESS":       activity.DeviceFault,
	"CUDA_ERROR_LAUNCH_TIMEOUT":        activity.DeviceFault,
	"CUDA_ERROR_ASSERT":                activity.DeviceFault,
	"CUDA_ERROR_HARDWARE_STACK_ERROR":  activity.DeviceFault,
	"CUDA_ERROR_ILLEGAL_INSTRUCTION":   activity.DeviceFault,
	"CUDA_ERROR_MISALIGNED_ADDRESS":    activity.DeviceFault,
	"CUDA_ERROR_INVALID_ADDRESS_SPACE": activity.DeviceFault,
	"CUDA_ERROR_INVALID_PC":            activity.DeviceFault,
	"CUDA_ERROR_LAUNCH_FAILED":         activity.DeviceFault,
	"CUDA_ERROR_TENSOR_MEMORY_LEAK":    activity.DeviceFault,

	"cudaErrorECCUncorrectable":    activity.DeviceFault,
	"cudaErrorNvlinkUncorrectable": activity.DeviceFault,
	"cudaErrorContained":           activity.DeviceFault,
	"cudaErrorIllegalAddress":      activity.DeviceFault,
	"cudaErrorLaunchTimeout":       activity.DeviceFault,
	"cudaErrorAssert":              activity.DeviceFault,
	"cudaErrorHardwareStackError":  activity.DeviceFault,
	"cudaErrorIllegalInstruction":  activity.DeviceFault,
	"cudaErrorMisalignedAddress":   activity.DeviceFault,
	"cudaErrorInvalidAddressSpace": activity.DeviceFault,
	"cudaErrorInvalidPc":           activity.DeviceFault,
	"cudaErrorLaunchFailure":       activity.DeviceFault,
	"cudaErrorTensorMemoryLeak":    activity.DeviceFault,

	"hipErrorECCNotCorrectable": activity.DeviceFault,
	"hipErrorIllegalAddress":    activity.DeviceFault,
	"hipErrorLaunchTimeOut":     activity.DeviceFault,
	"hipErrorAssert":            activity.DeviceFault,
	"hipErrorLaunchFailure":     activity.DeviceFault,
}

// failureOfCall returns what a call with an error tells. Its kind is not valid if the error fails no request.
func failureOfCall(call *activity.Call) activity.Failure {
	f := activity.Failure{
		Kind:   kindsByError[call.Error],
		Time:   call.End,
		Scope:  call.Scope,
		Thread: call.Thread,
		Error:  call.Error,
		Call:   call.Name,
	}
	// The launch of a call that has failed must not count as work that was in flight before the error.
	mayLaunch := call.Kind == activity.CallLaunch || call.Kind == activity.CallCopy
	if mayLaunch && call.Correlation != 0 {
		f.Time = call.Start
	}
	if call.Kind == activity.CallAllocate {
		f.Bytes = call.Bytes
	}
	return f
}
