#include "light_stalls.h"

#include "driver.h"
#include "events.h"
#include "stacks.h"
#include "system.h"

// A call that takes less than this has held its thread no longer than two or three launches do.
#define SHORTEST_STALL (MILLISECOND / 100)

// Returns zero for a call that is not timed.
static enum host_call_kind host_kind_of(const struct driver_call *call) {
	switch (call->kind) {
	case CALL_WAIT_STREAM:
	case CALL_WAIT_CONTEXT:
	case CALL_WAIT: return HOST_CALL_WAIT;
	case CALL_COPY: return HOST_CALL_COPY;
	case CALL_ALLOCATE: return HOST_CALL_ALLOCATE;
	case CALL_WAIT_AND_FREE:
	case CALL_FREE: return HOST_CALL_FREE;
	case CALL_LOAD_CODE: return HOST_CALL_LOAD;
	case CALL_BUILD_GRAPH: return HOST_CALL_GRAPH_BUILD;
	default: return 0;
	}
}

void otelgpu_stall_begin(struct calling_thread *thread, const struct driver_call *call, bool had_runs) {
	enum host_call_kind kind = host_kind_of(call);
	if (!kind) return;
	bool waits = kind == HOST_CALL_WAIT || call->blocks;
	bool retries = kind == HOST_CALL_ALLOCATE && thread->allocation_failed;
	thread->stall = (struct stall){.start = otelgpu_now(), .matters = (waits && had_runs) || retries};
}

bool otelgpu_stall_end(struct calling_thread *thread, const struct driver_call *call, int result) {
	if (!host_kind_of(call)) return false;
	struct stall *stall = &thread->stall;
	stall->end = otelgpu_now();
	return result || stall->matters || stall->end - stall->start >= SHORTEST_STALL;
}

void otelgpu_stall_report(struct calling_thread *thread, const struct launcher *launcher,
                          const struct driver_call *call, int result) {
	if (call->kind == CALL_ALLOCATE) thread->allocation_failed = result != 0;
	struct host_call report = {
		.kind = host_kind_of(call),
		.tid = launcher->tid,
		.scope = launcher->scope,
		.start = thread->stall.start,
		.end = thread->stall.end,
		.bytes = call->bytes,
		.name = call->name,
		.error = result ? otelgpu_driver_error_name(result) : NULL,
	};
	otelgpu_stacks_report_call(&report);
}
