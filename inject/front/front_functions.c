#define _GNU_SOURCE
#include "front_functions.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base.h"
#include "cuda_abi.h"
#include "cupti_launches.h"

// These begin a row. A launch's row is for one form, since another form may have its stream elsewhere.
#define FORM(kind_, name_, form_, since_) .name = name_, .kind = kind_, .form = form_, .since = since_
#define KERNEL(...) FORM(CALL_KERNEL, __VA_ARGS__)
#define COPY(...) FORM(CALL_COPY, __VA_ARGS__)
#define SET(...) FORM(CALL_SET, __VA_ARGS__)
#define ALLOCATE(...) FORM(CALL_ALLOCATE, __VA_ARGS__)
#define ANY_FORM(kind_, name_) .name = name_, .kind = kind_
#define QUERY(name_) .name = name_, .handling = AS_IS
#define SHORT(name_) .name = name_, .handling = AS_SHORT, .form = 1

// The forms of one function are listed oldest first.
static const struct function functions[] = {
	{KERNEL("cuLaunchKernel", 1, 4000), .handling = AS_KERNEL, .object = 1, .stream = 9},
	{KERNEL("cuLaunchCooperativeKernel", 1, 9000), .handling = AS_KERNEL, .object = 1, .stream = 9},
	{KERNEL("cuLaunchKernelEx", 1, 11060), .handling = AS_KERNEL_EX, .object = 2},
	{KERNEL("cuLaunch", 1, 2000), .object = 1},
	{KERNEL("cuLaunchGrid", 1, 2000), .object = 1},
	{KERNEL("cuLaunchGridAsync", 1, 2000), .object = 1, .stream = 4},
	{FORM(CALL_GRAPH, "cuGraphLaunch", 1, 10000), .stream = 2},

	{COPY("cuMemcpy", 1, 4000), .size = 3, .destination = 1, .object = 2},
	{COPY("cuMemcpyAsync", 1, 4000), .size = 3, .stream = 4, .destination = 1, .object = 2},
	{COPY("cuMemcpyWithAttributesAsync", 1, 13020), .size = 3, .stream = 5, .destination = 1, .object = 2},
	{COPY("cuMemcpyPeer", 1, 4000), .size = 5, .direction = PEER},
	{COPY("cuMemcpyPeerAsync", 1, 4000), .size = 5, .stream = 6, .direction = PEER},
	{COPY("cuMemcpyHtoD", 2, 3020), .size = 3, .direction = HOST_TO_DEVICE, .object = 2},
	{COPY("cuMemcpyHtoDAsync", 2, 3020), .size = 3, .stream = 4, .direction = HOST_TO_DEVICE, .object = 2},
	{COPY("cuMemcpyHtoA", 2, 3020), .size = 4, .direction = HOST_TO_DEVICE, .object = 3},
	{COPY("cuMemcpyHtoAAsync", 2, 3020), .size = 4, .stream = 5, .direction = HOST_TO_DEVICE, .object = 3},
	{COPY("cuMemcpyDtoH", 2, 3020), .size = 3, .direction = DEVICE_TO_HOST, .destination = 1},
	{COPY("cuMemcpyDtoHAsync", 2, 3020), .size = 3, .stream = 4, .direction = DEVICE_TO_HOST, .destination = 1},
	{COPY("cuMemcpyAtoH", 2, 3020), .size = 4, .direction = DEVICE_TO_HOST, .destination = 1},
	{COPY("cuMemcpyAtoHAsync", 2, 3020), .size = 4, .stream = 5, .direction = DEVICE_TO_HOST, .destination = 1},
	{COPY("cuMemcpyDtoD", 2, 3020), .size = 3, .direction = DEVICE_TO_DEVICE},
	{COPY("cuMemcpyDtoDAsync", 2, 3020), .size = 3, .stream = 4, .direction = DEVICE_TO_DEVICE},
	{COPY("cuMemcpyDtoA", 2, 3020), .size = 4, .direction = DEVICE_TO_DEVICE},
	{COPY("cuMemcpyAtoD", 2, 3020), .size = 4, .direction = DEVICE_TO_DEVICE},
	{COPY("cuMemcpyAtoA", 2, 3020), .size = 5, .direction = DEVICE_TO_DEVICE},
	{COPY("cuMemcpy2D", 2, 3020), .size = 1, .measure = IN_2D},
	{COPY("cuMemcpy2DUnaligned", 2, 3020), .size = 1, .measure = IN_2D},
	{COPY("cuMemcpy2DAsync", 2, 3020), .size = 1, .measure = IN_2D, .stream = 2},
	{COPY("cuMemcpy3D", 2, 3020), .size = 1, .measure = IN_3D},
	{COPY("cuMemcpy3DAsync", 2, 3020), .size = 1, .measure = IN_3D, .stream = 2},
	{COPY("cuMemcpy3DPeer", 1, 4000), .size = 1, .measure = IN_3D, .direction = PEER},
	{COPY("cuMemcpy3DPeerAsync", 1, 4000), .size = 1, .measure = IN_3D, .stream = 2, .direction = PEER},
	{COPY("cuMemcpyBatchAsync", 1, 12080), .size = 3, .measure = IN_LIST, .stream = 9},
	{COPY("cuMemcpyBatchAsync", 2, 13000), .size = 3, .measure = IN_LIST, .stream = 8},
	{COPY("cuMemcpy3DBatchAsync", 1, 12080), .size = 2, .measure = IN_OPERATIONS, .stream = 5},
	{COPY("cuMemcpy3DBatchAsync", 2, 13000), .size = 2, .measure = IN_OPERATIONS, .stream = 4},
	{COPY("cuMemcpy3DWithAttributesAsync", 1, 13020), .size = 1, .measure = IN_OPERATION, .stream = 3},

	{SET("cuMemsetD8", 2, 3020), .size = 3},
	{SET("cuMemsetD16", 2, 3020), .size = 3, .unit = 2},
	{SET("cuMemsetD32", 2, 3020), .size = 3, .unit = 4},
	{SET("cuMemsetD8Async", 1, 3020), .size = 3, .stream = 4},
	{SET("cuMemsetD16Async", 1, 3020), .size = 3, .unit = 2, .stream = 4},
	{SET("cuMemsetD32Async", 1, 3020), .size = 3, .unit = 4, .stream = 4},
	{SET("cuMemsetD2D8", 2, 3020), .size = 4, .measure = IN_ROWS},
	{SET("cuMemsetD2D16", 2, 3020), .size = 4, .measure = IN_ROWS, .unit = 2},
	{SET("cuMemsetD2D32", 2, 3020), .size = 4, .measure = IN_ROWS, .unit = 4},
	{SET("cuMemsetD2D8Async", 1, 3020), .size = 4, .measure = IN_ROWS, .stream = 6},
	{SET("cuMemsetD2D16Async", 1, 3020), .size = 4, .measure = IN_ROWS, .unit = 2, .stream = 6},
	{SET("cuMemsetD2D32Async", 1, 3020), .size = 4, .measure = IN_ROWS, .unit = 4, .stream = 6},

	{ANY_FORM(CALL_HOLD_STREAM, "cuStreamWaitEvent"), .stream = 1},
	{ANY_FORM(CALL_HOLD_STREAM, "cuStreamWaitValue32"), .stream = 1},
	{ANY_FORM(CALL_HOLD_STREAM, "cuStreamWaitValue64"), .stream = 1},
	{ANY_FORM(CALL_HOLD_STREAM, "cuStreamBatchMemOp"), .stream = 1},
	{ANY_FORM(CALL_HOLD_STREAM, "cuStreamAddCallback"), .stream = 1},
	{ANY_FORM(CALL_HOLD_STREAM, "cuLaunchHostFunc"), .stream = 1},
	{FORM(CALL_HOLD_STREAM, "cuWaitExternalSemaphoresAsync", 1, 10000), .stream = 4},

	{ANY_FORM(CALL_WAIT_STREAM, "cuStreamSynchronize"), .stream = 1},
	{ANY_FORM(CALL_WAIT_CONTEXT, "cuCtxSynchronize")},
	{ANY_FORM(CALL_WAIT, "cuEventSynchronize")},

	{ALLOCATE("cuMemAlloc", 2, 3020), .size = 2},
	{ALLOCATE("cuMemAllocPitch", 2, 3020), .size = 3, .measure = IN_ROWS},
	{ALLOCATE("cuMemAllocManaged", 1, 6000), .size = 2},
	{ALLOCATE("cuMemAllocAsync", 1, 11020), .size = 2, .stream = 3},
	{ALLOCATE("cuMemAllocFromPoolAsync", 1, 11020), .size = 2, .stream = 4},
	{ALLOCATE("cuMemCreate", 1, 10020), .size = 2},
	{ALLOCATE("cuMemAllocHost", 2, 3020), .size = 2},
	{ALLOCATE("cuMemHostAlloc", 1, 2020), .size = 2},
	{ALLOCATE("cuMemHostRegister", 2, 6050), .size = 2},
	{ANY_FORM(CALL_ALLOCATE, "cuMemMap")},
	{ANY_FORM(CALL_ALLOCATE, "cuMemSetAccess")},
	{ANY_FORM(CALL_ALLOCATE, "cuArrayCreate")},
	{ANY_FORM(CALL_ALLOCATE, "cuArray3DCreate")},

	{ANY_FORM(CALL_WAIT_AND_FREE, "cuMemFree")},
	{ANY_FORM(CALL_WAIT_AND_FREE, "cuMemFreeHost")},
	{ANY_FORM(CALL_FREE, "cuMemRelease")},
	{ANY_FORM(CALL_FREE, "cuMemUnmap")},
	{ANY_FORM(CALL_FREE, "cuMemHostUnregister")},
	{ANY_FORM(CALL_FREE, "cuMemPoolTrimTo")},
	{ANY_FORM(CALL_FREE, "cuArrayDestroy")},

	{ANY_FORM(CALL_LOAD_CODE, "cuModuleLoad")},
	{ANY_FORM(CALL_LOAD_CODE, "cuModuleLoadData")},
	{ANY_FORM(CALL_LOAD_CODE, "cuModuleLoadDataEx")},
	{ANY_FORM(CALL_LOAD_CODE, "cuModuleLoadFatBinary")},
	{ANY_FORM(CALL_LOAD_CODE, "cuModuleGetFunction")},
	{ANY_FORM(CALL_LOAD_CODE, "cuLibraryLoadData")},
	{ANY_FORM(CALL_LOAD_CODE, "cuLibraryLoadFromFile")},
	{ANY_FORM(CALL_LOAD_CODE, "cuLibraryGetModule")},
	{ANY_FORM(CALL_LOAD_CODE, "cuLibraryGetKernel")},
	{ANY_FORM(CALL_LOAD_CODE, "cuFuncLoad")},
	{ANY_FORM(CALL_LOAD_CODE, "cuLinkAddData")},
	{ANY_FORM(CALL_LOAD_CODE, "cuLinkAddFile")},
	{ANY_FORM(CALL_LOAD_CODE, "cuLinkComplete")},

	{ANY_FORM(CALL_BUILD_GRAPH, "cuGraphInstantiate")},
	{ANY_FORM(CALL_BUILD_GRAPH, "cuGraphInstantiateWithFlags")},
	{ANY_FORM(CALL_BUILD_GRAPH, "cuGraphInstantiateWithParams")},
	{ANY_FORM(CALL_BUILD_GRAPH, "cuGraphExecUpdate")},
	{ANY_FORM(CALL_BUILD_GRAPH, "cuGraphUpload"), .stream = 2},

	{ANY_FORM(CALL_DESTROY_STREAM, "cuStreamDestroy"), .stream = 1},
	{ANY_FORM(CALL_DESTROY_CONTEXT, "cuCtxDestroy"), .object = 1},
	{ANY_FORM(CALL_DESTROY_CONTEXT, "cuCtxDetach"), .object = 1},
	{ANY_FORM(CALL_DESTROY_GREEN, "cuGreenCtxDestroy"), .object = 1},
	{ANY_FORM(CALL_RESET_DEVICE, "cuDevicePrimaryCtxReset"), .object = 1},
	{ANY_FORM(CALL_RELEASE_DEVICE, "cuDevicePrimaryCtxRelease"), .object = 1},
	{ANY_FORM(CALL_UNLOAD_CODE, "cuModuleUnload")},
	{ANY_FORM(CALL_UNLOAD_CODE, "cuLibraryUnload")},

	{.name = "cuGetProcAddress", .handling = AS_LOOKUP},

	// These are nine in ten of PyTorch's calls.
	{QUERY("cuCtxGetCurrent")},
	{QUERY("cuCtxGetDevice")},
	{QUERY("cuCtxGetLimit")},
	{QUERY("cuDeviceGet")},
	{QUERY("cuDeviceGetAttribute")},
	{QUERY("cuDevicePrimaryCtxGetState")},
	{QUERY("cuDriverGetVersion")},
	{QUERY("cuGetErrorString")},

	{SHORT("cuCtxGetApiVersion")},
	{SHORT("cuCtxGetId")},
	{SHORT("cuCtxSetCurrent")},
	{SHORT("cuEventQuery")},
	{SHORT("cuEventRecord")},
	{SHORT("cuFuncGetAttribute")},
	{SHORT("cuFuncSetAttribute")},
	{SHORT("cuKernelGetAttribute")},
	{SHORT("cuKernelGetFunction")},
	{SHORT("cuKernelGetName")},
	{SHORT("cuKernelSetAttribute")},
	{SHORT("cuPointerGetAttribute")},
	{SHORT("cuPointerGetAttributes")},
	{SHORT("cuStreamGetCtx")},
	{SHORT("cuStreamIsCapturing")},
	{SHORT("cuStreamQuery")},
	{SHORT("cuThreadExchangeStreamCaptureMode")},
};

