// Tells the reader where in a Python program the calling thread is. Frames, code and layers are each described once,
// and then go by their keys. docs/dev/stacks.md has the design.
#ifndef OTELGPU_STACKS_H
#define OTELGPU_STACKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "events.h"
#include "python_frames.h"

#pragma GCC visibility push(hidden)

// Sets the folders that the program's files are named from, as paths that each end in NUL.
void otelgpu_stacks_set_folders(const char *folders, size_t size);

// Says whether launches are being seen from now on. Stacks are taken only while they are.
void otelgpu_stacks_set_on(bool on);
bool otelgpu_stacks_are_on(void);

// Says that launches have gone unseen until now, though stacks have never been on.
void otelgpu_stacks_begin_late(void);

// Reports the calling thread's stack as that of a target, if stacks are on. With an id of zero, the stack is
// only kept for the backward pass.
void otelgpu_stacks_note(enum stack_target, uint64_t id);

// Reports a call of the calling thread that has just ended, with its stack if stacks are on.
void otelgpu_stacks_report_call(const struct host_call *);

// Says that the calling thread, which holds the GIL, has begun to call a module. It reads the thread's stack, and
// returns the key of its layer if that needs a name, or else zero.
uint64_t otelgpu_stacks_enter_module(struct python_stack *);

void otelgpu_stacks_name_layer(uint64_t key, const char *name);

// Has everything described again, for a new reader. The caller holds the state lock.
void otelgpu_stacks_restate(void);

void otelgpu_stacks_forked(void);

#pragma GCC visibility pop

#endif
