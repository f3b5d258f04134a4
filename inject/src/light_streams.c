#define _GNU_SOURCE
#include "light_streams.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_abi.h"
#include "driver.h"
#include "light_captures.h"
#include "light_ticks.h"
#include "system.h"

// The launches on any further stream are counted, but not timed.
enum { MAX_STREAMS = 512 };

// A run is cut at this age, so that the work of a long scope is reported as it goes.
#define LONG_RUN (100 * MILLISECOND)

// How soon a stream that was locked is looked at again.
#define LOOK_AGAIN (MILLISECOND / 2)

// A stream counts as one of its context's busy ones for this long after a run has begun.
#define IN_USE (10 * SECOND)

// Records are never freed, only used again. So a thread may keep a pointer to one, and check it under its lock.
static struct stream *streams[MAX_STREAMS];
static _Atomic int stream_count;

// This lock is held while a record is chosen for a new stream.
static pthread_mutex_t adding_lock = PTHREAD_MUTEX_INITIALIZER;

// The stream whose lock the library's thread has or is about to try, or NULL.
static const struct stream *_Atomic looked_at;

// What tells a stream from all others. Each context has its own default streams, under the same handles.
struct identity {
	void *handle;
	void *context; // for a default stream, and otherwise NULL
	uint64_t user; // for a per-thread stream, and otherwise zero
};

static bool is_default(const void *handle) { return handle == CUDA_STREAM_LEGACY || handle == CUDA_STREAM_PER_THREAD; }

static struct identity identify(void *handle, uint64_t thread) {
	struct identity identity = {.handle = handle, .user = handle == CUDA_STREAM_PER_THREAD ? thread : 0};
	if (is_default(handle)) otelgpu_driver.current_context(&identity.context);
	return identity;
}

static bool has_identity(const struct stream *stream, const struct identity *identity) {
	if (!stream->context || stream->handle != identity->handle) return false;
	return stream->default_of == identity->context && stream->user == identity->user;
}

static inline bool lock_if_is(struct stream *stream, const struct identity *identity) {
	if (!stream || !has_identity(stream, identity)) return false;
	quick_lock(&stream->lock);
	if (has_identity(stream, identity)) return true;
	quick_unlock(&stream->lock);
	return false;
}

static struct stream *find(const struct identity *identity) {
	for (int i = 0; i < stream_count; i++) {
		if (has_identity(streams[i], identity)) return streams[i];
	}
	return NULL;
}

// Returns a record that is free, or NULL. The caller holds adding_lock.
static struct stream *free_record(void) {
	for (int i = 0; i < stream_count; i++) {
		if (!streams[i]->context) return streams[i];
	}
	if (stream_count == MAX_STREAMS) return NULL;
	struct stream *stream = aligned_alloc(_Alignof(struct stream), sizeof *stream);
	if (!stream) return NULL;
	memset(stream, 0, sizeof *stream);
	streams[stream_count] = stream;
	stream_count++;
	return stream;
}

// Makes the record of a stream, unless another thread has just done so.
static struct stream *add(const struct identity *identity) {
	void *context_handle = identity->context;
	unsigned flags = 0;
	if (!is_default(identity->handle)) {
		int error = otelgpu_driver.stream_context(identity->handle, &context_handle);
		if (!error) error = otelgpu_driver.stream_flags(identity->handle, &flags);
		if (error) return NULL;
	}
	struct context *context = context_handle ? otelgpu_context_of(context_handle) : NULL;
	if (!context) return NULL;
	unsigned long long id = 0;
	otelgpu_driver.stream_id(identity->handle, &id);

	pthread_mutex_lock(&adding_lock);
	struct stream *stream = find(identity);
	if (!stream) stream = free_record();
	if (stream && !stream->context) {
		quick_lock(&stream->lock);
		stream->handle = identity->handle;
		stream->default_of = identity->context;
		stream->user = identity->user;
		stream->is_blocking = !(flags & CUDA_ABI_STREAM_NON_BLOCKING);
		stream->id = id;
		stream->context = context;
		quick_unlock(&stream->lock);
	}
	pthread_mutex_unlock(&adding_lock);
	return stream;
}

