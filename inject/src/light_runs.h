// Keeps the runs that have been closed until the device has reached their end, and then tells the reader of them.
//
// A run is a series of launches that one thread makes for one scope on one stream. light_timing.h opens and closes it.
#ifndef OTELGPU_LIGHT_RUNS_H
#define OTELGPU_LIGHT_RUNS_H

#include <stdbool.h>
#include <stddef.h>

#include "events.h"
#include "light_contexts.h"

#pragma GCC visibility push(hidden)

// Takes a run and its two markers. If either marker is NULL, the run is reported at once, without its time.
// The context is NULL only if it has no record.
void otelgpu_run_submit(struct context *, const struct run_report *, const struct tally *, size_t tally_count,
                        struct marker *start, struct marker *end);

// The callers of the rest hold the contexts lock.

// Reports the runs that have ended, and returns whether any is left. The caller is inside the gate.
bool otelgpu_runs_collect(void);

// Does the same until none is left, or until the deadline.
void otelgpu_runs_collect_by(int64_t deadline);

// Adds the runs to a backlog that wait for their end and may be collectives, oldest first.
void otelgpu_runs_list_backlog(struct backlog *);

// Reports the runs of a context without their time, or with NULL those of all contexts. It does not call the driver.
void otelgpu_runs_abandon(const struct context *);

#pragma GCC visibility pop

#endif
