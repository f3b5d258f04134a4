#define _GNU_SOURCE
#include "light.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base.h"
#include "capture_state.h"
#include "deadline.h"
#include "driver.h"
#include "light_calls.h"
#include "light_names.h"
#include "light_runs.h"
#include "light_streams.h"
#include "light_ticks.h"
#include "lock.h"
#include "log.h"
#include "nvidia_session.h"
#include "system.h"
#include "window.h"

// These are in milliseconds.
enum {
	TICK = 10,         // how often open runs are looked at, and closed ones are read
	WORK_LIMIT = 200,  // how long the exit, or a flush before it, waits for running work
	LOCK_LIMIT = 1000, // and how long it waits for a lock
};

static _Atomic bool has_stopped;

// Returns how soon to look at the streams again.
static int64_t look(bool is_tick) {
	int64_t interval = INT64_MAX;
	otelgpu_front->enter();
	otelgpu_contexts_lock();
	if (!has_stopped) {
		interval = otelgpu_streams_look(is_tick);
		if (is_tick) otelgpu_runs_collect();
	}
	otelgpu_contexts_unlock();
	otelgpu_front->leave();
	return interval;
}

static void *tick(void *unused) {
	pthread_setname_np(pthread_self(), "otelgpu-light");
	otelgpu_driver_relax_capture_mode();
	int64_t next_tick = 0;
	while (!has_stopped) {
		int64_t now = otelgpu_now();
		bool is_tick = now >= next_tick;
		if (is_tick) next_tick = now + TICK * MILLISECOND;
		int64_t interval = look(is_tick);
		otelgpu_ticks_sleep(interval < next_tick - now ? interval : next_tick - now);
	}
	return unused;
}

// The reader must not take the lack of runs for an idle GPU.
static void report_no_capture(void) {
	otelgpu_lock();
	otelgpu_event_count(COUNT_BYPASSED);
	otelgpu_capture_restate();
	otelgpu_unlock();
}

// Connects to the front library and starts the thread. On a failure it says why.
static bool connect_to_front(char *failure, size_t size) {
	if (!otelgpu_driver_find_front()) {
		snprintf(failure, size, "the front library was bypassed");
		otelgpu_say("the GPU is not traced: the program reached the driver without passing light mode's front library; "
		            "keep otelgpu's entry in LD_LIBRARY_PATH ahead of the driver's, and link the program with no "
		            "DT_RPATH to the driver, or else use --mode always");
		return false;
	}
	const char *missing = otelgpu_driver_bind();
	if (missing) {
		snprintf(failure, size, "the driver is too old for light mode");
		otelgpu_say("the GPU is not traced: the driver lacks %s; light mode needs one for CUDA 12 or later", missing);
		return false;
	}
	int error = otelgpu_start_thread(tick);
	if (error) {
		snprintf(failure, size, "light mode has no thread");
		otelgpu_say("the GPU is not traced: cannot start a thread: %s", strerror(error));
	}
	return !error;
}

static bool start(bool reclaiming UNUSED, char *failure, size_t size) {
	if (!connect_to_front(failure, size)) {
		report_no_capture();
		return false;
	}
	otelgpu_lock();
	otelgpu_event_level(LEVEL_LIGHT, 0);
	otelgpu_unlock();
	otelgpu_front->observe(&otelgpu_light_observer);
	return true;
}

static int set_capture(bool on) {
	otelgpu_calls_set_capture(on);
	// At the exit, CUPTI stays attached.
	if (!on && !otelgpu_backend_is_finished()) otelgpu_window_cancel();
	return 0;
}

static void set_scope(uint64_t previous UNUSED, uint64_t next) { otelgpu_calls_set_scope(next); }

static void end_scope(uint64_t scope) {
	if (!otelgpu_backend_is_finished()) otelgpu_calls_end_scope(scope);
}

static void close_runs(bool are_last, int64_t deadline) {
	uint64_t thread = otelgpu_calls_launcher().thread;
	otelgpu_streams_close(&(struct run_choice){.all = true}, thread);
	// These wait for their streams to be idle.
	const struct run_choice marked = {.marked = true};
	while (otelgpu_streams_any(&marked) && otelgpu_now() < deadline) {
		otelgpu_nap();
		otelgpu_streams_close(&marked, thread);
	}
	if (are_last) otelgpu_streams_close_rest(false);
}

// Reports all runs whose work ends soon. If they are the last, it also reports the others, without their time.
static void report_runs(bool are_last) {
	// A signal handler that calls exit may have interrupted this very thread under a lock.
	int64_t lock_deadline = otelgpu_deadline_in(LOCK_LIMIT);
	if (!otelgpu_state_lock_by(lock_deadline)) return;
	otelgpu_unlock();
	otelgpu_front->enter();
	if (otelgpu_contexts_lock_by(lock_deadline)) {
		int64_t deadline = otelgpu_now() + WORK_LIMIT * MILLISECOND;
		close_runs(are_last, deadline);
		otelgpu_runs_collect_by(deadline);
		if (are_last) otelgpu_runs_abandon(NULL);
		otelgpu_contexts_unlock();
	}
	otelgpu_front->leave();
}

// With capture off, the process may end with no further call.
static void finish_work(void) { report_runs(otelgpu_capture_is_disabled()); }

static void stop(bool was_running) {
	if (!was_running) return;
	has_stopped = true;
	otelgpu_window_stop();
	report_runs(true);
}

static bool list_backlog(struct backlog *backlog) {
	if (!otelgpu_contexts_lock_by(otelgpu_deadline_in(TICK))) return false;
	// The open runs come first, so that one which is closed meanwhile is not missed.
	otelgpu_streams_list_backlog(backlog);
	otelgpu_runs_list_backlog(backlog);
	otelgpu_contexts_unlock();
	// CUPTI has buffers only during a profile window.
	return otelgpu_session_list_backlog(backlog);
}

// The names and the devices are sent again with the next run that needs them.
static void forget_reader(void) {
	otelgpu_kernels_restate();
	otelgpu_contexts_restate();
}

static const char *refuse_graphs(bool by_node UNUSED) {
	return "light mode times each graph as a whole, and its profile windows trace graphs node by node";
}

static void step_aside(bool for_kernels UNUSED) {
	if (!otelgpu_backend_is_finished()) otelgpu_window_give_way();
}

const struct backend otelgpu_light = {
	.name = "light mode",
	.start = start,
	.set_capture = set_capture,
	.set_scope = set_scope,
	.flush = otelgpu_window_flush,
	.restate = otelgpu_window_restate,
	.stop = stop,
	.refuse_graphs = refuse_graphs,
	.step_aside = step_aside,
	.runs_beside_profilers = true,
	.end_scope = end_scope,
	.finish_work = finish_work,
	.list_backlog = list_backlog,
	.forget_reader = forget_reader,
};
