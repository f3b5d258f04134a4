// Gives a number to the name of each kernel that light mode sees, and tells the reader what the numbers mean.
#ifndef OTELGPU_LIGHT_NAMES_H
#define OTELGPU_LIGHT_NAMES_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// Returns the number of a kernel that has just been launched, or zero if its name is not known or there are too many.
// The caller is inside the gate.
uint16_t otelgpu_kernel_number(void *kernel);

// Reports whether a kernel with this number may carry out a collective: it is NCCL's, or its name is not known.
bool otelgpu_kernel_may_be_collective(uint16_t number);

// The callers of these two hold the state lock.

// Sends a name unless the reader has it. Returns false if the ring has no room.
bool otelgpu_kernel_announce(uint16_t number);

// Forgets which names the reader has, since there is a new one.
void otelgpu_kernels_restate(void);

#pragma GCC visibility pop

#endif
