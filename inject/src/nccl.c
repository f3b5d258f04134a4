#include "nccl.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base.h"
#include "communicators.h"
#include "events.h"
#include "lock.h"
#include "nccl_payloads.h"
#include "system.h"
#include "thread_scopes.h"

enum {
	MAX_GROUP = 32,      // communicators in one group; the calls on any further one are only counted
	MAX_NESTING = 4,     // NCCL's ranges inside each other; deeper ones are passed over
	MAX_RANKS = 1 << 20, // more than any real communicator has
};

// What a function of NCCL does.
enum role {
	ROLE_NONE,
	ROLE_COLLECTIVE,
	ROLE_GROUP_START,
	ROLE_GROUP_END,
	ROLE_GROUP_DISCARD, // It ends a group and launches nothing.
	ROLE_CREATE,        // This role and the later ones change communicators.
	ROLE_CREATE_ALL,    // It makes a rank for each of some devices.
	ROLE_SPLIT,         // It makes a communicator from another. Its payload has at most the new one's id.
	ROLE_DERIVE,        // It does the same, and its payload may have the other one's id.
	ROLE_CLOSE,
};

static const char prefix[] = "nccl";

// The names are without the prefix. The most frequent ones come first.
static const struct function {
	const char *name;
	enum role role;
	enum operation operation;
} functions[] = {
	{"GroupStart", ROLE_GROUP_START, 0},
	{"GroupEnd", ROLE_GROUP_END, 0},
	{"CommGetAsyncError", ROLE_NONE, 0},
	{"AllReduce", ROLE_COLLECTIVE, OPERATION_ALL_REDUCE},
	{"Send", ROLE_COLLECTIVE, OPERATION_SEND},
	{"Recv", ROLE_COLLECTIVE, OPERATION_RECEIVE},
	{"AllGather", ROLE_COLLECTIVE, OPERATION_ALL_GATHER},
	{"ReduceScatter", ROLE_COLLECTIVE, OPERATION_REDUCE_SCATTER},
	{"AlltoAll", ROLE_COLLECTIVE, OPERATION_ALL_TO_ALL},
	{"Broadcast", ROLE_COLLECTIVE, OPERATION_BROADCAST},
	{"Reduce", ROLE_COLLECTIVE, OPERATION_REDUCE},
	{"Gather", ROLE_COLLECTIVE, OPERATION_GATHER},
	{"Scatter", ROLE_COLLECTIVE, OPERATION_SCATTER},
	{"GroupSimulateEnd", ROLE_GROUP_DISCARD, 0},
	{"CommInitRank", ROLE_CREATE, 0},
	{"CommInitRankConfig", ROLE_CREATE, 0},
	{"CommInitRankScalable", ROLE_CREATE, 0},
	{"CommInitAll", ROLE_CREATE_ALL, 0},
	{"CommSplit", ROLE_SPLIT, 0},
	{"CommShrink", ROLE_DERIVE, 0},
	{"CommGrow", ROLE_DERIVE, 0},
	{"CommDestroy", ROLE_CLOSE, 0},
	{"CommAbort", ROLE_CLOSE, 0},
	{"CommRevoke", ROLE_CLOSE, 0},
};

// A range that has begun and not ended.
struct range {
	enum role role;
	bool launches;
	struct nccl_payload payload;
};

// What a group holds for one communicator.
struct member {
	struct collective collective;
	uint64_t calls; // in which all ranks take part
};

// Only its own thread uses this.
struct caller {
	uint32_t tid;
	size_t nesting;
	struct range ranges[MAX_NESTING];
	size_t group_depth;
	size_t member_count;
	struct member members[MAX_GROUP];
};

static pthread_key_t caller_key;
static bool has_caller_key;

void otelgpu_nccl_init(void) { has_caller_key = pthread_key_create(&caller_key, free) == 0; }

// Returns the calling thread's data, which it makes at the first call, or NULL.
static struct caller *calling_thread(void) {
	if (!has_caller_key) return NULL;
	struct caller *caller = pthread_getspecific(caller_key);
	if (caller) return caller;
	caller = calloc(1, sizeof *caller);
	if (!caller) return NULL;
	caller->tid = otelgpu_thread_id();
	if (pthread_setspecific(caller_key, caller) == 0) return caller;
	free(caller);
	return NULL;
}

static const struct function *find_function(const char *name) {
	static const struct function other = {"", ROLE_NONE, 0};
	if (!name || strncmp(name, prefix, strlen(prefix)) != 0) return &other;
	for (size_t i = 0; i < COUNT(functions); i++) {
		if (strcmp(name + strlen(prefix), functions[i].name) == 0) return &functions[i];
	}
	return &other;
}

static bool is_between_two(enum operation operation) {
	return operation == OPERATION_SEND || operation == OPERATION_RECEIVE || operation == OPERATION_SEND_RECEIVE;
}

// Returns the operation of a group that holds two others.
static enum operation combine(enum operation a, enum operation b) {
	if (a == b) return a;
	return is_between_two(a) && is_between_two(b) ? OPERATION_SEND_RECEIVE : OPERATION_MIXED_GROUP;
}

