package cuda

import "strconv"

// errorNames has the results with which launches, waits, allocations and loads commonly fail. The driver and the
// runtime give a result the same number and different names. The reader of the records may have no driver to ask.
var errorNames = map[uint32]struct{ driver, runtime string }{
	1:   {"CUDA_ERROR_INVALID_VALUE", "cudaErrorInvalidValue"},
	2:   {"CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation"},
	3:   {"CUDA_ERROR_NOT_INITIALIZED", "cudaErrorInitializationError"},
	4:   {"CUDA_ERROR_DEINITIALIZED", "cudaErrorCudartUnloading"},
	9:   {"", "cudaErrorInvalidConfiguration"},
	46:  {"CUDA_ERROR_DEVICE_UNAVAILABLE", "cudaErrorDevicesUnavailable"},
	98:  {"", "cudaErrorInvalidDeviceFunction"},
	100: {"CUDA_ERROR_NO_DEVICE", "cudaErrorNoDevice"},
	101: {"CUDA_ERROR_INVALID_DEVICE", "cudaErrorInvalidDevice"},
	200: {"CUDA_ERROR_INVALID_IMAGE", "cudaErrorInvalidKernelImage"},
	201: {"CUDA_ERROR_INVALID_CONTEXT", "cudaErrorDeviceUninitialized"},
	209: {"CUDA_ERROR_NO_BINARY_FOR_GPU", "cudaErrorNoKernelImageForDevice"},
	214: {"CUDA_ERROR_ECC_UNCORRECTABLE", "cudaErrorECCUncorrectable"},
	218: {"CUDA_ERROR_INVALID_PTX", "cudaErrorInvalidPtx"},
	220: {"CUDA_ERROR_NVLINK_UNCORRECTABLE", "cudaErrorNvlinkUncorrectable"},
	222: {"CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "cudaErrorUnsupportedPtxVersion"},
	226: {"CUDA_ERROR_CONTAINED", "cudaErrorContained"},
	400: {"CUDA_ERROR_INVALID_HANDLE", "cudaErrorInvalidResourceHandle"},
	401: {"CUDA_ERROR_ILLEGAL_STATE", "cudaErrorIllegalState"},
	500: {"CUDA_ERROR_NOT_FOUND", "cudaErrorSymbolNotFound"},
	700: {"CUDA_ERROR_ILLEGAL_ADDRESS", "cudaErrorIllegalAddress"},
	701: {"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "cudaErrorLaunchOutOfResources"},
	702: {"CUDA_ERROR_LAUNCH_TIMEOUT", "cudaErrorLaunchTimeout"},
	709: {"CUDA_ERROR_CONTEXT_IS_DESTROYED", "cudaErrorContextIsDestroyed"},
	710: {"CUDA_ERROR_ASSERT", "cudaErrorAssert"},
	712: {"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", "cudaErrorHostMemoryAlreadyRegistered"},
	713: {"CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED", "cudaErrorHostMemoryNotRegistered"},
	714: {"CUDA_ERROR_HARDWARE_STACK_ERROR", "cudaErrorHardwareStackError"},
	715: {"CUDA_ERROR_ILLEGAL_INSTRUCTION", "cudaErrorIllegalInstruction"},
	716: {"CUDA_ERROR_MISALIGNED_ADDRESS", "cudaErrorMisalignedAddress"},
	717: {"CUDA_ERROR_INVALID_ADDRESS_SPACE", "cudaErrorInvalidAddressSpace"},
	718: {"CUDA_ERROR_INVALID_PC", "cudaErrorInvalidPc"},
	719: {"CUDA_ERROR_LAUNCH_FAILED", "cudaErrorLaunchFailure"},
	720: {"CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE", "cudaErrorCooperativeLaunchTooLarge"},
	721: {"CUDA_ERROR_TENSOR_MEMORY_LEAK", "cudaErrorTensorMemoryLeak"},
	800: {"CUDA_ERROR_NOT_PERMITTED", "cudaErrorNotPermitted"},
	801: {"CUDA_ERROR_NOT_SUPPORTED", "cudaErrorNotSupported"},
	900: {"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "cudaErrorStreamCaptureUnsupported"},
	901: {"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "cudaErrorStreamCaptureInvalidated"},
	904: {"CUDA_ERROR_STREAM_CAPTURE_UNJOINED", "cudaErrorStreamCaptureUnjoined"},
	906: {"CUDA_ERROR_STREAM_CAPTURE_IMPLICIT", "cudaErrorStreamCaptureImplicit"},
	999: {"CUDA_ERROR_UNKNOWN", "cudaErrorUnknown"},
}

// ErrorName returns the name of a CUresult, or of a cudaError_t if ofRuntime is set. It is empty for success,
// and has the number of a rare result.
func ErrorName(result uint32, ofRuntime bool) string {
	if result == 0 {
		return ""
	}
	name := errorNames[result].driver
	if ofRuntime {
		name = errorNames[result].runtime
	}
	if name == "" {
		return "CUDA error " + strconv.FormatUint(uint64(result), 10)
	}
	return name
}
