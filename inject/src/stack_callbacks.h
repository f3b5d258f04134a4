// Takes stacks in CUPTI's callbacks: at launches, at the calls that can hold their thread, and where a stream's capture
// makes the nodes of a graph.
#ifndef OTELGPU_STACK_CALLBACKS_H
#define OTELGPU_STACK_CALLBACKS_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// Reports whether the process has stacks to take, which needs CUPTI's subscriber slot. It may wait for the loader.
bool otelgpu_stack_callbacks_are_wanted(void);

// Enables the callbacks for a subscriber, and switches stacks on, once they are wanted. window is the number of a
// profile window, or zero. by_node says that graphs are traced node by node.
void otelgpu_stack_callbacks_start(void *subscriber, uint32_t window, bool by_node);

// Handles a callback, and reports whether it is one of those above.
bool otelgpu_stack_callbacks_handle(int domain, uint32_t id, const void *data);

#pragma GCC visibility pop

#endif
