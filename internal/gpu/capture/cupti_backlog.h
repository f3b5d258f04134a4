// Bounds the buffers of a CUPTI that cannot be refused one.
#ifndef OTELGPU_CUPTI_BACKLOG_H
#define OTELGPU_CUPTI_BACKLOG_H

#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

// The ring counts forced flushes as losses of this kind, which no record has.
enum { OTELGPU_KIND_FORCED_FLUSH = 126 };

// If CUPTI holds over limit bytes, this starts a thread that gets them back, and that calls
// on_forced if it had to force a flush. It does not wait, so CUPTI's callbacks may call it.
void otelgpu_backlog_check(size_t limit, void (*on_forced)(void));

// Forces a flush on the calling thread, with the same care, unless that is forbidden.
void otelgpu_backlog_force(void);

// Allows or forbids that thread, which begins forbidden. Forbidding waits for a thread that runs.
void otelgpu_backlog_allow(bool allowed);

#pragma GCC visibility pop

#endif
