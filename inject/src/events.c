#define _GNU_SOURCE
#include "events.h"

#include <stdio.h>
#include <string.h>

#include "attributes.h"
#include "base.h"
#include "ring.h"
#include "rings.h"
#include "system.h"

enum event_type {
	EVENT_BEGIN = 1,
	EVENT_END,
	EVENT_MEMBERS,
	EVENT_LOG,
	EVENT_THREAD,
	EVENT_ASSUME,
	EVENT_SWITCH,
	EVENT_RESOURCE,
	EVENT_SETS,
	EVENT_EXIT,
	EVENT_RUN,
	EVENT_SYMBOL,
	EVENT_DEVICE,
	EVENT_LAUNCH,
	EVENT_LEVEL,
	EVENT_STEP,
	EVENT_CALL,
	EVENT_FAILURE,
	EVENT_FOLDERS,
	EVENT_CODE,
	EVENT_FRAMES,
	EVENT_LAYER,
	EVENT_PLACE,
	EVENT_CLONE,
	EVENT_COLLECTIVE,
	EVENT_PROGRESS,
	EVENT_BACKLOG,
};

enum {
	// Begins, logs and thread names leave this many bytes of the ring free. Events that end something can then
	// still be written, so that what the reader has seen begin does not stay open.
	RESERVE = 256 << 10,
	MEMBERS_PER_EVENT = 256,       // a larger batch takes several events
	SET_BYTES_PER_EVENT = 8 << 10, // and so do larger attribute sets
	MAX_TEXT = 1024,               // bytes of a log; a longer one is cut
	MAX_RESOURCE_KEY = 32,         // bytes of a key with its equals sign and the final NUL
	MAX_CODE_TEXT = 2048,          // bytes of a function's name or of its file's; a longer one loses its start
	MAX_LINE_TABLE = 12000,        // bytes; the lines beyond are unknown
	FLAG_NAMED_BY_SPAN = 4,        // among a scope's flags, after those of hook.h
};

// Every event starts with this.
struct header {
	uint32_t type;
	uint32_t tid;
	uint64_t id; // of a scope, in most events
	int64_t time;
};

struct begin_event {
	struct header header;
	uint64_t parent;
	uint8_t trace[16];
	uint8_t span[8];
	uint8_t flags;
	uint8_t kind;
	uint16_t member_count;
	char text[MAX_NAME + 1 + MAX_TRACE_STATE + 1]; // the name, a NUL, and the tracestate
};

static const char *const resource_keys[] = {
	"service.name",
	"service.namespace",
	"service.version",
	"service.instance.id",
};

// For each of those keys, the text key=value, or an empty text.
static char resource[COUNT(resource_keys)][MAX_RESOURCE_KEY + MAX_NAME];

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static bool fits_beside_reserve(size_t size) {
	struct otelgpu_ring *ring = otelgpu_events_ring();
	return ring && otelgpu_ring_room(ring) >= size + RESERVE;
}

static bool put(const void *event, size_t size) {
	struct otelgpu_ring *ring = otelgpu_events_ring();
	return ring && otelgpu_ring_write(ring, OTELGPU_ENTRY_RECORD, 0, 0, event, size);
}

// Writes an event that is only a header.
static bool put_header(enum event_type type, uint32_t tid, uint64_t id, int64_t time) {
	struct header event = {type, tid, id, time};
	return put(&event, sizeof event);
}

// Writes an event that is a header and a text without its NUL.
static bool put_text(enum event_type type, uint32_t tid, uint64_t id, const char *text) {
	struct {
		struct header header;
		char text[MAX_TEXT];
	} event;
	size_t length = strnlen(text, sizeof event.text);
	event.header = (struct header){type, tid, id, otelgpu_now()};
	memcpy(event.text, text, length);
	return put(&event, sizeof event.header + length);
}

static void put_members(const struct scope *scope) {
	// This is static to spare the stack of the program's thread.
	static struct {
		struct header header;
		struct otelgpu_hook_member members[MEMBERS_PER_EVENT];
	} event;
	event.header = (struct header){EVENT_MEMBERS, scope->tid, scope->id, scope->start};
	for (size_t done = 0; done < scope->member_count; done += MEMBERS_PER_EVENT) {
		size_t size = smaller(scope->member_count - done, MEMBERS_PER_EVENT) * sizeof *scope->members;
		memcpy(event.members, scope->members + done, size);
		put(&event, sizeof event.header + size);
	}
}

