#include "light_calls.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "driver.h"
#include "gpu.h"
#include "light_captures.h"
#include "light_copies.h"
#include "light_failures.h"
#include "light_others.h"
#include "light_runs.h"
#include "light_stalls.h"
#include "light_streams.h"
#include "light_thread.h"
#include "system.h"
#include "thread_scopes.h"

static _Atomic bool capture_is_on;
static _Atomic bool window_is_open;
static uint64_t (*_Atomic scope_source)(void);

// The note of a launch whose stream has no record.
static char no_stream;

void otelgpu_calls_set_capture(bool on) {
	capture_is_on = on;
	otelgpu_streams_interrupt();
}

void otelgpu_calls_set_window(bool open) { window_is_open = open; }

void otelgpu_calls_ask_for_scope(uint64_t (*scope_of_caller)(void)) { scope_source = scope_of_caller; }

static struct calling_thread *new_thread(void) {
	static _Atomic uint64_t last_number;
	struct calling_thread *thread = calloc(1, sizeof *thread);
	if (!thread) return NULL;
	thread->own.thread = ++last_number;
	thread->own.tid = otelgpu_thread_id();
	thread->own.scope = otelgpu_thread_sync();
	return thread;
}

static inline struct launcher launcher_of(const struct calling_thread *thread) {
	struct launcher launcher = thread->own;
	uint64_t (*source)(void) = scope_source;
	uint64_t scope = source ? source() : 0;
	if (scope) launcher.scope = scope;
	return launcher;
}

struct launcher otelgpu_calls_launcher(void) {
	const struct calling_thread *thread = otelgpu_front->thread_data();
	return thread ? launcher_of(thread) : (struct launcher){.tid = otelgpu_thread_id()};
}

// Closes runs from outside a call of the driver.
static void close_between_calls(const struct run_choice *choice) {
	if (!otelgpu_streams_any(choice)) return;
	int saved_errno = errno;
	const struct calling_thread *thread = otelgpu_front->thread_data();
	otelgpu_front->enter();
	otelgpu_streams_close(choice, thread ? thread->own.thread : 0);
	otelgpu_front->leave();
	errno = saved_errno;
}

void otelgpu_calls_set_scope(uint64_t scope) {
	struct calling_thread *thread = otelgpu_front->thread_data();
	if (!thread) return;
	thread->own.scope = scope;
	if (thread->may_have_runs) close_between_calls(&(struct run_choice){.thread = thread->own.thread});
	thread->may_have_runs = false;
}

void otelgpu_calls_end_scope(uint64_t scope) { close_between_calls(&(struct run_choice){.scope = scope}); }

static void open_run(struct calling_thread *thread, struct stream *stream, const struct launcher *launcher) {
	struct run_choice entangled = {.entangled_with = stream, .forced = true};
	if (stream->is_blocking) otelgpu_streams_close(&entangled, launcher->thread);
	otelgpu_timing_open(stream, launcher);
	// Opening has wiped the mark of a command that switched capture off meanwhile.
	if (!capture_is_on) stream->close_wanted = true;
	thread->may_have_runs = true;
}

// A copy or a set may block for long, so other threads get the stream meanwhile.
static inline bool may_block(const struct driver_call *call) {
	return call->kind == CALL_COPY || call->kind == CALL_SET;
}

// CUDA has started by the first launch, and our last runs must be read before its own exit handlers end it.
static void renew_exit_handler_once(void) {
	static _Atomic bool is_done;
	if (!is_done && !atomic_exchange(&is_done, true)) otelgpu_gpu_renew_exit_handler();
}

// A kernel or a graph is launched under the stream's lock, so that its place among the events is certain.
static void before_launch(struct calling_thread *thread, struct driver_call *call) {
	renew_exit_handler_once();
	if (otelgpu_captures_include(call->stream)) {
		otelgpu_captures_note_launch();
		return;
	}
	if (call->blocks) thread_close_runs(thread);
	if (call->kind == CALL_COPY && capture_is_on) otelgpu_copy_examine(call);
	// The record is made even if the launch is not counted, since a window has to know all contexts.
	struct stream *stream = otelgpu_stream_lock(call->stream, thread->own.thread, thread->last_stream);
	bool is_counted = capture_is_on && !window_is_open && call->count;
	if (!stream) {
		if (is_counted) call->note = &no_stream;
		return;
	}
	thread->last_stream = stream;
	if (!is_counted) {
		otelgpu_stream_unlock(stream, thread->own.thread);
		return;
	}
	call->note = stream;
	struct launcher launcher = launcher_of(thread);
	if (call->kind == CALL_GRAPH || !timing_continues(stream, &launcher)) open_run(thread, stream, &launcher);
	if (!may_block(call)) return;
	otelgpu_timing_count(stream, call);
	thread->run_of_call = stream->serial;
	stream->calls_under_way++;
	quick_unlock(&stream->lock);
}

