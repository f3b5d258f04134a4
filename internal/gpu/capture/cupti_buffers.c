//go:build cgo && linux && (amd64 || arm64)

// Gives CUPTI its activity buffers and copies their records into the ring, as
// they are. Only what they point to is resolved here; the reader decodes them.

#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cupti_abi.h"
#include "cupti_abilities.h"
#include "cupti_backlog.h"
#include "cupti_buffers.h"
#include "cupti_leases.h"
#include "cupti_off_times.h"
#include "cupti_scope_notes.h"
#include "deadline.h"
#include "slots.h"

enum {
	DRAIN_LIMIT_MS = 200, // How long the last records are waited for.
	MAX_DEVICES = 256,    // The most descriptions of devices that are kept.
	LOST_IDS = 256,       // The size of the table of calls whose external id was lost.
	KIND_OTHER = 0,       // The kind under which the ring counts a buffer that could not be read.
};

// No record of CUPTI's has these kinds.
enum {
	KIND_WINDOW = 0x7fff0001, // It begins a profile window.
	KIND_FAULT = 0x7fff00f0,  // It tells of a dead context.
};

static _Atomic size_t buffer_size;
static _Atomic size_t held_limit;
static _Atomic int64_t clock_offset;
static otelgpu_clock_fn *_Atomic custom_clock;

// This lock guards all that follows. Buffer deliveries take it, and launching threads only if their kernel is measured.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct otelgpu_ring *ring;
static struct otelgpu_slots slots;

// The devices, the list of counters and the window's number are sent once, and are kept for a later reader.
static struct device {
	size_t size;
	uint8_t record[];
} *devices[MAX_DEVICES];
static int device_count;
static const char *counter_list;
static uint32_t window;

static const void *pointer_at(const uint8_t *record, size_t size, size_t offset) {
	const void *pointer = NULL;
	if (offset + sizeof pointer <= size) memcpy(&pointer, record + offset, sizeof pointer);
	return pointer;
}

static struct otelgpu_attachment text_at(const uint8_t *record, size_t size, size_t offset) {
	return otelgpu_text(pointer_at(record, size, offset));
}

static struct otelgpu_attachment api_name(const uint8_t *record, int domain) {
	uint32_t id;
	const char *name = NULL;
	memcpy(&id, record + ABI_OFFSET_API_ID, sizeof id);
	int failed = otelgpu_cupti.callback_name(domain, id, &name);
	return otelgpu_text(failed ? NULL : name);
}

// Writes a record to the ring with what it points to, or returns false if there is no room.
static bool forward(const uint8_t *record, size_t size) {
	uint32_t kind;
	memcpy(&kind, record, sizeof kind);
	struct otelgpu_attachment first = {0};
	struct otelgpu_attachment second = {0};
	switch (kind) {
	case ABI_ACTIVITY_KIND_KERNEL:
	case ABI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		first = text_at(record, size, ABI_OFFSET_KERNEL_NAME);
		second = (struct otelgpu_attachment){pointer_at(record, size, ABI_OFFSET_KERNEL_POLICY), ABI_SIZE_POLICY};
		break;
	case ABI_ACTIVITY_KIND_DRIVER: first = api_name(record, ABI_CB_DOMAIN_DRIVER_API); break;
	case ABI_ACTIVITY_KIND_RUNTIME: first = api_name(record, ABI_CB_DOMAIN_RUNTIME_API); break;
	case ABI_ACTIVITY_KIND_DEVICE: first = text_at(record, size, ABI_OFFSET_DEVICE_NAME); break;
	case ABI_ACTIVITY_KIND_NAME: first = text_at(record, size, ABI_OFFSET_NAME_NAME); break;
	case ABI_ACTIVITY_KIND_MARKER:
		first = text_at(record, size, ABI_OFFSET_MARKER_NAME);
		second = text_at(record, size, ABI_OFFSET_MARKER_DOMAIN);
		break;
	case ABI_ACTIVITY_KIND_MEMORY2:
		first = text_at(record, size, ABI_OFFSET_MEMORY_NAME);
		if (otelgpu_cupti_has_memory_source()) second = text_at(record, size, ABI_OFFSET_MEMORY_SOURCE);
		break;
	}
	return otelgpu_slots_write(&slots, ring, record, size, first, second);
}

static bool write_report(const struct otelgpu_report *report, size_t count, const char *name, const char *list) {
	size_t size = offsetof(struct otelgpu_report, values) + count * sizeof *report->values;
	return otelgpu_slots_write(&slots, ring, report, size, otelgpu_text(name), otelgpu_text(list));
}