// Adds a call to those that the thread will launch together.
static void add_to_group(struct caller *caller, enum operation operation, const struct nccl_payload *payload) {
	struct member call = {
		.collective = {
			.communicator = payload->value[NCCL_COMMUNICATOR],
			.bytes = payload->value[NCCL_BYTES],
			.operation = operation,
			.tid = caller->tid,
		},
		.calls = is_between_two(operation) ? 0 : 1,
	};
	for (size_t i = 0; i < caller->member_count; i++) {
		struct member *member = &caller->members[i];
		if (member->collective.communicator != call.collective.communicator) continue;
		member->collective.operation = combine(member->collective.operation, operation);
		member->collective.bytes += call.collective.bytes;
		member->calls += call.calls;
		return;
	}
	if (caller->member_count < MAX_GROUP) {
		caller->members[caller->member_count] = call;
		caller->member_count++;
		return;
	}
	otelgpu_lock();
	otelgpu_communicator_enter(&call.collective, call.calls);
	otelgpu_unlock();
}

static void begin_launch(struct caller *caller, bool has_scope) {
	uint64_t scope = has_scope ? otelgpu_thread_sync() : 0;
	int64_t now = otelgpu_now();
	otelgpu_lock();
	for (size_t i = 0; i < caller->member_count; i++) {
		struct member *member = &caller->members[i];
		member->collective.scope = scope;
		member->collective.time = now;
		otelgpu_communicator_enter(&member->collective, member->calls);
	}
	otelgpu_unlock();
}

static void end_launch(struct caller *caller) {
	int64_t now = otelgpu_now();
	otelgpu_lock();
	for (size_t i = 0; i < caller->member_count; i++) otelgpu_communicator_return(&caller->members[i].collective, now);
	otelgpu_unlock();
	caller->member_count = 0;
}

void otelgpu_nccl_begin(const char *name, const struct abi_nvtx_payload *payloads, size_t count, bool has_scope) {
	struct caller *caller = calling_thread();
	if (!caller) return;
	caller->nesting++;
	if (caller->nesting > MAX_NESTING) return;
	const struct function *function = find_function(name);
	struct range *range = &caller->ranges[caller->nesting - 1];
	*range = (struct range){.role = function->role, .payload = otelgpu_nccl_read_payload(payloads, count)};

	switch (function->role) {
	case ROLE_GROUP_START:
		caller->group_depth++;
		return;
	case ROLE_COLLECTIVE:
		add_to_group(caller, function->operation, &range->payload);
		break;
	case ROLE_GROUP_END:
	case ROLE_GROUP_DISCARD:
		if (caller->group_depth) caller->group_depth--;
		break;
	default:
		return;
	}
	if (caller->group_depth) return;
	if (function->role == ROLE_GROUP_DISCARD) caller->member_count = 0;
	range->launches = caller->member_count > 0;
	if (range->launches) begin_launch(caller, has_scope);
}

bool otelgpu_nccl_is_launching(void) {
	const struct caller *caller = has_caller_key ? pthread_getspecific(caller_key) : NULL;
	return caller && caller->member_count && !caller->group_depth;
}

// The caller holds the state lock.
static void create(const struct nccl_payload *payload) {
	static bool has_device;
	static uint64_t last_device;
	if (payload->has[NCCL_DEVICE]) {
		if (has_device && payload->value[NCCL_DEVICE] != last_device) otelgpu_communicators_share();
		has_device = true;
		last_device = payload->value[NCCL_DEVICE];
	}
	uint64_t rank = payload->value[NCCL_RANK];
	uint64_t ranks = payload->value[NCCL_RANKS];
	bool is_valid = payload->has[NCCL_RANK] && rank < ranks && ranks <= MAX_RANKS;
	uint64_t id = payload->value[NCCL_COMMUNICATOR];
	otelgpu_communicator_create(id, is_valid ? (uint32_t)rank : 0, is_valid ? (uint32_t)ranks : 0);
}

// Notes what a call has done to a communicator. Closing counts only now, since it waits for the collectives.
static void change_communicator(enum role role, const struct nccl_payload *payload) {
	otelgpu_lock();
	if (role == ROLE_CREATE) {
		create(payload);
	} else if (role == ROLE_CREATE_ALL && payload->value[NCCL_DEVICES] > 1) {
		uint32_t ranks = (uint32_t)payload->value[NCCL_DEVICES];
		otelgpu_communicators_share();
		otelgpu_communicator_create(payload->value[NCCL_COMMUNICATOR], ranks, ranks);
	} else if (role == ROLE_SPLIT) {
		otelgpu_communicator_create(payload->value[NCCL_COMMUNICATOR], 0, 0);
	} else if (role == ROLE_CLOSE) {
		otelgpu_communicator_close(payload->value[NCCL_COMMUNICATOR]);
	} else {
		otelgpu_communicator_create(0, 0, 0);
	}
	otelgpu_unlock();
}

void otelgpu_nccl_end(const struct abi_nvtx_payload *payloads, size_t count) {
	struct caller *caller = calling_thread();
	if (!caller || !caller->nesting) return;
	caller->nesting--;
	if (caller->nesting >= MAX_NESTING) return;
	struct range *range = &caller->ranges[caller->nesting];
	if (range->launches) end_launch(caller);
	if (range->role < ROLE_CREATE) return;
	if (count) range->payload = otelgpu_nccl_read_payload(payloads, count);
	change_communicator(range->role, &range->payload);
}
