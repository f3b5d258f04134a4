#include "communicators.h"

#include <stdatomic.h>
#include <string.h>

#include "capture_state.h"

// Any further communicator counts as unknown.
enum { MAX_COMMUNICATORS = 256 };

struct communicator {
	struct progress progress;
	bool is_reported; // the reader has this progress
};

// The first stands for all that are unknown, and has the id zero. The others are in the order of their creation.
static struct communicator communicators[MAX_COMMUNICATORS];
static size_t count = 1;

static _Atomic bool has_had_any;
static bool is_shared;      // the process has ranks on several devices
static bool has_overflowed; // a communicator has found no room, so a new id may be of one that is not new
static bool had_backlog;    // the last backlog that was reported was not empty

// NCCL may not tell the id of a communicator that is split off, or that is made in a group or without blocking. Its
// first collective then has an id that is new. Its rank and size are known as far as all that wait for an id agree.
static struct {
	size_t count;
	uint32_t rank;
	uint32_t ranks;
} nameless;

static struct communicator *find(uint64_t id) {
	for (size_t i = 0; i < count; i++) {
		if (communicators[i].progress.latest.communicator == id) return &communicators[i];
	}
	return NULL;
}

static void forget_oldest_closed(void) {
	for (size_t i = 1; i < count; i++) {
		if (!communicators[i].progress.is_closed) continue;
		count--;
		memmove(&communicators[i], &communicators[i + 1], (count - i) * sizeof *communicators);
		return;
	}
}

static void stop_counting(struct communicator *communicator) {
	communicator->progress.is_counted = false;
	communicator->progress.latest.rank = communicator->progress.latest.ranks;
	communicator->is_reported = false;
}

// Returns a new communicator, or the unknown one if there is no room.
static struct communicator *add(uint64_t id, uint32_t rank, uint32_t ranks) {
	if (count == MAX_COMMUNICATORS) forget_oldest_closed();
	if (count == MAX_COMMUNICATORS) {
		has_overflowed = true;
		return &communicators[0];
	}
	struct communicator *communicator = &communicators[count];
	count++;
	*communicator = (struct communicator){
		.progress = {.latest = {.communicator = id, .rank = rank, .ranks = ranks}, .is_counted = true},
	};
	if (is_shared) stop_counting(communicator);
	return communicator;
}

static void add_nameless(uint32_t rank, uint32_t ranks) {
	bool sizes_agree = !nameless.count || nameless.ranks == ranks;
	bool ranks_agree = !nameless.count || (sizes_agree && nameless.rank == rank);
	nameless.ranks = sizes_agree ? ranks : 0;
	nameless.rank = ranks_agree ? rank : nameless.ranks;
	nameless.count++;
}

void otelgpu_communicator_create(uint64_t id, uint32_t rank, uint32_t ranks) {
	has_had_any = true;
	struct communicator *known = find(id);
	if (!id) {
		add_nameless(rank, ranks);
	} else if (known) {
		// The process has a second rank of it.
		stop_counting(known);
		known->progress.is_closed = false;
	} else {
		add(id, rank, ranks);
	}
}

static struct communicator *find_or_name(uint64_t id) {
	struct communicator *communicator = find(id);
	if (communicator) return communicator;
	if (nameless.count && !has_overflowed) {
		nameless.count--;
		communicator = add(id, nameless.rank, nameless.ranks);
	} else {
		communicator = add(id, 0, 0);
	}
	if (has_overflowed) stop_counting(communicator);
	return communicator;
}

void otelgpu_communicators_share(void) {
	is_shared = true;
	for (size_t i = 1; i < count; i++) stop_counting(&communicators[i]);
}

void otelgpu_communicator_close(uint64_t id) {
	// One that was never used may still be waiting for its id.
	struct communicator *communicator = find_or_name(id);
	if (communicator == &communicators[0]) return;
	communicator->progress.is_closed = true;
	communicator->is_reported = false;
}

void otelgpu_communicator_enter(struct collective *collective, uint64_t calls) {
	has_had_any = true;
	struct communicator *communicator = find_or_name(collective->communicator);
	struct progress *progress = &communicator->progress;
	collective->communicator = progress->latest.communicator;
	collective->rank = progress->latest.rank;
	collective->ranks = progress->latest.ranks;
	if (progress->is_counted && calls) {
		progress->entered += calls;
		collective->sequence = progress->entered;
	}
	if (!otelgpu_capture_may_record()) collective->scope = 0;
	if (collective->scope) otelgpu_event_collective(collective);
	progress->latest = *collective;
	progress->returned = 0;
	communicator->is_reported = false;
}

void otelgpu_communicator_return(const struct collective *collective, int64_t now) {
	struct communicator *communicator = find(collective->communicator);
	if (!communicator || communicator->progress.latest.tid != collective->tid) return;
	communicator->progress.returned = now;
	communicator->is_reported = false;
}

bool otelgpu_communicators_any(void) { return has_had_any; }

static void report_backlog(struct backlog *backlog) {
	// NCCL connects to the other ranks inside a communicator's first collective, and waits for them there.
	for (size_t i = 0; i < count; i++) {
		const struct progress *progress = &communicators[i].progress;
		bool is_in_call = progress->latest.scope && !progress->returned;
		if (is_in_call) backlog_add(backlog, progress->latest.time, progress->latest.time);
	}
	bool has_backlog = backlog->count || backlog->graph;
	if (!has_backlog && !had_backlog) return;
	bool written = otelgpu_event_backlog(backlog);
	if (written) had_backlog = has_backlog;
}

void otelgpu_communicators_report(struct backlog *backlog) {
	if (backlog) report_backlog(backlog);
	for (size_t i = 0; i < count; i++) {
		struct communicator *communicator = &communicators[i];
		bool is_unused = i == 0 && !communicator->progress.latest.operation;
		if (communicator->is_reported || is_unused) continue;
		communicator->is_reported = otelgpu_event_progress(&communicator->progress);
	}
}

void otelgpu_communicators_restate(void) {
	for (size_t i = 0; i < count; i++) communicators[i].is_reported = false;
}

void otelgpu_communicators_forked(void) {
	communicators[0] = (struct communicator){0};
	count = 1;
	has_had_any = false;
	is_shared = false;
	has_overflowed = false;
	had_backlog = false;
	nameless.count = 0;
}
