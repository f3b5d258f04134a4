//go:build cgo && linux && (amd64 || arm64)

// Knows which buffers CUPTI holds. It may also deliver those of the client before
// us, which are not ours to read or free, and deliver ours to the client after us.
// That client may free them, so each buffer is an allocation of its own.

#include <pthread.h>
#include <stdlib.h>

#include "cupti_leases.h"
#include "deadline.h"

// The number of delivered buffers that wait to be freed.
enum { RETIRED = 8 };

struct lease {
	struct lease *next;
	uint8_t *buffer;
	size_t size;
	uint64_t number;
	uint64_t period; // The period in which it began.
	int64_t began;   // In milliseconds of the monotonic clock.
	bool given_up;
};

// This lock guards all that follows. Nothing is done under it but to follow links.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// The leases are listed in the order of their beginnings.
static struct lease *oldest;
static struct lease **end = &oldest;
static uint64_t last_number;
static size_t held; // The bytes of the leases that are not given up.

// Each change of muting begins a new period.
static bool muted;
static uint64_t period;

static uint8_t *retired[RETIRED];
static unsigned next_retired;

static bool is_muted(const struct lease *lease) { return muted && lease->period == period; }

// Removes and returns the lease at link, which may be NULL.
static struct lease *unlink_lease(struct lease **link) {
	struct lease *lease = *link;
	if (!lease) return NULL;
	if (!lease->given_up) held -= lease->size;
	*link = lease->next;
	if (!lease->next) end = link;
	return lease;
}

// Removes the lease, if any, that was given up at the address of a new buffer: another client has freed
// its buffer. Leases that were given up come first in the list.
static struct lease *unlink_freed(const uint8_t *buffer) {
	for (struct lease **link = &oldest; *link && (*link)->given_up; link = &(*link)->next) {
		if ((*link)->buffer == buffer) return unlink_lease(link);
	}
	return NULL;
}

static const struct lease *oldest_awaited(void) {
	const struct lease *lease = oldest;
	while (lease && lease->given_up) lease = lease->next;
	return lease;
}

uint8_t *otelgpu_lease_begin(size_t size, size_t limit) {
	struct lease *lease = limit ? malloc(sizeof *lease) : NULL;
	uint8_t *buffer = lease ? malloc(size) : NULL;
	int64_t now = otelgpu_deadline_in(0);
	pthread_mutex_lock(&lock);
	struct lease *freed = unlink_freed(buffer);
	bool made = buffer && held + size <= limit;
	if (made) {
		last_number++;
		*lease = (struct lease){.buffer = buffer, .size = size, .number = last_number, .period = period, .began = now};
		held += size;
		*end = lease;
		end = &lease->next;
	}
	pthread_mutex_unlock(&lock);
	free(freed);
	if (made) return buffer;
	free(buffer);
	free(lease);
	return NULL;
}

enum otelgpu_lease otelgpu_lease_end(const uint8_t *buffer) {
	pthread_mutex_lock(&lock);
	struct lease **link = &oldest;
	while (*link && (*link)->buffer != buffer) link = &(*link)->next;
	struct lease *lease = unlink_lease(link);
	enum otelgpu_lease was = OTELGPU_LEASE_FOREIGN;
	if (lease) was = is_muted(lease) ? OTELGPU_LEASE_MUTED : OTELGPU_LEASE_WANTED;
	pthread_mutex_unlock(&lock);
	free(lease);
	return was;
}

// CUPTI can hand a buffer back while it is still filling in a record, as 12.8 does with a
// device's. So a buffer is freed only after some more have come back.
void otelgpu_lease_retire(uint8_t *buffer) {
	pthread_mutex_lock(&lock);
	uint8_t **slot = &retired[next_retired++ % RETIRED];
	uint8_t *older = *slot;
	*slot = buffer;
	pthread_mutex_unlock(&lock);
	free(older);
}

void otelgpu_leases_free_retired(void) {
	for (int i = 0; i < RETIRED; i++) otelgpu_lease_retire(NULL);
}

void otelgpu_leases_give_up(void) {
	pthread_mutex_lock(&lock);
	for (struct lease *lease = oldest; lease; lease = lease->next) lease->given_up = true;
	held = 0;
	pthread_mutex_unlock(&lock);
}

void otelgpu_leases_mute(bool mute) {
	pthread_mutex_lock(&lock);
	if (mute != muted) period++;
	muted = mute;
	pthread_mutex_unlock(&lock);
}

bool otelgpu_leases_muted(void) {
	pthread_mutex_lock(&lock);
	bool is_muting = muted;
	pthread_mutex_unlock(&lock);
	return is_muting;
}

size_t otelgpu_leases_held(void) {
	pthread_mutex_lock(&lock);
	size_t bytes = held;
	pthread_mutex_unlock(&lock);
	return bytes;
}

bool otelgpu_leases_any(void) {
	pthread_mutex_lock(&lock);
	bool any = oldest_awaited();
	pthread_mutex_unlock(&lock);
	return any;
}

// Muted leases are the newest, so the oldest lease decides.
bool otelgpu_leases_wanted(void) {
	pthread_mutex_lock(&lock);
	const struct lease *lease = oldest_awaited();
	bool wanted = lease && !is_muted(lease);
	pthread_mutex_unlock(&lock);
	return wanted;
}

struct otelgpu_oldest_lease otelgpu_leases_oldest(void) {
	struct otelgpu_oldest_lease found = {0};
	pthread_mutex_lock(&lock);
	const struct lease *lease = oldest_awaited();
	if (lease && !is_muted(lease)) {
		found = (struct otelgpu_oldest_lease){lease->number, lease->began, lease->number == last_number};
	}
	pthread_mutex_unlock(&lock);
	return found;
}

int64_t otelgpu_leases_age(void) {
	int64_t now = otelgpu_deadline_in(0);
	struct otelgpu_oldest_lease lease = otelgpu_leases_oldest();
	return lease.number ? now - lease.began : 0;
}
