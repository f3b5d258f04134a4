#define _GNU_SOURCE
#include "gpu.h"

#include <pthread.h>

#include "base.h"
#include "capture_state.h"
#include "capture_switch.h"
#include "cupti_counters.h"
#include "cupti_leases.h"
#include "cupti_loader.h"
#include "deadline.h"
#include "events.h"
#include "lock.h"
#include "log.h"
#include "rings.h"
#include "rocm.h"
#include "system.h"
#include "thread_scopes.h"

// These are in milliseconds.
enum {
	FULL_FLUSH_LIMIT = 200, // how long a full flush waits for running work
	END_WITHIN = 1000,      // a process that lives this long after a full flush has not ended after all
	LOCK_LIMIT = 2000,      // a thread that is stuck in the vendor's library may hold a lock for good
};

// The most bytes of the short description of a failure.
enum { MAX_FAILURE = 256 };

static pthread_mutex_t gpu_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct gpu_setup *setup;

// These are under the GPU lock. struct gpu_status describes the first three.
static bool started;
static bool lent;
static char failure[MAX_FAILURE];
static int64_t last_full_flush;

void otelgpu_gpu_init(const struct gpu_setup *given, const struct backend *backend) {
	setup = given;
	otelgpu_backend_choose(backend);
}

void otelgpu_gpu_lock(void) { pthread_mutex_lock(&gpu_lock); }

void otelgpu_gpu_unlock(void) { pthread_mutex_unlock(&gpu_lock); }

struct gpu_status otelgpu_gpu_status(void) {
	return (struct gpu_status){.started = started, .lent = lent, .failure = failure};
}

void otelgpu_gpu_set_running(bool running) {
	int64_t since = running ? otelgpu_now() : 0;
	otelgpu_switch_lock();
	otelgpu_backend_set_running(running);
	otelgpu_switch_update_locked();
	otelgpu_lock();
	if (running && !otelgpu_capture_is_on()) otelgpu_capture_restate();
	otelgpu_threads_use_backend(since);
	otelgpu_unlock();
	otelgpu_switch_unlock();
	// This gives the calling thread's scope id to the back end, or takes it back.
	otelgpu_thread_sync();
}

void otelgpu_gpu_renew_exit_handler(void) { setup->register_exit_handler(); }

static void start_backend(bool reclaiming) {
	if (!otelgpu_backend()->start(reclaiming, failure, sizeof failure)) {
		otelgpu_backend_set_finished();
		return;
	}
	otelgpu_rings_set_holding(true);
	otelgpu_gpu_set_running(true);
	otelgpu_gpu_renew_exit_handler();
}

void otelgpu_gpu_start(const struct backend *backend) {
	otelgpu_gpu_lock();
	if (!started) otelgpu_backend_choose(backend);
	if (!started && !otelgpu_backend_is_finished()) {
		setup->before_first_start();
		if (!lent) start_backend(false);
	}
	if (otelgpu_backend() != backend) {
		otelgpu_say("this process is traced through %s, so the work of its other GPUs, which needs %s, is not",
		            otelgpu_backend()->name, backend->name);
	}
	started = true;
	otelgpu_gpu_unlock();
}

void otelgpu_gpu_lend(bool for_kernels) {
	NO_CANCELLATION;
	otelgpu_gpu_lock();
	const struct backend *backend = otelgpu_backend();
	bool runs_beside = backend->runs_beside_profilers;
	if (runs_beside || (otelgpu_backend_is_running() && backend->step_aside)) backend->step_aside(for_kernels);
	// A back end that can run beside another profiler is still running, and so is not lent.
	lent = !runs_beside && !otelgpu_backend_is_running();
	otelgpu_gpu_unlock();
}

void otelgpu_gpu_reclaim(void) {
	NO_CANCELLATION;
	otelgpu_gpu_lock();
	if (lent && started && !otelgpu_backend_is_finished()) start_backend(true);
	lent = false;
	otelgpu_gpu_unlock();
}

// Ends capture for good if the back end asks for that. Earlier work is still reported.
static void end_capture_if_needed(const struct backend *backend) {
	if (otelgpu_capture_has_ended() || !backend->must_end) return;
	if (!backend->must_end(failure, sizeof failure)) return;
	otelgpu_switch_lock();
	otelgpu_lock();
	otelgpu_capture_end();
	otelgpu_unlock();
	otelgpu_switch_update_locked();
	otelgpu_switch_unlock();
}

