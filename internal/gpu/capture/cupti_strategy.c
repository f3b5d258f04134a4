//go:build cgo && linux && (amd64 || arm64)

// Chooses what CUPTI records: device work, and of the API calls only those that
// launch it or can stall it. CUPTI ties external ids to API records, so launches are the
// least that gives each kernel a scope, and they leave the one subscriber slot free.
// The calls that can stall are few, and are switched with the launches throughout this file.
//
// CUPTI sees an API call through a hook, and six of its habits shape this file:
//   - It hooks a domain when CUDA starts, if any of its APIs is on at that moment,
//     or when its kind goes from disabled to enabled. Enabling a single API later
//     records nothing by itself. So one rare call of each domain is always on.
//   - Enabling a whole API kind makes every call slow, masked or not, and PyTorch makes
//     many for each launch. So that is done only if CUDA has started without us, or before 12.8.
//   - Removing a hook harms the threads that are inside a call just then, for good.
//     Without the API hooks their kernels take over the correlation id of an earlier
//     launch; without those of device work they get no kernel records. A hook goes with
//     the last kind that needs it, or once a single API has been disabled as often as it
//     was enabled. So launches are enabled once more than they are disabled, and the kind
//     of peer copies, the rarest work, stays on. The hooks outlast a session, for the next.
//   - Enabling copies or sets while kernels are off leaves threads that are launching
//     just then with no kernel records. So kernels go on before those.
//   - It may report a runtime call in place of the driver call within it.
//   - Enabling or disabling a kind can deadlock with a thread that is loading a module. So only
//     the launches are switched, and the work of a time with capture off is thrown away. Before
//     13.0 Update 1 the kinds stay on after a session too, except for the kind of devices.
//     Before 12.6 the launches are kinds too, so nothing is switched; see cupti_off_times.c.

#include <pthread.h>

#include "cupti_abi.h"
#include "cupti_abilities.h"
#include "cupti_backlog.h"
#include "cupti_counters.h"
#include "cupti_launches.h"
#include "cupti_leases.h"
#include "cupti_off_times.h"
#include "cupti_strategy.h"
#include "stalls.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const int domains[] = {ABI_CB_DOMAIN_DRIVER_API, ABI_CB_DOMAIN_RUNTIME_API};

// The kinds of device work, in the order in which they are enabled. They are disabled in reverse.
static const int work_kinds[] = {
	ABI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
	ABI_ACTIVITY_KIND_CONCURRENT_KERNEL,
	ABI_ACTIVITY_KIND_MEMCPY,
	ABI_ACTIVITY_KIND_MEMSET,
};

static bool recorded[COUNT(domains)][ABI_MAX_API_ID]; // Whether the calls with each callback id are wanted.
static bool graphs_on;
static bool memory_on;
static bool hooked; // CUPTI has its hooks in both domains.

// The thread of cupti_backlog.c switches the launches too, so these change under a lock.
static pthread_mutex_t launches_lock = PTHREAD_MUTEX_INITIALIZER;
static bool launches_on;     // CUPTI records launch calls.
static bool launches_wanted; // Capture is on.
static bool calls_paused;    // A flush is being forced.

typedef int enable_api_fn(uint32_t id, uint8_t on);

// Returns the function that switches single APIs of a domain, or NULL.
static enable_api_fn *api_switch(int domain) {
	if (!otelgpu_cupti_switches_apis()) return NULL;
	return domain == ABI_CB_DOMAIN_DRIVER_API ? otelgpu_cupti.enable_driver_api : otelgpu_cupti.enable_runtime_api;
}

static int api_kind(int domain) {
	return domain == ABI_CB_DOMAIN_DRIVER_API ? ABI_ACTIVITY_KIND_DRIVER : ABI_ACTIVITY_KIND_RUNTIME;
}

static int first_error(int so_far, int next) { return so_far ? so_far : next; }

// Whether the kinds of calls stay on while capture is off.
static bool keeps_calls(void) {
	return !api_switch(ABI_CB_DOMAIN_DRIVER_API) || !api_switch(ABI_CB_DOMAIN_RUNTIME_API);
}

static int set_kind(int kind, bool on) { return on ? otelgpu_cupti.enable(kind) : otelgpu_cupti.disable(kind); }

static int set_work(bool on) {
	int result = 0;
	for (size_t i = 0; i < COUNT(work_kinds); i++) {
		int kind = work_kinds[on ? i : COUNT(work_kinds) - 1 - i];
		result = first_error(result, set_kind(kind, on));
	}
	return result;
}

static bool is_wanted(int domain, uint32_t id) {
	const char *name = NULL;
	if (otelgpu_cupti.callback_name(domain, id, &name) || !name) return false;
	return otelgpu_is_launch(name) || otelgpu_can_stall(name);
}

int otelgpu_select_apis(int domain, const bool *wanted) {
	enable_api_fn *enable_api = api_switch(domain);
	int result = otelgpu_cupti.enable(api_kind(domain));
	for (uint32_t id = 1; !result && enable_api && id < ABI_MAX_API_ID; id++) {
		enable_api(id, wanted[id] || id == OTELGPU_ANCHOR_API); // This fails for ids that are not traced.
	}
	return result;
}

