// Opens and closes the run of one stream. The caller of each function holds the stream's lock, inside the gate.
//
// An event goes on the stream before a run's first launch, and another when the run is closed. If the stream has gone
// idle by then, that second event comes later than the work's end. But programs repeat themselves. So the second event
// is also recorded as soon as a run has as many launches as the last that began with the same one. If no more follow,
// that event is the run's end, at no extra cost. A run that is like none before is watched by the library's thread
// instead, which records its end whenever it finds the stream idle.
//
// An event with a time, unlike other events, holds up the device's queue until the work before it has ended. Once a
// program has more busy streams than queues, other streams share that queue. An event behind a kernel that never ends
// would then stop them for good. So the end is put behind running work only if that work has been seen to end before,
// and the context is not crowded. Otherwise the run stays open, and gets its end when its stream is found idle or takes
// another launch.
#ifndef OTELGPU_LIGHT_TIMING_H
#define OTELGPU_LIGHT_TIMING_H

#include <stdbool.h>
#include <stdint.h>

#include "light_contexts.h"
#include "light_lock.h"
#include "light_tallies.h"

#pragma GCC visibility push(hidden)

// Who a run is of.
struct launcher {
	uint64_t thread; // a number that no other thread ever has, and that is not zero
	uint32_t tid;
	uint64_t scope;
};

// The lock guards all fields. Those that are atomic may be read without it, to pass over a stream.
// The fields that each launch needs are together, so that it touches few lines of the cache.
struct stream {
	uint64_t id;
	struct context *_Atomic context; // NULL while the record is free
	_Atomic uint64_t user;           // the thread whose per-thread stream it is, or zero
	_Atomic bool is_blocking;        // it is the legacy stream, or synchronises with it
	_Atomic int waiters;             // the threads that are waiting for it to be idle
	bool began_capture;              // a capture that began on this stream has not ended

	// These are of the open run.
	_Atomic int64_t launched; // the host's time of its first launch
	uint32_t tid;
	uint64_t serial;     // counts the stream's runs
	int calls_under_way; // of copies and sets, which are made without the lock
	struct marker *start;
	struct marker *end;
	uint32_t launches_before_end; // when the end was recorded
	struct known_launch *first;
	_Atomic bool is_unfamiliar; // no run before has begun with its first launch
	_Atomic enum carrier carrier;
	uint32_t launches_at_tick;
	int64_t active_at; // the last tick that found new launches

	_Alignas(64) struct quick_lock lock;
	void *_Atomic handle;
	void *_Atomic default_of; // the handle of the context whose default stream it is, or NULL

	// These are of the open run too.
	_Atomic uint64_t thread; // zero if there is none
	_Atomic uint64_t scope;
	_Atomic bool close_wanted; // it takes no further launch, and is to be closed when that can be done
	uint32_t launches;
	uint32_t usual_length; // the launches after which its end is expected, or zero
	struct known_launch *last;
	struct tallies tallies;
};

// Reports whether the open run is a launcher's, and can take another launch.
static inline bool timing_continues(const struct stream *stream, const struct launcher *launcher) {
	return stream->thread == launcher->thread && stream->scope == launcher->scope && !stream->close_wanted &&
	       tallies_have_room(&stream->tallies);
}

// Opens a run, just before its first launch. It closes the one that is open.
void otelgpu_timing_open(struct stream *, const struct launcher *);

// Counts a launch of the open run.
void otelgpu_timing_count(struct stream *, const struct driver_call *);

// Records the open run's end, or has its stream watched, since the run has as many launches as usual.
void otelgpu_timing_expect_end(struct stream *);

// Is called after a launch has returned.
static inline void timing_predict_end(struct stream *stream) {
	if (stream->launches == stream->usual_length) otelgpu_timing_expect_end(stream);
}

// Closes the open run, if there is one. If it needs an event for its end, that is recorded on the stream with the
// handle via, whatever runs there. With NULL, such a run gets no time.
void otelgpu_timing_close(struct stream *, void *via);

// Closes the open run, or else marks it to be closed later. thread is the caller's, or zero. forced says that its end
// must be recorded even behind work that may not end.
void otelgpu_timing_try_close(struct stream *, uint64_t thread, bool forced);

// Closes the open run if its end is due and can be recorded. Returns how soon to look again, or INT64_MAX.
int64_t otelgpu_timing_watch(struct stream *, int64_t now);

// Marks the open run to be closed if it has had no launch since the last tick.
void otelgpu_timing_tick(struct stream *, int64_t now);

#pragma GCC visibility pop

#endif
