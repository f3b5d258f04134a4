#define _GNU_SOURCE
#include "driver.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "cuda_abi.h"

struct driver otelgpu_driver;
const struct front *otelgpu_front;

bool otelgpu_driver_find_front(void) {
	// This gives the library that the program got under this name.
	void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
	const struct front *front = library ? dlsym(library, FRONT_SYMBOL) : NULL;
	if (front && front->is_inside()) otelgpu_front = front;
	return otelgpu_front != NULL;
}

// Looks a function up, and names it in missing if the driver lacks it.
static void *need(const char *name, const char **missing) {
	void *function = otelgpu_front->find(name);
	if (!function) *missing = name;
	return function;
}

// The driver reads this variable in the same call of cuInit.
static int count_queues(void) {
	enum { DEFAULT_QUEUES = 8 };
	const char *text = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
	int queues = text ? atoi(text) : 0;
	return queues > 0 ? queues : DEFAULT_QUEUES;
}

const char *otelgpu_driver_bind(void) {
	const char *missing = NULL;
	otelgpu_driver = (struct driver){
		.queues = count_queues(),
		.current_context = need("cuCtxGetCurrent", &missing),
		.push_context = need("cuCtxPushCurrent_v2", &missing),
		.pop_context = need("cuCtxPopCurrent_v2", &missing),
		.current_device = need("cuCtxGetDevice", &missing),
		.primary_context_state = need("cuDevicePrimaryCtxGetState", &missing),
		.retain_primary_context = need("cuDevicePrimaryCtxRetain", &missing),
		.release_primary_context = need("cuDevicePrimaryCtxRelease_v2", &missing),
		.device_count = need("cuDeviceGetCount", &missing),
		.device_name = need("cuDeviceGetName", &missing),
		.device_uuid = need("cuDeviceGetUuid", &missing),
		.instance_uuid = need("cuDeviceGetUuid_v2", &missing),
		.memory = need("cuMemGetInfo_v2", &missing),
		.pointer_attributes = need("cuPointerGetAttributes", &missing),
		.error_name = need("cuGetErrorName", &missing),
		.stream_context = need("cuStreamGetCtx", &missing),
		.stream_flags = need("cuStreamGetFlags", &missing),
		.stream_id = need("cuStreamGetId", &missing),
		.query_stream = need("cuStreamQuery", &missing),
		.capture_status = need("cuStreamIsCapturing", &missing),
		.exchange_capture_mode = need("cuThreadExchangeStreamCaptureMode", &missing),
		.create_event = need("cuEventCreate", &missing),
		.record_event = need("cuEventRecord", &missing),
		.query_event = need("cuEventQuery", &missing),
		.time_between = need("cuEventElapsedTime", &missing),
		.function_name = otelgpu_front->find("cuFuncGetName"),
		.kernel_name = otelgpu_front->find("cuKernelGetName"),
		.context_of_green = otelgpu_front->find("cuCtxFromGreenCtx"),
		.record_context_event = otelgpu_front->find("cuCtxRecordEvent"),
	};
	return missing;
}

const char *otelgpu_driver_error_name(int error) {
	const char *name = NULL;
	otelgpu_driver.error_name(error, &name);
	return name ? name : "CUDA_ERROR_UNKNOWN";
}

bool otelgpu_driver_use_context(void *context) {
	void *current = NULL;
	otelgpu_driver.current_context(&current);
	return current != context && otelgpu_driver.push_context(context) == 0;
}

void otelgpu_driver_restore_context(bool changed) {
	void *popped;
	if (changed) otelgpu_driver.pop_context(&popped);
}

int otelgpu_driver_relax_capture_mode(void) {
	int mode = CUDA_ABI_STREAM_CAPTURE_MODE_RELAXED;
	otelgpu_driver.exchange_capture_mode(&mode);
	return mode;
}

void otelgpu_driver_restore_capture_mode(int mode) { otelgpu_driver.exchange_capture_mode(&mode); }
