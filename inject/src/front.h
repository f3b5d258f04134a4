// What the front library offers to the injected library. inject/front/front_load.c introduces the front library.
//
// The two libraries come from the same build, so this may change in any release.
#ifndef OTELGPU_FRONT_H
#define OTELGPU_FRONT_H

#include <stdbool.h>
#include <stdint.h>

// The name under which the front library exports its struct front. Change the number with any change to this file.
#define FRONT_SYMBOL "otelgpu_front_3"

// What a call of the driver does, as far as light mode cares.
enum call_kind {
	// These four put work on a stream. Their values are those of activity.Kind.
	CALL_KERNEL = 1,
	CALL_COPY,
	CALL_SET,
	CALL_GRAPH,

	CALL_UNKNOWN_LAUNCH,  // by its name it puts work on a stream, but its arguments are not known
	CALL_HOLD_STREAM,     // makes a stream wait for something else, such as an event or a host function
	CALL_WAIT_STREAM,     // blocks until a stream is idle
	CALL_WAIT_CONTEXT,    // blocks until a context is idle
	CALL_WAIT,            // blocks until other work has ended
	CALL_BEGIN_CAPTURE,   // of a stream
	CALL_END_CAPTURE,     // of a stream
	CALL_DESTROY_STREAM,  // of a stream
	CALL_DESTROY_CONTEXT, // the object is a context
	CALL_DESTROY_GREEN,   // the object is a green context
	CALL_RESET_DEVICE,    // the object is a device's ordinal
	CALL_RELEASE_DEVICE,  // the same, but the device's primary context ends only with its last user
	CALL_UNLOAD_CODE,     // the handles of some kernels may be used again afterwards
	CALL_WAIT_AND_FREE,   // frees memory, and may block until other work has ended
	CALL_FREE,            // frees or unmaps memory
	CALL_ALLOCATE,        // allocates, maps or pins memory
	CALL_LOAD_CODE,       // loads or links a module, a library or a kernel
	CALL_BUILD_GRAPH,     // makes a graph ready to be launched
};

// The values are those of activity.Direction.
enum direction { UNKNOWN_DIRECTION, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, HOST_TO_HOST, PEER, DIRECTIONS };

// The values are those of activity.HostMemory.
enum host_memory { UNKNOWN_MEMORY, PINNED, PAGEABLE, HOST_MEMORIES };

// One call of the driver. Each launch of a kernel clears one of these, so it must stay small.
struct driver_call {
	enum call_kind kind;
	uint32_t count; // of launches, which is one except for a batch of copies

	void *stream; // never NULL: the default stream is CUDA_STREAM_LEGACY or CUDA_STREAM_PER_THREAD
	void *object; // a kernel, the source of a copy if that may be host memory, or what the kind says
	void *note;   // is NULL at first, and carries whatever the observer likes from before the call to after it

	const char *name; // of the function, without a suffix; NULL for some that are neither waits nor copies
	uint64_t bytes;   // of a copy, a set or an allocation

	// These are for copies.
	void *destination; // if that may be host memory
	enum direction direction;
	uint8_t host_memory; // an enum host_memory, which the observer finds out
	bool blocks;         // the call may return only when its work has ended
};

// An observer sees the program's calls, inside the gate. It does not see a call that is made within another.
// Each thread has one pointer of data for the observer, which is NULL at first. A forked child passes it to free.
struct observer {
	void (*before)(void **thread_data, struct driver_call *);
	void (*after)(void *thread_data, struct driver_call *, int result);

	// Is called after a call that before and after do not see, if that has failed.
	void (*failed)(void **thread_data, int result);

	// Is called, outside the gate, when a thread that has data ends.
	void (*thread_ended)(void *thread_data);
};

struct front {
	// Returns a function of the real driver, or NULL. Calls of it are not observed, and do not pass the gate.
	void *(*find)(const char *name);

	// Sets the observer, which must stay valid. A forked child has none.
	void (*observe)(const struct observer *);

	// Returns the observer's data for the calling thread.
	void *(*thread_data)(void);

	// Reports whether the calling thread is inside the gate.
	bool (*is_inside)(void);

	// Brackets calls of the real driver. Entering waits while the gate is closed. The calls nest.
	void (*enter)(void);
	void (*leave)(void);

	// Makes the gate ready to be closed, or returns false if the kernel does not allow that. Calls that come from
	// the library which contains the address exempt will pass a closed gate.
	bool (*prepare_gate)(const void *exempt);

	// Holds back other threads' new calls, and waits until none is inside. It returns false if some still are at
	// the deadline, in nanoseconds of CLOCK_MONOTONIC. Either way, the caller must open the gate again.
	bool (*close_gate)(int64_t deadline);
	void (*open_gate)(void);
};

#endif
