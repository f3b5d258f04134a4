#include "nvidia_session.h"

#include <stdio.h>

#include "cupti_backlog.h"
#include "cupti_buffers.h"
#include "cupti_leases.h"
#include "cupti_loader.h"
#include "log.h"
#include "ring.h"
#include "rings.h"
#include "settings.h"

enum {
	// The bytes of each buffer that CUPTI gets. A launching thread pays for each that it fills, so they are as large as
	// malloc makes them without a mapping of their own.
	BUFFER_SIZE = 124 << 10,

	MIN_HELD = 64 << 20, // CUPTI may hold twice the ring's size in buffers, and at least this many bytes
	MAX_CAUSE = 1024,    // bytes of the reason why CUPTI did not load
};

bool otelgpu_session_load(char *failure, size_t size) {
	char cause[MAX_CAUSE];
	if (otelgpu_cupti.handle || otelgpu_load(otelgpu_settings.cupti_path, cause, sizeof cause)) return true;
	snprintf(failure, size, "%s; install CUPTI 12 or 13, or set " VARIABLE_CUPTI_PATH " to its libcupti.so", cause);
	return false;
}

int otelgpu_session_open_buffers(void) {
	size_t max_held = 2 * otelgpu_settings.ring_size;
	if (max_held < MIN_HELD) max_held = MIN_HELD;
	otelgpu_ring_set_version(otelgpu_records_ring(), OTELGPU_NVIDIA, otelgpu_cupti.version);
	return otelgpu_buffers_open(otelgpu_records_ring(), BUFFER_SIZE, max_held, NULL, 0);
}

size_t otelgpu_session_take_dropped(void) {
	static bool warned;
	size_t dropped = 0;
	int error = otelgpu_cupti.dropped(NULL, 0, &dropped);
	if (!error) return dropped;
	if (!warned) {
		otelgpu_say("CUPTI gave error %d when asked what it dropped, so records may be missing that are not counted",
		            error);
	}
	warned = true;
	return 0;
}

void otelgpu_session_count_dropped(void) {
	otelgpu_ring_lose(otelgpu_records_ring(), 0, otelgpu_session_take_dropped());
}

void otelgpu_session_flush(void) {
	otelgpu_cupti.flush(0);
	otelgpu_session_count_dropped();
}

// CUPTI gives work its place in a buffer at its launch, and keeps the buffer until all of that work has ended. Later
// buffers may only be queued behind the oldest, so they tell nothing.
bool otelgpu_session_list_backlog(struct backlog *backlog) {
	static struct otelgpu_oldest_lease last;
	static int64_t filled_until;
	struct otelgpu_oldest_lease oldest = otelgpu_leases_oldest();
	// A flush ends the buffers that are being filled. Even so, one may take work until another has been asked for.
	if (oldest.number != last.number || last.is_newest) filled_until = backlog->now;
	last = oldest;
	if (oldest.number) backlog_add(backlog, oldest.began * MILLISECOND, filled_until);
	return true;
}

void otelgpu_session_drain(void) {
	otelgpu_buffers_drain();
	otelgpu_session_count_dropped();
}

void otelgpu_session_drain_at_exit(void) {
	otelgpu_backlog_allow(false);
	otelgpu_session_drain();
}