// To the reader, a scope's own set and then its members' sets are one text. This writes a part of that text, in
// events that each say at which offset they belong.
static void put_sets(const struct scope *scope, size_t offset, const char *text, size_t size) {
	static struct {
		struct header header;
		uint64_t offset;
		char text[SET_BYTES_PER_EVENT];
	} event;
	event.header = (struct header){EVENT_SETS, scope->tid, scope->id, scope->start};
	for (size_t done = 0; done < size; done += SET_BYTES_PER_EVENT) {
		size_t length = smaller(size - done, SET_BYTES_PER_EVENT);
		event.offset = offset + done;
		memcpy(event.text, text + done, length);
		put(&event, sizeof event - sizeof event.text + length);
	}
}

bool otelgpu_event_begin(const struct scope *scope) {
	// An empty set of the scope's own is sent only if sets of members follow it.
	const char *own_set = scope->attributes ? scope->attributes : "";
	size_t own_size = scope->attributes || scope->member_sets_size ? otelgpu_set_size(own_set) : 0;
	size_t members_size = scope->member_count * sizeof *scope->members;
	struct begin_event event;
	if (!fits_beside_reserve(sizeof event + members_size + own_size + scope->member_sets_size)) return false;

	// Members and sets go first, so that the reader has them all when the scope begins.
	put_members(scope);
	put_sets(scope, 0, own_set, own_size);
	put_sets(scope, own_size, scope->member_sets, scope->member_sets_size);

	event.header = (struct header){EVENT_BEGIN, scope->tid, scope->id, scope->start};
	event.parent = scope->parent;
	memcpy(event.trace, scope->context.trace, sizeof event.trace);
	memcpy(event.span, scope->context.span, sizeof event.span);
	event.flags = scope->context.flags;
	if (scope->named_by_span) event.flags |= FLAG_NAMED_BY_SPAN;
	event.kind = (uint8_t)scope->kind;
	event.member_count = (uint16_t)scope->member_count;
	char *name_end = stpcpy(event.text, scope->name);
	char *end = stpcpy(name_end + 1, scope->trace_state);
	return put(&event, (size_t)(end - (char *)&event));
}

void otelgpu_event_end(const struct scope *scope) {
	put_header(EVENT_END, scope->tid, scope->id, scope->end ? scope->end : otelgpu_now());
}

bool otelgpu_event_training_step(uint64_t scope, const struct otelgpu_hook_training_step *step) {
	struct {
		struct header header;
		struct otelgpu_hook_training_step step;
	} event = {{EVENT_STEP, 0, scope, otelgpu_now()}, *step};
	return fits_beside_reserve(sizeof event) && put(&event, sizeof event);
}

bool otelgpu_event_log(uint32_t tid, uint64_t scope, const char *text) {
	return fits_beside_reserve(strnlen(text, MAX_TEXT)) && put_text(EVENT_LOG, tid, scope, text);
}

bool otelgpu_event_thread_name(uint32_t tid, const char *name) {
	return fits_beside_reserve(strnlen(name, MAX_TEXT)) && put_text(EVENT_THREAD, tid, 0, name);
}

bool otelgpu_event_assume(uint32_t tid, uint64_t scope, int64_t since) {
	return put_header(EVENT_ASSUME, tid, scope, since);
}

void otelgpu_event_switch(bool on, int64_t since) { put_header(EVENT_SWITCH, 0, on, since); }

void otelgpu_event_exit(void) { put_header(EVENT_EXIT, 0, 0, otelgpu_now()); }

void otelgpu_event_add(enum event_counter counter, uint64_t count) {
	struct otelgpu_ring *ring = otelgpu_events_ring();
	if (ring) otelgpu_ring_lose(ring, counter, count);
}

void otelgpu_event_count(enum event_counter counter) { otelgpu_event_add(counter, 1); }

// Writes an event about work, which leaves as much room again as the reserve to the beginnings of scopes.
static bool put_work(const void *event, size_t size) { return fits_beside_reserve(size + RESERVE) && put(event, size); }

bool otelgpu_event_run(const struct run_report *run, const struct tally *tallies, size_t count) {
	static struct {
		struct header header;
		int64_t start;
		int64_t end;
		uint64_t stream;
		uint32_t device;
		uint32_t untimed;
		struct tally tallies[MAX_TALLIES];
	} event;
	event.header = (struct header){EVENT_RUN, run->tid, run->scope, run->launched};
	event.start = run->start;
	event.end = run->end;
	event.stream = run->stream;
	event.device = run->device;
	event.untimed = run->untimed;
	memcpy(event.tallies, tallies, count * sizeof *tallies);
	return put_work(&event, sizeof event - sizeof event.tallies + count * sizeof *tallies);
}

// Writes two names of at most MAX_NAME bytes with a NUL between them, and returns their end. The second may be NULL.
static char *append_names(char *to, const char *first, const char *second) {
	char *end = mempcpy(to, first, strnlen(first, MAX_NAME));
	*end = '\0';
	end++;
	return second ? mempcpy(end, second, strnlen(second, MAX_NAME)) : end;
}

