#define _GNU_SOURCE
#include "nvidia_callbacks.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "capture_state.h"
#include "capture_switch.h"
#include "cupti_abi.h"
#include "cupti_counters.h"
#include "cupti_loader.h"
#include "log.h"
#include "settings.h"
#include "stack_callbacks.h"
#include "stacks.h"

typedef void callback_fn(void *user, int domain, uint32_t id, const void *data);

// Our handle while we hold the subscriber slot, or NULL.
static void *subscriber;

// Reports whether the name of an API call contains part.
static bool name_contains(int domain, uint32_t id, const char *part) {
	const char *name = NULL;
	int error = otelgpu_cupti.callback_name(domain, id, &name);
	return !error && name && strstr(name, part);
}

// CUPTI calls this on entry and on exit, both for the runtime's call and for the driver's call within it.
static void on_call(void *user, int domain, uint32_t id, const void *data) {
	(void)user;
	bool is_for_stacks = otelgpu_stack_callbacks_handle(domain, id, data);
	bool is_for_counters = otelgpu_counters_callback(domain, id, data);
	if (is_for_stacks || is_for_counters) return;
	if (domain != ABI_CB_DOMAIN_DRIVER_API && domain != ABI_CB_DOMAIN_RUNTIME_API) return;
	otelgpu_switch_set_profiling(name_contains(domain, id, "ProfilerStart"));
}

bool otelgpu_callbacks_are_subscribed(void) { return subscriber != NULL; }

void otelgpu_callbacks_unsubscribe(void) {
	int (*unsubscribe)(void *) = dlsym(otelgpu_cupti.handle, "cuptiUnsubscribe");
	if (!otelgpu_counters_settle()) {
		otelgpu_say("a kernel is still being measured, so otelgpu keeps CUPTI's subscriber slot "
		            "and the other profiler may see nothing");
		return;
	}
	otelgpu_stacks_set_on(false);
	if (subscriber && unsubscribe) unsubscribe(subscriber);
	subscriber = NULL;
}

bool otelgpu_callbacks_subscribe(void) {
	int (*subscribe)(void **, callback_fn *, void *) = dlsym(otelgpu_cupti.handle, "cuptiSubscribe");
	int (*enable)(uint32_t, void *, int, uint32_t) = dlsym(otelgpu_cupti.handle, "cuptiEnableCallback");
	if (subscriber) return true;
	if (!subscribe || !enable) return false;
	int error = subscribe(&subscriber, on_call, NULL);
	if (error) {
		subscriber = NULL;
		return false;
	}
	for (int domain = ABI_CB_DOMAIN_DRIVER_API; domain <= ABI_CB_DOMAIN_RUNTIME_API; domain++) {
		for (uint32_t id = 1; id < ABI_MAX_API_ID; id++) {
			bool wanted = name_contains(domain, id, "ProfilerStart") || name_contains(domain, id, "ProfilerStop");
			if (wanted) enable(true, subscriber, domain, id);
		}
	}
	return true;
}

void otelgpu_callbacks_start_stacks(bool by_node) {
	static bool warned;
	if (!otelgpu_stack_callbacks_are_wanted()) return;
	if (otelgpu_callbacks_subscribe()) {
		otelgpu_stack_callbacks_start(subscriber, 0, by_node);
	} else if (!warned) {
		warned = true;
		otelgpu_say("another tool, such as torch.profiler, holds CUPTI's subscriber slot, so launches have no stacks");
	}
}

void otelgpu_callbacks_start_counters(void) {
	// The list is kept, since the program may change its environment before CUPTI is reclaimed.
	static char *list;
	const char *variable = list ? NULL : secure_getenv(VARIABLE_KERNEL_COUNTERS);
	bool first_read = variable && *variable;
	if (first_read) list = strdup(variable);
	if (list && otelgpu_capture_mode() == MODE_REGION) {
		otelgpu_counters_open(list, subscriber);
		return;
	}
	otelgpu_counters_close();
	if (first_read) otelgpu_say(VARIABLE_KERNEL_COUNTERS " is ignored: it needs " VARIABLE_MODE "=region");
}