// These are known by a rule about names, which also covers the functions to come.
static const struct function begin_capture = {.kind = CALL_BEGIN_CAPTURE, .stream = 1};
static const struct function end_capture = {.kind = CALL_END_CAPTURE, .stream = 1};
static const struct function unknown_launch = {.kind = CALL_UNKNOWN_LAUNCH};

// Longer than the name of any function.
enum { MAX_SYMBOL = 128 };

static bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static const struct function *by_rule(const char *name) {
	bool is_of_capture = strcasestr(name, "capture");
	if (is_of_capture && starts_with(name, "cuStreamBegin")) return &begin_capture;
	if (is_of_capture && starts_with(name, "cuStreamEnd")) return &end_capture;
	return otelgpu_is_launch(name) ? &unknown_launch : NULL;
}

static const struct function *of_form(const char *name, int form) {
	for (const struct function *row = functions; row < functions + COUNT(functions); row++) {
		if ((!row->form || row->form == form) && !strcmp(row->name, name)) return row;
	}
	return by_rule(name);
}

const struct function *otelgpu_function_of_symbol(const char *symbol, bool *per_thread) {
	*per_thread = strstr(symbol, "_ptsz") || strstr(symbol, "_ptds");
	const char *suffix = strstr(symbol, "_v");
	char name[MAX_SYMBOL];
	snprintf(name, sizeof name, "%.*s", (int)strcspn(symbol, "_"), symbol);
	return of_form(name, suffix ? atoi(suffix + strlen("_v")) : 1);
}

