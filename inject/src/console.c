// The viewer's console: lines wait here for the program's handler. That runs on a
// thread which lasts while there are lines, so a slow one holds up only later lines.

#define _GNU_SOURCE
#include <pthread.h>
#include <string.h>

#include "inject.h"

enum { MAX_WAITING = 16 };

static _Atomic bool closed;

// The rest is under the lock.
static otelgpu_console_handler handler;
static void *handler_context;
static char lines[MAX_WAITING][MAX_LINE + 1];
static size_t first, waiting;
static enum { NO_THREAD, STARTING, WORKING } stage;
static pthread_t worker;

otelgpu_status otelgpu_console_set(otelgpu_console_handler given, void *context) {
	otelgpu_lock();
	handler = given, handler_context = context;
	if (!given) waiting = 0;
	otelgpu_unlock();
	if (given) otelgpu_activate();
	return OTELGPU_OK;
}

bool otelgpu_console_is_here(void) { return stage == WORKING && pthread_equal(worker, pthread_self()); }

static void *work(void *);

// For whoever has set the stage to STARTING.
static bool start_worker(void) {
	if (!otelgpu_start_thread(work)) return true;
	otelgpu_lock();
	stage = NO_THREAD, waiting = 0;
	otelgpu_unlock();
	return false;
}

// If the handler ends its thread, another takes the lines that wait.
static void retire(void *unused) {
	(void)unused;
	otelgpu_lock();
	bool here = otelgpu_console_is_here(), again = here && waiting;
	if (here) stage = again ? STARTING : NO_THREAD;
	otelgpu_unlock();
	if (again) start_worker();
}

// A child that the handler forked returns here too, and is not the worker.
static bool hand_over(void) {
	char line[MAX_LINE + 1];
	otelgpu_lock();
	otelgpu_console_handler call = otelgpu_console_is_here() && waiting && !closed ? handler : NULL;
	void *context = handler_context;
	if (call) {
		memcpy(line, lines[first], sizeof line);
		first = (first + 1) % MAX_WAITING, waiting--;
	} else if (otelgpu_console_is_here()) {
		stage = NO_THREAD;
	}
	otelgpu_unlock();
	if (call) call(line, context);
	return call;
}

static void *work(void *unused) {
	pthread_setname_np(pthread_self(), "otelgpu-console");
	otelgpu_lock();
	stage = WORKING, worker = pthread_self();
	otelgpu_unlock();
	pthread_cleanup_push(retire, NULL);
	while (hand_over()) {}
	pthread_cleanup_pop(0);
	return unused;
}

const char *otelgpu_console_take(const char *line) {
	otelgpu_lock();
	const char *refusal = !handler ? "no handler" : waiting == MAX_WAITING ? "its handler is still busy with earlier lines" : NULL;
	bool start = handler && stage == NO_THREAD;
	if (start) stage = STARTING;
	if (!refusal) *(char *)mempcpy(lines[(first + waiting++) % MAX_WAITING], line, strnlen(line, MAX_LINE)) = 0;
	otelgpu_unlock();
	return start && !start_worker() ? "it cannot start a thread for its handler" : refusal;
}

void otelgpu_console_close(void) { closed = true; }

void otelgpu_console_forked(void) { stage = NO_THREAD, waiting = 0; }
