// Keeps track of the buffers that CUPTI holds. A lease lasts from the request for a buffer to its delivery.
#ifndef OTELGPU_CUPTI_LEASES_H
#define OTELGPU_CUPTI_LEASES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// Returns a new buffer for CUPTI, or NULL if CUPTI would then hold more than limit bytes.
uint8_t *otelgpu_lease_begin(size_t size, size_t limit);

enum otelgpu_lease {
	OTELGPU_LEASE_FOREIGN, // The buffer is another client's.
	OTELGPU_LEASE_MUTED,   // Capture was off for the whole lease.
	OTELGPU_LEASE_WANTED,
};

// Ends the lease of a buffer that CUPTI delivered. The caller must then retire the buffer, unless it is foreign.
enum otelgpu_lease otelgpu_lease_end(const uint8_t *buffer);

// Frees a buffer once CUPTI can no longer be writing to it.
void otelgpu_lease_retire(uint8_t *buffer);
void otelgpu_leases_free_retired(void);

// Stops waiting for the present buffers, which another client may have been handed.
// Buffers that do come back are read as usual.
void otelgpu_leases_give_up(void);

// Says that capture is off though CUPTI still records. A lease counts as muted if it
// began in the present period of muting.
void otelgpu_leases_mute(bool muted);
bool otelgpu_leases_muted(void);

// Returns the number of bytes that CUPTI holds.
size_t otelgpu_leases_held(void);

// Whether any buffer is waited for.
bool otelgpu_leases_any(void);

// Whether any buffer is waited for whose lease is not muted.
bool otelgpu_leases_wanted(void);

// Returns the age in milliseconds of the oldest such lease, or zero if there is none.
int64_t otelgpu_leases_age(void);

struct otelgpu_oldest_lease {
	uint64_t number; // Leases count from one. It is zero if there is none.
	int64_t began;   // In milliseconds of the monotonic clock.
	bool is_newest;  // No lease has begun since.
};

// Describes that lease.
struct otelgpu_oldest_lease otelgpu_leases_oldest(void);

#pragma GCC visibility pop

#endif
