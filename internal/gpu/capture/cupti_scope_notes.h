// Ties CUPTI's records of launch calls to the scopes of goroutines.
#ifndef OTELGPU_CUPTI_SCOPE_NOTES_H
#define OTELGPU_CUPTI_SCOPE_NOTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// How long a note holds, in nanoseconds.
enum { OTELGPU_SCOPE_NOTE_LIFE = 1000000000 };

// The ScopeNote of this package's Go side.
struct otelgpu_scope_note {
	uint64_t time;
	uint64_t scope;
	uint32_t thread;
	uint32_t stack;
};

// Says whether notes are written and whether they have stacks, and forgets those that wait.
void otelgpu_scope_notes_want(bool on, bool stacks);

// Takes the present time, and returns what CUPTI's clock is to say.
uint64_t otelgpu_scope_notes_mark(uint64_t time);

// Moves the oldest notes to into, and returns their number.
size_t otelgpu_scope_notes_take(struct otelgpu_scope_note *into, size_t room);

#pragma GCC visibility pop

#endif
