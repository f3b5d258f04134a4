//go:build cgo && linux && (amd64 || arm64)

// Finds the scope of the goroutine that is calling C on this thread, without calling Go.
// Package goroutine owns the table that is read here. In a program that is not
// written in Go, nothing is attached and there is never a scope.

#include <stdatomic.h>

#include "goroutines.h"

// Where the runtime's structure for a goroutine has the top of its stack, and its thread.
enum { STACK_TOP_OFFSET = 8, THREAD_OFFSET = 48 };

// How much of the runtime's structure for a thread is searched.
enum { SEARCHED_BYTES = 512 };

// The head of a slot of package goroutine.
struct slot {
	const struct slot *next;
	uintptr_t key;
	_Atomic uint64_t owner, innermost;
};

static struct otelgpu_goroutine_layout layout;
static uintptr_t running_offset; // where a thread's structure has the goroutine that it runs
static _Atomic bool attached;

static uintptr_t load(uintptr_t address) {
	return atomic_load_explicit((_Atomic uintptr_t *)address, memory_order_acquire);
}

bool otelgpu_goroutines_attach(const struct otelgpu_goroutine_layout *found, uintptr_t caller) {
	uintptr_t system_goroutine = found->thread_goroutine();
	if (!system_goroutine) return false;
	uintptr_t thread = load(system_goroutine + THREAD_OFFSET);
	if (!thread || thread != load(caller + THREAD_OFFSET)) return false;
	for (uintptr_t offset = 0; offset < SEARCHED_BYTES; offset += sizeof offset) {
		if (load(thread + offset) != caller) continue;
		layout = *found;
		running_offset = offset;
		attached = true;
		return true;
	}
	return false;
}

// Looks a goroutine up in the table, with the hash that package goroutine uses.
static uint64_t own_scope(uintptr_t goroutine) {
	uint64_t bucket = (uint64_t)goroutine * 0x9e3779b97f4a7c15u >> (64 - OTELGPU_GOROUTINE_BUCKET_BITS);
	const struct slot *slot = (const struct slot *)load(layout.table + bucket * sizeof slot);
	while (slot && slot->key != goroutine) slot = slot->next;
	if (!slot || slot->owner != load(goroutine + layout.id_offset)) return 0;
	return slot->innermost;
}

// Returns the goroutine that waits for the iterator which runs on this one.
static uintptr_t puller_of(uintptr_t goroutine) {
	for (;;) {
		uintptr_t top = load(goroutine + STACK_TOP_OFFSET);
		uintptr_t coroutine = load(top - layout.coroutine_depth);
		// The runtime may have moved the stack meanwhile.
		if (load(goroutine + STACK_TOP_OFFSET) == top) return load(coroutine);
	}
}

uintptr_t otelgpu_goroutine_calling(void) {
	if (!attached) return 0;
	uintptr_t system_goroutine = layout.thread_goroutine();
	uintptr_t thread = system_goroutine ? load(system_goroutine + THREAD_OFFSET) : 0;
	return thread ? load(thread + running_offset) : 0;
}

uint64_t otelgpu_goroutine_scope(void) {
	uintptr_t goroutine = otelgpu_goroutine_calling();
	for (int depth = 0; goroutine && depth < OTELGPU_GOROUTINE_MAX_PULL_DEPTH; depth++) {
		uint64_t scope = own_scope(goroutine);
		if (scope || load(goroutine + layout.start_offset) != layout.iterator_start) return scope;
		goroutine = puller_of(goroutine);
	}
	return 0;
}