void otelgpu_buffers_report(const struct otelgpu_report *report, size_t count, const char *name, const char *list) {
	pthread_mutex_lock(&lock);
	if (report->stage == OTELGPU_REPORT_LIST) counter_list = list;
	if (ring && !write_report(report, count, name, list)) otelgpu_ring_lose(ring, OTELGPU_KIND_REPORT, 1);
	pthread_mutex_unlock(&lock);
}

static void keep_device(const uint8_t *record, size_t size) {
	if (device_count == MAX_DEVICES) return;
	struct device *device = malloc(sizeof *device + size);
	if (!device) return;
	device->size = size;
	memcpy(device->record, record, size);
	devices[device_count++] = device;
}

static uint32_t number_at(const uint8_t *record, size_t size, size_t offset) {
	uint32_t number = 0;
	if (offset + sizeof number <= size) memcpy(&number, record + offset, sizeof number);
	return number;
}

static bool is_call(uint32_t kind) { return kind == ABI_ACTIVITY_KIND_DRIVER || kind == ABI_ACTIVITY_KIND_RUNTIME; }

// Forwards a record, or else counts it as lost. A call whose external id was lost is lost too, or it
// would pass for a call that had none.
static void forward_or_lose(const uint8_t *record, size_t size) {
	static uint32_t lost_ids[LOST_IDS]; // These are correlation ids, each at its remainder.
	uint32_t kind = number_at(record, size, 0);
	uint32_t id = number_at(record, size, is_call(kind) ? ABI_OFFSET_API_CORRELATION : ABI_OFFSET_EXTERNAL_CORRELATION);
	uint32_t *lost_id = &lost_ids[id % LOST_IDS];
	if (kind == ABI_ACTIVITY_KIND_DEVICE) keep_device(record, size);
	if (is_call(kind) && id && *lost_id == id) {
		*lost_id = 0;
	} else if (forward(record, size)) {
		return;
	}
	if (kind == ABI_ACTIVITY_KIND_EXTERNAL_CORRELATION) *lost_id = id;
	otelgpu_ring_lose(ring, kind, 1);
}

static bool is_work(uint32_t kind) {
	return kind == ABI_ACTIVITY_KIND_CONCURRENT_KERNEL || kind == ABI_ACTIVITY_KIND_MEMCPY ||
	       kind == ABI_ACTIVITY_KIND_MEMSET;
}

static bool is_call_outside_capture(const uint8_t *record, size_t size) {
	uint32_t kind = number_at(record, size, 0);
	int64_t start;
	if (!is_call(kind)) return false;
	memcpy(&start, record + ABI_OFFSET_API_START, sizeof start);
	return otelgpu_off_times_cover(start - clock_offset);
}

// A record's size is the distance to the next, whatever its version.
static void forward_all(uint8_t *buffer, size_t valid, bool with_work) {
	uint8_t *record = NULL;
	int result = otelgpu_cupti.next_record(buffer, valid, &record);
	while (!result) {
		uint8_t *next = record;
		result = otelgpu_cupti.next_record(buffer, valid, &next);
		size_t size = (size_t)((result ? buffer + valid : next) - record);
		if (size > OTELGPU_MAX_DATA) size = OTELGPU_MAX_DATA;
		bool unwanted_work = !with_work && is_work(number_at(record, size, 0));
		if (!unwanted_work && !is_call_outside_capture(record, size)) forward_or_lose(record, size);
		record = next;
	}
	// An incomplete record hides the rest of its buffer.
	if (result != ABI_ERROR_MAX_LIMIT_REACHED) otelgpu_ring_lose(ring, KIND_OTHER, 1);
}

static void count_forced_flush(void) {
	pthread_mutex_lock(&lock);
	if (ring) otelgpu_ring_lose(ring, OTELGPU_KIND_FORCED_FLUSH, 1);
	pthread_mutex_unlock(&lock);
}

// Gives CUPTI a buffer. Old versions crash if they are refused one, and later ones leak for each
// record that gets none. So a flush is forced before it comes to that.
static void on_request(uint8_t **buffer, size_t *size, size_t *max_records) {
	size_t want = buffer_size;
	bool takes_refusal = otelgpu_cupti_takes_refusal();
	*buffer = otelgpu_lease_begin(want, takes_refusal ? held_limit : SIZE_MAX);
	otelgpu_backlog_check(takes_refusal ? held_limit / 4 * 3 : held_limit, count_forced_flush);
	*size = *buffer ? want : 0;
	*max_records = 0;
}

