#define _GNU_SOURCE
#include "nvidia.h"

#include <dlfcn.h>
#include <stdio.h>

#include "capture_state.h"
#include "capture_switch.h"
#include "cupti_abi.h"
#include "cupti_abilities.h"
#include "cupti_buffers.h"
#include "cupti_counters.h"
#include "cupti_faults.h"
#include "cupti_leases.h"
#include "cupti_loader.h"
#include "cupti_machine.h"
#include "cupti_strategy.h"
#include "events.h"
#include "gpu.h"
#include "lock.h"
#include "log.h"
#include "nvidia_callbacks.h"
#include "nvidia_session.h"
#include "settings.h"
#include "system.h"

enum {
	IDLE_TIME = 20,    // milliseconds without a record after which no thread is taken to be launching
	IDLE_LIMIT = 1000, // the most milliseconds to wait for that
	MAX_CAUSE = 1200,  // bytes of the reason why CUPTI did not load, with the remedy
};

// These are under the GPU lock.
static bool whole_graphs; // graphs are traced as a whole, and not node by node
static bool lent_before;  // another profiler has had CUPTI

// Flushes until CUPTI has held no buffer for IDLE_TIME, which means that recorded work has ended and no more is
// being launched.
static void wait_until_idle(void) {
	int64_t start = otelgpu_now();
	int64_t last_busy = start;
	for (int64_t now = start; now - start < IDLE_LIMIT * MILLISECOND; now = otelgpu_now()) {
		if (otelgpu_leases_any()) last_busy = now;
		otelgpu_session_flush();
		if (!otelgpu_leases_any() && now - last_busy >= IDLE_TIME * MILLISECOND) return;
		otelgpu_sleep(1);
	}
}

// Without a buffer for each thread, one long kernel holds back the records of every thread. Such buffers are the
// default, but another profiler may have changed that. CUPTI 12 can crash when they are flushed.
static void ask_for_thread_buffers(void) {
	int (*set_attribute)(int, size_t *, void *) = dlsym(otelgpu_cupti.handle, "cuptiActivitySetAttribute");
	if (!set_attribute || !otelgpu_cupti_has_thread_buffers()) return;
	uint8_t enabled = 1;
	size_t size = sizeof enabled;
	set_attribute(ABI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, &size, &enabled);
}

// CUPTI 12 leaks memory for each graph that it traces whole, or before 12.4 Update 1 can crash.
static bool wants_whole_graphs(void) {
	if (otelgpu_settings.graphs == GRAPHS_DEFAULT) return otelgpu_cupti_has_sound_whole_graphs();
	return otelgpu_settings.graphs == GRAPHS_WHOLE;
}

// Gives CUPTI its buffers and chooses what it records. Returns CUPTI's error code, or zero.
static int begin_recording(bool reclaiming) {
	int error = otelgpu_session_open_buffers();
	if (error) return error;
	otelgpu_switch_lock();
	otelgpu_callbacks_start_counters();
	otelgpu_switch_unlock();
	return otelgpu_strategy_begin(!reclaiming, whole_graphs, otelgpu_capture_mode() == MODE_ALWAYS);
}

static bool start(bool reclaiming, char *failure, size_t size) {
	if (!otelgpu_cupti.handle && otelgpu_tracing_can_hang()) {
		snprintf(failure, size, "not traced under MPS");
		otelgpu_say("the GPU is not traced: " OTELGPU_HANG_CAUSE "; " OTELGPU_HANG_REMEDY);
		return false;
	}
	char cause[MAX_CAUSE];
	if (!otelgpu_session_load(cause, sizeof cause)) {
		snprintf(failure, size, "CUPTI could not be loaded");
		otelgpu_say("the GPU is not traced: %s", cause);
		return false;
	}

	// By the time that CUPTI is reclaimed graphs may exist, and CUPTI crashes when it traces those as a whole.
	whole_graphs = wants_whole_graphs() && !reclaiming;
	ask_for_thread_buffers();
	if (otelgpu_capture_mode() == MODE_REGION && !otelgpu_callbacks_subscribe()) {
		otelgpu_say("another tool holds CUPTI's subscriber slot, so cuProfilerStart will not start a region; "
		            "otelgpu_region_start still does");
	}
	otelgpu_callbacks_start_stacks(!whole_graphs);
	int error = begin_recording(reclaiming);
	if (error) {
		snprintf(failure, size, "CUPTI gave error %d", error);
		otelgpu_say("the GPU is not traced: %s (version %u) gave error %d; "
		            "check that the driver is no older than it, and that no other profiler is on",
		            otelgpu_cupti.path, otelgpu_cupti.version, error);
		return false;
	}
	// Whatever CUPTI has dropped so far was not ours.
	otelgpu_session_take_dropped();
	return true;
}

// Unhooking CUPTI is unsafe for threads that are inside CUDA just then. So the caller holds back those that it can,
// and this waits for the rest.
static void step_aside(bool for_kernels) {
	static bool other_has_subscribed;
	if (!lent_before) {
		otelgpu_say("another profiler has started, so GPU work is not traced until it stops%s",
		            whole_graphs ? "; after it, graphs are traced node by node" : "");
	}
	lent_before = true;
	wait_until_idle();
	otelgpu_gpu_set_running(false);
	otelgpu_strategy_end(false);
	otelgpu_strategy_unhook();
	otelgpu_callbacks_unsubscribe();
	otelgpu_session_drain();
	otelgpu_buffers_close();

	// Kineto enables copies before kernels, which is unsafe for threads unless kernels are on. But the first time
	// it also subscribes, which crashes them if anything is on. And a version of CUPTI that must be given buffers
	// would put Kineto's first kernels into ours.
	if (for_kernels && other_has_subscribed && otelgpu_cupti_takes_refusal()) {
		otelgpu_cupti.enable(ABI_ACTIVITY_KIND_CONCURRENT_KERNEL);
	}
	if (for_kernels) other_has_subscribed = true;

	otelgpu_lock();
	otelgpu_event_count(COUNT_LENT);
	otelgpu_unlock();
}

static void set_scope(uint64_t previous, uint64_t next) {
	if (previous) otelgpu_cupti.pop(ABI_EXTERNAL_CORRELATION_KIND_CUSTOM2, NULL);
	if (next) otelgpu_cupti.push(ABI_EXTERNAL_CORRELATION_KIND_CUSTOM2, next);
}

static void flush(void) {
	otelgpu_session_flush();
	otelgpu_faults_check();
}

static void stop(bool was_running) {
	if (was_running) otelgpu_session_drain_at_exit();
	otelgpu_counters_close();
}

static const char *refuse_graphs(bool by_node) {
	if (by_node && whole_graphs) {
		return "CUPTI crashes threads that are inside CUDA when it stops tracing whole graphs; "
		       "restart the process with --graph-nodes";
	}
	if (!by_node && !whole_graphs) {
		return "CUPTI crashes when it traces, as a whole, a graph that was instantiated before; "
		       "restart the process with --graph-nodes=false";
	}
	return NULL;
}

const struct backend otelgpu_nvidia = {
	.name = "CUPTI",
	.start = start,
	.set_capture = otelgpu_strategy_switch,
	.set_scope = set_scope,
	.flush = flush,
	.restate = otelgpu_buffers_restate,
	.stop = stop,
	.refuse_graphs = refuse_graphs,
	.want_counters = otelgpu_counters_want,
	.step_aside = step_aside,
	.list_backlog = otelgpu_session_list_backlog,
	.sees_profiler_calls = otelgpu_callbacks_are_subscribed,
};
