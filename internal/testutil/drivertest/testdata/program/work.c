// What the program does with the driver, where that takes more than one call.

#include <stdio.h>
#include <string.h>

#include "program.h"

// The versions from which cuGetProcAddress gives another form of a function.
enum { CREATE_V3_SINCE = 11040, CREATE_V4_SINCE = 12050, SYNCHRONIZE_V2_SINCE = 13000, BATCH_V2_SINCE = 13000 };

enum { NO_DRIVER = -1 };

static const char image[] = "any image will do";
static CUmodule module;
static CUmodule library; // It is loaded when it is first needed.
static CUdeviceptr device_memory;
static CUcontext kept_context;
static CUgreenCtx green_context;

int use_device(int device) {
	CUcontext context;
	TRY(CALL(cuDevicePrimaryCtxRetain, &context, device));
	return CALL(cuCtxSetCurrent, context);
}

int start_cuda(void) {
	if (!load_driver()) return NO_DRIVER;
	TRY(CALL(cuInit, 0));
	TRY(use_device(0));
	TRY(CALL(cuMemAlloc_v2, &device_memory, 1));
	return CALL(cuModuleLoadData, &module, image);
}

int create_context(int device) {
	CUcontext context;
	if (route_version() >= CREATE_V4_SINCE) return CALL(cuCtxCreate_v4, &context, NULL, 0, device);
	if (route_version() >= CREATE_V3_SINCE) return CALL(cuCtxCreate_v3, &context, NULL, 0, 0, device);
	return CALL(cuCtxCreate_v2, &context, 0, device);
}

int destroy_context(void) {
	CUcontext context;
	TRY(CALL(cuCtxGetCurrent, &context));
	return CALL(cuCtxDestroy_v2, context);
}

int keep_context(void) { return CALL(cuCtxGetCurrent, &kept_context); }

int use_kept_context(void) { return CALL(cuCtxSetCurrent, kept_context); }

int create_green_context(CUstream *stream, int device) {
	TRY(CALL(cuGreenCtxCreate, &green_context, NULL, device, 0));
	return CALL(cuGreenCtxStreamCreate, stream, green_context, STREAM_NON_BLOCKING, 0);
}

int destroy_green_context(void) { return CALL(cuGreenCtxDestroy, green_context); }

int synchronize_context(void) {
	if (route_version() >= SYNCHRONIZE_V2_SINCE) return CALL(cuCtxSynchronize_v2, NULL);
	return CALL(cuCtxSynchronize);
}

static int find_kernel(const struct launch *launch, CUfunction *function) {
	char symbol[256];
	snprintf(symbol, sizeof symbol, "_Z%zu%sv", strlen(launch->name), launch->name);
	if (launch->call != BY_LIBRARY) return CALL(cuModuleGetFunction, function, module, symbol);
	if (!library) TRY(CALL(cuLibraryLoadData, &library, image, NULL, NULL, 0, NULL, NULL, 0));
	return CALL(cuLibraryGetKernel, function, library, symbol);
}

static int launch_once(struct launch *launch, CUfunction function) {
	void *arguments[] = {&launch->microseconds};
	CUstream stream = launch->stream;
	struct launch_config config = {
		.grid = {launch->grid, GRID_Y, GRID_Z},
		.block = {BLOCK_X, BLOCK_Y, BLOCK_Z},
		.shared_bytes = SHARED_BYTES,
		.stream = stream,
	};
#define SHAPE launch->grid, GRID_Y, GRID_Z, BLOCK_X, BLOCK_Y, BLOCK_Z, SHARED_BYTES
	switch (launch->call) {
	case BY_KERNEL_EX: return CALL(cuLaunchKernelEx, &config, function, arguments, NULL);
	case BY_COOPERATIVE: return CALL(cuLaunchCooperativeKernel, function, SHAPE, stream, arguments);
	case BY_FUTURE: return CALL(cuLaunchFuture, stream, arguments, function);
	case BY_FUTURE_FORM: return CALL(cuLaunchKernel_v9, stream, arguments, function);
	default: return CALL(cuLaunchKernel, function, SHAPE, stream, arguments, NULL);
	}
}

int launch(struct launch launch) {
	CUfunction function;
	TRY(find_kernel(&launch, &function));
	for (int i = 0; i < launch.count; i++) TRY(launch_once(&launch, function));
	return SUCCESS;
}

int unload_kernels(void) {
	if (library) TRY(CALL(cuLibraryUnload, library));
	library = NULL;
	TRY(CALL(cuModuleUnload, module));
	return CALL(cuModuleLoadData, &module, image);
}

// The rows of a shape lie further apart than they are wide.
enum { ROWS = 2, LAYERS = 5, PITCH = 1 << 30 };

static int copy_2d(CUstream stream, size_t bytes) {
	struct copy_2d shape = {
		.from = {.type = MEMORY_DEVICE, .pitch = PITCH},
		.to = {.type = MEMORY_HOST, .pitch = PITCH},
		.width = bytes / ROWS,
		.height = ROWS,
	};
	return CALL(cuMemcpy2DAsync_v2, &shape, stream);
}