// CUPTI gives work its place in a buffer at its launch, so that of a muted lease
// was all launched with capture off.
static void on_complete(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
	(void)context;
	(void)stream;
	(void)size;
	enum otelgpu_lease lease = otelgpu_lease_end(buffer);
	if (lease == OTELGPU_LEASE_FOREIGN) return;
	pthread_mutex_lock(&lock);
	if (ring && valid) forward_all(buffer, valid, lease == OTELGPU_LEASE_WANTED);
	pthread_mutex_unlock(&lock);
	otelgpu_lease_retire(buffer);
}

// CUPTI's own clock is the wall clock, whose steps would bend durations.
static uint64_t on_timestamp(void) {
	otelgpu_clock_fn *custom = custom_clock;
	if (custom) return custom();
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return otelgpu_scope_notes_mark((uint64_t)(now.tv_sec * 1000000000 + now.tv_nsec + clock_offset));
}

int otelgpu_buffers_open(struct otelgpu_ring *into, size_t size, size_t limit, otelgpu_clock_fn *clock,
                         int64_t offset) {
	// What CUPTI recorded with capture off is not for the new reader.
	if (otelgpu_leases_muted() && otelgpu_leases_any()) otelgpu_cupti.flush(0);
	otelgpu_leases_give_up();
	buffer_size = size;
	held_limit = limit;
	custom_clock = clock;
	clock_offset = offset;
	pthread_mutex_lock(&lock);
	ring = into;
	pthread_mutex_unlock(&lock);
	int result = otelgpu_cupti.register_clock(on_timestamp);
	if (!result) result = otelgpu_cupti.set_thread_id_type(ABI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
	if (!result) result = otelgpu_cupti.register_buffers(on_request, on_complete);
	if (result) otelgpu_buffers_close();
	return result;
}

// A forced flush loses the times of running work, and crashes a thread that is
// writing a record. So it is the last resort.
int otelgpu_buffers_drain(void) {
	int64_t deadline = otelgpu_deadline_in(DRAIN_LIMIT_MS);
	int result = otelgpu_cupti.flush(0);
	while (otelgpu_leases_wanted()) {
		if (result || otelgpu_deadline_in(0) > deadline) return otelgpu_cupti.flush(ABI_ACTIVITY_FLAG_FLUSH_FORCED);
		nanosleep(&(struct timespec){.tv_nsec = 1000 * 1000}, NULL);
		result = otelgpu_cupti.flush(0);
	}
	return result;
}

static bool write_window(void) {
	uint32_t record[] = {KIND_WINDOW, window};
	return otelgpu_ring_write(ring, OTELGPU_ENTRY_RECORD, 0, 0, record, sizeof record);
}

bool otelgpu_buffers_begin_window(uint32_t number) {
	pthread_mutex_lock(&lock);
	window = number;
	bool done = ring && write_window();
	pthread_mutex_unlock(&lock);
	return done;
}

void otelgpu_buffers_report_fault(uint32_t device, uint32_t error) {
	uint32_t record[] = {KIND_FAULT, device, error};
	pthread_mutex_lock(&lock);
	if (ring) otelgpu_ring_write(ring, OTELGPU_ENTRY_RECORD, 0, 0, record, sizeof record);
	pthread_mutex_unlock(&lock);
}

static bool restate(void) {
	if (!otelgpu_ring_write(ring, OTELGPU_ENTRY_FRESH, 0, 0, "", 0)) return false;
	otelgpu_slots_clear(&slots);
	if (window && !write_window()) return false;
	for (int i = 0; i < device_count; i++) {
		if (!forward(devices[i]->record, devices[i]->size)) return false;
	}
	if (!counter_list) return true;
	struct otelgpu_report report = {.kind = OTELGPU_KIND_REPORT, .stage = OTELGPU_REPORT_LIST};
	return write_report(&report, 0, NULL, counter_list);
}

bool otelgpu_buffers_restate(void) {
	pthread_mutex_lock(&lock);
	bool done = ring && restate();
	pthread_mutex_unlock(&lock);
	return done;
}

// CUPTI leaks a little for each record that gets no buffer, so the kinds that stay on get some.
void otelgpu_buffers_close(void) {
	if (!otelgpu_leases_muted()) held_limit = 0;
	custom_clock = NULL;
	pthread_mutex_lock(&lock);
	ring = NULL;
	counter_list = NULL;
	window = 0;
	otelgpu_slots_clear(&slots);
	while (device_count) free(devices[--device_count]);
	pthread_mutex_unlock(&lock);
	otelgpu_leases_free_retired();
}
