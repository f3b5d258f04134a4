// The CUDA contexts in which light mode has seen launches, each with its device and its pool of events.
#ifndef OTELGPU_LIGHT_CONTEXTS_H
#define OTELGPU_LIGHT_CONTEXTS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "events.h"

#pragma GCC visibility push(hidden)

enum { MAX_CONTEXTS = 128 };

// A marker is a CUDA event from the pool. The end of one run may also be the start of the next.
struct marker {
	void *event;
	int64_t recorded_at; // the host's time just before the event was last recorded
	_Atomic int users;
	struct marker *next; // in the pool
};

struct context {
	void *_Atomic handle; // NULL while the record is free; the next two fields are fixed while it is not
	struct device_description device;
	bool is_primary;

	_Atomic bool is_crowded; // it has lately used more streams than the device has queues

	// otelgpu_context_visit explains these.
	_Atomic bool may_be_ending;
	_Atomic int visitors;

	_Atomic bool has_died; // otelgpu_context_note_error has reported that

	bool announced; // the reader knows the device; this is under the state lock

	// This lock guards the pool. Nothing is done under it but to follow links.
	pthread_mutex_t pool_lock;
	struct marker *free_markers;
	int marker_count;

	void *idle_event; // tells window_gate.c when the context's work has ended; this is under the contexts lock
};

extern struct context otelgpu_contexts[MAX_CONTEXTS];

// No context is destroyed while a thread holds the contexts lock. A thread takes it before it uses a context that the
// program has not just passed to it.
void otelgpu_contexts_lock(void);
void otelgpu_contexts_unlock(void);

// Takes the contexts lock, or returns false at a deadline from otelgpu_deadline_in.
bool otelgpu_contexts_lock_by(int64_t deadline);

// Keeps a context from being destroyed, for a thread that cannot wait for the contexts lock. It returns false if a call
// that may destroy the context is under way. After true, the caller soon ends its visit.
bool otelgpu_context_visit(struct context *);
void otelgpu_context_end_visit(struct context *);

// Refuses new visits and waits for the present ones, or allows them again. The caller holds the contexts lock.
void otelgpu_context_refuse_visits(struct context *);
void otelgpu_context_allow_visits(struct context *);

// These two go around a call that may end a primary context, and hold the making of records back. That
// retains the primary context for a moment, and so could be what destroys it. The caller holds the contexts lock.
void otelgpu_contexts_stop_adding(void);
void otelgpu_contexts_resume_adding(void);

// Returns the record of a context, which it makes at the first call, or NULL if there are too many.
struct context *otelgpu_context_of(void *handle);

// Makes records for the active primary contexts that have had no launch. The caller holds the contexts lock.
void otelgpu_contexts_add_primaries(void);

// Frees the record of a context that has been destroyed, once all of its markers have been released.
void otelgpu_context_forget(struct context *);

// The callers of these two hold the state lock. They work like their counterparts in light_names.h.
bool otelgpu_context_announce(struct context *);
void otelgpu_contexts_restate(void);

// Takes the result of a call of ours that has failed. If that says that the context has died, it tells the reader,
// since the program may never ask. The caller does not hold the state lock.
void otelgpu_context_note_error(struct context *, int error);

// Records an event on a stream of the context. It reuses a marker that only the caller has, or takes one from the
// pool if that is NULL. If it fails, it releases the marker and returns NULL.
struct marker *otelgpu_marker_record(struct context *, struct marker *, void *stream);

// Adds a user to a marker, or takes one away. The marker may be NULL.
struct marker *otelgpu_marker_share(struct marker *);
void otelgpu_marker_release(struct context *, struct marker *);

#pragma GCC visibility pop

#endif
