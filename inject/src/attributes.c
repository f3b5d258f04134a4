#define _GNU_SOURCE
#include "attributes.h"

#include <stdlib.h>
#include <string.h>

// Returns the text that follows one that ends in NUL.
static const char *after(const char *text) { return text + strlen(text) + 1; }

static bool is_empty(const char *set) { return !set || !*set; }

size_t otelgpu_set_size(const char *set) {
	const char *key = set;
	while (*key) key = after(after(key));
	return (size_t)(key - set) + 1;
}

char *otelgpu_set_copy(const char *set) {
	if (is_empty(set)) return NULL;
	size_t size = otelgpu_set_size(set);
	if (size > MAX_SET_SIZE) return NULL;
	char *copy = malloc(size);
	if (copy) memcpy(copy, set, size);
	return copy;
}

bool otelgpu_sets_equal(const char *a, const char *b) {
	if (!a || !b) return is_empty(a) && is_empty(b);
	size_t size = otelgpu_set_size(a);
	return size == otelgpu_set_size(b) && memcmp(a, b, size) == 0;
}

// A set while it is being put together.
struct list {
	otelgpu_attribute items[MAX_ATTRIBUTES];
	size_t count;
};

// Adds an attribute, or replaces the one with its key. Returns false if the list is full.
static bool put(struct list *list, otelgpu_attribute attribute) {
	size_t i = 0;
	while (i < list->count && strncmp(list->items[i].key, attribute.key, MAX_NAME) != 0) i++;
	if (i == MAX_ATTRIBUTES) return false;
	if (i == list->count) list->count++;
	list->items[i] = attribute;
	return true;
}

// Writes a key or a value with its NUL, and returns the place after it.
static char *write_text(char *at, const char *text) {
	size_t length = strnlen(text, MAX_NAME);
	memcpy(at, text, length);
	at[length] = 0;
	return at + length + 1;
}

otelgpu_status otelgpu_set_pack(char *into, const char *base, const otelgpu_attribute *attributes, size_t count) {
	struct list list = {.count = 0};
	for (const char *key = base; !is_empty(key); key = after(after(key))) {
		put(&list, (otelgpu_attribute){key, after(key)});
	}

	otelgpu_status status = OTELGPU_OK;
	for (size_t i = 0; i < count; i++) {
		if (!attributes[i].value) continue;
		if (!attributes[i].key || !*attributes[i].key) {
			status = OTELGPU_ERROR_ARGUMENT;
			continue;
		}
		bool added = put(&list, attributes[i]);
		if (!added && status == OTELGPU_OK) status = OTELGPU_ERROR_FULL;
	}

	for (size_t i = 0; i < list.count; i++) {
		into = write_text(into, list.items[i].key);
		into = write_text(into, list.items[i].value);
	}
	*into = 0;
	return status;
}

// A place in the hash table of the sets that a batch has so far.
struct slot {
	uint32_t number; // of the set, from one; zero in a free slot
	uint32_t offset; // of the set among the packed sets
	uint32_t size;
};

// The distinct sets of a batch, while they are collected.
struct distinct_sets {
	struct slot *slots; // never more than half are in use
	size_t slot_count;
	char *text;
	size_t size; // of the text
	uint32_t count;
};

// Makes room for the sets of some members, with capacity bytes of text. Returns false if there is no memory.
static bool distinct_sets_init(struct distinct_sets *sets, size_t member_count, size_t capacity) {
	*sets = (struct distinct_sets){.slot_count = 2 * member_count + 1};
	sets->slots = calloc(sets->slot_count, sizeof *sets->slots);
	sets->text = sets->slots ? malloc(capacity) : NULL;
	if (!sets->text) free(sets->slots);
	return sets->text != NULL;
}

// Returns the slot of a set, or the free slot where it belongs.
static struct slot *find_slot(const struct distinct_sets *sets, const char *set, size_t size, uint32_t hash) {
	size_t i = hash % (uint32_t)sets->slot_count;
	while (sets->slots[i].number) {
		if (sets->slots[i].size == size && memcmp(sets->text + sets->slots[i].offset, set, size) == 0) break;
		i = (i + 1) % sets->slot_count;
	}
	return &sets->slots[i];
}

// Returns the number of a set, which it adds if it is new. Returns zero if there is no room for it.
static uint32_t number_of(struct distinct_sets *sets, const char *set, size_t size, uint32_t hash) {
	struct slot *slot = find_slot(sets, set, size, hash);
	if (!slot->number && sets->size + size <= MAX_MEMBER_SETS_SIZE) {
		sets->count++;
		*slot = (struct slot){.number = sets->count, .offset = (uint32_t)sets->size, .size = (uint32_t)size};
		memmove(sets->text + sets->size, set, size);
		sets->size += size;
	}
	return slot->number;
}

// Frees the table, and hands the text to the caller.
static void distinct_sets_finish(struct distinct_sets *sets, char **text, size_t *size) {
	free(sets->slots);
	*text = sets->text;
	*size = sets->size;
}

otelgpu_status otelgpu_member_sets_pack(struct otelgpu_hook_member *members, size_t count,
                                        const otelgpu_attribute *attributes, size_t per_member, char **sets,
                                        size_t *size) {
	*sets = NULL;
	*size = 0;
	// Each set is packed at the end, in room for one more, and stays there only if it is new.
	struct distinct_sets distinct;
	if (!distinct_sets_init(&distinct, count, MAX_MEMBER_SETS_SIZE + MAX_SET_SIZE)) return OTELGPU_ERROR_FULL;

	otelgpu_status status = OTELGPU_OK;
	for (size_t i = 0; i < count; i++) {
		char *set = distinct.text + distinct.size;
		otelgpu_status packed = otelgpu_set_pack(set, NULL, attributes + i * per_member, per_member);
		if (status == OTELGPU_OK) status = packed;
		if (is_empty(set)) continue;

		size_t set_size = otelgpu_set_size(set);
		members[i].set = number_of(&distinct, set, set_size, hash_bytes(set, set_size));
		if (!members[i].set && status == OTELGPU_OK) status = OTELGPU_ERROR_FULL;
	}
	distinct_sets_finish(&distinct, sets, size);
	return status;
}

bool otelgpu_requests_unpack(struct otelgpu_hook_member *members, size_t count, const char *requests,
                             size_t requests_size, char **sets, size_t *size) {
	*sets = NULL;
	*size = 0;
	struct distinct_sets distinct;
	if (!distinct_sets_init(&distinct, count, requests_size + 1)) return false;

	size_t done = 0;
	size_t offset = 0;
	struct otelgpu_hook_request request;
	for (; done < count && requests_size - offset >= sizeof request; done++) {
		memcpy(&request, requests + offset, sizeof request);
		offset += sizeof request;
		if (request.set_size > requests_size - offset) break;

		struct otelgpu_hook_member *member = &members[done];
		*member = (struct otelgpu_hook_member){.flags = request.flags & (OTELGPU_SAMPLED | OTELGPU_PREFILL)};
		member->weight = 1;
		memcpy(member->trace, request.trace, sizeof member->trace);
		memcpy(member->span, request.span, sizeof member->span);
		if (request.set_size) member->set = number_of(&distinct, requests + offset, request.set_size, request.set_hash);
		offset += request.set_size;
	}
	distinct_sets_finish(&distinct, sets, size);
	return done == count && offset == requests_size;
}
