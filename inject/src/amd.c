// The back end for AMD, and the entry point of rocprofiler-sdk.
//
// The SDK takes the library as a tool when HIP is loaded, which importing a framework does. As with CUDA, capture
// waits until the GPU's runtime starts, so a process that forks its workers before that has them all traced.

#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>

#include "backend.h"
#include "base.h"
#include "capture_state.h"
#include "log.h"
#include "process.h"
#include "python_frames.h"
#include "rings.h"
#include "rocm.h"
#include "rocm_counters.h"
#include "rocm_leak.h"
#include "roctx.h"
#include "settings.h"

// The most bytes of the reason why an SDK is not used, which includes a path.
enum { MAX_CAUSE = 4608 };

// Whether the SDK's services could not be set up.
static bool configuration_failed;

static bool start(bool reclaiming, char *failure, size_t size) {
	(void)reclaiming;
	if (otelgpu_capture_mode() == MODE_LIGHT) {
		snprintf(failure, size, "light mode needs an NVIDIA GPU");
		otelgpu_say("the GPU is not traced: %s, and this one is AMD's; use --mode sampled, or --mode always", failure);
		return false;
	}
	if (otelgpu_frames_are_readable()) otelgpu_say("launches have no stacks: those need an NVIDIA GPU");
	otelgpu_rocm_result result = otelgpu_rocm_open(otelgpu_records_ring(), 0);
	if (!result.status) result = otelgpu_rocm_enable(OTELGPU_ROCM_MEMORY, otelgpu_capture_mode() == MODE_ALWAYS);
	if (!result.status) return true;
	snprintf(failure, size, "%s gave error %d", result.call, result.status);
	otelgpu_say("the GPU is not traced: %s", failure);
	return false;
}

static int set_capture(bool on) { return otelgpu_rocm_switch(on).status; }

static void set_scope(uint64_t previous, uint64_t next) {
	(void)previous;
	struct otelgpu_rocm_thread *thread = otelgpu_rocm_thread();
	if (thread) thread->scope = next;
}

static void flush(void) {
	static bool warned;
	otelgpu_rocm_result result = otelgpu_rocm_flush();
	if (!result.status || warned) return;
	warned = true;
	otelgpu_say("%s gave error %d, so records may be late or missing", result.call, result.status);
}

// Some releases of the SDK leak memory as they trace, so capture ends at a limit.
static bool must_end(char *failure, size_t size) {
	char notice[OTELGPU_ROCM_LEAK_NOTICE_SIZE];
	if (!otelgpu_rocm_leak_reached(otelgpu_settings.leak_limit, notice)) return false;
	otelgpu_rocm_enable(OTELGPU_ROCM_MEMORY, false);
	otelgpu_say("%s", notice);
	snprintf(failure, size, "ended at " VARIABLE_LEAK_LIMIT);
	return true;
}

static void stop(bool was_running) {
	if (was_running) otelgpu_rocm_stop();
}

static const char *refuse_graphs(bool by_node) {
	return by_node ? NULL : "rocprofiler-sdk reports only the nodes of a graph";
}

// The SDK serves several tools at once, so this back end never steps aside.
static const struct backend amd = {
	.name = "rocprofiler-sdk",
	.start = start,
	.set_capture = set_capture,
	.set_scope = set_scope,
	.flush = flush,
	.restate = otelgpu_rocm_restate,
	.stop = stop,
	.refuse_graphs = refuse_graphs,
	.want_counters = otelgpu_rocm_counters_want,
	.must_end = must_end,
};

// Called when the SDK's services have been set up, or have failed to be.
static void on_configured(otelgpu_rocm_result result) {
	configuration_failed = result.status != 0;
	if (!configuration_failed) return;
	const char *meaning = otelgpu_rocm.status_string(result.status);
	otelgpu_say("the GPU is not traced: %s of %s gave error %d: %s", result.call, otelgpu_rocm.path, result.status,
	            meaning ? meaning : "unknown");
}

// Called when the GPU's runtime has started.
static void on_started(void) {
	if (!configuration_failed) otelgpu_process_start_gpu(&amd);
}

// Asks for the exact counters that the user has listed, which must happen before the SDK is configured.
static void request_kernel_counters(void) {
	const char *list = secure_getenv(VARIABLE_KERNEL_COUNTERS);
	if (!list || !*list) return;
	if (otelgpu_capture_mode() != MODE_REGION) {
		otelgpu_say(VARIABLE_KERNEL_COUNTERS " is ignored: it needs " VARIABLE_MODE "=region");
		return;
	}
	otelgpu_rocm_counters_reserve();
	otelgpu_rocm_counters_use(list);
}

// The SDK calls this function of each tool. A tool that returns NULL takes no part.
EXPORT struct rocm_configure_result *rocprofiler_configure(uint32_t version, const char *version_text,
                                                           uint32_t priority, struct rocm_client_id *client) {
	static const struct otelgpu_rocm_hooks hooks = {
		.configured = on_configured,
		.started = on_started,
		.marker = otelgpu_roctx,
	};
	(void)version;
	(void)version_text;
	(void)priority;
	otelgpu_process_enter();

	// A process can hold two copies of the SDK, and only the one that calls here knows of us.
	char cause[MAX_CAUSE];
	if (otelgpu_rocm.handle) {
		snprintf(cause, sizeof cause, "otelgpu already uses %s", otelgpu_rocm.path);
	} else if (otelgpu_rocm_bind(__builtin_return_address(0), cause, sizeof cause)) {
		request_kernel_counters();
		return otelgpu_rocm_configure(&hooks, client);
	}
	otelgpu_say("a rocprofiler-sdk is not used, so the GPU may not be traced: %s", cause);
	return NULL;
}
