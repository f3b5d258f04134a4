//go:build cgo && linux && (amd64 || arm64)

// A kernel that faults never ends, and CUPTI delivers nothing that its thread has recorded behind a kernel that has not
// ended. That includes the calls which return the error. So the driver is asked whether a buffer that stays away
// belongs to a long kernel or to a dead context. Only primary contexts can be found, which are those of the runtime.

#define _GNU_SOURCE
#include "cupti_faults.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

#include "cuda_faults.h"
#include "cupti_backlog.h"
#include "cupti_buffers.h"
#include "cupti_counters.h"
#include "cupti_leases.h"
#include "deadline.h"

enum {
	// A buffer has outlasted a whole period of flushing after this many milliseconds.
	OVERDUE_AFTER = 300,

	// Behind a kernel that runs for long, the driver is asked again after this part of the buffer's age.
	AGE_DIVISOR = 4,
	LONGEST_INTERVAL = 2000, // milliseconds

	CAPTURE_MODE_RELAXED = 2, // a CUstreamCaptureMode
};

struct driver {
	int (*device_count)(int *count);
	int (*context_state)(int device, unsigned *flags, int *active);
	int (*retain_context)(void **context, int device);
	int (*release_context)(int device);
	int (*push_context)(void *context);
	int (*pop_context)(void **context);
	int (*exchange_capture_mode)(int *mode);
	int (*memory)(size_t *free, size_t *total);
};

// Looks a function up, and clears is_whole if the driver lacks it.
static void *need(void *library, const char *name, bool *is_whole) {
	void *function = dlsym(library, name);
	if (!function) *is_whole = false;
	return function;
}

static bool bind_driver(struct driver *driver, void *library) {
	bool is_whole = true;
	*driver = (struct driver){
		.device_count = need(library, "cuDeviceGetCount", &is_whole),
		.context_state = need(library, "cuDevicePrimaryCtxGetState", &is_whole),
		.retain_context = need(library, "cuDevicePrimaryCtxRetain", &is_whole),
		.release_context = need(library, "cuDevicePrimaryCtxRelease_v2", &is_whole),
		.push_context = need(library, "cuCtxPushCurrent_v2", &is_whole),
		.pop_context = need(library, "cuCtxPopCurrent_v2", &is_whole),
		.exchange_capture_mode = need(library, "cuThreadExchangeStreamCaptureMode", &is_whole),
		.memory = need(library, "cuMemGetInfo_v2", &is_whole),
	};
	return is_whole;
}

// Asking for the free memory waits for nothing, and gets a dead context's error.
static int error_of_context(const struct driver *driver, void *context) {
	int error = driver->push_context(context);
	if (error) return error;
	int mode = CAPTURE_MODE_RELAXED;
	size_t free;
	size_t total;
	driver->exchange_capture_mode(&mode);
	error = driver->memory(&free, &total);
	driver->exchange_capture_mode(&mode);
	driver->pop_context(&context);
	return error;
}

static int error_of_device(const struct driver *driver, int device) {
	unsigned flags;
	int active = false;
	int error = driver->context_state(device, &flags, &active);
	// Retaining a primary context that is not active would create it.
	if (error || !active) return error;
	void *context;
	error = driver->retain_context(&context, device);
	if (error) return error;
	error = error_of_context(driver, context);
	driver->release_context(device);
	return error;
}

// Tells the reader of each dead context, and returns whether there is one.
static bool report_dead_contexts(const struct driver *driver) {
	int devices = 0;
	bool any = false;
	driver->device_count(&devices);
	for (int device = 0; device < devices; device++) {
		int error = error_of_device(driver, device);
		if (!otelgpu_is_fault(error)) continue;
		otelgpu_buffers_report_fault((uint32_t)device, (uint32_t)error);
		any = true;
	}
	return any;
}

static bool is_time_to_ask(void) {
	static int64_t next_time;
	int64_t age = otelgpu_leases_age();
	if (age < OVERDUE_AFTER) {
		next_time = 0;
		return false;
	}
	if (otelgpu_deadline_in(0) < next_time) return false;
	int64_t interval = age / AGE_DIVISOR;
	next_time = otelgpu_deadline_in(interval < LONGEST_INTERVAL ? interval : LONGEST_INTERVAL);
	return true;
}

void otelgpu_faults_check(void) {
	// A call about memory would wait for a kernel that is being measured, which may never end.
	if (otelgpu_counters_usable()) return;
	void *library = is_time_to_ask() ? dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
	if (!library) return;
	struct driver driver;
	if (bind_driver(&driver, library) && report_dead_contexts(&driver)) otelgpu_backlog_force();
	dlclose(library);
}
