// Runs a vendor's back end: starts it when the GPU's runtime starts, flushes it, lends its library to another
// profiler, and stops it.
//
// The GPU lock is held for calls to the back end that may take long, such as a flush.
#ifndef OTELGPU_GPU_H
#define OTELGPU_GPU_H

#include <stdbool.h>

#include "backend.h"

#pragma GCC visibility push(hidden)

// What this module needs of the layers above it.
struct gpu_setup {
	// Called once, when a GPU's runtime first starts, and before the back end does. The GPU lock is held.
	void (*before_first_start)(void);

	// Does the work of otelgpu_gpu_renew_exit_handler.
	void (*register_exit_handler)(void);
};

// Takes the setup, which must stay valid, during the library's set-up. The back end stands in until a GPU's runtime
// starts, and so takes the commands that come before that.
void otelgpu_gpu_init(const struct gpu_setup *, const struct backend *);

// Makes otelgpu_gpu_stop run before the exit handlers that a vendor's library has registered so far. It needs no lock.
void otelgpu_gpu_renew_exit_handler(void);

// The next functions take the GPU lock themselves.

// Starts a back end in a process that has rings. The first back end to start has the process.
void otelgpu_gpu_start(const struct backend *);

// Gives the vendor's library to another profiler, and takes it back. hook.h has the conditions.
void otelgpu_gpu_lend(bool for_kernels);
void otelgpu_gpu_reclaim(void);

// Moves the records of finished work into the ring.
void otelgpu_gpu_flush(void);

// Adds the back end's work to a backlog, just after a flush. Returns false if that cannot be known just now.
bool otelgpu_gpu_list_backlog(struct backlog *);

// Does the same, and waits a little for running work. It gives up if the lock is not to be had.
void otelgpu_gpu_flush_all(void);

// Writes again what a new reader must know. Returns false if that has to be tried again.
bool otelgpu_gpu_restate(void);

// Delivers the last records and stops for good, at the exit.
void otelgpu_gpu_stop(void);

// The callers of the next functions hold the GPU lock.

void otelgpu_gpu_lock(void);
void otelgpu_gpu_unlock(void);

// Notes whether the back end is running, and makes capture and the calling thread agree with that.
void otelgpu_gpu_set_running(bool running);

// Does the work of otelgpu_gpu_flush_all.
void otelgpu_gpu_flush_all_locked(void);

struct gpu_status {
	bool started;        // a GPU's runtime has started
	bool lent;           // another profiler has the vendor's library
	const char *failure; // in short, why capture is not possible; empty if it is
};

struct gpu_status otelgpu_gpu_status(void);

// Forgets the back end in a forked child.
void otelgpu_gpu_forked(void);

#pragma GCC visibility pop

#endif
