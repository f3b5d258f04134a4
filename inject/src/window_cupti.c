#define _GNU_SOURCE
#include "window_cupti.h"

#include <dlfcn.h>
#include <stdio.h>

#include "base.h"
#include "cupti_abi.h"
#include "cupti_abilities.h"
#include "cupti_backlog.h"
#include "cupti_buffers.h"
#include "cupti_launches.h"
#include "cupti_machine.h"
#include "driver.h"
#include "events.h"
#include "gpu.h"
#include "light_calls.h"
#include "light_others.h"
#include "lock.h"
#include "nvidia_session.h"
#include "rings.h"
#include "stack_callbacks.h"
#include "stacks.h"

enum { MAX_REFUSAL = 400 }; // bytes

typedef void callback_fn(void *user, int domain, uint32_t id, const void *data);

// The kinds of work, in the order in which they are enabled. A graph that is older than the window can be traced only
// by node, so whole graphs are not among them.
static const int kinds[] = {
	ABI_ACTIVITY_KIND_CONCURRENT_KERNEL,
	ABI_ACTIVITY_KIND_MEMCPY,
	ABI_ACTIVITY_KIND_MEMSET,
	ABI_ACTIVITY_KIND_MEMCPY2,
};

// These are looked up beforehand, because a thread that waits at the gate may hold the loader's lock.
static int (*subscribe)(void **subscriber, callback_fn *, void *user);
static int (*enable_callback)(uint32_t enable, void *subscriber, int domain, uint32_t id);
static int (*unsubscribe)(void *subscriber);
static int (*finalize)(void);

static char refusal[MAX_REFUSAL];
static void *subscriber;
static bool takes_stacks;

// These change only behind the closed gate.
static uint32_t window_number;
static bool has_many_records[ABI_MAX_API_ID]; // by callback id

const char *otelgpu_window_cupti_prepare(void) {
	if (!otelgpu_driver.record_context_event) return "profile windows need a driver for CUDA 12.5 or later";
	if (!otelgpu_cupti.handle && otelgpu_tracing_can_hang()) return OTELGPU_HANG_CAUSE "; " OTELGPU_HANG_REMEDY;
	if (!otelgpu_session_load(refusal, sizeof refusal)) return refusal;
	if (!otelgpu_cupti_can_be_detached()) {
		snprintf(refusal, sizeof refusal, "%.200s is older than CUPTI 12.8, and can crash when it is detached; "
		         "set OTELGPU_CUPTI_PATH to a newer one", otelgpu_cupti.path);
		return refusal;
	}
	subscribe = dlsym(otelgpu_cupti.handle, "cuptiSubscribe");
	enable_callback = dlsym(otelgpu_cupti.handle, "cuptiEnableCallback");
	unsubscribe = dlsym(otelgpu_cupti.handle, "cuptiUnsubscribe");
	finalize = dlsym(otelgpu_cupti.handle, "cuptiFinalize");
	if (!subscribe || !enable_callback || !unsubscribe || !finalize) return "this CUPTI lacks the callback functions";
	takes_stacks = otelgpu_stack_callbacks_are_wanted();
	// CUPTI's own threads may call the driver while it is being attached or detached.
	bool is_ready = otelgpu_front->prepare_gate((const void *)finalize);
	return is_ready ? NULL : "the system call membarrier is not allowed; allow it in the process's seccomp profile";
}

static void on_launch(void *user UNUSED, int domain, uint32_t id, const void *data) {
	const struct abi_call *call = data;
	otelgpu_stack_callbacks_handle(domain, id, data);
	if (domain != ABI_CB_DOMAIN_DRIVER_API || id >= ABI_MAX_API_ID || call->site != ABI_API_ENTER) return;
	struct launcher launcher = otelgpu_calls_launcher();
	// The program has reached a function that has no stub. CUPTI's own threads have no number.
	if (launcher.thread && !otelgpu_front->is_inside()) otelgpu_others_report_unknown_launch();
	// CUPTI's ids may start over at each attach.
	uint64_t correlation = (uint64_t)window_number << 32 | call->correlation;
	otelgpu_lock();
	otelgpu_event_launch(launcher.tid, launcher.scope, correlation, has_many_records[id]);
	otelgpu_unlock();
}

static void watch_launches(void) {
	for (uint32_t id = 1; id < ABI_MAX_API_ID; id++) {
		const char *name = NULL;
		int error = otelgpu_cupti.callback_name(ABI_CB_DOMAIN_DRIVER_API, id, &name);
		if (error || !name || !otelgpu_is_launch(name)) continue;
		has_many_records[id] = otelgpu_has_many_records(name);
		enable_callback(true, subscriber, ABI_CB_DOMAIN_DRIVER_API, id);
	}
}

// Returns CUPTI's error code, or zero.
static int begin_recording(void) {
	watch_launches();
	if (takes_stacks) otelgpu_stack_callbacks_start(subscriber, window_number, true);
	int error = otelgpu_session_open_buffers();
	if (error) return error;
	if (!otelgpu_buffers_begin_window(window_number)) return ABI_ERROR_OUT_OF_MEMORY;
	error = otelgpu_cupti.enable_and_dump(ABI_ACTIVITY_KIND_DEVICE);
	for (size_t i = 0; i < COUNT(kinds) && !error; i++) error = otelgpu_cupti.enable(kinds[i]);
	return error;
}

const char *otelgpu_window_cupti_attach(uint32_t number, bool *will_leak) {
	// This comes first, since taking the buffers would harm a profiler that has them.
	int error = subscribe(&subscriber, on_launch, NULL);
	*will_leak = !error;
	if (error == ABI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) return "another profiler has CUPTI";
	if (!error) {
		window_number = number;
		error = begin_recording();
		if (error) otelgpu_window_cupti_detach();
	}
	if (error) {
		snprintf(refusal, sizeof refusal, "%.200s gave error %d; check that the driver is no older than it, "
		         "and that no other profiler is on", otelgpu_cupti.path, error);
		return refusal;
	}
	otelgpu_backlog_allow(true);
	otelgpu_gpu_renew_exit_handler();
	return NULL;
}

// Disabling the kinds without finalizing would be quicker. But a later finalize then breaks the program's graphs.
void otelgpu_window_cupti_detach(void) {
	otelgpu_backlog_allow(false);
	for (size_t i = COUNT(kinds); i > 0; i--) otelgpu_cupti.disable(kinds[i - 1]);
	otelgpu_cupti.disable(ABI_ACTIVITY_KIND_DEVICE);
	otelgpu_cupti.flush(ABI_ACTIVITY_FLAG_FLUSH_FORCED);
	otelgpu_session_count_dropped();
	otelgpu_stacks_set_on(false);
	unsubscribe(subscriber);
	finalize();
	otelgpu_buffers_close();
}
