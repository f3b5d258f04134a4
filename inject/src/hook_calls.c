// The entry points that the Python hook and the Go SDK call, which hook.h describes. python*.c have the rest.

#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>

#include "attributes.h"
#include "capture_state.h"
#include "capture_switch.h"
#include "events.h"
#include "goroutine_scopes.h"
#include "gpu.h"
#include "hook.h"
#include "light_calls.h"
#include "lock.h"
#include "log.h"
#include "process.h"
#include "rings.h"
#include "stacks.h"
#include "system.h"
#include "terminate.h"
#include "thread_scopes.h"

// The milliseconds that a CUDA call may take, and that otelgpu_hook_pause therefore waits.
enum { CUDA_CALL_LIMIT = 50 };

// Capture is off only because of otelgpu_hook_suspend. This is under the state lock.
static bool is_suspended;

// Returns the options for a span's scope. They point into the span, and to context, which this fills in.
static struct scope_options options_for(const struct otelgpu_hook_span *span, struct span_context *context) {
	memcpy(context, span, sizeof *context);
	struct scope_options options = {.context = context, .name = span->text};
	options.trace_state = options.name + strlen(options.name) + 1;
	options.attributes = options.trace_state + strlen(options.trace_state) + 1;
	return options;
}

uint64_t otelgpu_hook_follow(const struct otelgpu_hook_span *span, uint64_t parent) {
	struct span_context context;
	struct scope_options options = {0};
	if (span) {
		options = options_for(span, &context);
		options.named_by_span = true;
	}
	otelgpu_process_enter();
	return otelgpu_thread_follow(&options, parent);
}

uint64_t otelgpu_hook_current(void) {
	otelgpu_process_enter();
	return otelgpu_thread_sync();
}

uint64_t otelgpu_hook_batch(const char *name, const struct otelgpu_hook_member *members, size_t count,
                            const char *sets, size_t sets_size) {
	if (count > MAX_MEMBERS || sets_size > MAX_MEMBER_SETS_SIZE) return 0;
	struct scope_options options = {
		.kind = KIND_BATCH,
		.name = name,
		.members = members,
		.member_count = count,
		.member_sets = sets,
		.member_sets_size = sets_size,
	};
	otelgpu_process_enter();
	return otelgpu_thread_open_detached(&options);
}

// Gives each member its phase, and its tokens as its weight. It has them as tokens too only if they are counted.
static void add_tokens(struct otelgpu_hook_member *members, size_t count, const char *tokens, const char *prefill,
                       bool are_counted) {
	for (size_t i = 0; i < count; i++) {
		uint32_t number;
		memcpy(&number, tokens + i * sizeof number, sizeof number);
		if (number > OTELGPU_MAX_TOKENS) number = OTELGPU_MAX_TOKENS;
		members[i].weight = number;
		bool prefills = prefill[i] || (members[i].flags & OTELGPU_PREFILL);
		members[i].flags |= prefills ? OTELGPU_PREFILL : OTELGPU_DECODE;
		if (are_counted) members[i].flags |= number << OTELGPU_TOKENS_SHIFT;
	}
}

uint64_t otelgpu_hook_step(const char *name, const char *set, const char *requests, size_t requests_size, size_t count,
                           const char *tokens, const char *prefill, uint32_t step_options) {
	if (count > MAX_MEMBERS) return 0;
	struct otelgpu_hook_member *members = malloc((count + 1) * sizeof *members);
	if (!members) return 0;
	struct scope_options options = {
		.kind = KIND_BATCH,
		.name = name,
		.attributes = set,
		.orphan = !(step_options & OTELGPU_STEP_UNDER_CURRENT_SCOPE),
		.members = members,
		.member_count = count,
	};
	char *sets;
	uint64_t id = 0;
	if (otelgpu_requests_unpack(members, count, requests, requests_size, &sets, &options.member_sets_size)) {
		if (tokens) add_tokens(members, count, tokens, prefill, step_options & OTELGPU_STEP_COUNTS_TOKENS);
		options.member_sets = sets;
		otelgpu_process_enter();
		id = otelgpu_thread_open_detached(&options);
	}
	free(sets);
	free(members);
	return id;
}

uint64_t otelgpu_hook_follow_requests(const char *requests, size_t requests_size, size_t count) {
	struct otelgpu_hook_member *members = count <= MAX_MEMBERS ? malloc((count + 1) * sizeof *members) : NULL;
	struct scope_options options = {0};
	const struct span_context inferred = {.flags = OTELGPU_INFERRED};
	char *sets = NULL;
	size_t sets_size;
	if (members && otelgpu_requests_unpack(members, count, requests, requests_size, &sets, &sets_size)) {
		options = (struct scope_options){
			.kind = KIND_BATCH,
			.context = &inferred,
			.name = "batch",
			.members = members,
			.member_count = count,
			.member_sets = sets,
			.member_sets_size = sets_size,
		};
	}
	otelgpu_process_enter();
	uint64_t id = otelgpu_thread_follow(&options, 0);
	free(sets);
	free(members);
	return id;
}

void otelgpu_hook_name_thread(const char *name) {
	otelgpu_process_enter();
	otelgpu_thread_set_name(name);
}

void otelgpu_hook_end(uint64_t scope) {
	otelgpu_process_enter();
	otelgpu_thread_end_by_id(scope);
}