const struct function *otelgpu_function_of_version(const char *name, int version) {
	const struct function *newest = NULL;
	for (const struct function *row = functions; row < functions + COUNT(functions); row++) {
		if (row->since <= version && !strcmp(row->name, name)) newest = row;
	}
	return newest ? newest : by_rule(name);
}

const struct function *otelgpu_function_of_future(const char *name) { return of_form(name, -1); }

static enum direction direction_between(int from, int to) {
	if (from == CUDA_ABI_MEMORYTYPE_UNIFIED || to == CUDA_ABI_MEMORYTYPE_UNIFIED) return UNKNOWN_DIRECTION;
	if (from == CUDA_ABI_MEMORYTYPE_HOST) return to == CUDA_ABI_MEMORYTYPE_HOST ? HOST_TO_HOST : HOST_TO_DEVICE;
	return to == CUDA_ABI_MEMORYTYPE_HOST ? DEVICE_TO_HOST : DEVICE_TO_DEVICE;
}

// A shape says of which type its ends are. The field for an end's host memory means nothing with another type.
static void *host_end(int memory_type, void *host) { return memory_type == CUDA_ABI_MEMORYTYPE_HOST ? host : NULL; }

static void measure_2d(const struct cuda_copy_2d *copy, struct driver_call *call) {
	call->bytes = copy->width * copy->height;
	call->object = host_end(copy->from.memory_type, copy->from.host);
	call->destination = host_end(copy->to.memory_type, copy->to.host);
	call->direction = direction_between(copy->from.memory_type, copy->to.memory_type);
}

