// What the Python hook and the Go SDK call. All of it is safe on any thread and after fork.
//
// The Python hook ships with the library, so unlike otelgpu.h most of this may change in any release. But a Go service
// may be built with another release. So what internal/gpu/hook calls, and the types that it passes, never change.
#ifndef OTELGPU_HOOK_H
#define OTELGPU_HOOK_H

#include <stddef.h>
#include <stdint.h>

// The flags of a span.
enum {
	OTELGPU_SAMPLED = 1,  // its trace is sampled
	OTELGPU_INFERRED = 2, // the hook only infers that the thread works for it
};

// The further flags of a member. Above them it has the number of its tokens.
enum {
	OTELGPU_PREFILL = 1 << 4, // its phase is prefill
	OTELGPU_DECODE = 1 << 5,  // its phase is decode
	OTELGPU_TOKENS_SHIFT = 8,
	OTELGPU_MAX_TOKENS = (1 << 24) - 1,
};

// The options of a step.
enum {
	OTELGPU_STEP_COUNTS_TOKENS = 1,       // this process counts the tokens
	OTELGPU_STEP_UNDER_CURRENT_SCOPE = 2, // the step is a child of the calling thread's innermost scope
};

// A set of attributes is up to 16 keys, each followed by its value, and then an empty
// key. All end in NUL, after at most 255 bytes.

// A span that a thread works for. The bytes of its ids are in the order of their hex digits.
struct otelgpu_hook_span {
	uint8_t trace[16];
	uint8_t span[8];
	uint8_t flags;
	char text[]; // the operation, then the tracestate header, each ending in NUL, then a set
};

// One request of a batch. Its ids are zeros if it is not traced.
struct otelgpu_hook_member {
	uint8_t trace[16];
	uint8_t span[8];
	uint32_t flags;
	uint32_t set; // counts from one among its batch's sets; zero for none
	double weight;
};

// One request of an engine, which is packed once for all its steps. Its set follows it, with no padding after that.
// Before its attributes, the set may have the key "\1", whose value is a tracestate of at most 512 bytes.
struct otelgpu_hook_request {
	uint8_t trace[16];
	uint8_t span[8];
	uint32_t flags;    // with OTELGPU_PREFILL, it prefills whatever its step says
	uint32_t set_size; // zero for no set
	uint32_t set_hash; // equal for equal sets
};

// An open scope of a goroutine.
struct otelgpu_hook_opened {
	uint64_t id;
	void *handle;
};

// The flags of a training step.
enum {
	OTELGPU_STEP_SKIPPED = 1,  // a gradient scaler left out an optimizer's step
	OTELGPU_STEP_MISTAKEN = 2, // the scope is not the step or the forward pass that it was opened for
};

// What a trainer reports of a step. The times are the host's, in nanoseconds.
struct otelgpu_hook_training_step {
	uint64_t number;
	uint64_t flags;
	int64_t duration;
	int64_t parts[5]; // data, forward, backward, optimizer and graph
};

// What a trainer opens a scope for.
enum otelgpu_training_role {
	OTELGPU_TRAINING_STEP, // a step, whose work the thread then launches
	OTELGPU_TRAINING_PART, // a range, likewise
	OTELGPU_TRAINING_SPAN, // a range that holds no work
};

#pragma GCC visibility push(default)

// Says what the calling thread works for from now on: span, or if that is NULL
// what the scope parent works for, or if that is zero nothing. With both, the work
// is span's and parent's members share it. Saying the same again changes nothing,
// but another operation or set begins a new scope. It returns the scope, or zero for none.
uint64_t otelgpu_hook_follow(const struct otelgpu_hook_span *span, uint64_t parent);

// Says that the calling thread is inferred to work for count requests from now on, in equal shares. They are as for
// otelgpu_hook_step. Saying the same again changes nothing. It returns the scope, or zero if the thread now has none.
uint64_t otelgpu_hook_follow_requests(const char *requests, size_t requests_size, size_t count);

// Gives the calling thread a name.
void otelgpu_hook_name_thread(const char *name);

