// A back end is what differs between GPU vendors. A process uses one: the first whose runtime starts. nvidia.c,
// light.c and amd.c implement the interface, and gpu.c runs it.
#ifndef OTELGPU_BACKEND_H
#define OTELGPU_BACKEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "system.h"

#pragma GCC visibility push(hidden)

enum { MAX_PERIODS = 128 };

// Younger work is left out of a backlog, so that a job that runs well has none.
#define BACKLOG_AGE SECOND

// A backlog says when the work was launched that has not ended by now, as far as it may be a collective's.
struct backlog {
	int64_t now;
	int64_t graph; // the launch of the oldest graph that may hold collectives, or zero
	size_t count;
	struct period {
		int64_t from;
		int64_t until;
	} periods[MAX_PERIODS];
};

static inline void backlog_add(struct backlog *backlog, int64_t from, int64_t until) {
	if (backlog->count == MAX_PERIODS || backlog->now - from < BACKLOG_AGE) return;
	backlog->periods[backlog->count] = (struct period){from, until};
	backlog->count++;
}

// Says whether a run of light mode may carry out collectives, and how.
enum carrier { CARRIER_NONE, CARRIER_KERNEL, CARRIER_GRAPH };

static inline void backlog_add_run(struct backlog *backlog, enum carrier carrier, int64_t launched) {
	if (carrier == CARRIER_KERNEL) backlog_add(backlog, launched, launched);
	if (carrier != CARRIER_GRAPH || backlog->now - launched < BACKLOG_AGE) return;
	if (!backlog->graph || launched < backlog->graph) backlog->graph = launched;
}

// These functions are called under the GPU lock, unless their comment says otherwise.
struct backend {
	// The name of the vendor's library, for messages.
	const char *name;

	// Starts the vendor's library and leaves capture off. reclaiming says that another profiler has just given the
	// library back. On a failure it says why, and writes a short form of that to failure.
	bool (*start)(bool reclaiming, char *failure, size_t size);

	// Switches capture, under the switch lock. Returns the vendor's error code, or zero.
	int (*set_capture)(bool on);

	// Changes the scope id that goes with the calling thread's launches, under no lock. Zero means none.
	void (*set_scope)(uint64_t previous, uint64_t next);

	// Moves the records of finished work into the ring.
	void (*flush)(void);

	// Writes again what a new reader must know. Returns false if that has to be tried again.
	bool (*restate)(void);

	// Stops for good at the exit, with capture off.
	void (*stop)(bool was_running);

	// Returns why graphs are not traced node by node, or else whole. It returns NULL if they are.
	const char *(*refuse_graphs)(bool by_node);

	// The rest may be NULL.

	// Says whether kernels should get exact counters, under the switch lock. Returns whether that is a change.
	bool (*want_counters)(bool wanted);

	// Gives the vendor's library to another profiler, if the two cannot both run.
	void (*step_aside)(bool for_kernels);

	// Reports whether the program's own profiler calls can start a region.
	bool (*sees_profiler_calls)(void);

	// Reports whether capture must end for good. If so, it says why, and writes a short form of that to failure.
	bool (*must_end)(char *failure, size_t size);

	// Hears that a scope has ended which other threads may have launched for, under no lock.
	void (*end_scope)(uint64_t scope);

	// Waits a little for running work that a flush does not deliver, and reports it.
	void (*finish_work)(void);

	// Adds to a backlog, just after a flush. Returns false if that cannot be known just now.
	bool (*list_backlog)(struct backlog *);

	// Forgets what the reader has been told in events, under the state lock, since there will be a new reader.
	void (*forget_reader)(void);

	// The back end may start while another profiler runs, and is told of that profiler even before it has started.
	bool runs_beside_profilers;
};

// The process's back end. Any thread may read it at any time after set-up.
const struct backend *otelgpu_backend(void);
void otelgpu_backend_choose(const struct backend *);

// A back end is running while the vendor's library is ours and can record. That changes under both the GPU lock and
// the switch lock, so either is enough to read it.
bool otelgpu_backend_is_running(void);
void otelgpu_backend_set_running(bool running);

// A back end is finished once it can never run again: it failed to start, the process is exiting, or the process was
// forked from one that used the GPU. These two need no lock.
bool otelgpu_backend_is_finished(void);
void otelgpu_backend_set_finished(void);

#pragma GCC visibility pop

#endif