static void measure_3d(const struct cuda_copy_3d *copy, struct driver_call *call) {
	call->bytes = copy->width * copy->height * copy->depth;
	call->object = host_end(copy->from.memory_type, copy->from.host);
	call->destination = host_end(copy->to.memory_type, copy->to.host);
	if (!call->direction) call->direction = direction_between(copy->from.memory_type, copy->to.memory_type);
}

static void measure_list(const size_t *sizes, size_t count, struct driver_call *call) {
	call->count = (uint32_t)count;
	for (size_t i = 0; i < count; i++) call->bytes += sizes[i];
}

// The size of an array's elements is not in the call, so a copy from or to an array adds no bytes.
static void measure_operations(const struct cuda_copy_operation *list, size_t count, struct driver_call *call) {
	call->count = (uint32_t)count;
	for (const struct cuda_copy_operation *copy = list; copy < list + count; copy++) {
		if (copy->from.type != CUDA_ABI_MEMCPY_OPERAND_TYPE_POINTER) continue;
		if (copy->to.type != CUDA_ABI_MEMCPY_OPERAND_TYPE_POINTER) continue;
		call->bytes += copy->width * copy->height * copy->depth;
	}
}

static void measure(const struct function *function, const uintptr_t *size, struct driver_call *call) {
	// The driver will refuse a null pointer, and no units make no bytes.
	if (!*size) return;
	const void *pointer = (const void *)*size;
	uint64_t unit = function->unit ? function->unit : 1;
	switch (function->measure) {
	case IN_UNITS: call->bytes = unit * size[0]; break;
	case IN_ROWS: call->bytes = unit * size[0] * size[1]; break;
	case IN_2D: measure_2d(pointer, call); break;
	case IN_3D: measure_3d(pointer, call); break;
	case IN_LIST: measure_list(pointer, size[1], call); break;
	case IN_OPERATIONS: measure_operations(pointer, size[-1], call); break;
	case IN_OPERATION: measure_operations(pointer, 1, call); break;
	}
}

void otelgpu_function_describe(const struct function *function, const uintptr_t *arguments, struct driver_call *call) {
	*call = (struct driver_call){
		.kind = function->kind,
		.stream = function->stream ? (void *)arguments[function->stream] : NULL,
		.object = function->object ? (void *)arguments[function->object] : NULL,
		.name = function->name,
		.destination = function->destination ? (void *)arguments[function->destination] : NULL,
		.direction = function->direction,
		.count = 1,
		.blocks = function->kind == CALL_COPY && !function->stream,
	};
	if (function->size) measure(function, &arguments[function->size], call);
}