uint64_t otelgpu_hook_training_open(enum otelgpu_training_role role, const char *name, uint64_t parent, int64_t start) {
	// The program has not said where its steps are. What lies under a step inherits the flag.
	static const struct span_context inferred = {.flags = OTELGPU_INFERRED};
	struct scope_options options = {.kind = KIND_RANGE, .name = name, .start = start};
	if (role == OTELGPU_TRAINING_STEP) {
		options.kind = KIND_STEP;
		options.context = &inferred;
	}
	otelgpu_process_enter();
	return otelgpu_thread_push_under(&options, role == OTELGPU_TRAINING_SPAN ? BY_TRAINER_IDLE : BY_TRAINER, parent);
}

void otelgpu_hook_training_close(uint64_t scope, int64_t end) {
	otelgpu_process_enter();
	otelgpu_thread_remove(scope, end);
}

void otelgpu_hook_training_step(uint64_t scope, const struct otelgpu_hook_training_step *step) {
	otelgpu_process_enter();
	otelgpu_lock();
	bool is_wanted = otelgpu_events_ring() && !otelgpu_capture_is_disabled();
	if (is_wanted && !otelgpu_event_training_step(scope, step)) otelgpu_event_count(COUNT_UNANNOUNCED);
	otelgpu_unlock();
}

void otelgpu_hook_call(int kind, const char *name, int64_t start) {
	otelgpu_process_enter();
	struct host_call call = {.kind = (enum host_call_kind)kind, .name = name, .start = start, .end = otelgpu_now()};
	if (!otelgpu_capture_is_on()) return;
	call.tid = otelgpu_thread_id();
	call.scope = otelgpu_thread_sync();
	otelgpu_stacks_report_call(&call);
}

void otelgpu_hook_failure(int kind, const char *error, int device, uint64_t bytes, uint64_t free, uint64_t total) {
	otelgpu_process_enter();
	struct failure failure = {
		.kind = (enum failure_kind)kind,
		.tid = otelgpu_thread_id(),
		.scope = otelgpu_thread_sync(),
		.time = otelgpu_now(),
		.device = (uint32_t)device,
		.has_device = device >= 0,
		.is_final = true,
		.bytes = bytes,
		.free = free,
		.total = total,
		.error = error,
	};
	otelgpu_lock();
	if (!otelgpu_capture_is_disabled()) otelgpu_event_failure(&failure);
	otelgpu_unlock();
}

void otelgpu_hook_resource(const char *key, const char *value) {
	otelgpu_process_enter();
	otelgpu_lock();
	otelgpu_event_resource(key, value);
	otelgpu_unlock();
}

void otelgpu_hook_warn(const char *text) {
	// The settings say where the message goes.
	otelgpu_process_enter();
	otelgpu_say("%s", text);
}

int otelgpu_hook_light(uint64_t (*scope_of_caller)(void)) {
	otelgpu_process_enter();
	if (otelgpu_capture_mode() != MODE_LIGHT) return false;
	otelgpu_calls_ask_for_scope(scope_of_caller);
	return true;
}

int otelgpu_hook_open(struct otelgpu_hook_opened *opened, const struct otelgpu_hook_span *span, uint64_t parent,
                      uint32_t lane, const struct otelgpu_hook_member *members, size_t count, const char *sets,
                      size_t sets_size) {
	if (count > MAX_MEMBERS || sets_size > MAX_MEMBER_SETS_SIZE) return false;
	struct span_context context;
	struct scope_options options = options_for(span, &context);
	options.members = members;
	options.member_count = count;
	options.member_sets = sets;
	options.member_sets_size = sets_size;
	otelgpu_process_enter();
	struct scope *scope = otelgpu_goroutine_open(&options, lane, parent);
	if (scope) *opened = (struct otelgpu_hook_opened){.id = scope->id, .handle = scope};
	return scope != NULL;
}

void otelgpu_hook_close(void *handle) { otelgpu_goroutine_end(handle); }

void otelgpu_hook_suspend(void) {
	otelgpu_process_enter();
	otelgpu_lock();
	if (!otelgpu_capture_is_disabled()) is_suspended = true;
	otelgpu_event_exit(); // The time from here to the process's end is no gap in capture.
	otelgpu_capture_set_enabled(false);
	otelgpu_unlock();
	otelgpu_switch_update();
	otelgpu_process_flush();
}

void otelgpu_hook_resume(void) {
	otelgpu_process_enter();
	otelgpu_lock();
	if (is_suspended) otelgpu_capture_set_enabled(true);
	is_suspended = false;
	otelgpu_unlock();
	otelgpu_switch_update();
}

int otelgpu_hook_runs_beside_profilers(void) {
	otelgpu_process_enter();
	return otelgpu_backend()->runs_beside_profilers;
}

void otelgpu_hook_lend(int for_kernels) {
	otelgpu_process_enter();
	otelgpu_gpu_lend(for_kernels);
}

// The rest act only on a back end that has started or on a process that is active, and so need no set-up.

void otelgpu_hook_reclaim(void) { otelgpu_gpu_reclaim(); }

void otelgpu_hook_pause(void) { otelgpu_sleep(CUDA_CALL_LIMIT); }

void otelgpu_hook_exit(void) { otelgpu_process_finish(); }

void otelgpu_hook_flush(void) { otelgpu_process_flush(); }

void otelgpu_hook_watch_termination(void) {
	if (otelgpu_process_is_active()) otelgpu_termination_watch();
}
