// The code that runs inside rocprofiler-sdk's callbacks. It needs only libc, and is compiled into both the Go SDK and
// the injected library. "The SDK" in these files is rocprofiler-sdk. Start reading at rocm_tool.c.
//
// A kernel's record takes this path: rocm_launches.c gives its launch a scope on the launching thread; the SDK hands
// a buffer of finished records to rocm_records.c; rocm_kernels.c adds the kernel's name; and rocm_records.c copies
// the record into the ring. Package internal/gpu/amd/rocprofiler decodes it.
#ifndef OTELGPU_ROCM_H
#define OTELGPU_ROCM_H

#include <signal.h>

#include "goroutines.h"
#include "rocm_abi.h"
#include "slots.h"

#pragma GCC visibility push(hidden)

// The outcome of a call. A status other than zero comes with the name of the call that gave it.
typedef struct {
	int status;
	const char *call;
} otelgpu_rocm_result;

#define ROCM_OK ((otelgpu_rocm_result){0, NULL})
#define ROCM_NO_MEMORY(call) ((otelgpu_rocm_result){ROCM_STATUS_ERROR_OUT_OF_RESOURCES, call})

// Calls rocprofiler_<function>, and gives an otelgpu_rocm_result.
#define ROCM_CALL(function, ...) ((otelgpu_rocm_result){otelgpu_rocm.function(__VA_ARGS__), "rocprofiler_" #function})

// Returns from the present function if an otelgpu_rocm_result is a failure.
#define ROCM_TRY(expression) \
	do { \
		otelgpu_rocm_result tried = expression; \
		if (tried.status) return tried; \
	} while (0)

// Marks a parameter that the SDK passes to a callback, and that the callback has no use for.
#define ROCM_UNUSED __attribute__((unused))

// ---- rocm_loader.c: the SDK's functions and its agents ----

#define ROCM_FIELD(name, ...) int (*name)(__VA_ARGS__);

extern struct otelgpu_rocm {
	void *handle;
	uint32_t version; // major * 10000 + minor * 100 + patch
	char path[4096];

	// These two give NULL for an unknown status.
	const char *(*status_name)(int status);
	const char *(*status_string)(int status);

	ROCM_FUNCTIONS(ROCM_FIELD)
} otelgpu_rocm;

// Fills otelgpu_rocm from the library that holds address. On failure it returns false with the cause in error.
// Call it from one thread at a time.
bool otelgpu_rocm_bind(const void *address, char *error, size_t size);

enum { OTELGPU_ROCM_MAX_AGENTS = 256 };

// A copy of the SDK's struct for a CPU or a GPU, with the texts that it points to.
struct otelgpu_rocm_agent {
	size_t size; // of data
	uint8_t data[512];
	char name[128];
	char product[128];
};

// Copies up to OTELGPU_ROCM_MAX_AGENTS agents.
otelgpu_rocm_result otelgpu_rocm_agents(struct otelgpu_rocm_agent *, size_t *count);

// If the lists of visible devices would end the process when HSA starts, this has the SDK read equivalent lists at
// once. The SDK does not read them again.
void otelgpu_rocm_read_visibility_early(void);

// ---- rocm_markers.c: ROCTx calls ----

// The kinds of ROCTx call. A marker's record in the ring has one as its detail.
enum otelgpu_marker {
	OTELGPU_MARK,
	OTELGPU_PUSH,
	OTELGPU_POP,
	OTELGPU_START,
	OTELGPU_STOP,
	OTELGPU_NAME,
	OTELGPU_PAUSE,
	OTELGPU_RESUME,
};

// Hears of a ROCTx call. Only a start and a stop have a range.
typedef void otelgpu_marker_fn(enum otelgpu_marker, const char *text, uint64_t range);

// Passes on every ROCTx call, for the rest of the process.
otelgpu_rocm_result otelgpu_rocm_watch_markers(otelgpu_marker_fn *);

// ---- rocm_tool.c: making and switching the services ----

// What the Go SDK and the injected library do differently. These are called on the program's threads.
struct otelgpu_rocm_hooks {
	void (*configured)(otelgpu_rocm_result); // called once the services are made, or have failed
	otelgpu_marker_fn *marker;

