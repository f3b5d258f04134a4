// Asks PyTorch's autograd where the calling thread is. Each operation of a forward pass makes a node, which has the
// next sequence number of its thread. The backward pass later runs that node, mostly on another thread.
#ifndef OTELGPU_AUTOGRAD_H
#define OTELGPU_AUTOGRAD_H

#include <stdbool.h>
#include <stdint.h>

#include "hook.h"

#pragma GCC visibility push(hidden)

// Tells a node from any other.
struct node_number {
	uint64_t thread; // PyTorch's own number of the thread that made the node; it is never zero
	uint64_t sequence;
};

struct autograd_state {
	struct node_number next;    // of the node that the thread will make next; zero without PyTorch
	struct node_number running; // of the node that the thread runs; zero outside a backward pass
};

void otelgpu_autograd_start(const struct otelgpu_hook_autograd *);

// Reports whether nodes are laid out as expected, and only then lets them be read. The calling thread must be
// running a node that it has made itself, with this sequence number.
bool otelgpu_autograd_check(uint64_t sequence);

// The caller holds no lock, because a thread's first call takes the loader's.
struct autograd_state otelgpu_autograd_state(void);

#pragma GCC visibility pop

#endif
