// Gives CUPTI its activity buffers, and copies their records into the ring.
#ifndef OTELGPU_CUPTI_BUFFERS_H
#define OTELGPU_CUPTI_BUFFERS_H

#include "cupti_loader.h"
#include "cupti_report.h"
#include "ring.h"

#pragma GCC visibility push(hidden)

// Takes CUPTI's activity buffers and copies their records into ring. CUPTI may hold held_limit
// bytes of buffers; past that it drops records and counts them. Before 12.9 a flush is forced
// there; see cupti_backlog.c. Timestamps come from clock, or else are CLOCK_MONOTONIC plus clock_offset.
int otelgpu_buffers_open(struct otelgpu_ring *ring, size_t buffer_size, size_t held_limit, otelgpu_clock_fn *clock,
                         int64_t clock_offset);

// Gets the last records, with capture off. Work that still runs after 200 ms gets zero times.
int otelgpu_buffers_drain(void);

// Lets a new reader begin here: all that follows stands by itself, and starts with
// the devices. It returns false if the ring had no room for that.
bool otelgpu_buffers_restate(void);

// Tells the reader that the records from here on are those of one of light mode's profile windows. It returns false if
// the ring has no room.
bool otelgpu_buffers_begin_window(uint32_t number);

// Tells the reader that the primary context of a device has died of an error, which is a CUresult.
void otelgpu_buffers_report_fault(uint32_t device, uint32_t error);

// Sends a report with count values, its text (the kernel, or the call that failed)
// and the list of counters. The last OTELGPU_REPORT_LIST is repeated for a new
// reader, so its list must stay valid.
void otelgpu_buffers_report(const struct otelgpu_report *, size_t count, const char *text, const char *list);

// Returns once nothing writes to the ring any more. While leases are muted, CUPTI goes on
// getting buffers, whose records are thrown away.
void otelgpu_buffers_close(void);

#pragma GCC visibility pop

#endif
