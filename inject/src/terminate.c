#define _GNU_SOURCE
#include "terminate.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "gpu.h"
#include "reader.h"
#include "system.h"

// The handler waits this many milliseconds at most, since the interrupted thread may hold a lock that the flush needs.
enum { FLUSH_LIMIT = 500 };

static const int watched_signals[] = {SIGTERM, SIGABRT};
enum { WATCHED_SIGNALS = sizeof watched_signals / sizeof *watched_signals };

static struct sigaction replaced_for_term;  // the action of SIGTERM that our handler stands in for
static struct sigaction replaced_for_abort; // the same for SIGABRT

static _Atomic pid_t watched_process; // the process that installed a handler, or zero
static _Atomic bool terminating;      // a signal has come
static _Atomic bool flushed;          // the library's thread has flushed since

static void on_terminate(int, siginfo_t *, void *);

static struct sigaction *replaced_action(int number) {
	return number == SIGTERM ? &replaced_for_term : &replaced_for_abort;
}

static bool is_installed(int number) {
	struct sigaction current;
	return sigaction(number, NULL, &current) == 0 && current.sa_sigaction == on_terminate;
}

// Unlike nanosleep, poll may be called in a signal handler.
static void sleep_one_millisecond(void) { poll(NULL, 0, 1); }

// A signal handler may not call the vendor's library, so the library's own thread does.
static void wait_for_flush(void) {
	terminating = true;
	otelgpu_reader_wake();
	int64_t deadline = otelgpu_now() + FLUSH_LIMIT * MILLISECOND;
	while (!flushed && otelgpu_now() < deadline) sleep_one_millisecond();
}

static void on_terminate(int number, siginfo_t *info, void *context) {
	int saved_errno = errno;
	const struct sigaction *replaced = replaced_action(number);
	bool replaced_default = replaced->sa_handler == SIG_DFL;
	// If this handler is not the installed one, a later handler has called it as the one before it. That handler
	// would not have run the default action, so the process goes on.
	if (is_installed(number)) {
		if (watched_process == getpid()) wait_for_flush();
		sigaction(number, replaced, NULL);
		if (replaced_default) raise(number);
	}
	if (!replaced_default) replaced->sa_sigaction(number, info, context);
	errno = saved_errno;
}

// Besides the default action, the native handler that PyTorch gives a DataLoader's worker ends the process at once.
static bool ends_the_process(const struct sigaction *action) {
	if (action->sa_handler == SIG_DFL) return true;
	if (!(action->sa_flags & SA_SIGINFO)) return false;
	Dl_info owner;
	if (!dladdr((void *)action->sa_sigaction, &owner)) return false;
	return owner.dli_fname && strstr(owner.dli_fname, "libtorch_python.so");
}

static void watch_signal(int number) {
	struct sigaction current;
	if (sigaction(number, NULL, &current) != 0 || !ends_the_process(&current)) return;
	if (!otelgpu_reader_make_wakeable()) return;

	struct sigaction ours = {
		.sa_sigaction = on_terminate,
		.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK | SA_NODEFER,
	};
	sigfillset(&ours.sa_mask);
	sigdelset(&ours.sa_mask, number);
	struct sigaction *replaced = replaced_action(number);
	*replaced = current;
	watched_process = getpid();
	sigaction(number, &ours, &current);
	// If another thread has set a handler in between, that one stays.
	if (current.sa_handler != replaced->sa_handler) sigaction(number, &current, NULL);
}

void otelgpu_termination_watch(void) {
	// The first process of a container is not ended by a signal that it has no handler for.
	if (getpid() == 1) return;
	for (int i = 0; i < WATCHED_SIGNALS; i++) watch_signal(watched_signals[i]);
}

void otelgpu_termination_serve(void) {
	if (!terminating || flushed) return;
	otelgpu_gpu_flush_all();
	otelgpu_reader_connect();
	flushed = true;
}

sigset_t otelgpu_termination_defer(void) {
	sigset_t deferred;
	sigset_t previous;
	sigemptyset(&deferred);
	if (watched_process) sigaddset(&deferred, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &deferred, &previous);
	return previous;
}

void otelgpu_termination_resume(const sigset_t *mask) {
	pthread_sigmask(SIG_SETMASK, mask, NULL);
	for (int waited = 0; terminating && waited < 2 * FLUSH_LIMIT; waited++) sleep_one_millisecond();
}

void otelgpu_termination_forked(void) {
	for (int i = 0; i < WATCHED_SIGNALS; i++) {
		int number = watched_signals[i];
		if (watched_process && is_installed(number)) sigaction(number, replaced_action(number), NULL);
	}
	watched_process = 0;
	terminating = false;
	flushed = false;
}
