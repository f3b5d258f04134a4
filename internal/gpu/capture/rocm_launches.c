//go:build cgo && linux && (amd64 || arm64)

// Gives all work a launch record, with the scope of the thread that queued it. The calls that can stall a
// device are recorded in the same way.
//
// The SDK's own stacks of external ids would give wrong parents: a thread whose stack is empty takes the id of the
// thread that loaded the SDK. So the SDK is made to ask for each id, which it does on the launching thread, for each
// call and for each piece of work.

#include <string.h>

#include "rocm.h"
#include "stalls.h"

// This describes the traced HIP calls by operation.
static struct otelgpu_rocm_function functions[OTELGPU_ROCM_MAX_OPERATIONS];

size_t otelgpu_rocm_select(rocm_operation_name_fn *query, int kind, otelgpu_rocm_filter_fn *wanted, int32_t *into) {
	size_t count = 0;
	for (int32_t operation = 0; operation < OTELGPU_ROCM_MAX_OPERATIONS; operation++) {
		const char *name = NULL;
		uint64_t length = 0;
		int status = query(kind, operation, &name, &length);
		if (status == 0 && name && wanted(operation, name)) {
			into[count] = operation;
			count++;
		}
	}
	return count;
}

// Returns whether a HIP call puts work on a device or can stall it, and describes it. Going by name covers the
// module, cooperative, batched and per-thread-stream forms of whichever version is loaded.
static bool classify_call(int32_t operation, const char *name) {
	if (strstr(name, "HostFunc") || strstr(name, "Node")) return false;
	// HIP does sets and some copies with kernels, and stages other copies.
	bool moves_memory = strstr(name, "Memcpy") || strstr(name, "Memset");
	enum otelgpu_rocm_work work = OTELGPU_ROCM_FOR_ONE;
	if (!moves_memory && !strstr(name, "Launch")) {
		work = OTELGPU_ROCM_FOR_NONE;
	} else if (moves_memory || strstr(name, "Graph") || strstr(name, "MultiDevice")) {
		work = OTELGPU_ROCM_FOR_MANY;
	}
	functions[operation] = (struct otelgpu_rocm_function){name, work};
	return work != OTELGPU_ROCM_FOR_NONE || otelgpu_can_stall(name);
}

struct otelgpu_rocm_function otelgpu_rocm_function_of(int32_t operation) {
	bool is_known = operation >= 0 && operation < OTELGPU_ROCM_MAX_OPERATIONS;
	return is_known ? functions[operation] : (struct otelgpu_rocm_function){0};
}

// Returns how many pieces of work the record of a HIP call accounts for.
static int work_of(int32_t operation) {
	switch (otelgpu_rocm_function_of(operation).work) {
	case OTELGPU_ROCM_FOR_MANY: return OTELGPU_ROCM_ANY_WORK;
	case OTELGPU_ROCM_FOR_NONE: return 0;
	default: return 1;
	}
}

static void begin_call(struct otelgpu_rocm_thread *thread, uint64_t correlation, int work_left) {
	thread->call = correlation;
	thread->call_time = otelgpu_rocm_now();
	thread->work_left = work_left;
}

// Makes sure that a piece of work has a launch record. It writes one if no traced call made the work, as with OpenMP,
// or if the work is the second of a plain launch, as when HIP first sets up its heap. That record reaches the ring
// before the call's own, and the reader goes by the first.
static void ensure_launch(struct otelgpu_rocm_thread *thread, uint64_t thread_id, uint64_t correlation) {
	if (thread->call != correlation) begin_call(thread, correlation, 0);
	if (thread->work_left == OTELGPU_ROCM_ANY_WORK) return;
	if (thread->work_left > 0) {
		thread->work_left--;
		return;
	}
	struct rocm_call_record call = {
		.size = sizeof call,
		.correlation_id = {.internal = correlation, .external = otelgpu_rocm_scope(thread)},
		.start_timestamp = thread->call_time,
		.thread_id = thread_id,
	};
	otelgpu_rocm_write(OTELGPU_ROCM_CALL, OTELGPU_ROCM_FOR_MANY, thread->call_time, &call, NULL, NULL);
	thread->work_left = OTELGPU_ROCM_ANY_WORK;
}

// Answers the SDK's request for an external id. A call gets its scope, and a piece of work gets what
// otelgpu_rocm_expect returns.
static int on_external_id(uint64_t thread_id, ROCM_UNUSED uint64_t context, int kind, int32_t operation,
                          uint64_t internal, uint64_t *external, ROCM_UNUSED void *data) {
	struct otelgpu_rocm_thread *thread = otelgpu_rocm_thread();
	if (kind == ROCM_EXTERNAL_CORRELATION_REQUEST_HIP_RUNTIME_API) {
		*external = otelgpu_rocm_scope(thread);
		if (thread) begin_call(thread, internal, work_of(operation));
	} else {
		*external = otelgpu_rocm_expect();
		if (thread) ensure_launch(thread, thread_id, internal);
	}
	return 0; // Any other result would send the SDK back to its stacks.
}

otelgpu_rocm_result otelgpu_rocm_trace_launches(uint64_t context, uint64_t buffer) {
	int32_t operations[OTELGPU_ROCM_MAX_OPERATIONS];
	size_t count = otelgpu_rocm_select(otelgpu_rocm.query_buffer_tracing_kind_operation_name,
	                                   ROCM_BUFFER_TRACING_HIP_RUNTIME_API, classify_call, operations);
	if (count > 0) { // An empty list would mean every call.
		ROCM_TRY(ROCM_CALL(configure_buffer_tracing_service, context, ROCM_BUFFER_TRACING_HIP_RUNTIME_API, operations,
		                   count, buffer));
	}

	static const int kinds[] = {
		ROCM_EXTERNAL_CORRELATION_REQUEST_HIP_RUNTIME_API,
		ROCM_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY,
		ROCM_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH,
	};
	return ROCM_CALL(configure_external_correlation_id_request_service, context, kinds, sizeof kinds / sizeof *kinds,
	                 on_external_id, NULL);
}