static struct stream *find_or_add(const struct identity *identity) {
	struct stream *stream = find(identity);
	return stream ? stream : add(identity);
}

struct stream *otelgpu_stream_lock(void *handle, uint64_t thread, struct stream *guess) {
	struct identity identity = identify(handle, thread);
	if (lock_if_is(guess, &identity)) return guess;
	struct stream *stream = find_or_add(&identity);
	return lock_if_is(stream, &identity) ? stream : NULL;
}

struct stream *otelgpu_stream_lock_known(void *handle, uint64_t thread) {
	struct identity identity = identify(handle, thread);
	struct stream *stream = find(&identity);
	return lock_if_is(stream, &identity) ? stream : NULL;
}

struct stream *otelgpu_stream_find(void *handle, uint64_t thread) {
	struct identity identity = identify(handle, thread);
	return find(&identity);
}

struct stream *otelgpu_stream_find_or_add(void *handle, uint64_t thread) {
	struct identity identity = identify(handle, thread);
	return find_or_add(&identity);
}

void otelgpu_stream_unlock(struct stream *stream, uint64_t thread) {
	if (stream->close_wanted) otelgpu_timing_try_close(stream, thread, false);
	quick_unlock(&stream->lock);
}

void otelgpu_stream_forget(struct stream *stream) {
	if (stream->began_capture) otelgpu_captures_end();
	stream->began_capture = false;
	stream->context = NULL;
}

static bool are_entangled(const struct stream *a, const struct stream *b) {
	if (a == b || a->context != b->context || !a->is_blocking || !b->is_blocking) return false;
	return a->handle == CUDA_STREAM_LEGACY || b->handle == CUDA_STREAM_LEGACY;
}

static bool is_chosen(const struct stream *stream, const struct run_choice *choice) {
	uint64_t thread = stream->thread;
	if (!thread) return false;
	if (choice->all || thread == choice->thread || (choice->scope && stream->scope == choice->scope)) return true;
	if (choice->marked && stream->close_wanted) return true;
	if (stream == choice->stream || (choice->context && stream->context == choice->context)) return true;
	return choice->entangled_with && are_entangled(stream, choice->entangled_with);
}

bool otelgpu_streams_any(const struct run_choice *choice) {
	for (int i = 0; i < stream_count; i++) {
		if (is_chosen(streams[i], choice)) return true;
	}
	return false;
}

// Closes the run of a locked stream whose context the program may be destroying on another thread.
static void close_as_visitor(struct stream *stream, uint64_t thread) {
	struct context *context = stream->context;
	bool is_visiting = otelgpu_context_visit(context);
	if (!is_visiting) {
		stream->close_wanted = true;
		otelgpu_ticks_hurry();
		return;
	}
	otelgpu_timing_try_close(stream, thread, false);
	otelgpu_context_end_visit(context);
}

// Closes the run of a locked stream if it is still chosen, and unlocks the stream.
static void close_and_unlock(struct stream *stream, const struct run_choice *choice, uint64_t thread) {
	bool is_still_chosen = is_chosen(stream, choice);
	if (is_still_chosen && choice->forced) {
		otelgpu_timing_try_close(stream, thread, true);
	} else if (is_still_chosen) {
		close_as_visitor(stream, thread);
	}
	quick_unlock(&stream->lock);
}

// Takes a stream's lock, unless a thread of the program has it. The library's thread is waited for, since it would let
// go without closing the run.
static bool lock_unless_in_use(struct stream *stream) {
	for (;;) {
		bool was_looked_at = looked_at == stream;
		if (quick_try_lock(&stream->lock)) return true;
		if (!was_looked_at && looked_at != stream) return false;
		sched_yield();
	}
}

