// cuGetProcAddress, and a function that is newer than any library in front of the driver.

#include <string.h>

#include "driver.h"

// What cuGetProcAddress_v2 says of a search.
enum { FOUND, SYMBOL_NOT_FOUND, VERSION_NOT_SUFFICIENT };

// One form of a function. The forms of a name are listed from the oldest on.
struct form {
	const char *name;
	int since; // the version of CUDA that brought it
	void *function;
	void *per_thread_function;
	int per_thread_since;
};

enum { FIRST_PER_THREAD_VERSION = 7000 };

#define PLAIN(name, suffix, since) {#name, since, name##suffix, NULL, 0}
#define WITH(per_thread, name, suffix, since) \
	{#name, since, name##suffix, name##suffix##per_thread, \
	 since > FIRST_PER_THREAD_VERSION ? since : FIRST_PER_THREAD_VERSION}

static const struct form forms[] = {
	PLAIN(cuInit, , 2000),
	PLAIN(cuDriverGetVersion, , 2020),
	PLAIN(cuGetErrorName, , 6000),
	PLAIN(cuGetProcAddress, , 11030),
	PLAIN(cuGetProcAddress, _v2, 12000),
	PLAIN(cuGetExportTable, , 3000),
	PLAIN(cuDeviceGet, , 2000),
	PLAIN(cuDeviceGetCount, , 2000),
	PLAIN(cuDeviceGetName, , 2000),
	PLAIN(cuDeviceGetUuid, , 9020),
	PLAIN(cuDeviceGetUuid, _v2, 11040),
	PLAIN(cuDevicePrimaryCtxRetain, , 7000),
	PLAIN(cuDevicePrimaryCtxRelease, _v2, 11000),
	PLAIN(cuDevicePrimaryCtxReset, _v2, 11000),
	PLAIN(cuDevicePrimaryCtxGetState, , 7000),
	PLAIN(cuCtxCreate, _v2, 3020),
	PLAIN(cuCtxCreate, _v3, 11040),
	PLAIN(cuCtxCreate, _v4, 12050),
	PLAIN(cuCtxDestroy, _v2, 4000),
	PLAIN(cuCtxGetCurrent, , 4000),
	PLAIN(cuCtxSetCurrent, , 4000),
	PLAIN(cuCtxPushCurrent, _v2, 4000),
	PLAIN(cuCtxPopCurrent, _v2, 4000),
	PLAIN(cuCtxGetDevice, , 2000),
	PLAIN(cuCtxGetDevice, _v2, 13000),
	PLAIN(cuCtxSynchronize, , 2000),
	PLAIN(cuCtxSynchronize, _v2, 13000),
	PLAIN(cuCtxRecordEvent, , 12050),
	PLAIN(cuGreenCtxCreate, , 12040),
	PLAIN(cuGreenCtxDestroy, , 12040),
	PLAIN(cuGreenCtxStreamCreate, , 12050),
	PLAIN(cuCtxFromGreenCtx, , 12040),
	PLAIN(cuStreamCreate, , 2000),
	PLAIN(cuStreamDestroy, _v2, 4000),
	WITH(_ptsz, cuStreamGetCtx, , 9020),
	WITH(_ptsz, cuStreamGetFlags, , 5050),
	WITH(_ptsz, cuStreamGetId, , 12000),
	WITH(_ptsz, cuStreamQuery, , 2000),
	WITH(_ptsz, cuStreamSynchronize, , 2000),
	WITH(_ptsz, cuStreamWaitEvent, , 3020),
	WITH(_ptsz, cuStreamBeginCapture, _v2, 10010),
	WITH(_ptsz, cuStreamEndCapture, , 10000),
	WITH(_ptsz, cuStreamIsCapturing, , 10000),
	PLAIN(cuThreadExchangeStreamCaptureMode, , 10010),
	PLAIN(cuGraphInstantiateWithFlags, , 11040),
	PLAIN(cuGraphGetNodes, , 10000),
	PLAIN(cuGraphDestroy, , 10000),
	PLAIN(cuGraphExecDestroy, , 10000),
	PLAIN(cuEventCreate, , 2000),
	PLAIN(cuEventDestroy, _v2, 4000),
	WITH(_ptsz, cuEventRecord, , 2000),
	PLAIN(cuEventQuery, , 2000),
	PLAIN(cuEventSynchronize, , 2000),
	PLAIN(cuEventElapsedTime, , 2000),
	PLAIN(cuEventElapsedTime, _v2, 12080),
	PLAIN(cuModuleLoadData, , 2000),
	PLAIN(cuModuleGetFunction, , 2000),
	PLAIN(cuModuleUnload, , 2000),
	PLAIN(cuLibraryLoadData, , 12000),
	PLAIN(cuLibraryGetKernel, , 12000),
	PLAIN(cuLibraryUnload, , 12000),
	PLAIN(cuFuncGetName, , 12030),
	PLAIN(cuKernelGetName, , 12030),
	PLAIN(cuMemAlloc, _v2, 3020),
	PLAIN(cuMemFree, _v2, 3020),
	PLAIN(cuMemGetInfo, _v2, 3020),
	PLAIN(cuMemHostAlloc, , 2020),
	PLAIN(cuPointerGetAttributes, , 7000),
	WITH(_ptds, cuMemcpyHtoD, _v2, 3020),
	WITH(_ptds, cuMemcpyDtoH, _v2, 3020),
	WITH(_ptsz, cuMemcpyHtoDAsync, _v2, 3020),
	WITH(_ptsz, cuMemcpyDtoHAsync, _v2, 3020),
	WITH(_ptsz, cuMemcpyDtoDAsync, _v2, 3020),
	WITH(_ptsz, cuMemcpyAsync, , 4000),
	WITH(_ptsz, cuMemsetD8Async, , 3020),
	WITH(_ptsz, cuMemsetD32Async, , 3020),
	PLAIN(cuMemsetD2D16Async, , 3020),
	PLAIN(cuMemcpy2DAsync, _v2, 3020),
	PLAIN(cuMemcpy3DAsync, _v2, 3020),
	PLAIN(cuMemcpyBatchAsync, , 12080),
	PLAIN(cuMemcpyBatchAsync, _v2, 13000),
	PLAIN(cuMemcpy3DBatchAsync, , 12080),
	PLAIN(cuMemcpy3DBatchAsync, _v2, 13000),
	WITH(_ptsz, cuLaunchKernel, , 4000),
	PLAIN(cuLaunchKernel, _v9, FUTURE_VERSION),
	WITH(_ptsz, cuLaunchCooperativeKernel, , 9000),
	WITH(_ptsz, cuLaunchKernelEx, , 11060),
	WITH(_ptsz, cuGraphLaunch, , 10000),
	PLAIN(cuFutureSum, , 11030),
	PLAIN(cuLaunchFuture, , 11030),
};

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
	INSIDE();
	int own_version;
	cuDriverGetVersion(&own_version);
	if (!name || !function || version > own_version || flags > PROC_PER_THREAD) return INVALID_VALUE;
	*function = NULL;
	int outcome = SYMBOL_NOT_FOUND;
	for (const struct form *form = forms; form < forms + LENGTH(forms); form++) {
		if (strcmp(form->name, name)) continue;
		outcome = VERSION_NOT_SUFFICIENT;
		if (form->since > version) break;
		bool per_thread = flags == PROC_PER_THREAD && form->per_thread_function && form->per_thread_since <= version;
		*function = per_thread ? form->per_thread_function : form->function;
	}
	if (status) *status = *function ? FOUND : outcome;
	return SUCCESS;
}

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags) {
	TRY(cuGetProcAddress_v2(name, function, version, flags, NULL));
	return *function ? SUCCESS : NOT_FOUND;
}

int cuFutureSum(SUM_PARAMETERS) {
	INSIDE();
	double terms[] = {
		i1, f2, i3, f4, i5, f6, i7, f8, i9, f10, i11, f12, i13, f14,
		i15, i16, i17, i18, i19, i20, i21, i22, i23, i24, i25, i26, i27, i28,
	};
	*sum = 0;
	for (size_t i = 0; i < LENGTH(terms); i++) *sum += (double)(i + 1) * terms[i];
	return SUCCESS;
}
