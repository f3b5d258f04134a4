// The injected library, and what all of its modules share. Start reading here.
//
// A module is a .c file and the header of the same name. It owns its state, and it includes and calls only modules
// of lower layers. TestModulesUseOnlyLowerLayers in test/wrapped reads this list and checks that.
//
//   layer 1: base hook otelgpu nvtx_abi settings_table   (declarations without code)
//   layer 1: front cuda_abi                              (the same, for light mode)
//   layer 2: policy log lock system                      (the capture policy, messages, the state lock, the clock)
//   layer 3: settings descriptor scope                   (variables, file descriptors, what a scope is)
//   layer 4: rings backend interpreter                   (shared memory, the vendors' interface, Python's presence)
//   layer 5: attributes names traceparent console        (what the program passes in)
//   layer 5: python_frames autograd key_set              (Python's frames; PyTorch's nodes; a set of hashes)
//   layer 5: nccl_payloads                               (the values that NCCL gives its ranges)
//   layer 6: events identity                             (what the reader is told)
//   layer 7: capture_state                               (whether capture is wanted, and whether it is on)
//   layer 7: stacks                                      (where in a Python program a thread is)
//   layer 8: stack_callbacks                             (the callbacks of CUPTI that take stacks)
//   layer 8: scopes                                      (the open scopes of all threads)
//   layer 8: communicators                               (the counts of collectives)
//   layer 9: capture_switch                              (switching the back end on and off)
//   layer 10: thread_scopes                              (the scope that each thread works for)
//   layer 11: goroutine_scopes                           (the scopes of the Go SDK in light mode)
//   layer 11: nccl                                       (a thread's calls of NCCL)
//   layer 11: gpu nvidia_callbacks nvidia_session        (a back end's start, flushes and end; uses of CUPTI)
//   layer 12: nvidia                                     (the CUPTI back end)
//
//   layer 12: driver light_ticks light_lock              (light mode, up to layer 22: the driver; sleeps; a lock)
//   layer 13: light_captures light_names light_contexts  (captures of graphs; kernels' names; contexts and events)
//   layer 14: light_clock light_tallies                  (the times of events; the counts of launches)
//   layer 14: light_copies                               (the host memory of copies)
//   layer 15: light_runs                                 (runs that wait for their times)
//   layer 16: light_timing                               (the open run of one stream)
//   layer 17: light_streams                              (all streams)
//   layer 18: light_endings window_gate                  (contexts that are destroyed; holding the program still)
//   layer 18: light_thread                               (a thread that calls the driver)
//   layer 19: light_others                               (the program's calls that are not launches)
//   layer 19: light_stalls                               (the calls that hold their thread)
//   layer 19: light_failures                             (the errors that may fail a request)
//   layer 20: light_calls                                (the observer of the program's calls)
//   layer 21: window_cupti                               (attaching and detaching CUPTI)
//   layer 22: window                                     (profile windows)
//
//   layer 23: light commands                             (light mode's back end; the commands of `otelgpu control`)
//   layer 24: reader                                     (the socket)
//   layer 25: terminate                                  (the flush before SIGTERM ends a Python)
//   layer 26: process                                    (set-up, the library's thread, fork and exit)
//   layer 27: api hook_calls nvtx roctx cuda             (entry points)
//   layer 28: python_gc                                  (the entry point for Python's collector)
//   layer 28: python_stacks                              (the hook's entry points for stacks)
//   layer 28: amd rocm_gate                              (entry points of ROCm, with its back end)
//
//   layer 28: python_api                                 (the hook's built-in functions, from here on: CPython)
//   layer 29: python_hook                                (what they know of the hook's Python code)
//   layer 30: python_spans python_steps python_replies   (spans; an engine's steps; the replies in an item)
//   layer 31: python_puts python_holding                 (a put on a queue; the scope for a worker's jobs)
//   layer 32: python_takes                               (a take from a queue)
//   layer 33: python                                     (the entry point that makes the built-in functions)
//
// The program and the vendors' libraries call the entry points. An entry point calls otelgpu_process_enter before it
// uses a lower module. rocm_gate.c is built as a small library of its own. The C files of internal/gpu/capture, which
// talk to the vendors' libraries and implement the ring, lie below all of these layers.
//
// A thread takes locks in this order:
//
//   1. The activation lock of process.c, while a process makes its rings.
//   2. The GPU lock of gpu.c, for calls to the vendor's library that may take long, such as a flush.
//   3. The switch lock of capture_switch.c, while capture is switched. The program's threads may take it.
//   4. The state lock of lock.c, for scopes, events and the capture state. The program's threads take it for every
//      scope, so nothing that can wait is done under it.
//
// Light mode's locks come between the second and the fourth, in this order: the CUPTI lock of window.c, the gate of the
// front library, the two locks of light_contexts.c, and a stream's lock.
//
// reader.c has a lock for its descriptors, under which no other is taken. No lock is held across a fork; the child
// makes them all anew.
#ifndef OTELGPU_BASE_H
#define OTELGPU_BASE_H

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

// Marks a function or table that other libraries find by name.
#define EXPORT __attribute__((visibility("default")))

// Marks a parameter that a function has only to fit a signature.
#define UNUSED __attribute__((unused))

// The number of items in an array.
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Disables cancellation of the calling thread until the end of the block. A thread that was cancelled there would
// keep a lock.
#define NO_CANCELLATION \
	int cancel_state __attribute__((cleanup(restore_cancellation))); \
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state)

static inline void restore_cancellation(const int *state) { pthread_setcancelstate(*state, NULL); }

// The most bytes of a name, a key or a value. A longer one is cut.
enum { MAX_NAME = 255 };

// This is 2^64 divided by the golden ratio. Multiplying by it spreads a word's bits over the product's high half.
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15u

// Returns the 32-bit FNV-1a hash of some bytes.
static inline uint32_t hash_bytes(const char *bytes, size_t size) {
	uint32_t hash = 2166136261u;
	for (size_t i = 0; i < size; i++) hash = (hash ^ (uint8_t)bytes[i]) * 16777619u;
	return hash;
}

#endif