static int set_launches(bool on) {
	int result = 0;
	launches_on = on;
	for (size_t d = 0; d < COUNT(domains); d++) {
		enable_api_fn *enable_api = api_switch(domains[d]);
		if (!enable_api) {
			// This is before 12.6, where disabling a kind removes no hook.
			result = first_error(result, set_kind(api_kind(domains[d]), on));
			continue;
		}
		for (uint32_t id = 1; id < ABI_MAX_API_ID; id++) {
			if (recorded[d][id]) enable_api(id, on);
		}
	}
	return result;
}

// The caller holds launches_lock.
static int update_launches(void) {
	bool on = !calls_paused && (launches_wanted || (hooked && keeps_calls()));
	return on == launches_on ? 0 : set_launches(on);
}

static int switch_launches(bool on) {
	if (keeps_calls()) otelgpu_off_times_note(on);
	pthread_mutex_lock(&launches_lock);
	launches_wanted = on;
	int result = update_launches();
	pthread_mutex_unlock(&launches_lock);
	return result;
}

void otelgpu_strategy_pause_calls(bool paused) {
	pthread_mutex_lock(&launches_lock);
	calls_paused = paused;
	update_launches();
	pthread_mutex_unlock(&launches_lock);
}

// Makes CUPTI hook both domains. It leaves the launches off, or has them thrown away where they cannot be switched.
static int hook(bool early) {
	int result = 0;
	if (keeps_calls()) otelgpu_off_times_note(false);
	bool singly = early && otelgpu_cupti_records_single_apis() && !keeps_calls();
	for (size_t d = 0; d < COUNT(domains) && !result; d++) {
		for (uint32_t id = 1; id < ABI_MAX_API_ID; id++) recorded[d][id] = is_wanted(domains[d], id);
		if (singly) {
			result = api_switch(domains[d])(OTELGPU_ANCHOR_API, true);
		} else {
			result = otelgpu_select_apis(domains[d], recorded[d]);
		}
	}
	if (!result && singly) {
		set_launches(true); // This enabling is never undone, and so holds the hooks.
		set_launches(true); // This one is undone below.
	}
	launches_on = !result && keeps_calls();
	if (launches_on) return 0;
	return first_error(result, set_launches(false));
}

// Takes the steps of otelgpu_strategy_begin up to the first that fails.
static int enable_kinds(bool early, bool whole_graphs, bool memory) {
	int result = otelgpu_cupti.enable_and_dump(ABI_ACTIVITY_KIND_DEVICE);
	if (result) return result;
	if (whole_graphs) {
		// This stays on while capture is off: a graph that was instantiated without it
		// crashes in CUPTI when it is launched with it.
		result = otelgpu_cupti.enable(ABI_ACTIVITY_KIND_GRAPH_TRACE);
		graphs_on = !result;
		if (result) return result;
	}
	result = otelgpu_cupti.enable(ABI_ACTIVITY_KIND_MEMCPY2);
	if (result) return result;
	if (memory) {
		result = otelgpu_cupti.enable(ABI_ACTIVITY_KIND_MEMORY2);
		memory_on = !result;
		if (result) return result;
	}
	if (!hooked) {
		result = hook(early);
		hooked = !result;
		if (result) return result;
	}
	return set_work(true);
}

int otelgpu_strategy_begin(bool early, bool whole_graphs, bool memory) {
	otelgpu_leases_mute(true);
	int result = enable_kinds(early, whole_graphs, memory);
	if (result) {
		otelgpu_strategy_end(early);
		return result;
	}
	otelgpu_backlog_allow(true);
	return 0;
}

bool otelgpu_strategy_whole_graphs(void) { return graphs_on; }

// Kernels are measured only while their launches are recorded.
int otelgpu_strategy_switch(bool on) {
	bool measure = on && otelgpu_counters_usable();
	if (!measure) otelgpu_counters_switch(false);
	if (on) otelgpu_leases_mute(false);
	int result = switch_launches(on);
	if (measure) otelgpu_counters_switch(true);
	if (!on) otelgpu_leases_mute(true);
	return result;
}

static void disable_kinds(void) {
	set_work(false);
	if (graphs_on) otelgpu_cupti.disable(ABI_ACTIVITY_KIND_GRAPH_TRACE);
	if (memory_on) otelgpu_cupti.disable(ABI_ACTIVITY_KIND_MEMORY2);
	graphs_on = false;
	memory_on = false;
}

void otelgpu_strategy_end(bool early) {
	otelgpu_strategy_switch(false);
	otelgpu_cupti.disable(ABI_ACTIVITY_KIND_DEVICE);
	if (early || otelgpu_cupti_ends_kinds()) disable_kinds();
	if (early && keeps_calls()) {
		otelgpu_backlog_allow(false);
		hooked = false;
		switch_launches(false);
	}
	otelgpu_leases_mute(true);
}

void otelgpu_strategy_unhook(void) {
	otelgpu_backlog_allow(false);
	launches_on = false;
	hooked = false;
	disable_kinds();
	for (size_t d = 0; d < COUNT(domains); d++) otelgpu_cupti.disable(api_kind(domains[d]));
	otelgpu_off_times_forget();
	otelgpu_cupti.disable(ABI_ACTIVITY_KIND_MEMCPY2);
	otelgpu_leases_mute(false);
}
