// The gate, which all calls of the driver pass, except for a few queries. While it is closed, no thread of the program
// can be inside CUPTI, which can then be attached or detached. front.h has the contracts of the functions that it
// repeats.
//
// A program makes several calls for each launch, so passing costs only plain loads and stores. The thread that
// closes the gate pays for the memory fence on behalf of all others, with the system call membarrier.
#ifndef OTELGPU_FRONT_GATE_H
#define OTELGPU_FRONT_GATE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "front.h"

#pragma GCC visibility push(hidden)

// A thread that has called the driver. The record is never freed, and serves another thread after this one.
struct caller {
	_Alignas(64) _Atomic unsigned depth; // the number of calls that it is inside; only the thread itself writes it
	void *data;                          // the observer's
	_Atomic bool taken;
	struct caller *next;
};

// The model initial-exec makes reading this one instruction.
extern __thread struct caller *otelgpu_caller __attribute__((tls_model("initial-exec")));
extern _Atomic int otelgpu_gate_closed;
extern const struct observer *_Atomic otelgpu_observer;

void otelgpu_gate_init(void);

// Enters if that needs no waiting and no new record. It returns the calling thread's record, or else NULL.
static inline struct caller *gate_try_enter(void) {
	struct caller *caller = otelgpu_caller;
	if (__builtin_expect(!caller, false)) return NULL;
	unsigned depth = atomic_load_explicit(&caller->depth, memory_order_relaxed);
	atomic_store_explicit(&caller->depth, depth + 1, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst);
	if (__builtin_expect(!atomic_load_explicit(&otelgpu_gate_closed, memory_order_acquire), true)) return caller;
	if (depth) return caller;
	atomic_store_explicit(&caller->depth, 0, memory_order_release);
	return NULL;
}

// Enters, and waits if need be. from is the address of the code that calls the driver, or NULL.
__attribute__((cold)) struct caller *otelgpu_gate_wait(const void *from);

static inline struct caller *gate_enter(const void *from) {
	struct caller *caller = gate_try_enter();
	return caller ? caller : otelgpu_gate_wait(from);
}

static inline void gate_leave(struct caller *caller) {
	unsigned depth = atomic_load_explicit(&caller->depth, memory_order_relaxed);
	atomic_store_explicit(&caller->depth, depth - 1, memory_order_release);
}

bool otelgpu_gate_prepare(const void *exempt);
bool otelgpu_gate_close(int64_t deadline);
void otelgpu_gate_open(void);

// Opens the gate in a forked child, and forgets the parent's other threads and its observer.
void otelgpu_gate_forked(void);

#pragma GCC visibility pop

#endif