// Reports whether the process has the functions of CPython that the next one needs.
int otelgpu_hook_finds_python(void);

// Takes Python's None, and returns a dict of the built-in functions that python_hook.h describes, by their names.
// The caller holds the GIL, if there is one. With is_plain there is, and an object begins with its count and its type.
void *otelgpu_hook_builtins(void *none, int is_plain);

// Returns the calling thread's innermost scope, counting CPU samples and ranges, or zero.
uint64_t otelgpu_hook_current(void);

// Begins a batch under the calling thread's innermost scope. It belongs to no
// thread: threads join it as the parent in otelgpu_hook_follow. It returns the
// scope, or zero if there are over 8,192 members or too many open batches. The
// members' sets follow one another, in at most 256 KiB.
uint64_t otelgpu_hook_batch(const char *name, const struct otelgpu_hook_member *members, size_t count,
                            const char *sets, size_t sets_size);

// Begins a batch for an engine's step, of count requests that follow one another. Its own attributes are only those of
// set. tokens has a uint32_t for each request, and prefill a byte that is zero for decode. If both are NULL the
// requests weigh the same. It returns zero where otelgpu_hook_batch does, and if the requests are malformed.
uint64_t otelgpu_hook_step(const char *name, const char *set, const char *requests, size_t requests_size, size_t count,
                           const char *tokens, const char *prefill, uint32_t options);

// Ends a scope of otelgpu_hook_follow, otelgpu_hook_batch or otelgpu_hook_step, from any thread. One
// that has ended is passed over.
void otelgpu_hook_end(uint64_t scope);

// Opens a scope of a training loop, under the scope parent or under none. It began at start, a time of
// CLOCK_MONOTONIC that may be in the past. It returns the scope, or zero if too many are open.
// The name of a step may end in a space and the number that the step will have.
uint64_t otelgpu_hook_training_open(enum otelgpu_training_role, const char *name, uint64_t parent, int64_t start);

// Ends such a scope, as of the time end, on the thread that opened it. Scopes may end in any order.
void otelgpu_hook_training_close(uint64_t scope, int64_t end);

// Reports a training step, before its scope ends. That is zero if it has none.
void otelgpu_hook_training_step(uint64_t scope, const struct otelgpu_hook_training_step *);

// Reports a call of the calling thread that began at start and has just ended. kind is an activity.CallKind.
void otelgpu_hook_call(int kind, const char *name, int64_t start);

// Looks up the functions of CPython that the next one needs, and reports whether the process has them.
int otelgpu_hook_prepare_collections(void);

// Is a callback for Python's gc.callbacks, which reports collections as calls. The caller holds the GIL.
void otelgpu_hook_collection(void *phase, void *info);

// Reports an exception with which a framework has given up on the calling thread's work. kind is an
// activity.FailureKind, and device is negative if it is not known. Each size is zero if it is not known.
void otelgpu_hook_failure(int kind, const char *error, int device, uint64_t bytes, uint64_t free, uint64_t total);

// Sets service.name, service.namespace, service.version or service.instance.id.
void otelgpu_hook_resource(const char *key, const char *value);

// Reports whether the process is in light mode. If so, each launch from now on first calls scope_of_caller, on the
// launching thread, and is for the scope that it returns. Zero leaves the launch to its thread's scope. NULL ends that.
int otelgpu_hook_light(uint64_t (*scope_of_caller)(void));

// Opens a scope for the goroutine with a lane, under the scope parent or under none. The span's text has the operation
// that the program chose. Members and their sets are as for otelgpu_hook_batch. It returns zero, and leaves opened
// alone, if too many scopes are open.
int otelgpu_hook_open(struct otelgpu_hook_opened *opened, const struct otelgpu_hook_span *span, uint64_t parent,
                      uint32_t lane, const struct otelgpu_hook_member *members, size_t count, const char *sets,
                      size_t sets_size);

// Ends a scope of otelgpu_hook_open, and its runs. Call it once, on any thread.
void otelgpu_hook_close(void *handle);