	// These may be NULL.
	void (*started)(void);                        // called inside the first hsa_init
	void (*event)(struct rocm_callback_record *); // called for the two contexts of events
};

// Returns what rocprofiler_configure must. The SDK then has the services made, which it allows once in a process.
// So they are all made, and last until the process ends.
struct rocm_configure_result *otelgpu_rocm_configure(const struct otelgpu_rocm_hooks *, struct rocm_client_id *);

// A context is a set of services that are switched together. The first is always on, and the rest begin off.
enum otelgpu_rocm_context {
	OTELGPU_ROCM_BASE,        // the names of kernels, and the start of the runtimes
	OTELGPU_ROCM_WORK,        // the records of kernels, copies and the calls that launch them
	OTELGPU_ROCM_MEMORY,      // the records of allocations
	OTELGPU_ROCM_EVENTS,      // a subscriber's callbacks for memory, code objects, queues and streams
	OTELGPU_ROCM_WORK_EVENTS, // a subscriber's callbacks for kernels and copies
	OTELGPU_ROCM_CONTEXTS,
};

otelgpu_rocm_result otelgpu_rocm_enable(enum otelgpu_rocm_context, bool on);

// Turns capture on or off.
otelgpu_rocm_result otelgpu_rocm_switch(bool on);

// Moves the records of finished work to the ring.
otelgpu_rocm_result otelgpu_rocm_flush(void);

// Turns capture off, waits a little for running work, and counts the rest as lost.
otelgpu_rocm_result otelgpu_rocm_stop(void);

// Resets the locks and the state of all these files in the child of a fork.
void otelgpu_rocm_forked(void);

// ---- rocm_records.c: writing to the ring ----

// The kinds of record in the ring. CUPTI has no kinds this high, so a reader that knows only CUPTI passes over them.
enum {
	OTELGPU_ROCM_AGENT = 96,
	OTELGPU_ROCM_DISPATCH,
	OTELGPU_ROCM_COPY,
	OTELGPU_ROCM_CALL,
	OTELGPU_ROCM_ALLOCATION,
	OTELGPU_ROCM_MARKER,
	OTELGPU_ROCM_UNFINISHED, // It is only counted as lost, and never written.
};

// A record in the ring is a frame and then the SDK's struct, or one of ours that also begins with its size.
struct otelgpu_rocm_frame {
	uint32_t kind;
	uint32_t detail; // by the kind: a kernel's registers, whether a call is for many records, or an operation
	int64_t offset;  // moves the SDK's times to the reader's timeline
};

// Starts copying records into ring, beginning with the agents. The reader's timeline is CLOCK_MONOTONIC plus
// clock_offset.
otelgpu_rocm_result otelgpu_rocm_open(struct otelgpu_ring *, int64_t clock_offset);

// Lets a new reader begin here, by writing again what it needs. Returns false if the ring had no room for that.
bool otelgpu_rocm_restate(void);

// Returns once nothing writes to the ring any more.
void otelgpu_rocm_close(void);

// Appends a record whose times are near time, on the SDK's clock, or counts it as lost. The texts may be NULL.
// Any thread may call it.
void otelgpu_rocm_write(uint32_t kind, uint32_t detail, uint64_t time, const void *record, const char *first,
                        const char *second);

// Receives the SDK's buffer of finished records.
rocm_buffer_fn otelgpu_rocm_on_buffer;

// Notes that work has been queued, and returns the external id that its record must have.
uint64_t otelgpu_rocm_expect(void);

// Returns whether any queued work has no record yet.
bool otelgpu_rocm_expects(void);

// Counts that work as lost. Its records are passed over if they still come.
void otelgpu_rocm_give_up(void);

void otelgpu_rocm_records_forked(void);

// ---- rocm_kernels.c: the names of kernels ----

void otelgpu_rocm_note_kernel(const struct rocm_symbol *, bool loaded);

// Returns a copy of a kernel's name for the caller to free, or NULL if the kernel is unknown.
char *otelgpu_rocm_kernel_name(uint64_t kernel);

