//go:build cgo && linux && (amd64 || arm64)

// Chooses what CUPTI records: device work, and of the API calls only those that
// launch it. CUPTI ties external ids to API records, so these are the least that
// gives each kernel a scope, and they leave the one subscriber slot free.

#include <string.h>

#include "abi.h"
#include "capture.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const int work_kinds[] = {
	ABI_ACTIVITY_KIND_CONCURRENT_KERNEL, ABI_ACTIVITY_KIND_MEMCPY, ABI_ACTIVITY_KIND_MEMCPY2, ABI_ACTIVITY_KIND_MEMSET,
};

static uint32_t launches[ABI_MAX_API_ID];
static size_t launch_count;
static bool with_graphs, with_memory;

// Going by name covers the Ex, cooperative, batched and per-thread-stream forms
// of whichever version is loaded.
static bool is_launch(const char *name) {
	static const char *const prefixes[] = {"cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset"};
	for (size_t i = 0; i < COUNT(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i]))) return !strstr(name, "HostFunc");
	return false;
}

static int first_error(int so_far, int next) { return so_far ? so_far : next; }

// Enabling single APIs has no effect unless one was on when CUDA started. It
// does at any time if the whole kind is on and the others are masked.
int otelgpu_mask_apis(int domain) {
	bool driver = domain == ABI_CB_DOMAIN_DRIVER_API;
	int (*enable_api)(uint32_t, uint8_t) = driver ? otelgpu_cupti.enable_driver_api : otelgpu_cupti.enable_runtime_api;
	int result = otelgpu_cupti.enable(driver ? ABI_ACTIVITY_KIND_DRIVER : ABI_ACTIVITY_KIND_RUNTIME);
	const char *name;
	for (uint32_t id = 1; !result && id < ABI_MAX_API_ID; id++)
		if (!otelgpu_cupti.callback_name(domain, id, &name)) enable_api(id, 0);
	return result;
}

int otelgpu_strategy_begin(bool whole_graphs, bool memory) {
	launch_count = 0;
	for (uint32_t id = 1; id < ABI_MAX_API_ID; id++) {
		const char *name = NULL;
		if (!otelgpu_cupti.callback_name(ABI_CB_DOMAIN_DRIVER_API, id, &name) && name && is_launch(name))
			launches[launch_count++] = id;
	}
	with_graphs = whole_graphs;
	with_memory = memory;
	int result = otelgpu_cupti.enable_and_dump(ABI_ACTIVITY_KIND_DEVICE);
	// This stays on while capture is off: a graph instantiated without it
	// crashes in CUPTI when it is launched with it.
	if (!result && whole_graphs) result = otelgpu_cupti.enable(ABI_ACTIVITY_KIND_GRAPH_TRACE);
	if (!result && memory) result = otelgpu_cupti.enable(ABI_ACTIVITY_KIND_MEMORY2);
	if (!result && otelgpu_cupti.enable_driver_api) result = otelgpu_mask_apis(ABI_CB_DOMAIN_DRIVER_API);
	if (result) otelgpu_strategy_end();
	return result;
}

static int switch_kind(int kind, bool on) { return on ? otelgpu_cupti.enable(kind) : otelgpu_cupti.disable(kind); }

static int switch_launches(bool on) {
	int result = switch_kind(ABI_ACTIVITY_KIND_EXTERNAL_CORRELATION, on);
	if (!otelgpu_cupti.enable_driver_api) return first_error(result, switch_kind(ABI_ACTIVITY_KIND_DRIVER, on));
	for (size_t i = 0; i < launch_count; i++) result = first_error(result, otelgpu_cupti.enable_driver_api(launches[i], on));
	return result;
}

// Launch records go on first and off last, so that work does not lack its launch.
int otelgpu_strategy_switch(bool on) {
	int result = on ? switch_launches(true) : 0;
	for (size_t i = 0; i < COUNT(work_kinds); i++) result = first_error(result, switch_kind(work_kinds[i], on));
	return on ? result : first_error(result, switch_launches(false));
}

void otelgpu_strategy_end(void) {
	otelgpu_strategy_switch(false);
	otelgpu_cupti.disable(ABI_ACTIVITY_KIND_DRIVER);
	otelgpu_cupti.disable(ABI_ACTIVITY_KIND_DEVICE);
	if (with_graphs) otelgpu_cupti.disable(ABI_ACTIVITY_KIND_GRAPH_TRACE);
	if (with_memory) otelgpu_cupti.disable(ABI_ACTIVITY_KIND_MEMORY2);
}
