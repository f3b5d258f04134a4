//go:build cgo && linux && (amd64 || arm64)

// Copies rocprofiler-sdk's records into the ring, as they are. The reader decodes them.

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "rocm.h"
#include "rocm_leak.h"

// The ring counts under this kind the records that the SDK dropped, or that are of no known kind.
enum { VENDOR_LOSS = 0 };

// Nothing that can wait is done under this lock, since the program's threads take it.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct otelgpu_ring *ring; // NULL while nothing is to be written
static struct otelgpu_slots slots;
static int64_t timeline_offset;           // from CLOCK_MONOTONIC to the reader's timeline
static struct otelgpu_rocm_agent *agents; // They are kept because a later reader needs them too.
static size_t agent_count;

// Work that has been queued and has no record yet is counted in rounds. A round ends when its work is given up as
// lost, and each piece of work has its round as its external id. One word holds both, so that they change together:
// the count in the low COUNT_BITS, and the round above.
enum { COUNT_BITS = 40 };
static _Atomic uint64_t expected;

static uint64_t count_of(uint64_t word) { return word & (((uint64_t)1 << COUNT_BITS) - 1); }
static uint64_t round_of(uint64_t word) { return word >> COUNT_BITS; }

// Writes one entry, or returns false if the ring is full. The caller holds the lock.
static bool put(struct otelgpu_rocm_frame frame, const void *record, uint64_t size, const char *first,
                const char *second) {
	static struct {
		struct otelgpu_rocm_frame frame;
		uint8_t data[OTELGPU_MAX_DATA - sizeof(struct otelgpu_rocm_frame)];
	} entry;
	if (size > sizeof entry.data) size = sizeof entry.data;
	entry.frame = frame;
	memcpy(entry.data, record, size);
	return otelgpu_slots_write(&slots, ring, &entry, sizeof frame + size, otelgpu_text(first), otelgpu_text(second));
}

void otelgpu_rocm_write(uint32_t kind, uint32_t detail, uint64_t time, const void *record, const char *first,
                        const char *second) {
	int64_t to_monotonic = otelgpu_rocm_clock_offset(time);
	uint64_t size;
	memcpy(&size, record, sizeof size);
	pthread_mutex_lock(&lock);
	if (ring) {
		struct otelgpu_rocm_frame frame = {.kind = kind, .detail = detail, .offset = to_monotonic + timeline_offset};
		bool written = put(frame, record, size, first, second);
		if (!written) otelgpu_ring_lose(ring, kind, 1);
	}
	pthread_mutex_unlock(&lock);
}

static void count_lost(uint32_t kind, uint64_t count) {
	pthread_mutex_lock(&lock);
	if (ring) otelgpu_ring_lose(ring, kind, count);
	pthread_mutex_unlock(&lock);
}

uint64_t otelgpu_rocm_expect(void) { return round_of(atomic_fetch_add(&expected, 1)); }

bool otelgpu_rocm_expects(void) { return count_of(expected) > 0; }

// Begins a new round, and returns how much work the old one still expected.
static uint64_t end_round(void) {
	uint64_t word = expected;
	while (!atomic_compare_exchange_weak(&expected, &word, (round_of(word) + 1) << COUNT_BITS)) {}
	return count_of(word);
}

void otelgpu_rocm_give_up(void) { count_lost(OTELGPU_ROCM_UNFINISHED, end_round()); }

// Notes that a piece of work has its record. It returns false for work of an earlier round, which has been counted as
// lost already.
static bool note_arrival(const struct rocm_work_record *work) {
	uint64_t word = expected;
	while (round_of(word) == work->correlation_id.external) {
		if (count_of(word) == 0) return true;
		if (atomic_compare_exchange_weak(&expected, &word, word - 1)) return true;
	}
	return false;
}

static void copy_call(const struct rocm_call_record *call) {
	otelgpu_rocm_leak_note(call->correlation_id.internal);
	struct otelgpu_rocm_function function = otelgpu_rocm_function_of(call->operation);
	otelgpu_rocm_write(OTELGPU_ROCM_CALL, function.work, call->start_timestamp, call, function.name, NULL);
}