void otelgpu_gpu_flush(void) {
	otelgpu_gpu_lock();
	if (otelgpu_backend_is_running()) {
		const struct backend *backend = otelgpu_backend();
		backend->flush();
		end_capture_if_needed(backend);
		bool lives_on = otelgpu_now() - last_full_flush > END_WITHIN * MILLISECOND;
		if (lives_on && !otelgpu_capture_is_disabled()) otelgpu_rings_set_holding(true);
	}
	otelgpu_gpu_unlock();
}

bool otelgpu_gpu_list_backlog(struct backlog *backlog) {
	otelgpu_gpu_lock();
	const struct backend *backend = otelgpu_backend();
	bool has_none = !otelgpu_backend_is_running() || !backend->list_backlog;
	bool is_known = has_none || backend->list_backlog(backlog);
	otelgpu_gpu_unlock();
	return is_known;
}

// This flushes until the vendor's library has given back all buffers. Unlike the exit, it never forces that, since a
// forced flush can crash a thread that is still launching.
void otelgpu_gpu_flush_all_locked(void) {
	int64_t deadline = otelgpu_now() + FULL_FLUSH_LIMIT * MILLISECOND;
	if (otelgpu_backend_is_running() && otelgpu_backend()->finish_work) otelgpu_backend()->finish_work();
	while (otelgpu_backend_is_running()) {
		otelgpu_backend()->flush();
		if (!otelgpu_leases_wanted()) break;
		if (otelgpu_now() > deadline) return;
		otelgpu_sleep(1);
	}
	last_full_flush = otelgpu_now();
	otelgpu_rings_set_holding(false);
}

void otelgpu_gpu_flush_all(void) {
	if (!otelgpu_lock_by(&gpu_lock, otelgpu_deadline_in(LOCK_LIMIT))) return;
	otelgpu_gpu_flush_all_locked();
	otelgpu_gpu_unlock();
}

bool otelgpu_gpu_restate(void) {
	otelgpu_gpu_lock();
	bool done;
	if (otelgpu_backend_is_running()) {
		done = otelgpu_backend()->restate();
	} else {
		done = otelgpu_rings_mark_fresh();
	}
	otelgpu_lock();
	if (done && started) otelgpu_capture_restate();
	otelgpu_unlock();
	otelgpu_gpu_unlock();
	return done;
}

// Switches capture off for the exit. Other threads may go on launching, and their work is still recorded, but not its
// launches. So the reader is told first, and counts such work as dropped.
static void switch_off_at_exit(const struct backend *backend, int64_t deadline) {
	// A signal handler that calls exit may have interrupted this very thread under the state lock.
	if (otelgpu_state_lock_by(deadline)) {
		otelgpu_event_exit();
		otelgpu_unlock();
	}
	backend->set_capture(false);
}

void otelgpu_gpu_stop(void) {
	int64_t deadline = otelgpu_deadline_in(LOCK_LIMIT);
	if (!otelgpu_lock_by(&gpu_lock, deadline)) {
		otelgpu_say("%s is busy or stuck at the exit, so the last records are lost", otelgpu_backend()->name);
		return;
	}
	if (otelgpu_switch_lock_by(deadline)) {
		const struct backend *backend = otelgpu_backend();
		bool was_running = otelgpu_backend_is_running() && !otelgpu_backend_is_finished();
		otelgpu_backend_set_finished();
		otelgpu_backend_set_running(false);
		if (was_running && otelgpu_capture_is_on()) switch_off_at_exit(backend, deadline);
		otelgpu_switch_unlock();
		backend->stop(was_running);
		otelgpu_rings_set_holding(false);
	}
	otelgpu_gpu_unlock();
}

void otelgpu_gpu_forked(void) {
	gpu_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	otelgpu_counters_forked();
	otelgpu_rocm_forked();
	// Neither CUDA nor HIP works in a child that was forked after it started.
	if (started || otelgpu_cupti.handle) otelgpu_backend_set_finished();
	otelgpu_backend_set_running(false);
	started = false;
}
