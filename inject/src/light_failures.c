#include "light_failures.h"

#include <string.h>

#include "cuda_abi.h"
#include "cuda_faults.h"
#include "deadline.h"
#include "driver.h"
#include "events.h"
#include "light_runs.h"
#include "light_streams.h"
#include "lock.h"
#include "system.h"

// Each call in a dead context fails. A thread reports that once for each scope, and again after this time.
#define REPEAT_AFTER SECOND

// The milliseconds for which a thread waits for the contexts lock. Without it, the next tick reports the runs.
enum { LOCK_LIMIT = 20 };

// Sends a failure, with the device of the thread's context if that is known.
static void send(struct failure *failure) {
	void *handle = NULL;
	otelgpu_driver.current_context(&handle);
	struct context *context = handle ? otelgpu_context_of(handle) : NULL;
	otelgpu_lock();
	if (context) {
		otelgpu_context_announce(context);
		failure->device = context->device.ordinal;
		failure->has_device = true;
	}
	otelgpu_event_failure(failure);
	otelgpu_unlock();
}

static void measure_memory(struct failure *failure) {
	size_t free = 0;
	size_t total = 0;
	int mode = otelgpu_driver_relax_capture_mode();
	int error = otelgpu_driver.memory(&free, &total);
	otelgpu_driver_restore_capture_mode(mode);
	if (error) return;
	failure->free = free;
	failure->total = total;
}

static void report_refusal(struct calling_thread *thread, const struct driver_call *call, struct failure *failure) {
	// A launch that follows must begin a run, whose time then tells the bridge that the thread has gone on.
	thread_close_runs(thread);
	thread->allocation_failed = true;
	failure->kind = FAILURE_OUT_OF_MEMORY;
	if (call && call->kind == CALL_ALLOCATE) {
		failure->time = thread->stall.end;
		failure->bytes = call->bytes;
	}
	bool is_of_host = failure->call && strstr(failure->call, "Host");
	if (!is_of_host) measure_memory(failure);
	send(failure);
}

// The runs that get no time tell what was in flight. They are reported now, since the program may be about to abort.
static void report_runs(const struct calling_thread *thread) {
	otelgpu_streams_close(&(struct run_choice){.all = true}, thread->own.thread);
	if (!otelgpu_contexts_lock_by(otelgpu_deadline_in(LOCK_LIMIT))) return;
	otelgpu_runs_collect();
	otelgpu_contexts_unlock();
}

static void report_fault(struct calling_thread *thread, struct failure *failure) {
	struct last_fault *last = &thread->last_fault;
	if (last->time && last->scope == failure->scope && failure->time - last->time < REPEAT_AFTER) return;
	*last = (struct last_fault){.scope = failure->scope, .time = failure->time};
	failure->kind = FAILURE_DEVICE_FAULT;
	report_runs(thread);
	send(failure);
}

void otelgpu_failure_report(struct calling_thread *thread, const struct launcher *launcher,
                            const struct driver_call *call, int result) {
	bool is_refusal = result == CUDA_ABI_ERROR_OUT_OF_MEMORY;
	if (!is_refusal && !otelgpu_is_fault(result)) return;
	struct failure failure = {
		.tid = launcher->tid,
		.scope = launcher->scope,
		.time = otelgpu_now(),
		.error = otelgpu_driver_error_name(result),
		.call = call ? call->name : NULL,
	};
	if (is_refusal) {
		report_refusal(thread, call, &failure);
	} else {
		report_fault(thread, &failure);
	}
}