void otelgpu_streams_close(const struct run_choice *choice, uint64_t thread) {
	for (int i = 0; i < stream_count; i++) {
		struct stream *stream = streams[i];
		if (!is_chosen(stream, choice)) continue;
		bool busy = !lock_unless_in_use(stream);
		if (busy) {
			stream->close_wanted = true;
		} else {
			close_and_unlock(stream, choice, thread);
		}
	}
}

void otelgpu_streams_close_now(const struct run_choice *choice, uint64_t thread) {
	for (int i = 0; i < stream_count; i++) {
		if (!is_chosen(streams[i], choice)) continue;
		quick_lock(&streams[i]->lock);
		close_and_unlock(streams[i], choice, thread);
	}
}

void otelgpu_streams_interrupt(void) {
	for (int i = 0; i < stream_count; i++) streams[i]->close_wanted = true;
}

void otelgpu_streams_close_rest(bool devices_are_idle) {
	for (int i = 0; i < stream_count; i++) {
		struct stream *stream = streams[i];
		bool is_locked = stream->thread && quick_try_lock(&stream->lock);
		if (!is_locked) continue;
		// On an idle device, an event happens at once on any stream.
		otelgpu_timing_close(stream, devices_are_idle ? CUDA_STREAM_LEGACY : NULL);
		quick_unlock(&stream->lock);
	}
}

static bool belongs_to(const struct stream *stream, const struct context *context, uint64_t thread) {
	if (!stream->context) return false;
	return stream->context == context || (thread && stream->user == thread);
}

void otelgpu_streams_forget(const struct context *context, uint64_t thread) {
	for (int i = 0; i < stream_count; i++) {
		struct stream *stream = streams[i];
		if (!belongs_to(stream, context, thread)) continue;
		quick_lock(&stream->lock);
		if (belongs_to(stream, context, thread)) {
			otelgpu_timing_close(stream, NULL);
			otelgpu_stream_forget(stream);
		}
		quick_unlock(&stream->lock);
	}
}

static void find_crowded_contexts(int64_t now) {
	int busy_streams[MAX_CONTEXTS] = {0};
	for (int i = 0; i < stream_count; i++) {
		const struct context *context = streams[i]->context;
		bool is_busy = streams[i]->thread || now - streams[i]->launched < IN_USE;
		if (context && is_busy) busy_streams[context - otelgpu_contexts]++;
	}
	for (int i = 0; i < stream_count; i++) {
		struct context *context = streams[i]->context;
		if (context) context->is_crowded = busy_streams[context - otelgpu_contexts] > otelgpu_driver.queues;
	}
}

int64_t otelgpu_streams_look(bool is_tick) {
	int64_t now = otelgpu_now();
	int64_t soonest = INT64_MAX;
	if (is_tick) find_crowded_contexts(now);
	for (int i = 0; i < stream_count; i++) {
		struct stream *stream = streams[i];
		if (!stream->thread) continue;
		if (now - stream->launched > LONG_RUN) stream->close_wanted = true;
		looked_at = stream;
		bool busy = !quick_try_lock(&stream->lock);
		if (busy) {
			// The thread that has hurried this one may not have let go yet.
			bool is_watched = stream->close_wanted || stream->is_unfamiliar;
			if (is_watched && soonest > LOOK_AGAIN) soonest = LOOK_AGAIN;
			continue;
		}
		if (is_tick) otelgpu_timing_tick(stream, now);
		int64_t interval = otelgpu_timing_watch(stream, now);
		quick_unlock(&stream->lock);
		if (interval < soonest) soonest = interval;
	}
	looked_at = NULL;
	return soonest;
}

void otelgpu_streams_list_backlog(struct backlog *backlog) {
	for (int i = 0; i < stream_count; i++) {
		const struct stream *stream = streams[i];
		if (stream->thread) backlog_add_run(backlog, stream->carrier, stream->launched);
	}
}
