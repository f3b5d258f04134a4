//go:build cgo && linux && (amd64 || arm64)

// CUPTI delivers no buffer while an earlier one has a kernel that still runs, and it crashes or
// leaks if it is refused a new one. Behind a kernel that never ends, its records
// would therefore fill the memory. Only a forced flush frees them, and that costs the running
// work its times. It is done on a thread of its own, since it is also needed after a session
// has ended, when nothing else of ours runs.

#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "cupti_abi.h"
#include "cupti_backlog.h"
#include "cupti_leases.h"
#include "cupti_loader.h"
#include "cupti_strategy.h"

// A forced flush can crash a thread that is writing the record of a call. Such a thread gets this long to finish.
static const struct timespec grace = {.tv_nsec = 20 * 1000 * 1000};

static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool allowed;
static _Atomic bool thread_exists;

// These are set before the thread starts.
static size_t held_limit;
static void (*report_forced)(void);

static void force_flush(void) {
	otelgpu_strategy_pause_calls(true);
	nanosleep(&grace, NULL);
	otelgpu_cupti.flush(ABI_ACTIVITY_FLAG_FLUSH_FORCED);
	otelgpu_strategy_pause_calls(false);
}

static void take_buffers_back(void) {
	otelgpu_cupti.flush(0);
	if (otelgpu_leases_held() <= held_limit / 2) return; // CUPTI was only slow to deliver.
	force_flush();
	report_forced();
}

static void *run(void *unused) {
	pthread_mutex_lock(&flushing);
	if (allowed) take_buffers_back();
	pthread_mutex_unlock(&flushing);
	thread_exists = false;
	return unused;
}

// The thread must take none of the program's signals.
static bool start_thread(void) {
	sigset_t all, before;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int error = pthread_create(&thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!error) pthread_detach(thread);
	return !error;
}

void otelgpu_backlog_check(size_t limit, void (*on_forced)(void)) {
	if (!allowed || !limit || otelgpu_leases_held() <= limit) return;
	if (atomic_exchange(&thread_exists, true)) return;
	held_limit = limit;
	report_forced = on_forced;
	if (!start_thread()) thread_exists = false; // The next buffer tries again.
}

void otelgpu_backlog_force(void) {
	pthread_mutex_lock(&flushing);
	if (allowed) force_flush();
	pthread_mutex_unlock(&flushing);
}

void otelgpu_backlog_allow(bool now) {
	pthread_mutex_lock(&flushing);
	allowed = now;
	pthread_mutex_unlock(&flushing);
}