// Reports a launch on a stream that has no record, as a run without a time.
static void report_alone(const struct calling_thread *thread, const struct driver_call *call) {
	struct launcher launcher = launcher_of(thread);
	int device = 0;
	otelgpu_driver.current_device(&device);
	struct run_report report = {
		.tid = launcher.tid,
		.scope = launcher.scope,
		.launched = otelgpu_now(),
		.device = (uint32_t)device,
	};
	struct tally tally = otelgpu_tally_of(call);
	otelgpu_run_submit(NULL, &report, &tally, 1, NULL, NULL);
}

static void after_launch(const struct calling_thread *thread, const struct driver_call *call, int result) {
	if (call->note == &no_stream) {
		if (!result) report_alone(thread, call);
		return;
	}
	struct stream *stream = call->note;
	bool run_is_open = true;
	if (may_block(call)) {
		quick_lock(&stream->lock);
		stream->calls_under_way--;
		run_is_open = stream->thread && stream->serial == thread->run_of_call;
		if (result && run_is_open) otelgpu_tallies_remove(&stream->tallies, call);
	} else if (!result) {
		otelgpu_timing_count(stream, call);
	}
	if (run_is_open && (call->kind == CALL_GRAPH || call->blocks)) {
		stream->close_wanted = true;
	} else if (run_is_open && !result) {
		timing_predict_end(stream);
	}
	otelgpu_stream_unlock(stream, thread->own.thread);
}

static inline bool is_launch(const struct driver_call *call) { return call->kind <= CALL_GRAPH; }

// Locks the stream for a kernel that goes on with the thread's last run, and returns whether it does. That is so for
// nearly all launches, and is the shortest way through before_launch. Whatever would make that function decide
// otherwise, such as a capture or a window, closes the run or marks it.
static inline bool continue_run(const struct calling_thread *thread, struct driver_call *call) {
	struct stream *stream = thread->last_stream;
	// A stream stays the same for as long as a run is open on it, and only this thread can open one of its own.
	if (!stream || stream->thread != thread->own.thread || stream->handle != call->stream) return false;
	if (stream->default_of) {
		void *context = NULL;
		otelgpu_driver.current_context(&context);
		if (context != stream->default_of) return false;
	}
	struct launcher launcher = launcher_of(thread);
	quick_lock(&stream->lock);
	if (!timing_continues(stream, &launcher)) {
		quick_unlock(&stream->lock);
		return false;
	}
	call->note = stream;
	return true;
}

// Counts a kernel that has been launched in a run. This is the shortest way through after_launch.
static inline void count_kernel(const struct calling_thread *thread, const struct driver_call *call) {
	struct stream *stream = call->note;
	struct known_launch *known = tallies_add_repeat(&stream->tallies, call->object);
	if (known) {
		stream->last = known;
		stream->launches++;
	} else {
		otelgpu_timing_count(stream, call);
	}
	timing_predict_end(stream);
	if (stream->close_wanted) otelgpu_timing_try_close(stream, thread->own.thread, false);
	quick_unlock(&stream->lock);
}

__attribute__((noinline)) static void before_any_call(void **data, struct driver_call *call) {
	if (!*data) *data = new_thread();
	struct calling_thread *thread = *data;
	if (!thread) return;
	bool had_runs = thread->may_have_runs;
	if (is_launch(call)) {
		before_launch(thread, call);
	} else {
		otelgpu_others_before(thread, call);
	}
	otelgpu_stall_begin(thread, call, had_runs);
}

__attribute__((noinline)) static void after_any_call(void *data, struct driver_call *call, int result) {
	if (!data) return;
	bool has_stalled = otelgpu_stall_end(data, call, result);
	if (!is_launch(call)) {
		otelgpu_others_after(data, call, result);
	} else if (call->note) {
		after_launch(data, call, result);
	}
	if ((!has_stalled && !result) || !capture_is_on) return;
	struct launcher launcher = launcher_of(data);
	if (result) otelgpu_failure_report(data, &launcher, call, result);
	if (has_stalled) otelgpu_stall_report(data, &launcher, call, result);
}

static void failed(void **data, int result) {
	if (!*data) *data = new_thread();
	if (!*data || !capture_is_on) return;
	struct launcher launcher = launcher_of(*data);
	otelgpu_failure_report(*data, &launcher, NULL, result);
}

static void before(void **data, struct driver_call *call) {
	bool is_done = call->kind == CALL_KERNEL && *data && continue_run(*data, call);
	if (!is_done) before_any_call(data, call);
}

static void after(void *data, struct driver_call *call, int result) {
	bool is_in_run = call->kind == CALL_KERNEL && !result && call->note && call->note != &no_stream;
	if (is_in_run) {
		count_kernel(data, call);
	} else {
		after_any_call(data, call, result);
	}
}

// The driver may have let go of the thread already, so it is not called. The next tick closes the thread's other runs.
static void thread_ended(void *data) {
	struct calling_thread *thread = data;
	otelgpu_streams_forget(NULL, thread->own.thread);
	free(thread);
}

const struct observer otelgpu_light_observer = {
	.before = before,
	.after = after,
	.failed = failed,
	.thread_ended = thread_ended,
};
