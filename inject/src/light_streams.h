// The streams that light mode has seen, and the closing of runs on several of them. Callers are inside the gate,
// unless a comment says otherwise.
//
// A thread holds a stream's lock while it launches a kernel there, which takes long if the device's queue is full.
// So a thread that only wants a run closed does not wait for the lock. It leaves that to the lock's holder.
#ifndef OTELGPU_LIGHT_STREAMS_H
#define OTELGPU_LIGHT_STREAMS_H

#include <stdbool.h>
#include <stdint.h>

#include "light_timing.h"

#pragma GCC visibility push(hidden)

// Returns the record of a stream, locked. guess is any record, or NULL. Returns NULL if the stream does not work, or
// there are too many.
struct stream *otelgpu_stream_lock(void *handle, uint64_t thread, struct stream *guess);

// Does the same, but makes no new record.
struct stream *otelgpu_stream_lock_known(void *handle, uint64_t thread);

// These two return a record without its lock, or NULL. The second makes it if need be.
struct stream *otelgpu_stream_find(void *handle, uint64_t thread);
struct stream *otelgpu_stream_find_or_add(void *handle, uint64_t thread);

// Unlocks a stream. It first closes the run if another thread has asked for that.
void otelgpu_stream_unlock(struct stream *, uint64_t thread);

// Frees the record of a locked stream whose run is closed. The caller still unlocks it.
void otelgpu_stream_forget(struct stream *);

// Which open runs to close. A run is chosen if it matches any field that is not zero.
struct run_choice {
	bool all;
	bool marked; // those that are marked to be closed
	uint64_t thread;
	uint64_t scope;
	const struct stream *stream;
	const struct context *context;

	// The runs whose last event would wait for work on this stream, or make it wait. Work on the legacy stream waits
	// for the other blocking streams of its context, and they wait for it. An event that came late could therefore
	// add to a run's time, or add a wait that the program does not have.
	const struct stream *entangled_with;

	// This is no choice, but what otelgpu_timing_try_close takes. It is only for runs of the context that the
	// program's present call is about, which no other thread may therefore destroy.
	bool forced;
};

// Reports whether any run is chosen. The caller need not be inside the gate.
bool otelgpu_streams_any(const struct run_choice *);

// Closes the chosen runs, or marks them to be closed later. thread is the caller's, or zero.
void otelgpu_streams_close(const struct run_choice *, uint64_t thread);

// Does the same, but waits for each stream's lock. The caller holds none.
void otelgpu_streams_close_now(const struct run_choice *, uint64_t thread);

// Marks all runs to be closed, so that each stream's next launch takes the long way. The caller need not be inside
// the gate.
void otelgpu_streams_interrupt(void);

// Closes all runs that are left, on per-thread streams too. If the devices are idle, they end now. Otherwise they get
// no time.
void otelgpu_streams_close_rest(bool devices_are_idle);

// Frees the records of a context that has been destroyed, or of the per-thread streams of a thread that has ended.
// It does not call the driver, and the caller need not be inside the gate.
void otelgpu_streams_forget(const struct context *, uint64_t thread);

// Looks after the open runs, and returns how soon to look again, or INT64_MAX. At a tick, it also marks the runs that
// are idle or long, and finds out which contexts are crowded. The caller holds the contexts lock.
int64_t otelgpu_streams_look(bool is_tick);

// Adds the open runs to a backlog that may be collectives. An old run is open only while its stream is not idle.
void otelgpu_streams_list_backlog(struct backlog *);

#pragma GCC visibility pop

#endif
