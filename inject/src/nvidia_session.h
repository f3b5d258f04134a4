// What full capture and light mode's profile windows both do with CUPTI. Call these from one thread at a time.
#ifndef OTELGPU_NVIDIA_SESSION_H
#define OTELGPU_NVIDIA_SESSION_H

#include <stdbool.h>
#include <stddef.h>

#include "backend.h"

#pragma GCC visibility push(hidden)

// Loads CUPTI unless it is loaded. On a failure it returns false, and writes the cause and the remedy.
bool otelgpu_session_load(char *failure, size_t size);

// Makes CUPTI's records go to the ring. Returns CUPTI's error code, or zero.
int otelgpu_session_open_buffers(void);

// Returns the number of records that CUPTI has dropped since the last call of this or the next functions.
size_t otelgpu_session_take_dropped(void);

// Counts those records as lost.
void otelgpu_session_count_dropped(void);

// Moves the records of finished work into the ring.
void otelgpu_session_flush(void);

// Gets the last records, with capture off.
void otelgpu_session_drain(void);

// Does the same at the exit, where CUPTI is about to be torn down.
void otelgpu_session_drain_at_exit(void);

// Adds to a backlog the period in which the work of CUPTI's oldest buffer was launched, and returns true. It is called
// just after a flush, under the GPU lock.
bool otelgpu_session_list_backlog(struct backlog *);

#pragma GCC visibility pop

#endif
