#define _GNU_SOURCE
#include "light_contexts.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "cuda_abi.h"
#include "cuda_faults.h"
#include "deadline.h"
#include "driver.h"
#include "lock.h"
#include "system.h"

// The most events of one context. A run that finds none free is reported without its time.
enum { MAX_MARKERS = 8192 };

// A visit takes microseconds, unless the device's queue is full. The program must not hang then, so a call that may
// destroy the context waits for at most this long.
#define LONGEST_VISIT SECOND

struct context otelgpu_contexts[MAX_CONTEXTS];

static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;

// This lock is held while a record is made. It comes after the contexts lock.
static pthread_mutex_t adding_lock = PTHREAD_MUTEX_INITIALIZER;

void otelgpu_contexts_lock(void) { pthread_mutex_lock(&contexts_lock); }

void otelgpu_contexts_unlock(void) { pthread_mutex_unlock(&contexts_lock); }

bool otelgpu_contexts_lock_by(int64_t deadline) { return otelgpu_lock_by(&contexts_lock, deadline); }

// A visitor counts itself before it looks at the refusal, and the refuser does the reverse. So one sees the other.
bool otelgpu_context_visit(struct context *context) {
	context->visitors++;
	if (!context->may_be_ending) return true;
	context->visitors--;
	return false;
}

void otelgpu_context_end_visit(struct context *context) { context->visitors--; }

void otelgpu_context_refuse_visits(struct context *context) {
	context->may_be_ending = true;
	int64_t deadline = otelgpu_now() + LONGEST_VISIT;
	while (context->visitors && otelgpu_now() < deadline) otelgpu_nap();
}

void otelgpu_context_allow_visits(struct context *context) { context->may_be_ending = false; }

void otelgpu_contexts_stop_adding(void) { pthread_mutex_lock(&adding_lock); }

void otelgpu_contexts_resume_adding(void) { pthread_mutex_unlock(&adding_lock); }

static struct context *find(const void *handle) {
	for (struct context *context = otelgpu_contexts; context < otelgpu_contexts + MAX_CONTEXTS; context++) {
		if (context->handle == handle) return context;
	}
	return NULL;
}

// Returns the primary context of a device if it is active, or else NULL.
static void *active_primary(int device) {
	unsigned flags;
	int active = false;
	otelgpu_driver.primary_context_state(device, &flags, &active);
	// Retaining a primary context that is not active would create it.
	if (!active) return NULL;
	void *primary;
	int error = otelgpu_driver.retain_primary_context(&primary, device);
	if (error) return NULL;
	otelgpu_driver.release_primary_context(device);
	return primary;
}

// Fills a free record, and returns false if the context does not work.
static bool fill(struct context *context, void *handle) {
	int ordinal;
	bool changed = otelgpu_driver_use_context(handle);
	int error = otelgpu_driver.current_device(&ordinal);
	otelgpu_driver_restore_context(changed);
	if (error) return false;

	struct device_description device = {.ordinal = (uint32_t)ordinal};
	otelgpu_driver.device_uuid(device.uuid, ordinal);
	otelgpu_driver.instance_uuid(device.instance_uuid, ordinal);
	otelgpu_driver.device_name(device.model, sizeof device.model - 1, ordinal);
	context->device = device;
	context->is_primary = handle == active_primary(ordinal);
	context->pool_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	context->handle = handle;
	return true;
}

struct context *otelgpu_context_of(void *handle) {
	struct context *context = find(handle);
	if (context) return context;
	pthread_mutex_lock(&adding_lock);
	context = find(handle);
	if (!context) {
		context = find(NULL);
		if (context && !fill(context, handle)) context = NULL;
	}
	pthread_mutex_unlock(&adding_lock);
	return context;
}

void otelgpu_contexts_add_primaries(void) {
	int devices = 0;
	otelgpu_driver.device_count(&devices);
	for (int device = 0; device < devices; device++) {
		void *handle = active_primary(device);
		if (handle) otelgpu_context_of(handle);
	}
}

// The driver has destroyed the events with their context.
void otelgpu_context_forget(struct context *context) {
	while (context->free_markers) {
		struct marker *marker = context->free_markers;
		context->free_markers = marker->next;
		free(marker);
	}
	context->marker_count = 0;
	context->is_crowded = false;
	context->has_died = false;
	context->idle_event = NULL;
	otelgpu_lock();
	context->announced = false;
	otelgpu_unlock();
	context->handle = NULL;
}

bool otelgpu_context_announce(struct context *context) {
	if (!context->announced) context->announced = otelgpu_event_device(&context->device);
	return context->announced;
}

void otelgpu_contexts_restate(void) {
	for (int i = 0; i < MAX_CONTEXTS; i++) otelgpu_contexts[i].announced = false;
}

void otelgpu_context_note_error(struct context *context, int error) {
	if (!otelgpu_is_fault(error) || atomic_exchange(&context->has_died, true)) return;
	struct failure failure = {
		.kind = FAILURE_DEVICE_FAULT,
		.time = otelgpu_now(),
		.device = context->device.ordinal,
		.has_device = true,
		.error = otelgpu_driver_error_name(error),
	};
	otelgpu_lock();
	otelgpu_context_announce(context);
	otelgpu_event_failure(&failure);
	otelgpu_unlock();
}

// Returns a marker with one user, or NULL. Its event is NULL if it has never been recorded.
static struct marker *take_marker(struct context *context) {
	pthread_mutex_lock(&context->pool_lock);
	struct marker *marker = context->free_markers;
	bool may_grow = !marker && context->marker_count < MAX_MARKERS;
	if (marker) context->free_markers = marker->next;
	if (may_grow) context->marker_count++;
	pthread_mutex_unlock(&context->pool_lock);
	if (may_grow) marker = calloc(1, sizeof *marker);
	if (marker) marker->users = 1;
	return marker;
}

struct marker *otelgpu_marker_record(struct context *context, struct marker *marker, void *stream) {
	if (!marker) marker = take_marker(context);
	if (!marker) return NULL;
	bool changed = otelgpu_driver_use_context(context->handle);
	int error = marker->event ? 0 : otelgpu_driver.create_event(&marker->event, CUDA_ABI_EVENT_DEFAULT);
	if (error) marker->event = NULL;
	marker->recorded_at = otelgpu_now();
	if (!error) error = otelgpu_driver.record_event(marker->event, stream);
	otelgpu_driver_restore_context(changed);
	if (!error) return marker;
	otelgpu_context_note_error(context, error);
	otelgpu_marker_release(context, marker);
	return NULL;
}

struct marker *otelgpu_marker_share(struct marker *marker) {
	if (marker) marker->users++;
	return marker;
}

void otelgpu_marker_release(struct context *context, struct marker *marker) {
	if (!marker) return;
	int users_left = --marker->users;
	if (users_left) return;
	pthread_mutex_lock(&context->pool_lock);
	marker->next = context->free_markers;
	context->free_markers = marker;
	pthread_mutex_unlock(&context->pool_lock);
}
