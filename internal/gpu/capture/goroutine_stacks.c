//go:build cgo && linux && (amd64 || arm64)

// Reads the stack of the goroutine that is calling C on this thread, and gives each distinct stack an id.
//
// Go keeps frame pointers, and saves the innermost in the goroutine's structure before it calls C. The runtime does
// not move a stack during such a call. Nothing is read outside the bounds of that stack.

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "goroutine_stacks.h"
#include "goroutines.h"

// How much of the runtime's structure for a goroutine is searched for the frame pointer.
enum { SEARCHED_BYTES = 256 };

// The index stays half empty.
enum { INDEX_BITS = 14, INDEX_SIZE = 1 << INDEX_BITS };
_Static_assert(INDEX_SIZE == 2 * OTELGPU_GOROUTINE_MAX_STACKS, "the index has two slots for each stack");

// The runtime's structure for a goroutine starts with this. That is a contract with cgo.
struct bounds {
	uintptr_t low, high;
};

// A frame pointer points to this, on both architectures.
struct frame {
	uintptr_t outer;
	uintptr_t return_address;
};

struct stack {
	size_t depth;
	uintptr_t frames[OTELGPU_GOROUTINE_MAX_FRAMES];
};

// A stack never changes once it is counted, so readers take no lock.
struct table {
	_Atomic uint32_t count;
	_Atomic uint32_t index[INDEX_SIZE]; // ids by hash, with linear probing
	struct stack stacks[OTELGPU_GOROUTINE_MAX_STACKS];
};

static struct table *_Atomic table;
static uintptr_t frame_pointer_offset;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;

// Follows the frame pointer that a goroutine's structure has at an offset, and returns a hash of the stack.
static uint64_t walk(uintptr_t goroutine, uintptr_t offset, struct stack *stack) {
	struct bounds bounds = *(const struct bounds *)goroutine;
	uintptr_t at = *(const uintptr_t *)(goroutine + offset);
	uint64_t hash = 0;
	size_t depth = 0;
	while (depth < OTELGPU_GOROUTINE_MAX_FRAMES && at >= bounds.low && at % sizeof at == 0 && at < bounds.high &&
	       bounds.high - at >= sizeof(struct frame)) {
		const struct frame *frame = (const struct frame *)at;
		stack->frames[depth++] = frame->return_address;
		hash = (hash ^ frame->return_address) * 0x9e3779b97f4a7c15u;
		bounds.low = at + sizeof *frame;
		at = frame->outer;
	}
	stack->depth = depth;
	return hash;
}

bool otelgpu_goroutine_stacks_attach(uintptr_t return_address) {
	uintptr_t goroutine = otelgpu_goroutine_calling();
	for (uintptr_t offset = sizeof(struct bounds); goroutine && offset < SEARCHED_BYTES; offset += sizeof offset) {
		struct stack stack;
		walk(goroutine, offset, &stack);
		// The frames of the call into C come first.
		for (size_t i = 1; i < stack.depth; i++) {
			if (stack.frames[i] != return_address) continue;
			frame_pointer_offset = offset;
			table = calloc(1, sizeof(struct table));
			return table != NULL;
		}
	}
	return false;
}

// Returns the slot of the index that has a stack's id, or else the empty one where that belongs, with the id in it.
static _Atomic uint32_t *find(struct table *all, const struct stack *stack, uint64_t hash, uint32_t *id) {
	for (size_t i = hash >> (64 - INDEX_BITS);; i = (i + 1) % INDEX_SIZE) {
		*id = all->index[i];
		if (!*id) return &all->index[i];
		const struct stack *known = &all->stacks[*id - 1];
		size_t bytes = stack->depth * sizeof *stack->frames;
		if (known->depth == stack->depth && !memcmp(known->frames, stack->frames, bytes)) return &all->index[i];
	}
}

static uint32_t add(struct table *all, const struct stack *stack, uint64_t hash) {
	uint32_t id;
	pthread_mutex_lock(&adding);
	_Atomic uint32_t *slot = find(all, stack, hash, &id);
	if (!id && all->count < OTELGPU_GOROUTINE_MAX_STACKS) {
		all->stacks[all->count] = *stack;
		id = ++all->count;
		*slot = id;
	}
	pthread_mutex_unlock(&adding);
	return id;
}

uint32_t otelgpu_goroutine_stack(void) {
	struct table *all = table;
	uintptr_t goroutine = all ? otelgpu_goroutine_calling() : 0;
	if (!goroutine) return 0;
	struct stack stack;
	uint64_t hash = walk(goroutine, frame_pointer_offset, &stack);
	if (!stack.depth) return 0;
	uint32_t id;
	find(all, &stack, hash, &id);
	return id ? id : add(all, &stack, hash);
}

size_t otelgpu_goroutine_stack_frames(uint32_t id, uintptr_t into[OTELGPU_GOROUTINE_MAX_FRAMES]) {
	struct table *all = table;
	if (!all || !id || id > all->count) return 0;
	const struct stack *stack = &all->stacks[id - 1];
	memcpy(into, stack->frames, stack->depth * sizeof *into);
	return stack->depth;
}
