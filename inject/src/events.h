// Writes the ring of events, which internal/agent/remote/events.go reads.
//
// The caller of each function holds the state lock. Those that return a bool return false if there is no ring, or no
// room in it.
#ifndef OTELGPU_EVENTS_H
#define OTELGPU_EVENTS_H

#include <stdbool.h>
#include <stdint.h>

#include "backend.h"
#include "policy.h"
#include "python_frames.h"
#include "scope.h"

#pragma GCC visibility push(hidden)

// These are only counted, in the ring's header. The values are part of the protocol.
enum event_counter {
	COUNT_UNANNOUNCED = 64, // a scope that mattered ended before there was room to announce it
	COUNT_REFUSED,          // sampled mode refused a scope
	COUNT_LENT,             // the vendor's library was given to another profiler
	COUNT_NO_ROOM,          // a scope was not opened, because too many are
	COUNT_LOST_RUNS,        // a launch was in a run that found the ring full
	COUNT_BYPASSED,         // light mode has missed some or all of the program's launches
	COUNT_NO_WINDOW,        // a profile window was refused or given up
};

enum {
	MAX_SYMBOL = 16000, // bytes of a kernel's symbol; a longer one is cut
	MAX_TALLIES = 256,  // in one run
};

// A run of light mode, without its tallies.
struct run_report {
	uint32_t tid;
	uint64_t scope;
	int64_t launched; // the time of its first launch
	int64_t start;
	int64_t end;
	uint64_t stream;
	uint32_t device;
	bool untimed; // its start and end are not known
	enum carrier carrier;
};

enum { TALLY_MEMORY_SHIFT = 4 };

// The launches of one sort in a run, laid out as the reader takes them.
struct tally {
	uint8_t kind;  // an enum call_kind
	uint8_t copy;  // an enum direction, and from TALLY_MEMORY_SHIFT up an enum host_memory
	uint16_t name; // the number of a kernel's symbol, or zero
	uint32_t count;
	uint64_t bytes;
};

// What a thread did in a host call. The values are those of activity.CallKind.
enum host_call_kind {
	HOST_CALL_WAIT = 1,
	HOST_CALL_COPY,
	HOST_CALL_ALLOCATE,
	HOST_CALL_FREE,
	HOST_CALL_LOAD,
	HOST_CALL_GRAPH_BUILD,
	HOST_CALL_COMPILE,
	HOST_CALL_COLLECT,
	HOST_CALL_LOAD_DATA,
	HOST_CALL_LAUNCH,
};

// Something that a thread did, which may explain a gap on a device. It becomes an activity.Call.
struct host_call {
	enum host_call_kind kind;
	uint32_t tid;
	uint64_t scope; // the thread's innermost one, or zero
	int64_t start;
	int64_t end;
	uint64_t bytes;    // of a copy or an allocation, or zero
	const char *name;  // cut at MAX_NAME bytes
	const char *error; // the vendor's name for a failure, cut likewise; NULL for success
};

// The values are those of activity.FailureKind.
enum failure_kind { FAILURE_OUT_OF_MEMORY = 1, FAILURE_DEVICE_FAULT };

// An error that may have failed a request. It becomes an activity.Failure, which explains the fields.
struct failure {
	enum failure_kind kind;
	uint32_t tid;
	uint64_t scope;
	int64_t time;
	uint32_t device;
	bool has_device;
	bool is_final;
	uint64_t bytes;
	uint64_t free;
	uint64_t total;
	const char *error; // cut at MAX_NAME bytes
	const char *call;  // cut likewise, or NULL
};

// The values are part of the protocol.
enum operation {
	OPERATION_ALL_REDUCE = 1,
	OPERATION_ALL_GATHER,
	OPERATION_REDUCE_SCATTER,
	OPERATION_ALL_TO_ALL,
	OPERATION_BROADCAST,
	OPERATION_REDUCE,
	OPERATION_GATHER,
	OPERATION_SCATTER,
	OPERATION_SEND,
	OPERATION_RECEIVE,
	OPERATION_SEND_RECEIVE,
	OPERATION_MIXED_GROUP,
};

