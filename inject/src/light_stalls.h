// Times the calls that may hold their thread: waits, copies, allocations, frees, loads and the building of graphs.
//
// Such a call costs two readings of the clock. It is reported only if it was long enough to explain a gap on a device,
// or has failed, or tells that something has ended: a wait for launched work, or the want of memory.
#ifndef OTELGPU_LIGHT_STALLS_H
#define OTELGPU_LIGHT_STALLS_H

#include "front.h"
#include "light_thread.h"

#pragma GCC visibility push(hidden)

// Comes last before any observed call. had_runs says that the thread had launched work since it last waited.
void otelgpu_stall_begin(struct calling_thread *, const struct driver_call *, bool had_runs);

// Comes first after the call, and returns whether otelgpu_stall_report is to be called.
bool otelgpu_stall_end(struct calling_thread *, const struct driver_call *, int result);

// Tells the reader of the call. The caller holds no lock.
void otelgpu_stall_report(struct calling_thread *, const struct launcher *, const struct driver_call *, int result);

#pragma GCC visibility pop

#endif
