#define _GNU_SOURCE
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base.h"
#include "capture_state.h"
#include "capture_switch.h"
#include "communicators.h"
#include "console.h"
#include "deadline.h"
#include "events.h"
#include "goroutine_scopes.h"
#include "gpu.h"
#include "interpreter.h"
#include "light.h"
#include "lock.h"
#include "log.h"
#include "nccl.h"
#include "nvidia.h"
#include "reader.h"
#include "rings.h"
#include "scopes.h"
#include "settings.h"
#include "stacks.h"
#include "system.h"
#include "terminate.h"
#include "thread_scopes.h"

// The periods of the library's thread, in milliseconds.
enum {
	FLUSH_EVERY = 200,            // finished work reaches the ring within this time
	POLL_EVERY = FLUSH_EVERY / 2, // the longest wait for a command
	POLICY_EVERY = 5,             // how long sampled mode stays on after its last scope
};

// The thread checks whether it is the process's last at every so many flushes.
enum { FLUSHES_PER_CHECK = 5 };

static pthread_once_t set_up_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t activation_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum { IDLE, ACTIVE, FAILED } stage;
static _Atomic pid_t activated_in; // the process that the stage is about
static _Atomic pid_t forked_from;  // the process that last began a fork
static _Atomic int forks_under_way;

// No lock is held across a fork, because the program's own fork handlers may wait for a thread that waits for us.
static void before_fork(void) {
	forked_from = getpid();
	forks_under_way++;
}

static void after_fork_in_parent(void) { forks_under_way--; }

// Resets all modules if this is a forked child in which that has not been done. The child has no thread of ours and
// no rings, and makes its own when it needs them.
static void notice_fork(void) {
	if (!forks_under_way || forked_from == getpid()) return;
	forks_under_way = 0;
	activation_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	otelgpu_lock_forked();
	stage = IDLE;
	otelgpu_termination_forked();
	otelgpu_reader_forked();
	otelgpu_rings_forked();
	otelgpu_switch_forked();
	otelgpu_gpu_forked();
	otelgpu_capture_forked();
	otelgpu_scopes_forked();
	otelgpu_threads_forked();
	otelgpu_goroutines_forked();
	otelgpu_console_forked();
	otelgpu_stacks_forked();
	otelgpu_communicators_forked();
}

// Covers the ways in which a Python ends without C's exit handlers. It does nothing in another program.
static void watch_python_end(void) {
	if (!otelgpu_python_is_running()) return;
	// After a KeyboardInterrupt, Python shuts down and then ends by a signal.
	otelgpu_python_at_exit(otelgpu_process_flush);
	otelgpu_termination_watch();
}

// Exit handlers run last first. So this is repeated after the vendor's libraries have registered theirs.
static void finish_at_exit(void) { atexit(otelgpu_process_finish); }

static const struct backend *cuda_backend(void) {
	return otelgpu_settings.mode == MODE_LIGHT ? &otelgpu_light : &otelgpu_nvidia;
}

static void set_up(void) {
	static const struct gpu_setup gpu_setup = {
		.before_first_start = watch_python_end,
		.register_exit_handler = finish_at_exit,
	};
	otelgpu_read_settings();
	otelgpu_capture_init(otelgpu_settings.mode, otelgpu_settings.share);
	otelgpu_threads_init();
	otelgpu_nccl_init();
	otelgpu_gpu_init(&gpu_setup, cuda_backend());
	pthread_atfork(before_fork, after_fork_in_parent, notice_fork);
}

void otelgpu_process_enter(void) {
	pthread_once(&set_up_once, set_up);
	notice_fork();
}

// Writes again the events that the next reader must know, and that the last one took with it.
static void restate_events(void) {
	otelgpu_lock();
	otelgpu_events_restate_resource();
	otelgpu_scopes_restate();
	otelgpu_threads_restate();
	otelgpu_stacks_restate();
	otelgpu_communicators_restate();
	if (otelgpu_backend()->forget_reader) otelgpu_backend()->forget_reader();
	otelgpu_unlock();
}