// These two become an activity.Collective and an activity.Progress, which explain the fields.
struct collective {
	uint64_t communicator;
	uint64_t sequence;
	uint64_t bytes;
	uint32_t rank;
	uint32_t ranks;
	enum operation operation;
	uint32_t tid;
	uint64_t scope;
	int64_t time;
};

struct progress {
	struct collective latest;
	int64_t returned;
	uint64_t entered;
	bool is_counted;
	bool is_closed;
};

struct device_description {
	uint32_t ordinal;
	uint8_t uuid[16];
	uint8_t instance_uuid[16]; // of the MIG instance, or else the same
	char model[128];
};

enum { MAX_FOLDERS = 8 << 10 }; // bytes of the folders that files are named from

// The flags of a place.
enum {
	PLACE_BACKWARD = 1, // the thread runs a backward pass
	PLACE_BETWEEN = 2,  // it is only known to lie after earlier_frames and before frames
};

// Where in a Python program something happened, as keys of what other events describe. Zero stands for nothing.
struct place {
	uint64_t frames;
	uint64_t earlier_frames;
	uint64_t layer;
	uint32_t flags;
};

// What has a place. Each comment says by what id.
enum stack_target {
	TARGET_LAUNCH = 1, // its correlation id
	TARGET_WAIT,       // the correlation id of a call that can hold its thread
	TARGET_NODE,       // the id of a graph's node
	TARGET_HOST_CALL,  // the start of a call that the library reports, with its thread in the high bits
};

// Announces a scope, with its members and attributes. It writes all of that or nothing.
bool otelgpu_event_begin(const struct scope *);
void otelgpu_event_end(const struct scope *);

// Reports a training step, whose scope may be zero.
bool otelgpu_event_training_step(uint64_t scope, const struct otelgpu_hook_training_step *);

// Reports a host call that has ended.
bool otelgpu_event_call(const struct host_call *);

void otelgpu_event_failure(const struct failure *);

// These tell of collectives.
void otelgpu_event_collective(const struct collective *);
bool otelgpu_event_progress(const struct progress *);
bool otelgpu_event_backlog(const struct backlog *);

// Adds a log to a scope, or to none if scope is zero.
bool otelgpu_event_log(uint32_t tid, uint64_t scope, const char *text);
bool otelgpu_event_thread_name(uint32_t tid, const char *name);

// Says that a thread's launches that have no scope id belong to scope, from the time since. Zero ends that.
bool otelgpu_event_assume(uint32_t tid, uint64_t scope, int64_t since);

// Says that capture has been on or off since a time.
void otelgpu_event_switch(bool on, int64_t since);

// Says that the process has begun to exit, and that its launches are no longer recorded.
void otelgpu_event_exit(void);

void otelgpu_event_count(enum event_counter);
void otelgpu_event_add(enum event_counter, uint64_t count);

// These are light mode's. A symbol and a device go before the first run that refers to them.
bool otelgpu_event_run(const struct run_report *, const struct tally *, size_t count);
bool otelgpu_event_symbol(uint16_t number, const char *symbol);
bool otelgpu_event_device(const struct device_description *);

// Tells of a launch in a profile window. many says that any number of records may follow it.
void otelgpu_event_launch(uint32_t tid, uint64_t scope, uint64_t correlation, bool many);

// Says that light mode has reached a level, for which it held the program for some nanoseconds.
void otelgpu_event_level(enum level, int64_t pause);

// These are for stacks. Folders go before code, code before the frames that run it, and those before their places.
bool otelgpu_event_folders(const char *folders, size_t size);
bool otelgpu_event_code(uint64_t key, const struct python_code *);
bool otelgpu_event_frames(const struct python_stack *);
bool otelgpu_event_layer(uint64_t key, const char *name);
void otelgpu_event_place(enum stack_target, uint64_t id, const struct place *);

// Says that a graph's node is a copy of another.
void otelgpu_event_clone(uint64_t node, uint64_t original);

// Reports whether a small event about work would be written.
bool otelgpu_events_have_room_for_work(void);

// Sets one of the service.* attributes of the process's resource, and ignores any other key.
void otelgpu_event_resource(const char *key, const char *value);

// Writes those attributes again, for a new ring or a new reader.
void otelgpu_events_restate_resource(void);

#pragma GCC visibility pop

#endif
