// Uses CUPTI's callbacks to see the program's cuProfilerStart and cuProfilerStop, for region mode, and the launches
// whose kernels get exact counters. The caller of each function holds the GPU lock.
#ifndef OTELGPU_NVIDIA_CALLBACKS_H
#define OTELGPU_NVIDIA_CALLBACKS_H

#include <stdbool.h>

#pragma GCC visibility push(hidden)

// Takes CUPTI's subscriber slot, and returns false if another tool has it. Taking or freeing the slot crashes threads
// that are inside CUDA while any kind of activity is enabled.
bool otelgpu_callbacks_subscribe(void);
void otelgpu_callbacks_unsubscribe(void);
bool otelgpu_callbacks_are_subscribed(void);

// Sets up the counters of OTELGPU_KERNEL_COUNTERS. Call it under the switch lock too, after subscribing, with the
// buffers open and before any kind of activity is enabled.
void otelgpu_callbacks_start_counters(void);

// Takes the slot and gives launches their stacks, if the process has any. by_node says how graphs are traced.
void otelgpu_callbacks_start_stacks(bool by_node);

#pragma GCC visibility pop

#endif