static void copy_dispatch(const struct rocm_dispatch_record *dispatch) {
	const struct rocm_work_record *work = &dispatch->work;
	otelgpu_rocm_leak_note(work->correlation_id.internal);
	bool is_wanted = note_arrival(work);
	if (!is_wanted) return;
	uint64_t kernel = dispatch->dispatch_info.kernel_id;
	otelgpu_rocm_write_kernel(OTELGPU_ROCM_DISPATCH, kernel, work->start_timestamp, dispatch, NULL);
}

static void copy_memory_copy(const struct rocm_work_record *work) {
	otelgpu_rocm_leak_note(work->correlation_id.internal);
	bool is_wanted = note_arrival(work);
	if (is_wanted) otelgpu_rocm_write(OTELGPU_ROCM_COPY, 0, work->start_timestamp, work, NULL, NULL);
}

// Returns the size with which each of the SDK's records begins.
static uint64_t size_of(const void *record) { return *(const uint64_t *)record; }

static void copy_record(uint32_t kind, const void *record) {
	if (kind == ROCM_BUFFER_TRACING_HIP_RUNTIME_API && size_of(record) >= sizeof(struct rocm_call_record)) {
		copy_call(record);
	} else if (kind == ROCM_BUFFER_TRACING_KERNEL_DISPATCH && size_of(record) >= sizeof(struct rocm_dispatch_record)) {
		copy_dispatch(record);
	} else if (kind == ROCM_BUFFER_TRACING_MEMORY_COPY && size_of(record) >= sizeof(struct rocm_work_record)) {
		copy_memory_copy(record);
	} else {
		count_lost(VENDOR_LOSS, 1);
	}
}

// The SDK calls this on one thread. Its count of dropped records covers the whole life of the buffer.
void otelgpu_rocm_on_buffer(ROCM_UNUSED uint64_t context, ROCM_UNUSED uint64_t buffer,
                            struct rocm_record_header **headers, size_t count, ROCM_UNUSED void *data,
                            uint64_t dropped) {
	static uint64_t dropped_before;
	for (size_t i = 0; i < count; i++) {
		if (headers[i]->category == ROCM_BUFFER_CATEGORY_TRACING) copy_record(headers[i]->kind, headers[i]->payload);
	}
	if (dropped > dropped_before) {
		count_lost(VENDOR_LOSS, dropped - dropped_before);
		dropped_before = dropped;
	}
}

// Returns false if the ring is full. The caller holds the lock.
static bool put_agents(void) {
	const struct otelgpu_rocm_frame frame = {.kind = OTELGPU_ROCM_AGENT};
	for (size_t i = 0; i < agent_count; i++) {
		bool written = put(frame, agents[i].data, agents[i].size, agents[i].name, agents[i].product);
		if (!written) return false;
	}
	return true;
}

otelgpu_rocm_result otelgpu_rocm_open(struct otelgpu_ring *into, int64_t clock_offset) {
	struct otelgpu_rocm_agent *found = calloc(OTELGPU_ROCM_MAX_AGENTS, sizeof *found);
	if (!found) return ROCM_NO_MEMORY("calloc");
	size_t count = 0;
	otelgpu_rocm_result result = otelgpu_rocm_agents(found, &count);
	if (result.status) {
		free(found);
		return result;
	}
	otelgpu_ring_set_version(into, OTELGPU_AMD, otelgpu_rocm.version);
	end_round();

	pthread_mutex_lock(&lock);
	ring = into;
	timeline_offset = clock_offset;
	agents = found;
	agent_count = count;
	bool written = put_agents();
	if (!written) otelgpu_ring_lose(ring, OTELGPU_ROCM_AGENT, 1);
	pthread_mutex_unlock(&lock);
	return ROCM_OK;
}

bool otelgpu_rocm_restate(void) {
	pthread_mutex_lock(&lock);
	bool written = ring && otelgpu_ring_write(ring, OTELGPU_ENTRY_FRESH, 0, 0, "", 0);
	if (written) {
		otelgpu_slots_clear(&slots);
		written = put_agents();
	}
	pthread_mutex_unlock(&lock);
	return written;
}

void otelgpu_rocm_close(void) {
	pthread_mutex_lock(&lock);
	ring = NULL;
	otelgpu_slots_clear(&slots);
	free(agents);
	agents = NULL;
	agent_count = 0;
	pthread_mutex_unlock(&lock);
}

void otelgpu_rocm_records_forked(void) {
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	ring = NULL;
	end_round();
}
