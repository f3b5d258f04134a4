// Finds out whether the host memory of a copy is pinned.
#ifndef OTELGPU_LIGHT_COPIES_H
#define OTELGPU_LIGHT_COPIES_H

#include "front.h"

#pragma GCC visibility push(hidden)

// Sets the host memory of a copy between the host and a device, and its direction if the call does not say that.
// The caller is inside the gate.
void otelgpu_copy_examine(struct driver_call *);

#pragma GCC visibility pop

#endif
