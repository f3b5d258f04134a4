// A thread that calls the driver, as light mode's observer knows it.
#ifndef OTELGPU_LIGHT_THREAD_H
#define OTELGPU_LIGHT_THREAD_H

#include <stdbool.h>
#include <stdint.h>

#include "light_streams.h"

// The thread's present or last call of those that light_stalls.h times.
struct stall {
	int64_t start;
	int64_t end;
	bool matters; // it is reported however short it is
};

// The last error of a dead context that a thread has reported.
struct last_fault {
	uint64_t scope;
	int64_t time; // zero if there is none
};

// Only the thread itself uses its record.
struct calling_thread {
	struct launcher own; // with the scope that thread_scopes.c has for the thread
	struct stream *last_stream;
	bool may_have_runs;
	uint64_t run_of_call; // the serial of the run that has counted the copy or set under way
	struct stall stall;
	bool allocation_failed; // its last allocation did
	struct last_fault last_fault;
};

// Closes the runs that the thread has open, or marks them to be closed. The thread is inside the gate.
static inline void thread_close_runs(struct calling_thread *thread) {
	if (!thread->may_have_runs) return;
	thread->may_have_runs = false;
	otelgpu_streams_close(&(struct run_choice){.thread = thread->own.thread}, thread->own.thread);
}

#endif
