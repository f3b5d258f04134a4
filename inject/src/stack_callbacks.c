#define _GNU_SOURCE
#include "stack_callbacks.h"

#include <dlfcn.h>
#include <pthread.h>

#include "capture_state.h"
#include "cupti_abi.h"
#include "cupti_launches.h"
#include "cupti_loader.h"
#include "cupti_ranges_abi.h"
#include "lock.h"
#include "python_frames.h"
#include "stacks.h"
#include "stalls.h"

// For each callback id of the driver, the enum stack_target of its calls, or zero. The runtime's calls need no
// callbacks, since each has the correlation id of the driver's call within it.
static uint8_t targets[ABI_MAX_API_ID];

static uint32_t window_number;
static int (*enable_callback)(uint32_t enable, void *subscriber, int domain, uint32_t id);
static int (*get_node_id)(void *node, uint64_t *id);

// A thread's value of this key is not NULL while the thread is inside a launch. A node that is made then is that launch,
// being captured.
static pthread_key_t launching_key;
static bool has_key;

bool otelgpu_stack_callbacks_are_wanted(void) {
	if (!otelgpu_frames_are_readable()) return false;
	if (!has_key) has_key = pthread_key_create(&launching_key, NULL) == 0;
	if (!has_key) return false;
	enable_callback = dlsym(otelgpu_cupti.handle, "cuptiEnableCallback");
	get_node_id = dlsym(otelgpu_cupti.handle, "cuptiGetGraphNodeId");
	return true;
}

// In a profile window the front library reports the calls that held their thread.
static enum stack_target target_of(uint32_t id) {
	const char *name = NULL;
	int error = otelgpu_cupti.callback_name(ABI_CB_DOMAIN_DRIVER_API, id, &name);
	if (error || !name) return 0;
	if (otelgpu_is_launch(name)) return TARGET_LAUNCH;
	return !window_number && otelgpu_can_stall(name) ? TARGET_WAIT : 0;
}

void otelgpu_stack_callbacks_start(void *subscriber, uint32_t window, bool by_node) {
	if (!enable_callback) return;
	window_number = window;
	for (uint32_t id = 1; id < ABI_MAX_API_ID; id++) {
		targets[id] = (uint8_t)target_of(id);
		if (targets[id]) enable_callback(true, subscriber, ABI_CB_DOMAIN_DRIVER_API, id);
	}
	if (by_node && get_node_id) {
		enable_callback(true, subscriber, ABI_CB_DOMAIN_RESOURCE, ABI_CBID_RESOURCE_GRAPHNODE_CREATED);
		enable_callback(true, subscriber, ABI_CB_DOMAIN_RESOURCE, ABI_CBID_RESOURCE_GRAPHNODE_CLONED);
	}
	if (window) otelgpu_stacks_begin_late();
	otelgpu_stacks_set_on(true);
}

// Returns the id by which records name a node, or zero.
static uint64_t id_of(void *node) {
	uint64_t id = 0;
	int error = node ? get_node_id(node, &id) : 0;
	return error ? 0 : id;
}

// A graph is instantiated by cloning its nodes, and records name the clones.
static void on_node(uint32_t id, const struct abi_resource *resource) {
	const struct abi_graph *graph = resource->descriptor;
	if (!graph) return;
	if (id == ABI_CBID_RESOURCE_GRAPHNODE_CREATED) {
		if (pthread_getspecific(launching_key)) otelgpu_stacks_note(TARGET_NODE, id_of(graph->node));
		return;
	}
	uint64_t clone = id_of(graph->node);
	uint64_t original = id_of(graph->original_node);
	otelgpu_lock();
	otelgpu_event_clone(clone, original);
	otelgpu_unlock();
}

bool otelgpu_stack_callbacks_handle(int domain, uint32_t id, const void *data) {
	if (domain == ABI_CB_DOMAIN_RESOURCE) {
		bool is_of_node = id == ABI_CBID_RESOURCE_GRAPHNODE_CREATED || id == ABI_CBID_RESOURCE_GRAPHNODE_CLONED;
		if (is_of_node) on_node(id, data);
		return is_of_node;
	}
	if (domain != ABI_CB_DOMAIN_DRIVER_API || id >= ABI_MAX_API_ID || !targets[id]) return false;
	const struct abi_call *call = data;
	bool is_entry = call->site == ABI_API_ENTER;
	if (targets[id] == TARGET_LAUNCH) pthread_setspecific(launching_key, is_entry ? call : NULL);
	if (!is_entry) return true;
	uint64_t correlation = (uint64_t)window_number << 32 | call->correlation;
	otelgpu_stacks_note(targets[id], otelgpu_capture_is_on() ? correlation : 0);
	return true;
}