// Does as otelgpu_rocm_write, with a kernel's name as the first text and its registers as the detail.
void otelgpu_rocm_write_kernel(uint32_t kind, uint64_t kernel, uint64_t time, const void *record, const char *second);

void otelgpu_rocm_kernels_forked(void);

// ---- rocm_clock.c: the SDK's clock ----

uint64_t otelgpu_rocm_now(void);

// Returns what moves a time of the SDK to CLOCK_MONOTONIC. Call it often, with the present time if there is nothing
// to convert, so that it can tell when a suspend began.
int64_t otelgpu_rocm_clock_offset(uint64_t time);

void otelgpu_rocm_clock_forked(void);

// ---- rocm_launches.c: a launch record for all work ----

// Every operation of a kind of tracing has a number below this.
enum { OTELGPU_ROCM_MAX_OPERATIONS = 2048 };

typedef bool otelgpu_rocm_filter_fn(int32_t operation, const char *name);

// Lists the operations of a kind that the filter wants, and returns how many.
size_t otelgpu_rocm_select(rocm_operation_name_fn *, int kind, otelgpu_rocm_filter_fn *, int32_t *into);

// Has the calls that put work on a device recorded, and all work tied to its thread's scope.
otelgpu_rocm_result otelgpu_rocm_trace_launches(uint64_t context, uint64_t buffer);

// How many records of work may follow a HIP call. A call's frame has this as its detail.
enum otelgpu_rocm_work { OTELGPU_ROCM_FOR_ONE, OTELGPU_ROCM_FOR_MANY, OTELGPU_ROCM_FOR_NONE };

struct otelgpu_rocm_function {
	const char *name; // The library keeps it in constant memory.
	enum otelgpu_rocm_work work;
};

// Describes the HIP function of an operation. That of an unknown operation has no name.
struct otelgpu_rocm_function otelgpu_rocm_function_of(int32_t operation);

// ---- rocm_threads.c: the scope of each thread ----

enum {
	OTELGPU_ROCM_MAX_DEPTH = 256, // of a thread's stack of scopes and ranges
	OTELGPU_ROCM_ANY_WORK = -1,   // the work_left of a launch that is for many records
};

struct otelgpu_rocm_thread {
	uint64_t scope; // that of the thread's launches, or zero

	// These describe the thread's last call that has a launch record.
	uint64_t call; // its correlation id
	uint64_t call_time;
	int work_left; // how many more records of work that launch record stands for, or OTELGPU_ROCM_ANY_WORK

	sigset_t signals; // the thread's own mask, while the SDK starts another thread from it

	int depth;          // of the stack
	int refused_scopes; // pushes above the stack that found no room
	int refused_ranges;
	struct otelgpu_rocm_pushed {
		uint64_t id;
		uint64_t goroutine_scope; // in which it was pushed
		bool is_range;
	} stack[OTELGPU_ROCM_MAX_DEPTH];
};

// Returns the state of the calling thread, or NULL without memory.
struct otelgpu_rocm_thread *otelgpu_rocm_thread(void);

// Returns the scope that a launch is for: that of the calling thread, which may be NULL, or else of its goroutine.
uint64_t otelgpu_rocm_scope(const struct otelgpu_rocm_thread *);

// These keep a stack of scopes for the Go SDK; the injected library has its own. After a push that returns false,
// launches have no scope until its pop.
bool otelgpu_rocm_push(uint64_t scope);
bool otelgpu_rocm_pop(void);

// This is the Go SDK's hook for markers. While ranges are wanted, it makes them records, and scopes on that stack.
otelgpu_marker_fn otelgpu_rocm_record_marker;
void otelgpu_rocm_want_ranges(bool);

// ---- rocm_callbacks.c: the services that call back on the program's threads ----

otelgpu_rocm_result otelgpu_rocm_trace_callbacks(const struct otelgpu_rocm_hooks *,
                                                 const uint64_t contexts[OTELGPU_ROCM_CONTEXTS]);

#pragma GCC visibility pop

#endif