bool otelgpu_event_call(const struct host_call *call) {
	static struct {
		struct header header;
		int64_t end;
		uint64_t bytes;
		uint32_t kind;
		char text[MAX_NAME + 1 + MAX_NAME]; // the name, a NUL, and the error
	} event;
	event.header = (struct header){EVENT_CALL, call->tid, call->scope, call->start};
	event.end = call->end;
	event.bytes = call->bytes;
	event.kind = call->kind;
	char *end = append_names(event.text, call->name, call->error);
	return put_work(&event, (size_t)(end - (char *)&event));
}

// A failure is written even when the ring has no more room for work.
void otelgpu_event_failure(const struct failure *failure) {
	enum { FLAG_FINAL = 1, FLAG_HAS_DEVICE = 2 };
	static struct {
		struct header header;
		uint64_t bytes;
		uint64_t free;
		uint64_t total;
		uint32_t device;
		uint16_t kind;
		uint16_t flags;
		char text[MAX_NAME + 1 + MAX_NAME]; // the error, a NUL, and the call
	} event;
	event.header = (struct header){EVENT_FAILURE, failure->tid, failure->scope, failure->time};
	event.bytes = failure->bytes;
	event.free = failure->free;
	event.total = failure->total;
	event.device = failure->device;
	event.kind = (uint16_t)failure->kind;
	event.flags = (failure->is_final ? FLAG_FINAL : 0) | (failure->has_device ? FLAG_HAS_DEVICE : 0);
	char *end = append_names(event.text, failure->error, failure->call);
	size_t size = (size_t)(end - (char *)&event);
	if (fits_beside_reserve(size)) put(&event, size);
}

struct collective_event {
	struct header header;
	uint64_t communicator;
	uint64_t sequence;
	uint64_t bytes;
	uint32_t rank;
	uint32_t ranks;
	uint32_t operation;
	uint32_t flags; // of a progress
};

static struct collective_event event_of(enum event_type type, const struct collective *collective) {
	return (struct collective_event){
		.header = {type, collective->tid, collective->scope, collective->time},
		.communicator = collective->communicator,
		.sequence = collective->sequence,
		.bytes = collective->bytes,
		.rank = collective->rank,
		.ranks = collective->ranks,
		.operation = collective->operation,
	};
}

// If a collective finds no room, the reader knows its kernel only by name.
void otelgpu_event_collective(const struct collective *collective) {
	struct collective_event event = event_of(EVENT_COLLECTIVE, collective);
	put_work(&event, sizeof event);
}

bool otelgpu_event_progress(const struct progress *progress) {
	enum { FLAG_COUNTED = 1, FLAG_CLOSED = 2 };
	struct {
		struct collective_event latest;
		int64_t returned;
		uint64_t entered;
	} event = {event_of(EVENT_PROGRESS, &progress->latest), progress->returned, progress->entered};
	event.latest.flags = (progress->is_counted ? FLAG_COUNTED : 0) | (progress->is_closed ? FLAG_CLOSED : 0);
	return fits_beside_reserve(sizeof event) && put(&event, sizeof event);
}

bool otelgpu_event_backlog(const struct backlog *backlog) {
	static struct {
		struct header header;
		int64_t graph;
		struct period periods[MAX_PERIODS];
	} event;
	event.header = (struct header){.type = EVENT_BACKLOG, .time = backlog->now};
	event.graph = backlog->graph;
	size_t periods_size = backlog->count * sizeof *backlog->periods;
	memcpy(event.periods, backlog->periods, periods_size);
	size_t size = sizeof event.header + sizeof event.graph + periods_size;
	return fits_beside_reserve(size) && put(&event, size);
}

bool otelgpu_event_symbol(uint16_t number, const char *symbol) {
	static struct {
		struct header header;
		char text[MAX_SYMBOL];
	} event;
	size_t length = strnlen(symbol, sizeof event.text);
	event.header = (struct header){EVENT_SYMBOL, 0, number, otelgpu_now()};
	memcpy(event.text, symbol, length);
	return put_work(&event, sizeof event.header + length);
}

bool otelgpu_event_device(const struct device_description *device) {
	struct {
		struct header header;
		uint8_t uuid[sizeof device->uuid];
		uint8_t instance_uuid[sizeof device->instance_uuid];
		char model[sizeof device->model];
	} event;
	event.header = (struct header){EVENT_DEVICE, 0, device->ordinal, otelgpu_now()};
	memcpy(event.uuid, device->uuid, sizeof event.uuid);
	memcpy(event.instance_uuid, device->instance_uuid, sizeof event.instance_uuid);
	char *end = stpcpy(event.model, device->model);
	return put_work(&event, (size_t)(end - (char *)&event));
}

