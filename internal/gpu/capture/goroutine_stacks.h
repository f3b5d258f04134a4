// Reads the stack of the goroutine that is calling C on this thread, without calling Go.
#ifndef OTELGPU_GOROUTINE_STACKS_H
#define OTELGPU_GOROUTINE_STACKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// A deeper stack keeps its innermost frames. Once the table has its most stacks, a new one gets no id.
enum { OTELGPU_GOROUTINE_MAX_FRAMES = 64, OTELGPU_GOROUTINE_MAX_STACKS = 1 << 13 };

// Call this once, after otelgpu_goroutines_attach, from a goroutine that has this return address a few frames up.
// It returns false if Go's runtime is not laid out as expected, or if there is no memory.
bool otelgpu_goroutine_stacks_attach(uintptr_t return_address);

// Returns the id of the calling goroutine's stack, or zero. Ids count from 1, and keep their meaning.
uint32_t otelgpu_goroutine_stack(void);

// Copies the return addresses of a stack, the innermost first, and returns their number. It is zero for an id that
// has not been given out.
size_t otelgpu_goroutine_stack_frames(uint32_t id, uintptr_t into[OTELGPU_GOROUTINE_MAX_FRAMES]);

#pragma GCC visibility pop

#endif
