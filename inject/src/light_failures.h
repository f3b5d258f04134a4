// Tells the reader of the errors that may fail a request: memory that is refused, and a context that has died.
// The bridge decides which requests have failed.
#ifndef OTELGPU_LIGHT_FAILURES_H
#define OTELGPU_LIGHT_FAILURES_H

#include "front.h"
#include "light_thread.h"

#pragma GCC visibility push(hidden)

// Takes the result of a call that has failed. call is NULL if it was only passed on. The caller is inside the gate, and
// holds no lock.
void otelgpu_failure_report(struct calling_thread *, const struct launcher *, const struct driver_call *call,
                            int result);

#pragma GCC visibility pop

#endif