// A launch that finds no room is counted by the reader, when its work comes without it.
void otelgpu_event_launch(uint32_t tid, uint64_t scope, uint64_t correlation, bool many) {
	struct {
		struct header header;
		uint64_t correlation;
		uint32_t many;
		uint32_t padding;
	} event = {{EVENT_LAUNCH, tid, scope, otelgpu_now()}, correlation, many, 0};
	put_work(&event, sizeof event);
}

void otelgpu_event_level(enum level level, int64_t pause) {
	struct {
		struct header header;
		int64_t pause;
	} event = {{EVENT_LEVEL, 0, level, otelgpu_now()}, pause};
	put(&event, sizeof event);
}

bool otelgpu_events_have_room_for_work(void) { return fits_beside_reserve(2 * MAX_TEXT + RESERVE); }

bool otelgpu_event_folders(const char *folders, size_t size) {
	static struct {
		struct header header;
		char text[MAX_FOLDERS];
	} event = {.header.type = EVENT_FOLDERS};
	memcpy(event.text, folders, size);
	return put_work(&event, sizeof event.header + size);
}

// Copies the last MAX_CODE_TEXT bytes of a text at most, and returns how many those are.
static uint16_t copy_end(char *to, struct python_text text) {
	size_t size = smaller(text.size, MAX_CODE_TEXT);
	memcpy(to, text.data + text.size - size, size);
	return (uint16_t)size;
}

bool otelgpu_event_code(uint64_t key, const struct python_code *code) {
	static struct {
		struct header header;
		uint32_t first_line;
		uint16_t version;
		uint8_t function_width;
		uint8_t file_width;
		uint16_t function_size;
		uint16_t file_size;
		char data[2 * MAX_CODE_TEXT + MAX_LINE_TABLE]; // the function, the file, and the line table
	} event;
	event.header = (struct header){.type = EVENT_CODE, .id = key};
	event.first_line = code->first_line;
	event.version = (uint16_t)code->version;
	event.function_width = (uint8_t)code->function.width;
	event.file_width = (uint8_t)code->file.width;
	event.function_size = copy_end(event.data, code->function);
	event.file_size = copy_end(event.data + event.function_size, code->file);
	char *table = event.data + event.function_size + event.file_size;
	char *end = mempcpy(table, code->line_table.data, smaller(code->line_table.size, MAX_LINE_TABLE));
	return put_work(&event, (size_t)(end - (char *)&event));
}

bool otelgpu_event_frames(const struct python_stack *stack) {
	static struct {
		struct header header;
		struct __attribute__((packed)) {
			uint64_t code;
			uint32_t offset;
		} frames[MAX_FRAMES];
	} event;
	event.header = (struct header){.type = EVENT_FRAMES, .id = stack->key};
	for (size_t i = 0; i < stack->frame_count; i++) {
		event.frames[i].code = otelgpu_frames_code_key(&stack->frames[i]);
		event.frames[i].offset = stack->frames[i].offset;
	}
	return put_work(&event, sizeof event.header + stack->frame_count * sizeof *event.frames);
}

bool otelgpu_event_layer(uint64_t key, const char *name) {
	return otelgpu_events_have_room_for_work() && put_text(EVENT_LAYER, 0, key, name);
}

// This runs for each launch, so it does not read the clock.
void otelgpu_event_place(enum stack_target target, uint64_t id, const struct place *place) {
	struct {
		struct header header;
		uint64_t frames;
		uint64_t earlier_frames;
		uint64_t layer;
		uint32_t flags;
		uint32_t target;
	} event = {{.type = EVENT_PLACE, .id = id}, place->frames, place->earlier_frames, place->layer, place->flags, target};
	put_work(&event, sizeof event);
}

void otelgpu_event_clone(uint64_t node, uint64_t original) {
	struct {
		struct header header;
		uint64_t original;
	} event = {{.type = EVENT_CLONE, .id = node}, original};
	put_work(&event, sizeof event);
}

void otelgpu_event_resource(const char *key, const char *value) {
	for (size_t i = 0; i < COUNT(resource_keys); i++) {
		if (strcmp(key, resource_keys[i]) != 0) continue;
		snprintf(resource[i], sizeof resource[i], "%s=%s", resource_keys[i], value);
		put_text(EVENT_RESOURCE, 0, 0, resource[i]);
	}
}

void otelgpu_events_restate_resource(void) {
	for (size_t i = 0; i < COUNT(resource); i++) {
		if (*resource[i]) put_text(EVENT_RESOURCE, 0, 0, resource[i]);
	}
}
