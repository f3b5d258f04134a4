// A bounded set of hashes, which forgets all of them when it is full.
#ifndef OTELGPU_KEY_SET_H
#define OTELGPU_KEY_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct key_set {
	uint64_t *slots; // zero marks a free one
	size_t size;     // a power of two; the set holds half as many keys
	size_t count;
};

// Defines a set at file scope, with room for a number of keys that is a power of two.
#define KEY_SET(name, capacity) \
	static uint64_t name##_slots[2 * (capacity)]; \
	static struct key_set name = {name##_slots, 2 * (capacity), 0}

// Returns the slot that has the key, or else the free one that it would get.
static inline uint64_t *key_set_slot(const struct key_set *set, uint64_t key) {
	size_t index = key & (set->size - 1);
	while (set->slots[index] && set->slots[index] != key) index = (index + 1) & (set->size - 1);
	return &set->slots[index];
}

// The key zero is in each set.
static inline bool key_set_has(const struct key_set *set, uint64_t key) { return !key || *key_set_slot(set, key); }

static inline void key_set_clear(struct key_set *set) {
	if (set->count) memset(set->slots, 0, set->size * sizeof *set->slots);
	set->count = 0;
}

static inline void key_set_add(struct key_set *set, uint64_t key) {
	if (set->count == set->size / 2) key_set_clear(set);
	*key_set_slot(set, key) = key;
	set->count++;
}

#endif
