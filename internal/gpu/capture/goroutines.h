// Finds the scope of the goroutine that is calling C on this thread, without calling Go.
#ifndef OTELGPU_GOROUTINES_H
#define OTELGPU_GOROUTINES_H

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

// These equal BucketBits and MaxPullDepth of Go package goroutine.
enum { OTELGPU_GOROUTINE_BUCKET_BITS = 12, OTELGPU_GOROUTINE_MAX_PULL_DEPTH = 8 };

// The Layout of package goroutine, which explains the fields.
struct otelgpu_goroutine_layout {
	uintptr_t table;
	uintptr_t (*thread_goroutine)(void);
	uintptr_t id_offset;
	uintptr_t start_offset;
	uintptr_t iterator_start;
	uintptr_t coroutine_depth;
};

// Call this once, from the goroutine whose structure is at caller. It returns false if Go's runtime
// is not laid out as expected.
bool otelgpu_goroutines_attach(const struct otelgpu_goroutine_layout *, uintptr_t caller);

// Returns the address of the structure of the goroutine that is calling C on this thread, or zero.
uintptr_t otelgpu_goroutine_calling(void);

// Returns the scope of the goroutine that is calling C on this thread, or zero.
uint64_t otelgpu_goroutine_scope(void);

#pragma GCC visibility pop

#endif