static int copy_3d(CUstream stream, size_t bytes) {
	struct copy_3d shape = {
		.from = {.type = MEMORY_DEVICE, .pitch = PITCH},
		.to = {.type = MEMORY_HOST, .pitch = PITCH},
		.width = bytes / ROWS / LAYERS,
		.height = ROWS,
		.depth = LAYERS,
	};
	return CALL(cuMemcpy3DAsync_v2, &shape, stream);
}

static bool has_batches_v2(void) { return !route_version() || route_version() >= BATCH_V2_SINCE; }

// Makes three copies, which have the bytes together.
static int copy_batch(CUstream stream, size_t bytes) {
	CUdeviceptr places[3] = {0};
	size_t sizes[] = {1, 2, bytes - 3};
	size_t failed;
	if (has_batches_v2()) return CALL(cuMemcpyBatchAsync_v2, places, places, sizes, 3, NULL, NULL, 0, stream);
	return CALL(cuMemcpyBatchAsync, places, places, sizes, 3, NULL, NULL, 0, &failed, stream);
}

// Makes a copy of one element from an array, and then a copy of the bytes.
static int copy_batch_3d(CUstream stream, size_t bytes) {
	size_t width = bytes / ROWS / LAYERS;
	struct copy_operation list[] = {
		{.from.type = OPERAND_ARRAY, .to.type = OPERAND_POINTER, .width = 1, .height = 1, .depth = 1},
		{.from.type = OPERAND_POINTER, .to.type = OPERAND_POINTER, .width = width, .height = ROWS, .depth = LAYERS},
	};
	size_t failed;
	if (has_batches_v2()) return CALL(cuMemcpy3DBatchAsync_v2, 2, list, 0, stream);
	return CALL(cuMemcpy3DBatchAsync, 2, list, &failed, 0, stream);
}

static int copy_pinned(CUstream stream, size_t bytes) {
	void *pinned;
	TRY(CALL(cuMemHostAlloc, &pinned, bytes, 0));
	return CALL(cuMemcpyHtoDAsync_v2, device_memory, pinned, bytes, stream);
}

int transfer(CUstream stream, const char *sort, size_t bytes) {
	static char host[1];
	CUdeviceptr device = device_memory;
	if (!strcmp(sort, "htod")) return CALL(cuMemcpyHtoDAsync_v2, device, host, bytes, stream);
	if (!strcmp(sort, "htod-pinned")) return copy_pinned(stream, bytes);
	if (!strcmp(sort, "dtoh")) return CALL(cuMemcpyDtoHAsync_v2, host, device, bytes, stream);
	if (!strcmp(sort, "dtod")) return CALL(cuMemcpyDtoDAsync_v2, device, device, bytes, stream);
	if (!strcmp(sort, "unified")) return CALL(cuMemcpyAsync, device, (CUdeviceptr)host, bytes, stream);
	if (!strcmp(sort, "htod-sync")) return CALL(cuMemcpyHtoD_v2, device, host, bytes);
	if (!strcmp(sort, "dtoh-sync")) return CALL(cuMemcpyDtoH_v2, host, device, bytes);
	if (!strcmp(sort, "set8")) return CALL(cuMemsetD8Async, device, 0, bytes, stream);
	if (!strcmp(sort, "set32")) return CALL(cuMemsetD32Async, device, 0, bytes / 4, stream);
	if (!strcmp(sort, "set2d")) return CALL(cuMemsetD2D16Async, device, PITCH, 0, bytes / 2 / ROWS, ROWS, stream);
	if (!strcmp(sort, "2d")) return copy_2d(stream, bytes);
	if (!strcmp(sort, "3d")) return copy_3d(stream, bytes);
	if (!strcmp(sort, "batch")) return copy_batch(stream, bytes);
	if (!strcmp(sort, "batch3d")) return copy_batch_3d(stream, bytes);
	return INVALID_VALUE;
}

int wait_for_stream(CUstream waiting, CUstream awaited) {
	CUevent event;
	TRY(CALL(cuEventCreate, &event, EVENT_DISABLE_TIMING));
	TRY(CALL(cuEventRecord, event, awaited));
	TRY(CALL(cuStreamWaitEvent, waiting, event, 0));
	return CALL(cuEventDestroy_v2, event);
}

int end_capture(CUstream stream, CUgraph *instance) {
	CUgraph graph;
	TRY(CALL(cuStreamEndCapture, stream, &graph));
	if (*instance) TRY(CALL(cuGraphExecDestroy, *instance));
	TRY(CALL(cuGraphInstantiateWithFlags, instance, graph, 0));
	return CALL(cuGraphDestroy, graph);
}

int call_future_function(void) {
	double sum = 0;
	TRY(CALL(cuFutureSum, &sum, 1, 2.5, 3, 4.5, 5, 6.5, 7, 8.5, 9, 10.5, 11, 12.5, 13, 14.5f,
	         15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28));
	// That is the squares of 1 to 28, and half of each position that has a fraction.
	return sum == 7714 + 28 ? SUCCESS : INVALID_VALUE;
}

const struct controls *controls(void) {
	static const void *_Atomic kept;
	if (kept) return kept;
	const void *table;
	CALL(cuGetExportTable, &table, NULL);
	kept = table;
	return table;
}