// Reports whether the main thread has called pthread_exit and all of the program's other threads have ended. A
// process ends with its last thread, so ours must not go on.
static bool is_last_thread(void) {
	int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
	if (file < 0) return false;
	char text[512] = "";
	ssize_t length = read(file, text, sizeof text - 1);
	close(file);
	// The state and, 17 fields later, the number of threads follow the program's name, which is in parentheses.
	const char *fields = length > 0 ? strrchr(text, ')') : NULL;
	if (!fields) return false;
	char state = 0;
	int threads = 0;
	sscanf(fields, ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %d", &state, &threads);
	// The main thread stays as a zombie, and counts beside this one.
	return state == 'Z' && threads == 2;
}

// Tells the reader how far the collectives have come, and which of them are stuck.
static void report_collectives(void) {
	if (!otelgpu_communicators_any()) return;
	struct backlog backlog = {.now = otelgpu_now()};
	bool is_known = otelgpu_gpu_list_backlog(&backlog);
	otelgpu_lock();
	otelgpu_communicators_report(is_known ? &backlog : NULL);
	otelgpu_unlock();
}

// Tells it the final counts, which say whether the other ranks wait for this one.
static void report_last_collectives(void) {
	// A signal handler that calls exit may have interrupted this very thread under the state lock.
	if (!otelgpu_communicators_any() || !otelgpu_state_lock_by(otelgpu_deadline_in(POLL_EVERY))) return;
	otelgpu_communicators_report(NULL);
	otelgpu_unlock();
}

static void flush_periodically(void) {
	otelgpu_reader_connect();
	otelgpu_gpu_flush();
	report_collectives();
	// Some scopes may have found the ring full.
	otelgpu_lock();
	if (otelgpu_capture_is_on()) otelgpu_scopes_announce();
	otelgpu_unlock();
}

static bool is_sampled_mode(void) { return otelgpu_capture_mode() == MODE_SAMPLED; }

// The library's thread answers commands, ends the capture of sampled mode, flushes, and reconnects.
static void *serve(void *unused) {
	pthread_setname_np(pthread_self(), "otelgpu");
	bool gpu_restated = true;
	int64_t last_flush = otelgpu_now();
	uint64_t flushes = 0;
	for (;;) {
		bool reader_stayed = otelgpu_reader_serve(is_sampled_mode() ? POLICY_EVERY : POLL_EVERY);
		if (!reader_stayed) {
			restate_events();
			gpu_restated = false;
		}
		otelgpu_termination_serve();
		if (!gpu_restated) gpu_restated = otelgpu_gpu_restate();
		if (is_sampled_mode()) otelgpu_switch_update();

		if (otelgpu_now() - last_flush < FLUSH_EVERY * MILLISECOND) continue;
		last_flush = otelgpu_now();
		flushes++;
		if (flushes % FLUSHES_PER_CHECK == 0 && is_last_thread()) return unused;
		flush_periodically();
	}
}

static bool start_serving(void) {
	if (!otelgpu_reader_open()) return false;
	int error = otelgpu_start_thread(serve);
	if (error) otelgpu_say("cannot start a thread, so this process is not traced: %s", strerror(error));
	return !error;
}

bool otelgpu_process_activate(void) {
	notice_fork();
	if (stage != IDLE) return stage == ACTIVE;
	NO_CANCELLATION;
	int saved_errno = errno;
	pthread_once(&set_up_once, set_up);
	pthread_mutex_lock(&activation_lock);
	if (stage == IDLE) {
		activated_in = getpid();
		stage = start_serving() ? ACTIVE : FAILED;
		if (stage == ACTIVE) finish_at_exit();
	}
	pthread_mutex_unlock(&activation_lock);
	errno = saved_errno;
	return stage == ACTIVE;
}

// A child of vfork or clone has run no fork handler, so only its process id tells it apart.
bool otelgpu_process_is_active(void) { return stage == ACTIVE && activated_in == getpid(); }

void otelgpu_process_start_gpu(const struct backend *backend) {
	NO_CANCELLATION;
	if (otelgpu_process_activate()) otelgpu_gpu_start(backend);
}

void otelgpu_process_start_cuda(void) {
	otelgpu_process_enter();
	otelgpu_process_start_gpu(cuda_backend());
}

void otelgpu_process_flush(void) {
	if (!otelgpu_process_is_active()) return;
	NO_CANCELLATION;
	sigset_t mask = otelgpu_termination_defer();
	otelgpu_gpu_flush_all();
	report_last_collectives();
	otelgpu_reader_connect();
	otelgpu_termination_resume(&mask);
}

void otelgpu_process_finish(void) {
	if (!otelgpu_process_is_active()) return;
	NO_CANCELLATION;
	sigset_t mask = otelgpu_termination_defer();
	otelgpu_console_close();
	otelgpu_gpu_stop();
	report_last_collectives();
	otelgpu_reader_connect();
	otelgpu_termination_resume(&mask);
}
