// The driver's start and end, its lock, and the table of controls.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "driver.h"

enum { DEFAULT_VERSION = 13000, LINGER_MICROSECONDS = 50000 };

static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int state = NOT_INITIALIZED; // what calls return, unless it is SUCCESS
static _Atomic int threads_inside;
static __thread int depth; // of the calling thread's calls
static const struct tracer *_Atomic tracer;
static _Atomic int64_t counts[COUNTERS];

void harm(const char *what) {
	fprintf(stderr, "fake driver: harm: %s\n", what);
	abort();
}

void lock(void) { pthread_mutex_lock(&driver_lock); }

void unlock(void) { pthread_mutex_unlock(&driver_lock); }

int go_inside(void) {
	if (!depth) threads_inside++;
	depth++;
	return 0;
}

void go_outside(int *unused) {
	(void)unused;
	depth--;
	if (!depth) threads_inside--;
}

int lock_if_usable(void) {
	TRY(state);
	lock();
	return SUCCESS;
}

void unlock_if_usable(int *unusable) {
	if (!*unusable) unlock();
}

void add_to_count(enum counter counter, int64_t amount) {
	counts[counter] += amount;
	if (counter == COUNT_EVENTS && counts[counter] > counts[COUNT_PEAK_EVENTS]) {
		counts[COUNT_PEAK_EVENTS] = counts[counter];
	}
}

const struct tracer *attached_tracer(void) { return tracer; }

// CUDA does not work in a child that was forked after it started.
static void on_fork(void) { state = NOT_INITIALIZED; }

// With FAKE_DRIVER_LINGER the process lingers, so that its other threads meet a driver that has shut down.
__attribute__((destructor)) static void shut_down(void) {
	state = DEINITIALIZED;
	if (getenv("FAKE_DRIVER_LINGER")) usleep(LINGER_MICROSECONDS);
}

static void start(void) {
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *injected = path ? dlopen(path, RTLD_NOW) : NULL;
	int (*initialize)(void) = injected ? dlsym(injected, "InitializeInjection") : NULL;
	if (initialize) initialize();
	pthread_atfork(NULL, NULL, on_fork);
	state = SUCCESS;
}

int cuInit(unsigned flags) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (depth) harm("cuInit was called from inside the driver");
	INSIDE();
	if (flags) return INVALID_VALUE;
	pthread_once(&once, start);
	return state;
}

int cuDriverGetVersion(int *version) {
	INSIDE();
	const char *chosen = getenv("FAKE_DRIVER_VERSION");
	*version = chosen ? atoi(chosen) : DEFAULT_VERSION;
	return SUCCESS;
}

int cuGetErrorName(int result, const char **name) {
	INSIDE();
	switch (result) {
	case INVALID_VALUE: *name = "CUDA_ERROR_INVALID_VALUE"; break;
	case OUT_OF_MEMORY: *name = "CUDA_ERROR_OUT_OF_MEMORY"; break;
	case LAUNCH_FAILED: *name = "CUDA_ERROR_LAUNCH_FAILED"; break;
	default: *name = NULL;
	}
	return *name ? SUCCESS : INVALID_VALUE;
}

static void release_kernels(void) {
	lock();
	release();
	unlock();
}

static int64_t count(enum counter counter) { return counts[counter]; }

static void set_tracer(const struct tracer *next) {
	lock();
	int others_inside = threads_inside - (depth ? 1 : 0);
	if (others_inside) harm("CUPTI was attached or finalized while another thread was inside the driver");
	if (any_capture_is_on()) harm("CUPTI was attached or finalized during a capture");
	if (any_work_runs()) harm("CUPTI was attached or finalized while work ran");
	tracer = next;
	add_to_count(next ? COUNT_ATTACHED : COUNT_DETACHED, 1);
	unlock();
}

static void leak(size_t bytes) {
	lock();
	for (int device = 0; device < DEVICE_COUNT; device++) {
		if (has_context(device)) leak_memory(device, bytes);
	}
	unlock();
}

int cuGetExportTable(const void **table, const void *id) {
	static const struct controls controls = {
		.release = release_kernels,
		.count = count,
		.resolve = resolve,
		.set_tracer = set_tracer,
		.leak = leak,
		.harm = harm,
	};
	(void)id;
	INSIDE();
	*table = &controls;
	return SUCCESS;
}