// Switches capture off and hands over all work, and undoes that. The Go SDK suspends at its shutdown, because a Go
// program's exit skips the atexit handlers.
void otelgpu_hook_suspend(void);
void otelgpu_hook_resume(void);

// Reports whether capture goes on beside another profiler. Lending then only says that one has come, and needs no
// pause and no reclaiming.
int otelgpu_hook_runs_beside_profilers(void);

// Lends CUPTI to another profiler, and takes it back. Lending twice is lending once.
// Both are unsafe for threads that are inside CUDA, so hold the GIL to keep them out. Lending
// waits up to a second for them to leave. for_kernels says that the other profiler will trace kernels.
void otelgpu_hook_lend(int for_kernels);
void otelgpu_hook_reclaim(void);

// Call it, with the GIL held, before the other profiler stops. It waits for as long as a CUDA call may take.
void otelgpu_hook_pause(void);

// Flushes for good, before an exit that skips the atexit handlers. It may take long.
void otelgpu_hook_exit(void);

// Hands over all records of finished work, before a call that may end the process. Capture goes on.
void otelgpu_hook_flush(void);

// Call it after SIGTERM has been given its default action, so that the library still flushes before that.
void otelgpu_hook_watch_termination(void);

// Where one version of CPython keeps what a stack needs, as offsets in bytes. An offset of -1 stands for a field that
// the version lacks. python/otelgpu/_layouts.py explains the fields.
struct otelgpu_hook_layout {
	int32_t version;
	int32_t thread_frame;
	int32_t c_frame_frame;
	int32_t frame_previous;
	int32_t frame_code;
	int32_t frame_instruction;
	int32_t frame_owner;
	int32_t frame_locals;
	int32_t code_name;
	int32_t code_file;
	int32_t code_first_line;
	int32_t code_line_table;
	int32_t code_instructions;
	int32_t ascii_data;
	int32_t text_data;
};

// What a layout finds in a frame: two addresses, and the offset of the instruction.
struct otelgpu_hook_frame {
	uint64_t code;
	uint64_t first_local;
	uint64_t offset;
};

// Reads up to count of the calling thread's frames, innermost first, and returns how many it could. A wrong layout
// does no harm.
size_t otelgpu_hook_try_layout(const struct otelgpu_hook_layout *, struct otelgpu_hook_frame *frames, size_t count);

// Gives launches their stacks by a layout that has been tried, and reports whether it can. The caller holds the GIL.
int otelgpu_hook_start_stacks(const struct otelgpu_hook_layout *);

// Ends that for good. Call it before the interpreter frees the frames of other threads.
void otelgpu_hook_stop_stacks(void);

// Sets the folders that the program's files are named from, as paths that each end in NUL.
void otelgpu_hook_set_folders(const char *folders, size_t size);

// Gives stacks their layers, and reports whether it can. The arguments are Python objects. module_call is the code
// whose first argument is a module that is being called, and builtin is a built-in function that each such call
// reaches. There namer gets the modules of each new layer, outermost first, and returns the layer's name as bytes.
int otelgpu_hook_watch_modules(void *module_call, void *builtin, void *namer);

// Says that a module is being freed. This fits the callback of a weak reference.
void otelgpu_hook_forget_module(const void *module, void *reference);

// Functions of PyTorch's C++ library.
struct otelgpu_hook_autograd {
	uint64_t (*thread_number)(void); // at::RecordFunction::currentThreadId
	uint64_t (*next_sequence)(void); // at::sequence_number::peek
	void *running_node;              // torch::autograd::get_current_node
};

// Keeps the stacks of forward passes for their backward passes.
void otelgpu_hook_start_autograd(const struct otelgpu_hook_autograd *);

// Reports whether the nodes of a backward pass can be read, which they are from then on. Call it inside a node that
// the calling thread has made, with the node's sequence number.
int otelgpu_hook_check_autograd(uint64_t sequence);

// Writes a line to the library's log.
void otelgpu_hook_warn(const char *text);

#pragma GCC visibility pop

#endif
